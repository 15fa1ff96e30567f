"""The output of an operator that lives on fixed points, at others."""

import math

import torch
from torch import Tensor

from extremal.domains.stencils import STENCIL, at_points, on_grid, stencil
from extremal.errors import ExtremalError
from extremal.operators.frame import Frame
from extremal.operators.sites import Sites
from extremal.signature import Orders

SMOOTHNESS = STENCIL - 2


def resample(values: Tensor, own: Sites, frame: Frame, y: Sites, orders: Orders) -> Tensor:
    """A derivative at y of the function that has the values `(batch, n, channels)` at its `own` points."""
    refuse_autograd(y)
    if not any(orders) and (y is own or y.matches(own.points[0].cpu())):
        return values
    if own.axes is None or min(own.shape) <= max(1, *orders):
        raise ExtremalError(
            "This operator answers between its points by interpolation, but they form no grid, or too small a one. Ask "
            "at those points, or use ex.operators.DeepONet or BelNet."
        )
    if torch.finfo(values.dtype).eps * math.prod(n**order for n, order in zip(own.shape, orders, strict=True)) > 1:
        raise ExtremalError("On so fine a grid, this derivative would be rounding noise. Use float64, or fewer points.")
    stencils, columns = [], y.axes or y.points.cpu().unbind(-1)
    for axis, at, order, ends, period in zip(own.axes, columns, orders, frame.bounds, frame.periods, strict=True):
        low, high = min(ends[0], float(2 * axis[0] - axis[1])), max(ends[1], float(2 * axis[-1] - axis[-2]))
        if not (period or low <= at.min() <= at.max() <= high):
            raise ExtremalError(
                f"y runs from {at.min():g} to {at.max():g}, beyond the grid from {axis[0]:g} to {axis[-1]:g}. For an "
                "output on another region, use ex.operators.DeepONet or BelNet."
            )
        inner = axis[:-1] if period and axis[-1] - axis[0] > period * (1 - 1e-6) else axis  # an end that repeats
        stencils.append(stencil(inner, period, at, order))
    return (on_grid if y.axes else at_points)(values.unflatten(1, own.shape), stencils)


def refuse_autograd(sites: Sites) -> None:
    if sites.points.requires_grad and torch.is_grad_enabled():
        raise ExtremalError(
            "Autograd through the points of an operator on a grid gives no spatial derivative. Detach them, and call "
            "operator.derivative(x, u, y, order)."
        )
