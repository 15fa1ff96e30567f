"""A convolution as a feature: its values, and its part in the functional derivative."""

import sympy as sp
import torch
from torch import Tensor

from extremal.convolution import Convolver
from extremal.domains import Domain
from extremal.fields import Jet
from extremal.functionals.params import Constants
from extremal.lowering import Lowered
from extremal.signature import Orders, add_orders
from extremal.symbolic.convolution import Convolution, Convolving
from extremal.symbolic.lagrangian import Lagrangian
from extremal.symbolic.real import merge_powers, to_standard


class Convolved:
    """A kernel, and a source that is an expression in the fields without derivatives. Both may hold `constants`."""

    def __init__(self, convolving: Convolving, lagrangian: Lagrangian, constants: Constants) -> None:
        kernel, source, self._orders = convolving
        self.convolver, self.constants = Convolver(kernel, lagrangian.coordinates), constants
        self._written = Convolution(kernel, to_standard(source)).diff(
            *zip(lagrangian.coordinates, self._orders, strict=True)
        )
        self._features = lagrangian.features(source)
        self._params = tuple(symbol for symbol in constants.symbols if source.has(symbol))
        self._fields = {number: field for number, field in enumerate(lagrangian.fields) if source.has(field)}
        self.field: str | None = source.name if source in lagrangian.fields else None
        """The source's name, if it is a field."""
        arguments = [*self._features.values(), *self._params]
        self._source = Lowered([source], arguments)
        self._slopes = Lowered([merge_powers(source.diff(field)) for field in self._fields.values()], arguments)

    @property
    def expression(self) -> sp.Expr:
        """With the present numbers for its constants."""
        return self._written.xreplace({symbol: sp.Float(value) for symbol, value in self.constants.params.items()})

    @property
    def varies(self) -> bool:
        """With the fields."""
        return bool(self._fields)

    @property
    def trained(self) -> list[int]:
        """The positions among the free constants of those that it holds."""
        return [n for n, s in enumerate(self.constants.free_symbols) if s in self._params + self.convolver.params]

    def values(self, jet: Jet, orders: Orders) -> Tensor:
        (source,) = self._evaluate(self._source, jet)
        return self.convolve(source, jet.arguments.domain, orders)

    def convolve(self, values: Tensor, domain: Domain, orders: Orders) -> Tensor:
        return self.convolver(values, domain, add_orders(self._orders, orders), params=self.constants.tensors())

    def adjoint(self, values: Tensor, domain: Domain) -> Tensor:
        values = -values if sum(self._orders) % 2 else values
        return self.convolver(values, domain, self._orders, adjoint=True, params=self.constants.tensors())

    def pull_back(self, jet: Jet, column: Tensor) -> dict[int, Tensor]:
        """What the integrand's slope in the convolution, `(..., batch, points)`, adds to the FD of each field."""
        spread = self.adjoint(column, jet.arguments.domain)
        parts = [spread] if self.field else [slope * spread for slope in self._evaluate(self._slopes, jet)]
        return dict(zip(self._fields, parts, strict=True))

    def _evaluate(self, function: Lowered, jet: Jet) -> list[Tensor]:
        params = self.constants.tensors()
        results = function(*(jet[f].to(torch.float64) for f in self._features), *(params[s] for s in self._params))
        return [result.to(jet.dtype) for result in results]
