"""Values on a grid, and their derivatives, at other points: by the polynomial through the nearest few on each axis."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import product

import torch
from torch import Tensor

STENCIL = 6
_MANY = 512


def stencil(axis: Tensor, period: float | None, at: Tensor, order: int, count: int = STENCIL) -> tuple[Tensor, Tensor]:
    """For each of `at`, the numbers of `count` points of an axis, and their weights: both `(*at.shape, count)`."""
    count = count if period else min(count, len(axis))
    at = axis[0] + (at - axis[0]) % period if period else at
    marks = (axis[1:] + axis[:-1]) / 2 if count % 2 else axis  # an odd stencil is centred on the nearest point
    first = torch.searchsorted(marks, at.detach().contiguous(), right=True) - count // 2
    index = (first if period else first.clamp(0, len(axis) - count))[..., None] + torch.arange(count)
    gaps = axis[index % len(axis)] + (period or 0) * (index // len(axis)) - at[..., None]
    rows = gaps.reshape(-1, count)
    if len(rows) < _MANY or rows.requires_grad:
        return index % len(axis), _weights(gaps, order)
    # On even points most rows differ by no more than the rounding of the values would show.
    usual = rows[len(rows) // 2]
    weights = _weights(usual, order).repeat(len(rows), 1)
    others = (rows - usual).abs().amax(1) > 4 * torch.finfo(rows.dtype).eps * (axis[-1] - axis[0])
    weights[others] = _weights(rows[others], order)
    return index % len(axis), weights.view_as(gaps)


def _weights(gaps: Tensor, order: int) -> Tensor:
    """Those that give a derivative at zero of any polynomial of low degree, from its values at the `gaps`."""
    unit, degrees = gaps.detach().abs().amax(-1, keepdim=True).clamp_min(1e-300), torch.arange(gaps.shape[-1])
    powers = (gaps / unit)[..., None, :] ** degrees[:, None]
    wanted = math.factorial(order) * (degrees == order).to(gaps)
    return torch.linalg.solve(powers, wanted.expand_as(gaps)) / unit**order


def on_grid(values: Tensor, stencils: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
    """From `(batch, *shape, channels)` to a grid with one stencil for each axis, as `(batch, points, channels)`."""
    values = values.movedim(-1, 1)
    for each in stencils:
        values = combine(values.movedim(2, -1), *each)
    return values.flatten(2).mT


def combine(values: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    """A stencil along the last axis."""
    index, weights, half = index.to(values.device), weights.to(values), index.shape[1] // 2
    inner = slice(half, len(index) - half)
    if len(index) < _MANY or not index[inner][1:].equal(index[inner][:-1] + 1):
        return _total((values.index_select(-1, column) for column in index.T), weights)
    # Away from the ends the stencil slides along, so slices serve, which cost nothing.
    middle = _total((values.narrow(-1, first, len(index) - 2 * half) for first in index[half].tolist()), weights[inner])
    left, right = (combine(values, index[end], weights[end]) for end in (slice(half), slice(inner.stop, None)))
    return torch.cat([left, middle, right], -1)


def _total(columns: Iterable[Tensor], weights: Tensor) -> Tensor:
    terms = zip(columns, weights.T.contiguous(), strict=True)
    first, factor = next(terms)
    return reduce(lambda total, term: total.addcmul_(*term), terms, first * factor)


def at_points(values: Tensor, stencils: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
    """The same at scattered points, whose stencils are `(batch or 1, points, stencil)` on each axis."""
    samples, total = torch.arange(len(values))[:, None], values.new_zeros(())
    for corner in product(*(zip(index.unbind(-1), weights.unbind(-1), strict=True) for index, weights in stencils)):
        indices, weights = zip(*corner, strict=True)
        total = total + values[samples, *indices] * reduce(torch.mul, weights).to(values)[..., None]
    return total
