"""Users' boundary conditions, and the unknowns that they fix."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
import torch
from sympy.core.function import AppliedUndef
from torch import Tensor

from extremal.domains import Domain
from extremal.errors import ExtremalError, require
from extremal.fields import Field
from extremal.signature import Feature, Signature
from extremal.solve.places import locate
from extremal.spaces import LinearSpace
from extremal.symbolic.lagrangian import feature_of

Reader = Callable[[Any, str], Field]
"""From a user's number, expression or solution, and the words for its role, to one function."""


class Condition(NamedTuple):
    feature: Feature
    facets: np.ndarray
    target: Any


def read_boundary(
    boundary: Any, signature: Signature, orders: dict[str, int], domain: Domain, read: Reader
) -> list[Condition]:
    boundary = {} if boundary is None else boundary
    require("boundary", boundary, Mapping, "a dict from places to conditions, such as {0: 0, 1: 2}")
    conditions = []
    for place, condition in boundary.items():
        facets = locate(place, domain, signature.coordinates)
        for feature, target in read_targets(condition, signature).items():
            name, order = signature.describe(feature), orders[feature.name]
            if feature.order >= order:
                raise ExtremalError(
                    f"The functional is of order {order} in {feature.name}, so no minimum can hold {name} fixed at the "
                    f"boundary: only derivatives below that order can be. For a flux, use boundary_energy."
                )
            conditions.append(Condition(feature, facets, read(target, f"The boundary value of {name}")))
    return conditions


class _Held(NamedTuple):
    """One condition on one face, and the unknowns that it fixes."""

    feature: Feature
    face: Domain
    wanted: Tensor
    positions: Tensor
    values: Tensor


def prescribed(space: LinearSpace, conditions: list[Condition], signature: Signature) -> tuple[Tensor, Tensor]:
    """Which unknowns are free, and the values of the others."""
    free, x = torch.ones(space.size, dtype=torch.bool), torch.zeros(space.size, dtype=torch.float64)
    held = []
    for feature, facets, target in conditions:
        for part in [facets] if space.domain.axes is None else facets[:, None]:
            (face,), (positions, values) = space.traces(part), space.prescribe(feature, part, target)
            if not values.isfinite().all():
                raise ExtremalError(f"The boundary value of {signature.describe(feature)} is not finite. Mend it.")
            free[positions], x[positions] = False, values
            held.append(_Held(feature, face, target(face).detach().flatten(), positions, values))
    for name in space.spans:
        _check(space, [each for each in held if each.feature.name == name], x, free, signature)
    return free, x


def _check(space: LinearSpace, held: list[_Held], x: Tensor, free: Tensor, signature: Signature) -> None:
    """The conditions on a field must hold together nearly as well as the worst of them does alone."""
    length = max(b - a for a, b in space.domain.bounds)

    @cache
    def slack() -> float:
        misses = []
        for feature, face, wanted, positions, values in held:
            alone = space.values(x.index_put((positions,), values), feature, face)
            misses.append((30 * (alone - wanted) if len(positions) else 1e-2 * wanted) * length**feature.order)
        return float(torch.cat(misses).abs().max())

    for feature, face, wanted, positions, _ in held:
        name, scale = signature.describe(feature), length**feature.order
        if (
            not len(positions)
            and space.values(free.cumsum(0).sin() * free.double(), feature, face).abs().max() * scale > 1e-6
        ):
            raise ExtremalError(f"{name} runs along a face, so it can be set there only if {feature.name} is.")
        together = space.values(x, feature, face)
        gap, worst = ((together - wanted).abs() * scale).max(0)
        if gap > 1e-6 * x[space.spans[feature.name]].abs().max() + 1e-13 * scale and gap > slack():
            where = f"{'at' if face.dim == 1 else 'near'} ({', '.join(f'{c:.3g}' for c in face.points[worst])})"
            raise ExtremalError(
                f"The boundary conditions contradict each other: {where}, {name} is set to both {wanted[worst]:.3g} "
                f"and {together[worst]:.3g}. Make them agree wherever they meet, by a short ramp if need be."
            )


def leaves_free(conditions: list[Condition], orders: dict[str, int], facets: np.ndarray) -> bool:
    """Whether any of these facets has fewer conditions on a field than its order."""
    counts = np.zeros((len(orders), max(orders.values()), facets.max(initial=0) + 1), dtype=bool)
    for feature, where, _ in conditions:
        counts[list(orders).index(feature.name), feature.order, where] = True
    return bool((list(orders.values()) > counts.sum(1)[:, facets].T).any())


def read_targets(condition: Any, signature: Signature) -> dict[Feature, Any]:
    fields = [Feature(name, (0,) * signature.dim) for name in signature.fields]
    if isinstance(condition, Mapping):
        return {read_feature(key, signature, "A condition"): value for key, value in condition.items()}
    condition = condition.tolist() if isinstance(condition, np.ndarray | Tensor) else condition
    if not isinstance(condition, list | tuple | sp.Tuple | sp.MatrixBase):
        return dict.fromkeys(fields, condition)
    if len(condition) != len(fields):
        raise ExtremalError(
            f"The condition {condition} needs one value for each of {', '.join(signature.fields)}. "
            "To fix a derivative, use a dict such as {u: 0, u.diff(x): 0}."
        )
    return dict(zip(fields, condition, strict=True))


def read_feature(key: Any, signature: Signature, role: str) -> Feature:
    function, variables = (key.expr, key.variables) if isinstance(key, sp.Derivative) else (key, ())
    name = function.name if isinstance(function, AppliedUndef) else function
    if name not in signature.fields or any(str(variable) not in signature.coordinates for variable in variables):
        raise ExtremalError(f"{role} applies to a field of {signature} or a derivative of one; got {key!r}.")
    return feature_of(key, signature)
