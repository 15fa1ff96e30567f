"""Gmsh's format 4.1, from meshio's readers of its sections.

meshio's own assembly of them keeps one physical group for each entity, and fails if some entities have none.
"""

from pathlib import Path
from typing import Any

import numpy as np


def read_gmsh_41(path: Path) -> Any:
    """Return a meshio mesh with a cell set for each physical group, or None if the file has another format."""
    import meshio
    from meshio.gmsh import _gmsh41 as sections
    from meshio.gmsh.main import _read_header

    names: dict[str, np.ndarray] = {}
    physical_tags = None
    with path.open("rb") as stream:
        lines = map(bytes.strip, stream)
        if next(lines, b"") not in (b"$MeshFormat", b"$Comments"):
            return None
        stream.seek(0)
        for line in lines:
            if line == b"$MeshFormat":
                version, data_size, is_ascii = _read_header(stream)
                if version != "4.1":
                    return None
            elif line == b"$PhysicalNames":
                sections._read_physical_names(stream, names)
            elif line == b"$Entities":
                physical_tags, _ = sections._read_entities(stream, is_ascii, data_size)
            elif line == b"$Nodes":
                points, point_tags, _ = sections._read_nodes(stream, is_ascii, data_size)
            elif line == b"$Elements":
                cells, cell_data, _ = sections._read_elements(stream, point_tags, None, None, is_ascii, data_size, {})
                break
        else:
            raise ValueError("it has no $Elements section")
    group_names = {(dim, number): name for name, (number, dim) in names.items()}
    cell_sets: dict[str, list[np.ndarray]] = {}
    for index, (block, entities) in enumerate(zip(cells, cell_data["gmsh:geometrical"], strict=True)):
        for number in physical_tags[block.dim][entities[0]] if physical_tags and len(block) else ():
            name = group_names.get((block.dim, abs(number)), str(abs(number)))  # the sign is an orientation
            cell_sets.setdefault(name, [np.arange(0)] * len(cells))[index] = np.arange(len(block))
    return meshio.Mesh(points, cells, cell_sets=cell_sets)
