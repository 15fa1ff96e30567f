"""Operators that are a sum of coefficients of u times basis functions of y: a branch times a trunk."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from extremal.errors import whole_number
from extremal.limits import check_layer_widths, check_weight_count
from extremal.networks import widths
from extremal.operators.base import Operator, differentiate
from extremal.operators.frame import Frame
from extremal.operators.sites import Sites
from extremal.signature import Orders


class Separable(Operator):
    """`encode` yields features `(batch, features)`, and a linear `head` turns them into the basis' coefficients."""

    linear = 0
    """How many of the first features are linear in u."""

    def set_head(self, features: int, functions: int) -> None:
        """The last feature and the last function are constants."""
        shape = (features + 1, functions + 1, self.out_channels)
        check_weight_count(math.prod(shape), branch_outputs=features, basis=functions, out_channels=self.out_channels)
        self.head = nn.Parameter(torch.randn(shape) * (0.1 / math.sqrt(shape[0] * shape[1])))

    @abstractmethod
    def basis(self, y: Sites) -> Tensor:
        """`(batch or 1, m, functions)`."""

    def tables(self, y: Sites, orders: Sequence[Orders]) -> list[Tensor]:
        """Derivatives of the basis, with its constant."""
        self.target.check("y", y)
        return differentiate(lambda moved: with_constant(self.basis(moved)), y, orders)

    def decode(self, code: Tensor, x: Sites, y: Sites) -> Tensor:
        return self.partials(code, x, y, [(0,) * y.dim])[0]

    def partials(self, code: Tensor, x: Sites, y: Sites, orders: Sequence[Orders]) -> list[Tensor]:
        coefficients = torch.tensordot(with_constant(code), self.head, 1)
        return [expand(table, coefficients) for table in self.tables(y, orders)]


def with_constant(features: Tensor) -> Tensor:
    return nn.functional.pad(features, (0, 1), value=1.0)


def expand(table: Tensor, coefficients: Tensor) -> Tensor:
    """`(batch or 1, m, functions)` times `(batch, functions, channels)`."""
    return (coefficients.mT.contiguous() @ table[0].T).mT if len(table) == 1 else table @ coefficients


class Widened(nn.Module):
    """Its inputs, followed by every hidden layer of an MLP. So a linear map of the inputs stays within reach."""

    def __init__(self, inputs: int, hidden: Sequence[int]) -> None:
        super().__init__()
        sizes = [inputs, *widths(hidden)]
        check_layer_widths(sizes, "the inputs and hidden")
        self.layers, self.outputs = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(sizes)), sum(sizes)
        for weight, bias in (layer.parameters() for layer in self.layers):
            nn.init.normal_(weight, std=1.5 / weight.shape[1] ** 0.5)
            nn.init.normal_(bias, std=1.0)

    def forward(self, inputs: Tensor) -> Tensor:
        features = [inputs]
        for layer in self.layers:
            features.append(nn.functional.gelu(layer(features[-1])))
        return torch.cat(features, -1)


class Waves(nn.Module):
    """Fixed plane waves in random directions, from long ones to about the shortest that their count can resolve."""

    numbers: Tensor
    phases: Tensor

    def __init__(self, dim: int, count: int) -> None:
        super().__init__()
        lengths = math.pi / 5 * count ** (1 / dim) * dim**0.75 * ((torch.arange(count) + 0.5) / count) ** (1.5 / dim)
        self.register_buffer("numbers", nn.functional.normalize(torch.randn(dim, count), dim=0) * lengths)
        self.register_buffer("phases", torch.arange(count) * (math.pi * (3 - math.sqrt(5))) % math.tau)

    def forward(self, points: Tensor, frame: Frame) -> Tensor:
        numbers = self.numbers.to(points)
        if any(frame.wraps):
            numbers = torch.where(
                points.new_tensor(frame.wraps)[:, None] > 0, math.pi * (numbers / math.pi).round(), numbers
            )
        heights = 2 / (1 + numbers.square().sum(0) / 25) ** 1.5  # so that small weights mean a smooth function
        return (heights * (frame.scaled(points) @ numbers + self.phases.to(points)).sin()).to(self.numbers)


class Trunk(nn.Module):
    """Waves, and one hidden layer on them, with `count` functions in all."""

    def __init__(self, dim: int, count: int | None, name: str = "basis") -> None:
        super().__init__()
        self.outputs = min(96 * dim, 384) if count is None else whole_number(name, count, 3)
        waves = 2 * self.outputs // 3
        check_weight_count(waves * (self.outputs - waves), **{name: self.outputs})
        self.waves, self.network = Waves(dim, waves), Widened(waves, (self.outputs - waves,))

    def forward(self, points: Tensor, frame: Frame) -> Tensor:
        return self.network(self.waves(points, frame))
