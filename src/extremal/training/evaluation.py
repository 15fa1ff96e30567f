"""Pooled relative errors."""

from functools import reduce
from typing import Any

import torch

from extremal.data import Samples
from extremal.errors import require
from extremal.functionals import Functional
from extremal.networks import evaluating
from extremal.operators import Operator
from extremal.training.labels import check_pair, label_names, label_sizes, predict, square_sum
from extremal.training.losses import operator_term
from extremal.training.operator_terms import PairTerm
from extremal.training.report import Errors
from extremal.training.sampling import Sample


def evaluate(model: Functional | Operator, data: Any) -> Errors:
    """The model's error on each label: the root of the summed squared errors over the summed squared labels.

    Sums over points use the absolute quadrature weights. An operator takes an `OperatorDataset`, or `Physics`.
    """
    require("model", model, (Functional, Operator), "a functional or an operator")
    with torch.inference_mode(False), torch.no_grad(), evaluating(model):
        if isinstance(model, Operator):
            return _operator_errors(model, data)
        check_pair(model, data)
        totals = dict.fromkeys(label_names(data), 0.0)
        for part in data.chunks():
            for name, predicted in predict(model, part, totals).items():
                totals[name] += square_sum(name, predicted.to(part.labels[name]) - part.labels[name], part)
    sizes = label_sizes(data)
    return Errors(**{name: (total / len(data)) ** 0.5 / sizes[name] for name, total in totals.items()})


def _operator_errors(model: Operator, data: Any) -> Errors:
    """From the summed squares of the errors and of the outputs, in each channel."""
    sums = torch.zeros(2, model.out_channels, dtype=torch.float64)
    for piece in data.pieces() if isinstance(data, Samples) else [data]:
        term = operator_term(model, piece, None, False)
        squares = reduce(
            torch.add, (b.residuals().double().square().sum(1) for b in Sample.whole(term).batches())
        ).cpu()
        if not isinstance(term, PairTerm):
            return Errors(residual=float(squares.sum()) ** 0.5)
        sums[0] += len(piece) * squares.view(-1, model.out_channels).sum(0)
        sums[1] += (term.y.square_shares.to(squares)[:, None] @ term.v.to(squares).square()).sum(0)[0]
    channels = (sums[0] / sums[1].where(sums[1] > 0, len(data))).sqrt()
    output = (float(sums[0].sum()) / (float(sums[1].sum()) or len(data))) ** 0.5
    return Errors(output=output, channels=tuple(channels.tolist()) if len(channels) > 1 else ())
