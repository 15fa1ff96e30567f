"""Data that is too large to tabulate at once."""

from typing import Any

import torch
from torch import Tensor

from extremal.data import WINDOW_NUMBERS, Dataset, Samples
from extremal.errors import ExtremalError
from extremal.fields import Jet
from extremal.functionals import Functional, PointwiseFunctional
from extremal.training.labels import check_pair

_EXTREMES = 4


def is_large(data: Any) -> bool:
    """An operator tabulates nothing, so its data counts only while it lies in a file."""
    if not isinstance(data, Samples) or (data.in_memory and not isinstance(data, Dataset)):
        return False
    return len(data) > 1 and len(data) * data.numbers > 2 * WINDOW_NUMBERS


def stand_in(model: Any, data: Any) -> Any:
    """What stands for the data in memory: a random selection, and the functions with the most extreme features."""
    if not is_large(data):
        return data.read() if isinstance(data, Samples) else data
    count = max(2, WINDOW_NUMBERS // data.numbers)
    chosen = torch.randperm(len(data), generator=torch.Generator().manual_seed(0))[:count]
    if isinstance(model, Functional) and isinstance(data, Dataset):
        chosen = torch.cat([chosen, _extremes(model, data)[:count]])
    return data.select(chosen.unique()).read()


@torch.no_grad()
def _extremes(model: Functional, data: Dataset) -> Tensor:
    """One pass, which also checks every label."""
    features = model.features if isinstance(model, PointwiseFunctional) else model.signature.features(0)
    best, places, start = torch.zeros(2 * len(features), 0), torch.zeros(2 * len(features), 0, dtype=torch.long), 0
    for piece in data.pieces():
        try:
            check_pair(model, piece)
        except ExtremalError as error:
            raise ExtremalError(f"Counting from function {start}: {error}" if start else str(error)) from None
        for chunk in piece.chunks():
            jet = Jet(chunk.arguments, model.dtype, model.device)
            ends = [jet[feature].expand(jet.shape).aminmax(dim=1) for feature in features]
            scores = torch.cat([best, torch.stack([side for low, high in ends for side in (-low, high)]).cpu()], 1)
            numbers = torch.cat([places, torch.arange(start, start := start + len(chunk)).expand(len(places), -1)], 1)
            best, order = scores.topk(min(_EXTREMES, scores.shape[1]))
            places = numbers.gather(1, order)
    return places.T.flatten()
