"""Minimisation over the parameters of a user's module."""

import math
from dataclasses import replace

import numpy as np
import sympy as sp
import torch
from torch import nn

from extremal.domains import Mesh
from extremal.errors import ExtremalError
from extremal.fields import Field, as_field
from extremal.solve.boundary import prescribed
from extremal.solve.bounds import check_bounds
from extremal.solve.discrete import Discrete
from extremal.solve.level import change
from extremal.solve.search import Search
from extremal.solve.solution import Solution
from extremal.solve.start import feasible
from extremal.solve.statement import Statement
from extremal.spaces import ModuleSpace, Spectral, first_spaces

_SOLVED = 1e-4
_NEAR = 1e-2
_LIFT_TERMS = 32


def solve_with_module(search: Search, module: nn.Module) -> Solution:
    """The module is left with the parameters of the answer."""
    statement, domain = search.statement, search.statement.domain
    if any(domain.wraps):
        raise ExtremalError("A trial module is not made periodic. If yours is, pass the domain without periodic.")
    frame = (_lift(statement), _bubble(statement)) if statement.conditions else None
    space = ModuleSpace(module, domain, statement.orders, frame)
    check_bounds(statement.bounds, statement.conditions, space, statement.signature)
    problem = Discrete(statement, search.given, space, space.start, torch.ones(space.size, dtype=torch.bool))
    level = search.run(problem, feasible(problem, space.start, False))
    space.keep(level.result.x)
    error, steps, result = math.nan, search.taken, level.result
    if not level.unbounded and (isinstance(domain, Mesh) or (domain.axes and domain.dim <= 3)):
        spaces = first_spaces(None, domain, statement.orders, bool(statement.own_bounds))
        reference = search.solve(spaces, level.field)
        error = math.inf if reference.failure else change(space, level.field, reference.field) + reference.error
        result = replace(result, is_minimum=reference.is_minimum) if error <= _NEAR else result
    # A network goes on improving for ever, so its search ends by the count of steps.
    if not level.unbounded and (error <= _NEAR or result.residual <= _SOLVED):
        level = replace(level, result=replace(result, status="converged"))
    return replace(search.solution(replace(level, error=error)), steps=steps)


def _lift(statement: Statement) -> Field:
    if isinstance(statement.domain, Mesh):
        raise ExtremalError("On a mesh, a trial module must meet the boundary conditions itself. Build them into it.")
    space = Spectral(_LIFT_TERMS).first(statement.domain, statement.orders)
    while finer := space.finer(torch.zeros(space.size)):
        space = finer
    return space.field(prescribed(space, statement.conditions, statement.signature)[1])


def _bubble(statement: Statement) -> Field:
    """For each field, the distance to each face, to the power of the count of its conditions there."""
    coordinates, factors = statement.signature.coordinates, dict.fromkeys(statement.orders, sp.S.One)
    for name in factors:
        for facet, (axis, side) in enumerate(np.ndindex(statement.domain.dim, 2)):
            features = (f for f, facets, _ in statement.conditions if f.name == name and facet in facets)
            held = {f.order for f in features if f.order == f.orders[axis]}
            if held != set(range(len(held))):
                raise ExtremalError(
                    f"A trial module can hold a derivative of {name} only where the lower ones are held."
                )
            (a, b), x = statement.domain.bounds[axis], sp.Symbol(coordinates[axis])
            factors[name] *= (2 * (b - x if side else x - a) / (b - a)) ** len(held)
    return as_field(list(factors.values()), coordinates, "The bubble")
