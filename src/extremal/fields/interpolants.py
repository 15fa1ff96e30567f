"""The function through values on a grid: a Fourier series, a Legendre series or local polynomials on each axis."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from extremal.domains import Domain, gauss_rule
from extremal.domains.stencils import combine, stencil
from extremal.errors import ExtremalError
from extremal.fields.bases import Basis, Expansion, Legendre
from extremal.files import storable

_POINTS = 9
_LONGEST_SERIES = 1024
_LONGEST_TABLE = 512
LONGEST_WAVE_TABLE = 128
"""Up to this length, a matrix product is quicker than two Fourier transforms."""


class Interpolant(Basis):
    """Its methods act along the last axis."""

    def coefficients(self, values: Tensor) -> Tensor:
        return values

    @abstractmethod
    def finest(self, coefficients: Tensor) -> Tensor:
        """The detail that the points can barely resolve. In a function that they do resolve, there is none."""


@storable
@dataclass(frozen=True)
class Trigonometric(Interpolant):
    """For the values at evenly spaced points of a period. `centre` is the first, and t has period 2π."""

    def reference(self, t: np.ndarray, order: int) -> np.ndarray:
        k = np.arange(self.size // 2 + 1)
        return np.fft.irfft(np.conj((1j * k) ** order * np.exp(1j * k * t[:, None])), self.size)

    def spans(self, domain: Domain, axis: int) -> bool:
        """Whether an axis of a domain has just this period."""
        period = (self.centre, self.centre + 2 * math.pi * self.radius)
        return domain.wraps[axis] and math.dist(domain.bounds[axis], period) <= 1e-14 * self.radius

    @property
    def wave_numbers(self) -> Tensor:
        return torch.arange(self.size // 2 + 1, dtype=torch.float64) / self.radius

    def along(self, coefficients: Tensor, domain: Domain, axis: int, order: int) -> Tensor:
        if not (self.spans(domain, axis) and domain.shape[axis] == self.size):
            return super().along(coefficients, domain, axis, order)
        if not order:
            return coefficients
        if self.size > LONGEST_WAVE_TABLE:
            return self._derivative(coefficients, order)
        table = domain.kept((self, order), lambda: self._derivative(torch.eye(self.size, dtype=torch.float64), order))
        return coefficients @ table.to(coefficients)

    def _derivative(self, values: Tensor, order: int) -> Tensor:
        return self._filtered(values, (1j * self.wave_numbers) ** order)

    def finest(self, coefficients: Tensor) -> Tensor:
        return self._filtered(coefficients, torch.arange(self.size // 2 + 1) > min(0.4 * self.size, self.size / 2 - 1))

    def _filtered(self, values: Tensor, multiplier: Tensor) -> Tensor:
        return torch.fft.irfft(torch.fft.rfft(values) * multiplier.to(values.device), self.size)


@storable
class GaussSeries(Legendre, Interpolant):
    """For the values at Gauss points."""

    def coefficients(self, values: Tensor) -> Tensor:
        coefficients = values @ _to_legendre(self.size).to(values)
        # Each derivative multiplies the rounding in term n by n**2. So the tail that holds nothing else is cut.
        degrees = torch.arange(self.size, dtype=values.dtype, device=values.device)
        noise = (2e-15 * values.detach().abs().amax(-1, keepdim=True)) * (degrees + 0.5).sqrt()
        last = coefficients.detach().abs().ge_(noise).mul_(degrees).amax(-1, keepdim=True)  # the last degree above it
        return coefficients - coefficients.detach() * (degrees > last)

    def finest(self, coefficients: Tensor) -> Tensor:
        return coefficients * (torch.arange(self.size, device=coefficients.device) >= 0.8 * self.size)


@lru_cache(maxsize=16)
def _to_legendre(size: int) -> Tensor:
    with torch.inference_mode(False):
        return torch.from_numpy(Legendre(size, 0, 1).reference(gauss_rule(-1, 1, size)[0].numpy(), 0)).inverse().T


@storable
@dataclass(frozen=True)
class Differences(Interpolant):
    """For the values at any increasing points: the polynomial through the nearest nine, or more for a high order."""

    points: Tensor

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    def reference(self, t: np.ndarray, order: int) -> np.ndarray:
        index, weights = self._stencil(torch.from_numpy(t), order)
        return weights.new_zeros(len(t), self.size).scatter_(1, index, weights).numpy()

    def along(self, coefficients: Tensor, domain: Domain, axis: int, order: int) -> Tensor:
        if self.size <= _LONGEST_TABLE:
            return super().along(coefficients, domain, axis, order)
        at = domain.along(axis)
        return combine(coefficients, *domain.kept((self, "stencil", axis, order), lambda: self._stencil(at, order)))

    def finest(self, coefficients: Tensor) -> Tensor:
        return combine(coefficients, *self._zigzag)

    @cached_property
    def _zigzag(self) -> tuple[Tensor, Tensor]:
        """The highest difference, scaled so that it leaves a zigzag as it is."""
        index, weights = stencil(self.points, None, self.points, min(_POINTS, self.size) - 1, _POINTS)
        own = weights[index == torch.arange(self.size)[:, None]]
        return index, weights * (own.sign() / weights.abs().sum(1))[:, None]

    def _stencil(self, at: Tensor, order: int) -> tuple[Tensor, Tensor]:
        if order >= self.size:
            raise ExtremalError(f"A derivative of order {order} needs more than {self.size} samples on the axis.")
        return stencil(self.points, None, at, order, max(_POINTS, (order + 5) | 1))


def interpolants(domain: Domain) -> list[Interpolant]:
    """The best that each axis of a grid allows."""
    return domain.kept(interpolants, lambda: list(map(_interpolant, domain.axes or (), domain.bounds, domain.wraps)))


def _interpolant(points: Tensor, ends: tuple[float, float], wraps: bool) -> Interpolant:
    size, (a, b) = len(points), ends
    if wraps:
        return Trigonometric(size, a, (b - a) / (2 * math.pi))
    if (
        a < points[0]
        and size <= _LONGEST_SERIES
        and (points - gauss_rule(a, b, size)[0]).abs().max() <= 1e-15 * max(-a, b)
    ):
        return GaussSeries(size, (a + b) / 2, (b - a) / 2)
    return Differences(size, 0, 1, points)


def interpolate(values: Tensor, domain: Domain) -> Expansion:
    """The functions through values `(batch, channels, *shape)`."""
    bases = interpolants(domain)
    for basis in bases:
        values = basis.coefficients(values.movedim(2, -1) if len(bases) > 1 else values)
    return Expansion(bases, values)


def time_derivative(values: Tensor, times: Domain) -> tuple[Tensor, Tensor]:
    """Along the first axis of any array, and an estimate of its error."""
    field = interpolate(values.flatten(1).T[None], times)
    first, second = (each.partial(times, (1,)).reshape(values.shape) for each in (field, finest_detail(field)))
    return first, second


def finest_detail(field: Expansion) -> Expansion:
    """Of an interpolated function, along all axes."""
    total = torch.zeros_like(field.coefficients)
    for axis, basis in enumerate(field.bases, 2):
        assert isinstance(basis, Interpolant)
        total += basis.finest(field.coefficients.detach().movedim(axis, -1)).movedim(-1, axis)
    return Expansion(field.bases, total)
