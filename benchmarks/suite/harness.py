"""How a feature is timed. Each runs in a process of its own, in a temporary folder."""

import contextlib
import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

AIMS = {"peer": 2, "floor": 0.5}
"""The least ratio of the baseline's time to ours. A floor is bare arithmetic, with no checks and for one case."""
BUDGET, MOST_CALLS = 0.3, 200


class Case(NamedTuple):
    build: Callable
    sizes: tuple[int, int]
    unit: str
    kind: str
    baseline: str
    agree: float | None


CASES: dict[str, Case] = {}


def case(name, small, large, unit, *, peer=None, floor=None, agree=None, each=None):
    """Enters a function of the size that returns two calls: ours and the baseline's.

    With `agree`, their results must be that near, relative to the largest. `each` maps words for the name to arguments.
    """

    def enter(build):
        for word, arguments in (each or {"": ()}).items():
            kind = "peer" if peer else "floor"
            CASES[name.format(word)] = Case(
                partial(build, *arguments), (small, large), unit, kind, peer or floor, agree
            )
        return build

    return enter


def products(function, dtype=torch.float64):
    """A call that does as many operations as the matrix products of a function do, in large square products."""
    with FlopCounterMode(display=False) as counter:
        function()
    return squares(counter.get_total_flops(), dtype)


def squares(operations, dtype=torch.float64):
    side = min(512, round((operations / 2) ** (1 / 3)))
    matrix, count = torch.randn(side, side, dtype=dtype), round(operations / 2 / side**3)
    result = torch.empty_like(matrix)
    return lambda: [torch.mm(matrix, matrix, out=result) for _ in range(count)]


def best(function, budget=BUDGET):
    """The shortest of as many calls as the budget allows. Unless the first takes ten times that, there are two."""
    times = []
    while not times or (len(times) < MOST_CALLS and sum(times) < (budget if len(times) > 1 else 10 * budget)):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return min(times)


def _megabytes(key, path="/proc/self/status"):
    return int(re.search(rf"{key}:\s*(\d+)", Path(path).read_text())[1]) / 1e3


def _measure(name, quick):
    """Our time, the baseline's, and the memory that ours adds, at the small size, a tenth of the large, and that.

    A command leaves its own peak in the file `status`.
    """
    build, (small, large), *_, agree = CASES[name]
    results, budget = {}, BUDGET / 20 if quick else BUDGET
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for size in dict.fromkeys([small] if quick else [small, large // 10, large]):
            torch.manual_seed(0)
            ours, theirs = build(size)
            if size == small:  # this also pays for imports and derivations
                mine, other = ours(), theirs()
                if agree:
                    mine, other = (
                        np.ravel(torch.as_tensor(each, dtype=torch.float64).detach()) for each in (mine, other)
                    )
                    np.testing.assert_allclose(mine, other, rtol=0, atol=agree * abs(other).max())
            Path("/proc/self/clear_refs").write_text("5")  # the peak starts anew
            before, seconds = _megabytes("VmRSS"), best(ours, budget)
            added = _megabytes("VmHWM", "status") if Path("status").exists() else _megabytes("VmHWM") - before
            results[size] = seconds, best(theirs, budget) if size in (small, large) else None, added
    return results


def _time(seconds):
    value, unit = next((seconds * f, unit) for f, unit in ((1, "s"), (1e3, "ms"), (1e6, "µs")) if seconds * f >= 1)
    return f"{float(f'{value:.2g}'):g} {unit}"


def table(words, quick):
    """Prints a Markdown row for each feature. Returns whether any failed to run."""
    context, failed, met = multiprocessing.get_context("forkserver"), False, []
    context.set_forkserver_preload(["suite", "extremal.plotting", "extremal.storage", "torch._dynamo"])
    print("| Feature | Sizes | Small | Ratio | Large | Ratio | Growth | MB | Baseline |\n" + "|---" * 9 + "|")
    for name, (_, (small, large), unit, kind, baseline, _) in CASES.items():
        if words and not any(word in name for word in words):
            continue
        try:
            with ProcessPoolExecutor(1, context) as pool:
                results = pool.submit(_measure, name, quick).result()
        except Exception as error:
            failed = True
            print(f"{name} failed:\n{error!r}")
            continue
        cells = []
        for ours, theirs, _ in (results[size] for size in (small, large) if size in results):
            met.append(theirs / ours >= AIMS[kind])
            cells += [_time(ours), ("{:g}" if met[-1] else "**{:g}**").format(float(f"{theirs / ours:.2g}"))]
        cells += [""] * 3 if quick else [f"{results[large][0] / results[large // 10][0]:.1f}"]
        sizes, memory = f"{small:,}" + f"; {large:,}" * (not quick), results[max(results)][2]
        print(
            f"| {name} | {sizes} {unit} | {' | '.join(cells)} | {max(memory, 0):.0f} | {kind}: {baseline} |", flush=True
        )
    print(f"\n{sum(met)} of {len(met)} ratios meet their aim. The others are bold.")
    return failed
