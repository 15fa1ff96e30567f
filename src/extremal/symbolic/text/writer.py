"""From SymPy to text that `parse` reads back."""

import re
from collections.abc import Iterable
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.printing.str import StrPrinter

from extremal.errors import ExtremalError
from extremal.symbolic.convolution import Convolution
from extremal.symbolic.expressions import as_expression
from extremal.symbolic.text.names import FUNCTIONS, KEYWORDS, WORD, Names


def to_text(expression: Any, declared: Iterable[sp.Expr] = ()) -> str:
    """The text form of an expression. `declared` lists further names that will be known when it is read."""
    expression = as_expression(expression, "The expression")
    known = Names(declared)
    functions = {function for function in expression.atoms(AppliedUndef) if function.name not in known.networks}
    names = Names([*known.atoms.values(), *known.networks.values(), *sp.ordered(expression.free_symbols | functions)])
    return re.sub(r"(`[^`]+`)|\*\*", lambda match: match[1] or "^", _Writer(names).doprint(expression))


class _Writer(StrPrinter):
    printmethod = "_text_form"  # so that no class prints itself

    def __init__(self, names: Names) -> None:
        super().__init__()
        self.names = names

    def _print(self, expr: Any, **options: Any) -> str:
        if isinstance(expr, sp.Symbol | AppliedUndef):
            word = expr.name if re.fullmatch(WORD, expr.name) and expr.name not in KEYWORDS else f"`{expr.name}`"
            return f"{word}({', '.join(map(self._print, expr.args))})" if expr.name in self.names.networks else word
        if isinstance(expr, sp.Function):
            arguments = expr.pargs if isinstance(expr, sp.Heaviside) else expr.args
            return self._call("convolve" if isinstance(expr, Convolution) else type(expr).__name__, *arguments)
        if isinstance(expr, sp.Subs | sp.Sum | sp.Product | sp.Limit | sp.Indexed):
            raise ExtremalError(f"{expr} has no text form. Work it out first, as with .doit().")
        return super()._print(expr, **options)

    def _builtin(self, name: str) -> str:
        return f"math.{name}" if self.names.readings(name) or name in self.names.networks else name

    def _call(self, name: str, *arguments: Any) -> str:
        if name not in FUNCTIONS:
            raise ExtremalError(f"{name} has no text form. Rewrite it in the supported functions.")
        return f"{self._builtin(name)}({', '.join(map(self._print, arguments))})"

    def _print_Derivative(self, expr: sp.Derivative) -> str:
        function, variables = expr.expr, expr.variables
        if isinstance(function, AppliedUndef) and function.name not in self.names.networks:
            if variables == self.names.coordinates * len(variables):
                return self._print(function) + "'" * len(variables)
            word = f"{function.name}_{''.join(variable.name for variable in variables)}"
            if re.fullmatch(WORD, word) and self.names.readings(word) == [expr.doit()]:
                return word
        return self._call("diff", function, *variables)

    def _print_LatticeOp(self, expr: sp.Expr) -> str:
        return self._call(type(expr).__name__, *sp.ordered(expr.args))

    def _print_Pow(self, expr: sp.Pow, rational: bool = False) -> str:
        return super()._print_Pow(expr, rational=self._builtin("sqrt") != "sqrt")

    def _print_Float(self, expr: sp.Float) -> str:
        return repr(float(expr))

    def _print_Exp1(self, expr: sp.Expr) -> str:
        return self._call("exp", sp.S.One)

    def _print_NumberSymbol(self, expr: sp.Expr) -> str:
        return self._builtin(str(expr))

    _print_Pi = _print_EulerGamma = _print_Catalan = _print_GoldenRatio = _print_NumberSymbol

    def _print_Infinity(self, expr: sp.Expr) -> str:
        return self._builtin("inf")

    def _print_NegativeInfinity(self, expr: sp.Expr) -> str:
        return f"(-{self._builtin('inf')})"

    def _print_ExprCondPair(self, expr: Any) -> str:
        condition = sp.to_nnf(expr.cond, simplify=False) if expr.cond.has(sp.ITE, sp.Xor) else expr.cond
        return f"({self._print(expr.expr)}, {self._print(condition)})"

    def _print_Relational(self, expr: Any) -> str:
        return f"{self._print(expr.lhs)} {expr.rel_op} {self._print(expr.rhs)}"

    def _print_And(self, expr: sp.And) -> str:
        return f"({' and '.join(map(self._print, expr.args))})"

    def _print_Or(self, expr: sp.Or) -> str:
        return f"({' or '.join(map(self._print, expr.args))})"

    def _print_Not(self, expr: sp.Not) -> str:
        return f"(not {self._print(expr.args[0])})"
