"""The variables of a NetCDF file, unpacked, and with NaN for missing values."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from extremal.arrays.tree import GroupNode, Node, OtherNode, create_array_node
from extremal.errors import ExtremalError

if TYPE_CHECKING:
    import netCDF4

CLASSIC_SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05")


@contextmanager
def open_netcdf(path: Path) -> Iterator["netCDF4.Dataset"]:
    import netCDF4  # slow to import

    try:
        # From memory, the library takes no lock, and fails at the end of a truncated file rather than reading zeros.
        dataset = netCDF4.Dataset("memory", memory=np.memmap(path, mode="r").data)
    except PermissionError:  # it also reads a header in blocks, which may pass the end of a file with little data
        dataset = netCDF4.Dataset(path)
        if (
            sum(variable.size * variable.dtype.itemsize for variable in dataset.variables.values())
            > path.stat().st_size
        ):
            dataset.close()
            raise ExtremalError("The file is damaged or truncated: its variables are larger than the file") from None
    with dataset:
        yield dataset


def create_netcdf_node(group: "netCDF4.Dataset") -> Node:
    children: dict[str, Callable[[], Node]] = {}
    children |= {name: partial(_create_variable_node, variable) for name, variable in group.variables.items()}
    children |= {name: partial(create_netcdf_node, subgroup) for name, subgroup in group.groups.items()}
    return GroupNode(children)


def _create_variable_node(variable: "netCDF4.Variable") -> Node:
    if "grid_mapping_name" in variable.ncattrs():
        return OtherNode("a description of a map projection")
    return create_array_node(variable.shape, np.dtype(variable.dtype), partial(_decode_variable, variable))


def _decode_variable(variable: "netCDF4.Variable") -> np.ndarray:
    values = np.ma.asarray(variable[...])
    if values.dtype.kind == "O":
        raise ExtremalError(f"{variable.name} has rows of varying length, so it is not an array of numbers")
    return values.astype(float, copy=False).filled(np.nan) if values.dtype.kind in "iuf" else values.data
