"""Splines, for solutions with kinks, contact or singular ends."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from extremal.domains import Domain, ProductRule, gauss_rule
from extremal.files import storable
from extremal.optimize import Linear
from extremal.signature import Feature
from extremal.spaces.axes import SplineAxis
from extremal.spaces.forms import Form
from extremal.spaces.inverses import sparse_lu
from extremal.spaces.maps import Map, Sparse
from extremal.spaces.product import ProductSpace
from extremal.spaces.space import LinearSpace

_MOST_CELLS = 2**15
_MOST_ROUNDS = 60
_MARKED = 1e-3
_UNRESOLVED = 1e-2
_PARTS = 4
_JUMP_WIDTH = 1e-9


@storable
class SplineSpace(ProductSpace):
    """`breaks` holds the cells' ends on each axis, and `rounds` counts the times that they have been split."""

    axes: Mapping[str, Sequence[SplineAxis]]
    aim = 1e-8
    following: Sequence[Sequence[np.ndarray]] = ()

    def __init__(self, orders: dict[str, int], degree: int, breaks: Sequence[np.ndarray], rounds: int = 0) -> None:
        self.degree, self.breaks, self.rounds = degree, breaks, rounds
        rules = [_rule(torch.from_numpy(ends), degree + 1) for ends in breaks]
        rule = ProductRule(rules, tuple((float(ends[0]), float(ends[-1])) for ends in breaks))
        super().__init__(
            rule, orders, {name: [SplineAxis.on(b, k, degree) for b in breaks] for name, k in orders.items()}
        )

    def build_map(self, feature: Feature, domain: Domain) -> Map:
        parts = zip(self.axes[feature.name], domain.axes or domain.points.T, feature.orders, strict=True)
        tables = [axis.matrix(x.numpy(force=True), order) for axis, x, order in parts]
        return Sparse(feature, self.spans[feature.name], reduce(lambda a, b: sparse.kron(a, b, "csr"), tables))

    def exact(self, thorough: bool) -> bool:
        return True

    def invert(self, form: Form, free: Tensor, thorough: bool, jitter: float = 0.0) -> Linear | None:
        return sparse_lu(form.assembled(self.size), free, jitter)

    def finer(self, x: Tensor) -> LinearSpace | None:
        if self.following:
            space = SplineSpace(self.orders, self.degree, self.following[0])
            space.following = self.following[1:]
            space.final = not space.following
            return space
        if not self.adaptive or self.rounds == _MOST_ROUNDS:
            return None
        (ends,), marked = self.breaks, self._marked(x)
        added = ends[:-1][marked, None] + np.diff(ends)[marked, None] * np.arange(1, _PARTS) / _PARTS
        if not 0 < added.size <= _MOST_CELLS - len(marked):
            return None
        space = SplineSpace(self.orders, self.degree, [np.union1d(ends, added)], self.rounds + 1)
        space.adaptive, space.compared = True, 1 if marked.mean() > 0.9 else 2
        return space

    def jump(self, x: Tensor) -> float | None:
        if not self.rounds:
            return None
        (ends,) = self.breaks
        beside = np.minimum(ends + _JUMP_WIDTH * np.ptp(ends), ends[-1])
        for name in (name for name, order in self.orders.items() if order):
            here, there = (self.axes[name][0].matrix(at, 0) @ x[self.spans[name]].numpy() for at in (ends, beside))
            if (gaps := np.abs(there - here)).max() > 0.05 * np.ptp(here) + 1e-9 * np.abs(here).max():
                return float(ends[gaps.argmax()])
        return None

    def _marked(self, x: Tensor) -> np.ndarray:
        """The cells to split: beside large details or those of most energy, as jumps of the top derivative show."""
        (ends,) = self.breaks
        lengths, middles = np.diff(ends), (ends[:-1] + ends[1:]) / 2
        shorter, energies, large = np.minimum(lengths[:-1], lengths[1:]), np.zeros(len(ends)), np.zeros(len(ends), bool)
        for name, k in self.orders.items():
            (axis,), part = self.axes[name], x[self.spans[name]].numpy()
            details = np.abs(np.diff(axis.matrix(middles, self.degree) @ part)) * shorter**self.degree
            details /= np.abs(part).max() or 1.0
            energies[1:-1] += np.where(details > 3e-13, details**2 * (shorter / np.ptp(ends)) ** (1 - 2 * k), 0)
            large[1:-1] |= details > _UNRESOLVED
        divisible = lengths > _PARTS * self._shortest(middles)
        energies = np.maximum(energies[:-1], energies[1:]) * divisible
        marked = (energies > _MARKED * energies.max()) | (divisible & (large[:-1] | large[1:]))
        return marked if self.rounds or marked.any() else divisible

    def _shortest(self, x: np.ndarray) -> np.ndarray:
        """Below this length, rounding swamps either a cell's position or the stiffness of the long cells around it."""
        ((a, b),), order = self.domain.bounds, max(self.orders.values())
        reach = np.minimum(x - a, b - x) * 1e-10 if order < 2 else (b - a) * 1e-10 ** (1 / (2 * order - 1))
        return np.maximum(reach, np.maximum(1e-11 * np.abs(x), 1e-30 * (b - a)))

    def recipe(self) -> dict[str, Any]:
        return {"orders": self.orders, "degree": self.degree, "breaks": self.breaks}


def _rule(ends: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Gauss points in each cell. In the outer two they are Gauss points in the root of the distance to the end.

    An integrand that is infinite at an end would otherwise come out too small there, and a minimum would exploit that.
    """
    (nodes, weights), (roots, shares), lengths = gauss_rule(0, 1, count), gauss_rule(0, 1, 2 * count), ends.diff()
    if len(lengths) == 1:
        return ends[0] + lengths * nodes, lengths * weights
    inner, shares = lengths[1:-1, None], 2 * roots * shares
    points = [
        ends[0] + lengths[0] * roots**2,
        (ends[1:-2, None] + inner * nodes).flatten(),
        ends[-1] - lengths[-1] * roots.flip(0) ** 2,
    ]
    return torch.cat(points), torch.cat(
        [lengths[0] * shares, (inner * weights).flatten(), lengths[-1] * shares.flip(0)]
    )
