"""Bases along one axis.

Where the axis has ends, a field of order k has k functions for each: at the left, function j alone has a j-th
derivative, and at the right the j-th from the last. So a boundary condition fixes one coefficient.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import scipy
import torch
from numpy.polynomial import legendre
from scipy import sparse
from scipy.sparse.linalg import splu
from torch import Tensor

from extremal.domains import Domain, ProductRule
from extremal.fields import LONGEST_WAVE_TABLE, Basis, Legendre, Trigonometric
from extremal.spaces.maps import Factor, Table


class Axis(Basis):
    @abstractmethod
    def projector(self, rule: ProductRule, axis: int) -> Callable[[Tensor], Tensor]:
        """From values along an axis of a rule to the coefficients of the nearest function, as a `Factor` acts."""

    def factor(self, domain: Domain, axis: int, order: int) -> Factor:
        return Table(self.table(domain, axis, order))


@dataclass(frozen=True)
class PolynomialAxis(Axis):
    """Between the end functions stand the k-fold integrals of orthonormal polynomials.

    The leading part of a Hessian is then close to a multiple of the identity, whatever the size.
    """

    order: int

    def reference(self, t: np.ndarray, order: int) -> np.ndarray:
        table = torch.from_numpy(Legendre(self.size, 0, 1).reference(t, order))
        return (table @ _in_legendre(self.size, self.order)).numpy()

    def projector(self, rule: ProductRule, axis: int) -> Callable[[Tensor], Tensor]:
        table = Table(Legendre(self.size, self.centre, self.radius).table(rule, axis, 0))
        weights = rule.rules[axis][1][:, None] / self.radius
        return lambda values: Table(_from_moments(self.size, self.order)).apply(table.adjoint(weights * values))


@lru_cache(maxsize=64)
def _in_legendre(size: int, order: int) -> Tensor:
    """A column of Legendre coefficients for each function."""
    inner = legendre.legint(np.diag(np.sqrt(np.arange(size - order) + 0.5)), order, lbnd=-1)[:, order:]
    inner[: 2 * order] *= np.abs(np.subtract.outer(np.arange(2 * order), np.arange(order, size - order))) <= order
    ends = np.zeros((size, 2 * order))
    if order:
        places = [(-1.0, j) for j in range(order)] + [(1.0, j) for j in reversed(range(order))]
        low = Legendre(2 * order, 0, 1)
        ends[: 2 * order] = np.linalg.inv(np.vstack([low.reference(np.array([t]), j) for t, j in places]))
    with torch.inference_mode(False):
        return torch.from_numpy(np.hstack([ends[:, :order], inner, ends[:, order:]]))


@lru_cache(maxsize=64)
def _from_moments(size: int, order: int) -> Tensor:
    return _in_legendre(size, order).inverse() * (torch.arange(size) + 0.5)


@dataclass(frozen=True)
class PeriodicAxis(Axis, Trigonometric):
    def projector(self, rule: ProductRule, axis: int) -> Callable[[Tensor], Tensor]:
        return lambda values: values

    def factor(self, domain: Domain, axis: int, order: int) -> Factor:
        if self.spans(domain, axis):
            return Waves(self.size, domain.shape[axis], (1j * self.wave_numbers) ** order if order else None)
        return super().factor(domain, axis, order)

    def stiff_multiplier(self, order: int) -> Tensor:
        """What a derivative does to each wave, for a solver.

        On an even grid, an odd derivative of the shortest wave is zero at every point, so that wave would cost no
        energy. Here it keeps the size that it has between the points.
        """
        multiplier = 1j**order * self.wave_numbers**order
        if order % 2 and not self.size % 2:
            multiplier[-1] = multiplier[-1].abs()
        return multiplier

    def stiff_factor(self, order: int) -> Factor:
        """That derivative, on the axis' own points."""
        if not order:
            return Waves(self.size, self.size, None)
        waves = Waves(self.size, self.size, self.stiff_multiplier(order))
        return Table(waves.matrix) if self.size <= LONGEST_WAVE_TABLE else waves


