"""Where a function is known or wanted, and its values there."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from extremal.domains import Domain, as_tensor
from extremal.errors import ExtremalError
from extremal.fields import Index

_SHAPES = "Points are (n, dim) or (batch, n, dim): flatten a grid in row-major order, or pass ex.Grid(*axes)."


@dataclass(frozen=True, eq=False)
class Sites:
    """`points` `(batch, n, dim)` and `weights` `(batch, n)` in float64. Either has a batch of one if all share it."""

    points: Tensor
    weights: Tensor | None = None
    """Those that the user passed, which come before the domain's."""
    domain: Domain | None = None

    def __len__(self) -> int:
        return self.points.shape[1]

    @property
    def dim(self) -> int:
        return self.points.shape[2]

    @property
    def shared(self) -> bool:
        return len(self.points) == 1

    @property
    def original(self) -> Domain | Tensor:
        """As a user passes them."""
        return self.domain or self.points.squeeze(0)

    @cached_property
    def shares(self) -> Tensor:
        """The weights of a mean. They are equal unless something tells otherwise."""
        weights = self.domain.weights[None] if self.domain and self.weights is None else self.weights
        return (
            self.points.new_full((1, len(self)), 1 / len(self)) if weights is None else weights / weights.sum(1, True)
        )

    @cached_property
    def square_shares(self) -> Tensor:
        """The weights of a mean square, which are never negative."""
        return self.shares.abs() / self.shares.abs().sum(1, True)

    @cached_property
    def axes(self) -> tuple[Tensor, ...] | None:
        """The rising coordinates of each axis, if the points are shared and form a grid in row-major order."""
        if self.domain and self.domain.axes:
            return self.domain.axes
        points, axes, stride = self.points[0].detach().cpu(), list[Tensor](), 1
        for column in reversed(points.T):
            line = column[::stride]
            falls = (line.diff() <= 0).nonzero()
            axes.insert(0, line[: int(falls[0]) + 1 if len(falls) else len(line)].contiguous())
            stride *= len(axes[0])
        is_grid = self.shared and stride == len(self) and torch.cartesian_prod(*axes).view(-1, self.dim).equal(points)
        return tuple(axes) if is_grid else None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes)) if self.axes else (len(self),)

    def select(self, index: Index) -> "Sites":
        if self.shared and (self.weights is None or len(self.weights) == 1):
            return self
        points, weights = (t if t is None or len(t) == 1 else t[index] for t in (self.points, self.weights))
        assert points is not None
        return Sites(points, weights, self.domain)

    def matches(self, points: Tensor) -> bool:
        """Whether each sample has these points `(n, dim)`, but for rounding to float32."""
        low, high = points.aminmax(dim=0)
        slack = (3e-7 * high.maximum(-low)).minimum((high - low).where(high > low, torch.inf) * (1e-2 / len(points)))
        return self.points.shape[1:] == points.shape and bool(((self.points.cpu() - points).abs() <= slack).all())


def read_sites(name: str, where: Any, dim: int | None = None, weights: Any = None) -> Sites:
    """A user's domain, or points: `(batch, n, dim)`, `(n, dim)`, or `(n,)` on a line."""
    if isinstance(where, Sites | Domain):
        sites = where if isinstance(where, Sites) else Sites(where.points[None], None, where)
    else:
        points = as_tensor(name, where)
        if not (1 <= points.ndim <= 3 and points.numel()):
            raise ExtremalError(f"{name} must be a domain or points; got the shape {tuple(points.shape)}. {_SHAPES}")
        sites = Sites(_shared(points.reshape(-1, *points.shape[-2:]) if points.ndim > 1 else points[None, :, None]))
    if dim is not None and sites.dim != dim:
        hint = " Its last two axes seem swapped." if len(sites) == dim and sites.dim > 1 else ""
        raise ExtremalError(
            f"The points of {name} have {sites.dim} coordinates, but the operator takes {dim}.{hint} {_SHAPES}"
        )
    if weights is None:
        return sites
    weights = as_tensor("weights", weights)
    if not 1 <= weights.ndim <= 2 or weights.shape[-1] != len(sites) or not (weights.sum(-1) > 0).all():
        raise ExtremalError(
            f"weights must have shape ({len(sites)},) or (batch, {len(sites)}), and a positive sum; got shape "
            f"{tuple(weights.shape)}."
        )
    return Sites(sites.points, _shared(weights.reshape(-1, len(sites))), sites.domain)


def _shared(batch: Tensor) -> Tensor:
    """One sample for all, if they are alike and no gradient is wanted for each."""
    return (
        batch[:1] if not batch.requires_grad and (batch[-1:].equal(batch[:1]) and (batch == batch[:1]).all()) else batch
    )


def read_values(name: str, values: Any, sites: Sites, channels: int | None = None) -> Tensor:
    """As `(batch, n, channels)`. A grid's shape may stand for n, and a single channel's axis may be left out."""
    values = values if isinstance(values, Tensor) and values.is_floating_point() else as_tensor(name, values)
    batch, *shape = values.shape or (0,)
    if not (len(shape) == 2 and shape[0] == len(sites) and channels in (None, shape[1])):
        layouts = ([len(sites)], list(sites.shape))
        found = next((shape[len(each) :] for each in layouts if shape[: len(each)] == each), [0, 0])
        if len(found) > 1 or channels not in (None, math.prod(found)):
            wanted = [[*each, channels or min(shape, default=1)] for each in layouts] + [layouts[1]]
            swapped = any(sorted(shape) == sorted(each) for each in wanted)
            raise ExtremalError(
                f"{name} has shape {tuple(values.shape)}, but its points ({' x '.join(map(str, sites.shape))}) need "
                f"(batch, {len(sites)}, {channels or 'channels'})."
                + " Its axes seem swapped: the channels come last, after the axes of the grid in their order." * swapped
                + f" {_SHAPES}" * (not swapped)
            )
    if not batch:
        raise ExtremalError(f"{name} holds no function.")
    require_batch(name, sites, batch)
    return values.reshape(batch, len(sites), -1)


def require_batch(name: str, sites: Sites, batch: int) -> None:
    for part in (sites.points, sites.shares):
        if len(part) not in (1, batch):
            raise ExtremalError(f"There are {batch} functions, but points or weights of {name} for {len(part)}.")
