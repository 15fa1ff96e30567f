"""Newton's method with a line search, for a local minimum or a stationary point under constraints and bounds."""

import math
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from extremal.optimize.barrier import Barrier, reach
from extremal.optimize.feasible import beside, on_constraints, retract
from extremal.optimize.krylov import Tangent
from extremal.optimize.problem import Problem

Status = Literal["converged", "unbounded", "stuck", "singular", "steps"]

_HALVINGS = 60
_RUNAWAY = 1e12
_SLOW = 100
_LOOSEST = 1e-3


@dataclass(frozen=True)
class NewtonResult:
    x: Tensor
    multipliers: Tensor
    residual: float
    """The square root of what one more step would gain, relative to the size of the value's terms."""
    steps: int
    status: Status
    is_minimum: bool


def newton(
    problem: Problem,
    x: Tensor,
    steps: int,
    *,
    multipliers: Tensor | None = None,
    stationary: bool = False,
    tolerance: float = 0.0,
    nearness: float = math.inf,
    interim: bool = False,
) -> NewtonResult:
    """Go from a feasible x until the residual is below `tolerance`, or stops falling at the level of rounding.

    Negative curvature is followed downhill, so a saddle is never the answer unless a `stationary` point is asked for.
    `nearness` is about how far the value at x lies above the least, if that is known. An `interim` result is the start
    for a finer problem, and so stops once its residual is below the square of the first.
    """
    state = _Newton(problem, x, multipliers, stationary, max(tolerance, problem.eps**0.8), nearness)
    status = state.advance(steps > 0)
    if interim and state.residual < math.inf:
        state.tolerance = max(state.tolerance, min(_LOOSEST, state.residual**2))
    while status is None:
        status = state.advance(state.steps < steps)
    assert state.multipliers is not None
    return NewtonResult(state.x, state.multipliers, state.residual, state.steps, status, state.is_minimum)


