"""Bounds on a text, checked before SymPy gets to work out something like 9^9^9."""

import sys
from collections.abc import Sequence

import sympy as sp

from extremal.errors import ExtremalError
from extremal.symbolic.complex_parts import is_complex

MAX_CHARACTERS = 20_000
MAX_DEPTH = 40
MAX_ARGUMENTS = 16
MAX_ORDER = 8
MAX_EXPONENT = 1000
MAX_SPECIAL_ARGUMENT = 170
_MAX_BITS = 1100
_MAX_EXPANSION = 10**7


def check_exponent(exponent: sp.Expr) -> None:
    for term in sp.Add.make_args(exponent):
        if _size(term.as_independent(*term.free_symbols, as_Add=False)[0]) > MAX_EXPONENT:
            raise ExtremalError(f"An exponent may be {MAX_EXPONENT} at most in size.")


def check_call(function: type, arguments: Sequence[sp.Basic], special: bool) -> None:
    """SymPy works out a special function of whole numbers exactly, and turns exp(n*log(a)) into a power."""
    if special and any(argument.is_number and _size(argument) > MAX_SPECIAL_ARGUMENT for argument in arguments):
        raise ExtremalError(f"A constant in {function.__name__} may be {MAX_SPECIAL_ARGUMENT} at most in size.")
    if function.__name__ in ("exp", "expm1"):
        for term in sp.Add.make_args(arguments[0]):
            if term.has(sp.log):
                check_exponent(term.as_coeff_Mul()[0])


def check_result(result: sp.Expr) -> None:
    """Parts were checked when they were built, so only what this operation can have made needs a look."""
    if result.has(sp.nan, sp.zoo, sp.AccumBounds) or is_complex(result):
        raise ExtremalError("It is undefined or complex.")
    for part in (factor for term in sp.Add.make_args(result) for factor in sp.Mul.make_args(term)):
        long = part.is_Rational and max(abs(part.p), part.q).bit_length() > _MAX_BITS
        if long or (part.is_number and not part.is_infinite and _size(part) > sys.float_info.max):
            raise ExtremalError("A number is too large or too long for floating point.")
        if part.is_Pow:
            check_exponent(part.exp)


def check_derivative(expression: sp.Expr, order: int) -> None:
    order += _order(expression)
    if order > MAX_ORDER:
        raise ExtremalError(f"A derivative may be of order {MAX_ORDER} at most.")
    if (sp.count_ops(expression) + 1) ** order > _MAX_EXPANSION:
        raise ExtremalError("So high a derivative of so long an expression is too large to work out.")


def _order(expression: sp.Basic) -> int:
    own = int(expression.derivative_count) if isinstance(expression, sp.Derivative) else 0
    return own + max(map(_order, expression.args), default=0)


def _size(constant: sp.Expr) -> sp.Expr:
    value = constant.evalf(5)
    if not value.is_Number or value is sp.nan:
        raise ExtremalError("A constant is not a real number.")
    return abs(value)
