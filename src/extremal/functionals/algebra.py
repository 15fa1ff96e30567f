"""Weighted sums of functionals."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, reduce
from typing import Any

import torch
from torch import Tensor, nn

from extremal.domains import Domain
from extremal.errors import ExtremalError
from extremal.fields import Arguments, Jet, bind
from extremal.files import storable
from extremal.functionals.base import Functional
from extremal.functionals.params import Constants, Params
from extremal.functionals.pointwise import PointwiseFunctional
from extremal.functionals.symbolic import SymbolicFunctional
from extremal.signature import Feature, Signature
from extremal.symbolic.merging import merge

Terms = Sequence[tuple[Any, Functional]]


def combine(terms: Terms) -> Functional:
    """The sum of weights times functionals, as the most specific kind that all of them are."""
    signature = Signature.union(*(part.signature for _, part in terms))
    formulas = [(weight, part) for weight, part in terms if isinstance(part, SymbolicFunctional) and not part.learns]
    if len(formulas) == len(terms):
        total: Functional = SymbolicFunctional(**merge([(w, J.lagrangian, J.params) for w, J in formulas], signature))
        return total.to(terms[0][1].device, terms[0][1].dtype)
    owners = {module for _, part in terms for module in part.modules() if isinstance(module, SymbolicFunctional)}
    names = [(symbol.name, symbol in J.constants.free_symbols) for J in owners for symbol in J.constants.symbols]
    for name, _ in (pair for pair in names if pair[1] and sum(name == pair[0] for name, _ in names) > 1):
        raise ExtremalError(
            f"The trainable {name} is in two parts, which would not share it. Write them as one formula."
        )
    if len({(part.dtype, part.device) for _, part in terms}) > 1:
        raise ExtremalError("The functionals differ in dtype or device. Bring them to one with .to() first.")
    pointwise = [part for _, part in terms if isinstance(part, PointwiseFunctional)]
    if len(pointwise) == len(terms):
        features = dict.fromkeys(feature for part in pointwise for feature in part.features)
        return PointwiseSum(signature, tuple(features)).of(terms)
    return GeneralSum(signature).of(terms)


class _Weighted(Functional):
    """The parts are shared with the operands, so training the sum trains them."""

    weights: list[float]
    parts: Any

    def of(self, terms: Terms) -> Functional:
        self.to(terms[0][1].device, terms[0][1].dtype)
        self.weights = [float(weight) for weight, _ in terms]
        self.parts = nn.ModuleList(part for _, part in terms)
        return self

    @property
    def orders(self) -> dict[str, int]:
        return {name: max(part.orders.get(name, 0) for part in self.parts) for name in self.signature.fields}

    def doubt(self, arguments: Arguments) -> str | None:
        return next(filter(None, (part.doubt(arguments) for part in self.parts)), None)

    @property
    def params(self) -> Params:
        """Of all its parts."""
        return Params(*(module for module in self.modules() if isinstance(module, Constants)))

    @property
    def resolution(self) -> int | None:
        return min(filter(None, (part.resolution for part in self.parts)), default=None)

    def _total(self, results: Iterable[Tensor]) -> Tensor:
        return reduce(torch.add, (weight * result for weight, result in zip(self.weights, results, strict=True)))

    def extra_repr(self) -> str:
        return f"weights={self.weights}"

    def recipe(self) -> dict[str, Any]:
        return {"terms": list(zip(self.weights, self.parts, strict=True))}

    @staticmethod
    def from_recipe(terms: Terms) -> Functional:
        return combine([(weight, part.double()) for weight, part in terms])


@storable
class PointwiseSum(_Weighted, PointwiseFunctional):
    @cached_property
    def derivative_features(self) -> tuple[Feature, ...]:
        return tuple(dict.fromkeys(feature for part in self.parts for feature in part.derivative_features))

    @property
    def placed(self) -> bool:
        return any(part.placed for part in self.parts)

    def check(self, jet: Jet) -> None:
        for part in self.parts:
            part.check(jet)

    def expressions(self, jet: Mapping[Feature, Tensor]) -> Sequence[Tensor]:
        """Each part goes its own fastest way."""
        totals: dict[Feature, Any] = dict.fromkeys(self.channels, 0)
        for weight, part in zip(self.weights, self.parts, strict=True):
            for channel, column in zip(part.channels, part.expressions(jet), strict=True):
                totals[channel] = totals[channel] + weight * column
        return list(totals.values())

    def density(self, *values: Tensor) -> Tensor:
        jet = dict(zip(self.features, torch.broadcast_tensors(*values), strict=True))
        return self._total(part.integrand_at(jet) for part in self.parts)


@storable
class GeneralSum(_Weighted):
    def of(self, terms: Terms) -> Functional:
        if any(part.signature.fields != self.signature.fields for _, part in terms):
            raise ExtremalError("Functionals that are not pointwise can be added only if they have the same fields.")
        return super().of(terms)

    def integrand(self, f: Any, domain: Domain, given: Any = None) -> Tensor:
        return self._apply_parts("integrand", bind(self.signature, f, domain, given))

    def derivative(self, f: Any, domain: Domain, given: Any = None) -> Tensor:
        return self._apply_parts("derivative", bind(self.signature, f, domain, given))

    def _apply_parts(self, method: str, bound: Arguments) -> Tensor:
        return self._total(
            getattr(part, method)(bound.f, bound.domain, {n: bound.given[n] for n in part.signature.given})
            for part in self.parts
        )
