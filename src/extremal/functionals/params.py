"""The numbers behind the parameters of a formula."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import sympy as sp
import torch
from torch import Tensor, nn

from extremal.errors import ExtremalError, real_number
from extremal.symbolic.expressions import name_of
from extremal.symbolic.kernels import LegendreKernel, widths_in


class Constants(nn.Module):
    """The values of some symbols, in the order of their names. `used` is the expression that holds them.

    A trainable one is `units * free`, so that an optimiser sees a number near one, whatever its size. If it has a sign,
    it keeps that. The `units` and the `fixed` values stay in float64, since they may leave the range of float32.
    """

    fixed: Tensor
    units: Tensor
    free: Tensor

    def __init__(self, symbols: Sequence[sp.Symbol], trainable: Collection[str], used: sp.Basic) -> None:
        super().__init__()
        self.symbols, self.widths, ordered = tuple(symbols), widths_in(used), sorted(symbols, key=name_of)
        self._weights = {weight for kernel in used.atoms(LegendreKernel) for weight in kernel.args[2:]}
        self.free_symbols = tuple(symbol for symbol in ordered if symbol.name in trainable)
        self.fixed_symbols = tuple(symbol for symbol in ordered if symbol.name not in trainable)
        self._signed = [bool(s in self.widths or s.is_nonnegative or s.is_nonpositive) for s in self.free_symbols]
        self.register_buffer("fixed", torch.zeros(len(self.fixed_symbols), dtype=torch.float64))
        self.register_buffer("units", self.fixed.new_ones(len(self.free_symbols)))
        if self.free_symbols:
            self.free = nn.Parameter(torch.zeros_like(self.units))
        else:
            self.register_buffer("free", self.units.clone(), persistent=False)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        fixed, units = self.fixed, self.units
        super()._apply(fn, recurse)
        self.fixed, self.units = fixed.to(self.fixed.device), units.to(self.units.device)
        return self

    def free_values(self) -> list[Tensor]:
        if not self.free_symbols:
            return []
        triples = zip(self.units.unbind(), self.free.double().unbind(), self._signed, strict=True)
        return [unit * (torch.where(free < 0, -free, free) if signed else free) for unit, free, signed in triples]

    def tensors(self) -> dict[sp.Symbol, Tensor]:
        return dict(
            zip(self.free_symbols + self.fixed_symbols, (*self.free_values(), *self.fixed.unbind()), strict=True)
        )

    def number(self, symbol: sp.Symbol) -> float:
        if symbol in self.fixed_symbols:
            return self.fixed[self.fixed_symbols.index(symbol)].item()
        n = self.free_symbols.index(symbol)
        return self.units[n].item() * (abs(self.free[n].item()) if self._signed[n] else self.free[n].item())

    def assign(self, symbol: sp.Symbol, number: float) -> None:
        # SymPy has already simplified under the symbol's assumptions, as in sqrt(k**2) = k.
        if broken := sp.failing_assumptions(sp.Rational(number), **symbol.assumptions0):
            raise ExtremalError(f"{symbol} = {number} goes against the symbol's assumptions: {', '.join(broken)}.")
        if symbol in self.widths and number <= 0:
            raise ExtremalError(f"{symbol} is the width of a kernel, so it must be positive; got {number}.")
        if symbol in self.fixed_symbols:
            self.fixed[self.fixed_symbols.index(symbol)] = number
        else:
            n = self.free_symbols.index(symbol)
            # The weights of a kernel share one unit, however small some of them start.
            unit = 1.0 if symbol in self._weights else number or (-1.0 if symbol.is_nonpositive else 1.0)
            self.units[n], self.free.detach()[n] = unit, number / unit

    @property
    def params(self) -> "Params":
        return Params(self)


def kernel_weights(expression: sp.Basic) -> dict[sp.Symbol, float]:
    """The weights of the learned kernels in an expression, with values to start from: a rough top hat."""
    kernels = list(sp.ordered(expression.atoms(LegendreKernel)))
    weights = [(n, weight) for kernel in kernels for n, weight in enumerate(kernel.args[2:]) if weight.is_Symbol]
    if len({(k.args[0], weight) for k in kernels for weight in k.args[2:] if weight.is_Symbol}) > len(
        {w for _, w in weights}
    ):
        raise ExtremalError("Two learned kernels share their weights. Give each a name of its own.")
    return {weight: float(torch.randn(())) / (3 * (1 + n)) if n else 1.0 for n, weight in weights}


class Params(Mapping[sp.Symbol, float]):
    """A view of constants, by symbol or by name. Assigning to an entry changes them."""

    def __init__(self, *owners: Constants) -> None:
        self._owners = owners
        self._symbols = {symbol.name: symbol for owner in owners for symbol in owner.symbols}

    def __len__(self) -> int:
        return len(self._symbols)

    def __iter__(self) -> Iterator[sp.Symbol]:
        return iter(self._symbols.values())

    def __getitem__(self, key: Any) -> float:
        symbol = self._symbols[getattr(key, "name", key)]
        return next(owner for owner in self._owners if symbol in owner.symbols).number(symbol)

    def __setitem__(self, key: Any, value: Any) -> None:
        if name_of(key) not in self._symbols:
            raise ExtremalError(f"{key} is not among the parameters {list(self)}. Declare it when you build J.")
        for owner in self._owners:
            for symbol in (symbol for symbol in owner.symbols if symbol.name == name_of(key)):
                owner.assign(symbol, real_number(f"The parameter {key}", value))

    def update(self, values: Mapping[Any, Any]) -> None:
        for key, value in values.items():
            self[key] = value

    def __repr__(self) -> str:
        return repr(dict(self))
