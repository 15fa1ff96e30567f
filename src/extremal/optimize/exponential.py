"""Exponential Runge-Kutta steps for `dy/dt = rate(y)`, where a diagonal linear part holds the stiffness."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

_TERMS = 18


class Exponential:
    """Krogstad's method of order four, for one length of step. It is exact for `rate(y) = linear * y + constant`."""

    def __init__(self, linear: Tensor, length: float) -> None:
        self.linear = linear
        (half1, half2, _), (phi1, phi2, phi3) = _phi(linear * length / 2), _phi(linear * length)
        self.half1, self.half2 = length * half1 / 2, length * half2
        self.phi1, self.phi2 = length * phi1, 2 * length * phi2
        self.middle, self.last = length * (2 * phi2 - 4 * phi3), length * (4 * phi3 - phi2)

    def step(self, rate: Callable[[Tensor], Tensor], y: Tensor, slope: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From y and its rate: the change, the rate after it, and the gap to a method of order three."""

        def rest(change: Tensor) -> Tensor:
            """How the rate has changed beyond its linear part."""
            return rate(y + change) - slope - self.linear * change

        euler, half = self.phi1 * slope, self.half1 * slope
        second = rest(half)
        third = rest(half + self.half2 * second)
        fourth = rest(euler + self.phi2 * third)
        change = euler + self.middle * (second + third) + self.last * fourth
        after = rest(change)
        return change, after + slope + self.linear * change, self.last * (after - fourth)


def _phi(z: Tensor) -> list[Tensor]:
    """The sums of `z**n / (n + k)!` for k = 1, 2, 3: by the series where the closed forms would cancel."""
    small, series, closed = z.abs() < 1, torch.zeros_like(z), [z.exp()]
    for n in reversed(range(_TERMS)):
        series = series * z + 1 / math.factorial(n + 3)
    for k in range(3):
        closed.append((closed[-1] - 1 / math.factorial(k)) / z)
    near = [1 + z * (0.5 + z * series), 0.5 + z * series, series]
    return [torch.where(small, *pair) for pair in zip(near, closed[1:], strict=True)]
