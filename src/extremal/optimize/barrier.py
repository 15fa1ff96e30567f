"""A primal-dual interior-point treatment of bounds, which costs nothing until a step runs into one."""

import math

import torch
from torch import Tensor


def reach(values: Tensor, changes: Tensor) -> float:
    """The multiple of `changes` at which the first of the positive `values` falls to zero."""
    steepest = float((-changes / values).max()) if len(values) else 0.0
    return 1 / steepest if steepest > 0 else math.inf


class Barrier:
    """The term `-height * sum(shares * log(slacks))`, and the `forces` that tend to `height / slacks`.

    `nearness` is about how far the value lies above the least. A far higher barrier would spoil a good start.
    """

    highest: float
    """A higher barrier would outweigh the value, and drive the search away."""

    def __init__(self, shares: Tensor, nearness: float) -> None:
        self.shares, self.nearness, self.height, self.forces = shares, nearness, 0.0, torch.zeros_like(shares)

    def value(self, slacks: Tensor) -> float:
        if not (slacks > 0).all():
            return math.inf
        return -self.height * float(self.shares @ slacks.log()) if self.height else 0.0

    def pushes(self, slacks: Tensor) -> Tensor:
        """Minus its derivative by each slack."""
        return self.height * self.shares / slacks

    def stiffness(self, slacks: Tensor) -> Tensor | None:
        return self.shares * self.forces / slacks if self.height else None

    def erect(self, slacks: Tensor, changes: Tensor, gain: float, size: float, least: float) -> None:
        """High enough to resist a step that crosses the bounds, and would lower the value by `gain`."""
        crossing = self.shares * (slacks + changes <= 0)
        self.height = max(min(gain * float(crossing @ slacks / (crossing @ -changes)), 10 * self.nearness), least)
        self.forces, self.highest = self.height / slacks, max(self.height, size)

    def follow(self, slacks: Tensor, changes: Tensor, moved: Tensor) -> None:
        """Newton's step for the forces, given that for the slacks and where they ended."""
        step = (self.height - self.forces * changes) / slacks - self.forces
        forces = (self.forces + step).maximum(self.forces / 100)
        self.forces = forces.clamp(1e-10 * self.height / moved, 1e10 * self.height / moved)

    def adjust(self, gain: float, length: float, least: float) -> None:
        """After going `length` along a step that promised `gain`, which is small near the path of minima.

        A step that was cut short shows that the path has been lost, and a higher barrier is the way back to it.
        """
        if length < 0.1:
            self.height = max(self.height, min(10 * self.height, gain / 5, self.highest))
        elif length > 0.3:
            self.height = max(least, self.height / 100, min(self.height, gain / 5))
