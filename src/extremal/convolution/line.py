"""A convolution along an axis with two ends, beyond which the function is zero.

Between any two points the function is the polynomial through the nearest eight, and the kernel is integrated against
that. So a jump of the kernel, or of the function at a wall, costs no accuracy wherever it falls.
"""

import math
from collections.abc import Callable

import scipy
import torch
from torch import Tensor

from extremal.convolution.profile import NODES, WEIGHTS, Profile, panels
from extremal.domains import Domain
from extremal.domains.stencils import combine, stencil
from extremal.errors import ExtremalError

Linear = Callable[[Tensor], Tensor]
"""A map along the last axis."""

MOST_UNEVEN_POINTS = 2**12
_LONGEST_MATRIX = 2**10
_POINTS = 8
_ROWS = 128


def along_line(kernel: Profile, offset: Tensor, domain: Domain, axis: int, order: int) -> Linear:
    points, ends = domain.along(axis), domain.weights.new_tensor(domain.bounds[axis])
    at = points - offset
    if kernel.formulas.real is None:
        return _shift(points, ends, at, order)
    edges = torch.cat([ends[:1], points, ends[1:]]).unique()
    even = len(edges) == len(points) and (edges.diff() - edges.diff().mean()).abs().max() < 1e-9 * edges.diff().mean()
    if len(points) > MOST_UNEVEN_POINTS and not even:
        raise ExtremalError(
            f"A convolution takes up to {MOST_UNEVEN_POINTS:,} uneven points on an axis; got {len(points):,}. Use "
            "fewer, or rule='uniform'."
        )
    if even and len(points) > _LONGEST_MATRIX:
        inner = _by_fft(kernel, at, points, order)
    else:
        taylor = domain.kept((along_line, axis, order), lambda: _taylor(points, edges[:-1], edges[1:], order))
        inner = _by_matrix(kernel, at, edges, *taylor)
    # The derivative has gone onto the function, so its jumps to zero at the ends leave a copy of the kernel each.
    walls = [
        (stencil(points, None, ends, n, _POINTS), kernel(at - ends[:, None], orders=(order - 1 - n,)))
        for n in range(order)
    ]

    def apply(values: Tensor) -> Tensor:
        total, signs = inner(values), values.new_tensor([1, -1])
        for at_ends, copies in walls:
            total = total + (combine(values, *at_ends) * signs) @ copies.to(values)
        return total

    return apply


def _shift(points: Tensor, ends: Tensor, at: Tensor, order: int) -> Linear:
    """On the jump that a wall casts, the value is the mean of both sides."""
    depth = torch.minimum(at - ends[0], ends[1] - at).detach() / (ends[1] - ends[0])
    inner = (points > ends[0]) & (points < ends[1])
    share = torch.where((depth.abs() < 1e-12) & inner, 0.5, (depth > -1e-12).double())
    index, weights = stencil(points, None, at.clamp(*ends), order, _POINTS)
    return lambda values: combine(values, index, weights * share[:, None])


def _taylor(points: Tensor, starts: Tensor, ends: Tensor, order: int) -> tuple[Tensor, Tensor]:
    """For each cell its points, and `(cells, powers, points)` for a derivative's series about the middle."""
    middles, lengths = (starts + ends) / 2, (ends - starts)[:, None]
    stencils = [stencil(points, None, middles, order + power, _POINTS) for power in range(_POINTS)]
    return stencils[0][0], torch.stack([w * lengths**n / math.factorial(n) for n, (_, w) in enumerate(stencils)], 1)


