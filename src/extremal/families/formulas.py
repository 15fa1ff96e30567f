"""Families that are a formula with random parameters."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sympy as sp
from torch import Tensor

from extremal.domains import Domain
from extremal.errors import ExtremalError, real_number, require, whole_number
from extremal.families.family import BasicFamily, Names
from extremal.families.series import MAX_COEFFICIENTS, extents
from extremal.fields import Field, Formula
from extremal.files import storable
from extremal.symbolic.expressions import name_of


@storable
@dataclass(frozen=True)
class RandomExpression(BasicFamily):
    """An expression whose `params` are each uniform on a range `(low, high)`, or a sum of `terms` such draws."""

    expression: Any
    params: Mapping[Any, tuple[float, float]]
    terms: int = 1

    def __post_init__(self) -> None:
        require("params", self.params, Mapping, "a dict from symbols to ranges, such as {a: (0, 1)}")
        whole_number("terms", self.terms, 1, MAX_COEFFICIENTS)
        if not self.params or not all(isinstance(r, list | tuple) and len(r) == 2 for r in self.params.values()):
            raise ExtremalError(f"params must give each random symbol a range (low, high); got {self.params}.")

    def count(self, domain: Domain) -> int:
        return self.terms * len(self.params)

    def functions(self, numbers: Tensor, domain: Domain, coordinates: Names) -> Field:
        values = {}
        for (key, ends), column in zip(
            self.params.items(), numbers.unflatten(1, (self.terms, -1)).unbind(-1), strict=True
        ):
            if name_of(key) in coordinates:
                raise ExtremalError(f"{key} is a coordinate, so it cannot be random. Rename the parameter.")
            low, high = (real_number(f"An end of the range of {key}", end) for end in ends)
            values[name_of(key)] = (low + high) / 2 + (high - low) / 2 * column
        return Formula(self.expression, coordinates, "The family's expression", values)


@dataclass(frozen=True)
class _Terms(BasicFamily):
    terms: int
    scale: float = 1.0

    def __post_init__(self) -> None:
        whole_number("terms", self.terms, 1, MAX_COEFFICIENTS)
        real_number("scale", self.scale, 0)

    def expression(self, domain: Domain, axes: list[sp.Symbol]) -> RandomExpression:
        raise NotImplementedError

    def count(self, domain: Domain) -> int:
        return self.expression(domain, _symbols("x", domain)).count(domain)

    def functions(self, numbers: Tensor, domain: Domain, coordinates: Names) -> Field:
        axes = _symbols("x", domain)
        return self.expression(domain, axes).functions(numbers, domain, tuple(axis.name for axis in axes))


@storable
class Sinusoids(_Terms):
    """Sums of `terms` waves `b*sin(c . x)`, with b uniform on [-scale, scale] and each entry of c on [0.1, 2.1].

    Each coordinate is first divided by the largest absolute value of its bounds.
    """

    def expression(self, domain: Domain, axes: list[sp.Symbol]) -> RandomExpression:
        b, frequencies = sp.Symbol("b"), _symbols("c", domain)
        ranges = {c: (0.1 / extent, 2.1 / extent) for c, extent in zip(frequencies, extents(domain), strict=True)}
        phase = sum(c * axis for c, axis in zip(frequencies, axes, strict=True))
        return RandomExpression(b * sp.sin(phase), {b: (-self.scale, self.scale), **ranges}, self.terms)


@storable
@dataclass(frozen=True)
class Bumps(_Terms):
    """Sums of `terms` round Gaussians, with heights uniform on [0, scale] and centres anywhere in the bounds.

    Their standard deviations are uniform on `widths`, as fractions of the shortest side. On a periodic domain the
    distance is the chord across the circle, so that the bumps are periodic too.
    """

    widths: tuple[float, float] = (0.1, 0.3)

    def expression(self, domain: Domain, axes: list[sp.Symbol]) -> RandomExpression:
        require("widths", self.widths, (list, tuple), "a range such as (0.1, 0.3)")
        (height, width), centres = sp.symbols("height width"), _symbols("centre", domain)
        side, square = min(b - a for a, b in domain.bounds), sp.S.Zero
        for axis, centre, (a, b), wraps in zip(axes, centres, domain.bounds, domain.wraps, strict=True):
            diameter = (b - a) / math.pi
            square += (diameter * sp.sin((axis - centre) / diameter) if wraps else axis - centre) ** 2
        widths = tuple(side * real_number("Each of widths", each, 1e-300) for each in self.widths)
        ranges: dict[Any, Any] = {
            height: (0, self.scale),
            width: widths,
            **dict(zip(centres, domain.bounds, strict=True)),
        }
        return RandomExpression(height * sp.exp(-square / (2 * width**2)), ranges, self.terms)


def _symbols(stem: str, domain: Domain) -> list[sp.Symbol]:
    return [sp.Symbol(f"{stem}{axis}") for axis in range(domain.dim)]
