"""Where Newton's method begins in a trial space."""

import math

from torch import Tensor

from extremal.errors import ExtremalError
from extremal.optimize import Tangent, on_constraints, within_bounds
from extremal.solve.discrete import Discrete


class Infeasible(ExtremalError):
    """No start was found in one space. A finer one may have room."""


def feasible(problem: Discrete, x: Tensor, warm: bool) -> Tensor:
    """A start near x that meets the bounds and the constraints, and where the functional is finite."""
    if (inside := within_bounds(problem, x, problem.slacks.margin(x, warm))) is None:
        limit = "bounds. They may contradict each other."
        if any(row.bound.span for row in problem.slacks.rows):
            limit = "range that the model was fitted on. Fit it to data that covers this problem."
        raise Infeasible(f"No function was found that meets the boundary conditions and keeps within the {limit}")
    if (start := on_constraints(problem, inside)) is None:
        raise Infeasible(
            "No function was found that meets the constraints. They may contradict each other, the bounds or the "
            "boundary, as a chain shorter than its span does. If not, pass a start that is nearer to them."
        )
    if not math.isfinite(problem.value(start)):
        if math.isfinite(problem.value(inside)):
            raise Infeasible(
                "On its way to the constraints, the start left the integrand's domain. Pass bounds that keep it "
                "inside, such as {n: (0, None)}, or a start that is nearer to the constraints."
            )
        raise Infeasible(
            "The functional is not finite at the start, which by default is the smoothest function that meets the "
            "boundary. Pass a start or bounds that keep inside the integrand's domain, and check the given functions."
        )
    return start


def smoothest(problem: Discrete, edge: Tensor) -> Tensor:
    """The function that bends least among those with the same fixed unknowns."""
    if not edge.any():
        return edge
    form = problem.sobolev(edge, 1e-8)
    tangent = Tangent(problem.quadratic(form, lambda: form, False), edge.new_zeros(0, len(edge)))
    return edge + tangent.descend(-form.product(edge) * problem.free, 1e-4).solution
