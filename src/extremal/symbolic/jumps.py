"""The Dirac deltas that kinks and jumps of an integrand leave in its functional derivative.

Near a surface g = 0 the integrand is `below + H(g)*(above - below)`, and only the second term can give a delta.
"""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import sympy as sp
from sympy.core.function import AppliedUndef

from extremal.errors import DeltaWarning
from extremal.symbolic.euler import euler_operator
from extremal.symbolic.real import RealFunction, merge_powers, to_standard

_INEQUALITIES = (sp.GreaterThan, sp.StrictGreaterThan, sp.LessThan, sp.StrictLessThan)


class _Spike(sp.Function):
    """The n-th derivative of the step at g = 0. Unlike `DiracDelta`, it never rewrites its argument."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        switch, n = self.args
        return _Spike(switch, n + 1)


@dataclass(frozen=True)
class Delta:
    """The sum of `coefficients[n]` times the n-th derivative of the delta at `switch` = 0."""

    switch: sp.Expr
    coefficients: tuple[sp.Expr, ...]

    @property
    def expression(self) -> sp.Expr:
        switch = to_standard(self.switch)
        return sp.Add(*(to_standard(c) * sp.DiracDelta(switch, n) for n, c in enumerate(self.coefficients)))

    def vanishes(self, coordinates: tuple[sp.Symbol, ...], params: Mapping[sp.Symbol, sp.Expr]) -> bool:
        """Whether it is provably zero, as `p**2*DiracDelta(p)` is. Parameters that are left out may be anything."""
        parts = sp.Tuple(self.switch, *self.coefficients)
        unknowns = sp.ordered(parts.atoms(sp.Derivative, AppliedUndef) | set(coordinates))
        variables = {atom: sp.Dummy(real=True, positive=atom.is_positive) for atom in unknowns}
        constants = {symbol: params.get(symbol, sp.Dummy(real=True)) for symbol in parts.free_symbols}
        switch, *coefficients = (sp.nsimplify(part, rational=True) for part in parts.xreplace(constants | variables))
        # The surface of a product has a sheet for each factor.
        powers = (
            factor.args if factor.is_Pow else (factor, sp.S.One) for factor in sp.Mul.make_args(sp.factor(switch))
        )
        sheets = [base for base, power in powers if base.has(*variables.values()) and not power.is_negative]
        return all(_vanishes_on(sheet, switch, coefficients, variables.values()) for sheet in sheets)


def _vanishes_on(sheet: sp.Expr, switch: sp.Expr, coefficients: list[sp.Expr], variables: Iterable[sp.Symbol]) -> bool:
    for variable in filter(sheet.has, variables):
        try:
            roots = sp.solve(to_standard(sheet), variable)
        except NotImplementedError:
            continue
        strengths = _strengths(coefficients, variable, switch.diff(variable))
        return all(_is_zero_at(to_standard(s), variable, root) for s in strengths for root in roots)
    return False


def _is_zero_at(strength: sp.Expr, variable: sp.Symbol, root: sp.Expr) -> bool:
    value = strength.subs(variable, root)
    if value.has(sp.nan, sp.zoo):
        with suppress(NotImplementedError, ValueError, sp.PoleError):
            value = sp.limit(strength, variable, root)
    return sp.expand(value) == 0


def _strengths(coefficients: list[sp.Expr], variable: sp.Symbol, slope: sp.Expr) -> Iterator[sp.Expr]:
    """What multiplies each derivative of the delta, by the rule `c*delta' = c(0)*delta' - c'(0)*delta`."""
    for lowest in range(len(coefficients)):
        total = sp.S.Zero
        for n in reversed(range(lowest, len(coefficients))):
            total = sp.binomial(n, lowest) * coefficients[n] - total.diff(variable) / slope
        yield merge_powers(total)


def deltas(integrand: sp.Expr, field: sp.Expr) -> Iterator[Delta]:
    """The singular part of the functional derivative of an integrand that has been through `to_real`."""
    for switch, (above, below) in surfaces_of(integrand).items():
        jump = integrand.xreplace(above) - integrand.xreplace(below)
        derivative = euler_operator(_Spike(switch, 0) * jump, field)
        top = max((spike.args[1] for spike in derivative.atoms(_Spike)), default=0)
        spikes = {_Spike(switch, n): sp.Dummy() for n in range(1, top + 1)}
        coefficients = [derivative.xreplace(spikes).diff(spike) for spike in spikes.values()]
        for n in reversed(range(1, top)):  # g*delta'(g) = -delta(g), which gives the textbook form
            if (rest := coefficients[n].extract_multiplicatively(switch)) is not None:
                coefficients[n - 1 : n + 1] = coefficients[n - 1] - n * rest, sp.S.Zero
        delta = Delta(switch, tuple(coefficients))
        if top and not delta.vanishes(field.args, {}):
            yield delta


def jump_in(expression: sp.Expr, coordinates: tuple[sp.Symbol, ...], variables: tuple[sp.Symbol, ...]) -> Delta | None:
    """A delta that differentiating an expression by `variables` gives, if there is one."""
    if not variables or not expression.has(RealFunction, sp.Piecewise):
        return None
    test = sp.Function("test function")(*coordinates)
    return next(deltas(expression * test.diff(*variables), test), None)


def warn_of(delta: Delta, holder: str) -> None:
    warnings.warn(
        f"{holder} holds a Dirac delta at {to_standard(delta.switch)} = 0, which values at points cannot show. They "
        "are right everywhere else, but their integral lacks it. Smooth the kink or the jump to be rid of it.",
        DeltaWarning,
        stacklevel=3,
    )


def surfaces_of(integrand: sp.Expr) -> dict[sp.Expr, tuple[dict, dict]]:
    """For each switch, what its kinks and conditions become where it is positive, and where it is negative."""
    surfaces: dict[sp.Expr, tuple[dict, dict]] = {}
    for node in sp.ordered(integrand.atoms(RealFunction, *_INEQUALITIES)):
        switch, *sides = node.sides() if isinstance(node, RealFunction) else (node.gts - node.lts, sp.true, sp.false)
        switch = switch.as_content_primitive()[1]
        if switch.could_extract_minus_sign():
            switch, sides = -switch, sides[::-1]
        for replacements, side in zip(surfaces.setdefault(switch, ({}, {})), sides, strict=True):
            replacements[node] = side
    return surfaces
