"""From a trained model or a dataset to a short formula."""

import copy
import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import sympy as sp
import torch
from torch import Tensor

from extremal.data import Dataset, require_dataset
from extremal.errors import AmbiguityWarning, ExtremalError, real_number, require, whole_number
from extremal.functionals import Functional, SymbolicFunctional
from extremal.functionals.experience import POOR_FIT
from extremal.limits import MAX_DERIVATIVE_ORDER
from extremal.networks import evaluating
from extremal.optimize import Subset, best_subsets
from extremal.symbolic.text import to_text
from extremal.training.candidates import Vocabulary, monomials, read_expressions, separate_nulls
from extremal.training.functional_terms import functional_terms
from extremal.training.labels import check_pair, check_signature, label_names
from extremal.training.sampling import Sample
from extremal.training.streaming import stand_in
from extremal.training.term import Term

_MOST_TERMS = 24
_PRICE = 0.04
_EXACT = 1e-11
_CLOSE = 1e-4
_ITEMS = 2**16


class _Formula(NamedTuple):
    integrand: sp.Expr
    error: float
    merit: float
    notes: Sequence[str]
    rival: sp.Expr | None
    """Another formula that fits about as well."""


def distill(
    source: Functional | Dataset,
    data: Dataset | None = None,
    *,
    degree: int = 4,
    order: int | None = None,
    variables: Sequence[Any] | None = None,
    candidates: Sequence[Any] | None = None,
    tolerance: float | None = None,
    limit: float = POOR_FIT,
) -> SymbolicFunctional:
    """A short sum of candidate terms that has the FD and the value of a dataset, or of a model on some data.

    The `candidates` are by default the monomials of `variables`, up to `degree`. Those are by default the fields with
    their derivatives to `order`, the given functions, and a model's convolutions. The order is a model's own, and for a
    dataset the better of 1 and 2. Null Lagrangians, whose FD is zero, are left out of the result.

    Each term must add 4% to the correct digits. With a `tolerance`, the formula is the shortest with that relative
    error. The result's `misfit` is its relative error, and one above `limit` is refused.
    """
    require("source", source, (Functional, Dataset), "a trained model or an ex.Dataset")
    if isinstance(source, Functional) == (data is None):
        raise ExtremalError("Pass a dataset alone, or a model and the data on whose functions it is to be matched.")
    model = source if isinstance(source, Functional) else None
    tolerance = None if tolerance is None else real_number("tolerance", tolerance, 0)
    terms, words = read_expressions("candidates", candidates), read_expressions("variables", variables)
    if sum(each is not None for each in (order, variables, candidates)) > 1:
        raise ExtremalError("order, variables and candidates each replace the one before. Pass one of them.")
    degree = whole_number("degree", degree)
    if order is not None or model:
        order = max(model.orders.values()) if model and order is None else order
        order = whole_number("order", order, 0, MAX_DERIVATIVE_ORDER)
    with torch.inference_mode(False), torch.no_grad():
        labelled = _relabelled(source if data is None else data, model)
        vocabulary = Vocabulary(labelled, terms + words)
        terms = terms or monomials(words or vocabulary.variables(1 if order is None else order, model), degree)
        best = _regress(labelled, vocabulary, terms, tolerance)
        met = best.error <= (_EXACT if tolerance is None else tolerance)
        if order is None and not (candidates or variables or met):
            try:
                other = _regress(labelled, vocabulary, monomials(vocabulary.variables(2, None), degree), tolerance)
                best = other if other.merit > (1 + _PRICE) * best.merit else best
                best = best._replace(notes=other.notes)
            except ExtremalError as error:  # too many candidates, or samples that do not give a fourth derivative
                best = best._replace(notes=[f"Order 2 was not tried. {str(error).rstrip('.')}"])
    if best.error > (real_number("limit", limit, 0) if tolerance is None else tolerance):
        raise ExtremalError(
            f"No short sum of these candidates comes nearer than a relative error of {best.error:.2g}. Raise the "
            "degree or the order, pass variables or candidates with what is missing, such as x. If the labels are "
            f"that noisy, raise limit, and if the samples are, pass smooth=True.{''.join(f' {n}.' for n in best.notes)}"
        )
    if best.rival is not None:
        message = f"The data does not determine the functional: {to_text(best.rival)} fits it about as well."
        warnings.warn(f"{message} Add functions of other shapes.", AmbiguityWarning, stacklevel=2)
    formula = vocabulary.functional(best.integrand)
    formula.misfit = best.error
    return formula


