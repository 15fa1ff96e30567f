"""How well values alone determine the functional derivative."""

import torch

from extremal.data import Dataset
from extremal.functionals import PointwiseFunctional
from extremal.optimize import Evidence
from extremal.training.function_term import FunctionTerm
from extremal.training.gauss_newton import step_units
from extremal.training.objective import Objective
from extremal.training.sampling import Sample

_POINTS = 2**11
_MOST_WEIGHTS = 10**4


@torch.no_grad()
def derivative_uncertainty(objective: Objective) -> float | None:
    """The FD's relative spread over the weights that fit the values as well as the present ones, if only values count.

    The model is linearised, which makes it a Gaussian process. That is a rough guide, within about ten times.
    """
    model, term = objective.model, objective.terms[0]
    if not (objective.values_alone and isinstance(model, PointwiseFunctional) and objective.size <= _MOST_WEIGHTS):
        return None
    assert isinstance(term, FunctionTerm)
    pool = Sample.whole(term).thin(4 * objective.size + 1024, objective.stream("uncertainty"))
    units, batches = step_units(objective), list(pool.batches())
    jacobian = torch.cat([batch.jacobian()[0] for batch in batches]).double() * units
    residuals = torch.cat([batch.residuals()[0] for batch in batches]).double()
    evidence = Evidence(jacobian, jacobian @ ((objective.get() - objective.start) / units) - residuals)

    some = term.data.select(term.places[:: max(1, len(term.places) // max(8, _POINTS // term.points))])
    spread = size = 0.0
    for part in some.chunks():
        zeros = torch.zeros(len(part), len(part.domain), part.f.channels)
        blank = Dataset(part.f, part.domain, given=part.given, derivative=zeros, signature=part.signature)
        for batch in Sample.whole(FunctionTerm(model, blank, {"derivative": len(part) ** 0.5})).batches():
            slopes, derivative = batch.jacobian().flatten(0, 1).double() * units, batch.residuals().flatten()
            finite = derivative.isfinite()
            spread, size = spread + evidence.spread(slopes[finite]), size + float(derivative[finite].square().sum())
    return (spread / size) ** 0.5 if size else None
