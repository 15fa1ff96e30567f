"""Users' names for parts of the boundary, as numbers of facets."""

from functools import reduce
from itertools import product
from typing import Any

import numpy as np
import sympy as sp
from sympy.logic.boolalg import BooleanAtom

from extremal.domains import Domain, Mesh, as_domain, end_slack
from extremal.errors import ExtremalError, real_number
from extremal.fields import Formula
from extremal.signature import multi_indices

_SAMPLES = 8


def locate(place: Any, domain: Domain, coordinates: tuple[str, ...]) -> np.ndarray:
    """The facets of a mesh's boundary, or the faces of a box, that a place covers."""
    if isinstance(domain, Mesh):
        every = np.arange(len(domain.facets))
    elif domain.axes is not None and not domain.periodic:
        every = np.flatnonzero(~np.repeat(domain.wraps, 2))
    else:
        raise ExtremalError(f"{domain} has no boundary, so {place} is not on it. Use an Interval, a Box or a Mesh.")
    if isinstance(place, str):
        return every if place == "all" else _tagged(place, domain)
    if isinstance(place, bool | BooleanAtom):
        raise ExtremalError(
            f"A place in the boundary came out as {place}. Write an equation as sp.Eq(x, 0), not with ==, and with a "
            "symbol whose assumptions allow it."
        )
    if not isinstance(place, sp.Rel | sp.And | sp.Or):
        if domain.dim > 1:
            raise ExtremalError(f"A place is 'all', a mesh's tag, or an equation such as sp.Eq(x, 0); got {place!r}.")
        place = sp.Eq(sp.Symbol(coordinates[0]), real_number("A place, unless it is 'all' or an equation,", place))
    points = _samples(domain, every)
    holds = _holds(place, points, domain, coordinates)
    if not isinstance(domain, Mesh) and (holds.any(1) & ~holds.all(1)).any():
        raise ExtremalError(f"{place} covers part of a face. A box takes whole faces: use an ex.Mesh for less.")
    if not holds.all(1).any():
        shown = f"{float(place.rhs):.12g}" if domain.dim == 1 and getattr(place, "rhs", place).is_Float else place
        raise ExtremalError(f"{shown} is not on the boundary of {domain}, or covers no whole facet of it.")
    return every[holds.all(1)]


def _tagged(name: str, domain: Domain) -> np.ndarray:
    if not isinstance(domain, Mesh) or name not in domain.tags:
        known = ", ".join(map(repr, ["all", *getattr(domain, "tags", ())]))
        raise ExtremalError(f"A place may be named {known}, or be an equation such as sp.Eq(x, 0); got {name!r}.")
    _, numbers = np.unique(np.vstack([domain.facets, domain.tags[name]]), axis=0, return_inverse=True)
    boundary, tagged = np.split(numbers.ravel(), [len(domain.facets)])
    if not np.isin(tagged, boundary).all():
        raise ExtremalError(f"The tag {name!r} holds facets that are not on the boundary. Tag the outer ones apart.")
    return np.flatnonzero(np.isin(boundary, tagged))


def _samples(domain: Domain, facets: np.ndarray) -> np.ndarray:
    """Points on each facet, `(facets, points, dim)`: a simplex's corners, or a grid within a face."""
    if isinstance(domain, Mesh):
        return domain.vertices[domain.facets]
    shares = (np.arange(_SAMPLES) + 0.47) / _SAMPLES  # no round numbers
    inner: list[Any] = [a + (b - a) * shares for a, b in domain.bounds]
    faces = (
        [*inner[:axis], [domain.bounds[axis][side]], *inner[axis + 1 :]]
        for axis, side in zip(*np.divmod(facets, 2), strict=True)
    )
    return np.array([list(product(*face)) for face in faces])


def _holds(place: Any, points: np.ndarray, domain: Domain, coordinates: tuple[str, ...]) -> np.ndarray:
    """Whether it holds at or very near each point. An inequality includes its edge."""
    if isinstance(place, sp.And | sp.Or):
        parts = (_holds(part, points, domain, coordinates) for part in place.args)
        return reduce(np.logical_and if isinstance(place, sp.And) else np.logical_or, parts)
    if not isinstance(place, sp.Rel):
        raise ExtremalError(f"A place is made of equations and inequalities, joined by & and |; got {place}.")
    formula, where = Formula(place.lhs - place.rhs, coordinates, "A place"), as_domain(points.reshape(-1, domain.dim))
    gap, *slopes = (formula.partial(where, orders).flatten().numpy() for orders in multi_indices(domain.dim, 1))
    near = np.abs(gap) <= sum(
        np.abs(np.nan_to_num(s, posinf=0, neginf=0)) * end_slack(*ends)
        for s, ends in zip(slopes, domain.bounds, strict=True)
    )
    holds = {"=": near, "!": ~near, "<": near | (gap < 0), ">": near | (gap > 0)}[place.rel_op[0]].reshape(
        points.shape[:2]
    )
    # A facet whose corners each meet another alternative runs between them, and lies on none.
    return holds.all(1, keepdims=True) if isinstance(domain, Mesh) else holds