class Waves(Factor):
    """From `size` points of a period to `points` of them, with a `multiplier` for each wave on the way."""

    def __init__(self, size: int, points: int, multiplier: Tensor | None) -> None:
        self.shape, self.multiplier = (points, size), multiplier

    def apply(self, values: Tensor) -> Tensor:
        points, size = self.shape
        if points == size and self.multiplier is None:
            return values
        waves, stride = torch.fft.rfft(values, dim=1, norm="forward"), math.ceil(size / points)
        waves = waves if self.multiplier is None else waves * self.multiplier[:, None]
        if stride * points > size and not size % 2:  # on a finer grid the shortest wave has a twin
            waves = torch.cat([waves[:, :-1], waves[:, -1:] / 2], 1)
        return torch.fft.irfft(waves, stride * points, dim=1, norm="forward")[:, ::stride]

    def adjoint(self, values: Tensor) -> Tensor:
        """For equal lengths."""
        return Waves(*self.shape, None if self.multiplier is None else self.multiplier.conj()).apply(values)


@dataclass(frozen=True)
class SplineAxis(Axis):
    """B-splines, in the coordinate itself: near zero, float64 resolves far shorter cells than a shifted one would."""

    order: int
    degree: int
    breaks: tuple[float, ...]

    @classmethod
    def on(cls, breaks: np.ndarray, order: int, degree: int) -> "SplineAxis":
        return cls(len(breaks) - 1 + degree, 0, 1, order, degree, tuple(breaks.tolist()))

    def reference(self, t: np.ndarray, order: int) -> np.ndarray:
        return self.matrix(t, order).toarray()

    def matrix(self, x: np.ndarray, order: int) -> sparse.csr_array:
        table = self._plain(x, order)
        return table @ self._ends if self.order > 1 else table

    def projector(self, rule: ProductRule, axis: int) -> Callable[[Tensor], Tensor]:
        points, weights = (part.numpy() for part in rule.rules[axis])
        table = self.matrix(points, 0)
        moments = table.T * weights
        mass = splu((moments @ table).tocsc(), "NATURAL", diag_pivot_thresh=0)

        def project(values: Tensor) -> Tensor:
            columns = mass.solve(moments @ values.movedim(1, 0).flatten(1).numpy())
            return torch.from_numpy(columns).reshape(self.size, len(values), -1).movedim(0, 1)

        return project

    @cached_property
    def _knots(self) -> np.ndarray:
        return np.pad(self.breaks, self.degree, mode="edge")

    def _plain(self, x: np.ndarray, order: int) -> sparse.csr_array:
        """A spline's derivative is one of the next lower degree, with differences for coefficients."""
        if order > self.degree:
            return sparse.csr_array((len(x), self.size))
        knots = self._knots[order : len(self._knots) - order]
        lowest = scipy.interpolate.BSpline.design_matrix(x, knots, self.degree - order, extrapolate=True)
        entries, first = lowest.data.reshape(len(x), -1), lowest.indices[:: self.degree - order + 1, None]
        for j in range(order, 0, -1):
            index, degree = first + np.arange(entries.shape[1]) + j, self.degree - j + 1
            slopes = np.pad(degree * entries / (self._knots[index + degree] - self._knots[index]), ((0, 0), (1, 1)))
            entries = -np.diff(slopes)
        columns, starts = first + np.arange(self.degree + 1), np.arange(len(x) + 1) * (self.degree + 1)
        return sparse.csr_array((entries.ravel(), columns.ravel(), starts), shape=(len(x), self.size))

    @cached_property
    def _ends(self) -> sparse.csr_array:
        """The change of basis that separates the derivatives at each end."""
        k, blocks = self.order, []
        for end, turn in ((self.breaks[0], 1), (self.breaks[-1], -1)):
            rows = np.vstack([self._plain(np.array([end]), j).toarray()[:, ::turn][:, :k] for j in range(k)])
            blocks.append(np.linalg.inv(rows / rows.diagonal()[:, None])[::turn, ::turn])
        return sparse.block_diag([blocks[0], sparse.eye_array(self.size - 2 * k), blocks[1]], "csr")
