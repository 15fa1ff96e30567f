"""From one trial space to the next, until the answer settles."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from extremal.convolution import MOST_UNEVEN_POINTS
from extremal.errors import ExtremalError
from extremal.fields import Arguments, Field
from extremal.optimize import newton
from extremal.solve.boundary import prescribed
from extremal.solve.bounds import check_bounds
from extremal.solve.discrete import Discrete
from extremal.solve.level import Level, Origin, change
from extremal.solve.solution import Solution
from extremal.solve.start import Infeasible, feasible, smoothest
from extremal.solve.statement import Statement
from extremal.spaces import LinearSpace

_ACCEPTED = 1e-2
"""The largest error to accept from a space whose size we chose, unless the user names one."""
_LOOSEST_AIM = 1e-4
"""Above this, two coarse answers too often agree by chance."""
_SETTLED = 1e-9
"""An error that another kind of space is not worth trying for."""
_RESOLVED = 0.1
_HASTY_STEPS = 80
_FAILURES = {
    "unbounded": "The functional falls without bound. If it should have a minimum, try the other sign (Poisson's is "
    "u'**2/2 - s*u), and check that the boundary holds the solution in place and that a model has been fitted. If it "
    "is an action, pass stationary=True to search for a stationary point.",
    "stuck": "Newton's method found no way on. The integrand may have a kink or a singularity here, or no minimum. "
    "Smooth it, pass bounds that keep to its domain, or pass another start.",
    "singular": "The equations are singular, as at a conjugate point or a resonance, so there "
    "may be no answer. Change the interval or the conditions.",
    "steps": "Newton's method did not converge. The functional may have no minimum; if it has, raise steps or pass a "
    "start nearer to it. If a constant is free, fix it by a constraint.",
}


class Search:
    """Solves a statement for one set of given functions."""

    def __init__(
        self, statement: Statement, given: dict[str, Field], stationary: bool, tolerance: float | None, steps: int
    ) -> None:
        self.statement, self.given, self.stationary = statement, given, stationary
        self.tolerance, self.steps, self.taken = tolerance, steps, 0
        self.start: Field | None = None

    def solve(self, spaces: Sequence[LinearSpace], start: Field | None) -> Solution:
        """The first of the spaces whose refinement settles gives the answer, or else the one that came nearest."""
        levels, self.start = list[Level](), start
        for space in spaces:
            check_bounds(self.statement.bounds, self.statement.conditions, space, self.statement.signature)
            hasty = space is not spaces[-1]
            try:
                levels.append(level := self._refine(space, start, hasty))
            except Infeasible as error:
                if not hasty:
                    raise ExtremalError(str(error)) from None
                continue
            if level.unbounded or (space.adaptive and level.error <= self._aim(_SETTLED)):
                return self.solution(level)
            start = level.field if level.error < _RESOLVED else start
        best = min(levels, key=lambda level: level.error)
        return self.solution(best if best.error <= _ACCEPTED else levels[-1])

    def _refine(self, first: LinearSpace, start: Field | None, hasty: bool) -> Level:
        """A `hasty` search gives up at the first sign that its kind of space does not suit the problem."""
        space: LinearSpace | None
        skipped, space = _resolving(first, start)
        good: Level | None = None
        changes, failures = list[float](), 0
        while space:
            try:
                level = self._level(space, good.field if good else start, good, hasty)
            except Infeasible:
                if hasty or space.final or not (space := space.finer(torch.zeros(space.size))):
                    raise
                continue
            if level.converged:
                changes += [level.distance(good)] if good else []
                error = max(changes[-space.compared :]) if changes else space.roughness(level.result.x)
                # Against the edge of a model's range there is no answer to be had, so more digits are of no use.
                aim = self._aim(_ACCEPTED if good and good.limit and level.limit else space.aim)
                good = level = replace(level, error=error)
                settled = error <= aim and len(changes) >= space.compared
                if space.final and (settled or (hasty and _is_slow(changes))):
                    return level
            else:
                failures += space.final
                if level.unbounded or hasty or (space.final and (good or failures > 1)):
                    usable = good and good.error <= _ACCEPTED and space.adaptive and not level.unbounded
                    return good if good and usable else level
            space = space.finer(level.result.x)
            if (
                space
                and not self.statement.local
                and not space.domain.periodic
                and max(space.domain.shape) > MOST_UNEVEN_POINTS
            ):
                break
        if level.converged and level.error == math.inf and skipped:
            return replace(level, error=level.distance(self._level(skipped, level.field, level, False)))
        return level

    def _level(self, space: LinearSpace, start: Field | None, before: Level | None, hasty: bool) -> Level:
        free, fixed = prescribed(space, self.statement.conditions, self.statement.signature)
        problem = Discrete(self.statement, self.given, space, fixed, free)
        x = torch.zeros_like(fixed) if start is None else space.project(start)
        edge = (fixed - x) * ~free
        try:
            x = feasible(problem, x + (edge if before else smoothest(problem, edge)), before is not None)
        except Infeasible:
            if not before:
                raise
            return self._level(space, self.start, None, hasty)  # the coarser answer strays between its own points
        return self.run(problem, x, before, hasty)

    def run(self, problem: Discrete, x: Tensor, before: Level | None = None, hasty: bool = False) -> Level:
        origin = before.origin if before else Origin.at(problem, x)
        result = newton(
            problem,
            x,
            min(self.steps, _HASTY_STEPS) if hasty else self.steps,
            multipliers=before.result.multipliers if before else None,
            stationary=self.stationary,
            tolerance=1e-2 * self._aim(0),
            nearness=before.nearness(problem, x) if before else math.inf,
            interim=problem.space.adaptive and self.tolerance is not None,
        )
        self.taken += result.steps
        return Level(problem, result, origin)

    def _aim(self, default: float) -> float:
        """The error at which to stop refining."""
        return max(default if self.tolerance is None else min(self.tolerance, _LOOSEST_AIM), self.statement.eps**0.7)

    def solution(self, level: Level) -> Solution:
        problem, result, limited = level.problem, level.result, None
        if bound := level.limit:
            name = self.statement.signature.describe(bound.feature)
            limited = f"{name} {'>=' if bound.sign > 0 else '<='} {bound.limit:.3g}"
        return Solution(
            level.field,
            self.statement.signature,
            self.statement.domain,
            value=problem.value(result.x),
            multipliers=tuple(result.multipliers.tolist()),
            residual=result.residual,
            error=max(level.error, result.residual),
            is_minimum=result.is_minimum and not limited,
            limited=limited,
            failure=self._failure(level),
            steps=self.taken,
            unknowns=int(problem.free.sum()),
        )

    def _failure(self, level: Level) -> str | None:
        space = level.problem.space
        doubt = self.statement.doubt(Arguments(self.statement.signature, level.field, space.domain, self.given))
        if not level.converged:
            return " ".join(filter(None, [_FAILURES[level.result.status], doubt]))
        if doubt:
            return f"The result cannot be trusted. {doubt}"
        if (where := space.jump(level.result.x)) is not None:
            return (
                f"The functional has no continuous minimum: the search tends to a jump at {where:.6g}. If a boundary "
                "value is set there, the functional is too soft to hold it."
            )
        accepted = _ACCEPTED if self.tolerance is None else max(self.tolerance, self._aim(0))
        if (space.adaptive or self.tolerance is not None) and not level.error <= accepted:
            return (
                f"The solution did not settle: its error is about {level.error:.0e}, and {accepted:.0e} would do. The "
                "functional may have no minimum. If it has, use more points, a finer mesh or ex.Splines, or raise "
                "tolerance."
            )
        return None


def _resolving(space: LinearSpace, start: Field | None) -> tuple[LinearSpace | None, LinearSpace]:
    """The first space of a ladder that keeps the shape of a start, and the one before it."""
    skipped = None
    while start is not None and change(space, start, space.field(x := space.project(start))) > _RESOLVED:
        if (finer := space.finer(x)) is None:
            break
        skipped, space = space, finer
    return skipped, space


def _is_slow(changes: list[float]) -> bool:
    """Whether the answer is resolved, but converges at an algebraic rate."""
    return len(changes) > 1 and changes[-2] < 1e-2 and changes[-1] > changes[-2] / 30
