"""What the library raises on purpose, and the checks of plain arguments that every layer shares."""

import math
from importlib import import_module
from numbers import Integral
from typing import Any


class ExtremalError(Exception):
    """Base of every error that the library raises on purpose."""


class ConvergenceError(ExtremalError):
    """An iteration failed. `result` holds how far it got: the report of a fit, or the last iterate of a solve."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class SizeLimitError(ExtremalError):
    """A count exceeds a fixed limit, the memory or the disk space."""


class DeltaWarning(UserWarning):
    """A functional derivative holds a Dirac delta, which values at points cannot show."""


class RangeWarning(UserWarning):
    """The range of a model's training data, and not the model, is what stopped a minimisation."""


class AmbiguityWarning(UserWarning):
    """Two different formulas fit the data equally well."""


def optional(module: str, extra: str) -> Any:
    """A module that only an extra installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ExtremalError(
            f"Cannot import {module}. Install the extra extremal[{extra}]: in a checkout, pip install '.[{extra}]'"
        ) from error


def whole_number(name: str, value: Any, minimum: int = 1, maximum: float = math.inf) -> int:
    """Return the argument `name` as an int, or refuse it."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ExtremalError(f"{name} must be a whole number, {minimum} or more; got {value!r}.")
    if int(value) > maximum:
        raise SizeLimitError(f"{name}={value} exceeds the limit of {maximum:,}.")
    return int(value)


def real_number(name: str, value: Any, minimum: float = -math.inf) -> float:
    """Return the argument `name` as a finite float, or refuse it. SymPy numbers such as `pi` count."""
    try:
        number = math.nan if isinstance(value, str) else float(value)
    except (TypeError, ValueError, RuntimeError):
        number = math.nan
    if not math.isfinite(number) or number < minimum:
        bound = f", {minimum:g} or more" if math.isfinite(minimum) else ""
        raise ExtremalError(f"{name} must be a finite real number{bound}; got {value!r}.")
    return number


def require(name: str, value: Any, kind: type | tuple[type, ...], expected: str) -> None:
    """Refuse the argument `name` unless it is an instance of `kind`, which `expected` describes."""
    if not isinstance(value, kind):
        arrived = f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
        raise ExtremalError(f"{name} must be {expected}; got {arrived}.")
