"""Functions that are known by their values at the points of a domain."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from extremal.domains import Domain, ProductRule, as_real, require_domain
from extremal.errors import ExtremalError, require
from extremal.fields.bases import Expansion
from extremal.fields.combined import Concatenation
from extremal.fields.field import Field, Index
from extremal.fields.interpolants import finest_detail, interpolate
from extremal.fields.scattered import Scattered, as_line
from extremal.fields.smoothing import smooth
from extremal.files import storable
from extremal.signature import Orders, read_orders

MOST_UNCERTAIN = 0.1
"""The largest estimated error of a derivative that is good enough to learn from."""
_JUDGED_POINTS = 2**18


@storable
class Sampled(Field):
    """Functions from an array `(batch, points[, fields])` or `(batch, *domain.shape[, fields])`.

    Derivatives are spectral along periodic axes and on Gauss points, and high-order differences elsewhere. `smooth`
    filters out noise first. `derivatives` maps orders, such as 1 or (0, 1), to arrays of your own, and higher ones
    then come from those. With a list of domains, each function has its own, and every array is a list too.
    """

    def __new__(cls, values: Any = None, domain: Any = None, *, smooth: bool = False, derivatives: Any = None) -> Any:
        if not isinstance(domain, list | tuple):
            return super().__new__(cls)
        arrays = {orders: one_each("A derivative", array, domain) for orders, array in _mapping(derivatives).items()}
        parts = [
            cls(own, rule, smooth=smooth, derivatives={orders: array[i] for orders, array in arrays.items()})
            for i, (own, rule) in enumerate(zip(one_each("values", values, domain), domain, strict=True))
        ]
        if len({(part.dim, part.channels) for part in parts}) > 1:
            raise ExtremalError("The samples differ in their number of coordinates or of fields.")
        return Concatenation(parts)

    def __init__(self, values: Any, domain: Domain, *, smooth: bool = False, derivatives: Any = None) -> None:
        require_explicit(domain)
        require("smooth", smooth, bool, "True or False")
        self.domain, self.dim = domain, domain.dim
        self._samples = {(0,) * self.dim: _Samples(_read("values", values, domain), domain, smooth)}
        self.channels = self.values.shape[2]
        for key, array in _mapping(derivatives).items():
            orders, given = (
                read_orders("A key of derivatives", key, self.dim),
                _read(f"Derivative {key}", array, domain),
            )
            if orders in self._samples or given.shape != self.values.shape:
                raise ExtremalError(f"Derivative {key} must be given once, of an order above 0, and shaped as values.")
            self._samples[orders] = _Samples(given, domain, smooth)

    @property
    def values(self) -> Tensor:
        """As they were passed, `(batch, points, fields)`."""
        return self._samples[(0,) * self.dim].values

    def __len__(self) -> int:
        return self.values.shape[0]

    def select(self, index: Index) -> Field:
        part = copy.copy(self)
        part._samples = {orders: samples.select(index) for orders, samples in self._samples.items()}
        return part

    def partial(self, domain: Domain, orders: Orders) -> Tensor:
        samples, rest = self._nearest(orders)
        if not (any(rest) or samples.smoothed) and domain.coincides(self.domain):
            return samples.values
        if domain is not self.domain:
            domain.require_within(self.domain, "A sampled function is known", "Stay inside the domain of its samples.")
        return samples.field.partial(domain, rest)

    def uncertainty(self, derivative: int | Sequence[int]) -> Tensor:
        """An estimate of the relative L2 error of a derivative, for each field."""
        errors = self.errors(self.domain, read_orders("derivative", derivative, self.dim))
        return (self.domain.shares @ errors.square()).sqrt()

    @torch.no_grad()
    def errors(self, domain: Domain, orders: Orders) -> Tensor:
        samples, rest = self._nearest(orders)
        if not (any(rest) or samples.smoothed):
            return super().errors(domain, orders)
        samples = samples.select(slice(None, None, 1 + len(self) * len(domain) // _JUDGED_POINTS))
        error, size = (each.partial(domain, rest).cpu().square().mean(0) for each in (samples.error, samples.field))
        # A derivative may well be zero. Its error is then held against what the values and the extent suggest.
        values = samples.values.cpu()
        least = values.var(1, correction=0).mean(0) + 1e-12 * values.square().amax((0, 1))
        for (a, b), order in zip(self.domain.bounds, rest, strict=True):
            least /= (b - a) ** (2 * order)
        # The few points that are mostly error, as at the ends, must not pass for signal.
        typical = domain.shares @ size.where(error <= 10 * error.median(0).values + 1e-2 * size, 0)
        return (error / typical.maximum(least)).nan_to_num(0).sqrt()

    @classmethod
    def smooth_motion(cls, values: Tensor, clock: ProductRule, domain: ProductRule) -> tuple["Sampled", Tensor, Tensor]:
        """Snapshots `(times, points, fields)` filtered in space and time, their rates, and the error of those."""
        whole = ProductRule([*clock.rules, *domain.rules], clock.bounds + domain.bounds, (False, *domain.wraps))
        pair = smooth(values.movedim(2, 0).reshape(1, -1, *whole.shape), whole)
        field, error = (
            Expansion(
                each.bases[1:], each.bases[0].along(each.coefficients[0].movedim(1, -1), clock, 0, 0).movedim(-1, 0)
            )
            for each in pair
        )
        smoothed = {(0,) * domain.dim: (field, error.select(slice(None, None, 1 + len(values) // 32)))}
        rates, errors = (each.partial(whole, (1,) + (0,) * domain.dim).reshape(values.shape) for each in pair)
        return cls.from_recipe(smoothed, values=values, domain=domain), rates, errors

    def _nearest(self, orders: Orders) -> tuple["_Samples", Orders]:
        """The highest derivative at hand that leads to this one, and the orders that it lacks."""
        if len(self._samples) == 1:
            return self._samples[(0,) * self.dim], orders
        gaps = {known: tuple(a - b for a, b in zip(orders, known, strict=True)) for known in self._samples}
        known = max((known for known, gap in gaps.items() if min(gap) >= 0), key=sum)
        return self._samples[known], gaps[known]

    def recipe(self) -> dict[str, Any]:
        """With the smoothed functions, since their filter came from the batch that they were in."""
        arrays = {orders: samples.values for orders, samples in self._samples.items()}
        smoothed = {orders: each.smoothed for orders, each in self._samples.items() if each.smoothed}
        return {
            "values": arrays.pop((0,) * self.dim),
            "domain": self.domain,
            "derivatives": arrays,
            "smoothed": smoothed,
        }

    @classmethod
    def from_recipe(cls, smoothed: Mapping[Orders, Any], **options: Any) -> "Sampled":
        field = cls(**options)
        for orders, pair in smoothed.items():
            field._samples[orders].smoothed = pair
        return field


class _Samples:
    """One array `(batch, points, channels)`, the functions that it stands for, and others like their error.

    Only `smoothed` ones are kept. The others follow the array, which may be changed in place or want a gradient.
    """

    def __init__(self, values: Tensor, domain: Domain, smoothed: bool) -> None:
        self.values, self.domain = values, domain
        if smoothed and not (domain.axes or domain.dim == 1):
            raise ExtremalError(f"Smoothing needs a grid, or points on a line; got {domain}.")
        self.smoothed: tuple[Field, Field] | None = smooth(*self._on_grid()) if smoothed else None

    def select(self, index: Index) -> "_Samples":
        part = _Samples(self.values[index], self.domain, False)
        if self.smoothed:  # by what the whole batch showed of the noise
            part.smoothed = self.field.select(index), self.error
        return part

    @property
    def field(self) -> Field:
        if self.smoothed:
            return self.smoothed[0]
        if self.domain.axes or self.domain.dim == 1:
            return interpolate(*self._on_grid())
        return Scattered(self.values.mT, self.domain)

    @property
    def error(self) -> Field:
        if self.smoothed:
            return self.smoothed[1]
        field: Any = self.field
        return field.finest_detail() if isinstance(field, Scattered) else finest_detail(field)

    def _on_grid(self) -> tuple[Tensor, Domain]:
        values, domain = self.values.mT, self.domain
        if domain.axes:
            return values if domain.dim == 1 else values.unflatten(2, domain.shape), domain
        line, order = domain.kept(as_line, lambda: as_line(domain))
        return values[..., order], line


def require_explicit(domain: Any) -> None:
    require_domain(domain)
    if domain.implicit:
        raise ExtremalError(
            f"The rule of {domain} was left to default, which is Gauss points. Say where the samples lie: pass "
            "rule='uniform', periodic=True or rule='gauss', or use ex.Grid(x) with their coordinates."
        )


def one_each(name: str, arrays: Any, domains: Sequence[Any]) -> list[Any]:
    """A list with an array for each domain, as batches of one."""
    if not len(domains) or not hasattr(arrays, "__len__") or len(arrays) != len(domains):
        raise ExtremalError(f"With a list of {len(domains)} domains, {name} must be a list with an entry for each.")
    return [array[None] if np.ma.isMaskedArray(array) else as_real(name, array)[None] for array in arrays]


def _mapping(derivatives: Any) -> Mapping[Any, Any]:
    if derivatives is None:
        return {}
    require("derivatives", derivatives, Mapping, "a dict from orders to arrays, such as {1: slopes}")
    return derivatives


def _read(name: str, array: Any, domain: Domain) -> Tensor:
    values, layouts = as_real(name, array), {(len(domain),), domain.shape}
    if values.shape in layouts:
        values = values.reshape(1, -1, 1)
    elif values.numel() and {values.shape[1:], values.shape[1:-1]} & layouts:
        values = values.reshape(values.shape[0], len(domain), -1)
    else:
        wanted = " or ".join(f"(batch, {', '.join(map(str, layout))}[, fields])" for layout in sorted(layouts))
        hint = ""
        if values.shape[:-1] in layouts:
            hint = " It is ambiguous whether the last axis counts functions or fields: move it first, or use [None]."
        raise ExtremalError(f"{name} has shape {tuple(values.shape)}, but {domain} needs {wanted}.{hint}")
    domain.require_finite(name, values)
    return values
