"""From text to SymPy, through Python's `ast` and an allow-list.

Every name and number is swapped for a placeholder first. So Python's parser sees only operators and brackets, and a
name such as `lambda` is as good as any other.
"""

import ast
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from extremal.errors import ExtremalError, require
from extremal.symbolic.expressions import name_of
from extremal.symbolic.kernels import MOST_TERMS, FourierSymbol
from extremal.symbolic.smooth import SphericalBessel
from extremal.symbolic.text import limits
from extremal.symbolic.text.names import CONSTANTS, FUNCTIONS, KEYWORDS, SPECIAL, WORD, Names, declare

_TOKEN = re.compile(
    rf"(?P<word>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?:math\.)?{WORD}|`[^`]+`)"
    r"|(?P<operator>\*\*|[<>=!]=|[-+*/^(),<>'])|(?P<other>\S)"
)
# What word processors and PDFs make of primes, minus signs and products, and the mark that opens some text files.
_TYPOGRAPHY = str.maketrans(
    {"\u2032": "'", "\u2019": "'", "\u2033": "''", "\u2212": "-", "\u00b7": "*", "\u00d7": "*", "\ufeff": " "}
    | {"\u2013": "-"}
)
_SUPERSCRIPTS = re.compile("[\u207b\u2070\u00b9\u00b2\u00b3\u2074-\u2079]+")
_OPERATORS = {"^": "**", "'": ".prime"}
_RELATIONS = {ast.Lt: sp.Lt, ast.LtE: sp.Le, ast.Gt: sp.Gt, ast.GtE: sp.Ge, ast.Eq: sp.Eq, ast.NotEq: sp.Ne}


def parse(text: str, declared: Iterable[sp.Expr]) -> sp.Expr:
    """The expression that a text stands for, in the `declared` symbols and functions, such as `[u, s, k]`."""
    require("text", text, str, "a string")
    if len(text) > limits.MAX_CHARACTERS:
        raise ExtremalError(f"The text has {len(text):,} characters, and may have {limits.MAX_CHARACTERS:,} at most.")
    reader = _Reader(Names(declared))
    try:
        return reader.expression(reader.tree(text), 0)
    except (RecursionError, MemoryError):
        cause = "It is nested too deeply, or has too many terms."
    except SyntaxError:
        cause = "Check the brackets, and that an operator stands between any two terms, as in 2*u."
    except Exception as error:  # ours, or SymPy's refusal of a function's arguments, which can be of any class
        cause = str(error).strip()
    raise ExtremalError(f"Cannot read {text if len(text) <= 80 else text[:77] + '...'!r}. {cause}")


def read_integrand(
    text: str, fields: Any, coordinates: Any, given: Any, params: Any, networks: Iterable[str] = ()
) -> tuple[sp.Expr, tuple[sp.Expr, ...], tuple[sp.Expr, ...]]:
    """An integrand, its fields and its given functions, from a text and their names."""
    axes = declare(coordinates)
    varied, known, params = declare(fields, axes), declare(given, axes), {} if params is None else params
    require("params", params, Mapping, "a dict from names to numbers")
    constants = [key if isinstance(key, sp.Symbol) else sp.Symbol(name_of(key)) for key in params]
    return parse(text, [*varied, *known, *constants, *map(sp.Function, networks)]), varied, known


