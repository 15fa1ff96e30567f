"""Points that meet the bounds and the constraints. Newton's method starts from one, and never leaves them."""

from collections.abc import Iterator

from torch import Tensor

from extremal.optimize.barrier import reach
from extremal.optimize.krylov import Tangent, balanced_inverse
from extremal.optimize.problem import Problem

_ROUNDS = 40
_NUDGE = 1e-3


def within_bounds(problem: Problem, x: Tensor, margin: Tensor) -> Tensor | None:
    """A point near x with positive slacks, or None. Those that were not are pushed up toward `margin`."""
    firmness, none = 0.0, x.new_zeros(0, len(x))
    for _ in range(_ROUNDS):
        slacks = problem.slacks(x)
        if (slacks > 0).all():
            return x
        short = (margin - slacks).clamp_min(0)
        held = problem.shares * (short > 0)
        force = problem.slack_gradient(x, held * short)
        firmness = 10 * (firmness or _matching(problem, x, force, held))
        x = x + Tangent(problem.metric(x, firmness * held), none).descend(firmness * force, 1e-3).solution
        margin, firmness = 0.7 * margin, min(firmness, 1e290)
    return None


def on_constraints(problem: Problem, x: Tensor) -> Tensor | None:
    """A point near x at which the constraints hold, or None."""
    for start in _nudged(problem, x):
        if (found := _approach(problem, start, patient=start is not x)) is not None:
            return found
    return None


def retract(problem: Problem, x: Tensor, across: Tensor) -> Tensor | None:
    """Back onto the constraints from nearby, along the rows of `across`."""
    before = float("inf")
    for _ in range(12):
        violations, sizes = problem.violations(x)
        if (worst := _worst(violations, sizes)) <= 20 * problem.eps:
            return x
        if not worst < before / 2:
            return x if worst <= 1e4 * problem.eps else None
        x, before = x - balanced_inverse(problem.normals(x) @ across.T) @ violations @ across, worst
    return None


def _approach(problem: Problem, x: Tensor, patient: bool) -> Tensor | None:
    """Gauss-Newton steps of least length. Without patience, the first must succeed at nearly its full length."""
    for _ in range(4 * _ROUNDS):
        violations, sizes = problem.violations(x)
        if _worst(violations, sizes) <= 1e3 * problem.eps:
            return x
        normals, slacks = problem.normals(x), problem.slacks(x)
        step = _shortest_step(problem, x, normals, violations, None)
        if reach(slacks, problem.slack_change(x, step)) < 1:  # then let each slack change in proportion to its size
            held = 1e2 * _matching(problem, x, normals.sum(0), problem.shares) * problem.shares
            step = _shortest_step(problem, x, normals, violations, held * (slacks.max() / slacks) ** 2)
        longest, scale = min(1, 0.6 * reach(slacks, problem.slack_change(x, step))), sizes + violations.abs() + 1e-300
        for halving in range(100 if patient else 2):
            length = longest * 0.5**halving
            if (problem.violations(x + length * step)[0] / scale).norm() < (1 - length / 10) * (
                violations / scale
            ).norm():
                break
        else:
            return None
        x, patient = x + length * step, True
    return None


def _shortest_step(
    problem: Problem, x: Tensor, normals: Tensor, violations: Tensor, stiffness: Tensor | None
) -> Tensor:
    across = Tangent(problem.metric(x, stiffness), normals).across
    return -balanced_inverse(normals @ across.T) @ violations @ across


def _nudged(problem: Problem, x: Tensor) -> Iterator[Tensor]:
    """x, and points beside it. At a natural start a constraint often has no gradient: the length of a straight line, or
    the norm of zero. The side to leave by is downhill, or else toward a smooth bump."""
    yield x
    for force in (-problem.expand(x, second=False).gradient, problem.lift(x), problem.metric(x).noise()):
        if (point := beside(problem, x, force)).isfinite().all():
            yield point


def beside(problem: Problem, x: Tensor, force: Tensor) -> Tensor:
    """A short, smooth step along a force, within the bounds."""
    step = problem.metric(x).precondition(force)
    step = step * (_NUDGE * float(x.abs().max() or 1) / step.abs().max())
    return x + min(1, reach(problem.slacks(x), problem.slack_change(x, step)) / 2) * step


def _matching(problem: Problem, x: Tensor, force: Tensor, stiffness: Tensor) -> float:
    """The factor at which `stiffness` resists the smooth response to a force as much as the metric does."""
    response = problem.metric(x).precondition(force)
    return float((force @ response / (stiffness @ problem.slack_change(x, response) ** 2)).nan_to_num(1, 1))


def _worst(violations: Tensor, sizes: Tensor) -> float:
    return float((violations.abs() / (sizes + 1e-300)).max()) if len(violations) else 0.0
