"""A user's variational problem, checked, and apart from any trial space."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy as sp
import torch
from sympy.core.function import AppliedUndef

from extremal.domains import Domain
from extremal.errors import ExtremalError, real_number, require
from extremal.fields import Arguments, Field, as_field
from extremal.functionals import Functional, SymbolicFunctional, require_functional
from extremal.signature import Signature
from extremal.solve.boundary import read_boundary
from extremal.solve.bounds import read_bounds, training_bounds
from extremal.solve.places import locate
from extremal.symbolic.expressions import as_expression


class Statement:
    """`signature` holds the fields of J, and the given functions of all the functionals."""

    def __init__(
        self, J: Functional, domain: Domain, boundary: Any, boundary_energy: Any, constraints: Any, bounds: Any
    ):
        self.J, self.domain = J, domain
        self.constraints = _read_constraints(constraints)
        boundary_energy = {} if boundary_energy is None else boundary_energy
        require("boundary_energy", boundary_energy, Mapping, "a dict from places to energies, such as {1: -2*u}")
        self.energies = [
            (self._energy(energy), locate(place, domain, J.signature.coordinates))
            for place, energy in boundary_energy.items()
        ]
        self.inner = [J, *(N for N, _ in self.constraints)]
        functionals = self.inner + [energy for energy, _ in self.energies]
        self.signature = Signature.union(*(each.signature for each in functionals))
        self.eps = max(torch.finfo(each.dtype).eps for each in functionals)
        if extra := set(self.signature.fields) - set(J.signature.fields):
            raise ExtremalError(f"{min(extra)} is not a field of J, which is of {J.signature}. Use the same names.")
        self.orders = {name: max(each.orders.get(name, 0) for each in self.inner) for name in J.signature.fields}
        self.own_bounds = read_bounds(bounds, self.signature, self.orders, self._function)
        for energy, facets in self.energies:
            self._check_energy(energy, facets)
        self.conditions = read_boundary(boundary, self.signature, self.orders, domain, self._function)
        self.bounds = self.own_bounds + training_bounds(self.inner)
        self.local = all(getattr(J, "local", True) for J in self.inner)
        if not all(getattr(energy, "local", True) for energy, _ in self.energies):
            raise ExtremalError("A boundary energy cannot hold a convolution.")

    def doubt(self, arguments: Arguments) -> str | None:
        """Why an answer is not to be trusted, if any of the functionals knows a reason."""
        return next(filter(None, (J.doubt(arguments) for J in self.inner)), None)

    def _with_params(self, expression: sp.Expr) -> sp.Expr:
        params = self.J.params if isinstance(self.J, SymbolicFunctional) else {}
        return expression.xreplace({s: sp.Float(params[s]) for s in expression.free_symbols if s in params})

    def _function(self, value: Any, role: str) -> Field:
        """A boundary value or a bound, which may hold the parameters of J."""
        value = self._with_params(value) if isinstance(value, sp.Expr) else value
        field = as_field(value, self.signature.coordinates, role)
        if (len(field), field.channels) != (1, 1):
            raise ExtremalError(f"{role} must be one function with one component; got {field}.")
        return field

    def _energy(self, energy: Any) -> Functional:
        """In an expression, every function but a field of J is a given one."""
        if isinstance(energy, Functional):
            return energy
        expression = self._with_params(as_expression(energy, "A boundary energy"))
        functions = list(sp.ordered(expression.atoms(AppliedUndef)))
        fields = [function for function in functions if function.name in self.J.signature.fields]
        if not fields or any(not argument.is_Symbol for field in fields for argument in field.args):
            raise ExtremalError(
                f"The boundary energy {energy} holds no field such as u(x). A force F has the energy -F*u."
            )
        return SymbolicFunctional(expression, fields, given=[f for f in functions if f not in fields])

    def _check_energy(self, energy: Functional, facets: np.ndarray) -> None:
        """The energy within does not control a derivative of its own order across the boundary."""
        across = set(facets // 2) if self.domain.axes else {0} if self.domain.dim == 1 else set()
        for feature in getattr(energy, "features", ()):
            if feature.name in self.orders and any(
                feature.orders[axis] >= self.orders[feature.name] for axis in across
            ):
                raise ExtremalError(
                    f"The functional is of order {self.orders[feature.name]} in {feature.name}, so a boundary energy "
                    f"cannot act on {self.signature.describe(feature)}. Use only derivatives below that order."
                )


def _read_constraints(constraints: Any) -> list[tuple[Functional, float]]:
    constraints = () if constraints is None else constraints
    if not isinstance(constraints, list | tuple) or not all(
        isinstance(c, list | tuple) and len(c) == 2 for c in constraints
    ):
        raise ExtremalError(
            f"constraints must be a list of pairs, such as [(N, 2.0)] for N[f] = 2; got {constraints!r}."
        )
    for N, _ in constraints:
        require_functional("The first of each constraint's pair", N)
    return [(N, real_number("The value of a constraint", target)) for N, target in constraints]
