"""Lift, integral layers, project: the neural operator of Kovachki et al. (2023), for any kernel.

Hidden values are `(points, batch, width)`. A map of the points is then one product for the whole batch.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from extremal.errors import whole_number
from extremal.limits import MAX_LAYER_COUNT, check_layer_widths, check_weight_count
from extremal.operators.base import Operator
from extremal.operators.frame import Region
from extremal.operators.sites import Sites

_CACHED_NUMBERS = 2**18


def by_rows(network: nn.Sequential, h: Tensor) -> Tensor:
    """A pointwise network, on so few points at a time that its hidden layer stays in the cache."""
    if torch.compiler.is_exporting():
        return network(h)
    parts = h.split(max(1, _CACHED_NUMBERS // (h.shape[1] * len(next(network.parameters())))))
    return torch.cat([network(part) for part in parts]) if len(parts) > 1 else network(h)


def pointwise(*widths: int) -> nn.Sequential:
    """An MLP whose output starts with about the size of its input."""
    check_layer_widths(widths, "width, hidden and the channels")
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [layer := nn.Linear(inputs, outputs), nn.GELU()]
        nn.init.normal_(layer.weight, std=inputs**-0.5)
    return nn.Sequential(*layers[:-1])


class Skeleton(Operator):
    """Each layer is `gelu(W h + b + K h)`, and the last has no activation. A kernel K is a module that adds K h.

    It is called as `kernel(h, plan, skip)`, with the rest of the sum as `skip`.
    """

    kernels: Any

    def build(self, width: int, layers: int, positions: bool, kernel: Callable[[], nn.Module]) -> None:
        self.positions = positions
        self.lift = pointwise(self.in_channels + 2 * self.dim * positions, 2 * width, width)
        self.skips = nn.ModuleList(nn.Linear(width, width) for _ in range(layers))
        self.kernels = nn.ModuleList(kernel() for _ in range(layers))
        self.project = pointwise(width, 2 * width, self.out_channels)

    def propagate(self, u: Tensor, positions: Tensor, plan: Any) -> Tensor:
        """`positions` is `(points, batch or 1, 2 * dim)`, and `plan` is what the kernels need to know of the points."""
        h = u.transpose(0, 1)
        h = by_rows(
            self.lift, torch.cat([h, positions.expand(-1, u.shape[0], -1)], -1) if self.positions else h.contiguous()
        )
        for number, (skip, kernel) in enumerate(zip(self.skips, self.kernels, strict=True)):
            h = nn.functional.gelu(h) if number else h
            h = kernel(h, plan, skip(h))
        return h


class Pairs(NamedTuple):
    """The positions of the points that a kernel integrates over and answers at, and the weights of the first."""

    sources: Tensor
    targets: Tensor
    shares: Tensor


class Scattered(Skeleton):
    """On any points. Its last kernel leads from x to y, with the position in place of the skip term."""

    def build_scattered(self, width: int, depth: int, kernel: Callable[[int], nn.Module]) -> None:
        """`kernel` takes the dimension of the points to answer at."""
        width = whole_number("width", width)
        depth = whole_number("depth", depth, 1, MAX_LAYER_COUNT)
        check_weight_count((2 * depth + 4) * width**2, width=width, depth=depth)  # a skip and a mix in each layer
        self.build(width, depth - 1, True, lambda: kernel(self.dim))
        self.last, self.bias = kernel(self.out_dim), pointwise(2 * self.out_dim, width, width)

    def plan(self, x: Sites, y: Sites | None) -> Any:
        """From x to y, or without one, to x itself."""
        return self.pairs(x, y)

    def pairs(self, x: Sites, y: Sites | None) -> Pairs:
        sources = self._positions(self.source, x)
        targets = sources if y is None else self._positions(self.target, y)
        return Pairs(sources, targets, self.cast(x.shares).T[..., None])

    def _positions(self, region: Region, sites: Sites) -> Tensor:
        return self.cast(region.frame.positions(sites.points)).transpose(0, 1)

    def encode(self, x: Sites, u: Tensor) -> Tensor:
        return nn.functional.gelu(self.propagate(u, self._positions(self.source, x), self.plan(x, None)))

    def decode(self, code: Tensor, x: Sites, y: Sites) -> Tensor:
        h = self.last(code, self.plan(x, y), self.bias(self._positions(self.target, y)))
        return by_rows(self.project, h).transpose(0, 1)


def in_parts(function: Callable[..., Tensor], h: Tensor, parts: list[Any]) -> Tensor:
    """`function(h, part)` for each part, joined. Its intermediates are computed again for a gradient, and not kept."""
    if len(parts) == 1 or not torch.is_grad_enabled():
        return torch.cat([function(h, part) for part in parts])
    return torch.cat([checkpoint(function, h, part, use_reentrant=False, preserve_rng_state=False) for part in parts])
