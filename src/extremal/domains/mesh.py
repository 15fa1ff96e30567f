"""Regions made of simplices."""

import math
from collections.abc import Mapping
from functools import cache, cached_property
from itertools import count
from os import PathLike
from typing import Any

import numpy as np
import scipy
import torch

from extremal.domains.arrays import as_tensor
from extremal.domains.domain import Domain
from extremal.domains.mesh_sources import Parts, from_file, from_meshio, from_skfem, split
from extremal.errors import ExtremalError, optional, require
from extremal.files import storable

SHAPES = {1: "Line", 2: "Tri", 3: "Tet"}
_OUTSIDE = 1e-5
_CANDIDATES = 2**20


class InCells(Domain):
    """Points of a mesh whose cells are known."""

    topology: Any

    def __init__(self, mesh: "Mesh", cells: np.ndarray, points: np.ndarray, weights: np.ndarray) -> None:
        self.topology, self.owners = mesh.topology, cells
        bounds = tuple(zip(mesh.vertices.min(0).tolist(), mesh.vertices.max(0).tolist(), strict=True))
        super().__init__(torch.from_numpy(points), torch.from_numpy(weights), bounds)


@storable
class Mesh(InCells):
    """Lines, triangles or tetrahedra, with a rule that is exact to degree 4 on each.

    `source` is a mesh of scikit-fem or meshio, the path of a file that meshio reads, or vertices
    `(vertices, dim)` that go with `cells`, an array of vertex numbers. Quadrilaterals are split. Parts of the boundary
    keep the names that they have there, and `tags` adds more: it maps a name to the vertex numbers of its facets.
    """

    def __init__(self, source: Any, cells: Any = None, *, tags: Mapping[str, Any] | None = None) -> None:
        skfem = optional("skfem", "mesh")
        require("tags", tags or {}, Mapping, "a dict from names to the vertex numbers of facets")
        if cells is None:
            readers = {
                skfem.Mesh: from_skfem,
                optional("meshio", "mesh").Mesh: from_meshio,
                str: from_file,
                PathLike: from_file,
            }
            require("source", source, tuple(readers), "a mesh of scikit-fem or meshio, a path, or vertices with cells")
            source, cells, named = next(read for kind, read in readers.items() if isinstance(source, kind))(source)
            tags = {**named, **(tags or {})}
        self.vertices, self.cells, self.tags = _checked(source, cells, tags or {})
        edges = self.vertices[self.cells[:, 1:]] - self.vertices[self.cells[:, :1]]
        flat = np.abs(np.linalg.det(edges)) <= 1e-14 * np.linalg.norm(edges, axis=2).prod(1)
        if flat.any():
            corners = self.vertices[self.cells[flat.argmax()]].tolist()
            raise ExtremalError(f"{flat.sum()} cells of the mesh have no volume, such as {corners}. Remove them.")
        self.inverses = np.linalg.inv(edges)
        self.topology = getattr(skfem, f"Mesh{SHAPES[edges.shape[1]]}")(self.vertices.T.copy(), self.cells.T.copy())
        super().__init__(self, *self._spread(self.cells, np.arange(len(self.cells)), 4))

    def __repr__(self) -> str:
        tags = f", tags {', '.join(self.tags)}" if self.tags else ""
        return f"<Mesh of {len(self.cells)} cells in {self.dim}-D{tags}>"

    @cached_property
    def facets(self) -> np.ndarray:
        """The vertex numbers of each facet on the boundary, in rising order."""
        return np.sort(self.topology.facets.T[self.topology.boundary_facets()], axis=1)

    def rule(self, degree: int) -> InCells:
        """A rule with positive weights that is exact to a degree on each cell."""
        return self if degree == 4 else InCells(self, *self._spread(self.cells, np.arange(len(self.cells)), degree))

    def build_vertex_domain(self) -> InCells:
        """Return the vertices as points with known cells, and with equal weights."""
        owners = np.empty(len(self.vertices), int)
        owners[self.cells] = np.arange(len(self.cells))[:, None]
        return InCells(self, owners, self.vertices, np.full(len(owners), 1 / len(owners)))

    def traces(self, facets: np.ndarray) -> list[Domain]:
        return [self.facet_rule(facets, 4)]

    def facet_rule(self, facets: np.ndarray, degree: int) -> InCells:
        """The same on some of `facets`."""
        cells = self.topology.f2t[0, self.topology.boundary_facets()[facets]]
        return InCells(self, *self._spread(self.facets[facets], cells, degree))

    def _spread(self, simplices: np.ndarray, cells: np.ndarray, degree: int) -> tuple[np.ndarray, ...]:
        corners = torch.from_numpy(self.vertices[simplices])
        edges = corners[:, 1:] - corners[:, :1]
        nodes, weights = reference_rule(edges.shape[1], degree)
        volumes = (edges.det().abs() if edges.shape[1] == edges.shape[2] else (edges @ edges.mT).det().sqrt()).numpy()
        points = (corners[:, :1] + torch.from_numpy(nodes) @ edges).flatten(0, 1).numpy()
        return cells.repeat(len(weights)), points, np.outer(volumes, weights).ravel()

    def reference(self, points: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Where points lie in the unit simplex that each of their cells is an image of."""
        return np.einsum("...i,...ij->...j", points - self.vertices[self.cells[cells, 0]], self.inverses[cells])

    def locate(self, domain: Domain) -> np.ndarray:
        """The cell of each point."""
        if isinstance(domain, InCells) and domain.topology is self.topology:
            return domain.owners
        tree, reach = self._centres
        points = domain.points.numpy(force=True)
        cells, nearest = np.full(len(points), -1), 1
        while (missing := np.flatnonzero(cells < 0)).size:
            nearest = min(4 * nearest, len(self.cells))
            for part in np.array_split(missing, math.ceil(len(missing) * nearest / max(_CANDIDATES, nearest))):
                distances, candidates = tree.query(points[part], [*range(1, nearest + 1)])
                inner = self.reference(points[part, None], candidates)
                depth = np.minimum(inner.min(2), 1 - inner.sum(2))
                found = depth.max(1) >= -_OUTSIDE
                if (lost := ~found & ((distances[:, -1] > reach) | (nearest == len(self.cells)))).any():
                    raise ExtremalError(f"The point {points[part[lost][0]].tolist()} is outside the mesh. Stay inside.")
                cells[part[found]] = candidates[found, depth[found].argmax(1)]
        return cells

    @cached_property
    def _centres(self) -> tuple[Any, float]:
        corners = self.vertices[self.cells]
        centres = corners.mean(1)
        return scipy.spatial.KDTree(centres), 1.01 * np.linalg.norm(corners - centres[:, None], axis=2).max()

    def recipe(self) -> dict[str, Any]:
        return {"source": self.vertices, "cells": self.cells, "tags": self.tags}


def _checked(vertices: Any, cells: Any, tags: Mapping[str, Any]) -> Parts:
    """Without unused vertices, which would be unknowns with no equation, or repeated cells, which would count twice."""
    points = as_tensor("The vertices", vertices).numpy(force=True)
    points = points.reshape(-1, 1) if points.ndim == 1 else points
    if points.ndim != 2 or points.shape[1] not in SHAPES:
        raise ExtremalError(f"The vertices must have shape (vertices, dim), in 1 to 3 dimensions; got {points.shape}.")

    def numbers(name: str, value: Any, width: int) -> np.ndarray:
        array = as_tensor(name, value).numpy(force=True)
        if (
            array.shape[1:] != (width,)
            or not array.size
            or ((array % 1 != 0) | (array < 0) | (array >= len(points))).any()
        ):
            raise ExtremalError(
                f"{name} must have shape (count, {width}), and hold vertex numbers from 0 to {len(points) - 1}; got "
                f"shape {array.shape}" + (f", from {array.min():g} to {array.max():g}." if array.size else ".")
            )
        return array.astype(np.int64)

    if (width := as_tensor("cells", cells).shape[-1:]) == (3,) and points.shape[1] == 3 and not np.ptp(points[:, 2]):
        points = points[:, :2]
    quadrilaterals = (points.shape[1], *width) == (2, 4)
    simplices = (
        split(points, numbers("cells", cells, 4)) if quadrilaterals else numbers("cells", cells, points.shape[1] + 1)
    )
    simplices = np.sort(simplices)
    simplices = simplices[np.lexsort(simplices.T[::-1])]  # NumPy's own unique rows take ten times as long
    simplices = simplices[np.diff(simplices, axis=0, prepend=-1).any(1)]
    used = np.unique(simplices)
    renumbered = np.full(len(points), -1)
    renumbered[used] = np.arange(len(used))
    named = {
        str(name): renumbered[np.sort(numbers(f"The tag {name!r}", facets, points.shape[1]))]
        for name, facets in tags.items()
        if np.size(facets)
    }
    return points[used], renumbered[simplices], named


@cache
def reference_rule(dim: int, degree: int) -> tuple[np.ndarray, np.ndarray]:
    """Points and positive weights on the unit simplex."""
    if not dim:
        return np.zeros((1, 0)), np.ones(1)
    skfem = optional("skfem", "mesh")
    rules = (skfem.quadrature.get_quadrature(getattr(skfem.refdom, f"Ref{SHAPES[dim]}"), k) for k in count(degree))
    return next((nodes.T.copy(), weights) for nodes, weights in rules if weights.min() > 0)
