"""A convolution as the quadrature sum itself, for any points."""

import math
from functools import cache

import torch
from torch import Tensor

from extremal.convolution.line import Linear
from extremal.convolution.profile import Profile, panels
from extremal.domains import Domain
from extremal.errors import ExtremalError
from extremal.signature import Orders

_MOST_POINTS = 2**16
_KEPT_POINTS = 2**13
_CHUNK = 2**20


def by_sum(kernel: Profile, domain: Domain, orders: Orders) -> Linear:
    name, points, weights = kernel.formulas.term, domain.points, domain.weights
    if any(domain.wraps):
        raise ExtremalError(f"On {domain}, the kernel {name} must be radial, or be written as an ex.FourierSymbol.")
    if len(domain) > _MOST_POINTS:
        raise ExtremalError(
            f"The kernel {name} is summed over all pairs of points, so it takes {_MOST_POINTS:,} at most."
        )
    if kernel.formulas.real is None or not kernel(points[0, :1] * 0).isfinite() or (any(orders) and len(kernel.breaks)):
        raise ExtremalError(
            f"On {domain} a convolution is a plain sum, which is wrong for {name}: a shift, a singular kernel, or the "
            "derivative of one with a jump. Use an Interval, a Box or a Grid, where it may be any radial kernel."
        )
    size = max(1, _CHUNK // len(domain))

    def block(start: int, orders: Orders = orders) -> Tensor:
        gaps = points[start : start + size] - kernel.offset - points[:, None]
        values = kernel(*gaps.unbind(-1), orders=orders)  # a cusp has no slope at its tip
        return (values.where(gaps.any(-1) | values.isfinite(), 0)) * weights[:, None]

    sizes = block(0, (0,) * domain.dim).detach().abs()
    reach = kernel.reach(math.hypot(*(b - a for a, b in domain.bounds)) or 1.0)
    if (sizes.amax(0) >= 0.7 * sizes.sum(0)).double().mean() > 0.5 or sizes.sum(0).max() > 1.05 * _mass(kernel, reach):
        raise ExtremalError(f"The kernel {name} is narrower than the gaps between the points of {domain}. Use more.")
    fetch = cache(block) if len(domain) <= _KEPT_POINTS else block
    return lambda values: torch.cat([values @ fetch(start).to(values) for start in range(0, len(points), size)], -1)


@torch.no_grad()
def _mass(kernel: Profile, reach: float) -> float:
    """The integral of its size over all space, which no sum over a part may exceed. Unknown, it is infinite."""
    dim = len(kernel.formulas.axes)
    if math.isinf(reach) or not (dim == 1 or kernel.formulas.radial):
        return math.inf
    r, weights, _ = panels(torch.cat([reach * kernel.grading, kernel.breaks.abs().clamp(max=reach)])[None])
    sphere = math.pi ** (dim / 2) / math.gamma(dim / 2)
    return sphere * float(((kernel(r).abs() + kernel(-r).abs()) * r ** (dim - 1) * weights).sum())
