"""Refusal of a request that cannot fit in memory or on disk, before any of it is allocated."""

import math
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from extremal.errors import SizeLimitError

FLOAT_BYTES = 8
MAX_DERIVATIVE_ORDER = 64
MAX_LAYER_COUNT = 10_000
"""For depths and other counts of submodules, each of which takes Python objects beside its weights."""
_WEIGHT_BYTES = 4
_MIN_CHECKED_BYTES = 2**26
"""A smaller request fits wherever torch does, so the system is not queried for it."""
_CGROUP_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_BYTE_UNITS = ("bytes", "kB", "MB", "GB", "TB", "PB")


def check_memory(request: str, byte_count: float, remedy: str = "Reduce these values.") -> None:
    """Raise if `byte_count`, a lower bound on the memory that `request` needs, exceeds the limit of this process.

    `request` names the parameters and their values, as in "n=1000".
    """
    if byte_count > _MIN_CHECKED_BYTES and byte_count > (limit := get_memory_limit()):
        raise SizeLimitError(
            f"{request} needs at least {format_bytes(byte_count)}, which exceeds the memory limit of "
            f"{format_bytes(limit)}. {remedy}"
        )


def check_weight_count(weight_count: int, **arguments: object) -> None:
    """Raise if so many weights do not fit in memory. `arguments` are those that set their count."""
    request = ", ".join(f"{name}={value}" for name, value in arguments.items())
    check_memory(f"A model with {request}", weight_count * _WEIGHT_BYTES)


def check_layer_widths(widths: Sequence[int], name: str = "hidden") -> None:
    """Raise if dense layers between these widths, from the input to the output, do not fit in memory."""
    weight_count = sum(inputs * outputs for inputs, outputs in pairwise(widths))
    check_memory(f"A network with layers of widths {list(widths)}, from {name},", weight_count * _WEIGHT_BYTES)


def check_disk_space(request: str, byte_count: float, directory: Path) -> None:
    """Raise if a file of `byte_count` bytes exceeds the free space in `directory`."""
    if byte_count > (limit := shutil.disk_usage(directory).free):
        raise SizeLimitError(
            f"{request} needs {format_bytes(byte_count)}, which exceeds the limit of {format_bytes(limit)} of free "
            f"disk space in {directory}."
        )


def get_memory_limit() -> int:
    """Return the least of the machine's memory with swap, its container's limit, and this process's resource limits."""
    import psutil  # a lazy import, since most calls never get here

    limits = [psutil.virtual_memory().total + psutil.swap_memory().total]
    for name in _CGROUP_LIMIT_FILES:
        with suppress(OSError, ValueError):  # no such controller, or "max"
            limits.append(int(Path(name).read_text(encoding="ascii")))
    if sys.platform == "linux":
        process = psutil.Process()
        limits += [process.rlimit(resource)[0] for resource in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA)]
    return min(limit for limit in limits if limit > 0)


def format_bytes(byte_count: float) -> str:
    rounded = float(f"{min(byte_count, 1e300):.3g}")
    exponent = min(int(math.log10(max(rounded, 1))) // 3, len(_BYTE_UNITS) - 1)
    return f"{rounded / 1000**exponent:.3g} {_BYTE_UNITS[exponent]}"
