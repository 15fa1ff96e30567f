"""A file is whole or is not there, and an error names it."""

import os
import pathlib
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from extremal.errors import ExtremalError, require

Path = pathlib.Path


def as_path(path: Any) -> Path:
    require("path", path, (str, os.PathLike), "the name of a file")
    return Path(path).expanduser()


@contextmanager
def named(verb: str, path: Path) -> Iterator[None]:
    """Whatever goes wrong becomes one error with the file's name. A damaged file can make a library raise anything."""
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        if isinstance(error, OSError) and (error.errno or 0) > 0:
            cause = os.strerror(error.errno or 0)
        elif isinstance(error, MemoryError):
            cause = "It does not fit in the available memory"
        elif not isinstance(error, ExtremalError | ImportError) and verb == "read":
            cause = f"It is damaged or cut short ({type(error).__name__}: {cause})"
        prefix = f"Cannot {verb} {path}: "
        raise ExtremalError(prefix + cause.removeprefix(prefix).rstrip(".") + ".") from error


@contextmanager
def replacing(path: Path, permission_source: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path, whose file replaces `path` only once it is complete.

    It has the permissions of `permission_source`, by default `path`, from the start, so private data never shows.
    """
    path = path.resolve()
    permission_source = permission_source or path
    temporary_path = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        temporary_path.touch(0o600 if permission_source.exists() else 0o666, exist_ok=False)
        _copy_permissions(permission_source, temporary_path)
        yield temporary_path
        publish(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the mode, and the group and the owner as far as this user may."""
    if not source.exists():
        return
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(destination, -1, source.stat().st_gid)
            os.chown(destination, source.stat().st_uid, -1)
    with suppress(PermissionError):  # a file system without modes, such as FAT
        shutil.copymode(source, destination)


def publish(draft: Path, path: Path) -> None:
    _copy_permissions(path, draft)
    with draft.open("r+b") as file:
        os.fsync(file.fileno())
    os.replace(draft, path)
    with suppress(OSError):  # not every system can sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
