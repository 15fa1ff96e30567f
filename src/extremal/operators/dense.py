"""The kernel as a network of both points, summed over every pair."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from extremal.files import storable
from extremal.networks import widths
from extremal.operators.skeleton import Pairs, Scattered, in_parts, pointwise

_PAIRS = 2**15


@storable
class DenseNO(Scattered):
    """`depth` layers of `width` channels. Each channel has its own kernel, from an MLP with `hidden` layers.

    Its cost is the product of the counts of points.
    """

    def __init__(
        self,
        dim: int,
        in_channels: int,
        out_channels: int,
        *,
        out_dim: int | None = None,
        width: int = 32,
        depth: int = 3,
        hidden: Sequence[int] = (32, 32),
    ) -> None:
        super().__init__(dim, in_channels, out_channels, out_dim)
        self.build_scattered(width, depth, lambda target: DenseKernel(self.dim, target, width, hidden))


class DenseKernel(nn.Module):
    def __init__(self, dim: int, out_dim: int, width: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.network, self.mix = pointwise(2 * (dim + out_dim), *widths(hidden), width), nn.Linear(width, width)

    def forward(self, h: Tensor, pairs: Pairs, skip: Tensor) -> Tensor:
        count = max(1, _PAIRS // (len(h) * max(pairs.sources.shape[1], pairs.targets.shape[1])))
        total = in_parts(partial(self._integrate, pairs.sources), h * pairs.shares, list(pairs.targets.split(count)))
        return skip + self.mix(total)

    def _integrate(self, sources: Tensor, h: Tensor, targets: Tensor) -> Tensor:
        shape = (len(targets), len(sources), max(sources.shape[1], targets.shape[1]), -1)
        kernel = self.network(torch.cat([targets[:, None].expand(shape), sources.expand(shape)], -1))
        return torch.einsum("mnc,nbc->mbc", kernel[:, :, 0], h) if shape[2] == 1 else (kernel * h).sum(1)
