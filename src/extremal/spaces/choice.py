"""The trial spaces that a user can name, and the one that suits a domain."""

import math
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from torch import nn

from extremal.domains import Domain, Mesh, ProductRule, for_each_axis
from extremal.errors import ExtremalError, require, whole_number
from extremal.limits import FLOAT_BYTES, check_memory
from extremal.spaces.elements import ElementSpace
from extremal.spaces.product import Ladder, count_rule_points, spectral_space
from extremal.spaces.space import LinearSpace
from extremal.spaces.splines import SplineSpace

_LINE_TERMS = (16, 32, 64, 128, 256)
_ROUGH_TERMS = 24
_BOX_TERMS = {2: 48, 3: 24}
_CONTACT_WAVES = 512
_RING, _TORUS = (2.0, 5000, 1e-11), (1.5, 2**19, 1e-2)
"""How fast a periodic grid grows, to how many points at most, and the error at which it stops."""
_LINE_CELLS = (128, 2**11)
MAX_SPLINE_DEGREE = 100
_ARRAYS_PER_FIELD = 10
"""At least so many arrays over the points are alive in a Newton step: features, their partials, and Krylov vectors."""
_SPARSE_ENTRY_BYTES = 12


@dataclass(frozen=True)
class Spectral:
    """Polynomials, and Fourier series along periodic axes: for smooth solutions on intervals and boxes.

    `terms` is their count on every axis, or on each. By default it grows until the answer settles.
    """

    terms: Any = None

    def first(self, domain: Domain, orders: dict[str, int]) -> LinearSpace:
        domain = _box(self, domain)
        least, wraps, adaptive = 2 * max(orders.values()) + 1, np.array(domain.wraps), self.terms is None
        if adaptive and domain.dim == 1 and not domain.periodic:
            return spectral_space(domain, orders, Ladder([(n,) for n in _LINE_TERMS if n > least], 1, True))
        if adaptive:
            top = np.where(wraps, domain.shape, np.maximum(domain.shape, _BOX_TERMS.get(domain.dim, 8)))
        else:
            terms = [whole_number("terms", n, least + 2) for n in for_each_axis("terms", self.terms, domain.dim)]
            _check_spectral_size(self, terms, domain, orders)
            top = np.array(terms)
        rungs = _coarser(top, wraps, least)
        if not (adaptive and wraps.any()):
            return spectral_space(domain, orders, Ladder(rungs, 1 if adaptive else len(rungs), adaptive))
        # The user's grid is reached in any case. A ring goes on to rounding, and a box only if the grid is too coarse.
        needed, (growth, most, aim) = len(rungs), _RING if domain.dim == 1 else _TORUS
        while (larger := _unaligned(growth * np.array(rungs[-1]), rungs[-1])).prod() <= most:
            rungs.append(tuple(larger.tolist()))
        return spectral_space(domain, orders, Ladder(rungs, needed, True, aim))


def _check_spectral_size(trial: Spectral, terms: list[int], domain: Domain, orders: dict[str, int]) -> None:
    """A polynomial axis has a dense table for each derivative."""
    point_counts = [count_rule_points(domain, axis, count) for axis, count in enumerate(terms)]
    sides = zip(terms, point_counts, domain.wraps, strict=True)
    table_size = sum(count * point_count for count, point_count, is_periodic in sides if not is_periodic)
    value_count = (max(orders.values()) + 1) * table_size + _ARRAYS_PER_FIELD * len(orders) * math.prod(point_counts)
    check_memory(f"{trial} in {domain.dim}-D", value_count * FLOAT_BYTES)


def _check_spline_size(trial: "Splines", cell_counts: list[int], degree: int, orders: dict[str, int]) -> None:
    """The value and each first derivative have a sparse matrix, with an entry for each point and function of a cell."""
    dim = len(cell_counts)
    entry_count = math.prod(cell_counts) * (degree + 1) ** (2 * dim)
    matrix_count = sum(1 + dim * min(order, 1) for order in orders.values())
    check_memory(
        f"{trial} on {' x '.join(map(str, cell_counts))} cells", matrix_count * entry_count * _SPARSE_ENTRY_BYTES
    )


