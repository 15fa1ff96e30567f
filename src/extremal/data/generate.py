"""Datasets from a functional and random functions."""

import math
from collections.abc import Callable
from typing import Any

import torch
from tqdm.auto import tqdm

from extremal.data.dataset import Dataset
from extremal.data.resumable import to_file
from extremal.data.source import Source
from extremal.data.stored import read_dataset
from extremal.domains import Domain, require_domain
from extremal.errors import whole_number
from extremal.files import as_path, named
from extremal.files.suffixes import check_native_suffix
from extremal.functionals import Functional, require_functional
from extremal.limits import FLOAT_BYTES, check_memory
from extremal.parallel import Team, block_workers, copy_on

MAX_FUNCTION_COUNT = 10**12
MAX_WORKER_COUNT = 4096
_BLOCKS_IN_A_CHUNK = 32


def generate(
    J: Functional,
    family: Any,
    domain: Domain,
    *,
    n: int,
    seed: int,
    given: Any = None,
    path: Any = None,
    overwrite: bool = False,
    chunk: int | None = None,
    workers: int | None = None,
    device: Any = None,
    parallel: bool = True,
    progress: bool | None = None,
) -> Dataset:
    """Draw n functions, and label each with its integrand, value and functional derivative.

    `family` is one family for all fields, or a sequence with one for each. `given` maps each given function to a
    family, or to an expression that all samples share. Function i depends only on the seed and i.

    With a `path` it writes an HDF5 file, about `chunk` functions at a time, and resumes where the same call stopped. It
    replaces other data only with `overwrite`. The labels are worked out on `device`, by so many `workers` threads, and
    unless `parallel` is off, by all the processes of `torchrun`. None of that but the device changes a bit of them.
    """
    require_functional("J", J)
    require_domain(domain)
    n, workers = (
        whole_number("n", n, 1, MAX_FUNCTION_COUNT),
        None if workers is None else whole_number("workers", workers, 1, MAX_WORKER_COUNT),
    )
    source, team = Source(copy_on(J, device), family, domain, given, n, seed), Team.join(parallel)
    blocks = _BLOCKS_IN_A_CHUNK if chunk is None else math.ceil(whole_number("chunk", chunk) / source.size)
    hidden = team.hides(progress)
    with block_workers(workers) as spread, tqdm(total=n, desc="generate", delay=not progress, disable=hidden) as bar:
        if path is None:
            return _in_memory(source, spread, team, bar)
        with named("write", path := as_path(path)):
            check_native_suffix(path)
            to_file(source, spread, team, bar, path.resolve(), overwrite, blocks)
    with named("read", path):
        return read_dataset(path)


def _in_memory(source: Source, spread: Callable, team: Team, bar: Any) -> Dataset:
    points = len(source.domain)
    label_bytes = source.n * (1 + points + points * len(source.families)) * FLOAT_BYTES
    check_memory(f"n={source.n} on {points} points", label_bytes, "Reduce n, or pass a path to write to a file.")
    whole = source.draw(0, source.n)
    shapes = {"integrand": [points], "value": [], "derivative": [points, len(source.families)]}
    labels = {name: torch.empty(source.n, *shape, dtype=torch.float64) for name, shape in shapes.items()}

    def fill(block: int) -> None:
        index = slice(*source.span(block))
        for name, values in source.labels(whole.select(index), index.start).items():
            labels[name].numpy()[index] = values.numpy()
        bar.update((index.stop - index.start) * team.size)

    edges = [source.count * rank // team.size for rank in range(team.size + 1)]
    with team.together():
        mine = range(*edges[team.rank : team.rank + 2])
        spread(fill, mine[:1])  # what is derived or tabulated on first use is then there for all threads
        spread(fill, mine[1:])
    if team.size > 1:
        team.require_same("what they generate", source.job)
        for rank in range(team.size):
            for values in labels.values():
                team.share(values[edges[rank] * source.size : edges[rank + 1] * source.size], rank)
    return source.dataset(whole, labels)
