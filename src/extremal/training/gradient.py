"""Methods that need only the gradient of the loss."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any, Literal

import torch
from torch import Tensor

from extremal.errors import ExtremalError, real_number, whole_number
from extremal.training.method import Method
from extremal.training.objective import Objective
from extremal.training.sampling import Sample
from extremal.training.term import Batching, Term

MAX_HISTORY = 10_000
_WARM_UP = 0.02
_SHORTEST_STAY = 50


@dataclass(frozen=True)
class Adam(Method):
    """The default for large models. A step takes a random `batch`, or with None all of the data.

    For a functional that counts points, by default 1,024, and for an operator functions, by default 32. With `decay`
    the learning rate rises briefly, then falls to zero along a half cosine. `weight_decay` is decoupled, as in AdamW.
    The second of `betas` is below the usual 0.999, since gradients shrink fast as a fit gains digits.
    """

    learning_rate: float = 3e-3
    batch: int | Literal["auto"] | None = "auto"
    decay: bool = True
    weight_decay: float = 0.0
    betas: tuple[float, float] = (0.9, 0.97)

    steps = 12_000
    interval = 200

    def __post_init__(self) -> None:
        real_number("learning_rate", self.learning_rate, 0)
        real_number("weight_decay", self.weight_decay, 0)
        if len(self.betas) != 2 or max(real_number("Each of betas", beta, 0) for beta in self.betas) >= 1:
            raise ExtremalError(f"betas must be two numbers below 1; got {self.betas!r}.")
        if self.batch not in (None, "auto"):
            whole_number("batch", self.batch)

    def limit(self, objective: Objective) -> int:
        return min(self.steps, max(term.steps or self.steps for term in objective.terms))

    def patience(self, steps: int) -> int:
        # A plateau is normal while the learning rate is high.
        return max(steps, 10 * self.interval) if self.decay else max(steps // 2, 10 * self.interval)

    def run(self, objective: Objective, steps: int, done: int) -> Iterator[None]:
        optimiser = torch.optim.AdamW(
            objective.trainable, self.learning_rate, self.betas, 1e-8, self.weight_decay, fused=True
        )
        _remember(optimiser, objective)
        for step, samples in zip(range(done, steps), self._samples(objective, steps, done), strict=False):
            if self.decay:
                share = min(1, (step + 1) / (_WARM_UP * steps)) * (1 + math.cos(math.pi * step / steps)) / 2
                optimiser.param_groups[0]["lr"] = self.learning_rate * share
            objective.backward(samples)
            optimiser.step()
            yield

    def _samples(self, objective: Objective, steps: int, done: int) -> Iterator[Iterable[Sample]]:
        """Those of each step. Large data is visited a window at a time, for as long as lets the steps see all of it."""
        windows, first = objective.windows, objective.terms[0]
        if not windows:
            yield from zip(*(self._draws(term, objective, 0, done) for term in objective.terms), strict=True)
        while self.batch is None:
            wholes = (Sample.whole(term) for read in windows for term in read())
            yield (replace(whole, shares=whole.shares / len(windows)) for whole in wholes)
        stay = max(1, min(len(first.shares) // self._count(first), max(_SHORTEST_STAY, steps // len(windows))))
        for visit in count(done // stay):
            terms, skipped = windows[visit % len(windows)](), max(0, done - visit * stay)
            draws = (self._draws(term, objective, visit, skipped) for term in terms)
            yield from islice(zip(*draws, strict=True), stay - skipped)
            del terms  # before the next are read

    def _count(self, term: Term) -> int:
        if self.batch is None:
            return len(term.shares)
        return term.count(None if self.batch == "auto" else self.batch, Batching(1024, 8, 32))

    def _draws(self, term: Term, objective: Objective, visit: int, done: int) -> Iterator[Sample]:
        """Each pass over the term is in a new order."""
        whole, size = Sample(term, torch.arange(len(term.shares)), term.shares, term.shares), self._count(term)
        while size >= len(whole):
            yield whole
        passes, skipped = divmod(done, len(whole) // size)
        for number in count(passes):
            order = torch.randperm(len(whole), generator=objective.stream("order", visit, number, *term.rows))
            for start in range(skipped * size * (number == passes), len(whole) - size + 1, size):
                index = order[start : start + size]
                yield Sample(term, index, shares := whole.shares[index] * (len(whole) / size), shares)


@dataclass(frozen=True)
class LBFGS(Method):
    """L-BFGS with a strong Wolfe line search and `history` pairs, on one fixed sample.

    Its `batch` counts points for a functional, by default 4,096, and functions for an operator, by default 256.
    """

    batch: int | None = None
    history: int = 50

    steps = 3000
    interval = 50

    def __post_init__(self) -> None:
        if self.batch is not None:
            whole_number("batch", self.batch)
        whole_number("history", self.history, 1, MAX_HISTORY)

    def patience(self, steps: int) -> int:
        return 500

    def run(self, objective: Objective, steps: int, done: int) -> Iterator[None]:
        samples = [
            pool.thin(pool.term.count(self.batch, Batching(4096, 64, 256)), objective.stream("sample"))
            for pool in objective.pools
        ]
        optimiser = torch.optim.LBFGS(
            objective.trainable,
            max_iter=1,
            max_eval=26,
            tolerance_grad=0,
            tolerance_change=0,
            history_size=self.history,
            line_search_fn="strong_wolfe",
        )
        _remember(optimiser, objective)
        last: tuple[Tensor, Tensor] | None = None

        def closure() -> Tensor:
            # A step opens at the point where the line search before it closed, and the gradient is still in place.
            nonlocal last
            if last is None or not torch.equal(last[0], objective.get()):
                # torch's thresholds are absolute, and would stop a small loss early. Its logarithm has no scale.
                loss = objective.backward(samples).clamp_min(1e-300)
                for weight in objective.trainable:
                    weight.grad = None if weight.grad is None else weight.grad / loss
                last = objective.get(), loss.log()
            return last[1]

        while True:
            before = objective.get()
            optimiser.step(closure)
            if torch.equal(before, objective.get()):
                return
            yield


def _remember(optimiser: torch.optim.Optimizer, objective: Objective) -> None:
    """Let the optimiser keep its state in the objective's memory."""

    def restored(value: Any, device: torch.device) -> Any:
        if isinstance(value, tuple | list):
            return [restored(each, device) for each in value]
        return value.to(device) if isinstance(value, Tensor) else value

    for number, weight in enumerate(objective.trainable):
        state = {key: restored(value, weight.device) for key, value in objective.memory.get(str(number), {}).items()}
        optimiser.state[weight] = objective.memory[str(number)] = state
