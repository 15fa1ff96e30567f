"""Whether sampled functions give the derivatives that a loss reads."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor

from extremal.data import Dataset, known_entries
from extremal.errors import ExtremalError
from extremal.fields import MOST_UNCERTAIN
from extremal.signature import Feature

_WORTH_A_NOTE = 1e-3
_OUTLYING = 3


def reliable(data: Dataset, features: Sequence[Feature]) -> tuple[Dataset, list[str]]:
    """The data, with the FD masked where the samples are poor, and notes for a report. If all are poor, it raises.

    Next to a wall a derivative is one-sided, and its error may be ten times that elsewhere. It would bias a fit.
    """
    parts, masked, squares = [], 0.0, torch.zeros(len(features), dtype=torch.float64)
    for part in data.parts:
        errors, shares = torch.stack([_errors(part, feature) for feature in features]), part.domain.shares
        poor = (errors > (_OUTLYING * errors.median(1, keepdim=True).values).clamp_min(MOST_UNCERTAIN)).any(0)
        if poor.any() and part.derivative is not None and shares[poor].sum() < 0.3:
            part, masked = copy.copy(part), masked + len(part) * float(shares[poor].sum()) / len(data)
            known = known_entries(part, "derivative") & ~poor[:, None].to(part.derivative.device)
            part.mask, part.derivative = part.mask | {"derivative": known}, part.derivative.where(known, 0)
            shares = shares * ~poor
        squares += errors.square() @ shares * (len(part) / len(data))
        parts.append(part)
    if (error := float(squares.max().sqrt())) < _WORTH_A_NOTE and not masked:
        return data, []
    note = f"The samples give {data.signature.describe(features[int(squares.argmax())])} only to about {error:.1%}"
    if error > MOST_UNCERTAIN:
        raise ExtremalError(
            f"{note}: they are too coarse or too noisy for it. An FD reads derivatives to twice the model's order. "
            "Pass smooth=True or derivatives to ex.Sampled, take more points, or lower the order. If the samples are "
            "periodic, leave out the right end."
        )
    return sum(parts[1:], parts[0]), [note + f", and the FD was left out on {masked:.1%} of the domain" * bool(masked)]


def _errors(part: Dataset, feature: Feature) -> Tensor:
    if feature.name in part.signature.fields:
        return part.f.errors(part.domain, feature.orders)[:, part.signature.fields.index(feature.name)]
    if feature.name in part.given:
        return part.given[feature.name].errors(part.domain, feature.orders)[:, 0]
    return torch.zeros_like(part.domain.weights)
