"""What the words of a text mean."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import sympy as sp
from sympy.codegen.cfunctions import expm1, log1p
from sympy.core.function import AppliedUndef, UndefinedFunction

from extremal.errors import ExtremalError, require
from extremal.symbolic.convolution import convolve
from extremal.symbolic.kernels import FourierSymbol, Gaussian, LegendreKernel, Shift, TopHat
from extremal.symbolic.text.limits import MAX_ORDER

WORD = r"[^\W\d]\w*"
KEYWORDS = ("and", "or", "not", "True", "False")
CONSTANTS = {"pi": sp.pi, "inf": sp.oo} | {str(c): c for c in (sp.EulerGamma, sp.Catalan, sp.GoldenRatio)}

_SYMPY = """
    sqrt exp log sin cos tan cot sec csc asin acos atan atan2 acot asec acsc sinh cosh tanh coth sech csch asinh acosh
    atanh acoth asech acsch sinc Abs sign Max Min Heaviside Piecewise re im conjugate DiracDelta
"""
_SYMPY_SPECIAL = """
    erf erfc erfi erfinv gamma loggamma polygamma lowergamma uppergamma factorial beta besselj bessely besseli besselk
    jn airyai airybi airyaiprime airybiprime Ei expint Si Ci LambertW elliptic_k elliptic_e fresnels fresnelc
"""
SPECIAL = {name: getattr(sp, name) for name in _SYMPY_SPECIAL.split()}
FUNCTIONS = {name: getattr(sp, name) for name in _SYMPY.split()} | SPECIAL
FUNCTIONS |= {"expm1": expm1, "log1p": log1p, "ln": sp.log, "abs": sp.Abs, "max": sp.Max, "min": sp.Min}
FUNCTIONS |= {"diff": sp.Derivative, "convolve": convolve}
FUNCTIONS |= {kernel.__name__: kernel for kernel in (Gaussian, TopHat, Shift, FourierSymbol, LegendreKernel)}


def declare(names: Any, coordinates: tuple[sp.Symbol, ...] = ()) -> tuple[sp.Expr, ...]:
    """Symbols, or functions of the coordinates, from a sequence of names or from a string such as "u, v"."""
    names = () if names is None else names
    names = re.findall(r"[^\s,]+", names) if isinstance(names, str) else names
    require("Names", names, (list, tuple), "a string such as 'u, v', or a sequence of strings")
    for name in names:
        require("Each name", name, str, "a string")
    return tuple(sp.Function(name)(*coordinates) if coordinates else sp.Symbol(name) for name in names)


class Names:
    """The declared symbols and functions, and `networks` such as `Function("F")`. They come before built-in names."""

    def __init__(self, declared: Iterable[sp.Expr]) -> None:
        self.atoms: dict[str, sp.Expr] = {}
        self.networks: dict[str, UndefinedFunction] = {}
        for item in declared if isinstance(declared, Iterable) else [declared]:
            if isinstance(item, UndefinedFunction):
                self.networks[item.name] = item
                continue
            require("Each declared name", item, (sp.Symbol, AppliedUndef), "a symbol, or a function such as u(x)")
            if not all(argument.is_Symbol for argument in item.args):
                raise ExtremalError(f"{item} has no text form: a function's arguments must be its coordinates.")
            for atom in (item, *item.free_symbols):
                if self.atoms.setdefault(atom.name, atom) != atom:
                    raise ExtremalError(f"Two different things are named {atom.name!r}. Rename one.")
        functions = [atom for atom in self.atoms.values() if isinstance(atom, AppliedUndef)]
        self.coordinates = tuple(dict.fromkeys(argument for function in functions for argument in function.args))

    def readings(self, word: str) -> list[sp.Expr]:
        """What a word can stand for: a declared name, or else a derivative such as `u_xy`. At most two are sought."""
        if word in self.atoms:
            return [self.atoms[word]]
        found: dict[sp.Expr, None] = {}
        for name, function in self.atoms.items():
            if isinstance(function, AppliedUndef) and word.startswith(f"{name}_"):
                for variables in islice(_spellings(word[len(name) + 1 :], function.args, MAX_ORDER), 16):
                    found[function.diff(*variables)] = None
        return list(found)[:2]


def _spellings(subscript: str, coordinates: tuple[sp.Symbol, ...], budget: int) -> Iterator[tuple[sp.Symbol, ...]]:
    for coordinate in coordinates if budget else ():
        if subscript == coordinate.name:
            yield (coordinate,)
        elif subscript.startswith(coordinate.name):
            for rest in _spellings(subscript.removeprefix(coordinate.name), coordinates, budget - 1):
                yield (coordinate, *rest)