class _Newton:
    tangent: Tangent
    slacks: Tensor

    def __init__(
        self,
        problem: Problem,
        x: Tensor,
        multipliers: Tensor | None,
        stationary: bool,
        tolerance: float,
        nearness: float,
    ) -> None:
        self.problem, self.x, self.multipliers = problem, x, multipliers
        self.stationary, self.tolerance, self.barrier = stationary, tolerance, Barrier(problem.shares, nearness)
        self.gained = 0.0
        self.damping, self.thorough, self.is_minimum = 1e-3 * problem.damped, False, False
        self.steps, self.size, self.extent, self.residual, self.shift = 0, 0.0, 0.0, math.inf, math.inf

    def advance(self, may_step: bool) -> Status | None:
        """Take one step, or say why the search ends here."""
        before = self.residual
        if (force := self._linearise()) is None:
            return self._sidestep()
        if self.stationary and self.size > _RUNAWAY * self.gained > 0:  # huge terms that cancel
            return "singular"
        norm = self.tangent.norm(force)
        self.residual = norm / math.sqrt(self.size) if self.size else float(norm > 0)
        solved = self.residual <= self.tolerance or (norm**2 <= self._rounding and self.residual > before / 2)
        if self._settled and solved and self._is_still(force):
            return self._conclude(may_step)
        return self._step(force, norm) if may_step else "steps"

    @property
    def _rounding(self) -> float:
        """Of the value."""
        return 100 * self.problem.eps * self.size

    @property
    def _lowest_barrier(self) -> float:
        return self.problem.eps**0.7 * self.size

    @property
    def _settled(self) -> bool:
        """Whether the barrier no longer holds the answer back."""
        return self.barrier.height <= 2 * self._lowest_barrier

    def _direction(self, force: Tensor) -> tuple[Tensor, bool]:
        """Newton's step, and whether the curvature on the way was positive."""
        # Solve only as far as the next residual can profit from.
        accuracy = min(0.1, max(self.residual, self.tolerance / (10 * self.residual + 1e-300)))
        search = (self.tangent.balance if self.stationary else self.tangent.descend)(force, accuracy)
        self.thorough |= search.iterations > _SLOW
        if search.bend is not None and abs(force @ search.bend) > 1e-3 * self._rounding:  # not noise along a symmetry
            # As if the curvature had the other sign.
            return search.solution + search.bend / max(abs(search.curvature), 1e-3), False
        return search.solution, search.bend is None

    def _step(self, force: Tensor, norm: float) -> Status | None:
        (direction, convex), settled = self._direction(force), self._settled
        shift = float(direction.norm() / self.x.norm())
        if settled and shift <= 10 * self.problem.eps:
            self.residual = min(self.residual, shift)  # a least value of zero gives the residual no scale
            return self._conclude(True)
        gain, changes = abs(float(force @ direction)), self.problem.slack_change(self.x, direction)
        room = reach(self.slacks, changes)
        if room <= 1 and not (self.barrier.height or self.stationary):
            self.barrier.erect(self.slacks, changes, gain, self.size, self._lowest_barrier)
            self.residual = math.inf
            return None
        self.extent = self.extent or float(self.x.norm() + direction.norm())
        self.gained += gain if self.gained else gain + self.size
        if self.stationary:
            length, moved = self._lessen_force(direction, norm, min(1, 0.99 * room))
        else:
            length, moved = self._lessen_value(direction, gain, 0.995 * room, self._rounding)
        if moved is None:
            if not (settled and (gain <= math.sqrt(self.problem.eps) * self.size or shift <= self.tolerance)):
                return "stuck"
            self.residual = min(self.residual, shift)
            return self._conclude(True)
        if len(self.tangent.normals) and length == 1 and convex:
            self.multipliers = self.tangent.multipliers(self.tangent.quadratic.product(direction) - force)
        self._adapt(changes, moved, gain, length)
        return self._move(moved) or ("converged" if length == 1 and self._has_arrived() else None)

    def _adapt(self, changes: Tensor, moved: Tensor, gain: float, length: float) -> None:
        """The barrier and the damping, to how far a step could go."""
        if self.barrier.height:
            self.residual = self.residual if self._settled else math.inf
            self.barrier.follow(self.slacks, changes, self.problem.slacks(moved))
            self.barrier.adjust(gain, length, self._lowest_barrier)
        if self.problem.damped:
            self.damping = max(self.damping / 5, 1e-15) if length >= 1 else min(self.damping * 3 / length**0.5, 1e3)

    def _has_arrived(self) -> bool:
        """After a short step on a convex problem, the old Hessian can confirm the end, which spares a new one."""
        plain = not (self.barrier.height or len(self.tangent.normals) or self.problem.damped or self.stationary)
        if not (plain and self.residual**2 <= 10 * self.tolerance and self.tangent.quadratic.convex()):
            return False
        force = -self.problem.expand(self.x, second=False).gradient
        residual = self.tangent.norm(force) / math.sqrt(self.size)
        if residual > self.tolerance or self._shift(force) > self.tolerance:
            return False
        self.residual, self.is_minimum = residual, True
        return True

    def _is_still(self, force: Tensor) -> bool:
        """Whether steps are negligible, or no longer shrink. A large term can hide the rest from the residual."""
        before, self.shift = self.shift, self._shift(force)
        return self.problem.damped or not self.tolerance < self.shift < before / 2

    def _shift(self, force: Tensor) -> float:
        """About how far the next step would move x, in a measure that is comparable with the residual."""
        return 1e-2 * float(self.tangent.quadratic.precondition(self.tangent.project(force)).norm() / self.x.norm())

    def _sidestep(self) -> Status | None:
        """A start such as zero may sit on a singularity of the gradient, as for `|grad u|**1.5`, that is harmless."""
        point = (
            None
            if self.steps
            else on_constraints(self.problem, beside(self.problem, self.x, self.problem.lift(self.x)))
        )
        if point is None or not math.isfinite(self.problem.value(point)):
            return "stuck"
        self.x, self.steps, self.multipliers = point, 1, None
        return None

    def _linearise(self) -> Tensor | None:
        """Set the tangent problem at x, and return the force there, unless that is not finite."""
        local, normals = self.problem.expand(self.x), self.problem.normals(self.x)
        self.slacks = self.problem.slacks(self.x)
        force = -local.gradient
        if self.barrier.height:
            force += self.problem.slack_gradient(self.x, self.barrier.pushes(self.slacks))
        if not (force.sum().isfinite() and normals.sum().isfinite()):
            self.multipliers = normals.new_full([len(normals)], math.nan)
            return None
        if self.multipliers is None:
            self.multipliers = (
                Tangent(self.problem.metric(self.x), normals).multipliers(-force) if len(normals) else normals[:, 0]
            )
        quadratic = local.hessian(self.multipliers, self.barrier.stiffness(self.slacks), self.damping, self.thorough)
        self.tangent = Tangent(quadratic, normals)
        self.multipliers = self.tangent.multipliers(-force)
        held = float(self.multipliers.abs() @ self.problem.violations(self.x)[1])
        self.size = max(local.size + held, 1e-8 * self.size)  # an answer of zero has no size of its own
        return force

    def _conclude(self, may_step: bool) -> Status | None:
        """At a stationary point: leave it if it is no minimum, unless any is welcome."""
        weakness = self.tangent.weakness()
        if weakness is None or weakness.bend is None:
            self.is_minimum = True
            return "converged"
        # Against bounds, the points where they are held pin a free shift, in wells too shallow to be worth the search.
        clear = weakness.curvature < -math.sqrt(self.problem.eps) and not self.barrier.height
        lower = self._escape(weakness.bend, clear)
        self.is_minimum = lower is None and not clear
        if lower is None or self.stationary:
            return "converged"
        self.residual = math.inf
        return self._move(lower) if may_step else "steps"

    def _escape(self, direction: Tensor, clear: bool) -> Tensor | None:
        """A point along a line through x with a lower value. The curvature is `clear` if negative beyond rounding."""
        direction, usual = direction / direction.norm(), float(self.x.norm() or 1)
        # x may be zero but for rounding. Then the scale is how far the curvature must act to matter.
        bending = -float(direction @ self.tangent.quadratic.product(direction))
        reaches = [usual, math.sqrt(self.size / bending)] if clear and bending > 0 and self.size else [usual]
        enough = self._merit(self.x) - (10 if clear else 1e3) * self.problem.eps * self.size - 1e5 * self.barrier.height
        for length in (
            s * far / 4**i for far in reaches for i in range(10 if self.size else _HALVINGS) for s in (1, -1)
        ):
            if (point := self._point(length * direction)) is not None and self._merit(point) < enough:
                self.extent = max(self.extent, *reaches)
                return point
        return None

    def _lessen_value(
        self, direction: Tensor, gain: float, room: float, rounding: float
    ) -> tuple[float, Tensor | None]:
        """Halve the step until the value drops enough, or double it while the drop is no less than linear."""
        value, length = self._merit(self.x), min(1, room)
        for _ in range(_HALVINGS):
            point = self._point(length * direction)
            # Near the end, values can no longer tell better from worse, but the gradient still can.
            if (reached := self._merit(point)) < value - 1e-4 * length * gain + rounding * (gain <= rounding):
                break
            length /= 2
        else:
            return 0, None
        while 1 <= length < min(_RUNAWAY, room / 2) and gain > rounding and reached < value - 0.99 * length * gain:
            further = self._point(2 * length * direction)
            if not (lower := self._merit(further)) < reached:
                break
            length, point, reached = 2 * length, further, lower
        return length, point

    def _lessen_force(self, direction: Tensor, norm: float, length: float) -> tuple[float, Tensor | None]:
        for _ in range(_HALVINGS // 2):
            if (point := self._point(length * direction)) is not None and math.isfinite(self._merit(point)):
                assert self.multipliers is not None
                force = self.multipliers @ self.problem.normals(point) - self.problem.expand(point, False).gradient
                if self.tangent.norm(force) < (1 - 1e-4 * length) * norm:
                    return length, point
            length /= 2
        return 0, None

    def _point(self, step: Tensor) -> Tensor | None:
        return retract(self.problem, self.x + step, self.tangent.across)

    def _merit(self, point: Tensor | None) -> float:
        """The Lagrangian, in which what remains of a violation cancels to first order."""
        if point is None or (wall := self.barrier.value(self.problem.slacks(point))) == math.inf:
            return math.inf
        assert self.multipliers is not None
        return self.problem.value(point) + wall - float(self.multipliers @ self.problem.violations(point)[0])

    def _move(self, point: Tensor) -> Status | None:
        self.x, self.steps = point, self.steps + 1
        return "unbounded" if not point.norm() <= _RUNAWAY * self.extent else None
