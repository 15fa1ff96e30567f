"""Linear maps from the unknowns to the values of one feature at points."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from scipy import sparse
from torch import Tensor, nn

from extremal.signature import Feature


class Map(ABC):
    """It reads the unknowns in `span`."""

    def __init__(self, feature: Feature, span: slice) -> None:
        self.feature, self.span = feature, span

    @abstractmethod
    def __call__(self, x: Tensor) -> Tensor:
        """The values, `(points,)`, from all the unknowns. It is differentiable."""

    @abstractmethod
    def adjoint(self, values: Tensor) -> Tensor:
        """The transpose, which yields the part in `span`."""

    def gram(self, others: Sequence[tuple[Any, Tensor]]) -> Any:
        """The matrix of `self.T @ diag(weights) @ other`, summed over maps of this kind that share a span."""
        raise NotImplementedError


class Factor(ABC):
    """A matrix that acts along the middle axis of a tensor `(before, length, after)`."""

    shape: tuple[int, int]

    @abstractmethod
    def apply(self, values: Tensor) -> Tensor: ...

    @abstractmethod
    def adjoint(self, values: Tensor) -> Tensor: ...

    @property
    def matrix(self) -> Tensor:
        return self.apply(torch.eye(self.shape[1], dtype=torch.float64)[None])[0]


class Table(Factor):
    def __init__(self, table: Tensor) -> None:
        self.table, self.shape = table, (len(table), table.shape[1])

    def apply(self, values: Tensor) -> Tensor:
        return _along(self.table, values)

    def adjoint(self, values: Tensor) -> Tensor:
        return _along(self.table.T, values)

    @property
    def matrix(self) -> Tensor:
        return self.table


def _along(matrix: Tensor, values: Tensor) -> Tensor:
    """A plain product wherever one will do, since a batched one has several times the overhead."""
    before, length, after = values.shape
    if after == 1:
        return nn.functional.linear(values.view(before, length), matrix).view(before, -1, 1)
    return matrix.mm(values.squeeze(0)).unsqueeze(0) if before == 1 else matrix @ values


def sweep(steps: Sequence[Any], values: Tensor, lengths: Sequence[int]) -> Tensor:
    """Apply a function of `(before, length, after)` along each axis of a flattened grid."""
    for axis, step in enumerate(steps):
        values = step(values.reshape(-1, lengths[axis], math.prod(lengths[axis + 1 :])))
    return values.flatten()


class Kronecker(Map):
    """A product of one factor for each axis, which is applied axis by axis and never formed."""

    def __init__(self, feature: Feature, span: slice, factors: Sequence[Factor]) -> None:
        super().__init__(feature, span)
        self.factors = factors
        self.points, self.sizes = zip(*(factor.shape for factor in factors), strict=True)

    def __call__(self, x: Tensor) -> Tensor:
        return sweep([factor.apply for factor in self.factors], x[self.span], self.sizes)

    def adjoint(self, values: Tensor) -> Tensor:
        return sweep([factor.adjoint for factor in self.factors], values, self.points)

    def gram(self, others: Sequence[tuple["Kronecker", Tensor]]) -> Tensor:
        matrices = [factor.matrix for factor in self.factors]
        if len(matrices) == 1:
            weighted = (weights[:, None] * other.factors[0].matrix for other, weights in others)
            return matrices[0].T @ reduce(torch.add, weighted)
        total: Any = 0
        for other, weights in others:
            pairs = (a.T[:, None] * b.matrix.T for a, b in zip(matrices, other.factors, strict=True))
            total = total + sweep([Table(pair.flatten(0, 1)).apply for pair in pairs], weights, self.points)
        total = total.reshape([size for pair in zip(self.sizes, others[0][0].sizes, strict=True) for size in pair])
        return total.permute(*range(0, total.ndim, 2), *range(1, total.ndim, 2)).reshape(math.prod(self.sizes), -1)


class Sparse(Map):
    def __init__(self, feature: Feature, span: slice, matrix: sparse.csr_array) -> None:
        super().__init__(feature, span)
        self.matrix, self.transpose = matrix, matrix.T

    def __call__(self, x: Tensor) -> Tensor:
        return _Multiply.apply(self.matrix, x[self.span]) if x.requires_grad else times(self.matrix, x[self.span])

    def adjoint(self, values: Tensor) -> Tensor:
        return times(self.transpose, values)

    def gram(self, others: Sequence[tuple["Sparse", Tensor]]) -> sparse.csr_array:
        first, *rest = (other.scaled(weights) for other, weights in others)
        return self.transpose.tocsr() @ sum(rest, first)

    def scaled(self, weights: Tensor) -> sparse.csr_array:
        starts = self.matrix.indptr
        entries = self.matrix.data * weights.numpy().repeat(starts[1:] - starts[:-1])
        return sparse.csr_array((entries, self.matrix.indices, starts), shape=self.matrix.shape)


def times(matrix: Any, vector: Tensor) -> Tensor:
    """A SciPy matrix times a tensor."""
    return torch.from_numpy(matrix @ vector.numpy(force=True))


class _Multiply(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, matrix: Any, vector: Tensor) -> Tensor:
        context.matrix = matrix
        return times(matrix, vector)

    @staticmethod
    def backward(context: Any, *seeds: Tensor) -> tuple[None, Tensor]:
        return None, _Multiply.apply(context.matrix.T, *seeds)
