"""The multilayer perceptron."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from extremal.errors import ExtremalError, require, whole_number
from extremal.files import ACTIVATIONS, storable
from extremal.limits import MAX_LAYER_COUNT, check_layer_widths


def widths(hidden: Any) -> list[int]:
    """A user's hidden layers."""
    require("hidden", hidden, (list, tuple), "a sequence of widths such as (16, 16)")
    whole_number("The length of hidden", len(hidden), 0, MAX_LAYER_COUNT)
    return [whole_number("A layer's width", width) for width in hidden]


def default_hidden(inputs: int) -> tuple[int, ...]:
    """Small enough for Gauss-Newton to fit it to many digits."""
    return (16, 16) if inputs <= 4 else (16, 16, 16)


@storable
class MLP(nn.Module):
    """Linear layers of the `hidden` widths, with an activation between them, initialised for standardised inputs."""

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        outputs: int = 1,
        *,
        activation: Callable[[], nn.Module] = nn.SiLU,
        dtype: torch.dtype = torch.float64,
    ) -> None:
        super().__init__()
        try:
            module = activation()
        except TypeError:
            module = None
        if not isinstance(module, nn.Module):
            raise ExtremalError(f"activation must be a module class such as torch.nn.GELU; got {activation!r}.")
        self._widths = [inputs, *widths(hidden), outputs]
        check_layer_widths(self._widths)
        layers = [nn.Linear(a, b, dtype=dtype) for a, b in pairwise(self._widths)]
        for layer in layers:
            # Random biases spread the bends over the data. A small last layer starts the output near its mean.
            last = layer is layers[-1]
            nn.init.normal_(layer.weight, std=(0.1 if last else 1) / layer.in_features**0.5)
            nn.init.normal_(layer.bias, std=0 if last else 0.5)
        self.layers = nn.ModuleList(layers)
        self.activation = module

    def forward(self, inputs: Tensor) -> Tensor:
        *hidden, last = self.layers
        for layer in hidden:
            inputs = self.activation(layer(inputs))
        return last(inputs)

    def recipe(self) -> dict[str, Any]:
        """An activation with settings of its own is the user's to build."""
        inputs, *hidden, outputs = self._widths
        kind = type(self.activation)
        plain = kind in ACTIVATIONS.values() and repr(self.activation) == repr(kind())
        return {
            "inputs": inputs,
            "hidden": hidden,
            "outputs": outputs,
            "activation": kind if plain else self.activation.forward,
        }
