"""Generation into a file, by any number of processes that may stop at any moment."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from extremal.data.layout import Contents, begin
from extremal.data.source import Source
from extremal.errors import ExtremalError
from extremal.files import Path, named, publish, replacing
from extremal.files.tables import Table
from extremal.limits import check_disk_space
from extremal.parallel import Team


def to_file(source: Source, spread: Callable, team: Team, bar: Any, path: Path, overwrite: bool, blocks: int) -> None:
    """The file grows under another name, and `done` marks each block once it is on the disk."""
    partial, pair = path.with_name(f"{path.name}.partial"), source.block(0, 2)
    contents = Contents.of(pair)
    rows = contents.rows(Contents.of(pair.select(slice(1))))
    team.require_same("what they generate", job := source.job)
    with team.together():
        if path.is_dir():
            raise ExtremalError("It is a folder")
        finished = not overwrite and _holds(path, job, overwrite)
        if not (finished or team.rank or _holds(partial, job, overwrite)):
            row_bytes = sum(contents.arrays[name][0].nbytes for name in rows)
            check_disk_space(f"n={source.n}", source.n * row_bytes, path.parent)
            with replacing(partial, permission_source=path) as draft:
                begin(draft, pair, contents, rows, source.n, job=job, done=torch.zeros(source.count, dtype=torch.uint8))
    if finished:
        return
    with Table(partial, writable=True) as table:
        with team.together():
            waiting = (table.read("done") == 0).nonzero()[:, 0].tolist()
        bar.update(source.n - sum(stop - start for start, stop in map(source.span, waiting)))

        def write(block: int) -> None:
            data = source.block(block)
            if (own := Contents.of(data)).recipe != contents.recipe:
                raise ExtremalError("The given functions differ in kind, so they do not make one array")
            table.write({name: own.arrays[name] for name in rows}, source.span(block)[0], sync=False)
            bar.update(len(data) * team.size)

        def commit(chunk: list[int]) -> None:
            table.write({})
            for block in chunk:
                table.write({"done": torch.ones(1, dtype=torch.uint8)}, block, sync=False)

        # The disk catches up with one chunk while the next is worked out.
        with team.together(), named("write", path), ThreadPoolExecutor(1) as background:
            mine, pending = waiting[team.rank :: team.size], background.submit(lambda: None)
            for start in range(0, len(mine), blocks):
                spread(write, chunk := mine[start : start + blocks])
                pending.result()
                pending = background.submit(commit, chunk)
            pending.result()
            table.write({})
    with team.together():
        if not team.rank:
            publish(partial, path)


def _holds(path: Path, job: str, overwrite: bool) -> bool:
    """Whether a file is of this very job. If it is something else, it must be free to go."""
    try:
        with Table(path) as table:
            if table.header.get("job") == job:
                return True
    except (OSError, ExtremalError):
        pass
    if path.exists() and not overwrite:
        raise ExtremalError(f"{path.name} is there, with other data. Choose another name, or pass overwrite=True")
    return False
