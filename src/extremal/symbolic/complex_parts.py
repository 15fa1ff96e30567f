"""Real expressions that are written with the imaginary unit, such as `Abs(a + I*b)`. Every unknown counts as real."""

import sympy as sp
from sympy.core.function import AppliedUndef

from extremal.symbolic.kernels import FourierSymbol


class _NotSeparableError(Exception):
    """A function of a complex argument has no known real and imaginary parts."""


def is_complex(expression: sp.Basic) -> bool:
    """Return whether the imaginary unit appears outside a Fourier symbol, which may be complex."""
    if not expression.has(sp.I):
        return False
    return expression.xreplace({symbol: sp.Dummy() for symbol in expression.atoms(FourierSymbol)}).has(sp.I)


def remove_imaginary_unit(expression: sp.Expr) -> sp.Expr | None:
    """Return an equal expression without the imaginary unit, or None unless its imaginary part is provably zero."""
    # SymPy differentiates Abs(z) into a multiple of sign(z)/z, in which z then cancels.
    signs = {sign: sign.args[0] / sp.Abs(sign.args[0]) for sign in expression.atoms(sp.sign) if sign.has(sp.I)}
    try:
        real, imaginary = _split_parts(expression.xreplace(signs))
    except _NotSeparableError:
        return None
    return real if _is_zero(imaginary) else None


def _split_parts(node: sp.Basic) -> tuple[sp.Basic, sp.Expr]:
    if node is sp.I:
        return sp.S.Zero, sp.S.One
    if isinstance(node, FourierSymbol) or not node.has(sp.I, sp.conjugate, sp.re, sp.im):
        return node, sp.S.Zero
    if isinstance(node, sp.Abs) and node.args[0].is_Pow and node.args[0].exp.is_Integer:
        return _split_parts(sp.Abs(node.args[0].base, evaluate=False) ** node.args[0].exp)  # an even power has no root
    parts = [_split_parts(argument) for argument in node.args]
    if isinstance(node, sp.Derivative):
        real, imaginary = (sp.Derivative(part, *node.variable_count) if part != 0 else part for part in parts[0])
        return real, imaginary
    if isinstance(node, sp.Add | sp.Mul | sp.conjugate | sp.re | sp.im):
        return _combine_parts(node, parts)
    if all(_is_zero(imaginary) for _, imaginary in parts):
        return node.func(*(real for real, _ in parts)), sp.S.Zero
    if isinstance(node, sp.Pow | sp.Function) and not isinstance(node, AppliedUndef | sp.Piecewise):
        return _combine_parts(node, parts)
    raise _NotSeparableError


def _combine_parts(node: sp.Expr, parts: list[tuple[sp.Basic, sp.Expr]]) -> tuple[sp.Expr, sp.Expr]:
    """Split one operation, with real symbols in place of its operands' parts, so that SymPy does not look inside."""
    symbols = {part: sp.Dummy(real=True) for pair in parts for part in pair if not part.is_Number}
    operands = [symbols.get(real, real) + sp.I * symbols.get(imaginary, imaginary) for real, imaginary in parts]
    result = sp.Tuple(*node.func(*operands).as_real_imag()).replace(sp.arg, lambda z: sp.atan2(sp.im(z), sp.re(z)))
    if result.has(sp.I, sp.re, sp.im, sp.arg):
        raise _NotSeparableError
    real, imaginary = result.xreplace({symbol: part for part, symbol in symbols.items()})
    return real, imaginary


def _is_zero(expression: sp.Expr) -> bool:
    return expression == 0 or sp.expand(expression.doit()) == 0
