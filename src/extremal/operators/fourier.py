"""The Fourier neural operator (Li et al., 2021): a convolution kernel, by its lowest frequencies."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from extremal.domains import ProductRule, for_each_axis
from extremal.errors import ExtremalError, real_number, whole_number
from extremal.files import storable
from extremal.limits import MAX_LAYER_COUNT, check_weight_count
from extremal.operators.frame import Frame
from extremal.operators.resample import SMOOTHNESS, refuse_autograd, resample
from extremal.operators.sites import Sites
from extremal.operators.skeleton import Skeleton, by_rows
from extremal.operators.spectra import Fast, Line, Truncated
from extremal.signature import Orders

_MANY_MODES = 100
_OTHERS = "For scattered points use ex.operators.GNO or BelNet."


@storable
class FNO(Skeleton):
    """`depth` layers of `width` channels, which keep the frequencies below `modes`: one count, or one for each axis.

    An axis is periodic if the domain's is, or as `periodic` says. Along any other, the kernel's period is longer than
    the domain by the fraction `padding`, and the hidden values are zero there. Without `positions`, the network does
    not see where it is, and on a periodic domain a shift of the input shifts the output.
    """

    smoothness = SMOOTHNESS
    trapezoid: Tensor

    def __init__(
        self,
        dim: int,
        in_channels: int,
        out_channels: int,
        *,
        modes: int | Sequence[int] = 12,
        width: int = 32,
        depth: int = 4,
        padding: float = 0.25,
        periodic: bool | Sequence[bool] | None = None,
        positions: bool = True,
    ) -> None:
        super().__init__(dim, in_channels, out_channels)
        self.modes = [whole_number("modes", count) for count in for_each_axis("modes", modes, self.dim)]
        self.padding, width = real_number("padding", padding, 0), whole_number("width", width)
        self.periodic = None if periodic is None else tuple(map(bool, for_each_axis("periodic", periodic, self.dim)))
        self.register_buffer("trapezoid", torch.tensor(False))
        depth = whole_number("depth", depth, 1, MAX_LAYER_COUNT)
        kernel_weight_count = math.prod(FourierKernel.get_weight_shape(self.modes, width))
        check_weight_count(depth * kernel_weight_count, dim=dim, modes=modes, width=width, depth=depth)
        self.build(width, depth, positions, lambda: FourierKernel(self.modes, width))

    def frame_of(self, x: Sites) -> Frame:
        """Bare points along a periodic axis leave out its right end."""
        if self.source.known:
            return self.source.frame
        frame, shape = Frame.of(x), map(len, _axes(x.select(slice(1))))
        wraps = frame.wraps if self.periodic is None else self.periodic
        sides = zip(frame.bounds, shape, wraps, strict=True)
        return Frame(tuple((a, b + (b - a) / (n - 1) * (wrap and not x.domain)) for (a, b), n, wrap in sides), wraps)

    def observe(self, x: Sites, u: Tensor, y: Sites, v: Tensor | None) -> None:
        """Modes that the data's grid cannot resolve would stay untrained, and spoil the answer on a finer one."""
        super().observe(x, u, y, v)
        self.trapezoid.fill_(x.domain is not None)
        modes = self._transform(x.select(slice(1)), self.source.frame).modes
        for kernel in self.kernels:
            kept = kernel.resolved(modes).detach().clone()
            kernel.weight.detach().zero_()
            kernel.resolved(modes).detach().copy_(kept)

    def encode(self, x: Sites, u: Tensor) -> Tensor:
        refuse_autograd(x)
        if not x.shared:
            return torch.cat([self.encode(x.select(slice(i, i + 1)), u[i : i + 1]) for i in range(len(u))])
        frame = self.frame_of(x)
        plan = self._transform(x, frame), None if x.weights is None else self.cast(len(x) * x.shares).T[..., None]
        h = self.propagate(u, self.cast(frame.positions(x.points[0]))[:, None], plan)
        return by_rows(self.project, h).transpose(0, 1)

    def decode(self, code: Tensor, x: Sites, y: Sites) -> Tensor:
        return self.partials(code, x, y, [(0,) * self.dim])[0]

    def partials(self, code: Tensor, x: Sites, y: Sites, orders: Sequence[Orders]) -> list[Tensor]:
        if x.shared:
            return [resample(code, x, self.frame_of(x), y, order) for order in orders]
        ones = (slice(i, i + 1) for i in range(len(code)))
        samples = [self.partials(code[one], x.select(one), y.select(one), orders) for one in ones]
        return [torch.cat(each) for each in zip(*samples, strict=True)]

    def _even_weights(self, count: int, spacing: float, wraps: bool, x: Sites) -> np.ndarray:
        """The rule of the training data, so that the same points give the same answer with or without their domain."""
        with_ends = bool(self.trapezoid) if self.source.known else x.domain is not None
        if (count - 0.5) * spacing > 1 if wraps else with_ends:
            return spacing * np.concatenate([[0.5], np.ones(count - 2), [0.5]])
        return np.full(count, 1 / count)

    def _transform(self, x: Sites, frame: Frame) -> Truncated | Fast:
        lines, fast = [], all(frame.wraps) and max(self.modes) > _MANY_MODES
        for i, (axis, (a, b), wraps) in enumerate(zip(_axes(x), *frame, strict=True)):
            points, stretch = axis.numpy(), 1 if wraps else 1 + self.padding
            gap, even = (
                np.diff(points).max(),
                np.ptp(np.diff(points)) <= 1e-2 * np.diff(points).max()
                and (len(points) > 3 or not x.domain or points[0] == a),
            )
            if max(abs(points[0] - a), abs(b - points[-1])) > 1.01 * gap + (b - a) / 16 * (not wraps):
                raise ExtremalError(
                    f"This FNO was fitted from {a:g} to {b:g} on axis {i}, but x runs from {points[0]:g} to "
                    f"{points[-1]:g}. Pass a grid of the same region, with its axes in the same order."
                )
            if x.weights is not None:
                weights = np.full(len(points), 1 / len(points))  # the user's multiply the values
            elif even:
                weights = self._even_weights(len(points), gap / (b - a), wraps, x)
            elif isinstance(x.domain, ProductRule):
                weights = x.domain.rules[i][1].numpy() / (b - a)
            else:
                raise ExtremalError(f"Axis {i} of x is not evenly spaced, so pass weights or ex.Grid(*axes). {_OTHERS}")
            fast &= even and abs(points[0] - a) + abs(points[-1] + gap - b) < 1e-2 * gap
            angles, weights = math.tau * (points - a) / ((b - a) * stretch), weights / stretch
            resolved = math.ceil((b - a) * stretch / (2 * gap) - 1e-2)
            lines.append(Line(angles.tobytes(), weights.tobytes(), max(1, min(self.modes[i], resolved))))
        return (
            Fast(x.shape, [line.modes for line in lines])
            if fast
            else Truncated(lines, x.shape, self.input_scaling.scale)
        )


