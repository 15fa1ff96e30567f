"""The names that a functional is written in, and the features that its integrand reads."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from extremal.errors import ExtremalError, require, whole_number
from extremal.limits import MAX_DERIVATIVE_ORDER

MOST_DERIVATIVES = 200

Orders = tuple[int, ...]
"""A partial derivative, as the number of times that each coordinate is differentiated."""


@cache
def multi_indices(dim: int, order: int) -> tuple[Orders, ...]:
    """Every partial derivative up to a total order, lowest first: (0, 0), (1, 0), (0, 1), (2, 0), ..."""
    return tuple(orders for total in range(order + 1) for orders in _distribute_order(dim, total))


def _distribute_order(dim: int, total: int) -> Iterator[Orders]:
    if dim == 1:
        yield (total,)
        return
    for first in range(total, -1, -1):
        for rest in _distribute_order(dim - 1, total - first):
            yield (first, *rest)


def read_orders(name: str, value: Any, dim: int) -> Orders:
    """A user's order for each axis. None and 0 mean no derivative."""
    orders = [0] * dim if value is None or (np.ndim(value) == 0 and value == 0) else np.ravel(value).tolist()
    if len(orders) != dim:
        raise ExtremalError(f"{name} needs an order for each of the {dim} axes; got {value!r}.")
    return tuple(whole_number("A derivative's order", n, 0, MAX_DERIVATIVE_ORDER) for n in orders)


def add_orders(first: Orders, second: Orders) -> Orders:
    return tuple(a + b for a, b in zip(first, second, strict=True))


def default_names(letters: str, count: int) -> tuple[str, ...]:
    return tuple(letters[:count]) if count <= len(letters) else tuple(f"{letters[0]}{i}" for i in range(count))


class Feature(NamedTuple):
    """One input of an integrand: a derivative of a named function. A coordinate counts as a known function."""

    name: str
    orders: Orders
    source: Any = None
    """The convolution that computes the function, if it is not one of the signature's."""

    @property
    def function(self) -> "Feature":
        """Without the derivative."""
        return self._replace(orders=(0,) * len(self.orders))

    @property
    def order(self) -> int:
        return sum(self.orders)

    def differentiated(self, orders: Orders) -> "Feature":
        return self._replace(orders=add_orders(self.orders, orders))


@dataclass(frozen=True)
class Signature:
    """The names of the coordinates, the fields and the given functions. Expressions bind to it by name."""

    coordinates: tuple[str, ...] = ("x",)
    fields: tuple[str, ...] = ("u",)
    given: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for role in ("coordinates", "fields", "given"):
            names = getattr(self, role)
            names = tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)
            for name in names:
                require(f"Each of a signature's {role}", name, str, "a name such as 'u'")
            object.__setattr__(self, role, names)
        if not self.coordinates or not self.fields:
            raise ExtremalError("A signature needs at least one coordinate and one field.")
        names = self.coordinates + self.fields + self.given
        for name in names:
            if names.count(name) > 1:
                raise ExtremalError(f"The name {name!r} is used twice in {self}. Give each its own name.")

    def __str__(self) -> str:
        arguments = ", ".join(self.coordinates)
        fields, given = (", ".join(f"{name}({arguments})" for name in names) for names in (self.fields, self.given))
        return f"{fields} given {given}" if given else fields

    @property
    def dim(self) -> int:
        return len(self.coordinates)

    def union(self, *others: "Signature") -> "Signature":
        """The names of all, which must agree on the coordinates and on what is a field."""
        fields, given = (
            dict.fromkeys(name for each in (self, *others) for name in getattr(each, role))
            for role in ("fields", "given")
        )
        for other in others:
            if other.coordinates != self.coordinates:
                raise ExtremalError(f"Functionals of {self} and of {other} do not combine. Use the same coordinates.")
        for name in fields.keys() & given.keys():
            raise ExtremalError(f"{name} is a field of one functional and given in another. Declare it alike in both.")
        return Signature(self.coordinates, tuple(fields), tuple(given))

    def features(self, order: int = 1, given_order: int = 0) -> tuple[Feature, ...]:
        """The coordinates, then each field and each given function with its derivatives up to that order."""
        if (
            math.comb(
                self.dim + max(whole_number("order", order, 0), whole_number("given_order", given_order, 0)), self.dim
            )
            > MOST_DERIVATIVES
        ):
            raise ExtremalError(
                f"order={order} and given_order={given_order} exceed the limit of {MOST_DERIVATIVES} derivatives "
                "of a function as inputs. Lower the order."
            )
        groups = (
            (self.coordinates, 0),
            (self.fields, order),
            (self.given, given_order),
        )
        return tuple(
            Feature(name, orders) for names, top in groups for name in names for orders in multi_indices(self.dim, top)
        )

    def describe(self, feature: Feature) -> str:
        """A feature in subscript notation, such as `u_xy`."""
        subscript = "".join(name * n for name, n in zip(self.coordinates, feature.orders, strict=True))
        return f"{feature.name}_{subscript}" if subscript else feature.name


def require_signature(signature: object) -> None:
    require("signature", signature, Signature, "a Signature, such as data.signature")
