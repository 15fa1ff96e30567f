"""The call that minimises any functional."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import nn

from extremal.domains import Domain
from extremal.errors import ConvergenceError, ExtremalError, RangeWarning, real_number, whole_number
from extremal.fields import as_field, bind, require_axes
from extremal.functionals import Functional, require_functional
from extremal.parallel import copy_on
from extremal.solve.ansatz import solve_with_module
from extremal.solve.determined import require_determined
from extremal.solve.search import Search
from extremal.solve.statement import Statement
from extremal.spaces import Elements, Spectral, Splines, first_spaces, require_trial


def minimize(
    J: Functional,
    domain: Domain,
    *,
    given: Any = None,
    boundary: Mapping[Any, Any] | None = None,
    boundary_energy: Mapping[Any, Any] | None = None,
    constraints: Sequence[tuple[Functional, Any]] = (),
    bounds: Mapping[Any, Any] | None = None,
    start: Any = None,
    trial: Spectral | Splines | Elements | nn.Module | None = None,
    stationary: bool = False,
    tolerance: float | None = None,
    steps: int = 200,
    strict: bool = True,
    device: Any = None,
) -> Any:
    """A local minimum of any functional: a `Solution`, or a list for a batch of givens or starts.

    `boundary` maps places to conditions. A place is an end, `"all"`, an equation such as `sp.Eq(x, 0)`, or a mesh's
    tag. A condition is a value, or a dict such as `{u: 0, u.diff(x): 0}`; what it leaves out is free.
    `boundary_energy` maps places to integrands that are added there, such as `-force*u`. `constraints=[(N, 2.0)]` means
    N[f] = 2, and `bounds={u: (0, None)}` holds pointwise. `start` is an expression or an earlier solution.

    `trial` names the functions to search among, in place of those that suit the domain. With `stationary`, a saddle
    or a maximum is an answer too. `tolerance` is the error to reach and stop at; without it, a smooth problem goes to
    rounding. `steps` limits Newton's method in each space.

    A failure raises a `ConvergenceError` that carries the last iterate. Without `strict`, that iterate is returned,
    with the reason as its `failure`. The integrand is worked out on `device`, and the linear algebra on the CPU.
    """
    require_functional("J", J)
    J = copy_on(J, device)
    require_axes(domain, J.signature)
    tolerance = None if tolerance is None else real_number("tolerance", tolerance, 0)
    fields, coordinates = J.signature.fields, J.signature.coordinates
    first = as_field([0] * len(fields) if start is None else start, coordinates, "start")
    if first.channels != len(fields):
        raise ExtremalError(f"start has {first.channels} components. Pass one for each of {', '.join(fields)}.")
    with torch.inference_mode(False), torch.no_grad():
        statement = Statement(J, domain, boundary, boundary_energy, constraints, bounds)
        if stationary and statement.own_bounds:
            raise ExtremalError("A stationary point within bounds is not defined. Drop the bounds, or seek a minimum.")
        problems = bind(statement.signature, first, domain, given)
        require_determined(statement, problems)
        search = partial(
            Search, statement, stationary=stationary, tolerance=tolerance, steps=whole_number("steps", steps)
        )
        if trial is not None:
            require_trial(trial)
        elif J.resolution and domain.axes:
            trial = Spectral(
                [n if wraps else J.resolution for n, wraps in zip(domain.shape, domain.wraps, strict=True)]
            )
        if isinstance(trial, nn.Module):
            if start is not None or len(problems) > 1:
                raise ExtremalError("A trial module is its own start, and holds one solution. Pass no start or batch.")
            solutions = [solve_with_module(search(problems.given), trial)]
        else:
            spaces = first_spaces(trial, domain, statement.orders, bool(statement.own_bounds))
            batch = (problems.select(slice(i, i + 1)) for i in range(len(problems)))
            solutions = [search(each.given).solve(spaces, None if start is None else each.f) for each in batch]

    result = solutions if len(solutions) > 1 else solutions[0]
    for number, solution in enumerate(solutions):
        which = f"Problem {number} of the batch: " if len(solutions) > 1 else ""
        if solution.failure and strict:
            raise ConvergenceError(which + solution.failure, result)
        if solution.limited and strict:
            message = f"{which}The search stopped at the edge of the model's training range, {solution.limited}."
            warnings.warn(f"{message} Fit it to data that covers this problem.", RangeWarning, stacklevel=2)
    return result
