"""What a family is, and the ways to make one from another."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import sympy as sp
import torch
from numpy.polynomial import polynomial
from torch import Tensor

from extremal.domains import Domain, require_domain, require_finite
from extremal.errors import ExtremalError, real_number, whole_number
from extremal.fields import Expansion, Exponential, Field, Formula, Monomials, Product, Scaled, Sum, block_size
from extremal.files import storable
from extremal.limits import FLOAT_BYTES, MAX_DERIVATIVE_ORDER, check_memory
from extremal.signature import default_names
from extremal.symbolic.text import declare

Names = tuple[str, ...]


class Family(ABC):
    """A map from a fixed count of uniform random numbers to a function with exact derivatives."""

    @abstractmethod
    def count(self, domain: Domain) -> int:
        """How many random numbers one function takes."""

    @abstractmethod
    def build(self, numbers: Tensor, domain: Domain, coordinates: Names) -> Field:
        """The functions for `(batch, count)` numbers that are uniform on [-1, 1)."""

    def sample(
        self, domain: Domain, n: int, seed: int, *, stream: int = 0, start: int = 0, coordinates: Any = None
    ) -> Field:
        """Functions `start` to `start + n`. Function i depends only on the seed and i. Streams are independent.

        `coordinates` names the axes for any expression in the family. They are x, y, z by default.
        """
        require_domain(domain)
        names = default_names("xyz", domain.dim) if coordinates is None else _names(coordinates)
        if len(set(names)) != domain.dim or len(names) != domain.dim:
            raise ExtremalError(f"The domain has {domain.dim} axes, but the coordinates are {', '.join(names)}.")
        generator = np.random.PCG64([whole_number("seed", seed, 0), whole_number("stream", stream, 0)])
        count = self.count(domain)
        check_memory(f"n={n} of {self}", whole_number("n", n) * count * FLOAT_BYTES)
        generator.advance(whole_number("start", start, 0) * count)
        numbers = np.random.Generator(generator).uniform(-1, 1, (n, count))
        return self.build(torch.from_numpy(numbers), domain, names)

    def shifted(self, offset: Any) -> "Family":
        """Each function plus a number or an expression."""
        return _Shifted(self, offset)

    def scaled(self, factor: Any) -> "Family":
        """Each function times a number or an expression, such as a decaying envelope."""
        return _Rescaled(self, factor)

    def positive(self) -> "Family":
        """The exponential of each function."""
        return _Positive(self)

    def normalized(self, total: float = 1.0, *, power: int = 1) -> "Family":
        """Each function times the constant that makes the integral of its `power` equal `total`."""
        return _Normalized(self, real_number("total", total, 0), whole_number("power", power))

    def with_boundary(self, values: Any = 0, *, order: int = 1) -> "Family":
        """Functions that equal an expression on the boundary, as do their derivatives below `order`.

        On an interval, `values` may be a dict from both ends to numbers, and stands for the line through them.
        """
        return _WithBoundary(self, values, whole_number("order", order, 1, MAX_DERIVATIVE_ORDER))


@dataclass(frozen=True)
class BasicFamily(Family):
    """A family that is not made from another. `vanish=True` is short for `.with_boundary(0)`."""

    vanish: bool = field(default=False, kw_only=True)

    @abstractmethod
    def functions(self, numbers: Tensor, domain: Domain, coordinates: Names) -> Field: ...

    def build(self, numbers: Tensor, domain: Domain, coordinates: Names) -> Field:
        functions = self.functions(numbers, domain, coordinates)
        return Product([functions, bubble(domain, 1)]) if self.vanish else functions


def _names(coordinates: Any) -> Names:
    return tuple(map(str, declare(coordinates) if isinstance(coordinates, str) else np.ravel(coordinates)))


def bubble(domain: Domain, order: int) -> Field:
    """The product over the axes of `(1 - t**2)**order`, where t runs from -1 to 1 across the bounds."""
    if domain.axes is None or any(domain.wraps):
        raise ExtremalError(
            f"Boundary values need two ends on each axis, unlike {domain}. Sample on an Interval or a Box."
        )
    factor = torch.from_numpy(polynomial.polypow([1.0, 0.0, -1.0], order))
    coefficients = reduce(torch.kron, [factor] * domain.dim).reshape(1, 1, *[len(factor)] * domain.dim)
    return Expansion([Monomials(len(factor), (a + b) / 2, (b - a) / 2) for a, b in domain.bounds], coefficients)


@dataclass(frozen=True)
class _Derived(Family):
    base: Family

    def count(self, domain: Domain) -> int:
        return self.base.count(domain)

    def build(self, numbers: Tensor, domain: Domain, coordinates: Names) -> Field:
        return self.change(self.base.build(numbers, domain, coordinates), domain, coordinates)

    @abstractmethod
    def change(self, functions: Field, domain: Domain, coordinates: Names) -> Field: ...


@storable
@dataclass(frozen=True)
class _Shifted(_Derived):
    offset: Any

    def change(self, functions: Field, domain: Domain, coordinates: Names) -> Field:
        return Sum([functions, Formula(self.offset, coordinates, "The offset")])


@storable
@dataclass(frozen=True)
class _Rescaled(_Derived):
    factor: Any

    def change(self, functions: Field, domain: Domain, coordinates: Names) -> Field:
        return Product([functions, Formula(self.factor, coordinates, "The factor")])


@storable
class _Positive(_Derived):
    def change(self, functions: Field, domain: Domain, coordinates: Names) -> Field:
        return Exponential([functions])


@storable
@dataclass(frozen=True)
class _Normalized(_Derived):
    total: float
    power: int

    def change(self, functions: Field, domain: Domain, coordinates: Names) -> Field:
        factors, size = [], block_size(domain)
        for start in range(0, len(functions), size):
            values = functions.select(slice(start, start + size))(domain)[..., 0] ** self.power
            require_finite("A function to normalise", values)
            # An integral that cancels can be as near to zero as chance has it, and the factor as large.
            if (values.amin(1) < -1e-12 * values.amax(1)).any() or not values.any(1).all():
                raise ExtremalError(
                    "Only positive functions can be normalised. Call .positive() first, or use power=2."
                )
            factors.append((self.total / (values * domain.weights).sum(1)) ** (1 / self.power))
        return Scaled(functions, torch.cat(factors))


@storable
@dataclass(frozen=True)
class _WithBoundary(_Derived):
    values: Any
    order: int

    def change(self, functions: Field, domain: Domain, coordinates: Names) -> Field:
        values = self.values
        if isinstance(values, Mapping):
            ends = sorted((real_number("An end", end), real_number("A value", v)) for end, v in values.items())
            if domain.dim != 1 or len(ends) != 2 or not np.allclose([a for a, _ in ends], domain.bounds[0], atol=0):
                raise ExtremalError(f"The keys of {values} must be the two ends of {domain}. Or pass an expression.")
            (a, left), (b, right) = ends
            values = left + (right - left) * (sp.Symbol(coordinates[0]) - a) / (b - a)
        return Sum(
            [Product([functions, bubble(domain, self.order)]), Formula(values, coordinates, "The boundary value")]
        )
