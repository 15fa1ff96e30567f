"""A pointwise functional at fixed points, as a function of its weights: what Gauss-Newton needs."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import torch
from torch import Tensor, nn

from extremal.functionals.algebra import PointwiseSum
from extremal.functionals.autograd import Density, euler_lagrange
from extremal.functionals.nif import NIF
from extremal.functionals.pointwise import PointwiseFunctional
from extremal.functionals.streamed import streams_of
from extremal.networks import Streams, gradient
from extremal.signature import Feature


class AtPoints:
    """Results have a row for the integrand and then, if `derivative`, one for each channel's Euler-Lagrange expression.

    `jet` holds a vector over the points for each feature.
    """

    def __init__(self, model: PointwiseFunctional, jet: Mapping[Feature, Tensor], derivative: bool) -> None:
        self.model, self.jet, self.derivative = model, jet, derivative

    def outputs(self) -> Tensor:
        """`(rows, points)`."""
        return torch.stack(self._rows(self.model.density))

    @property
    def weights(self) -> list[Tensor]:
        """Those that `jacobian` covers."""
        return [weight for weight in self.model.parameters() if weight.requires_grad]

    def jacobian(self) -> Tensor:
        """`(rows, points, weights)`. Each point has its own copy of the weights, so one pass gives a row."""
        module, points = _Density(self.model), len(self.jet[self.model.features[0]])
        copies = {
            name: weight.detach().expand(points, *weight.shape).requires_grad_()
            for name, weight in module.named_parameters()
            if weight.requires_grad
        }

        def density(*values: Tensor) -> Tensor:
            call = torch.vmap(lambda weights, point: torch.func.functional_call(module, weights, point))
            return call(copies, tuple(value[:, None] for value in values))[:, 0]

        with torch.enable_grad():
            gradients = [gradient(row.sum(), list(copies.values())) for row in self._rows(density)]
        return torch.stack([torch.cat([g.reshape(len(g), -1) for g in row], 1) for row in gradients])

    def summed_jacobian(self, rule: Tensor) -> Tensor:
        """`(rows, functions, weights)`: that of the sum over each function's points, with a rule's weights."""
        jacobian = self.jacobian()
        return rule.to(jacobian) @ jacobian.unflatten(1, (-1, len(rule)))

    def _rows(self, density: Density) -> list[Tensor]:
        features, signature = self.model.features, self.model.signature
        if not self.derivative:
            return [density(*(self.jet[feature] for feature in features))]
        integrand, derivative = euler_lagrange(density, features, self.jet, signature, torch.is_grad_enabled())
        return [integrand, *derivative.T]


class _Density(nn.Module):
    """`functional_call` swaps weights only for a `forward`."""

    def __init__(self, model: PointwiseFunctional) -> None:
        super().__init__()
        self.model = model

    def forward(self, *values: Tensor) -> Tensor:
        return self.model.density(*values)


class _StreamsAtPoints(AtPoints):
    """The same numbers for a NIF on our own MLP, several times sooner."""

    model: NIF

    @cached_property
    def _streams(self) -> Streams:
        return streams_of(self.model, self.jet, self.derivative)

    @property
    def weights(self) -> list[Tensor]:
        return self._streams.weights

    def outputs(self) -> Tensor:
        outputs = self._streams.outputs() * self.model.output_scaling.scale
        outputs[0] += self.model.output_scaling.shift
        return outputs

    def jacobian(self) -> Tensor:
        return self._streams.jacobian().mul_(self.model.output_scaling.scale)

    def summed_jacobian(self, rule: Tensor) -> Tensor:
        return self._streams.jacobian(rule).mul_(self.model.output_scaling.scale)


class _SumAtPoints(AtPoints):
    """Each part goes its own fastest way, and one without weights is worked out once."""

    model: PointwiseSum

    def __init__(self, model: PointwiseSum, jet: Mapping[Feature, Tensor], derivative: bool) -> None:
        super().__init__(model, jet, derivative)
        like, count = jet[model.features[0]], 1 + derivative * len(model.channels)
        self._fixed, self._parts = like.new_zeros(count, len(like)), []
        for factor, part in zip(model.weights, model.parts, strict=True):
            rows = [0, *(1 + model.channels.index(channel) for channel in part.channels if derivative)]
            if (points := at_points(part, jet, derivative)).weights:
                self._parts.append((factor, rows, points))
            else:
                self._fixed[rows] += factor * points.outputs()

    def outputs(self) -> Tensor:
        total = self._fixed.clone()
        for factor, rows, points in self._parts:
            total[rows] += factor * points.outputs()
        return total

    @property
    def weights(self) -> list[Tensor]:
        """A weight that two parts share is there twice."""
        return [weight for _, _, points in self._parts for weight in points.weights]

    def jacobian(self) -> Tensor:
        blocks = []
        for factor, rows, points in self._parts:
            block = points.jacobian() if factor == 1 else points.jacobian().mul_(factor)
            if rows != list(range(len(self._fixed))):
                block, own = block.new_zeros(*self._fixed.shape, block.shape[2]), block
                block[rows] = own
            blocks.append(block)
        return torch.cat(blocks, 2) if len(blocks) > 1 else blocks[0]


def arranged(jacobian: Tensor, weights: Sequence[Tensor], model: nn.Module) -> Tensor:
    """A Jacobian in some weights, on its last axis, as one in all the trainable weights of a model."""
    trainable = [weight for weight in model.parameters() if weight.requires_grad]
    if list(map(id, weights)) == list(map(id, trainable)):
        return jacobian
    total = jacobian.new_zeros(*jacobian.shape[:-1], sum(weight.numel() for weight in trainable))
    blocks = dict(zip(map(id, trainable), total.split([weight.numel() for weight in trainable], -1), strict=True))
    for weight, block in zip(weights, jacobian.split([weight.numel() for weight in weights], -1), strict=True):
        blocks[id(weight)] += block
    return total


def at_points(model: PointwiseFunctional, jet: Mapping[Feature, Tensor], derivative: bool) -> AtPoints:
    """The fastest `AtPoints` that serves the model. Only the plain one passes gradients on to the features."""
    if any(values.requires_grad for values in jet.values()):
        return AtPoints(model, jet, derivative)
    if isinstance(model, PointwiseSum):
        return _SumAtPoints(model, jet, derivative)
    plain = isinstance(model, NIF) and model.streamed and all(w.requires_grad for w in model.network.parameters())
    return (_StreamsAtPoints if plain else AtPoints)(model, jet, derivative)
