"""Features at the same reference points in every cell of a mesh. All cells share one table, so none is stored."""

from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from extremal.signature import Feature
from extremal.spaces.maps import Map

_CELLS = 2**11


class Numbering:
    """The numbers of each cell's nodes, `(cells, nodes)`."""

    def __init__(self, numbers: np.ndarray) -> None:
        self.numbers, self.count = torch.tensor(numbers, dtype=torch.int64).contiguous(), int(numbers.max()) + 1

    def gather(self, values: Tensor) -> Tensor:
        """At each node, the sum of the values that its cells have for it."""
        return values.new_zeros(self.count).scatter_add(0, self.numbers.flatten(), values.flatten())

    @cached_property
    def pattern(self) -> tuple[sparse.csr_array, Tensor]:
        """The pairs of nodes that share a cell, and where in that matrix each cell's pairs are stored."""
        numbers = self.numbers.int().numpy()
        rows, columns = (each.ravel() for each in np.broadcast_arrays(numbers[:, :, None], numbers[:, None]))
        matrix = sparse.csr_array((np.ones(len(rows), dtype=bool), (rows, columns)))
        matrix.data = np.arange(matrix.nnz)
        return matrix, torch.from_numpy(matrix[rows, columns]).view(len(numbers), -1)


class Cellwise(Map):
    """In each cell, the sum of `tables` `(terms, points, nodes)` times that cell's `factors` `(cells, terms)`."""

    def __init__(self, feature: Feature, span: slice, numbering: Numbering, tables: Tensor, factors: Tensor) -> None:
        super().__init__(feature, span)
        self.numbering, self.tables, self.factors = numbering, tables, factors

    def __call__(self, x: Tensor) -> Tensor:
        local = self.factors[:, :, None] * x[self.span].take(self.numbering.numbers)[:, None]
        return (local.flatten(1) @ self.tables.mT.flatten(0, 1)).flatten()

    def adjoint(self, values: Tensor) -> Tensor:
        local = self.factors[:, :, None] * values.view(len(self.factors), 1, -1)
        return self.numbering.gather(local.flatten(1) @ self.tables.flatten(0, 1))

    def gram(self, others: Sequence[tuple["Cellwise", Tensor]]) -> sparse.csr_array:
        pattern, positions = self.numbering.pattern
        entries = torch.zeros(pattern.nnz, dtype=torch.float64)
        for start in range(0, len(positions), _CELLS):
            cells = slice(start, start + _CELLS)
            weighted = (weights.view(len(positions), -1, 1)[cells] * other.rows(cells) for other, weights in others)
            rows = reduce(torch.add, weighted)
            entries.scatter_add_(0, positions[cells].flatten(), (self.rows(cells).mT @ rows).flatten())
        return sparse.csr_array((entries.numpy(), pattern.indices, pattern.indptr), shape=pattern.shape)

    def rows(self, cells: slice) -> Tensor:
        """The matrix of each of some cells, `(cells, points, nodes)`."""
        return (self.factors[cells] @ self.tables.flatten(1)).unflatten(1, self.tables.shape[1:])
