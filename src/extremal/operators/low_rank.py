"""The kernel as a short sum of products of a function of x and one of y."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from extremal.errors import whole_number
from extremal.files import storable
from extremal.limits import check_weight_count
from extremal.networks import widths
from extremal.operators.skeleton import Pairs, Scattered, pointwise


@storable
class LowRankNO(Scattered):
    """`depth` layers of `width` channels, with kernels of some `rank`, whose factors are MLPs with `hidden` layers.

    Its cost is linear in the counts of points.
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
        rank: int = 16,
        hidden: Sequence[int] = (64, 64),
    ) -> None:
        super().__init__(dim, in_channels, out_channels, out_dim)
        rank = whole_number("rank", rank)
        layer_weight_count = rank * whole_number("width", width) ** 2
        check_weight_count(whole_number("depth", depth) * layer_weight_count, rank=rank, width=width, depth=depth)
        self.build_scattered(width, depth, lambda target: LowRankKernel(self.dim, target, width, rank, hidden))


class LowRankKernel(nn.Module):
    def __init__(self, dim: int, out_dim: int, width: int, rank: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.test, self.basis = pointwise(2 * dim, *widths(hidden), rank), pointwise(2 * out_dim, *widths(hidden), rank)
        self.weight = nn.Parameter(torch.randn(rank, width, width) / (rank * width) ** 0.5)

    def forward(self, h: Tensor, pairs: Pairs, skip: Tensor) -> Tensor:
        moments = torch.einsum("nbr,nbc->rbc", self.test(pairs.sources) * pairs.shares, h)
        return skip + torch.einsum("mbr,rbc->mbc", self.basis(pairs.targets), moments @ self.weight)
