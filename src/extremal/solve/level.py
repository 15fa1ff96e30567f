"""The answer in one trial space, and how far it lies from another."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from extremal.fields import Field
from extremal.optimize import NewtonResult
from extremal.solve.bounds import Bound
from extremal.solve.discrete import Discrete
from extremal.spaces import LinearSpace, Space

_NEGLIGIBLE = 1e-4


class Origin(NamedTuple):
    """The size of the first start, and of the functional's terms there: the scale of an answer that is zero."""

    norm: float
    size: float

    @classmethod
    def at(cls, problem: Discrete, x: Tensor) -> "Origin":
        return cls(float(problem.space.field(x)(problem.space.domain).square().mean().sqrt()), problem.total(x)[1])


@dataclass(frozen=True)
class Level:
    problem: Discrete
    result: NewtonResult
    origin: Origin
    error: float = math.inf

    @property
    def field(self) -> Field:
        return self.problem.space.field(self.result.x)

    @property
    def converged(self) -> bool:
        return self.result.status == "converged"

    @property
    def unbounded(self) -> bool:
        return self.result.status in ("unbounded", "singular")

    @property
    def limit(self) -> Bound | None:
        """An edge of a model's training range that it lies against."""
        return self.problem.slacks.pressed(self.result.x)

    def nearness(self, problem: Discrete, x: Tensor) -> float:
        """About how far above its least value a finer problem is at x, which stands for this answer there."""
        value, size = problem.total(x)
        return abs(value - self.problem.value(self.result.x)) + min(self.error, 1) ** 2 * size

    def distance(self, coarse: "Level") -> float:
        """Between the functions, or between the values if more: at a singular end the value settles last."""
        space, before = self.problem.space, coarse.problem.value(coarse.result.x)
        assert isinstance(space, LinearSpace)
        value, size = self.problem.total(self.result.x)
        # The finer rule also weighs the coarser answer, which may have won by what its own rule could not see.
        gap = max(abs(value - before), abs(self.problem.value(space.project(coarse.field)) - before))
        between = change(space, coarse.field, self.field, _NEGLIGIBLE * self.origin.norm)
        return max(between, gap / max(size, _NEGLIGIBLE**3 * self.origin.size, 1e-300))


def change(space: Space, before: Field, after: Field, floor: float = 0.0) -> float:
    """The largest relative L2 change of any field. One that is zero but for rounding is held against the rest."""
    old, new = (field(space.domain)[0].detach().cpu() for field in (before, after))
    sizes = (space.domain.shares @ new**2).sqrt()
    sizes = sizes.clamp_min(max(floor, _NEGLIGIBLE * float(sizes.max())))
    return float(((space.domain.shares @ (new - old) ** 2).sqrt() / sizes).nan_to_num(0).max())
