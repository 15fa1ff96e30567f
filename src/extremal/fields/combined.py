"""Fields made of other fields, with exact derivatives."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from typing import Any

import torch
from torch import Tensor

from extremal.domains import Domain
from extremal.fields.field import Field, Index, common_batch, select_from
from extremal.files import storable
from extremal.signature import Orders, add_orders


class _Combined(Field):
    def __init__(self, parts: Sequence[Field]) -> None:
        self.parts = tuple(parts)
        self.dim, self.channels = parts[0].dim, parts[0].channels
        self._batch = common_batch({f"field {number}": part for number, part in enumerate(parts)})

    def __len__(self) -> int:
        return self._batch

    def select(self, index: Index) -> Field:
        return type(self)([select_from(part, len(self), index) for part in self.parts])

    def recipe(self) -> dict[str, Any]:
        return {"parts": self.parts}


@storable
class Stack(_Combined):
    """Several fields side by side, as the channels of one."""

    def __init__(self, parts: Sequence[Field]) -> None:
        super().__init__(parts)
        self.channels = sum(part.channels for part in parts)

    def partial(self, domain: Domain, orders: Orders) -> Tensor:
        return torch.cat([part.partial(domain, orders).expand(len(self), -1, -1) for part in self.parts], -1)

    def errors(self, domain: Domain, orders: Orders) -> Tensor:
        return torch.cat([part.errors(domain, orders) for part in self.parts], 1)


@storable
class Concatenation(Field):
    """Several batches, one after another."""

    def __init__(self, parts: Sequence[Field]) -> None:
        self.parts, self.dim, self.channels = tuple(parts), parts[0].dim, parts[0].channels
        self._sizes = [len(part) for part in parts]

    def __len__(self) -> int:
        return sum(self._sizes)

    def select(self, index: Index) -> Field:
        parts = [self.parts[number].select(within) for number, within in runs(self._sizes, index)]
        return Concatenation(parts) if len(parts) > 1 else parts[0]

    def partial(self, domain: Domain, orders: Orders) -> Tensor:
        return torch.cat([part.partial(domain, orders) for part in self.parts])

    def errors(self, domain: Domain, orders: Orders) -> Tensor:
        return torch.stack([part.errors(domain, orders) for part in self.parts]).square().mean(0).sqrt()

    def recipe(self) -> dict[str, Any]:
        return {"parts": self.parts}


def runs(sizes: Sequence[int], index: Index) -> Iterator[tuple[int, Tensor]]:
    """An index into batches of these sizes laid end to end, as stretches: a batch's number, and positions in it."""
    starts = torch.tensor([0, *sizes]).cumsum(0)
    positions = torch.arange(int(starts[-1]))[index]
    numbers, counts = (torch.searchsorted(starts, positions, right=True) - 1).unique_consecutive(return_counts=True)
    for number, stretch in zip(numbers.tolist(), positions.split(counts.tolist()), strict=True):
        yield number, stretch - starts[number]


@storable
class Sum(_Combined):
    def partial(self, domain: Domain, orders: Orders) -> Tensor:
        first, *others = (part.partial(domain, orders) for part in self.parts)
        return sum(others, first)


@storable
class Product(_Combined):
    """Of two fields."""

    def partial(self, domain: Domain, orders: Orders) -> Tensor:
        first, second = self.parts
        total = domain.points.new_zeros(())
        for count, some, rest in leibniz(orders):
            total = torch.addcmul(total, first.partial(domain, some), second.partial(domain, rest), value=count)
        return total


@storable
class Exponential(_Combined):
    """Of one field."""

    def partial(self, domain: Domain, orders: Orders) -> Tensor:
        inner = cache(lambda orders: self.parts[0].partial(domain, orders))

        @cache
        def outer(orders: Orders) -> Tensor:  # Leibniz' rule on g' = f'*g
            if not any(orders):
                return inner(orders).exp()
            axis = next(axis for axis, n in enumerate(orders) if n)
            unit = tuple(int(i == axis) for i in range(self.dim))
            lower = tuple(n - step for n, step in zip(orders, unit, strict=True))
            first, *others = (n * inner(add_orders(some, unit)) * outer(rest) for n, some, rest in leibniz(lower))
            return sum(others, first)

        return outer(orders)


@storable
class Scaled(Field):
    """A field times `factors`: one number, or one for each function. It is differentiable in them."""

    def __init__(self, field: Field, factors: Tensor) -> None:
        self.field, self.factors = field, factors.reshape(-1, 1, 1)
        self.dim, self.channels = field.dim, field.channels

    def __len__(self) -> int:
        return max(len(self.field), len(self.factors))

    def select(self, index: Index) -> Field:
        factors = self.factors[index] if len(self.factors) == len(self) else self.factors
        return Scaled(select_from(self.field, len(self), index), factors)

    def partial(self, domain: Domain, orders: Orders) -> Tensor:
        return self.factors * self.field.partial(domain, orders)

    def recipe(self) -> dict[str, Any]:
        return {"field": self.field, "factors": self.factors}


def leibniz(orders: Orders) -> Iterator[tuple[int, Orders, Orders]]:
    """Each way to share a derivative between two factors, with the number of times that it occurs."""
    for some in product(*(range(n + 1) for n in orders)):
        yield math.prod(map(math.comb, orders, some)), some, tuple(n - k for n, k in zip(orders, some, strict=True))
