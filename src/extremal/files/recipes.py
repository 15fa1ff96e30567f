"""Objects as JSON plus named tensors.

A recipe is the arguments that build an object again. Reading one calls only the constructors of `storable` classes, and
expressions go through the text form, so nothing in a file is ever executed.
"""

import copy
import dataclasses
import hashlib
import inspect
import itertools
import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import sympy as sp
import torch
from sympy.core.function import AppliedUndef
from torch import Tensor, nn

from extremal.errors import ExtremalError
from extremal.signature import Signature
from extremal.symbolic.text import parse, to_text

VERSION = 1

_CLASSES: dict[str, Any] = {}
ACTIVATIONS = {each.__name__: each for each in (nn.SiLU, nn.GELU, nn.Tanh, nn.Sigmoid, nn.Softplus, nn.Mish)}
_DTYPES = {str(each): each for each in (torch.float64, torch.float32, torch.float16, torch.bfloat16)}
_LARGEST_COUNT = 10**7


def storable[C: type](cls: C) -> C:
    """Lets a class into files. It is a dataclass or has `recipe()`, and may have a `from_recipe` to match.

    Its name and its recipe's keys are then part of the format.
    """
    _CLASSES[cls.__name__.lstrip("_")] = cls
    return cls


storable(Signature)


class Recorded:
    """Its recipe is the arguments that it was built with."""

    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **options: Any) -> Any:
        instance = super().__new__(cls)
        instance.__dict__["_arguments"] = tuple(map(_own, args)), {key: _own(each) for key, each in options.items()}
        return instance

    def recipe(self) -> dict[str, Any]:
        """With the defaults, which a later release may change, and with any number that has been set since."""
        bound = inspect.signature(self.__init__).bind(*self._arguments[0], **self._arguments[1])  # type: ignore[misc]
        bound.apply_defaults()
        return bound.arguments | {k: v for k, v in vars(self).items() if k in bound.arguments and type(v) is float}


def _own(argument: Any) -> Any:
    """The caller may go on to change a list or an array."""
    if isinstance(argument, Tensor):
        return argument.detach().clone()
    return copy.deepcopy(argument) if isinstance(argument, list | np.ndarray) else argument


def digest(*objects: Any) -> str:
    """The same only for equal recipes and tensors. What has no recipe goes by its `repr`."""
    total = hashlib.sha256()
    for each in objects:
        writer = Writer()
        try:
            total.update(json.dumps(writer(each)).encode())
        except ExtremalError:
            total.update(repr(each).encode())
        for tensor in writer.tensors.values():
            total.update(tensor.contiguous().flatten().view(torch.uint8).numpy().data)
    return total.hexdigest()


class Writer:
    """Turns objects into JSON, and gathers their `tensors`. `names` may name some of those, by their `id`."""

    def __init__(self, names: Mapping[int, str] | None = None) -> None:
        self.tensors: dict[str, Tensor] = {}
        self._numbers = itertools.count(1)
        self._names, self._seen = dict(names or {}), dict[int, tuple[int, Any]]()

    def __call__(self, value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list | tuple | range):
            return [self(each) for each in value]
        if isinstance(value, Mapping):
            if all(isinstance(key, str) for key in value):
                return {"dict": {key: self(each) for key, each in value.items()}}
            return {"pairs": self(list(value.items()))}
        if isinstance(value, Tensor | np.ndarray):
            name = self._names.setdefault(id(value), f"arrays/{len(self.tensors)}")
            self._seen[id(value)] = 0, value  # so that its id stays its own
            self.tensors[name] = value.detach().cpu() if isinstance(value, Tensor) else torch.tensor(value.copy())
            return {"tensor" if isinstance(value, Tensor) else "array": name}
        if isinstance(value, sp.Expr):
            return _write_expression(value)
        if isinstance(value, torch.dtype):
            return {"dtype": str(value)}
        if any(value is each for each in ACTIVATIONS.values()):
            return {"activation": value.__name__}
        return self._object(value)

    def _object(self, value: Any) -> Any:
        name = type(value).__name__.lstrip("_")
        if id(value) in self._seen:
            return {"same": self._seen[id(value)][0]}
        self._seen[id(value)] = (number := next(self._numbers)), value
        if _CLASSES.get(name) is not type(value):
            if not isinstance(value, nn.Module) and not inspect.isroutine(value) and not isinstance(value, type):
                raise ExtremalError(f"A {type(value).__name__} has no stored form")
            return {"own": getattr(value, "__qualname__", name).partition(".")[0], "id": number}
        if hasattr(value, "recipe"):
            recipe = value.recipe()
        else:
            recipe = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"class": name, "id": number, "options": {key: self(each) for key, each in recipe.items()}}


