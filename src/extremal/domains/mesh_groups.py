"""The named and numbered groups of facets that each mesh format stores in its own way."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from extremal.errors import ExtremalError, optional

type FacetGroups = dict[str, np.ndarray]
"""The vertex numbers of each group's facets."""

_FACET_TYPES = {1: "vertex", 2: "line", 3: "triangle"}
_MARKER_KEYS = (
    "gmsh:physical",
    "medit:ref",
    "nastran:ref",
    "netgen:index",
    "su2:tag",
    "ugrid:ref",
    "avsucd:material",
    "cell_tags",
    "CellEntityIds",
    "name_to_read",
)
"""Cell data that numbers the groups. The last three are those of MED, of Gmsh's VTK files, and of FEniCS."""
_ABAQUS_SET_NAME = re.compile(r"ELSET\s*=([^,]+)", re.IGNORECASE)
_EXODUS_SUFFIXES = (".e", ".exo", ".ex2")
_EXODUS_SIDES = {
    "TRI": [(0, 1), (1, 2), (2, 0)],
    "QUA": [(0, 1), (1, 2), (2, 3), (3, 0)],
    "TET": [(0, 1, 3), (1, 2, 3), (0, 3, 2), (0, 2, 1)],
}
_SKFEM_PREFIX = "skfem:b:"
_SKFEM_REFERENCE_CELLS = {"line": "RefLine", "triangle": "RefTri", "quad": "RefQuad", "tetra": "RefTet"}


def collect_facet_groups(mesh: Any, dim: int, path: Path | None) -> FacetGroups:
    """Return the groups of a meshio mesh whose cells have dimension `dim`. A group without a name gets its number.

    What meshio drops is read from `path`, the mesh's file, if there is one.
    """
    suffix = path.suffix.lower() if path else ""
    marker_names = _read_su2_names(path) if path and suffix == ".su2" else _get_marker_names(mesh, dim - 1)
    if path and suffix == ".inp":
        mesh.cell_sets |= _read_abaqus_block_sets(path, mesh.cells)
    parts = defaultdict(list)
    for index, block in enumerate(mesh.cells):
        if block.type == _FACET_TYPES[dim]:
            for name, selection in _select_block_groups(mesh, index, marker_names):
                parts[name].append(block.data[selection])
        elif block.dim == dim:
            for name, facets in _decode_skfem_boundaries(mesh, index):
                parts[name].append(facets)
    if path and suffix in _EXODUS_SUFFIXES:
        for name, facets in _read_exodus_side_sets(path):
            parts[name].append(facets)
    return {name: np.unique(np.vstack(arrays), axis=0) for name, arrays in parts.items()}


