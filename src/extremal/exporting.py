"""Solutions and flows in the formats of other programs: ParaView, pandas, spreadsheets and NumPy."""

import os
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from html import escape
from itertools import product
from pathlib import Path

import numpy as np

from extremal.domains import Domain, Grid, Mesh, as_domain
from extremal.errors import ExtremalError, require
from extremal.files import as_path, named, replacing
from extremal.files.suffixes import EXPORT_SUFFIXES
from extremal.solve import Flow, Solution

_SIMPLEX_TYPES = {1: "line", 2: "triangle", 3: "tetra"}
_BOX_TYPES = {1: "line", 2: "quad", 3: "hexahedron"}
_SQUARE_CORNERS: list[tuple[int, ...]] = [(0, 0), (1, 0), (1, 1), (0, 1)]
_BOX_CORNERS: dict[int, list[tuple[int, ...]]] = {
    1: [(0,), (1,)],
    2: _SQUARE_CORNERS,
    3: [(*xy, z) for z, xy in product((0, 1), _SQUARE_CORNERS)],
}
"""In VTK's order."""
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
"""A spreadsheet evaluates a cell that starts with one of these."""


@dataclass(frozen=True)
class _SampledResult:
    """A result at the points of `domain`. Each field is `(points,)`, or for a flow `(times, points)`."""

    result: Solution | Flow
    domain: Domain
    fields: dict[str, np.ndarray]

    @property
    def points(self) -> np.ndarray:
        return self.domain.points.numpy(force=True)

    def get_unused_name(self, name: str) -> str:
        """Append underscores to the name of an extra column, until no coordinate or field has it."""
        while name in self.fields or name in self.result.signature.coordinates:
            name += "_"
        return name


def export_result(result: Solution | Flow, path: str | os.PathLike[str]) -> None:
    """Write the values of a solution or a flow for another program. `ex.load` does not read these files.

    The points are the vertices of a mesh, or the grid of a box with its ends included. A file is replaced atomically.

    Args:
        result: One solution or flow.
        path: Its suffix selects the format: `.vtu` or `.xdmf` for ParaView, `.csv` or `.npz`.

    Raises:
        ExtremalError: If the suffix is unknown, or the file cannot be written.
    """
    require("result", result, (Solution, Flow), "one solution or flow")
    path = as_path(path)
    with named("write", path):
        if (write := _WRITERS.get(path.suffix.lower())) is None:
            raise ExtremalError(
                f"The suffix must be one of {', '.join(EXPORT_SUFFIXES)}. For a file to load, use ex.save"
            )
        domain = _select_points(result.domain)
        columns = result(domain).movedim(-1, 0).numpy(force=True)
        samples = _SampledResult(result, domain, dict(zip(result.signature.fields, columns, strict=True)))
        with replacing(path) as temporary_path:
            write(samples, temporary_path)


def _select_points(domain: Domain) -> Domain:
    if isinstance(domain, Mesh):
        return domain.build_vertex_domain()
    if domain.axes is None:
        return as_domain(domain.points)
    sides = zip(domain.axes, domain.bounds, domain.wraps, strict=True)
    return Grid(*(np.union1d(axis.numpy(), () if is_periodic else ends) for axis, ends, is_periodic in sides))


def _write_csv(samples: _SampledResult, path: Path) -> None:
    import pandas as pd  # slow to import

    result = samples.result
    snapshot_count = len(result.times) if isinstance(result, Flow) else 1
    columns = {}
    if isinstance(result, Flow):
        columns[samples.get_unused_name("t")] = result.times.numpy().repeat(len(samples.domain))
    columns |= dict(zip(result.signature.coordinates, np.tile(samples.points.T, snapshot_count), strict=True))
    columns |= {name: values.ravel() for name, values in samples.fields.items()}
    header = ["'" + name if name.lstrip(" ").startswith(_FORMULA_PREFIXES) else name for name in columns]
    encoding = "ascii" if "".join(header).isascii() else "utf-8-sig"  # Excel needs the byte order mark
    pd.DataFrame(columns).to_csv(path, header=header, index=False, encoding=encoding)


