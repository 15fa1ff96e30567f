"""Pointwise bounds, as slacks that must stay positive."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import sympy as sp
import torch
from torch import Tensor

from extremal.domains import Domain
from extremal.errors import ExtremalError, require
from extremal.fields import Field
from extremal.functionals import Functional
from extremal.signature import Feature, Signature
from extremal.solve.boundary import Condition, Reader, read_feature
from extremal.spaces import Form, Space

_MARGIN = 1e-2


class Bound(NamedTuple):
    """`sign * (feature - limit)` is positive. The width of a model's training range is its `span`."""

    feature: Feature
    sign: int
    limit: Field | float
    span: float | None = None

    def at(self, domain: Domain) -> Tensor:
        if isinstance(self.limit, Field):
            return self.limit(domain).detach().flatten()
        return torch.full_like(domain.weights, self.limit)


def read_bounds(bounds: Any, signature: Signature, orders: dict[str, int], read: Reader) -> list[Bound]:
    """A bound on a derivative raises the field's order to it, as a term in the integrand would."""
    bounds = {} if bounds is None else bounds
    require("bounds", bounds, Mapping, "a dict from fields to pairs, such as {n: (0, None)}")
    found = []
    for key, pair in bounds.items():
        feature = read_feature(key, signature, "A bound")
        name = signature.describe(feature)
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise ExtremalError(
                f"The bounds of {name} must be a pair (lower, upper), with None for none; got {pair!r}."
            )
        orders[feature.name] = max(orders[feature.name], feature.order)
        for sign, limit in zip((1, -1), pair, strict=True):
            if not (limit is None or (isinstance(limit, float | sp.Expr) and limit == -sign * math.inf)):
                found.append(Bound(feature, sign, read(limit, f"A bound of {name}")))
    return found


def training_bounds(functionals: list[Functional]) -> list[Bound]:
    return [
        Bound(feature, sign, limit, pair[1] - pair[0])
        for J in functionals
        for feature, pair in J.ranges.items()
        if feature.name in J.signature.fields
        for sign, limit in zip((1, -1), pair, strict=True)
    ]


def check_bounds(bounds: list[Bound], conditions: list[Condition], space: Space, signature: Signature) -> None:
    """Bounds must leave room between them, and let the boundary values pass."""
    for bound in bounds:
        name, word = signature.describe(bound.feature), "lower" if bound.sign > 0 else "upper"
        if not bound.at(space.domain).isfinite().all():
            raise ExtremalError(f"The {word} bound of {name} is not finite everywhere. Use a far-off number there.")
        for other in bounds:
            mine = other.feature == bound.feature and other.sign < bound.sign and not (bound.span or other.span)
            if mine and not (bound.at(space.domain) < other.at(space.domain)).all():
                raise ExtremalError(f"The bounds of {name} contradict each other. The lower must lie below the upper.")
        for feature, facets, target in conditions:
            for face in space.traces(facets) if feature == bound.feature else ():
                values, limit = target(face).flatten(), bound.at(face)
                if (gaps := bound.sign * (values - limit)).min() < -1e-12 * (1 + limit.abs().max()):
                    what, worst = f"contradicts its {word} bound", gaps.argmin()
                    what = "is out of reach: the model was fitted only as far as" if bound.span else what
                    raise ExtremalError(
                        f"The boundary value {name} = {values[worst]:.3g} {what} {limit[worst]:.3g}. Change one."
                    )


class _Row(NamedTuple):
    bound: Bound
    domain: Domain
    kept: Tensor
    limit: Tensor


class Slacks:
    """The slacks of all bounds in one vector, at those of a space's points that the free unknowns can move."""

    def __init__(self, space: Space, bounds: list[Bound], x: Tensor, free: Tensor) -> None:
        self.space, self.rows = space, []
        probe = (2 + torch.arange(space.size).double().sin()) * free
        for bound in bounds:
            for domain in [space.domain] if bound.feature.order else space.checkpoints():
                moved = space.slope(x, bound.feature, domain)(probe).abs()
                kept = (moved > 1e-13 * moved.max()) | (domain.axes is not None)
                self.rows.append(_Row(bound, domain, kept, bound.at(domain)[kept]))
        self.counts = [len(row.limit) for row in self.rows]
        self.shares = self._join([row.domain.shares[row.kept] for row in self.rows])

    def __call__(self, x: Tensor) -> Tensor:
        return self._join(
            [r.bound.sign * (self.space.values(x, r.bound.feature, r.domain)[r.kept] - r.limit) for r in self.rows]
        )

    def change(self, x: Tensor, direction: Tensor) -> Tensor:
        return self._join(
            [r.bound.sign * self.space.slope(x, r.bound.feature, r.domain)(direction)[r.kept] for r in self.rows]
        )

    def gradient(self, x: Tensor, weights: Tensor) -> Tensor:
        total = torch.zeros_like(x)
        for row, part in zip(self.rows, self._spread(weights), strict=True):
            slope = self.space.slope(x, row.bound.feature, row.domain)
            total[slope.span] += row.bound.sign * slope.adjoint(part)
        return total

    def form(self, x: Tensor, stiffness: Tensor | None) -> Form:
        total = Form()
        if stiffness is not None:
            for row, part in zip(self.rows, self._spread(stiffness), strict=True):
                slope = self.space.slope(x, row.bound.feature, row.domain)
                total = total.plus(Form({(slope, slope): part}))
        return total

    def margin(self, x: Tensor, warm: bool) -> Tensor:
        """How far inside to put a start. One that is `warm`, from a coarser space, is moved as little as will do."""
        slacks, margins = self(x).split(self.counts), []
        for row, slack in zip(self.rows, slacks, strict=True):
            size = float(slack.abs().max()) or float(row.limit.abs().max()) or 1.0
            margin = torch.full_like(
                slack, max(min(-float(slack.min()), _MARGIN * size), 1e-9 * size) if warm else _MARGIN * size
            )
            for other, opposite in zip(self.rows, slacks, strict=True):
                if (other.bound.feature, other.domain, -other.bound.sign) == (
                    row.bound.feature,
                    row.domain,
                    row.bound.sign,
                ):
                    margin = margin.minimum((slack + opposite).abs() / 4)
            margins.append(margin)
        return self._join(margins)

    def pressed(self, x: Tensor) -> Bound | None:
        """An edge of a model's training range that x lies against."""
        pairs = zip(self.rows, self(x).split(self.counts), strict=True)
        return next((row.bound for row, slack in pairs if row.bound.span and slack.min() < 1e-4 * row.bound.span), None)

    def _spread(self, values: Tensor) -> list[Tensor]:
        pairs = zip(self.rows, values.split(self.counts), strict=True)
        return [torch.zeros_like(row.domain.weights).masked_scatter_(row.kept, part) for row, part in pairs]

    @staticmethod
    def _join(parts: list[Tensor]) -> Tensor:
        return torch.cat(parts) if parts else torch.zeros(0, dtype=torch.float64)