def _axes(x: Sites) -> tuple[Tensor, ...]:
    if x.axes and min(x.shape) > 1:
        return x.axes
    if x.dim > 1 and not x.axes and Sites(x.points.flip(-1)).axes:
        raise ExtremalError(
            "The axes of x seem swapped: its first coordinate varies fastest. A grid is in row-major order, as "
            f"meshgrid with indexing='ij' gives it. {_OTHERS}"
        )
    raise ExtremalError(f"An FNO needs a grid in row-major order, with two or more rising points an axis. {_OTHERS}")


class FourierKernel(nn.Module):
    """`weight` is `(2, *wave numbers, width, width)`: the real and the imaginary part of a matrix for each mode."""

    def __init__(self, modes: Sequence[int], width: int) -> None:
        super().__init__()
        self.modes = modes
        self.weight = nn.Parameter(torch.randn(self.get_weight_shape(modes, width)) * (0.2 / width**0.5))

    @staticmethod
    def get_weight_shape(modes: Sequence[int], width: int) -> tuple[int, ...]:
        return (2, *(2 * m - 1 for m in modes[:-1]), modes[-1], width, width)

    def resolved(self, modes: Sequence[int]) -> Tensor:
        middles = (slice(top - m, top + m - 1) for top, m in zip(self.modes[:-1], modes[:-1], strict=True))
        return self.weight if modes == self.modes else self.weight[:, *middles, : modes[-1]]

    def forward(self, h: Tensor, plan: Any, skip: Tensor) -> Tensor:
        transform, weights = plan
        a, b = transform.forward(h if weights is None else h * weights)
        c, d = self.resolved(transform.modes).flatten(1, -3)
        return transform.inverse(torch.stack([a.bmm(c).baddbmm_(b, d, alpha=-1), a.bmm(d).baddbmm_(b, c)]), skip)
