"""Functions as coefficients times a basis on each axis."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.polynomial import chebyshev, legendre, polynomial
from torch import Tensor
from torch.nn.functional import linear

from extremal.domains import Domain
from extremal.errors import ExtremalError
from extremal.fields.field import Field, Index
from extremal.files import storable
from extremal.limits import FLOAT_BYTES, check_memory
from extremal.signature import Orders


@dataclass(frozen=True)
class Basis(ABC):
    """`size` functions of `t = (x - centre) / radius`."""

    size: int
    centre: float
    radius: float

    @abstractmethod
    def reference(self, t: np.ndarray, order: int) -> np.ndarray:
        """A derivative in t of every function, `(points, size)`."""

    def tabulate(self, x: np.ndarray, order: int) -> np.ndarray:
        check_memory(f"A series of {self.size} terms on {len(x)} points", self.size * len(x) * FLOAT_BYTES)
        return self.reference((x - self.centre) / self.radius, order) / self.radius**order

    def table(self, domain: Domain, axis: int, order: int) -> Tensor:
        """`tabulate` along an axis of a grid, or at all points of another domain."""
        return domain.kept(
            (self, axis, order), lambda: torch.from_numpy(self.tabulate(domain.along(axis).numpy(force=True), order))
        )

    def along(self, coefficients: Tensor, domain: Domain, axis: int, order: int) -> Tensor:
        """From coefficients on the last axis to a derivative at the points of `table`."""
        return linear(coefficients, self.table(domain, axis, order).to(coefficients))


# No matrix products below: they would wake NumPy's BLAS threads, which then spin against torch's for a while.


@storable
class Monomials(Basis):
    def reference(self, t: np.ndarray, order: int) -> np.ndarray:
        powers = np.arange(self.size)
        factors = np.prod(powers - np.arange(order, dtype=float)[:, None], axis=0)
        return factors * polynomial.polyvander(t, self.size - 1)[:, np.maximum(powers - order, 0)]


@storable
class Legendre(Basis):
    def reference(self, t: np.ndarray, order: int) -> np.ndarray:
        table = legendre.legvander(t, self.size - 1)
        for _ in range(order):  # P'[n + 1] = P'[n - 1] + (2n + 1) P[n]
            table = _alternate_sums(table * (2 * np.arange(self.size) + 1))
        return table


@storable
class ChebyshevBasis(Basis):
    def reference(self, t: np.ndarray, order: int) -> np.ndarray:
        table = chebyshev.chebvander(t, self.size - 1)
        for _ in range(order):  # T'[n + 1]/(n + 1) = T'[n - 1]/(n - 1) + 2 T[n], and T'[1] = T[0]
            table = np.arange(self.size) * _alternate_sums(table * np.where(np.arange(self.size), 2, 1))
        return table


def _alternate_sums(terms: np.ndarray) -> np.ndarray:
    """Column n is the sum of the columns n - 1, n - 3, ..."""
    sums = np.zeros_like(terms)
    sums[:, 1::2], sums[:, 2::2] = terms[:, :-1:2].cumsum(1), terms[:, 1:-1:2].cumsum(1)
    return sums


@storable
class FourierBasis(Basis):
    """1, sin(t), cos(t), sin(2t), cos(2t), ..."""

    def reference(self, t: np.ndarray, order: int) -> np.ndarray:
        index = np.arange(self.size)
        k = (index + 1) // 2
        waves = (1j * k) ** order * np.exp(1j * k * t[:, None])
        return np.where(index % 2, waves.imag, waves.real)


@storable
class Expansion(Field):
    """A tensor product of bases, with coefficients `(batch, channels, *sizes)`. It is differentiable in them."""

    def __init__(self, bases: Sequence[Basis], coefficients: Tensor) -> None:
        if coefficients.shape[2:] != tuple(basis.size for basis in bases):
            raise ExtremalError(f"Coefficients of shape {tuple(coefficients.shape)} do not match the bases.")
        self.bases, self.coefficients = tuple(bases), coefficients
        self.dim, self.channels = len(bases), coefficients.shape[1]

    def __len__(self) -> int:
        return self.coefficients.shape[0]

    def select(self, index: Index) -> Field:
        return Expansion(self.bases, self.coefficients[index])

    def partial(self, domain: Domain, orders: Orders) -> Tensor:
        values = self.coefficients
        if self.dim == 1:
            return self.bases[0].along(values, domain, 0, orders[0]).mT
        if domain.axes:
            for axis, basis in enumerate(self.bases):
                values = basis.along(values.movedim(2, -1), domain, axis, orders[axis])
        else:
            values = self.bases[-1].along(values, domain, self.dim - 1, orders[-1])
            for axis in reversed(range(self.dim - 1)):
                values = (values * self.bases[axis].table(domain, axis, orders[axis]).to(values).T).sum(-2)
        return values.flatten(2).mT

    def recipe(self) -> dict[str, Any]:
        return {"bases": self.bases, "coefficients": self.coefficients}
