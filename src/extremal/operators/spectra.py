"""Truncated Fourier transforms of hidden values `(points, batch, width)` on a grid.

A spectrum is `(2, modes, batch, width)`: the real parts, then the imaginary ones. The modes run in row-major order over
wave numbers from 0 on the last axis, and from the most negative on the others.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Line(NamedTuple):
    """One axis: each point's angle within the period and its weight, as bytes to be hashed, and a count of modes."""

    angles: bytes
    weights: bytes
    modes: int


class Truncated:
    """By a small matrix for each axis. For few modes that beats an FFT, and the points may be spaced in any way."""

    def __init__(self, lines: Sequence[Line], shape: tuple[int, ...], like: Tensor) -> None:
        self.modes, self.before = [line.modes for line in lines], [math.prod(shape[:i]) for i in range(len(shape))]
        self.pairs = [_matrices(line, line is lines[-1], like.dtype, like.device) for line in lines]

    def forward(self, h: Tensor) -> Tensor:
        """The last axis goes first, since its products run over short, contiguous rows."""
        values = h
        for (matrix, _), before in zip(self.pairs[::-1], self.before[::-1], strict=True):
            values = matrix.expand(before, -1, -1).bmm(values.reshape(before, matrix.shape[1], -1))
        return values.view(2, -1, *h.shape[1:])

    def inverse(self, spectrum: Tensor, skip: Tensor) -> Tensor:
        """Plus `skip`, which may be overwritten."""
        values = spectrum
        *first, last = (matrix.expand(n, -1, -1) for (_, matrix), n in zip(self.pairs, self.before, strict=True))
        for matrix in first:
            values = matrix.bmm(values.reshape(len(matrix), matrix.shape[2], -1))
        add = torch.baddbmm if torch.is_grad_enabled() else Tensor.baddbmm_  # on a view, autograd would copy anyway
        return add(skip.view(*last.shape[:2], -1), last, values.reshape(len(last), last.shape[2], -1)).view_as(skip)


@lru_cache(maxsize=32)
def _matrices(line: Line, last: bool, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    """To the modes and back. Before the last axis the values are complex, and a rotation takes four real blocks."""
    numbers = np.arange(0 if last else 1 - line.modes, line.modes)
    angles = np.outer(numbers, np.frombuffer(line.angles))
    cos, sin = np.cos(angles), np.sin(angles)
    blocks = np.array([[cos], [-sin]] if last else [[cos, sin], [-sin, cos]]).transpose(0, 2, 3, 1)
    factors = np.frombuffer(line.weights)[:, None], 1 + last * (numbers > 0)[:, None, None]  # a mode and its twin
    forward, inverse = ((blocks * factor).reshape(2 * len(numbers), -1) for factor in factors)
    with torch.inference_mode(False):  # a later call may need them in an autograd graph
        return torch.tensor(forward).to(device, dtype), torch.tensor(inverse.T.copy()).to(device, dtype)


class Fast:
    """The same by FFT, for many modes on an evenly spaced periodic grid that starts at angle zero."""

    def __init__(self, shape: tuple[int, ...], modes: Sequence[int]) -> None:
        self.shape, self.modes, self.axes = shape, modes, list(range(len(shape)))
        numbers = [*(torch.arange(1 - m, m) for m in modes[:-1]), torch.arange(modes[-1])]
        self.kept = tuple(each.flatten() for each in torch.meshgrid(*numbers, indexing="ij"))

    def forward(self, h: Tensor) -> Tensor:
        waves = torch.fft.rfftn(h.unflatten(0, self.shape), dim=self.axes, norm="forward")[self.kept]
        return torch.stack([waves.real, waves.imag])

    def inverse(self, spectrum: Tensor, skip: Tensor) -> Tensor:
        waves = torch.complex(*spectrum)
        every = waves.new_zeros(*self.shape[:-1], self.modes[-1], *skip.shape[1:]).index_put(self.kept, waves)
        return skip + torch.fft.irfftn(every, self.shape, self.axes, "forward").reshape(skip.shape)
