"""Kinks and jumps as functions of real arguments.

SymPy takes `u(x)` for complex, so its `Abs` differentiates into `re` and `im`, and it keeps or loses deltas depending
on how a jump is spelled. The stand-ins here differentiate as on either side of the jump. `jumps` adds the deltas.
"""

from collections.abc import Callable
from functools import reduce

import sympy as sp

from extremal.symbolic.smooth import SMOOTH, StandIn


class RealFunction(StandIn):
    """A function with a kink or a jump."""

    def sides(self) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
        """The switch, then the function where the switch is positive, and where it is negative."""
        raise NotImplementedError


class RealAbs(RealFunction):
    @staticmethod
    def standard(x: sp.Expr) -> sp.Expr:
        return sp.Abs(x, evaluate=x.is_number)  # evaluated, it may bring in `re`

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return RealSign(*self.args)

    def sides(self) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
        return self.args[0], self.args[0], -self.args[0]

    def _eval_power(self, exponent: sp.Expr) -> sp.Expr | None:
        return self.args[0] ** exponent if exponent.is_even else None


class AbsPower(RealFunction):
    """`Abs(g)**k * sign(g)**odd` in one piece, so that its derivatives are right at g = 0 for any k that has them."""

    @staticmethod
    def standard(g: sp.Expr, k: sp.Expr, odd: sp.Expr) -> sp.Expr:
        return RealAbs.standard(g) ** k * sp.sign(g) ** odd

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        g, k, odd = self.args
        return k * AbsPower(g, k - 1, 1 - odd) if argindex == 1 else self * sp.log(RealAbs(g))

    def sides(self) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
        g, k, odd = self.args
        return g, g**k, (-1) ** odd * (-g) ** k


class RealSign(RealFunction):
    standard = sp.sign

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sp.S.Zero

    def sides(self) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
        return self.args[0], sp.S.One, sp.S.NegativeOne


class RealStep(RealFunction):
    """The second argument is the value at zero."""

    standard = sp.Heaviside

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sp.S.Zero

    def sides(self) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
        return self.args[0], sp.S.One, sp.S.Zero


class RealMax(RealFunction):
    standard = sp.Max

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        switch = self.sides()[0]
        return RealStep(switch if argindex == 1 else -switch, sp.S.Half)

    def sides(self) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
        first, second = self.args
        return first - second, first, second


class RealMin(RealMax):
    standard = sp.Min

    def sides(self) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
        first, second = self.args
        return second - first, first, second


_STAND_INS: dict[type, Callable[..., sp.Expr]] = {
    sp.Abs: RealAbs,
    sp.sign: RealSign,
    sp.Heaviside: RealStep,
    sp.Max: lambda *args: reduce(RealMax, args),
    sp.Min: lambda *args: reduce(RealMin, args),
    # SymPy brings these in unasked: Abs(exp(u)) is exp(re(u)) before we see it.
    sp.re: sp.Id,
    sp.im: lambda *_: sp.S.Zero,
    sp.conjugate: sp.Id,
}


def to_real(expression: sp.Expr) -> sp.Expr:
    """Put the stand-ins in, then carry out every derivative, so that only bare functions stay differentiated."""
    replaced = _insert_stand_ins(expression, {})
    return merge_powers(replaced.replace(lambda e: e.is_Pow, _power_of_size).doit())


def _insert_stand_ins(node: sp.Basic, cache: dict[sp.Basic, sp.Basic]) -> sp.Basic:
    """Unlike `replace`, it never rebuilds a function that it replaces, which would expand `lowergamma(3, u)`."""
    if node not in cache:
        arguments = tuple(_insert_stand_ins(argument, cache) for argument in node.args)
        build = _STAND_INS.get(type(node)) or SMOOTH.get((type(node), len(arguments)))
        cache[node] = (build or node.func)(*arguments) if build or arguments != node.args else node
    return cache[node]


def _power_of_size(power: sp.Pow) -> sp.Expr:
    """`Abs(g)**k`, and `sqrt(g**2)` which is the same kink in disguise."""
    base, exponent = power.args
    if isinstance(base, RealAbs):
        return AbsPower(base.args[0], exponent, 0)
    if base.is_Pow and base.exp.is_even and not base.is_number:
        return RealAbs(base.base) if base.exp * exponent == 1 else AbsPower(base.base, base.exp * exponent, 0)
    return power


def to_standard(expression: sp.Expr) -> sp.Expr:
    """Take the stand-ins out again, for the user to read."""
    return expression.replace(lambda e: isinstance(e, StandIn), lambda e: e.standard(*e.args))


def merge_powers(expression: sp.Expr) -> sp.Expr:
    """Turn `u**k/u`, which is how SymPy differentiates `u**k` and is 0/0 at zero, into `u**(k - 1)`."""

    def merge(product: sp.Expr) -> sp.Expr:
        exponents: dict[sp.Expr, sp.Expr] = {}
        for factor in product.args:
            base, exponent = factor.args if factor.is_Pow else (factor, sp.S.One)
            exponents[base] = exponents.get(base, 0) + exponent
        return sp.Mul(*(base**exponent for base, exponent in exponents.items()))

    if all(power.exp.is_number for power in expression.atoms(sp.Pow)):
        return expression
    return expression.replace(lambda e: e.is_Mul, merge)
