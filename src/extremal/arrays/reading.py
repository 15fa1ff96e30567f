"""`read_array`, and the choice of a reader by a file's content."""

import os
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import h5py
import numpy as np

from extremal.arrays.axes import arrange_axes, parse_axes
from extremal.arrays.hdf5_files import create_hdf5_node
from extremal.arrays.matlab_files import MATLAB_SIGNATURE, create_hdf5_matlab_node, open_classic_matlab
from extremal.arrays.netcdf_files import CLASSIC_SIGNATURES, create_netcdf_node, open_netcdf
from extremal.arrays.numpy_files import NPY_SIGNATURE, open_npy, open_npz
from extremal.arrays.sources import TableSource, TreeSource
from extremal.arrays.tables.options import ColumnSelector, TableOptions, validate_selector
from extremal.arrays.tree import Node
from extremal.errors import ExtremalError, require
from extremal.files import as_path, named
from extremal.files.hdf5 import open_hdf5

_ZIP_SIGNATURE = b"PK\x03\x04"
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
"""That of `.xls`, and of any workbook with a password."""
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "content.xml"}
_NETCDF_SUFFIXES = (".nc", ".nc4", ".cdf")


def read_array(
    path: str | os.PathLike[str],
    name: ColumnSelector = None,
    axes: str | Sequence[str] | None = None,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
) -> np.ndarray:
    """Read one array in float64, from delimited text, a spreadsheet, or a NumPy, MATLAB, HDF5 or NetCDF file.

    Missing values are NaN. The last three options are for tables, and are needed only where an error asks for one.

    Args:
        path: The file. Its content decides the format.
        name: An array, as in "u", "group/u", "cells/0" or "u.real". In a table, the header or the index of a column,
            a list of those, or a slice. By default the file's only array, or all the numeric columns.
        axes: The names of the stored axes, such as "x, t". The result has them in the order batch, t, points or x, y,
            z, then fields or dim. Axes of length one are dropped or added as needed. Without `axes`, a row or a column
            becomes a vector.
        separator: The character between cells, or " " for any whitespace.
        decimal: The decimal mark, "." or ",".
        header: Whether a first row of numbers is a header.

    Raises:
        ExtremalError: If the file is unreadable or ambiguous, or has no such array of real numbers.
    """
    path = as_path(path)
    name = validate_selector(name)
    require("axes", axes, (str, list, tuple, type(None)), "names of axes, such as 'x, t'")
    options = TableOptions(separator, decimal, header)
    with named("read", path):
        axis_names = None if axes is None else parse_axes(axes)
        with _open_source(path, options) as source:
            array = arrange_axes(str(name or "The array"), source.read(name), axis_names)
        # A table stays in column-major order, since a copy would double the memory.
        return array if isinstance(source, TableSource) else np.require(array, float, ["C", "W"])


def list_arrays(path: str | os.PathLike[str], options: TableOptions | None = None) -> dict[str, str]:
    """Return a description of each array or column of a file, by the name that `read_array` takes."""
    path = as_path(path)
    with named("read", path), _open_source(path, options or TableOptions()) as source:
        return source.describe()


@contextmanager
def _open_source(path: Path, options: TableOptions) -> Iterator[TreeSource | TableSource]:
    with path.open("rb") as stream:
        signature = stream.read(128)
    if not signature:
        raise ExtremalError("The file is empty")
    with ExitStack() as resources:
        root = _open_tree(path, signature, resources)
        yield _open_tables(path, signature, options) if root is None else TreeSource(root, path.stem)


def _open_tree(path: Path, signature: bytes, resources: ExitStack) -> Node | None:
    """Return None for a file of tables."""
    if h5py.is_hdf5(path):
        file = resources.enter_context(open_hdf5(path))
        file.flush()  # what another handle in this process has written is then visible to the NetCDF library
        if signature.startswith(MATLAB_SIGNATURE):
            return create_hdf5_matlab_node(file)
        if "_NCProperties" not in file.attrs and path.suffix.lower() not in _NETCDF_SUFFIXES:
            return create_hdf5_node(file)
        return create_netcdf_node(resources.enter_context(open_netcdf(path)))
    if signature.startswith(CLASSIC_SIGNATURES):
        return create_netcdf_node(resources.enter_context(open_netcdf(path)))
    if signature.startswith(NPY_SIGNATURE):
        return open_npy(path)
    if signature.startswith(_ZIP_SIGNATURE):
        archive = resources.enter_context(zipfile.ZipFile(path))
        return None if _WORKBOOK_MEMBERS & set(archive.namelist()) else open_npz(archive)
    # Version 4 has no signature. MATLAB's `save -ascii` also writes to this suffix.
    if b"\0" in signature and (signature.startswith(MATLAB_SIGNATURE) or path.suffix.lower() == ".mat"):
        return open_classic_matlab(path)
    return None


def _open_tables(path: Path, signature: bytes, options: TableOptions) -> TableSource:
    """The readers are imported lazily, since pandas is slow to import."""
    if signature.startswith((_ZIP_SIGNATURE, _OLE_SIGNATURE)):
        from extremal.arrays.tables.spreadsheets import open_workbook

        return TableSource(open_workbook(path, options))
    from extremal.arrays.tables.delimited_text import read_delimited_text

    table = read_delimited_text(path, options)
    return TableSource({"" if table.headers.rows else path.stem: lambda: table})
