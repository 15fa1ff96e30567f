"""A functional of the values at the points of one domain, for calls in a loop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor

from extremal.domains import Domain, as_real
from extremal.errors import ExtremalError
from extremal.fields import Arguments, Field, Formula, Sampled, bind, require_explicit
from extremal.fields.conforming import Conforming
from extremal.functionals.base import Functional
from extremal.functionals.pointwise import PointwiseFunctional
from extremal.functionals.symbolic import SymbolicFunctional
from extremal.signature import Feature

_MOST_POINTS = 256
_MOST_ROUNDING = 1e-7

Reader = Callable[[Sequence[Tensor]], Tensor]
"""From the values of each field to a feature."""


class OnDomain:
    """What `J.on(domain)` returns. Its calls take `(points[, fields])` or `(*domain.shape[, fields])`."""

    def __init__(self, J: Functional, domain: Domain, given: Any) -> None:
        require_explicit(domain)
        self.J, self.domain, count = J, domain, len(J.signature.fields)
        self._arguments = bind(J.signature, [0] * count, domain, given)
        if len(self._arguments) > 1:
            raise ExtremalError(f"J.on is for one function, but given holds {len(self._arguments)}. Pass one.")
        layouts = [(len(domain),), domain.shape]
        self._shapes = [(*layout, count) for layout in layouts] + layouts * (count == 1)

    def __call__(self, values: Any) -> Any:
        """The value."""
        return self._apply(self._between.value, values)

    def derivative(self, values: Any) -> Any:
        """The functional derivative, in the shape of the values."""
        return self._apply(self._at_points.derivative, values)

    def _apply(self, function: Callable[[Tensor], Tensor], values: Any) -> Any:
        if (tensor := as_real("values", values)).shape not in self._shapes:
            raise ExtremalError(f"values has shape {tuple(tensor.shape)}, but one function needs {self._shapes[-1]}.")
        if isinstance(values, Tensor):
            return function(tensor)
        with torch.no_grad():
            return function(tensor).numpy(force=True)[()]

    @cached_property
    def _at_points(self) -> "_View":
        return _view(self.J, self._arguments, self.domain, partial(Sampled, domain=self.domain))

    @cached_property
    def _between(self) -> "_View":
        if not (isinstance(self.J, PointwiseFunctional) and any(feature.order for feature in self.J.varied)):
            return self._at_points
        with torch.inference_mode(False):
            functions = Conforming(self.domain)
        return _view(self.J, replace(self._arguments, domain=functions.rule), self.domain, functions)

    def __reduce__(self) -> tuple[Any, ...]:
        return OnDomain, (self.J, self.domain, self._arguments.given)

    def __repr__(self) -> str:
        return f"<{type(self.J).__name__} of the values of {self.J.signature} on {self.domain}>"


class _View:
    """The functional on the domain of some arguments, for the `functions` through values at the points of `source`."""

    def __init__(self, J: Any, arguments: Arguments, source: Domain, functions: Callable[[Tensor], Field]) -> None:
        self.J, self.rule, self.given = J, arguments.domain, arguments.given
        self.source, self.functions = source, functions

    def value(self, values: Tensor) -> Tensor:
        return self.J(self.field(values), self.rule, self.given)[0]

    def derivative(self, values: Tensor) -> Tensor:
        return self.J.derivative(self.field(values), self.rule, self.given).reshape(values.shape)

    def field(self, values: Tensor) -> Field:
        return self.functions(values.reshape(1, len(self.source), -1))


class _Tabulated(_View):
    """Few points, where checks and bookkeeping would take longer than the arithmetic. Each feature is a matrix."""

    def __init__(self, J: Any, arguments: Arguments, source: Domain, functions: Callable[[Tensor], Field]) -> None:
        super().__init__(J, arguments, source, functions)
        self.known, self.readers, self.dtype = J.jet(arguments), dict[Feature, Reader](), J.dtype
        with torch.inference_mode(False):
            self.weights = self.rule.weights.to(J.dtype)
            J.check(self.known)

    def value(self, values: Tensor) -> Tensor:
        return self.J.integrand_at(_Features(self, values)).dot(self.weights)

    def derivative(self, values: Tensor) -> Tensor:
        columns = self.J.expressions(_Features(self, values))
        return columns[0].clone() if values.ndim == 1 else torch.stack(list(columns), -1).view_as(values)

    @torch.inference_mode(False)
    def reader(self, feature: Feature) -> Reader:
        (name, orders, _), rule = feature, self.rule
        if name not in self.J.signature.fields:
            if name in self.given and not isinstance(self.given[name], Formula):  # an array may change between calls
                return lambda columns: self.J.jet(self.known.arguments)[feature][0]
            known = self.known[feature][0]
            return lambda columns: known
        n = self.J.signature.fields.index(name)
        if rule is self.source and not any(orders):
            return itemgetter(n)
        units = torch.eye(len(self.source), dtype=torch.float64)[..., None]
        matrix = self.functions(units).partial(rule, orders)[..., 0].T.contiguous()
        size = math.prod((b - a) ** k for (a, b), k in zip(rule.bounds, orders, strict=True))
        # A series on Gauss points does better than a matrix, which would magnify the rounding of the values.
        if matrix.abs().sum(1).max() * size * torch.finfo(matrix.dtype).eps > _MOST_ROUNDING:
            return lambda columns: self.field(columns[n]).partial(rule, orders).flatten()
        return lambda columns: matrix.mv(columns[n])


class _Features(dict[Feature, Tensor]):
    """Those of one function, as vectors."""

    def __init__(self, view: _Tabulated, values: Tensor) -> None:
        self.view, values = view, values if values.is_cpu else values.cpu()
        self.columns = [values] if values.ndim == 1 else values.reshape(len(view.source), -1).unbind(1)

    def __missing__(self, feature: Feature) -> Tensor:
        view = self.view
        if (read := view.readers.get(feature)) is None:
            read = view.readers[feature] = view.reader(feature)
        column = read(self.columns)
        self[feature] = column = column if column.dtype is view.dtype else column.to(view.dtype)
        return column


def _view(J: Functional, arguments: Arguments, source: Domain, functions: Callable[[Tensor], Field]) -> _View:
    """A user's `density` might change its inputs in place, and signs and deltas are checked at each call."""
    formulas = (part.lagrangian for part in J.modules() if isinstance(part, SymbolicFunctional))
    checked = any(each.signed or any(each.deltas) for each in formulas)
    small = len(source) <= _MOST_POINTS and J.device.type == "cpu"
    own = all(type(part).__module__.startswith("extremal.") for part in J.modules() if isinstance(part, Functional))
    tabulated = isinstance(J, PointwiseFunctional) and J.local and own and small and not checked
    return (_Tabulated if tabulated else _View)(J, arguments, source, functions)
