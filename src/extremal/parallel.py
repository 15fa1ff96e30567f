"""Who does the work: the processes that `torchrun` has started, their threads and their devices."""

import atexit
import copy
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from extremal.errors import ExtremalError


@dataclass(frozen=True)
class Team:
    """Every member must make the same calls, in the same order. For a team of one they do nothing."""

    rank: int = 0
    size: int = 1

    @staticmethod
    def join(wanted: bool = True) -> "Team":
        if not (wanted and dist.is_available()):
            return Team()
        if not dist.is_initialized():
            if int(os.environ.get("WORLD_SIZE", "1")) == 1 or "MASTER_ADDR" not in os.environ:
                return Team()
            dist.init_process_group("gloo")
            atexit.register(_destroy_process_group)
        return Team(dist.get_rank(), dist.get_world_size())

    def sum(self, values: Tensor) -> Tensor:
        if self.size == 1:
            return values
        total = _portable(values)
        dist.all_reduce(total)
        return total.to(values.device)

    def any(self, flag: bool) -> bool:
        return flag if self.size == 1 else bool(self.sum(torch.tensor(int(flag))))

    def gather(self, value: Any) -> list[Any]:
        """The plain data or the CPU tensors of each member."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def cat(self, rows: Tensor) -> Tensor:
        return rows if self.size == 1 else torch.cat(self.gather(rows.cpu().clone())).to(rows.device)

    def share(self, values: Tensor, owner: int = 0) -> None:
        """Overwrite a tensor with the owner's."""
        if self.size > 1 and values.numel():
            moved = _portable(values, clone=False)
            dist.broadcast(moved.view(torch.uint8) if moved.dtype == torch.bool else moved, owner)
            values.detach().copy_(moved)

    def hides(self, progress: bool | None) -> bool | None:
        """tqdm's `disable`, for a user's `progress`. Only the first member shows a bar."""
        return True if self.rank else None if progress is None else not progress

    def require_same(self, what: str, fingerprint: Any) -> None:
        if any(other != fingerprint for other in self.gather(fingerprint)):
            raise ExtremalError(
                f"The processes differ in {what}. Give all the same, with the same seeds, or pass parallel=False to "
                "let each work alone."
            )

    @contextmanager
    def together(self) -> Iterator[None]:
        """Wait for all at the end. If one has failed, all fail, and none is left waiting."""
        failure = None
        try:
            yield
        except ExtremalError as error:
            failure = error
        messages = self.gather(failure and str(failure))
        if failure or any(messages):
            raise failure or ExtremalError(next(filter(None, messages)))


ALONE = Team()


def _destroy_process_group() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


@contextmanager
def block_workers(count: int | None) -> Iterator[Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]]:
    """A `map` over so many threads, by default as many as torch has.

    Within, torch itself uses one, so that not even the rounding of a block depends on who works on it.
    """
    # Once glibc has freed one block this large, it stops handing memory back after each task, to fault it in again.
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.no_grad(), ThreadPoolExecutor(count or threads, initializer=_prepare) as pool:

            def spread(function: Callable[[Any], Any], blocks: Iterable[Any]) -> list[Any]:
                blocks = list(blocks)
                return list((pool.map if min(count or threads, len(blocks)) > 1 else map)(function, blocks))

            yield spread
    finally:
        torch.set_num_threads(threads)


def _prepare() -> None:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)


def on_device(device: Any) -> torch.device:
    """A user's device. Under `torchrun`, plain "cuda" is this process's own GPU."""
    try:
        device = torch.device(device)
    except (RuntimeError, TypeError):
        raise ExtremalError(f"device must be like 'cpu', 'cuda' or 'cuda:1'; got {device!r}.") from None
    if device.type not in ("cpu", "cuda"):
        raise ExtremalError(f"device must be the CPU or a CUDA GPU, since the work is in float64; got {device}.")
    if device.type == "cpu":
        return device
    if not (count := torch.cuda.device_count()) > (device.index or 0):
        raise ExtremalError(f"There is no {device}: this torch sees {count} GPUs. Use device='cpu'.")
    return torch.device(
        "cuda", int(os.environ.get("LOCAL_RANK", "0")) % count if device.index is None else device.index
    )


def copy_on(module: Any, device: Any) -> Any:
    """A functional or an operator as it is, or a copy if a user's `device` is another than its own."""
    if device is None or module.device == on_device(device):
        return module
    return copy.deepcopy(module).to(on_device(device))


def _portable(values: Tensor, clone: bool = True) -> Tensor:
    """Where the backend can reach it."""
    return values.detach().to(on_device("cuda") if dist.get_backend() == "nccl" else "cpu", copy=clone).contiguous()
