"""What integration by parts leaves on the boundary, for an integrand that has been through `to_real`."""

from collections import defaultdict
from collections.abc import Sequence

import sympy as sp

from extremal.signature import Orders, multi_indices
from extremal.symbolic.real import merge_powers, to_standard


def boundary_terms(integrand: sp.Expr, field: sp.Expr, normal: Sequence[sp.Expr]) -> dict[sp.Expr, sp.Expr]:
    """What multiplies the variation of the field, and of each of its derivatives, under the boundary integral.

    A mixed partial can be integrated by parts along any of its axes. Each takes its share, so that the terms of a
    rotationally symmetric integrand are symmetric too.
    """
    remaining = _momenta(integrand, field)
    terms: dict[Orders, sp.Expr] = defaultdict(int)
    for orders in reversed(list(remaining)):
        for axis, count in enumerate(orders):
            if count:
                lower = (*orders[:axis], count - 1, *orders[axis + 1 :])
                flux = sp.Rational(count, sum(orders)) * remaining[orders]
                terms[lower] += normal[axis] * flux
                if any(lower):
                    remaining[lower] -= flux.diff(field.args[axis])
    return {_partial(field, orders): _tidy(terms[orders]) for orders in remaining if terms[orders] != 0}


def natural_conditions(integrand: sp.Expr, field: sp.Expr, axis: int) -> dict[sp.Expr, sp.Expr]:
    """The same on a face across `axis`, once derivatives along the face are integrated by parts too."""
    conditions: dict[int, sp.Expr] = defaultdict(int)
    for orders, momentum in _momenta(integrand, field).items():
        for kept in range(orders[axis]):
            rest = (*orders[:axis], orders[axis] - kept - 1, *orders[axis + 1 :])
            conditions[kept] += (-1) ** sum(rest) * _partial(momentum, rest, field.args)
    return {field.diff((field.args[axis], kept)): _tidy(term) for kept, term in conditions.items() if term != 0}


def _momenta(integrand: sp.Expr, field: sp.Expr) -> dict[Orders, sp.Expr]:
    order = max((d.derivative_count for d in integrand.atoms(sp.Derivative) if d.expr == field), default=0)
    return {orders: integrand.diff(_partial(field, orders)) for orders in multi_indices(len(field.args), int(order))}


def _partial(expression: sp.Expr, orders: Orders, coordinates: Sequence[sp.Symbol] = ()) -> sp.Expr:
    return expression.diff(*zip(coordinates or expression.args, orders, strict=True))


def _tidy(expression: sp.Expr) -> sp.Expr:
    return to_standard(merge_powers(expression))
