"""Higher derivatives of activations."""

from itertools import pairwise
from math import comb, e, log2, sqrt, tau

import torch
from torch import Tensor, nn


def has_closed_form(activation: nn.Module) -> bool:
    """The others take autograd, and their derivatives can be differentiated no further."""
    return type(activation) is nn.SiLU or (type(activation) is nn.GELU and activation.approximate == "none")


def derivatives(activation: nn.Module, z: Tensor, order: int) -> list[Tensor]:
    """An elementwise activation at `z`, then its derivatives up to `order`."""
    if not order:
        return [activation(z)]
    if has_closed_form(activation):
        return _times(z, (_sigmoid_derivatives if type(activation) is nn.SiLU else _normal_derivatives)(z, order))
    with torch.enable_grad():
        z = z.detach().requires_grad_()
        values = [activation(z.clone())]
        for _ in range(order):
            total = values[-1].sum() + 0 * z.sum()  # depends on z even when the last derivative is constant
            values.extend(torch.autograd.grad(total, z, create_graph=True))
    return [value.detach() for value in values]


def _times(z: Tensor, gate: list[Tensor]) -> list[Tensor]:
    """The derivatives of `z * gate`, which take the place of the gate's."""
    pairs = enumerate(pairwise(gate), 1)
    return [z * gate[0], *((lower.mul_(n) if n > 1 else lower).addcmul_(z, upper) for n, (lower, upper) in pairs)]


def _normal_derivatives(z: Tensor, order: int) -> list[Tensor]:
    """Leibniz' rule on g'' = -z g', for the normal distribution function g."""
    # Few passes over z, and the power of 2 since it takes half the time of `exp`.
    density = z.new_tensor(-log2(tau) / 2).addcmul(z, z, value=-log2(e) / 2).exp2_()
    values = [(z * sqrt(0.5)).erf_().add_(1).mul_(0.5), density]
    for n in range(1, order):
        if n == 1:
            values.append(z.new_zeros(()).addcmul(z, density, value=-1))
        else:
            values.append((values[n - 1] * (1 - n)).addcmul_(z, values[n], value=-1))
    return values


def _sigmoid_derivatives(z: Tensor, order: int) -> list[Tensor]:
    """Leibniz' rule on s' = s - s**2."""
    s = torch.sigmoid(z)
    values, slope = [s, torch.addcmul(s, s, s, value=-1)], torch.rsub(s, 1, alpha=2)
    for n in range(1, order):
        values.append(slope * values[n])
        for k in range(1, n):
            values[-1].addcmul_(values[k], values[n - k], value=-comb(n, k))
    return values
