"""From a model and its data to the terms of a loss."""

from collections.abc import Collection, Mapping
from typing import Any

from extremal.data import LABELS, OperatorDataset
from extremal.errors import ExtremalError, real_number, require
from extremal.functionals import Functional
from extremal.operators import Operator
from extremal.training.functional_terms import functional_terms
from extremal.training.labels import check_pair, label_names
from extremal.training.operator_terms import OperatorTerm, PairTerm
from extremal.training.physics import Physics
from extremal.training.physics_term import PhysicsTerm
from extremal.training.term import Term


def loss_terms(model: Functional | Operator, data: Any, weights: Any, relative: bool | str) -> list[Term]:
    """A model that has never been fitted takes its scaling from the data."""
    if relative not in (True, False) and not (relative == "each" and isinstance(data, OperatorDataset)):
        raise ExtremalError(f"relative must be True or False, or 'each' on an OperatorDataset; got {relative!r}.")
    if isinstance(model, Operator):
        term = operator_term(model, data, weights, relative)
        if not model.source.known:
            term.introduce()
        return [term]
    check_pair(model, data)
    # Every label counts once, except a value that the integrand label already implies.
    chosen = _emphasis(weights, dict.fromkeys(label_names(data), 1.0), LABELS)
    whole = not any("integrand" in part.mask for part in data.parts)
    if "integrand" in chosen and whole and "value" not in (weights or {}):
        chosen.pop("value", None)
    return functional_terms(model, data, chosen, bool(relative))


def operator_term(model: Operator, data: Any, weights: Any, relative: bool | str) -> OperatorTerm:
    require("An operator's data", data, (OperatorDataset, Physics), "an ex.OperatorDataset or ex.Physics")
    if isinstance(data, Physics):
        _emphasis(weights, {"residual": 1.0}, ())
        return PhysicsTerm(model, data)
    return PairTerm(model, data, _emphasis(weights, {"output": 1.0, "gradient": 0.0}, ()), relative)


def _emphasis(weights: Any, defaults: dict[str, float], others: Collection[str]) -> dict[str, float]:
    """The labels with a positive weight. `others` may be named with a weight of zero."""
    weights = {} if weights is None else weights
    require("weights", weights, Mapping, "a dict such as {'derivative': 0.1}")
    chosen = {name: real_number(f"The weight of {name}", weight, 0) for name, weight in weights.items()}
    for name, weight in chosen.items():
        if name not in defaults and (weight or name not in others):
            raise ExtremalError(f"weights names {name!r}, but the data's labels are {', '.join(defaults)}.")
    if not (chosen := {name: weight for name, weight in (defaults | chosen).items() if weight}):
        raise ExtremalError("Every label has weight zero. Give at least one a positive weight.")
    return chosen