def _coarser(top: np.ndarray, wraps: np.ndarray, least: int) -> list[tuple[int, ...]]:
    """The counts of terms of a few spaces that lead up to one."""
    rungs = [top]
    while len(rungs) < 2 or rungs[0].max() > (24 if wraps.all() else max(11, least + 2)):
        last = rungs[0]
        smaller = np.where(wraps, _unaligned(last / 2, last), np.minimum(last * 7 // 10, last - 2))
        floor = np.where(wraps, 1, least) if len(rungs) < 2 else np.minimum(last, max(8, least))
        rungs.insert(0, np.clip(smaller, floor, last))
    return [tuple(rung.tolist()) for rung in rungs]


def _unaligned(counts: np.ndarray, others: Any) -> np.ndarray:
    """Counts of points that share no factor with others. Two nested grids would alias a short wave alike, and agree."""
    pairs = zip(np.ceil(counts).astype(int).tolist(), others, strict=True)
    return np.array([next(n for n in count(start) if math.gcd(n, other) == 1) for start, other in pairs])


@dataclass(frozen=True)
class Splines:
    """Piecewise polynomials on intervals and boxes: for kinks, contact and singular ends.

    `cells` is their count on every axis, or on each. They are spaced evenly, or as the points of a graded interval or
    a `Grid` are. By default an interval's are split where the solution is rough until it settles, and a box has one
    for each of its points. The default `degree` is the functional's order plus 4 in 1-D, 2 in 2-D, and 1 beyond.
    """

    cells: Any = None
    degree: int | None = None

    def first(self, domain: Domain, orders: dict[str, int]) -> LinearSpace:
        domain = _box(self, domain)
        if any(domain.wraps):
            raise ExtremalError(f"Splines need two ends on each axis, unlike {domain}. Use ex.Spectral().")
        order = max(orders.values())
        degree = order + {1: 4, 2: 2}.get(domain.dim, 1) if self.degree is None else self.degree
        degree = whole_number("degree", degree, max(order, 1), MAX_SPLINE_DEGREE)
        if self.cells is None and domain.dim == 1:
            space = SplineSpace(orders, degree, [domain.breaks(0, int(np.clip(len(domain) // 2, *_LINE_CELLS)))])
            space.adaptive = True
            return space
        cells = domain.shape if self.cells is None else for_each_axis("cells", self.cells, domain.dim)
        cell_counts = [whole_number("cells", n, 2 * max(order, 1)) for n in cells]
        _check_spline_size(self, cell_counts, degree, orders)
        ladder = [np.array(cell_counts)]
        while len(ladder) < 2 or ladder[0].max() > max(16, order):
            ladder.insert(0, np.maximum((ladder[0] + 1) // 2, order))
        first, *rest = ([domain.breaks(axis, int(n)) for axis, n in enumerate(counts)] for counts in ladder)
        space = SplineSpace(orders, degree, first)
        space.following, space.final = rest, False
        return space


@dataclass(frozen=True)
class Elements:
    """Lagrange finite elements on a mesh, of degree 1 or 2, or on triangles up to 4."""

    degree: int = 2

    def first(self, domain: Domain, orders: dict[str, int]) -> LinearSpace:
        if not isinstance(domain, Mesh):
            raise ExtremalError(f"Elements need an ex.Mesh; got {domain}. Use ex.Splines() on an interval or a box.")
        return ElementSpace(domain, orders, whole_number("degree", self.degree))


Trial = Spectral | Splines | Elements


def first_spaces(trial: Trial | None, domain: Domain, orders: dict[str, int], bounded: bool) -> list[LinearSpace]:
    """What to refine, in order, until one converges. `bounded` tells of pointwise bounds, whose contact is a kink."""
    return [each.first(domain, orders) for each in ([trial] if trial else _defaults(domain, bounded))]


def _defaults(domain: Domain, bounded: bool) -> list[Trial]:
    if isinstance(domain, Mesh):
        return [Elements()]
    if any(domain.wraps):
        return [Spectral(max(len(domain), _CONTACT_WAVES) if bounded and domain.dim == 1 else None)]
    if domain.dim > 1:
        return [Splines() if bounded else Spectral()]
    return [Spectral(_ROUGH_TERMS) if domain.graded else Spectral(), Splines()]


def require_trial(trial: Any) -> None:
    require(
        "trial",
        trial,
        (Spectral, Splines, Elements, nn.Module),
        "ex.Spectral(), ex.Splines(), ex.Elements() or a module",
    )


def _box(trial: Any, domain: Domain) -> ProductRule:
    if not isinstance(domain, ProductRule):
        raise ExtremalError(
            f"{type(trial).__name__} trial functions need an Interval, a Box or a Grid; got {domain}. On an ex.Mesh "
            "use ex.Elements(), and on bare points pass a torch module as trial."
        )
    return domain
