"""The order of an array's axes."""

import re
from collections.abc import Sequence

import numpy as np

from extremal.errors import ExtremalError

AXIS_RANKS = {"batch": 0, "t": 1, "points": 2, "x": 3, "y": 4, "z": 5, "fields": 6, "dim": 6}
_TRAILING_AXES = {"fields", "dim"}
"""MATLAB drops a last axis of length one, so these may be absent from a stored array."""


def parse_axes(axes: str | Sequence[str]) -> list[str]:
    names = re.findall(r"[^\s,]+", axes) if isinstance(axes, str) else list(map(str, axes))
    if not AXIS_RANKS.keys() >= set(names) or len(set(names)) < len(names):
        raise ExtremalError(f"The axes must be different names among {', '.join(AXIS_RANKS)}; got {', '.join(names)}")
    return names


def arrange_axes(name: str, array: np.ndarray, axes: Sequence[str] | None) -> np.ndarray:
    """Transpose an array whose axes have these names into the library's order. Without names, flatten a vector."""
    if axes is None:
        return array.reshape(-1) if array.squeeze().ndim <= 1 else array
    shape = list(array.shape)
    while len(shape) > len(axes) and 1 in shape:
        last_unit_axis = len(shape) - 1 - shape[::-1].index(1)
        del shape[last_unit_axis]
    if len(shape) > len(axes) or set(axes[len(shape) :]) - _TRAILING_AXES:
        raise ExtremalError(f"{name} has the shape {array.shape}, which the axes {', '.join(axes)} do not fit")
    array = array.reshape(shape + [1] * (len(axes) - len(shape)))
    return array.transpose(sorted(range(len(axes)), key=lambda axis: AXIS_RANKS[axes[axis]]))