def _moments(kernel: Profile, gaps: Tensor, lengths: Tensor) -> Tensor:
    """The integrals of `kernel(gap - length*t) * t**n` over cells, with t from -1/2 to 1/2, as `(*gaps.shape, n)`."""
    lengths, breaks = lengths.expand_as(gaps), kernel.breaks
    hard = (gaps.abs() < 3 * lengths) | ((gaps[..., None] - breaks).abs() <= lengths[..., None] / 2).any(-1)
    safe = torch.where(hard, 3 * lengths, gaps)
    plain = kernel(safe[..., None] - lengths[..., None] * (NODES - 0.5)) * lengths[..., None]
    moments = plain @ (WEIGHTS[:, None] * torch.linalg.vander(NODES - 0.5, N=_POINTS))
    gap, length = gaps[hard, None], lengths[hard, None]
    grading = 4 * length * torch.cat([kernel.grading, -kernel.grading, kernel.grading.new_zeros(1)])
    # An end that misses zero by rounding would lose the sliver in which a singular kernel is largest.
    low, high = (
        end.where(end.abs() > 1e-9 * length, end - end.detach()) for end in (gap - length / 2, gap + length / 2)
    )
    r, weights, rows = panels(
        torch.cat([low, high, torch.cat([grading, breaks.expand(len(gap), -1)], 1).clamp(low, high)], 1)
    )
    parts = ((kernel(r) * weights)[..., None] * torch.linalg.vander((gap[rows] - r) / length[rows], N=_POINTS)).sum(1)
    return moments.index_put((hard,), parts.new_zeros(len(gap), _POINTS).index_add(0, rows, parts))


def _by_matrix(kernel: Profile, at: Tensor, edges: Tensor, index: Tensor, taylor: Tensor) -> Linear:
    middles, lengths, reach = (edges[1:] + edges[:-1]) / 2, edges.diff(), kernel.reach(float(edges[-1] - edges[0]))
    blocks = []
    for part in at.split(_ROWS):
        near = (edges[1:] >= part[0] - reach) & (edges[:-1] <= part[-1] + reach)
        entries = _moments(kernel, part - middles[near, None], lengths[near, None]) @ taylor[near]
        block = entries.new_zeros(len(at), len(part))
        blocks.append(block.index_add(0, index[near].flatten(), entries.mT.flatten(0, 1)))
    matrix = torch.cat(blocks, 1)
    return lambda values: values @ matrix.to(values)


def _by_fft(kernel: Profile, at: Tensor, points: Tensor, order: int) -> Linear:
    """On even points, the matrix is constant along its diagonals, but for a few columns at each end."""
    count, length = len(at), points.diff().mean()
    kernel.reach(float(length * count))
    gaps = at[0] - points[0] + length * (torch.arange(1 - count, count, dtype=torch.float64) - 0.5)
    size, moments = scipy.fft.next_fast_len(2 * count, real=True), _moments(kernel, gaps, length).T.contiguous()
    outer = torch.cat([torch.arange(_POINTS + 1), torch.arange(count - _POINTS - 1, count)])
    cells = torch.cat([torch.arange(2 * _POINTS), torch.arange(count - 1 - 2 * _POINTS, count - 1)])  # that read those
    columns = moments.new_zeros(len(outer), count)
    for cell, index, taylor in zip(cells, *_taylor(points, points[cells], points[cells + 1], order), strict=True):
        columns.addmm_(
            (outer[:, None] == index).double() @ taylor.T, moments[:, count - 1 - cell : 2 * count - 1 - cell]
        )
    # The innermost two of those columns show every diagonal. The others get what they have beyond it.
    edge = columns.new_zeros(_POINTS)
    diagonals = torch.cat([edge, columns[_POINTS + 1, : count - _POINTS - 1], columns[_POINTS, _POINTS:], edge])
    spectrum = torch.fft.rfft(diagonals, size)
    rest = columns - diagonals[count - 1 + torch.arange(count) - outer[:, None]]

    def apply(values: Tensor) -> Tensor:
        waves = torch.fft.rfft(values, size)
        inner = torch.fft.irfft(waves * spectrum.to(waves), size)[..., count - 1 : 2 * count - 1]
        return inner + values[..., outer] @ rest.to(values)

    return apply
