"""The variables of a MATLAB file, with the axes that MATLAB shows. Structs and cells become groups."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy

from extremal.arrays.hdf5_files import read_dataset
from extremal.arrays.tree import ArrayNode, GroupNode, Node, OtherNode, create_array_node

MATLAB_SIGNATURE = b"MATLAB"
_NUMERIC_CLASSES = {"double", "single", "logical", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))}


def open_classic_matlab(path: Path) -> Node:
    """Open a file of version 4 to 7."""
    variables = scipy.io.loadmat(path, appendmat=False, spmatrix=False)
    names = [name for name in variables if not name.startswith("__")]
    return GroupNode({name: partial(_create_classic_node, variables[name]) for name in names})


def _create_classic_node(value: Any) -> Node:
    if scipy.sparse.issparse(value):
        return ArrayNode(value.shape, value.dtype, value.toarray)
    if type(value) is not np.ndarray:  # SciPy has subclasses for objects, strings, tables and function handles
        return OtherNode("a MATLAB object")
    if value.dtype.names and value.size == 1:
        return GroupNode({name: partial(_create_classic_node, value[name].item()) for name in value.dtype.names})
    if value.dtype.names:
        elements = value.ravel(order="F")
        return _create_cell_node(value.shape, lambda index: _create_classic_node(elements[index : index + 1]))
    if value.dtype.kind == "O":
        elements = value.ravel(order="F")
        return _create_cell_node(value.shape, lambda index: _create_classic_node(elements[index]))
    return create_array_node(value.shape, value.dtype, value.view)


def create_hdf5_matlab_node(item: h5py.HLObject) -> Node:
    """Return the node of an item in a file of version 7.3, which stores its axes in reverse."""
    matlab_class = _get_class(item)
    if matlab_class not in {*_NUMERIC_CLASSES, "cell", "struct", "canonical empty", None}:
        return OtherNode("text" if matlab_class == "char" else f"a MATLAB {matlab_class}")
    if isinstance(item, h5py.Group):
        return _create_sparse_node(item) if "MATLAB_sparse" in item.attrs else _create_struct_node(item)
    if item.attrs.get("MATLAB_empty"):  # the dataset holds the shape
        shape = tuple(item[()].ravel().tolist())
        return ArrayNode(shape, np.dtype(float), partial(np.empty, shape if 0 in shape else (0, 0)))
    if item.dtype.kind == "O":
        references = item[()].ravel()
        return _create_cell_node(item.shape[::-1], lambda index: create_hdf5_matlab_node(item.file[references[index]]))
    return create_array_node(item.shape[::-1], item.dtype, lambda: read_dataset(item).T)


def _get_class(item: h5py.HLObject) -> str | None:
    value = item.attrs.get("MATLAB_class")
    return value.decode() if isinstance(value, bytes) else value


def _create_struct_node(group: h5py.Group) -> Node:
    members = {name: group[name] for name in group if not name.startswith("#")}
    first = next(iter(members.values()), None)
    # In a struct array, each field is a dataset of references without a class of its own.
    if not (isinstance(first, h5py.Dataset) and first.dtype.kind == "O" and _get_class(first) is None):
        return GroupNode({name: partial(create_hdf5_matlab_node, member) for name, member in members.items()})
    references = {name: member[()].ravel() for name, member in members.items()}

    def create_element(index: int) -> Node:
        return GroupNode(
            {name: partial(create_hdf5_matlab_node, group.file[references[name][index]]) for name in members}
        )

    return _create_cell_node(first.shape[::-1], create_element)


def _create_sparse_node(group: h5py.Group) -> Node:
    shape = (int(group.attrs["MATLAB_sparse"]), len(group["jc"]) - 1)
    if "data" not in group:  # all zero
        return ArrayNode(shape, np.dtype(float), partial(np.zeros, shape))
    entries = create_array_node(group["data"].shape, group["data"].dtype, partial(read_dataset, group["data"]))
    if not isinstance(entries, ArrayNode):
        return entries

    def load() -> np.ndarray:
        matrix = scipy.sparse.csc_array((entries.load(), group["ir"][()], group["jc"][()]), shape=shape)
        matrix.check_format(full_check=True)  # toarray trusts the indices
        return matrix.toarray()

    return ArrayNode(shape, entries.dtype, load)


def _create_cell_node(shape: tuple[int, ...], create_element: Callable[[int], Node]) -> Node:
    return GroupNode({str(index): partial(create_element, index) for index in range(math.prod(shape))}, shape)
