"""The equations that a user's functional or residual, and its boundary, amount to."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeGuard

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef
from torch import Tensor

from extremal.domains import Domain, Mesh
from extremal.errors import ExtremalError, require
from extremal.fields import require_axes
from extremal.functionals import Functional, PointwiseFunctional, SymbolicFunctional
from extremal.signature import Feature, Signature
from extremal.solve.boundary import Condition, leaves_free, read_targets
from extremal.solve.places import locate
from extremal.symbolic.expressions import as_expression
from extremal.symbolic.lagrangian import feature_of


class Equation(NamedTuple):
    """`residual`, a function of the `features`, is to be zero on a domain."""

    residual: Callable[[Mapping[Feature, Tensor]], Tensor]
    features: Sequence[Feature]
    domain: Domain


class Equations(list[Equation]):
    """Those within the domain come first. `given` holds the names of the given functions."""

    def __init__(self, problem: Any, domain: Domain, given: Sequence[str], boundary: Any, fields: Any) -> None:
        boundary = {} if boundary is None else boundary
        require("boundary", boundary, Mapping, "a dict from places to conditions, such as {0: 0, 1: 2}")
        self.domain, self.params = domain, dict(problem.params) if _is_formula(problem) else {}
        residuals = self._residuals(problem)
        atoms = [each for value in boundary.values() for each in _functions(value)] + _functions(residuals)
        self._declare(problem, residuals, atoms, given, fields)
        self.signature: Signature = self._functional(sp.S.Zero).signature
        require_axes(domain, self.signature)
        super().__init__(self._equation(each, domain) for each in residuals)
        if isinstance(problem, PointwiseFunctional) and not residuals:
            for i in range(len(self.fields)):
                self.append(Equation(_Column(problem, i).residual, problem.derivative_features, domain))
        held = [each for place, condition in boundary.items() for each in self._hold(place, condition)]
        if isinstance(problem, PointwiseFunctional) and not domain.periodic and any(problem.orders.values()):
            self._leave_free(problem, held)
        order = max(feature.order for feature in self[0].features if feature.name in self.signature.fields)
        if domain.dim == len(self.fields) == 1 and not domain.periodic and len(self) <= order:
            raise ExtremalError(f"An equation of order {order} needs as many boundary conditions; got {len(self) - 1}.")

    def _declare(self, problem: Any, residuals: list, atoms: list[sp.Expr], given: Sequence[str], fields: Any) -> None:
        """Sort the functions that were written into fields and given ones."""
        if _is_formula(problem):
            self.fields, atoms = list(problem.fields), [*problem.given, *atoms]
        elif isinstance(problem, Functional):
            axes = next((each.args for each in atoms), sp.symbols(problem.signature.coordinates))
            self.fields = [sp.Function(name)(*axes) for name in problem.signature.fields]
            atoms += [sp.Function(name)(*axes) for name in problem.signature.given]
        else:
            unknown = sorted({each for each in _functions(residuals) if each.name not in given}, key=str)
            self.fields = unknown if fields is None else list(fields) if isinstance(fields, Sequence) else [fields]
        names = [getattr(field, "name", None) for field in self.fields]
        written, coordinates = [each for each in atoms if each.name not in names], self.fields[0].args if names else ()
        self.axes = {f.name: tuple(map(coordinates.index, f.args)) for f in written if set(f.args) <= set(coordinates)}
        """The numbers of the coordinates that each given function depends on."""
        self.widened = {each: each.func(*coordinates) for each in written if each.name in self.axes}
        self.given = list(dict.fromkeys(self.widened.get(each, each) for each in written))

    @staticmethod
    def _residuals(problem: Any) -> list[sp.Expr]:
        _require_local(problem)
        if _is_formula(problem):
            return list(problem.euler_lagrange().values())
        if isinstance(problem, Functional):
            require("A functional in Physics", problem, PointwiseFunctional, "pointwise, as a formula or a NIF is")
            return []
        parts = problem if isinstance(problem, list | tuple | sp.MatrixBase) else [problem]
        return [as_expression(each.lhs - each.rhs if isinstance(each, sp.Eq) else each, "A residual") for each in parts]

    def _functional(self, expression: sp.Expr) -> SymbolicFunctional:
        return SymbolicFunctional(expression.xreplace(self.widened), self.fields, given=self.given, params=self.params)

    def _equation(self, expression: sp.Expr, domain: Domain) -> Equation:
        if stray := expression.free_symbols - {*self.fields[0].args, *self.params}:
            raise ExtremalError(f"The equation {expression} = 0 holds the unknown {stray.pop()}. Put a number for it.")
        formula = self._functional(expression)
        if not any(feature.name in self.signature.fields for feature in formula.features):
            raise ExtremalError(
                f"The equation {expression} = 0 holds no field. Every function but {self.given} is one."
            )
        _require_local(formula)
        return Equation(formula.integrand_at, formula.features, domain)

    def _hold(self, place: Any, condition: Any) -> Iterator[Condition]:
        facets = locate(place, self.domain, self.signature.coordinates)
        if isinstance(condition, sp.Eq):
            self.extend(self._equation(condition.lhs - condition.rhs, face) for face in self.domain.traces(facets))
            return
        for feature, value in read_targets(condition, self.signature).items():
            field = self.fields[self.signature.fields.index(feature.name)]
            value = as_expression(value, f"The boundary value of {feature.name}")
            value = value.xreplace({s: axis for s in value.free_symbols for axis in field.args if s.name == axis.name})
            gap = field.diff(*zip(field.args, feature.orders, strict=True)) - value
            self.extend(self._equation(gap, face) for face in self.domain.traces(facets))
            yield Condition(feature, facets, value)

    def _leave_free(self, J: PointwiseFunctional, held: list[Condition]) -> None:
        """Where the boundary is free, a minimum meets the natural conditions."""
        facets, lower = locate("all", self.domain, self.signature.coordinates), J.orders
        held = [each for each in held if each.feature.order < lower[each.feature.name]]
        if not leaves_free(held, lower, facets):
            return
        if isinstance(self.domain, Mesh) or not _is_formula(J):
            raise ExtremalError(
                "Physics finds natural conditions only for a symbolic functional on an interval or a box. Fix the "
                "whole boundary, or pass the residual with its conditions."
            )
        for facet in facets:
            fixed = {self.signature.describe(each.feature) for each in held if facet in each.facets}
            for key, term in J.natural_conditions(self.fields[0].args[facet // 2]).items():
                if self.signature.describe(feature_of(key, self.signature)) not in fixed:
                    self.append(self._equation(term, *self.domain.traces(np.array([facet]))))


def _require_local(problem: Any) -> None:
    if not getattr(problem, "local", True):
        raise ExtremalError("Physics takes local equations, without convolutions.")


def _is_formula(problem: Any) -> TypeGuard[SymbolicFunctional]:
    """Whether its Euler-Lagrange equations can stand for it, as a user's own would."""
    return isinstance(problem, SymbolicFunctional) and not problem.networks and all(g.args for g in problem.given)


class _Column(NamedTuple):
    J: PointwiseFunctional
    field: int

    def residual(self, jet: Mapping[Feature, Tensor]) -> Tensor:
        like = next(iter(jet.values()))
        own = {feature: values.to(self.J.device, self.J.dtype) for feature, values in jet.items()}
        return self.J.derivative_at(own)[..., self.field].to(like)


def _functions(value: Any) -> list[sp.Expr]:
    """The applied functions in an expression, or in a dict or a sequence of them."""
    if isinstance(value, Mapping | list | tuple):
        return [f for each in (value.values() if isinstance(value, Mapping) else value) for f in _functions(each)]
    return list(sp.ordered(value.atoms(AppliedUndef))) if isinstance(value, sp.Basic) else []
