"""Users' arrays as tensors."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from extremal.errors import ExtremalError


def as_tensor(name: str, value: Any) -> Tensor:
    """A float64 tensor from a tensor, an array, a list or a number. Anything complex or not finite is refused."""
    require_finite(name, tensor := as_real(name, value))
    return tensor


def as_real(name: str, value: Any) -> Tensor:
    """The same, but it lets NaN pass. That is also what a masked entry becomes."""
    if not isinstance(value, Tensor):
        try:
            array: np.ma.MaskedArray = np.ma.array(
                value, dtype=complex if np.iscomplexobj(value) else float, order="C", copy=True
            )
            value = torch.from_numpy(np.asarray(array.filled(np.nan)))
        except (TypeError, ValueError) as error:
            raise ExtremalError(f"{name} must be an array of real numbers: {error}") from error
    if value.is_complex():
        raise ExtremalError(f"{name} is complex. Pass real numbers, such as its real and imaginary parts.")
    return value if value.dtype == torch.float64 else value.double()


def is_finite(values: Tensor) -> bool:
    return math.isfinite(values.sum().item()) or bool(values.isfinite().all())  # the sum is the quicker test


def require_finite(name: str, values: Tensor) -> None:
    if not is_finite(values):
        bad = (~values.isfinite()).nonzero()
        raise ExtremalError(
            f"{name} holds NaN or infinity in {len(bad)} of {values.numel()} places, the first at index "
            f"{bad[0].tolist()}. Repair or remove them."
        )
