"""Functionals whose integrand is a function of features at the same point."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from extremal.domains import Domain
from extremal.fields import Arguments, Jet, bind
from extremal.functionals.autograd import channels_of, euler_lagrange
from extremal.functionals.base import Functional
from extremal.networks import gradient
from extremal.signature import Feature, Signature, multi_indices


class PointwiseFunctional(Functional):
    """The quadrature sum of `density(*features)`. A subclass writes `density` in torch, and gets the rest."""

    chunk_points = 2**13
    """Batches are worked through in parts of about this many points, whose intermediates stay in the cache."""

    def __init__(self, signature: Signature, features: tuple[Feature, ...]) -> None:
        super().__init__(signature)
        self.features = tuple(features)
        self.channels = channels_of(self.features, signature)

    @abstractmethod
    def density(self, *values: Tensor) -> Tensor:
        """The integrand from a tensor for each feature, point by point. The tensors broadcast together."""

    @property
    def orders(self) -> dict[str, int]:
        fields = self.signature.fields
        return {name: max((f.order for f in self.features if f.name == name), default=0) for name in fields}

    @property
    def placed(self) -> bool:
        """Whether the integrand reads a coordinate."""
        return any(feature.name in self.signature.coordinates for feature in self.features)

    @property
    def local(self) -> bool:
        """Whether it is free of convolutions."""
        return all(feature.source is None for feature in self.features)

    @cached_property
    def derivative_features(self) -> tuple[Feature, ...]:
        """All that the functional derivative can read."""
        indices = multi_indices(self.signature.dim, max(self.orders.values()))
        return tuple(dict.fromkeys(feature.differentiated(orders) for orders in indices for feature in self.features))

    def jet(self, arguments: Arguments) -> Jet:
        return Jet(arguments, self.dtype, self.device)

    def check(self, jet: Jet) -> None:
        """Raise if the integrand does not hold for a user's arguments."""

    def integrand_at(self, jet: Mapping[Feature, Tensor]) -> Tensor:
        return self.density(*[jet[feature] for feature in self.features])

    @cached_property
    def varied(self) -> tuple[Feature, ...]:
        """The features that change with the fields."""
        return tuple(feature for feature in self.features if feature.function in self.channels)

    @torch.enable_grad()
    def slopes(self, jet: Mapping[Feature, Tensor]) -> list[Tensor]:
        """The integrand, then its partial derivative in each of the `varied` features. They carry no gradient."""
        leaves = {feature: jet[feature].detach().requires_grad_() for feature in self.varied}
        integrand = self.integrand_at({**jet, **leaves})
        return [integrand.detach(), *gradient(integrand.sum(), list(leaves.values()))]

    def derivative_at(self, jet: Mapping[Feature, Tensor]) -> Tensor:
        return self.assemble(jet, self.expressions(jet))

    def expressions(self, jet: Mapping[Feature, Tensor]) -> Sequence[Tensor]:
        """The Euler-Lagrange expression of each channel. Here it comes from autograd, and a subclass may be quicker."""
        return euler_lagrange(self.density, self.features, jet, self.signature, self.tracks(jet))[1].unbind(-1)

    def tracks(self, jet: Mapping[Feature, Tensor]) -> bool:
        """Whether a gradient of its results may be wanted."""
        sources = chain((jet[feature] for feature in self.features), self.parameters(), self.buffers())
        return torch.is_grad_enabled() and any(source.requires_grad for source in sources)

    def assemble(self, jet: Mapping[Feature, Tensor], columns: Sequence[Tensor]) -> Tensor:
        """The FD `(..., batch, points, fields)`, which is linear in the Euler-Lagrange expressions of the channels."""
        count = len(self.signature.fields)
        totals = list(columns[:count])
        for channel, column in zip(self.channels[count:], columns[count:], strict=True):
            for number, part in channel.source.pull_back(jet, column).items():
                totals[number] = totals[number] + part
        return torch.stack(torch.broadcast_tensors(*totals), -1) if count > 1 else totals[0].unsqueeze(-1)

    def integrand(self, f: Any, domain: Domain, given: Any = None) -> Tensor:
        return self._map(self.integrand_at, f, domain, given)

    def derivative(self, f: Any, domain: Domain, given: Any = None) -> Tensor:
        return self._map(self.derivative_at, f, domain, given)

    def _map(self, function: Callable[[Jet], Tensor], f: Any, domain: Domain, given: Any) -> Tensor:
        results = []
        for _, arguments in bind(self.signature, f, domain, given).chunks(self.chunk_points):
            jet = self.jet(arguments)
            self.check(jet)
            result = function(jet)
            results.append(result if result.shape[:2] == jet.shape else result.expand(jet.shape + result.shape[2:]))
        return torch.cat(results)
