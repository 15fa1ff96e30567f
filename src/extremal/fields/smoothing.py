"""Noisy values on a grid, through a Wiener filter.

Each axis gets orthonormal modes in order of roughness: waves if it is periodic, and otherwise splines. White noise has
the same power in all of them. A mode is kept if its power over the batch stands out from that, and is shrunk by the
share that is noise. If the modes are independent, that is the expected function, on which a regression has no bias.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy
import torch
from torch import Tensor

from extremal.domains import Domain
from extremal.errors import ExtremalError
from extremal.fields.bases import Basis, Expansion
from extremal.fields.interpolants import Differences, interpolants
from extremal.files import storable

_DEGREE = 7
_FEWEST_POINTS = 12
_SPLINES = (32, 1024)
_FALSE_ALARMS = 1e-2
_LEAST_NOISE = 1e-22
_ZIGZAG_GAIN = math.comb(16, 8) / 4**8
"""The share of the power of white noise that is in its `finest` detail."""


@storable
@dataclass(frozen=True)
class SmoothingSplines(Basis):
    knots: tuple[float, ...]

    def reference(self, t: np.ndarray, order: int) -> np.ndarray:
        if order >= _DEGREE:
            raise ExtremalError(f"Smoothed samples have derivatives below order {_DEGREE}; got {order}.")
        return scipy.interpolate.BSpline(self.knots, np.eye(self.size), _DEGREE)(t, order)


def _splines(points: Tensor, size: int) -> tuple[SmoothingSplines, Tensor, Tensor]:
    """With as many points in each cell, and the QR factors of their values there."""
    breaks = np.quantile(points.numpy(), np.linspace(0, 1, size - _DEGREE + 1))
    basis = SmoothingSplines(size, 0, 1, tuple(np.pad(breaks, _DEGREE, mode="edge").tolist()))
    orthonormal, triangle = torch.linalg.qr(torch.from_numpy(basis.reference(points.numpy(), 0)))
    return basis, orthonormal, triangle


class _Modes:
    """`values` holds a column for each mode at the points, and `coefficients` one in the basis."""

    def __init__(self, points: Tensor, size: int) -> None:
        self.basis, orthonormal, triangle = _splines(points, size)
        bends = torch.from_numpy(self.basis.reference(points.numpy()[:: 1 + len(points) // (4 * size)], 4))
        inverse = triangle.inverse()
        turn = torch.linalg.svd(bends @ inverse, full_matrices=False).Vh.flip(0).T
        self.values, self.coefficients = orthonormal @ turn, inverse @ turn

    @classmethod
    def holding(cls, values: Tensor, points: Tensor) -> "_Modes":
        """Twice as many as leave nothing but noise of these values, along their last axis."""
        noise = Differences(len(points), 0, 1, points).finest(values).square().mean() / _ZIGZAG_GAIN
        noise += _LEAST_NOISE * values.square().mean()
        size, most = _SPLINES[0], min(2 * len(points) // 3, _SPLINES[1])
        while 2 * size < most:
            table = _splines(points, size)[1].to(values)
            size, left = 2 * size, (values - values @ table @ table.T).square().mean()
            if left <= 1.2 * noise:
                return cls(points, size)
        return cls(points, most)


def smooth(values: Tensor, domain: Domain) -> tuple[Expansion, Expansion]:
    """The functions behind noisy values `(batch, channels, *shape)`, and others like their error."""
    if min(domain.shape) < _FEWEST_POINTS:
        raise ExtremalError(f"Smoothing needs {_FEWEST_POINTS} points on each axis; got {domain}.")
    periodic = [axis for axis, wraps in enumerate(domain.wraps, 2) if wraps]
    modes = {
        axis + 2: _Modes.holding(values.detach().movedim(axis + 2, -1), domain.along(axis))
        for axis, wraps in enumerate(domain.wraps)
        if not wraps
    }

    def transform(data: Tensor, matrices: dict[int, Tensor]) -> Tensor:
        for axis, matrix in matrices.items():
            data = (data.movedim(axis, -1) @ matrix.to(data)).movedim(-1, axis)
        return data

    def restore(amplitudes: Tensor, table: str) -> Tensor:
        amplitudes = torch.fft.ifftn(amplitudes, dim=periodic, norm="ortho").real if periodic else amplitudes
        return transform(amplitudes, {axis: getattr(each, table).T for axis, each in modes.items()})

    amplitudes = transform(values, {axis: each.values for axis, each in modes.items()})
    amplitudes = torch.fft.fftn(amplitudes, dim=periodic, norm="ortho") if periodic else amplitudes
    low = torch.ones(amplitudes.shape[2:], dtype=torch.bool, device=values.device)
    for axis in periodic:
        low.movedim(axis - 2, -1)[..., torch.fft.fftfreq(values.shape[axis]).abs() > 1 / 3] = False
    rest = (values - restore(amplitudes * low, "values")).detach()
    noise = rest.square().mean(0).flatten(1).sum(1) / (len(domain) - low.sum())
    noise = (noise + _LEAST_NOISE * values.detach().square().mean(0).flatten(1).mean(1)).reshape(-1, *[1] * domain.dim)
    gain, doubt = _gain(amplitudes.detach().abs().square() / noise.clamp_min(1e-300), domain.wraps)
    like = amplitudes[: min(len(values), 8)]
    chance = torch.randn(like.shape, dtype=like.dtype, generator=torch.Generator().manual_seed(0)).to(like.device)
    error = chance * (doubt * noise * (2 if periodic else 1)).sqrt()
    bases = [modes[axis].basis if axis in modes else basis for axis, basis in enumerate(interpolants(domain), 2)]
    return Expansion(bases, restore(gain * amplitudes, "coefficients")), Expansion(
        bases, restore(error, "coefficients")
    )


def _gain(powers: Tensor, wraps: tuple[bool, ...]) -> tuple[Tensor, Tensor]:
    """For each mode, its factor and the variance of its error. That and the `powers` are in units of the noise.

    A small batch pools neighbouring modes. One beside those that are kept may hold as much as would have gone unseen.
    """
    width = 1 if len(powers) >= 8 else 5 if len(wraps) == 1 else 3
    edges = ["nearest", *("wrap" if each else "reflect" for each in wraps)]
    mean = scipy.ndimage.uniform_filter(
        powers.mean(0).cpu().numpy().clip(max=1e8), [1, *[width] * len(wraps)], mode=edges
    )
    count = len(powers) * width ** len(wraps) * (2 if all(wraps) else 1)
    threshold = scipy.special.chdtri(count, _FALSE_ALARMS / mean[0].size) / count
    gain = np.where(mean > threshold, 1 - 1 / np.maximum(mean, 1), 0)
    kept = gain > 0
    kept.reshape(len(kept), -1)[:, 0] = True
    doubt = np.maximum(
        gain, min(threshold - 1, 1) / 2 * scipy.ndimage.maximum_filter(kept, [1, *[3] * len(wraps)], mode=edges)
    )
    return torch.from_numpy(np.where(mean > 1e7, 1.0, gain)).to(powers), torch.from_numpy(doubt).to(powers)
