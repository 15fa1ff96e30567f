"""The model that a command line names, for some data."""

from collections.abc import Sequence
from typing import Any

import extremal as ex
from extremal.cli import words
from extremal.errors import ExtremalError
from extremal.functionals import require_functional
from extremal.symbolic.text import declare


def read(word: str, params: Sequence[str], data: Any, trainable: bool = False) -> Any:
    """A saved model, or a formula in the data's names."""
    if words.is_file(word) and not params:
        return ex.load(word)
    if not isinstance(data, ex.Dataset):
        raise ExtremalError("This data is for an operator, which cannot be a formula.")
    names = data.signature
    return words.functional(word, names.fields, names.coordinates, names.dim, names.given, params, trainable=trainable)


def build(model: str | None, formula: str | None, params: Sequence[str], data: Any) -> Any:
    if params and not formula:
        raise ExtremalError("--param belongs to a --formula.")
    if formula:
        known = read(formula, params, data, True)
        if model:
            require_functional("With a --formula, the --model", other := build(model, None, (), data))
            return known + other
        return known
    if model and words.is_file(model):
        return ex.load(model)
    if isinstance(data, ex.Dataset):
        return words.call(model or "NIF", {"NIF": ex.NIF}, declare(data.signature.coordinates), data.signature)
    first, operators = data[:1].read(), {name: getattr(ex.operators, name) for name in words.OPERATORS}
    sizes = first.sensors.dim, first.u.shape[2], first.v.shape[2]
    return words.call(
        model or "FNO", operators, (), *sizes, sensors=first.x, queries=first.y, out_dim=first.queries.dim
    )