def _write_npz(samples: _SampledResult, path: Path) -> None:
    result, domain = samples.result, samples.domain
    arrays = {name: domain.along(axis).numpy() for axis, name in enumerate(result.signature.coordinates)}
    arrays |= {name: values.reshape(*values.shape[:-1], *domain.shape) for name, values in samples.fields.items()}
    if isinstance(result, Flow):
        extras = {"t": result.times.numpy(), "energy": result.energy.numpy()}
    else:
        extras = {"value": np.array(result.value)}
    if isinstance(result.domain, Mesh):
        extras["cells"] = result.domain.cells
    arrays |= {samples.get_unused_name(name): array for name, array in extras.items()}
    with zipfile.ZipFile(path, "w") as archive:  # np.savez would take a field named "file" for its own parameter
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, array)


def _write_vtu(samples: _SampledResult, path: Path) -> None:
    import meshio

    arrays = samples.fields
    if isinstance(samples.result, Flow):
        times = samples.result.times.tolist()
        digit_count = len(str(len(times) - 1))
        arrays = {
            f"{name} {index:0{digit_count}} (t = {time:.9g})": snapshots[index]
            for name, snapshots in samples.fields.items()
            for index, time in enumerate(times)
        }
    # meshio writes a name into the XML as it is.
    point_data = {escape(name).encode("ascii", "xmlcharrefreplace").decode(): array for name, array in arrays.items()}
    meshio.Mesh(*_build_geometry(samples), point_data=point_data).write(path, "vtu")


def _write_xdmf(samples: _SampledResult, path: Path) -> None:
    """The numbers go into the XML. The usual second file, in HDF5, could overwrite a dataset of the same name."""
    import meshio

    if not isinstance(samples.result, Flow):
        meshio.Mesh(*_build_geometry(samples), point_data=dict(samples.fields)).write(path, "xdmf", data_format="XML")
        return
    with meshio.xdmf.TimeSeriesWriter(path, data_format="XML") as writer:
        writer.write_points_cells(*_build_geometry(samples))
        for index, time in enumerate(samples.result.times.tolist()):
            writer.write_data(time, point_data={name: values[index] for name, values in samples.fields.items()})


def _build_geometry(samples: _SampledResult) -> tuple[np.ndarray, list[tuple[str, np.ndarray]]]:
    """Return the points in three dimensions, and the cells as meshio takes them."""
    dim, source = samples.domain.dim, samples.result.domain
    if dim > 3:
        raise ExtremalError(f"This format holds at most 3 coordinates, and the result has {dim}. Use .csv or .npz")
    points = np.pad(samples.points, ((0, 0), (0, 3 - dim)))
    if isinstance(source, Mesh):
        return points, [(_SIMPLEX_TYPES[dim], _orient_cells(source))]
    indices = np.arange(len(points)).reshape(samples.domain.shape)
    if samples.domain.axes is None:
        return points, [("vertex", indices[:, None])]
    corners = [indices[_select_corner(offsets)].ravel() for offsets in _BOX_CORNERS[dim]]
    return points, [(_BOX_TYPES[dim], np.column_stack(corners))]


def _select_corner(offsets: Iterable[int]) -> tuple[slice, ...]:
    return tuple(slice(1, None) if offset else slice(-1) for offset in offsets)


def _orient_cells(mesh: Mesh) -> np.ndarray:
    """A mesh sorts the vertices of each cell, but ParaView's integrals need positive volumes."""
    cells = mesh.cells.copy()
    inverted_mask = np.linalg.det(mesh.inverses) < 0
    cells[inverted_mask, :2] = mesh.cells[inverted_mask, 1::-1]
    return cells


_WRITERS: dict[str, Callable[[_SampledResult, Path], None]] = {
    ".vtu": _write_vtu,
    ".xdmf": _write_xdmf,
    ".csv": _write_csv,
    ".npz": _write_npz,
}
