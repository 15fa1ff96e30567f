"""The datasets of a plain HDF5 file."""

from functools import partial
from pathlib import Path

import h5py
import numpy as np

from extremal.arrays.tree import GroupNode, Node, OtherNode, create_array_node
from extremal.errors import ExtremalError
from extremal.files.hdf5 import open_hdf5

_MAX_COMPRESSION_RATIO = 1100
"""Slightly above the best ratio of gzip."""
_MAX_UNSTORED_BYTES = 2**30
_ENCODING_ATTRIBUTES = (
    "scale_factor",
    "add_offset",
    "_FillValue",
    "missing_value",
    "valid_range",
    "valid_min",
    "valid_max",
)


def create_hdf5_node(item: h5py.HLObject | None) -> Node:
    """`item` is None for a link whose target does not exist."""
    if isinstance(item, h5py.Group):
        return GroupNode({name: partial(_create_child_node, item, name) for name in item}, identity=item.id)
    if not isinstance(item, h5py.Dataset):
        return OtherNode("a link to something that is missing" if item is None else "a data type")
    if item.shape is None:
        return OtherNode("a dataset without a value")
    return create_array_node(item.shape + item.dtype.shape, item.dtype.base, partial(_read_decoded_dataset, item))


def _create_child_node(group: h5py.Group, name: str) -> Node:
    return create_hdf5_node(group.get(name))


def read_dataset(dataset: h5py.Dataset) -> np.ndarray:
    """Read a whole dataset, unless HDF5 would substitute fill values for data that is missing."""
    if dataset.is_virtual:
        _check_virtual_sources(dataset)
    elif dataset.nbytes > max(_MAX_UNSTORED_BYTES, _MAX_COMPRESSION_RATIO * dataset.id.get_storage_size()):
        raise ExtremalError(f"{dataset.name} declares the shape {dataset.shape}, but the file holds no such data")
    for filter_id in dataset.filter_ids:
        if not h5py.h5z.filter_avail(filter_id):
            raise ExtremalError(
                f"{dataset.name} needs the HDF5 compression filter {filter_id}. Import hdf5plugin first"
            )
    return np.asarray(dataset[()])


def _read_decoded_dataset(dataset: h5py.Dataset) -> np.ndarray:
    """Apply NetCDF's attributes for packed and missing values. Its own library can crash on a plain HDF5 file."""
    stored = read_dataset(dataset)
    attributes = {name: np.ravel(dataset.attrs[name]) for name in _ENCODING_ATTRIBUTES if name in dataset.attrs}
    if not attributes or stored.dtype.kind not in "iuf":
        return stored
    attributes = {name: value.astype(float) for name, value in attributes.items()}
    markers = np.concatenate([attributes.get(name, []) for name in ("_FillValue", "missing_value")])
    if stored.dtype.kind == "f":
        markers = markers.astype(stored.dtype)
    separate_bounds = (attributes.get("valid_min", -np.inf), attributes.get("valid_max", np.inf))
    minimum, maximum = attributes.get("valid_range", separate_bounds)
    missing_mask = np.isin(stored, markers) | (stored < minimum) | (stored > maximum)
    values = stored.astype(float) * attributes.get("scale_factor", 1) + attributes.get("add_offset", 0)
    return np.where(missing_mask, np.nan, values)


def _check_virtual_sources(dataset: h5py.Dataset) -> None:
    own_path = Path(dataset.file.filename)
    for file_name, dataset_name in {(source.file_name, source.dset_name) for source in dataset.virtual_sources()}:
        # HDF5's own order of search, without its environment variable.
        candidates = [own_path.parent / file_name, own_path.parent / Path(file_name).name, Path(file_name)]
        source_path = own_path if file_name == "." else next(filter(Path.is_file, candidates), None)
        if source_path is not None:
            with open_hdf5(source_path) as source_file:
                if isinstance(source := source_file.get(dataset_name), h5py.Dataset):
                    if source.is_virtual and source != dataset:
                        _check_virtual_sources(source)
                    continue
        raise ExtremalError(
            f"{dataset.name} is a virtual dataset, and its source {file_name}:{dataset_name} is missing"
        )