class Reader:
    """The reverse. `tensor` fetches one by name, and `own` stands for a module of the user's."""

    def __init__(self, tensor: Callable[[str], Tensor], own: nn.Module | None = None) -> None:
        self._tensor, self._own, self.objects = tensor, own, dict[int, Any]()

    def __call__(self, node: Any) -> Any:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case list():
                return tuple(map(self, node))
            case {"float": text}:
                return float(text)
            case {"dict": entries}:
                return {key: self(each) for key, each in entries.items()}
            case {"pairs": pairs}:
                return dict(self(pairs))
            case {"tensor": name}:
                return self._tensor(name)
            case {"array": name}:
                return self._tensor(name).numpy()
            case {"expression": _}:
                return _read_expression(node)
            case {"dtype": name}:
                return _DTYPES[name]
            case {"activation": name}:
                return ACTIVATIONS[name]
            case {"same": number} | {"id": number} if number in self.objects:
                return self.objects[number]
            case {"own": name, "id": number}:
                if type(self._own).__name__.lstrip("_") != name:
                    raise ExtremalError(
                        f"It holds your own {name}, whose code a file does not keep. Build the model as it was, and "
                        "pass it as ex.load(path, into=model)"
                    )
                self.objects[number], self._own = self._own, None
                return self.objects[number]
            case {"class": name, "id": number, "options": options}:
                self.objects[number] = self._object(name, options)
                return self.objects[number]
        raise ExtremalError(f"Its recipe holds {str(node)[:60]}, which has no meaning")

    def _object(self, name: str, options: dict[str, Any]) -> Any:
        if name not in _CLASSES:
            raise ExtremalError(f"It holds the unknown class {str(name)[:60]!r}. A newer extremal may know it")
        for key, value in options.items():
            if any(type(n) is int and n > _LARGEST_COUNT for n in (value if isinstance(value, list) else [value])):
                raise ExtremalError(f"It asks for an absurd size: {key} of {name} is {str(value)[:60]}")
        cls = _CLASSES[name]
        return getattr(cls, "from_recipe", cls)(**{key: self(each) for key, each in options.items()})


def check_header(header: Mapping[str, Any]) -> None:
    if str(header.get("format")) != "extremal":
        raise ExtremalError("It was not written by extremal. For arrays of your own, use ex.read_array")
    if int(header["version"]) > VERSION:
        raise ExtremalError(
            f"It has format version {header['version']}, and this release reads {VERSION}. Upgrade extremal"
        )


def _write_expression(expression: sp.Expr) -> dict[str, Any]:
    """A function that is applied to anything but symbols is a network."""
    applied = expression.atoms(AppliedUndef)
    networks = sorted({each.name for each in applied if not all(argument.is_Symbol for argument in each.args)})
    functions = [each for each in sp.ordered(applied) if each.name not in networks]
    node = {
        "expression": to_text(expression, map(sp.Function, networks)),
        "symbols": {s.name: dict(s._assumptions_orig) for s in sp.ordered(expression.free_symbols)},
        "functions": {f.name: [[a.name for a in f.args], dict(f.func._kwargs)] for f in functions},
        "networks": networks,
    }
    _read_expression(node)  # what would not load again must not pass for saved
    return node


def _read_expression(node: dict[str, Any]) -> sp.Expr:
    def facts(assumptions: dict[str, Any]) -> dict[str, bool]:
        return {key: bool(value) for key, value in assumptions.items() if hasattr(sp.Symbol, f"is_{key}")}

    symbols = {name: sp.Symbol(name, **facts(assumptions)) for name, assumptions in node["symbols"].items()}
    functions = [
        sp.Function(name, **facts(assumptions))(*(symbols[argument] for argument in arguments))
        for name, (arguments, assumptions) in node["functions"].items()
    ]
    return parse(node["expression"], [*symbols.values(), *functions, *map(sp.Function, node["networks"])])