def _select_block_groups(
    mesh: Any, block_index: int, names: Mapping[int, list[str]]
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each group's name, with the indices or the mask of its facets in one block."""
    for name, selections in mesh.cell_sets.items():
        if not name.startswith("gmsh:") and block_index < len(selections) and selections[block_index] is not None:
            yield name, np.asarray(selections[block_index], dtype=int)
    if key := next((key for key in _MARKER_KEYS if key in mesh.cell_data), None):
        markers = np.ravel(mesh.cell_data[key][block_index])
        for number in np.unique(markers).astype(int).tolist():
            for name in names.get(number, [str(number)] if number > 0 else []):
                yield name, markers == number
    yield from _decode_joined_sets(mesh, block_index)


def _get_marker_names(mesh: Any, facet_dim: int) -> dict[int, list[str]]:
    """Gmsh and Netgen name a number for each dimension. A family of MED may belong to several groups."""
    pairs = {name: data for name, data in mesh.field_data.items() if np.shape(data) == (2,)}
    names = {number: [name] for name, (number, dim) in pairs.items() if dim == facet_dim}
    return names | getattr(mesh, "cell_tags", {})


def _decode_joined_sets(mesh: Any, block_index: int) -> Iterator[tuple[str, np.ndarray]]:
    """In a format without sets, meshio stores their indices as cell data, under their names joined by hyphens."""
    for key, blocks in mesh.cell_data.items():
        names, markers = key.split("-"), np.concatenate([np.ravel(block) for block in blocks])
        # The cells of full dimension are in no set of facets, so they have the index -1 or that of another set.
        indices = set(np.unique(markers)) if markers.dtype.kind == "i" and ":" not in key else set()
        if len(indices) > 1 and indices - {-1} == set(range(len(names))):
            yield from ((name, np.ravel(blocks[block_index]) == index) for index, name in enumerate(names))


def _decode_skfem_boundaries(mesh: Any, block_index: int) -> Iterator[tuple[str, np.ndarray]]:
    """scikit-fem gives each cell a number, whose bit k is set if its k-th facet lies in the boundary."""
    block = mesh.cells[block_index]
    reference_cell = getattr(optional("skfem.refdom", "mesh"), _SKFEM_REFERENCE_CELLS[block.type])
    for key, blocks in mesh.cell_data.items():
        if key.startswith(_SKFEM_PREFIX):
            bits = np.ravel(blocks[block_index]).astype(int)
            for position, corners in enumerate(reference_cell.facets):
                yield key.removeprefix(_SKFEM_PREFIX), block.data[bits >> position & 1 == 1][:, corners]


def _read_abaqus_block_sets(path: Path, blocks: list[Any]) -> dict[str, list[np.ndarray]]:
    """Return the sets that `*ELEMENT` lines name. meshio assigns the k-th of them to block k, even if it is later."""
    text = path.read_text(encoding="utf-8", errors="replace")
    keyword_lines = re.findall(r"^\*ELEMENT\s*,.*", text, re.IGNORECASE | re.MULTILINE)
    names = [match and match[1].strip() for match in map(_ABAQUS_SET_NAME.search, keyword_lines)]
    if any(names) and len(names) != len(blocks):
        raise ExtremalError(f"{path} names element sets, and includes other elements. Merge it into one file.")
    return {
        name: [np.arange(len(block) if other == name else 0) for block, other in zip(blocks, names, strict=True)]
        for name in filter(None, names)
    }


def _read_su2_names(path: Path) -> dict[int, list[str]]:
    """meshio replaces a marker's name by the number after that of the previous marker."""
    names = defaultdict(list)
    number = 0
    for name in re.findall(r"^\s*MARKER_TAG\s*=\s*(.*?)\s*$", path.read_text(encoding="utf-8"), re.MULTILINE):
        number = int(name) if name.isdecimal() else number + 1
        names[number].append(name)
    return names


def _read_exodus_side_sets(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """A side set lists elements, numbered from 1 through all blocks, and a side of each. meshio reads none."""
    import netCDF4  # slow to import

    with netCDF4.Dataset(path) as dataset:
        dataset.set_auto_mask(False)
        dataset.set_auto_chartostring(False)
        variables = dataset.variables
        blocks = [variables[name] for name in variables if re.fullmatch(r"connect\d+", name)]
        blocks.sort(key=lambda block: int(block.name.removeprefix("connect")))
        for index, number in enumerate(variables["ss_prop1"][:] if "ss_prop1" in variables else ()):
            if f"elem_ss{index + 1}" not in variables:  # an empty set
                continue
            characters = variables["ss_names"][index].tobytes() if "ss_names" in variables else b""
            name = characters.partition(b"\0")[0].decode().strip() or str(number)
            elements = variables[f"elem_ss{index + 1}"][:] - 1
            sides = variables[f"side_ss{index + 1}"][:] - 1
            for block in blocks:
                block_mask = (elements >= 0) & (elements < len(block))
                if block_mask.any() and (table := _EXODUS_SIDES.get(block.elem_type[:3].upper())):
                    corners = np.array(table)[sides[block_mask]]
                    yield name, np.take_along_axis(block[:][elements[block_mask]] - 1, corners, 1)
                elements = elements - len(block)
