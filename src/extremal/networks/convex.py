"""A network that is convex in some of its inputs, after Amos, Xu and Kolter's input convex networks."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import silu, softplus

from extremal.limits import check_layer_widths
from extremal.networks.mlp import widths

Role = Literal["context", "linear", "square"]


class ConvexMLP(nn.Module):
    """Convex in its "linear" inputs and in the roots of its "square" ones, which are not negative. It rises with those.

    It is any smooth function of the "context". Each layer adds convex units with positive weights to a term that is
    linear in the inputs, and applies a softplus, which is convex and rising. The last layer adds a quadratic form.
    """

    def __init__(self, roles: Sequence[Role], hidden: Sequence[int]) -> None:
        super().__init__()
        self.columns = [[n for n, role in enumerate(roles) if role == each] for each in ("context", "linear", "square")]
        context, linear, square = map(len, self.columns)
        sizes = [0, *widths(hidden), 1]
        check_layer_widths([len(roles), *sizes[1:]])
        shapes = sizes[1] // 2 * bool(context)
        self.context_weight, self.context_bias = _normal(shapes, context), _normal(shapes, 1)
        self.layers = nn.ModuleList(
            _Layer(context + shapes, linear, square + before, after) for before, after in pairwise(sizes)
        )
        self.rounding = nn.Parameter(torch.zeros(square, dtype=torch.float64))
        self.form, self.rise = _normal(linear, linear, 0.3), nn.Parameter(self.rounding.detach() - 2)

    def forward(self, inputs: Tensor) -> Tensor:
        context, linear, square = (inputs[:, columns] for columns in self.columns)
        context = torch.cat([context, silu(context @ self.context_weight.T + self.context_bias.T)], 1)
        units = roots = (square + self.rounding.exp()).sqrt()
        for layer in self.layers[:-1]:
            units = torch.cat([roots, softplus(layer(context, linear, units), threshold=40)], 1)
        quadratic = (linear @ self.form).square().sum(1) + square @ self.rise.exp()
        return self.layers[-1](context, linear, units) + quadratic[:, None]


class _Layer(nn.Module):
    def __init__(self, context: int, linear: int, units: int, outputs: int) -> None:
        super().__init__()
        last = 0.1 if outputs == 1 else 1.0
        self.bias, self.context = _normal(outputs, 1, last / 2), _normal(outputs, context, last)
        self.linear, self.offset = _normal(outputs, linear, last), _normal(linear, context, 0.1)
        self.gate = _normal(units, context * (outputs == 1), 0.1)
        self.positive = nn.Parameter(torch.randn(outputs, units, dtype=torch.float64) / 2 - 1.5 + (last - 1))

    def forward(self, context: Tensor, linear: Tensor, units: Tensor) -> Tensor:
        total = self.bias.T + context @ self.context.T + linear @ self.linear.T
        total = total + (linear * (context @ self.offset.T)) @ (
            self.linear.T if len(self.bias) > 1 else torch.ones_like(self.linear.T)
        )
        units = units * softplus(context @ self.gate.T + 0.5) if self.gate.numel() else units
        return total + units @ self.positive.exp().T


def _normal(rows: int, columns: int, size: float = 1.0) -> nn.Parameter:
    return nn.Parameter(torch.randn(rows, columns, dtype=torch.float64) * size / max(columns, 1) ** 0.5)
