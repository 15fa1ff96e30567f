"""Opening an HDF5 file for reading, beside other handles to it."""

from pathlib import Path

import h5py

from extremal.errors import ExtremalError


def open_hdf5(path: Path, *, locking: bool | None = None) -> h5py.File:
    """Open a file read-only, by default with h5py's default locking.

    HDF5 refuses a second handle in one process unless both agree on locking, so the default lets users open the same
    file with h5py. The other settings serve where that fails: beside a handle that has one, under another process's
    lock, or on a file system without locks.
    """
    errors = []
    for setting in dict.fromkeys((locking, False, None, True)):
        try:
            return h5py.File(path, "r", locking=setting)
        except OSError as error:
            errors.append(error)
    if any("open for write" in str(error) for error in errors):
        raise ExtremalError("Another program has it open for writing, or ended without closing it") from errors[0]
    raise errors[0]
