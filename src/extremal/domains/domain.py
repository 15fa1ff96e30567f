"""A quadrature rule, and what is known of the region that it covers."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from extremal.domains.arrays import as_tensor, is_finite
from extremal.errors import ExtremalError, require
from extremal.files import storable

Bounds = tuple[tuple[float, float], ...]
T = TypeVar("T")

_MOST_KEPT = 256


class Domain:
    """Points `(points, dim)` and weights `(points,)`, in float64.

    `bounds` holds the ends of each axis. If the points form a grid, `axes` holds its coordinates, and the points run
    over `shape` in row-major order. Otherwise `axes` is None. `wraps` says of each axis whether it is periodic, and
    `periodic` whether all are.
    """

    graded = False
    """Whether the points of a grid are spaced as the user chose, so that the cells of a solver should follow them."""
    implicit = False
    """Whether the rule was left to default, so that the user may not know where the points lie."""

    def __init__(
        self,
        points: Tensor,
        weights: Tensor,
        bounds: Bounds,
        axes: tuple[Tensor, ...] | None = None,
        wraps: tuple[bool, ...] | None = None,
    ) -> None:
        self.points, self.weights, self.bounds, self.axes = points, weights, bounds, axes
        self.shape = tuple(map(len, axes)) if axes else (len(points),)
        self.dim = points.shape[1]
        self.wraps = wraps or (False,) * self.dim
        self.periodic, self._kept = all(self.wraps), dict[Hashable, Any]()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_kept": {}}

    def __len__(self) -> int:
        return self.points.shape[0]

    def __repr__(self) -> str:
        sides = zip(self.bounds, self.wraps, strict=True)
        region = " x ".join(f"[{a:g}, {b:g}{')' if wraps else ']'}" for (a, b), wraps in sides)
        return f"<{type(self).__name__} {region}, {' x '.join(map(str, self.shape))} points>"

    def traces(self, facets: np.ndarray) -> list["Domain"]:
        """Rules that together integrate over some facets of the boundary, if the domain knows one."""
        raise NotImplementedError

    def along(self, axis: int) -> Tensor:
        """The coordinates of an axis of a grid, or that coordinate of every point of another domain."""
        return self.axes[axis] if self.axes else self.points[:, axis]

    def kept(self, key: Hashable, build: Callable[[], T]) -> T:
        """What `build` returns. The latest few hundred results are kept, for as long as the domain is."""
        if (result := self._kept.get(key)) is None:
            with torch.inference_mode(False):  # a later call may need it in an autograd graph
                self._kept[key] = result = build()
            if len(self._kept) > _MOST_KEPT:
                self._kept.pop(next(iter(self._kept)), None)
        return result

    def coincides(self, other: "Domain") -> bool:
        """Whether both have the same points."""
        return self is other or torch.equal(self.points, other.points)

    def require_finite(self, name: str, values: Tensor, remedy: str = "Repair them.", first: int = 0) -> None:
        """Refuse values `(batch, points, ...)` that are not finite. Their samples count from `first`."""
        if not is_finite(values):
            bad = (~values.isfinite()).nonzero()
            sample, point = bad[0, :2].tolist()
            place = ", ".join(f"{coordinate:.4g}" for coordinate in self.points[point].tolist())
            raise ExtremalError(
                f"{name} holds NaN or infinity in {len(bad)} of {values.numel()} places, the first in sample "
                f"{first + sample} at point {point} ({place}). {remedy}"
            )

    def require_within(self, region: "Domain", what: str, remedy: str) -> None:
        """Refuse to leave the bounds of a region, except along its periodic axes."""
        for (a, b), wraps, (low, high) in zip(region.bounds, region.wraps, self.bounds, strict=True):
            if not wraps and max(a - low, high - b) > end_slack(a, b):
                raise ExtremalError(f"{what} from {a:g} to {b:g}, but is wanted from {low:g} to {high:g}. {remedy}")

    @cached_property
    def shares(self) -> Tensor:
        """The part of each point in a mean square. Weights may be negative, but these are not, and they sum to one."""
        return self.weights.abs() / self.weights.abs().sum()


@storable
class Quadrature(Domain):
    """Any rule: points `(points, dim)`, or `(points,)` on a line, and their weights, which may be zero or negative."""

    def __init__(self, points: Any, weights: Any) -> None:
        points, weights = _points(points), as_tensor("weights", weights).clone()
        if weights.shape != points.shape[:1]:
            raise ExtremalError(
                f"weights has shape {tuple(weights.shape)}, but points has shape {tuple(points.shape)}. "
                "Pass points as (points, dim), and one weight for each."
            )
        if not weights.any():
            raise ExtremalError("Every weight is zero, so every integral would be. Pass the rule's weights.")
        super().__init__(points, weights, tuple(zip(points.amin(0).tolist(), points.amax(0).tolist(), strict=True)))

    def recipe(self) -> dict[str, Any]:
        return {"points": self.points, "weights": self.weights}


def end_slack(a: float, b: float) -> float:
    """How far from an end a point may lie and still mean it, as one that was rounded to float32 does."""
    return min(2e-7 * max(abs(a), abs(b)), 1e-4 * (b - a))


def _points(points: Any) -> Tensor:
    tensor = as_tensor("points", points).clone()
    if tensor.ndim > 2 or not tensor.numel():
        raise ExtremalError(f"points must have shape (points, dim) or (points,); got {tuple(tensor.shape)}.")
    return tensor if tensor.ndim == 2 else tensor.reshape(-1, 1)


def as_domain(where: Any) -> Domain:
    """A domain as it is, or bare points with equal weights."""
    if isinstance(where, Domain):
        return where
    points = _points(where)
    return Quadrature(points, torch.full_like(points[:, 0], 1 / len(points)))


def require_domain(domain: Any) -> None:
    require("domain", domain, Domain, "a domain such as ex.Interval(0, 1) or ex.Quadrature(points, weights)")
