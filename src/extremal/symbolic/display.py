"""A functional as a terminal and a notebook show it."""

import re
from collections.abc import Mapping

import sympy as sp
from sympy.printing.latex import LatexPrinter, greek_letters_set, other_symbols

from extremal.symbolic.lagrangian import Lagrangian, feature_of


def plain(lagrangian: Lagrangian, params: Mapping[sp.Symbol, float]) -> str:
    signature, integrand = lagrangian.signature, lagrangian.readable
    arguments = "; ".join(", ".join(names) for names in (signature.fields, signature.given) if names)
    values = "".join(f", {symbol} = {value:g}" for symbol, value in params.items())
    return f"J[{arguments}] = integral({integrand}) {' '.join(f'd{c}' for c in signature.coordinates)}{values}"


_LETTERS = r"[^\W_]+|\\(?:" + "|".join(sorted({*greek_letters_set, *other_symbols, "varphi", "varepsilon"})) + ")"
_MATH_NAME = re.compile(rf"(?:{_LETTERS})(?:(?:__?|\^)(?:{_LETTERS}|\{{(?:[^\W_]|[,+-])+\}}))*'*", re.IGNORECASE)
"""A letter or a word, with subscripts and superscripts. SymPy typesets such a name, and any other is escaped."""
_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "%$#&_{} "}
    | {"\\": r"\backslash ", "^": r"\hat{}", "~": r"\sim ", "\n": r"\ ", "\r": r"\ "}
)


def _format_name(name: str) -> str:
    return sp.latex(sp.Symbol(name)) if _MATH_NAME.fullmatch(name) else rf"\mathrm{{{name.translate(_LATEX_ESCAPES)}}}"


class _Latex(LatexPrinter):
    def _deal_with_super_sub(self, string: str, style: str = "plain") -> str:
        """SymPy passes the name of every symbol and function through this method."""
        return super()._deal_with_super_sub(string, style) if _MATH_NAME.fullmatch(string) else _format_name(string)

    def _print_Derivative(self, expr: sp.Derivative) -> str:
        return rf"{{\left({self._print(expr.expr)}\right)}}_{{{' '.join(map(self._print, expr.variables))}}}"


def as_latex(expression: sp.Expr, lagrangian: Lagrangian) -> str:
    """With functions bare and derivatives as subscripts, as a textbook has them."""
    functions, names = lagrangian.fields + lagrangian.given, {}
    bare = {function: _format_name(function.name) for function in functions}
    for term in expression.atoms(sp.Derivative):
        if term.expr in functions:
            counts = zip(lagrangian.coordinates, feature_of(term, lagrangian.signature).orders, strict=True)
            names[term] = (
                f"{{{bare[term.expr]}}}_{{{' '.join(_format_name(c.name) for c, n in counts for _ in range(n))}}}"
            )
    # The tilde sorts them after the parameters, and keeps them apart.
    symbols = {term: sp.Symbol(f"~{term}") for term in (*names, *functions)}
    body = expression.xreplace(symbols)
    return _Latex({"symbol_names": {symbols[term]: name for term, name in (names | bare).items()}}).doprint(body)


def latex(lagrangian: Lagrangian, params: Mapping[sp.Symbol, float]) -> str:
    integrand = as_latex(lagrangian.expression, lagrangian)
    integrand = rf"\left({integrand}\right)" if lagrangian.expression.is_Add else integrand
    arguments = "; ".join(
        ", ".join(as_latex(f, lagrangian) for f in group) for group in (lagrangian.fields, lagrangian.given) if group
    )
    measure = "".join(rf"\, d{_format_name(coordinate.name)}" for coordinate in lagrangian.coordinates)
    values = "".join(rf",\quad {_format_name(symbol.name)} = {value:g}" for symbol, value in params.items())
    return rf"$\displaystyle J[{arguments}] = \int {integrand}{measure}{values}$"
