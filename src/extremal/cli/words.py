"""From the words of a command line to the library's objects. No text is executed."""

import ast
import inspect
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import sympy as sp

import extremal as ex
from extremal.errors import ExtremalError, real_number
from extremal.symbolic.text import declare, parse

FAMILIES = ("Polynomials", "Sinusoids", "Chebyshev", "Fourier", "GaussianRandomField", "Bumps")
OPERATORS = ("FNO", "DeepONet", "MIONet", "PODDeepONet", "BelNet", "GNO", "DenseNO", "LowRankNO")
_METHODS = ("shifted", "scaled", "positive", "normalized", "with_boundary")
_LONGEST = 2000


def pair(text: str, mark: str, example: str) -> tuple[str, str]:
    left, found, right = text.partition(mark)
    if not (found and left.strip()):
        raise ExtremalError(f"Cannot read {text!r}. Write it as in {example!r}.")
    return left.strip(), right.strip()


def assignments(texts: Iterable[str], example: str) -> dict[str, str]:
    pairs = [pair(text, "=", example) for text in texts]
    if len(dict(pairs)) < len(pairs):
        raise ExtremalError(f"A name is set twice in {', '.join(texts)}.")
    return dict(pairs)


def number(text: str) -> float:
    """Such as `1e-3` or `2*pi`."""
    return real_number(repr(text), parse(text, []))


def parameters(texts: Iterable[str]) -> dict[str, float]:
    return {name: number(value) for name, value in assignments(texts, "k=2.5").items()}


def is_file(word: str) -> bool:
    """Or else it is a formula. No formula ends as the name of a file does."""
    return bool(re.search(r"\.(safetensors|h5|hdf5|npz|mat)$", word)) or (
        len(word) < 250 and Path(word).is_file() and "." in word
    )


def functional(
    word: str, fields: Any, coordinates: Any, dim: int, given: Iterable[str], params: Sequence[str], **more: Any
) -> Any:
    if not is_file(word):
        axes = coordinates or (list("xyz"[:dim]) if dim <= 3 else [f"x{n}" for n in range(dim)])
        return ex.SymbolicFunctional.from_text(
            word, fields, coordinates=axes, given=list(given), params=parameters(params), **more
        )
    if not isinstance(J := ex.load(word), ex.Functional):
        raise ExtremalError(f"{word} holds a {type(J).__name__}, and not a functional.")
    if params:
        if not isinstance(J, ex.SymbolicFunctional):
            raise ExtremalError(f"The model in {word} is not a formula, so it has no --param to set.")
        J.params.update(parameters(params))
    return J


def domain(sides: Sequence[str], points: str | None, rule: Any, periodic: bool) -> Any:
    """From `a:b` for each axis, or the name of a mesh's file."""
    if len(sides) == 1 and ":" not in sides[0] and Path(sides[0]).suffix:
        return ex.Mesh(sides[0])
    bounds: Any = [tuple(map(number, pair(side, ":", "0:2*pi"))) for side in sides]
    if points is not None and not re.fullmatch(r"\d+([x,] ?\d+)*", points):
        raise ExtremalError(f"Cannot read --points {points!r}. Write 64, or 32x48.")
    counts = None if points is None else [int(n) for n in re.findall(r"\d+", points)]
    return ex.Box(bounds, counts[0] if counts and len(counts) == 1 else counts, rule=rule, periodic=periodic)


def function(text: str, signature: Any, families: bool = False) -> Any:
    """An expression in the coordinates, or a family."""
    if families and re.match(r"\w*", text)[0] in FAMILIES:  # type: ignore[index]
        return family(text, signature)
    return parse(text, declare(signature.coordinates))


def family(text: str, signature: Any) -> Any:
    return call(text, {name: getattr(ex, name) for name in FAMILIES}, declare(signature.coordinates))


