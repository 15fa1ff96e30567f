"""A functional's labels: their sizes, and a model's version of them."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from extremal.data import Dataset, known_entries, require_dataset, require_known
from extremal.errors import ExtremalError
from extremal.functionals import Functional, require_functional


def predict(model: Functional, data: Dataset, names: Iterable[str]) -> dict[str, Tensor]:
    """The model's version of the named labels, on one domain."""
    methods: dict[str, Callable[..., Tensor]] = {
        "integrand": model.integrand,
        "value": model,
        "derivative": model.derivative,
    }
    return {name: methods[name](data.f, data.domain, data.given) for name in names}


def weighed(name: str, values: Tensor, data: Dataset) -> Tensor:
    """What counts of a label or its error, so that the squares sum to its mean square for each function.

    This is linear, and the values may have further axes in front.
    """
    known = data.mask[name].to(values.device) if name in data.mask else None
    values = values if known is None else values.where(known, 0)
    if name == "value":
        return values
    shares = data.domain.shares.to(values)[(..., None) if name == "derivative" else ...]
    shares = shares if known is None else shares * known
    if name == "derivative" and data.up_to_constant:
        values = values - (values * shares).sum(-2, keepdim=True) / shares.sum(-2, keepdim=True).clamp_min(1e-30)
    return values * shares.sqrt()


def label_names(data: Dataset) -> list[str]:
    """The labels of which any entry is known."""
    return [name for name in data.parts[0].labels if any(known_entries(part, name).any() for part in data.parts)]


def label_sizes(data: Dataset) -> dict[str, float]:
    """The root mean square of each label, which its error is relative to.

    The value or the FD of a null Lagrangian may be zero but for rounding. It then takes the size that the integrand
    suggests for its units. Failing that, a label of zeros has size one.
    """
    sums = dict.fromkeys(label_names(data), 0.0)
    for part in data.chunks():
        sums = {name: total + square_sum(name, part.labels[name], part) for name, total in sums.items()}
    sizes = {name: (total / len(data)) ** 0.5 for name, total in sums.items()}
    if integrand := sizes.get("integrand"):
        first = next(data.chunks())
        field = float(first.f(first.domain).detach().square().mean().sqrt()) or 1.0
        typical = {"value": integrand * float(first.domain.weights.abs().sum()), "derivative": integrand / field}
        sizes |= {name: size for name, size in typical.items() if sizes.get(name, size) < 1e-13 * size}
    return {name: size or 1.0 for name, size in sizes.items()}


def square_sum(name: str, values: Tensor, data: Dataset) -> float:
    return float(torch.linalg.vector_norm(weighed(name, values, data))) ** 2


def check_signature(model: Functional, data: Dataset) -> None:
    require_functional("model", model)
    require_dataset(data)
    ours, theirs = model.signature, data.signature
    if (ours.coordinates, ours.fields, set(ours.given)) != (theirs.coordinates, theirs.fields, set(theirs.given)):
        raise ExtremalError(
            f"The model is for {ours}, but the data holds {theirs}. Build the model from data.signature, or pass "
            "signature=model.signature to ex.Dataset."
        )


def check_pair(model: Functional, data: Dataset) -> None:
    check_signature(model, data)
    for part in data.parts:
        for name, label in part.labels.items():
            require_known(name, label, part.domain)  # it may have been changed in place
    if not label_names(data):
        raise ExtremalError(
            "The data has no labels. Pass value, integrand or derivative to ex.Dataset, and unmask some."
        )
