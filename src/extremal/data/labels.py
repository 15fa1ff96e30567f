"""Users' labels and masks, checked and in one layout."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from extremal.domains import Domain, as_real
from extremal.errors import ExtremalError
from extremal.fields import Arguments

LABELS = ("integrand", "value", "derivative")


def read_labels(
    arrays: Mapping[str, Any], mask: Any, arguments: Arguments
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The labels, which are zero where they are not known, and the masks of those that have one."""
    arrays = {name: array for name, array in arrays.items() if array is not None}
    if not isinstance(mask, Mapping):
        mask = {} if mask is None else dict.fromkeys([name for name in arrays if name != "value"] or ["value"], mask)
    for name in mask.keys() - arrays.keys():
        raise ExtremalError(f"There is a mask for {name!r}, but no such label. The labels are {', '.join(LABELS)}.")
    labels, masks, domain = {}, {}, arguments.domain
    for name, array in arrays.items():
        shapes = _shapes(name, arguments)
        if isinstance(array, list | tuple) and any(map(np.ma.isMaskedArray, array)):
            array = np.ma.array(array)
        label = _shaped(f"The {name} label", array, shapes)
        if np.ma.is_masked(array):
            masks[name] = torch.from_numpy(~np.ma.getmaskarray(array).reshape(label.shape)).to(label.device)
        if name in mask:
            masks[name] = _mask(name, mask[name], shapes, domain).to(label.device).expand_as(label) & masks.get(
                name, True
            )
        labels[name] = label.where(masks[name], 0) if name in masks else label
        require_known(name, labels[name], domain)
    return labels, masks


def require_known(name: str, label: Tensor, domain: Domain) -> None:
    remedy = "Repair them, or pass a mask that is False there."
    if name != "value":
        domain.require_finite(f"The {name} label", label, remedy)
    elif len(bad := (~label.isfinite()).nonzero()):
        raise ExtremalError(
            f"The value label holds NaN or infinity in {len(bad)} places, the first in sample {int(bad[0])}. {remedy}"
        )


def _shapes(name: str, arguments: Arguments) -> list[tuple[int, ...]]:
    """Those that a label may have, with its own first."""
    batch, fields = len(arguments), len(arguments.signature.fields) if name == "derivative" else 1
    if name == "value":
        return [(batch,), (batch, 1)]
    scalar = [(batch, len(arguments.domain)), (batch, *arguments.domain.shape)]
    vector = [(*shape, fields) for shape in scalar]
    return scalar + vector if name == "integrand" else vector + scalar * (fields == 1)


def _shaped(name: str, array: Any, shapes: list[tuple[int, ...]]) -> Tensor:
    values = as_real(name, array).detach()
    if values.shape not in shapes:
        raise ExtremalError(
            f"{name} has shape {tuple(values.shape)}, but these functions and this domain need {shapes[0]}. "
            "The axes are the functions, then the points, then the fields."
        )
    return values.reshape(shapes[0])


def _mask(name: str, array: Any, shapes: list[tuple[int, ...]], domain: Domain) -> Tensor:
    """One over the points may serve all functions or all fields, and one over the functions all points."""
    mask, batch = as_real(f"The mask of {name}", array), shapes[0][0]
    if not ((mask == 0) | (mask == 1)).all():
        raise ExtremalError(f"The mask of {name} must hold True where the label is known, and False elsewhere.")
    layouts = {(len(domain),), domain.shape}
    if name != "value" and mask.shape == (batch,) == (len(domain),):
        raise ExtremalError(f"The mask of {name} could run over the functions or the points. Give it both axes.")
    if name != "value" and (mask.shape in layouts or (mask.shape[1:] in layouts and len(mask) == batch)):
        return mask.reshape(-1, len(domain), *[1] * (name == "derivative")).bool()
    if mask.shape == (batch,):
        return mask.reshape(-1, *[1] * (len(shapes[0]) - 1)).bool()
    return _shaped(f"The mask of {name}", mask, shapes).bool()