def call(text: str, known: Mapping[str, Any], axes: Sequence[Any], *first: Any, **defaults: Any) -> Any:
    """One of `known`, called as in `Chebyshev(8, scale=2).positive()`. Arguments are literals or formulas."""
    try:
        tree = ast.parse(text.strip()[:_LONGEST], mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ExtremalError(f"Cannot read {text[:80]!r}. Check its brackets and commas.") from None

    def value(node: ast.expr) -> Any:
        if isinstance(node, ast.List | ast.Tuple):
            return [value(each) for each in node.elts]
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "learned_kernel":
            return apply(ex.learned_kernel, node, (), {})
        return parse(ast.get_source_segment(text.strip(), node) or "", axes)

    def apply(target: Any, node: ast.expr, before: Sequence[Any], extra: Mapping[str, Any]) -> Any:
        arguments = [*before, *map(value, getattr(node, "args", ()))]
        options = {name: each for name, each in extra.items() if name in inspect.signature(target).parameters}
        options |= {str(word.arg): value(word.value) for word in getattr(node, "keywords", ())}
        try:
            inspect.signature(target).bind(*arguments, **options)
        except TypeError as error:
            raise ExtremalError(f"Cannot read {text[:80]!r}: {error}.") from None
        return target(*arguments, **options)

    def build(node: ast.expr) -> Any:
        match node:
            case ast.Name(id=name) | ast.Call(func=ast.Name(id=name)) if name in known:
                return apply(known[name], node, first, defaults)
            case ast.Call(func=ast.Attribute(value=inner, attr=name)) if name in _METHODS and not first:
                return apply(getattr(build(inner), name), node, (), {})
        raise ExtremalError(f"Cannot read {text[:80]!r}. Expected one of {', '.join(known)}, with its arguments.")

    return build(tree)


def boundary(texts: Iterable[str], J: Any) -> dict[Any, Any]:
    """From `place: u=0; u'=1`, or `place: value`."""
    axes = declare(J.signature.coordinates)
    fields, found = declare(J.signature.fields, axes), dict[Any, Any]()
    names = [*fields, *getattr(J, "params", ())]
    for text in texts:
        where, conditions = pair(text, ":", "0: u=1; u'=0")
        place: Any = where
        if "=" in where:
            place = sp.Eq(*(parse(side, axes) for side in pair(where, "=", "x=0")))
        elif len(axes) == 1 and re.match(r"[-+.\d]|pi\b", where):
            place = number(where)
        for condition in conditions.split(";"):
            key, _, value = condition.rpartition("=")
            targets = [parse(key, fields)] if key else fields
            if found.setdefault(place, {}).keys() & set(targets):
                raise ExtremalError(f"--boundary sets a condition at {where} twice.")
            found[place].update(dict.fromkeys(targets, parse(value, names)))
    return found


def constraints(texts: Iterable[str], J: Any) -> list[tuple[Any, float]]:
    """From `integrand = total`."""
    names, found = J.signature, []
    for text in texts:
        integrand, _, total = text.rpartition("=")
        if not integrand:
            raise ExtremalError(f"Cannot read {text!r}. Write it as in 'u^2 = 1'.")
        options = {"coordinates": names.coordinates, "given": names.given, "params": dict(getattr(J, "params", {}))}
        found.append((ex.SymbolicFunctional.from_text(integrand, names.fields, **options), number(total)))
    return found


def bounds(texts: Iterable[str], J: Any) -> dict[Any, Any]:
    """From `u=low:high`, where either may be left out."""
    fields, found = declare(J.signature.fields, declare(J.signature.coordinates)), {}
    for key, ends in assignments(texts, "u=0:1").items():
        if ends.count(":") != 1:
            raise ExtremalError(f"Cannot read the bounds {ends!r}. Write them as in 'u=0:1' or 'u=0:'.")
        found[parse(key, fields)] = tuple(
            function(end, J.signature) if end.strip() else None for end in ends.split(":")
        )
    return found
