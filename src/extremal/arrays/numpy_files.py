"""The arrays of `.npy` and `.npz` files. Nothing is unpickled."""

import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from extremal.arrays.tree import GroupNode, Node, create_array_node

NPY_SIGNATURE = b"\x93NUMPY"


def open_npy(path: Path) -> Node:
    return _create_node(lambda: path.open("rb"))


def open_npz(archive: zipfile.ZipFile) -> Node:
    members = [name for name in archive.namelist() if name.endswith(".npy")]
    return GroupNode(
        {name.removesuffix(".npy"): partial(_create_node, partial(archive.open, name)) for name in members}
    )


def _create_node(open_stream: Callable[[], IO[bytes]]) -> Node:
    with open_stream() as stream:
        version = np.lib.format.read_magic(stream)
        read_header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        shape, _, dtype = read_header(stream)
    if version >= (3, 0) and dtype.names:  # NumPy has no public reader of this header, whose names are in UTF-8
        dtype.names = tuple(name.encode("latin-1").decode() for name in dtype.names)

    def load() -> np.ndarray:
        with open_stream() as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)

    return create_array_node(shape, np.dtype(object) if dtype.hasobject else dtype, load)
