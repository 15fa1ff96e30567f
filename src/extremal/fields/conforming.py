"""The function through values on a grid, with a rule on which its energy is safe to minimise.

At the points themselves a zigzag has no slope, so a search would find that it costs nothing. This function is smooth,
and its rule looks between the points.
"""

from dataclasses import dataclass

import numpy as np
import scipy
import torch
from torch import Tensor

from extremal.domains import Domain, ProductRule, gauss_rule, periodic_rule
from extremal.errors import ExtremalError
from extremal.fields.bases import Basis, Expansion
from extremal.fields.interpolants import Differences, Interpolant, interpolants

MOST_POINTS = 2**12
_DEGREE, _IN_A_CELL = 5, 3


@dataclass(frozen=True, eq=False)
class _Cardinal(Basis):
    """The splines that are one at one of the points, and zero at the others."""

    points: tuple[float, ...]

    def reference(self, t: np.ndarray, order: int) -> np.ndarray:
        return scipy.interpolate.make_interp_spline(self.points, np.eye(self.size), min(_DEGREE, self.size - 1))(
            t, order
        )

    __eq__, __hash__ = object.__eq__, object.__hash__


class Conforming:
    """`rule` is where to integrate. A call turns values `(batch, points, channels)` into functions."""

    def __init__(self, domain: Domain) -> None:
        if not isinstance(domain, ProductRule):
            raise ExtremalError(f"The energy of values needs an Interval, a Box or a Grid; got {domain}.")
        self.domain, self.bases, rules = domain, list[Basis](interpolants(domain)), list(domain.rules)
        for axis, (ends, size) in enumerate(zip(domain.bounds, domain.shape, strict=True)):
            if isinstance(self.bases[axis], Differences):
                self.bases[axis] = _Cardinal(size, 0, 1, tuple(domain.along(axis).tolist()))
                rules[axis] = _in_cells(torch.cat([domain.along(axis), domain.weights.new_tensor(ends)]).unique())
            elif domain.wraps[axis] and not size % 2:
                rules[axis] = periodic_rule(*ends, size + 1)
            if rules[axis] is not domain.rules[axis] and size > MOST_POINTS:
                raise ExtremalError(
                    f"The energy of values takes {MOST_POINTS:,} points an axis, or any odd number of periodic ones. "
                    "To watch that of a smooth function, call J(ex.Sampled(values, domain), domain)."
                )
        self.rule = ProductRule(rules, domain.bounds, domain.wraps)

    def __call__(self, values: Tensor) -> Expansion:
        values = values.mT.unflatten(2, self.domain.shape)
        for basis in self.bases:
            values = values.movedim(2, -1)
            values = basis.coefficients(values) if isinstance(basis, Interpolant) else values
        return Expansion(self.bases, values)


def _in_cells(edges: Tensor) -> tuple[Tensor, Tensor]:
    (nodes, weights), lengths = gauss_rule(0, 1, _IN_A_CELL), edges.diff()[:, None]
    return (edges[:-1, None] + lengths * nodes).flatten(), (lengths * weights).flatten()
