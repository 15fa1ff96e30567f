"""The functional derivative of any pointwise torch integrand, of any order, in any dimension."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from extremal.signature import Feature, Signature, multi_indices

Density = Callable[..., Tensor]


def channels_of(features: Sequence[Feature], signature: Signature) -> tuple[Feature, ...]:
    """The fields, then the convolutions that vary with them."""
    convolved = (feature.function for feature in features if feature.source is not None and feature.source.varies)
    return (*(Feature(name, (0,) * signature.dim) for name in signature.fields), *dict.fromkeys(convolved))


def euler_lagrange(
    density: Density, features: Sequence[Feature], jet: Mapping[Feature, Tensor], signature: Signature, graph: bool
) -> tuple[Tensor, Tensor]:
    """The integrand, and for each channel u the sum over its features of `(-D)^a dI/du_a`, as `(..., channels)`.

    `density` takes the values of `features`. D is the total derivative, for which `jet` supplies higher features.
    With `graph`, the results can be differentiated further.
    """
    with torch.inference_mode(False), torch.enable_grad():
        variables = _Variables(jet, np.broadcast_shapes(*(jet[feature].shape for feature in features)))
        integrand = density(*(variables[feature] for feature in features))
        partials = variables.partials(integrand, True)
        columns = [_sum_adjoints(u, partials, variables, signature, graph) for u in channels_of(features, signature)]
        derivative = torch.stack(columns, -1)
    return (integrand, derivative) if graph else (integrand.detach(), derivative.detach())


class _Variables(dict[Feature, Tensor]):
    """Each feature as a node of its own. Were u' still linked to u in the graph, dI/du would leak through it."""

    def __init__(self, jet: Mapping[Feature, Tensor], shape: tuple[int, ...]) -> None:
        super().__init__()
        self.jet, self.shape = jet, shape

    def __missing__(self, feature: Feature) -> Tensor:
        self[feature] = self.jet[feature].expand(self.shape).clone().requires_grad_()
        return self[feature]

    def partials(self, values: Tensor, graph: bool) -> dict[Feature, Tensor]:
        """The pointwise partial derivatives of `values`, without those that are zero by construction."""
        if not values.requires_grad:
            return {}
        partials = torch.autograd.grad(
            values.sum(), list(self.values()), retain_graph=True, create_graph=graph, allow_unused=True
        )
        return {feature: partial for feature, partial in zip(self, partials, strict=True) if partial is not None}


def _sum_adjoints(
    channel: Feature, partials: dict[Feature, Tensor], variables: _Variables, signature: Signature, graph: bool
) -> Tensor:
    """Horner's rule: fold each term into one of the next lower order, so that each D costs one backward pass."""
    terms = {feature.orders: partial for feature, partial in partials.items() if feature.function == channel}
    zero, *units = multi_indices(signature.dim, 1)
    while any(orders := max(terms, key=sum, default=zero)):
        axis = next(axis for axis, n in enumerate(orders) if n)
        lower = tuple(n - step for n, step in zip(orders, units[axis], strict=True))
        for feature, partial in variables.partials(terms.pop(orders), graph or any(lower)).items():
            if feature.name not in signature.coordinates:
                terms[lower] = terms.get(lower, 0) - partial * variables[feature.differentiated(units[axis])]
            elif feature.name == signature.coordinates[axis]:
                terms[lower] = terms.get(lower, 0) - partial
    return terms[zero] if terms else torch.zeros_like(next(iter(variables.values())))
