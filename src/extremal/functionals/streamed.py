"""The features of a NIF as the streams that go into its MLP."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from extremal.functionals.invariants import evaluate
from extremal.networks import Streams, Unit, series_of
from extremal.signature import Feature, Orders

if TYPE_CHECKING:
    from extremal.functionals.nif import NIF


def streams_of(model: "NIF", jet: Mapping[Feature, Tensor], derivative: bool) -> Streams:
    """`jet` holds a vector for each feature. Without `derivative`, the streams give the integrand alone."""
    rules, scaling = series_of(model.signature.dim, max(model.orders.values()) * derivative), model.input_scaling
    rows, factorials, seeds = _layout(model.features, model.channels if derivative else (), rules.indices)
    taylor = [torch.stack([jet[feature] for feature in row], -1) for row in rows]
    taylor = [each / n if n > 1 else each for each, n in zip(taylor, factorials, strict=True)]
    euler = list(torch.from_numpy(seeds).to(taylor[0]).unbind())
    if model.symmetry not in (None, "translation"):
        taylor, euler = _invariants(model, rules, taylor, euler)
    taylor[0], scale = taylor[0] - scaling.shift, scaling.scale
    fields = list(zip(*((each / scale).unbind() for each in euler), strict=True))
    return Streams(model.network, rules, [each / scale for each in taylor], fields)


def _invariants(model: "NIF", rules: Any, taylor: list[Tensor], euler: list[Tensor]) -> tuple[list[Tensor], ...]:
    """From streams with a column for each feature to those with one for each of the model's polynomials."""
    euler = [each.expand(-1, *taylor[0].shape) for each in euler]
    columns = (slice(n, n + 1) for n in range(len(model.features)))
    features = [Unit(rules, [each[..., c] for each in taylor], [each[..., c] for each in euler]) for c in columns]
    units, streams = evaluate(model.polynomials, features), range(len(taylor))
    return (
        [torch.cat([unit.taylor[n] for unit in units], -1) for n in streams],
        [torch.cat([unit.euler[n] for unit in units], -1) for n in streams],
    )


@lru_cache(maxsize=64)
def _layout(
    features: tuple[Feature, ...], channels: tuple[Feature, ...], indices: tuple[Orders, ...]
) -> tuple[list[list[Feature]], list[int], np.ndarray]:
    """For each multi-index: the features of its `taylor` stream, its factorial, and its `euler` stream."""
    factorials = [math.prod(map(math.factorial, orders)) for orders in indices]
    seeds = np.zeros((len(indices), len(channels), 1, len(features)))
    for column, feature in enumerate(features):
        if feature.function in channels:
            stream = indices.index(feature.orders)
            seeds[stream, channels.index(feature.function), 0, column] = (-1) ** feature.order * factorials[stream]
    return [[feature.differentiated(orders) for feature in features] for orders in indices], factorials, seeds
