"""The affine map between physical units and a network's."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Scaling(nn.Module):
    """`(value - shift) / scale` on the last axis. It starts as the identity, and lives in the `state_dict`."""

    shift: Tensor
    scale: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("shift", torch.zeros(channels, dtype=torch.float64))
        self.register_buffer("scale", torch.ones(channels, dtype=torch.float64))

    def set(self, mean: Tensor, deviation: Tensor) -> None:
        """Standardise. A channel that varies by rounding alone is divided by its size instead, and zeros by one."""
        constant = deviation <= 100 * torch.finfo(mean.dtype).eps * mean.abs()
        self.shift.copy_(mean)
        self.scale.copy_(torch.where(constant, torch.where(mean == 0, 1, mean.abs()), deviation))

    def standardise(self, columns: Sequence[Tensor]) -> None:
        """To the values of each channel."""
        self.set(*torch.stack([torch.stack([each.mean(), each.std(correction=0)]) for each in columns], 1))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.shift) / self.scale

    def inverse(self, values: Tensor) -> Tensor:
        return values * self.scale + self.shift
