"""The door for users' SymPy expressions: what is refused, and how names are read."""

import reprlib
from functools import lru_cache
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef, UndefinedFunction

from extremal.errors import ExtremalError
from extremal.symbolic.complex_parts import is_complex, remove_imaginary_unit


def as_expression(value: Any, role: str) -> sp.Expr:
    """Return a real scalar expression, without the imaginary unit, from a SymPy object or a number."""
    return _convert_to_real(as_complex_expression(value, role), role)


def as_complex_expression(value: Any, role: str) -> sp.Expr:
    """Return a scalar expression from a SymPy object or a number. Text is refused, since SymPy would execute it."""
    try:
        expression = sp.sympify(value, strict=True)
    except sp.SympifyError:
        expression = None
    if isinstance(expression, sp.MatrixBase) and expression.shape == (1, 1):  # such as grad(u).T * grad(u)
        expression = expression[0]
    if not isinstance(expression, sp.Expr) or expression.is_Matrix:
        arrived = "text, which ex.parse or from_text reads" if isinstance(value, str) else reprlib.repr(str(value))
        raise ExtremalError(f"{role} must be a scalar SymPy expression or a number; got {arrived}.")
    return expression


@lru_cache(maxsize=1024, typed=True)
def _convert_to_real(expression: sp.Expr, role: str) -> sp.Expr:
    if expression.has(sp.nan, sp.zoo):
        raise ExtremalError(f"{role} is undefined: {expression}. Look for a division by zero.")
    if integrals := expression.atoms(sp.Integral):
        raise ExtremalError(
            f"{role} holds {integrals.pop()}. Write what stands under the integral, or use ex.convolve."
        )
    if not is_complex(expression):
        return expression
    real_form = remove_imaginary_unit(expression)
    if real_form is None:
        term = next(term for term in sp.Add.make_args(expression) if term.has(sp.I))
        raise ExtremalError(f"{role} is complex, in {term}. Take its modulus with Abs, or a part with re or im.")
    return real_form


def name_of(key: Any) -> str:
    """The name of `s(x)`, of `Function("s")`, of a symbol, or the name itself."""
    if not isinstance(key, str | sp.Symbol | AppliedUndef | UndefinedFunction):
        raise ExtremalError(f"Expected a name, a symbol or a function such as s(x); got {key!r}.")
    return getattr(key, "name", key)