class _Reader:
    def __init__(self, names: Names) -> None:
        self.names = names
        self.words: dict[str, str] = {}

    def tree(self, text: str) -> ast.expr:
        pieces: list[str] = []
        text = _SUPERSCRIPTS.sub(lambda run: f"^{unicodedata.normalize('NFKC', run[0])} ", text)
        for token in _TOKEN.finditer(text.translate(_TYPOGRAPHY)):
            if token["other"]:
                raise ExtremalError(f"The character {token[0]!r} has no meaning here.")
            if token["word"] and token[0] not in KEYWORDS:
                pieces.append(f"word{len(pieces)}")
                self.words[pieces[-1]] = token[0]
            else:
                pieces.append(_OPERATORS.get(token[0], token[0]))
        return ast.parse(" ".join(pieces), mode="eval").body

    def expression(self, node: ast.expr, depth: int) -> sp.Expr:
        depth = _deeper(depth)
        match node:
            case ast.Name(id=placeholder):
                return self.word(self.words[placeholder])
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                result = sp.Add(*self.terms(node, depth))
            case ast.BinOp(op=ast.Mult() | ast.Div()) | ast.UnaryOp(op=ast.USub() | ast.UAdd()):
                result = sp.Mul(*self.factors(node, depth))
            case ast.BinOp(op=ast.Pow()):
                base, exponent = self.expression(node.left, depth), self.expression(node.right, depth)
                limits.check_exponent(exponent)
                if isinstance(base, sp.exp) or base is sp.E:
                    limits.check_call(sp.exp, [exponent * base.as_base_exp()[1]], False)
                result = base**exponent
            case ast.Attribute():
                if len(self.names.coordinates) != 1:
                    raise ExtremalError("A prime needs exactly one coordinate. Write u_x or diff(u, x).")
                if (primed := self.expression(node.value, depth)).is_number:
                    raise ExtremalError(f"It differentiates the constant {primed}. Use brackets, as in (u^2)'.")
                result = _derivative(primed, self.names.coordinates)
            case ast.Call(func=ast.Name() | ast.Attribute(), keywords=[]):
                result = self.call(node, depth)
            case ast.Call():
                raise ExtremalError("An operator is missing before a bracket, as in (1 + x)*(1 - x).")
            case _:
                raise ExtremalError("Expected a number or an expression. Conditions and commas belong in Piecewise.")
        limits.check_result(result)
        return result

    def terms(self, node: ast.expr, depth: int) -> Iterator[sp.Expr]:
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            negated = isinstance(node.op, ast.Sub)
            yield self.expression(ast.UnaryOp(ast.USub(), node.right) if negated else node.right, depth)
            node = node.left
        yield self.expression(node, depth)

    def factors(self, node: ast.expr, depth: int) -> Iterator[sp.Expr]:
        """All at once, since SymPy would multiply out the first two of `2*(x + 1)*u`."""
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Div):
            power = -1 if isinstance(node.op, ast.Div) else 1
            yield from (factor**power for factor in self.factors(node.right, _deeper(depth)))
            node = node.left
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
            yield sp.Integer(-1 if isinstance(node.op, ast.USub) else 1)
            yield from self.factors(node.operand, _deeper(depth))
        else:
            yield self.expression(node, depth)

    def word(self, word: str) -> sp.Expr:
        if word[0] in "0123456789.":
            if math.isinf(float(word)):
                raise ExtremalError("A number is too large for floating point.")
            return sp.Integer(int(word)) if word.isdigit() else sp.Float(float(word))
        readings = [] if word.startswith("math.") else self.names.readings(word.strip("`"))
        if len(readings) > 1:
            raise ExtremalError(f"{word} could be {readings[0]} or {readings[1]}. Write it with diff().")
        if readings or word.removeprefix("math.") in CONSTANTS:
            return readings[0] if readings else CONSTANTS[word.removeprefix("math.")]
        if word in FUNCTIONS:
            raise ExtremalError(f"{word} is a function, as in {word}(u)^2. To mean a parameter, declare it.")
        hint = {"e": " Euler's number is exp(1).", "\u03c0": " Write pi."}.get(word, "")
        raise ExtremalError(
            f"Unknown name {word}.{hint} Declared are: {', '.join(self.names.atoms) or 'none'}; with derivatives "
            f"such as u_x, to order {limits.MAX_ORDER}."
        )

    def call(self, node: ast.Call, depth: int) -> sp.Expr:
        word = self.words[node.func.id] if isinstance(node.func, ast.Name) else ""
        if not 0 < len(node.args) <= (most := 2 + 2 * MOST_TERMS if word == "LegendreKernel" else limits.MAX_ARGUMENTS):
            raise ExtremalError(f"A function takes from 1 to {most} arguments.")
        function = None if word in self.names.atoms else FUNCTIONS.get(word.removeprefix("math."))
        function = self.names.networks.get(word.strip("`"), function)
        if function is not None and function is FourierSymbol:
            return self.fourier_symbol(node.args, depth)
        if function is not None and function is sp.Piecewise:
            return sp.Piecewise(*(self.branch(pair, depth) for pair in node.args))
        if function is None and re.fullmatch(WORD, word) and not self.names.readings(word) and word not in CONSTANTS:
            raise ExtremalError(f"Unknown function {word}. Declare it as a field or a given function, or rewrite it.")
        arguments = [self.expression(argument, depth) for argument in node.args]
        if function is None:  # u(x) and u'(x), which spell out the coordinates
            applied = self.expression(node.func, depth)
            bare = applied.expr if isinstance(applied, sp.Derivative) else applied
            if not isinstance(bare, AppliedUndef) or tuple(arguments) != bare.args:
                builtin = f" The built-in function is math.{word}." if word in FUNCTIONS else ""
                raise ExtremalError(f"{applied} cannot be applied to {arguments}. For a product, write a *.{builtin}")
            return applied
        if function is sp.Derivative:
            return _derivative(arguments[0], self.variables(arguments[1:]))
        if function is sp.sqrt and len(arguments) > 1:
            raise ExtremalError("sqrt takes one argument. A decimal number is written with a point.")
        limits.check_call(function, arguments, function in SPECIAL.values())
        if function in (sp.Heaviside, sp.re, sp.im) and not arguments[0].is_number:
            return function(*arguments, evaluate=False)  # they would multiply out x^999, in search of an imaginary part
        if function in (sp.lowergamma, sp.uppergamma) and len(arguments) == 2 and not arguments[1].is_number:
            # At an integer order, SymPy expands them to a form that cancels near zero and overflows far from it.
            return function(*arguments, evaluate=not (arguments[0].is_Integer and arguments[0] > 0))
        return SphericalBessel.standard(*arguments) if function is sp.jn else function(*arguments)

    def fourier_symbol(self, arguments: list[ast.expr], depth: int) -> sp.Expr:
        """Its wave numbers need no declaring, and `I` within it is the imaginary unit."""
        if not all(isinstance(node, ast.Name) for node in arguments[1:]):
            raise ExtremalError("FourierSymbol takes an expression, then names: FourierSymbol(1/k^2, k).")
        waves, unit = (
            [sp.Symbol(self.words[n.id].strip("`")) for n in arguments[1:] if isinstance(n, ast.Name)],
            sp.Dummy(),
        )
        outer = self.names.atoms
        self.names.atoms = {"I": unit} | outer | {k.name: k for k in waves}
        expression, self.names.atoms = self.expression(arguments[0], depth), outer
        return FourierSymbol(expression.xreplace({unit: sp.I}), *waves)

    def variables(self, arguments: list[sp.Expr]) -> tuple[sp.Symbol, ...]:
        """`x, 2, y` as `x, x, y`."""
        variables: list[sp.Symbol] = []
        for before, argument in pairwise([sp.S.One, *arguments]):
            if argument.is_Symbol and argument in (self.names.coordinates or [argument]):
                variables.append(argument)
            elif before.is_Symbol and argument.is_Integer and argument > 0:
                variables += [before] * min(int(argument) - 1, limits.MAX_ORDER)
            else:
                raise ExtremalError(f"diff takes coordinates, each with an optional count; got {argument}.")
        if not variables:
            raise ExtremalError("diff needs a coordinate, as in diff(s*u, x).")
        return tuple(variables)

    def branch(self, node: ast.expr, depth: int) -> tuple[sp.Expr, Any]:
        if not (isinstance(node, ast.Tuple) and len(node.elts) == 2):
            raise ExtremalError("Piecewise takes pairs, as in Piecewise((0, u < 0), (u^2, True)).")
        return self.expression(node.elts[0], depth), self.condition(node.elts[1], depth)

    def condition(self, node: ast.expr, depth: int) -> Any:
        depth = _deeper(depth)
        match node:
            case ast.Constant(value=bool(truth)):
                return sp.true if truth else sp.false
            case ast.UnaryOp(op=ast.Not()):
                return sp.Not(self.condition(node.operand, depth))
            case ast.BoolOp() if len(node.values) <= limits.MAX_ARGUMENTS:
                join = sp.And if isinstance(node.op, ast.And) else sp.Or
                return join(*(self.condition(value, depth) for value in node.values))
            case ast.Compare() if len(node.ops) <= limits.MAX_ARGUMENTS:
                sides = [self.expression(side, depth) for side in (node.left, *node.comparators)]
                if any(side.has(sp.Piecewise) for side in sides):
                    raise ExtremalError("A condition cannot hold another Piecewise. Join conditions with and, or.")
                return sp.And(
                    *(_RELATIONS[type(op)](*pair) for op, pair in zip(node.ops, pairwise(sides), strict=True))
                )
        raise ExtremalError("Expected a condition, such as u < 1 or True.")


def _deeper(depth: int) -> int:
    if depth >= limits.MAX_DEPTH:
        raise ExtremalError(f"It is nested more than {limits.MAX_DEPTH} levels deep.")
    return depth + 1


def _derivative(expression: sp.Expr, variables: tuple[sp.Symbol, ...]) -> sp.Expr:
    limits.check_derivative(expression, len(variables))
    bare = isinstance(expression.expr if isinstance(expression, sp.Derivative) else expression, AppliedUndef)
    return expression.diff(*variables) if bare else sp.Derivative(expression, *variables)
