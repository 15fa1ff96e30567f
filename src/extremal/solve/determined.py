"""Whether the labels that trained a functional determine the answer to a problem."""

import sympy as sp
import torch

from extremal.domains import Mesh
from extremal.errors import ExtremalError
from extremal.fields import Arguments
from extremal.solve.boundary import leaves_free
from extremal.solve.places import locate
from extremal.solve.statement import Statement


def require_determined(statement: Statement, problems: Arguments) -> None:
    if any(not each.anchored for N, _ in statement.constraints for each in N.experiences):
        raise ExtremalError(
            "A constraint was fitted to functional derivatives alone, which do not determine its value. Fit it with "
            "value or integrand labels too."
        )
    for experience in statement.J.experiences:
        if not experience.anchored and _has_free_boundary(statement):
            raise ExtremalError(
                "The model was fitted to functional derivatives alone, which do not determine what happens at a free "
                "end. Fix both ends, or fit with integrand or value labels too."
            )
        for name in experience.floating:
            if not _holds_integral(statement, problems, name):
                raise ExtremalError(
                    f"The model's labels fix the FD of {name} only up to a constant, so they do not determine the "
                    f"integral of {name}. Hold it with constraints=[(ex.SymbolicFunctional({name}, {name}), total)], "
                    "or fit to values of functions whose integrals differ."
                )


def _has_free_boundary(statement: Statement) -> bool:
    domain, orders = statement.domain, statement.orders
    if domain.periodic or not any(orders.values()):
        return False
    if not (domain.axes or isinstance(domain, Mesh)):
        return True
    return leaves_free(statement.conditions, orders, locate("all", domain, statement.signature.coordinates))


def _holds_integral(statement: Statement, problems: Arguments, name: str) -> bool:
    """Whether the FDs of the constraints combine to one for this field and zero for the others, at a trial function."""
    domain, signature, columns = statement.domain, statement.signature, []
    waves = zip(signature.coordinates, domain.bounds, strict=True)
    wave = sum(sp.sin(3 * (sp.Symbol(axis) - a) / ((b - a) or 1)) for axis, (a, b) in waves) / (2 * domain.dim)
    trial = {field: 1 + wave ** (n + 1) / 2 for n, field in enumerate(signature.fields)}
    given = problems.select(slice(1)).given
    for N, _ in statement.constraints:
        own, column = N.signature, domain.weights.new_zeros(len(domain), len(trial))
        derivative = N.derivative([trial[field] for field in own.fields], domain, {n: given[n] for n in own.given})
        column[:, [signature.fields.index(field) for field in own.fields]] = (
            derivative[0].to(column).nan_to_num(0, 0, 0)
        )
        columns.append(torch.nn.functional.normalize(column.flatten(), dim=0))
    if not columns:
        return False
    matrix, wanted = (
        torch.stack(columns, 1),
        domain.weights.new_tensor([field == name for field in trial]).repeat(len(domain)),
    )
    return bool((matrix @ (matrix.pinverse() @ wanted) - wanted).abs().max() < 1e-6)
