"""The vertices, cells and tagged facets of a mesh file or a scikit-fem mesh."""

import io
from collections.abc import Mapping
from contextlib import redirect_stderr, redirect_stdout
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from extremal.domains.gmsh import read_gmsh_41
from extremal.domains.mesh_groups import collect_facet_groups
from extremal.errors import ExtremalError

Parts = tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]
"""Vertices `(vertices, dim)`, and the vertex numbers of the cells and of each tag's facets."""

_SIMPLICES = ("vertex", "line", "triangle", "tetra")
_REMEDY = "Use straight-sided lines, triangles, quadrilaterals or tetrahedra."


def from_skfem(mesh: Any) -> Parts:
    if type(mesh).__name__ not in ("MeshLine1", "MeshTri1", "MeshQuad1", "MeshTet1"):
        raise ExtremalError(f"A {type(mesh).__name__} cannot be used. {_REMEDY}")
    cells = split(mesh.p.T, mesh.t.T) if type(mesh).__name__ == "MeshQuad1" else mesh.t.T
    return mesh.p.T, cells, {name: mesh.facets.T[facets] for name, facets in (mesh.boundaries or {}).items()}


def from_file(path: str | PathLike[str]) -> Parts:
    import meshio  # slow to import

    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # it prints each format that it tries
            mesh = (Path(path).suffix.lower() == ".msh" and read_gmsh_41(Path(path))) or meshio.read(path)
    except (Exception, SystemExit) as error:  # its readers raise anything on a damaged file, and at last it exits
        cause = error if isinstance(error, Exception) else "it is not in the format of its suffix"
        raise ExtremalError(f"{path} cannot be read as a mesh: {cause}") from error
    return from_meshio(mesh, Path(path))


def from_meshio(mesh: Any, source_path: Path | None = None) -> Parts:
    path = source_path or "The mesh"
    dim = max((block.dim for block in mesh.cells), default=0)
    kinds = {block.type for block in mesh.cells if block.dim == dim}
    if not dim or kinds - {*_SIMPLICES, "quad"}:
        raise ExtremalError(f"{path} holds {', '.join(sorted(kinds)) or 'no'} cells. {_REMEDY}")
    if np.ptp(mesh.points[:, dim:], axis=0).max(initial=0) > 1e-9 * np.ptp(mesh.points, axis=0).max():
        raise ExtremalError(
            f"{path} holds cells of dimension {dim} that do not lie along the first {dim} axes. If it is a solid, "
            "save its volume cells too."
        )
    cells = np.vstack([split(mesh.points, b.data) if b.type == "quad" else b.data for b in mesh.cells if b.dim == dim])
    facet_groups = collect_facet_groups(mesh, dim, source_path)
    node_set_groups = _select_facets_of_node_sets(cells, mesh.point_sets)
    return mesh.points[:, :dim], cells, node_set_groups | facet_groups


def _select_facets_of_node_sets(cells: np.ndarray, node_sets: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return, for each set, the boundary facets whose vertices all lie in it."""
    if not node_sets:
        return {}
    facets = np.vstack([np.delete(np.sort(cells), corner, axis=1) for corner in range(cells.shape[1])])
    facets, counts = np.unique(facets, axis=0, return_counts=True)
    boundary = facets[counts == 1]
    return {name: boundary[np.isin(boundary, nodes).all(1)] for name, nodes in node_sets.items()}


def split(points: np.ndarray, quadrilaterals: np.ndarray) -> np.ndarray:
    """Into triangles, along a diagonal that lies inside."""
    first, diagonal, last = np.moveaxis(points[quadrilaterals[:, 1:], :2] - points[quadrilaterals[:, :1], :2], 1, 0)
    before, after = (np.linalg.det(np.stack(pair, 1)) for pair in ((first, diagonal), (diagonal, last)))
    corners = np.where((before * after > 0)[:, None], quadrilaterals, np.roll(quadrilaterals, 1, 1))
    return np.vstack([corners[:, :3], corners[:, [0, 2, 3]]])
