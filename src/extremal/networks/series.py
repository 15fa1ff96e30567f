"""The arithmetic of the `taylor` and `euler` streams that `streams` defines."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from extremal.signature import add_orders, multi_indices

Terms = Sequence[Any]
"""A tensor for each multi-index of a series, or None for zero."""


def dot(pairs: Iterable[tuple[Any, Any]], total: Any = None) -> Any:
    """The sum of the products. It is added to `total` in place."""
    for a, b in pairs:
        if a is not None and b is not None:
            total = a * b if total is None else total.addcmul_(a, b)
    return total


class Series:
    """Products of power series in `dim` variables that are cut off after a total `order`."""

    def __init__(self, dim: int, order: int) -> None:
        self.order, self.indices = order, multi_indices(dim, order)
        triples = [
            (i, j, self.indices.index(add_orders(a, b)))
            for i, a in enumerate(self.indices)
            for j, b in enumerate(self.indices)
            if sum(a) + sum(b) <= order
        ]
        self._sums = [[(i, j) for i, j, k in triples if k == n] for n in range(len(self.indices))]
        self._rests = [[(i, k) for i, j, k in triples if j == n] for n in range(len(self.indices))]

    def multiply(self, first: Terms, second: Terms, spend: bool = False) -> Terms:
        """result[a + b] = sum of first[a] * second[b]. With `spend`, it takes the place of `second`."""
        return [_row(first, second, pairs, spend) for pairs in reversed(self._sums)][::-1]

    def correlate(self, first: Terms, second: Terms, onto: Terms | None = None, spend: bool = False) -> Terms:
        """result[b] = onto[b] + sum of first[a] * second[a + b]."""
        rows = zip(self._rests, onto or [None] * len(first), strict=True)
        return [_row(first, second, pairs, spend, total) for pairs, total in rows]


def _row(first: Terms, second: Terms, pairs: list[tuple[int, int]], spend: bool, total: Any = None) -> Any:
    """The first pair reads a term of `second` that no later row does. Reusing it keeps the work in the cache."""
    if spend and (own := second[pairs[0][1]]) is not None:
        total, pairs = own.mul_(first[0]), pairs[1:]
    return dot(((first[i], second[j]) for i, j in pairs), total)


series_of = cache(Series)


@dataclass(frozen=True)
class Unit:
    """The streams of one quantity, from which those of a polynomial follow."""

    series: Series
    taylor: Terms
    euler: Terms

    def __add__(self, other: "Unit") -> "Unit":
        pairs = zip([*self.taylor, *self.euler], [*other.taylor, *other.euler], strict=True)
        sums = [a + b for a, b in pairs]
        return Unit(self.series, sums[: len(self.taylor)], sums[len(self.taylor) :])

    def __mul__(self, other: "Unit") -> "Unit":
        euler = self.series.correlate(self.taylor, other.euler, self.series.correlate(other.taylor, self.euler))
        return Unit(self.series, self.series.multiply(self.taylor, other.taylor), euler)
