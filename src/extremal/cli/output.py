"""What a subcommand prints and writes."""

import os
from pathlib import Path
from typing import Any

import click

import extremal as ex
from extremal.errors import ExtremalError


def require_free(force: bool, output: str | None, plot: str | None, *others: str | None) -> None:
    """Before the work, so that none is lost. `others` are the further files of the command."""
    paths = [Path(name).expanduser().resolve() for name in (output, plot, *others) if name is not None]
    if twice := [path for path in paths if paths.count(path) > 1]:
        raise ExtremalError(f"{twice[0]} is named for two purposes. Give each file its own name.")
    for path in (Path(name).expanduser() for name in (output, plot) if name is not None):
        if path.is_dir() or not os.access(path.parent, os.W_OK):
            cause = "it is a folder" if path.is_dir() else "its folder is missing or closed"
            raise ExtremalError(f"Cannot write {path}: {cause}.")
        if path.exists() and not force:
            raise ExtremalError(f"{path} is there already. Choose another name, or pass --force.")
    if plot and Path(plot).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ExtremalError(f"--plot needs a name that ends in .png, .svg or .pdf; got {plot}.")


def check_output_suffix(name: str | None, *, can_export: bool) -> bool:
    """Refuse, before the work, a suffix that the command cannot write. Return whether it is one of `export_result`."""
    from extremal.files import named
    from extremal.files.suffixes import EXPORT_SUFFIXES, check_native_suffix

    path = Path(name or "")
    if can_export and path.suffix.lower() in EXPORT_SUFFIXES:
        return True
    with named("write", path):
        check_native_suffix(path)
    return False


def draw(result: Any, name: str | None) -> None:
    from extremal.files import as_path, named, replacing

    if name:
        with named("write", path := as_path(name)), replacing(path) as draft:
            ex.plot(result).savefig(draft, format=path.suffix[1:].lower())


def is_first() -> bool:
    """Of the processes of `torchrun`."""
    return os.environ.get("RANK", "0") == "0"


def say(*lines: Any) -> None:
    for line in lines:
        if line is not None and is_first():
            click.echo(line)
