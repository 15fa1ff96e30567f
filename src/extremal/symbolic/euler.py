"""SymPy's `euler_equations`, made to return the functional derivative of every field."""

from functools import lru_cache

import sympy as sp
from sympy.calculus.euler import euler_equations

from extremal.symbolic.real import merge_powers


class _Sealed(sp.Expr):
    """Differentiates as its content does. SymPy tidies each repeated derivative and tries to decide each equation,
    which takes most of its time on a long formula. It leaves an atom alone."""

    is_Atom = is_commutative = True

    def _eval_derivative(self, symbol: sp.Expr) -> sp.Expr:
        derivative = self.args[0].diff(symbol)
        return derivative if derivative.is_Number else _Sealed(derivative)


@lru_cache(maxsize=256)
def euler_operator(integrand: sp.Expr, field: sp.Expr) -> sp.Expr:
    """The functional derivative of an integrand that has been through `to_real`.

    `euler_equations` drops an equation that it can decide, such as `1 = 0`. The term `marker*field` adds an unknown
    to the left-hand side, so that it never can.
    """
    marker = sp.Dummy("marker")
    (equation,) = euler_equations(_Sealed(integrand) + marker * field, field, field.args)
    contents = {sealed: sealed.args[0] for sealed in equation.lhs.atoms(_Sealed)}
    return merge_powers(equation.lhs.xreplace({marker: sp.S.Zero, **contents}))
