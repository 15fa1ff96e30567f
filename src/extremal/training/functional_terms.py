"""The Sobolev loss of a functional on a dataset."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial, reduce

import torch
from torch import Tensor

from extremal.data import Dataset, known_entries
from extremal.fields import Jet
from extremal.functionals import Functional, PointwiseFunctional
from extremal.functionals.experience import Lesson
from extremal.signature import Feature
from extremal.training.function_term import FunctionTerm
from extremal.training.labels import label_sizes
from extremal.training.point_term import PointTerm
from extremal.training.reliable import reliable
from extremal.training.term import Term


def functional_terms(model: Functional, data: Dataset, emphasis: dict[str, float], relative: bool) -> list[Term]:
    """The model takes note of the data on the way."""
    learners = model.learners
    read = [
        feature
        for part in model.modules()
        if isinstance(part, PointwiseFunctional)
        for feature in (*part.channels, *(part.derivative_features if "derivative" in emphasis else part.features))
    ]
    if any(part.mask for part in data.parts):  # a function without a label says nothing, and must not count as seen
        data = data.select(torch.cat([_labelled(part, emphasis).any(1) for part in data.parts]).nonzero()[:, 0])
    data, notes = reliable(data, list(dict.fromkeys([*read, *model.signature.features(0)])))
    sizes = label_sizes(data)
    factors = {name: weight**0.5 / (sizes[name] if relative else 1) for name, weight in emphasis.items()}
    features = dict.fromkeys([*read, *(feature for each in learners for feature in each.experience.features)])

    def teach(again: bool) -> dict[Feature, Tensor]:
        table = seen = tabulate(model, data, features)
        if getattr(model, "local", False) and any(part.mask for part in data.parts):
            known = torch.cat([_labelled(part, factors).flatten() for part in data.parts])
            seen = {feature: column[known] for feature, column in table.items()}
        lesson = replace(_lesson(data, seen, factors), again=again)
        for learner in learners:
            learner.observe(lesson)
        return table

    table = teach(False)
    terms: list[Term] = []
    if not isinstance(model, PointwiseFunctional):
        terms.append(FunctionTerm(model, data, factors))
    else:
        if pointwise := {name: factor for name, factor in factors.items() if name != "value"}:
            terms.append(
                PointTerm(model, data, pointwise, table) if model.local else FunctionTerm(model, data, pointwise)
            )
        terms += [FunctionTerm(model, data, {"value": factors["value"]})] if "value" in factors else []
    for term in terms:
        term.sizes, term.notes = sizes, notes
    if any(f.source and f.source.trained for f in features) or any(getattr(m, "moving_networks", ()) for m in learners):
        terms[0].afterwards = partial(teach, True)
    return terms


@torch.no_grad()
def tabulate(model: Functional, data: Dataset, features: Iterable[Feature]) -> dict[Feature, Tensor]:
    """Each feature at every point of every function, as one vector."""
    total = sum(len(part) * len(part.domain) for part in data.parts)
    table = {feature: torch.empty(total, dtype=model.dtype, device=model.device) for feature in features}
    start = first = 0
    for chunk in data.chunks():
        jet, stop = Jet(chunk.arguments, model.dtype, model.device), start + len(chunk) * len(chunk.domain)
        for feature, column in table.items():
            block = column[start:stop].view(jet.shape).copy_(jet[feature])
            chunk.domain.require_finite(f"{model.signature.describe(feature)} of the data", block, first=first)
        start, first = stop, first + len(chunk)
    return table


def _labelled(part: Dataset, names: Iterable[str]) -> Tensor:
    """Whether any of these labels depends on each point, `(batch, points)`, for a local functional."""
    masks = (
        known_entries(part, name).cpu().reshape(len(part), 1 if name == "value" else len(part.domain), -1)
        for name in names
    )
    return reduce(torch.logical_or, (mask.any(2) for mask in masks)).expand(-1, len(part.domain))


def _lesson(data: Dataset, table: dict[Feature, Tensor], names: Iterable[str]) -> Lesson:
    def known(part: Dataset, name: str) -> Tensor:
        label = part.labels[name] / (float(part.domain.weights.sum()) or 1.0) if name == "value" else part.labels[name]
        return label[part.mask[name]] if name in part.mask else label.flatten()

    labels = {name: torch.cat([known(part, name) for part in data.parts]) for name in names}
    fixed = "integrand" in labels or ("derivative" in labels and not data.up_to_constant)
    levelled = torch.full([len(data.signature.fields)], fixed)
    if "value" in labels and not fixed:
        levelled = _integrals_differ(data)
    return Lesson([part.arguments for part in data.parts], table, labels, data.up_to_constant, levelled)


def _integrals_differ(data: Dataset) -> Tensor:
    """For each field, among the functions with a value. Only then do values fix the term that is linear in it."""
    rows = []
    for chunk in data.chunks():
        f, weights = chunk.f(chunk.domain).detach().cpu().expand(len(chunk), -1, -1), chunk.domain.weights
        rows.append(torch.stack([weights @ f, weights.abs() @ f.abs()])[:, known_entries(chunk, "value").cpu()])
    integrals, sizes = torch.cat(rows, 1)
    return integrals.std(0, correction=0) > 1e-3 * sizes.mean(0)
