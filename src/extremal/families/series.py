"""Families that are a fixed basis with random coefficients."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from extremal.domains import Domain
from extremal.errors import ExtremalError, real_number, whole_number
from extremal.families.family import BasicFamily, Names
from extremal.fields import Basis, ChebyshevBasis, Expansion, Field, FourierBasis, Monomials
from extremal.files import storable
from extremal.signature import multi_indices

MAX_COEFFICIENTS = 10**6


def extents(domain: Domain) -> list[float]:
    """The largest absolute value of each coordinate, which the paper's families divide by."""
    return [max(abs(a), abs(b)) or 1.0 for a, b in domain.bounds]


class _Series(BasicFamily):
    @abstractmethod
    def bases(self, domain: Domain) -> list[Basis]: ...

    @abstractmethod
    def amplitudes(self, indices: np.ndarray, bases: list[Basis]) -> np.ndarray:
        """The size of the coefficient of each product of basis functions, from their indices `(dim, products)`."""

    def indices(self, sizes: list[int]) -> np.ndarray:
        return np.indices(sizes).reshape(len(sizes), -1)

    def count(self, domain: Domain) -> int:
        sizes = [basis.size for basis in self.bases(domain)]
        if math.prod(sizes) > MAX_COEFFICIENTS:
            raise ExtremalError(f"{self} needs {math.prod(sizes):,} coefficients; the limit is {MAX_COEFFICIENTS:,}.")
        return self.indices(sizes).shape[1]

    def functions(self, numbers: Tensor, domain: Domain, coordinates: Names) -> Field:
        bases = self.bases(domain)
        sizes = [basis.size for basis in bases]
        indices, coefficients = self.indices(sizes), numbers.new_zeros(len(numbers), 1, *sizes)
        amplitudes = torch.from_numpy(self.amplitudes(indices, bases))
        coefficients.flatten(1)[:, np.ravel_multi_index(tuple(indices), sizes)] = amplitudes * numbers
        return Expansion(bases, coefficients)


@storable
@dataclass(frozen=True)
class Polynomials(_Series):
    """Sums of monomials of total degree below `terms`, with coefficients uniform on [-scale, scale].

    Each coordinate is first divided by the largest absolute value of its bounds.
    """

    terms: int
    scale: float = 1.0

    def __post_init__(self) -> None:
        whole_number("terms", self.terms)
        real_number("scale", self.scale, 0)

    def bases(self, domain: Domain) -> list[Basis]:
        return [Monomials(self.terms, 0.0, extent) for extent in extents(domain)]

    def indices(self, sizes: list[int]) -> np.ndarray:
        return np.transpose(multi_indices(len(sizes), self.terms - 1))

    def amplitudes(self, indices: np.ndarray, bases: list[Basis]) -> np.ndarray:
        return np.full(indices.shape[1], float(self.scale))


@storable
@dataclass(frozen=True)
class Chebyshev(Polynomials):
    """Chebyshev series on the domain's bounds, of total degree below `terms`.

    A coefficient of degree k is uniform, up to `scale / (1 + k)**decay` in size.
    """

    decay: float = 2.0

    def bases(self, domain: Domain) -> list[Basis]:
        return [ChebyshevBasis(self.terms, (a + b) / 2, (b - a) / 2) for a, b in domain.bounds]

    def amplitudes(self, indices: np.ndarray, bases: list[Basis]) -> np.ndarray:
        return float(self.scale) / (1 + indices.sum(0)) ** real_number("decay", self.decay)


@storable
@dataclass(frozen=True)
class Fourier(_Series):
    """Fourier series that are periodic on the domain's bounds, with wave numbers below `modes` on each axis.

    A coefficient of wave vector k is uniform, up to `scale / (1 + |k|**2)**(decay/2)` in size.
    """

    modes: int
    scale: float = 1.0
    decay: float = 2.0

    def __post_init__(self) -> None:
        whole_number("modes", self.modes)
        real_number("scale", self.scale, 0)

    def bases(self, domain: Domain) -> list[Basis]:
        return [FourierBasis(2 * self.modes - 1, a, (b - a) / (2 * math.pi)) for a, b in domain.bounds]

    def amplitudes(self, indices: np.ndarray, bases: list[Basis]) -> np.ndarray:
        return float(self.scale) / (1 + (((indices + 1) // 2) ** 2).sum(0)) ** (real_number("decay", self.decay) / 2)


@storable
@dataclass(frozen=True)
class GaussianRandomField(_Series):
    """Gaussian fields of mean zero and covariance `scale**2 * exp(-r**2 / (2*length**2))`.

    On a periodic domain they are periodic. Elsewhere the period is so much longer than the domain that the covariance
    is right to 1e-7.
    """

    length: float
    scale: float = 1.0

    def __post_init__(self) -> None:
        real_number("length", self.length, 1e-300)
        real_number("scale", self.scale, 0)

    def bases(self, domain: Domain) -> list[Basis]:
        length = float(self.length)
        sides = zip(domain.bounds, domain.wraps, strict=True)
        radii = [(b - a + (0 if wraps else 6 * length)) / (2 * math.pi) for (a, b), wraps in sides]
        pairs = zip(domain.bounds, radii, strict=True)
        return [FourierBasis(2 * math.ceil(6 * radius / length) + 1, a, radius) for (a, _), radius in pairs]

    def amplitudes(self, indices: np.ndarray, bases: list[Basis]) -> np.ndarray:
        factors = []
        for basis in bases:
            k = (np.arange(basis.size) + 1) // 2
            variances = np.where(k, 2, 1) * np.exp(-((k * float(self.length) / basis.radius) ** 2) / 2)
            factors.append(np.sqrt(variances / variances[::2].sum()))  # a sine and its cosine count once
        return float(self.scale) * reduce(np.kron, factors)

    def functions(self, numbers: Tensor, domain: Domain, coordinates: Names) -> Field:
        normal = math.sqrt(2) * numbers.clamp(min=-1 + 2**-53).erfinv()
        return super().functions(normal, domain, coordinates)
