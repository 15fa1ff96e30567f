"""The graph neural operator (Li et al., 2020): a kernel that is truncated to a radius."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from extremal.errors import ExtremalError, real_number
from extremal.files import storable
from extremal.networks import widths
from extremal.operators.low_rank import LowRankKernel
from extremal.operators.neighbours import neighbours
from extremal.operators.sites import Sites
from extremal.operators.skeleton import Pairs, Scattered, in_parts, pointwise

_PART = 2**13
_EDGE, _FILLING = 25, 30
"""The costs of an edge for one function, and of filling in a dense entry, in units of one product with that entry."""


class Graph(NamedTuple):
    """If the samples have points of their own, they are laid end to end as one, with a batch of one."""

    positions: Tensor
    """Of each target."""
    targets: Tensor
    sources: Tensor
    offsets: Tensor
    """Of each edge, in radii."""
    shares: Tensor
    """`(edges, batch or 1)`, which sum to one for each target."""
    joined: bool


@storable
class GNO(Scattered):
    """`depth` layers of `width` channels. Each channel has its own kernel, from an MLP with `hidden` layers.

    A kernel fades to zero at the `radius`, which is in the units of x, and by default a fifth of the longest side of
    the training data. With `out_dim`, y lies in a space of its own, and the last kernel is a low-rank one.
    """

    def __init__(
        self,
        dim: int,
        in_channels: int,
        out_channels: int,
        *,
        radius: float | None = None,
        out_dim: int | None = None,
        width: int = 32,
        depth: int = 4,
        hidden: Sequence[int] = (32, 32),
    ) -> None:
        super().__init__(dim, in_channels, out_channels, out_dim)
        self.radius = None if radius is None else real_number("radius", radius, 1e-300)
        self.build_scattered(width, depth, lambda _: GraphKernel(self.dim, width, hidden))
        if out_dim is None:
            self.smoothness = 3
        else:
            self.last = LowRankKernel(self.dim, self.out_dim, width, 16, hidden)

    def plan(self, x: Sites, y: Sites | None) -> Graph | Pairs:
        if y and isinstance(self.last, LowRankKernel):
            return self.pairs(x, y)
        frame, ends = self.source.frame, (y or x).points
        radius = self.radius or max(b - a for a, b in frame.bounds) / 5
        periods = (frame if self.source.known or not x.domain else self.frame_of(x)).periods
        if any(0 < period < 2 * radius for period in periods):
            raise ExtremalError(f"A radius of {radius:g} is more than half of a period. Use a smaller one.")
        batch = max(len(x.points), len(ends))
        batch = max(batch, len(x.shares)) if batch > 1 else 1
        ends = ends.expand(batch, -1, -1)
        targets, sources, offsets = _edges(x.points.expand(batch, -1, -1), ends, radius, periods)
        offsets, shares = self.cast(offsets / radius), self.cast(x.shares)
        shares = shares.expand(batch, -1).reshape(-1, 1) if batch > 1 else shares.T
        targets, sources = targets.to(self.device), sources.to(self.device)
        shares = shares[sources] * (1 - offsets.square().sum(1, True)) ** 3
        totals = shares.new_zeros(ends.shape[:2].numel(), shares.shape[1]).index_add(0, targets, shares.abs())
        if y and not totals.all():
            lonely = ends.flatten(0, 1)[(totals == 0).any(1).cpu()][0].tolist()
            raise ExtremalError(
                f"No point of x lies within the radius {radius:g} of the point {lonely} of y. Use a larger radius, or "
                "for an output on another region, pass out_dim or use ex.operators.BelNet."
            )
        positions = self.cast(frame.positions(ends.flatten(0, 1)))
        return Graph(positions, targets, sources, offsets, shares / totals.where(totals > 0, 1)[targets], batch > 1)


def _edges(starts: Tensor, ends: Tensor, radius: float, periods: list[float]) -> tuple[Tensor, Tensor, Tensor]:
    """The target, the source and the offset of each, with the samples laid end to end."""
    steps = torch.tensor([[ends.shape[1]], [starts.shape[1]]])
    found = (neighbours(*pair, radius, periods) for pair in zip(starts, ends, strict=True))
    targets, sources = torch.cat([edges + i * steps for i, edges in enumerate(found)], 1).to(ends.device)
    offsets = starts.flatten(0, 1)[sources] - ends.flatten(0, 1)[targets]
    if any(periods):
        lengths = offsets.new_tensor(periods)
        offsets = offsets - lengths * (offsets / lengths).nan_to_num(0, 0, 0).round().detach()
    return targets, sources, offsets


class GraphKernel(nn.Module):
    def __init__(self, dim: int, width: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.network, self.mix = pointwise(3 * dim, *widths(hidden), width), nn.Linear(width, width)

    def forward(self, h: Tensor, graph: Graph, skip: Tensor) -> Tensor:
        values = h.transpose(0, 1).flatten(0, 1)[:, None] if graph.joined else h
        count = len(graph.positions)
        # An exported batch has any size.
        batch = 1 if torch.compiler.is_exporting() else values.shape[1]
        entries, edges_cost = count * len(values) * (batch + _FILLING), _EDGE * len(graph.targets) * (batch - 1)
        dense = graph.shares.shape[1] == 1 and entries < edges_cost
        load = 1 if dense else -(-batch // 16)
        values = values.permute(2, 0, 1).contiguous() if dense else values
        rows = [*range(0, count, max(1, _PART * count // (len(graph.targets) * load))), count]
        edges = torch.searchsorted(graph.targets, graph.targets.new_tensor(rows)).tolist()
        total = in_parts(
            partial(self._integrate, graph, dense), values, list(zip(pairwise(rows), pairwise(edges), strict=True))
        )
        return skip + self.mix(total.view(h.shape[1], -1, h.shape[2]).transpose(0, 1) if graph.joined else total)

    def _integrate(self, graph: Graph, dense: bool, h: Tensor, part: tuple[tuple[int, int], tuple[int, int]]) -> Tensor:
        (first, last), edges = part[0], slice(*part[1])
        targets = graph.targets[edges] - first
        kernel = self.network(torch.cat([3 * graph.offsets[edges], graph.positions[first:last][targets]], 1))
        if dense:  # a matrix for each channel, zeros and all
            places = targets * h.shape[1] + graph.sources[edges]
            matrices = h.new_zeros(len(h), (last - first) * h.shape[1]).index_copy(
                1, places, (kernel * graph.shares[edges]).T
            )
            return matrices.view(len(h), last - first, -1).bmm(h).permute(1, 2, 0)
        terms = h.index_select(0, graph.sources[edges]) * (kernel[:, None] * graph.shares[edges, :, None])
        return h.new_zeros(last - first, *h.shape[1:]).index_add(0, targets, terms)
