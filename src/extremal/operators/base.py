"""What every operator promises."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from extremal.errors import ExtremalError, whole_number
from extremal.files import Recorded
from extremal.networks import Scaling, gradient
from extremal.operators.frame import Frame, Region
from extremal.operators.sites import Sites, read_sites, read_values, require_batch
from extremal.signature import Orders, read_orders

MAX_DIM = 1000
MAX_CHANNEL_COUNT = 10**7


class Operator(Recorded, nn.Module, ABC):
    """A map from functions to functions, `v = operator(x, u, y)`.

    `u` is `(batch, n, in_channels)` at the points `x`, and `v` is `(batch, m, out_channels)` at the points `y`. Points
    are `(batch, n, dim)`, or `(n, dim)` if the batch shares them, or a domain. Results have the operator's dtype.

    A subclass writes `encode` and `decode`, in standardised values.
    """

    smoothness: float = math.inf
    """The highest order of derivative that the output has."""

    def __init__(self, dim: int, in_channels: int, out_channels: int, out_dim: int | None = None) -> None:
        super().__init__()
        self.dim = whole_number("dim", dim, 1, MAX_DIM)
        self.out_dim = self.dim if out_dim is None else whole_number("out_dim", out_dim, 1, MAX_DIM)
        self.in_channels = whole_number("in_channels", in_channels, 1, MAX_CHANNEL_COUNT)
        self.out_channels = whole_number("out_channels", out_channels, 1, MAX_CHANNEL_COUNT)
        self.source, self.target = Region(self.dim), Region(self.out_dim)
        self.input_scaling, self.output_scaling = Scaling(self.in_channels), Scaling(self.out_channels)
        self.to(torch.get_default_dtype())

    @property
    def dtype(self) -> torch.dtype:
        return self.input_scaling.scale.dtype

    @property
    def device(self) -> torch.device:
        return self.input_scaling.scale.device

    @property
    def sensors(self) -> Sites | None:
        """The only points that it can take as x, if it is bound to some."""
        return None

    @abstractmethod
    def encode(self, x: Sites, u: Tensor) -> Any:
        """All that does not depend on y."""

    @abstractmethod
    def decode(self, code: Any, x: Sites, y: Sites) -> Tensor:
        """`(batch, m, out_channels)`, in which each point of y stands alone."""

    def forward(self, x: Any, u: Any, y: Any, *, weights: Any = None) -> Tensor:
        """`weights` `(n,)` or `(batch, n)` are a quadrature on x. A domain has its own; else they are equal."""
        return self.derivative(x, u, y, 0, weights=weights)

    def derivative(self, x: Any, u: Any, y: Any, order: int | Sequence[int], *, weights: Any = None) -> Tensor:
        """A derivative of the output in y, of some `order` on each axis. It can be trained through."""
        sensors = read_sites("x", x, self.dim, weights)
        queries = read_sites("y", sensors if y is x else y, self.out_dim)
        values, orders = read_values("u", u, sensors, self.in_channels), read_orders("order", order, self.out_dim)
        require_batch("y", queries, len(values))
        self.source.check("x", sensors)
        return self.jet(self.encode(sensors, self.standardised(values)), sensors, queries, [orders])[0]

    def jet(self, code: Any, x: Sites, y: Sites, orders: Sequence[Orders]) -> list[Tensor]:
        """Several derivatives of the output for one encoded input."""
        if max(map(sum, orders)) > self.smoothness:
            raise ExtremalError(
                f"The output of this {type(self).__name__} has derivatives only to order {self.smoothness}. Use a "
                "DeepONet or a BelNet with a smooth trunk."
            )
        return [self.physical(*pair) for pair in zip(self.partials(code, x, y, orders), orders, strict=True)]

    def standardised(self, u: Tensor) -> Tensor:
        return self.input_scaling(u.to(self.device)).to(self.dtype)

    def physical(self, v: Tensor, orders: Orders) -> Tensor:
        return v * self.output_scaling.scale if any(orders) else self.output_scaling.inverse(v)

    def partials(self, code: Any, x: Sites, y: Sites, orders: Sequence[Orders]) -> list[Tensor]:
        return differentiate(lambda moved: self.decode(code, x, moved), y, orders)

    def observe(self, x: Sites, u: Tensor, y: Sites, v: Tensor | None) -> None:
        """Set the scaling from the first training data."""
        self.source.keep(self.frame_of(x))
        self.target.keep(Frame.of(y))
        for scaling, values in ((self.input_scaling, u), (self.output_scaling, v)):
            if values is not None:
                scaling.set(*reversed(torch.std_mean(values, (0, 1), correction=0)))

    def frame_of(self, x: Sites) -> Frame:
        return Frame.of(x)

    def cast(self, values: Tensor) -> Tensor:
        return values.to(self.device, self.dtype)


def differentiate(function: Callable[[Sites], Tensor], y: Sites, orders: Sequence[Orders]) -> list[Tensor]:
    """Derivatives of a function in which each point stands alone: those by one shift that moves them all."""
    if not any(map(any, orders)):
        return [function(y)] * len(orders)
    if torch.is_inference_mode_enabled():
        raise ExtremalError("This derivative needs autograd. Use torch.no_grad() in place of torch.inference_mode().")
    graph = torch.is_grad_enabled()
    with torch.enable_grad():
        shift = y.points.new_zeros(y.dim, requires_grad=True)
        values = function(Sites(y.points + shift))
        # A backward pass is linear in its seed, so the gradient by the seed holds each point's own derivative.
        seed, results = torch.zeros_like(values, requires_grad=True), []
        for order in orders:
            total = (values * seed).sum()
            for axis in np.repeat(range(y.dim), order):
                total = gradient(total, [shift], create_graph=True)[0][axis]
            results.append(gradient(total, [seed], create_graph=graph)[0] if any(order) else values)
    return results if graph else [each.detach() for each in results]
