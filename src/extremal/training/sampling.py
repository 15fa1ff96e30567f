"""Weighted samples of a term, whose loss is an unbiased estimate of the whole."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

import torch
from torch import Tensor

from extremal.parallel import Team, block_workers
from extremal.training.term import Batch, Term

T = TypeVar("T")
_WAITING = 32
"""The most results of each thread that are held at once."""


@dataclass(frozen=True)
class Sample:
    """Items of a term. `shares` and `interest` are the term's, divided by each item's chance of being here."""

    term: Term
    index: Tensor
    shares: Tensor
    interest: Tensor
    _kept: dict[Team, list[Batch]] = field(default_factory=dict)

    @staticmethod
    def whole(term: Term) -> "Sample":
        return Sample(term, torch.arange(len(term.shares)), term.shares, term.interest)

    def __len__(self) -> int:
        return len(self.index)

    def thin(self, count: int, generator: torch.Generator, urgency: Tensor | None = None) -> "Sample":
        """About `count` different items, drawn by their interest, and half by `urgency` if there is one."""
        if count >= len(self):
            return self
        chance = self.interest / self.interest.sum()
        if urgency is not None and urgency.sum() > 0:
            chance += urgency / urgency.sum()
        for _ in range(4):  # what a certain item has to spare goes to the others
            chance.mul_(count / chance.sum()).clamp_(max=1)
        # Systematic sampling: a shifted comb over the running sum. It always yields the count, and spreads it evenly.
        edges = chance.cumsum(0)
        comb = torch.arange(int(edges[-1]) + 1) + torch.rand(1, dtype=edges.dtype, generator=generator)
        kept = torch.searchsorted(edges, comb[comb < edges[-1]], right=True)
        return Sample(self.term, self.index[kept], self.shares[kept] / chance[kept], self.interest[kept] / chance[kept])

    def _parts(self) -> list[tuple[Tensor, Tensor]]:
        """So few items at a time that intermediate results stay in the cache."""
        size = max(1, self.term.chunk_points // self.term.points)
        return list(zip(self.index.split(size), self.shares.split(size), strict=True))

    def batches(self) -> Iterator[Batch]:
        return (self.term.batch(*part) for part in self._parts())

    def map(self, function: Callable[[Batch], T]) -> Iterator[T]:
        """Of each batch, in order. A thread for each batch keeps the cores busier than torch's own threads do."""
        parts, threads = self._parts(), torch.get_num_threads()
        if not (self.term.threaded and 2 < 2 * threads <= len(parts)):
            yield from map(function, self.batches())
            return
        for start in range(0, len(parts), _WAITING * threads):
            with block_workers(threads) as spread:
                results = spread(
                    lambda part: function(self.term.batch(*part)), parts[start : start + _WAITING * threads]
                )
            yield from results

    def mine(self, team: Team) -> "Sample":
        """This process's stretch of the items. The last ones are filled up with items that have no weight."""
        if team.size == 1:
            return self
        size = math.ceil(len(self) / team.size)
        places = torch.arange(team.rank * size, (team.rank + 1) * size)
        real, places = places < len(self), places.clamp(max=len(self) - 1)
        return Sample(self.term, self.index[places], self.shares[places] * real, self.interest[places] * real)

    def kept_batches(self, team: Team) -> list[Batch]:
        """The batches of `mine`, for a sample that is small and is evaluated many times."""
        if team not in self._kept:
            self._kept[team] = list(self.mine(team).batches())
        return self._kept[team]
