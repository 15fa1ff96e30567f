"""One HDF5 file of plain arrays, which is filled some rows at a time.

HDF5's own bookkeeping does not survive a kill, and one process alone may write it. So the whole file is laid out
first, and rows then go straight to their bytes. Any number of processes can do that, and stop at any moment.
"""

import math
import os
from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np
import torch
from torch import Tensor

from extremal.errors import ExtremalError
from extremal.files.atomic import Path
from extremal.files.hdf5 import open_hdf5
from extremal.files.recipes import VERSION, check_header


def lay_out(path: Path, header: Mapping[str, Any], shapes: Mapping[str, tuple[tuple[int, ...], torch.dtype]]) -> None:
    """A file with room for each array, which reads as zeros."""
    with path.open("w+b") as raw, h5py.File(raw, "w") as file:
        file.attrs.update({"format": "extremal", "version": VERSION, **header})
        for name, (shape, dtype) in shapes.items():
            settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            settings.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            file.create_dataset(
                name, shape, torch.empty(0, dtype=dtype).numpy().dtype, dcpl=settings, fill_time="never"
            )


class Table:
    """An open file. It stays the same when another takes its name."""

    def __init__(self, path: Path, stamp: tuple[int, int] | None = None, *, writable: bool = False) -> None:
        """`stamp` is that of the file which the name must still stand for. A lock would block `write` on Windows."""
        self._stamp = (status := path.stat()).st_size, status.st_mtime_ns
        if stamp not in (None, self._stamp):
            raise ExtremalError(f"{path} has changed since it was loaded. Load it again.")
        path = path.resolve()
        self.path = path
        self._file = open_hdf5(path, locking=False if writable else None)
        self._arrays: dict[str, Any] = {}
        try:
            self.header = dict(self._file.attrs)
            check_header(self.header)
            self._file.visititems(self._admit)  # it follows no link to another file
        except BaseException:
            self._file.close()
            raise

    def _admit(self, name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            if item.is_virtual or item.external:
                raise ExtremalError(f"Its array {name} lies in another file")
            # Tools such as h5repack may have compressed it, which at best gains a thousand times.
            if item.nbytes > 1100 * max(item.id.get_storage_size(), 1):
                raise ExtremalError(f"It asks for an absurd size: {name} has the shape {item.shape}, but no such data")
            self._arrays[name] = item

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def shape(self, name: str) -> tuple[int, ...]:
        return self._arrays[name].shape

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._arrays.values())

    def read(self, name: str, rows: Tensor | None = None) -> Tensor:
        array = self._arrays[name]
        if rows is None:
            return torch.from_numpy(np.asarray(array[()]))
        wanted, back = np.unique(rows.numpy(), return_inverse=True)
        result, start = np.empty((len(wanted), *array.shape[1:]), array.dtype), 0
        for run in np.split(wanted, np.flatnonzero(np.diff(wanted) > 1) + 1) if result.size else ():
            array.read_direct(result, np.s_[run[0] : run[-1] + 1], np.s_[start : start + len(run)])
            start += len(run)
        return torch.from_numpy(result if np.array_equal(wanted, rows) else result[back])

    def write(self, arrays: Mapping[str, Tensor], start: int = 0, sync: bool = True) -> None:
        """Rows from `start` on. With `sync`, they and all earlier ones are on the disk when it returns."""
        with self.path.open("r+b") as file:
            for name, values in arrays.items():
                array = self._arrays[name]
                if values.shape[1:] != array.shape[1:] or (values.ndim and start + len(values) > len(array)):
                    raise ExtremalError(f"The rows of {name} differ in shape, so they do not make one array")
                if values.numel():
                    file.seek(array.id.get_offset() + start * math.prod(array.shape[1:]) * array.dtype.itemsize)
                    file.write(np.ascontiguousarray(values.numpy(force=True), array.dtype).data)
            if sync:
                file.flush()
                os.fsync(file.fileno())

    def __enter__(self) -> "Table":
        return self

    def __exit__(self, *details: object) -> None:
        self._file.close()

    def __deepcopy__(self, memo: Any) -> "Table":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.path, self._stamp)
