"""Python source for an expression in tensors."""

from collections.abc import Callable
from typing import Any

import sympy as sp
from sympy.printing.printer import Printer

from extremal.lowering.functions import FUNCTIONS, power


class TorchPrinter(Printer):
    """`namespace` gathers the functions that the source calls."""

    def __init__(self) -> None:
        super().__init__()
        self.namespace: dict[str, Any] = {"inf": float("inf"), "power": power}

    def bind(self, function: Callable[..., Any]) -> str:
        """A name under which the source can call `function`."""
        name = f"function{len(self.namespace)}"
        self.namespace[name] = function
        return name

    def emptyPrinter(self, expr: Any) -> str:
        """Any function: those that `_lambdify` has bound have their name already."""
        name = type(expr).__name__
        if type(expr) in FUNCTIONS:
            self.namespace[name] = FUNCTIONS[type(expr)]
        return name + self._join(", ", expr.args)

    def _join(self, operator: str, args: Any) -> str:
        return f"({operator.join(self._print(arg) for arg in args)})"

    def _print_list(self, expr: list) -> str:
        return f"[{', '.join(map(self._print, expr))}]"

    def _print_Symbol(self, expr: sp.Symbol) -> str:
        return expr.name

    def _print_Number(self, expr: sp.Number) -> str:
        return f"({float(expr)!r})"

    def _print_BooleanAtom(self, expr: Any) -> str:
        return str(bool(expr))

    def _print_Add(self, expr: sp.Add) -> str:
        terms = (
            f"- {self._print(-term)}" if term.is_Mul and term.args[0] == -1 else f"+ {self._print(term)}"
            for term in expr.args
        )
        return f"({' '.join(sorted(terms, key=lambda term: term[0])).removeprefix('+ ')})"

    def _print_Mul(self, expr: sp.Mul) -> str:
        below = [factor.base for factor in expr.args if factor.is_Pow and factor.exp == -1]
        above = [factor for factor in expr.args if not (factor.is_Pow and factor.exp == -1)]
        return f"({' / '.join([self._join(' * ', above or [sp.S.One]), *map(self._print, below)])})"

    def _print_Pow(self, expr: sp.Pow) -> str:
        if expr.exp == 2 and expr.base.is_Symbol:
            return self._join(" * ", [expr.base] * 2)
        if expr.exp == sp.S.Half:
            return f"{self._join('', [expr.base])}.sqrt()"
        return "power" + self._join(", ", expr.args)

    def _print_Relational(self, expr: Any) -> str:
        return self._join(f" {expr.rel_op} ", expr.args)

    def _print_And(self, expr: sp.And) -> str:
        return self._join(" & ", expr.args)

    def _print_Or(self, expr: sp.Or) -> str:
        return self._join(" | ", expr.args)

    def _print_Not(self, expr: sp.Not) -> str:
        return f"(~{self._print(expr.args[0])})"