def _relabelled(data: Any, model: Functional | None) -> Dataset:
    """With FD and value labels alone. Of a model, those that its own labels have determined."""
    require_dataset(data)
    data = stand_in(None, data)
    if model:
        check_signature(model, data)
        blank = len(model.experiences) < len(model.learners)
        if blank and any(weight.requires_grad for weight in model.parameters()):
            raise ExtremalError("The model has not been fitted. Call ex.fit first.")
    parts = []
    for part in map(copy.copy, data.chunks() if model else data.parts):
        if model:
            with evaluating(model):
                anchored = all(each.anchored for each in model.experiences)
                part.value = model(part.f, part.domain, part.given).double().cpu() if anchored else None
                part.derivative = model.derivative(part.f, part.domain, part.given).double().cpu()
            part.up_to_constant = any(each.floating for each in model.experiences)
            part.mask = {name: mask for name, mask in part.mask.items() if name == "derivative"}
            part.derivative = part.derivative.where(part.mask.get("derivative", torch.tensor(True)), 0)
        elif part.value is None and part.integrand is not None and "integrand" not in part.mask:
            part.value = part.integrand @ part.domain.weights
        part.integrand, part.mask = None, {name: mask for name, mask in part.mask.items() if name != "integrand"}
        parts.append(part)
    return sum(parts[1:], parts[0])


def _regress(data: Dataset, vocabulary: Vocabulary, candidates: list[sp.Expr], tolerance: float | None) -> _Formula:
    model = vocabulary.linear_model(candidates)
    check_pair(model, data)
    names = label_names(data)
    terms = functional_terms(model, data, dict.fromkeys(names, 1 / len(names)), True)
    change, null = separate_nulls(model, bool(model.experience.floating))
    # A null Lagrangian may still add boundary terms to the values. It takes part, so that they bias nothing else.
    used = torch.argsort(null.byte(), stable=True)[: None if "value" in names else int((~null).sum())]
    triangles = [_triangle(term) for term in terms]
    matrix = torch.cat(
        [
            (t[:, :-1] @ change * ~(null & ("derivative" in term.rows)))[:, used]
            for t, term in zip(triangles, terms, strict=True)
        ]
    )
    if not matrix.isfinite().all():
        raise ExtremalError("A candidate is not finite on the data. Leave it out.")
    rows = sum(len(term.shares) * sum(term.rows.values()) for term in terms)
    target = torch.cat([t[:, -1] for t in triangles])
    subsets = best_subsets(matrix, target, min(_MOST_TERMS, max(rows // 3, 1)))
    merits = [-math.log(max(s.error / 2, _EXACT)) / (1 + _PRICE) ** len(s.columns) for s in subsets]
    chosen = merits.index(max(merits))
    if tolerance is not None:
        chosen = next((n for n, subset in enumerate(subsets) if subset.error <= tolerance), len(subsets) - 1)

    def written(subset: Subset, numbers: Tensor) -> sp.Expr:
        pairs = zip(numbers[subset.columns].tolist(), subset.coefficients.tolist(), strict=True)
        return sp.Add(*(coefficient * candidates[n] for n, coefficient in pairs if not null[n]))

    best, rival = subsets[chosen], None
    for column in best.columns if best.error < _CLOSE and len(best.columns) <= 3 else ():
        others = torch.arange(len(used)) != column
        for subset in best_subsets(matrix[:, others], target, len(best.columns) + 1)[len(best.columns) :]:
            if rival is None and subset.error <= 10 * max(best.error, _EXACT) and not null[used[column]]:
                rival = written(subset, used[others])
    return _Formula(written(best, used), best.error, merits[chosen], terms[0].notes, rival)


def _triangle(term: Term) -> Tensor:
    """The R of a QR factorisation of the term's Jacobian, with its labels as a last column."""
    triangle: list[Tensor] = []
    count = _ITEMS if term.rows.keys() != {"value"} else 16 * _ITEMS
    for batch in Sample.whole(term).thin(max(64, count // term.points), torch.Generator().manual_seed(0)).batches():
        block = torch.cat([batch.jacobian(), -batch.residuals()[..., None]], 2).flatten(0, 1)
        triangle = [torch.linalg.qr(torch.cat([*triangle, block]), mode="r").R]
    return triangle[0]
