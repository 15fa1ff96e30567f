"""Quadratic forms in features: what a pointwise integrand's second variation is, in any trial space."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from scipy import sparse
from torch import Tensor

from extremal.spaces.maps import Map


class Form(dict[tuple[Map, Map], Tensor]):
    """The sum over pairs of maps of `a.T @ diag(weights) @ b`. A pair of two different maps is there in both orders."""

    def plus(self, other: "Form", factor: float = 1.0) -> "Form":
        total = Form(self)
        for pair, weights in other.items():
            total[pair] = total[pair].add(weights, alpha=factor) if pair in total else factor * weights
        return total

    def same_as(self, other: "Form") -> bool:
        return self.keys() == other.keys() and all(weights.equal(other[pair]) for pair, weights in self.items())

    def product(self, x: Tensor) -> Tensor:
        """Without a matrix."""
        values = {b: b(x) for b in dict.fromkeys(b for _, b in self)}
        rows: dict[Map, Tensor] = {}
        for (a, b), weights in self.items():
            rows[a] = rows[a].addcmul_(weights, values[b]) if a in rows else weights * values[b]
        total = torch.zeros_like(x)
        for a, row in rows.items():
            total[a.span] += a.adjoint(row)
        return total

    def is_convex(self) -> bool:
        """Whether the weights at each point make a matrix with no negative eigenvalue, by Gaussian elimination."""
        rest = {(a, b): weights * (1 + 1e-12) if a is b else weights for (a, b), weights in self.items()}
        for a in dict.fromkeys(a for a, _ in self):
            pivot = rest.pop((a, a))
            if (pivot < 0).any():
                return False
            row = {b: rest.pop((a, b)) for first, b in list(rest) if first is a}
            for b, weights in row.items():
                del rest[b, a]
                ratio = weights / pivot.clamp_min(1e-150)
                rest |= {(b, c): rest.get((b, c), 0) - ratio * other for c, other in row.items()}
        return True

    def noise(self, size: int) -> Tensor:
        """A random vector whose covariance is this form, if that is a sum of squares. It is the same each time."""
        total, generator = torch.zeros(size, dtype=torch.float64), torch.Generator().manual_seed(0)
        for (a, _), weights in self.items():
            total[a.span] += a.adjoint(weights.sqrt() * torch.randn(len(weights), generator=generator))
        return total

    def dense(self, size: int) -> Tensor:
        matrix = torch.zeros(size, size, dtype=torch.float64)
        for rows, columns, block in self._blocks():
            matrix[rows, columns] += block
        return matrix

    def assembled(self, size: int) -> sparse.csr_array:
        matrix = sparse.csr_array((size, size))
        for rows, columns, block in self._blocks():
            if block.shape != matrix.shape:
                entries = block.tocoo()
                block = sparse.csr_array(
                    (entries.data, (entries.row + rows.start, entries.col + columns.start)), shape=matrix.shape
                )
            matrix = matrix + block if matrix.nnz else sparse.csr_array(block)
        return matrix

    def _blocks(self) -> Iterator[tuple[slice, slice, Any]]:
        groups = defaultdict(list)
        for (a, b), weights in self.items():
            groups[a, b.span.start].append((b, weights))
        for (a, _), others in groups.items():
            yield a.span, others[0][0].span, a.gram(others)
