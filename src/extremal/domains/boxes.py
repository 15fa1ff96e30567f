"""Tensor-product rules on intervals and boxes."""

import math
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from extremal.domains.arrays import as_tensor
from extremal.domains.domain import Bounds, Domain
from extremal.domains.rules import gauss_rule, graded_rule, periodic_rule, stretch, trapezoid_rule, uniform_rule
from extremal.errors import ExtremalError, real_number, whole_number
from extremal.files import storable
from extremal.limits import FLOAT_BYTES, check_memory

Rule = Literal["gauss", "uniform"]

MAX_POINTS = 10**8
_DEFAULT_POINTS = {1: 256, 2: 32, 3: 16}


@storable
class ProductRule(Domain):
    """The grid of one rule for each axis, as points and weights."""

    grading = (1.0, 1.0)

    def __init__(
        self, rules: Sequence[tuple[Tensor, Tensor]], bounds: Bounds, wraps: tuple[bool, ...] | None = None
    ) -> None:
        axes, weights = zip(*rules, strict=True)
        _check_size([len(axis) for axis in axes])
        points = torch.cartesian_prod(*axes).reshape(-1, len(axes))
        super().__init__(points, reduce(torch.kron, weights), bounds, axes, wraps)
        self.rules = tuple(rules)

    def traces(self, facets: np.ndarray) -> list[Domain]:
        """Facet `2*axis` is the left face across that axis, and the next one is the right face."""
        return [self._faces[facet] for facet in facets]

    @cached_property
    def _faces(self) -> list["ProductRule"]:
        one, faces = self.weights.new_ones(1), []
        for axis, ends in enumerate(self.bounds):
            for end in ends:
                rules, bounds, wraps = list(self.rules), list(self.bounds), list(self.wraps)
                rules[axis], bounds[axis], wraps[axis] = (end * one, one), (end, end), False
                faces.append(ProductRule(rules, tuple(bounds), tuple(wraps)))
        return faces

    def breaks(self, axis: int, cells: int) -> np.ndarray:
        """The ends of cells that cover an axis."""
        if not self.graded:
            return np.linspace(*self.bounds[axis], cells + 1)
        points = np.union1d(self.rules[axis][0].numpy(), self.bounds[axis])
        return np.interp(np.linspace(0, len(points) - 1, cells + 1), np.arange(len(points)), points)

    def recipe(self) -> dict[str, Any]:
        """The points themselves, which another release of SciPy might round differently."""
        flags = {"graded": self.graded, "implicit": self.implicit, "grading": self.grading}
        return {"rules": self.rules, "bounds": self.bounds, "wraps": self.wraps, **flags}

    @classmethod
    def from_recipe(
        cls, rules: Any, bounds: Any, wraps: Any, graded: bool, implicit: bool, grading: Any
    ) -> "ProductRule":
        rule = cls.__new__(cls)
        ProductRule.__init__(rule, rules, bounds, wraps)
        rule.graded, rule.implicit, rule.grading = graded, implicit, grading
        return rule


@storable
class Box(ProductRule):
    """A product of intervals `[(a, b), ...]`, with `n` points on every axis or a sequence of counts.

    The rule is Gauss-Legendre, or with `rule="uniform"` the trapezoid rule. `periodic` holds for all axes, or is a
    sequence with a flag for each. A periodic axis is uniform, and leaves out its right end. By default an axis has 256
    points in 1-D, 32 in 2-D, 16 in 3-D and 8 beyond.
    """

    def __init__(
        self,
        bounds: Sequence[tuple[Any, Any]],
        n: int | Sequence[int] | None = None,
        *,
        rule: Rule | None = None,
        periodic: bool | Sequence[bool] = False,
    ) -> None:
        if np.shape(np.array(bounds, dtype=object))[1:] != (2,):
            raise ExtremalError(f"bounds must hold a pair for each axis, such as [(0, 1), (0, 2)]; got {bounds!r}.")
        ends = tuple((real_number("An end", a), real_number("An end", b)) for a, b in bounds)
        if any(a >= b for a, b in ends):
            raise ExtremalError(f"Each left end must lie below its right end; got {list(ends)}.")
        wraps = tuple(map(bool, for_each_axis("periodic", periodic, len(ends))))
        if rule not in ((None, "uniform") if all(wraps) else (None, "gauss", "uniform")):
            raise ExtremalError(f"rule must be 'gauss' or 'uniform', and uniform if periodic; got {rule!r}.")
        n = _DEFAULT_POINTS.get(len(ends), 8) if n is None else n
        counts = [whole_number("n", k, 2 if rule == "uniform" else 1) for k in for_each_axis("n", n, len(ends))]
        _check_size(counts)
        builds = [periodic_rule if wrap else uniform_rule if rule == "uniform" else gauss_rule for wrap in wraps]
        super().__init__([build(*end, k) for build, end, k in zip(builds, ends, counts, strict=True)], ends, wraps)
        self.implicit = rule is None and not all(wraps)


