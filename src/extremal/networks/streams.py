"""Derivatives carried forward through an MLP, and their Jacobian in the weights, point by point.

Every unit h carries two sets of streams, each indexed by the multi-indices b up to some order:

    taylor[b] = D^b h / b!
    euler[b]  = b! * sum over a >= b of binomial(a, b) (-1)^|a| D^(a - b) dh/du_a      (one set for each field u)

D is the total derivative, so `euler[0]` is the Euler-Lagrange expression of h. Both sets pass through a linear layer
unchanged in form. An activation s composes `taylor` as a truncated series, and correlates `euler` with the series of
s'(h). Those two rules serve any order, dimension and number of fields, and their transposes give the Jacobian.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from extremal.networks.activations import derivatives
from extremal.networks.mlp import MLP
from extremal.networks.modes import is_plain
from extremal.networks.series import Series, Terms, dot


class _Record(NamedTuple):
    """What a layer took in, and for the activation behind it, its `euler` input and the series of s' and s''."""

    taylor: Terms
    euler: Sequence[Terms]
    inner: Sequence[Terms] = ()
    slope: Terms = ()
    curvature: Terms = ()


class Streams:
    """An MLP with one output, at fixed inputs.

    Each stream is `(points, inputs)`. `euler` has a set for each field, whose streams may have one row for all points.
    Results have a row for the output, then one for each field's Euler-Lagrange expression.
    """

    def __init__(self, mlp: Any, series: Series, taylor: Terms, euler: Sequence[Terms]) -> None:
        self._layers = [(layer.weight, layer.bias) for layer in mlp.layers]
        self.weights = [weight for layer in self._layers for weight in layer]
        self._activation, self._series, self._taylor, self._euler = mlp.activation, series, taylor, euler

    @staticmethod
    def serve(network: nn.Module) -> bool:
        """Whether it is our MLP, with nothing changed that would alter its formula."""
        return type(network) is MLP and is_plain(network) and all(layer.bias is not None for layer in network.layers)

    def outputs(self) -> Tensor:
        """`(1 + fields, points)`, differentiable once in the weights."""
        return _Outputs.apply(self, *self.weights) if torch.is_grad_enabled() else self.forward(backward=False)[0]

    @torch.no_grad()
    def jacobian(self, rule: Tensor | None = None) -> Tensor:
        """`(1 + fields, points, weights)`. With a `rule`'s weights, that of the sum over each such run of points."""
        outputs, tape = self.forward(backward=True)
        (count, points), run = outputs.shape, 1 if rule is None else len(rule)
        seed = (outputs.new_ones(points) if rule is None else rule.to(outputs).repeat(points // run))[:, None]
        sizes = [weight.numel() for weight in self.weights]
        jacobian = outputs.new_empty(count, points // run, sum(sizes))
        for row, rows in enumerate(jacobian):
            blocks = list(rows.split(sizes, 1))
            for bias, pairs in self.backward(tape, [seed if n == row else None for n in range(count)]):
                adjoints = torch.stack([adjoint for adjoint, _ in pairs], 1).view(len(rows), run * len(pairs), -1)
                inputs = torch.stack([each.expand(points, -1) for _, each in pairs], 1).view(*adjoints.shape[:2], -1)
                blocks.pop()[:] = 0 if bias is None else bias.view(len(rows), run, -1).sum(1)
                blocks.pop().copy_(adjoints.mT.bmm(inputs).flatten(1))
        return jacobian

    def forward(self, backward: bool) -> tuple[Tensor, list[_Record]]:
        """The outputs, and if `backward` is to follow, its tape."""
        taylor, euler, tape = self._taylor, self._euler, []
        for weight, bias in self._layers[:-1]:
            rises, *inner = _through([taylor[1:], *euler], weight.T)
            value, *slopes = self._compose(linear(taylor[0], weight, bias), rises, 1 + bool(euler) + backward)
            if backward:
                tape.append(_Record(taylor, euler, inner, *slopes))
            taylor, euler = value, [self._series.correlate(slopes[0], each) for each in inner]
        weight, bias = self._layers[-1]
        rows = [linear(taylor[0], weight, bias), *(linear(each[0], weight) for each in euler)]
        return torch.stack(torch.broadcast_tensors(*rows))[..., 0], [*tape, _Record(taylor, euler)]

    def backward(self, tape: list[_Record], seeds: Terms) -> Iterator[tuple[Any, list[tuple[Tensor, Tensor]]]]:
        """For each layer from the last: the adjoint of its bias, and that of each stream with what went into it.

        `seeds` holds the adjoint `(points, 1)` of each row of the outputs.
        """
        series, (*tape, record) = self._series, tape
        adjoints: list[Terms] = [[seed, *[None] * (len(self._taylor) - 1)] for seed in seeds]
        for weight, _ in reversed(self._layers):
            pairs = zip(chain(*adjoints), chain(record.taylor, *record.euler), strict=True)
            yield adjoints[0][0], [pair for pair in pairs if pair[0] is not None]
            if tape:
                (to_taylor, *to_euler), record, crossed = _through(adjoints, weight), tape.pop(), None
                for pair in zip(to_euler, record.inner, strict=True):
                    crossed = series.correlate(*pair, crossed)
                to_taylor = series.correlate(record.slope, to_taylor, spend=True)
                to_taylor = series.correlate(record.curvature, crossed, to_taylor) if crossed else to_taylor
                adjoints = [to_taylor, *(series.multiply(record.slope, each, spend=True) for each in to_euler)]

    def _compose(self, centre: Tensor, rises: Terms, count: int) -> list[Terms]:
        """The series of s(h), s'(h), ... from the first term of that of h, and the others."""
        series = self._series
        values, powers = derivatives(self._activation, centre, series.order + count - 1), [[None, *rises]]
        for n in range(2, series.order + 1):
            powers.append([each if each is None else each.div_(n) for each in series.multiply(powers[-1], powers[0])])
        columns = list(zip(*powers, strict=True))[1:]
        return [[values[k], *(dot(zip(values[k + 1 :], each, strict=False)) for each in columns)] for k in range(count)]


def _through(sets: Sequence[Terms], matrix: Tensor) -> list[Terms]:
    return [[stream if stream is None else stream.mm(matrix) for stream in each] for each in sets]


class _Outputs(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, streams: Streams, *weights: Tensor) -> Tensor:
        ctx.streams = streams
        outputs, ctx.tape = streams.forward(backward=True)
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, seeds: Tensor) -> tuple[Any, ...]:
        gradients: list[Any] = []
        for bias, pairs in ctx.streams.backward(ctx.tape, seeds.contiguous()[..., None].unbind()):
            products = (inputs.T.mm(a if a.shape[0] == inputs.shape[0] else a.sum(0, True)) for a, inputs in pairs)
            gradients[:0] = reduce(Tensor.add_, products).T.contiguous(), bias.sum(0)
        return None, *gradients
