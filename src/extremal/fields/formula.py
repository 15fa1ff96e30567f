"""Functions written in SymPy."""

import copy
from collections.abc import Mapping
from functools import lru_cache, reduce
from typing import Any

import sympy as sp
import torch
from sympy.core.function import AppliedUndef
from torch import Tensor

from extremal.domains import Domain
from extremal.errors import ExtremalError
from extremal.fields.field import Field, Index
from extremal.fields.signs import sign_breach
from extremal.files import storable
from extremal.lowering import Lowered
from extremal.signature import Orders
from extremal.symbolic.expressions import as_expression
from extremal.symbolic.jumps import Delta, jump_in, warn_of
from extremal.symbolic.real import merge_powers, to_real

_CACHED_NUMBERS = 2**17


@storable
class Formula(Field):
    """An expression in the named coordinates, as a batch of one.

    With `parameters`, which maps further names to values `(batch, terms)`, it is a batch of sums over the terms.
    """

    channels = 1

    def __init__(
        self, expression: Any, coordinates: tuple[str, ...], role: str, parameters: Mapping[str, Tensor] | None = None
    ) -> None:
        self.expression, self.coordinates, self.dim = as_expression(expression, role), coordinates, len(coordinates)
        self.names = (*coordinates, *(parameters or ()))
        self.values = torch.stack(list(parameters.values()), -1) if parameters else torch.empty(1, 1, 0)
        unknown, self._signed = _symbols(self.expression, self.names)
        if unknown:
            raise ExtremalError(
                f"{role} holds the unknown {min(unknown, key=str)}: {expression}. "
                f"Write it in {', '.join(self.names)} alone, with numbers for the rest."
            )

    def __len__(self) -> int:
        return self.values.shape[0]

    def select(self, index: Index) -> Field:
        part = copy.copy(self)
        part.values = self.values[index]
        return part

    def partial(self, domain: Domain, orders: Orders) -> Tensor:
        function, delta = _lowered(self.expression, self.names, orders)
        if delta:
            warn_of(delta, f"A derivative of {self.expression}")
        points = domain.points.T.contiguous().unbind()
        for symbol in self._signed:
            columns = dict(zip(self.names, (*points, *self.values.unbind(-1)), strict=True))
            if breach := sign_breach(symbol, columns[symbol.name]):
                raise ExtremalError(breach)
        if len(self.names) == self.dim:
            return function(*points)[0].reshape(1, -1, 1).repeat(len(self), 1, 1)
        # The terms of a whole batch would take many times the memory of the result.
        parts = []
        for values in self.values.split(max(1, _CACHED_NUMBERS // (len(domain) * self.values.shape[1]))):
            (terms,) = function(*points, *values[..., None].unbind(-2))
            parts.append(terms.expand(*values.shape[:2], len(domain)).sum(1))
        return torch.cat(parts)[..., None]

    def recipe(self) -> dict[str, Any]:
        parameters = dict(zip(self.names[self.dim :], self.values.unbind(-1), strict=True))
        return {"expression": self.expression, "coordinates": self.coordinates, "role": "It", "parameters": parameters}


@lru_cache(maxsize=1024)
def _symbols(expression: sp.Expr, names: tuple[str, ...]) -> tuple[set[sp.Expr], list[sp.Symbol]]:
    """What it holds beyond the names, and its symbols with a declared sign."""
    unknown = {symbol for symbol in expression.free_symbols if symbol.name not in names}
    signed = [symbol for symbol in expression.free_symbols if symbol.is_nonnegative or symbol.is_nonpositive]
    return unknown | expression.atoms(AppliedUndef), signed


@lru_cache(maxsize=1024)
def _lowered(expression: sp.Expr, names: tuple[str, ...], orders: Orders) -> tuple[Lowered, Delta | None]:
    symbols = {name: sp.Symbol(name) for name in names}
    real = to_real(expression)
    real = real.xreplace({symbol: symbols[symbol.name] for symbol in real.free_symbols})
    axes = tuple(symbols.values())[: len(orders)]
    variables = tuple(axis for axis, order in zip(axes, orders, strict=True) for _ in range(order))
    derivative = reduce(lambda partial, axis: merge_powers(partial.diff(axis)), variables, real)
    return Lowered([derivative], list(symbols.values())), jump_in(real, axes, variables)