@storable
class Interval(Box):
    """The interval from `a` to `b`: a `Box` with one axis.

    `grading=(p, q)` crowds the points toward singular ends: the rule is Gauss-Legendre in a variable s on [0, 1], with
    `x - a` like `s**p` at the left end and `b - x` like `(1 - s)**q` at the right. One number grades both.
    """

    def __init__(
        self,
        a: Any,
        b: Any,
        n: int | None = None,
        *,
        rule: Rule | None = None,
        periodic: bool = False,
        grading: float | tuple[float, float] = 1,
    ) -> None:
        super().__init__([(a, b)], n, rule=rule, periodic=periodic)
        p, q = (real_number("grading", power, 1) for power in for_each_axis("grading", grading, 2, "ends"))
        self.graded = (p, q) != (1, 1)
        if self.graded:
            if periodic or rule == "uniform":
                raise ExtremalError("A graded interval takes the Gauss rule. Leave out rule and periodic.")
            ProductRule.__init__(self, [graded_rule(*self.bounds[0], len(self), p, q)], self.bounds)
        self.grading = p, q

    def breaks(self, axis: int, cells: int) -> np.ndarray:
        return stretch(np.linspace(0, 1, cells + 1), *self.bounds[0], *self.grading)


@storable
class Grid(ProductRule):
    """The grid of your own increasing coordinates, one array for each axis, with the trapezoid rule.

    A periodic axis is evenly spaced and leaves out its right end, so its period is the count times the spacing.
    """

    def __init__(self, *axes: Any, periodic: bool = False) -> None:
        if not axes:
            raise ExtremalError("A Grid needs the coordinates of at least one axis, as in ex.Grid(x, y).")
        rules, bounds = [], []
        for number, coordinates in enumerate(axes):
            axis = as_tensor(f"Axis {number}", coordinates).squeeze().clone()
            if axis.ndim != 1 or len(axis) < 2 or not (axis.diff() > 0).all():
                raise ExtremalError(
                    f"Axis {number} must be a vector of two or more increasing coordinates. Sort it, and pass each "
                    "axis on its own rather than a mesh grid."
                )
            spacing = float(axis[-1] - axis[0]) / (len(axis) - 1)
            if periodic and (axis.diff() - spacing).abs().max() > 1e-2 * spacing:
                raise ExtremalError(f"Axis {number} is periodic but not evenly spaced. Use ex.Quadrature for it.")
            rules.append((axis, torch.full_like(axis, spacing)) if periodic else trapezoid_rule(axis))
            bounds.append((float(axis[0]), float(axis[-1]) + periodic * spacing))
        super().__init__(rules, tuple(bounds), (bool(periodic),) * len(axes))
        self.graded = any(axis.diff().max() > 2 * axis.diff().min() for axis, _ in rules)


def for_each_axis(name: str, value: Any, count: int, what: str = "axes") -> list[Any]:
    values = np.ravel(value).tolist() if np.ndim(value) else np.ravel(value).tolist() * count
    if len(values) != count:
        raise ExtremalError(f"{name} has {len(values)} entries for {count} {what}. Pass one, or one for each.")
    return values


def _check_size(counts: list[int]) -> None:
    if math.prod(counts) > MAX_POINTS:
        raise ExtremalError(f"A grid of shape {tuple(counts)} is past the limit of {MAX_POINTS:,} points. Use fewer.")
    check_memory(f"A grid of shape {tuple(counts)}", math.prod(counts) * (len(counts) + 1) * FLOAT_BYTES)
