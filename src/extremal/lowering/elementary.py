"""Elementary functions whose plain torch form overflows, or has a gradient that does, before the true value does."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

_MAX_EXPONENT = 80.0
"""Beyond this argument `exp(-x)` is negligible beside `exp(x)`. Neither overflows there, even in float32."""
_SECH_THRESHOLD = 20.0
"""Beyond this argument `exp(-2*x)` is below the rounding of float64."""
_LOG_THRESHOLD = 1e8
"""Beyond this argument `1/x**2` is below the rounding of float64."""


def is_differentiated(x: Tensor) -> bool:
    """Return whether reverse or forward automatic differentiation tracks `x`."""
    return x.requires_grad or unpack_dual(x).tangent is not None


def sinh(x: Tensor) -> Tensor:
    clamped = _clamp_magnitude(x, _MAX_EXPONENT)
    return clamped.sinh() * (x - clamped).abs().exp()


def cosh(x: Tensor) -> Tensor:
    clamped = _clamp_magnitude(x, _MAX_EXPONENT)
    return clamped.cosh() * (x - clamped).abs().exp()


def sech(x: Tensor) -> Tensor:
    clamped = _clamp_magnitude(x, _SECH_THRESHOLD)
    return (-(x - clamped).abs()).exp() / clamped.cosh()


def csch(x: Tensor) -> Tensor:
    clamped = _clamp_magnitude(x, _SECH_THRESHOLD)
    return (-(x - clamped).abs()).exp() / clamped.sinh()


def tanh(x: Tensor) -> Tensor:
    if not is_differentiated(x):
        return x.tanh()
    # This differs from tanh by a constant on either side of zero, and its derivative does not cancel in the tails.
    factor = torch.copysign(x.new_tensor(2.0), -x.detach())
    surrogate = factor * torch.sigmoid(factor * x)
    return x.detach().tanh() + (surrogate - surrogate.detach())


def compute_tanh_derivative(x: Tensor) -> Tensor:
    doubled = 2 * x
    return 4 * torch.sigmoid(doubled) * torch.sigmoid(-doubled)


def expm1(x: Tensor) -> Tensor:
    return _join_branches(1.0, x, torch.expm1, lambda large: large.exp() - 1) if is_differentiated(x) else x.expm1()


def asinh(x: Tensor) -> Tensor:
    return _join_branches(_LOG_THRESHOLD, x, torch.asinh, _compute_signed_log) if is_differentiated(x) else x.asinh()


def acosh(x: Tensor) -> Tensor:
    if not is_differentiated(x):
        return x.acosh()
    return _join_branches(_LOG_THRESHOLD, x, torch.acosh, lambda large: large.log() + math.log(2))


def asech(x: Tensor) -> Tensor:
    return ((1 - x) * (1 + x)).sqrt().log1p() - x.log()


def acsch(x: Tensor) -> Tensor:
    def compute_near_zero(small: Tensor) -> Tensor:
        return small.sign() * ((1 + small * small).sqrt().log1p() - small.abs().log())

    return _join_branches(1.0, x, compute_near_zero, lambda large: large.reciprocal().asinh())


def atan2(y: Tensor, x: Tensor) -> Tensor:
    scale = _compute_scale(y, x)
    return torch.atan2(y / scale, x / scale)


def compute_inverse_hypot(a: Tensor, b: Tensor) -> Tensor:
    scale = _compute_scale(a, b)
    return ((a / scale).square() + (b / scale).square()).rsqrt() / scale


def compute_reciprocal_real_part(a: Tensor, b: Tensor) -> Tensor:
    scale = _compute_scale(a, b)
    return a / scale / ((a / scale).square() + (b / scale).square()) / scale


def _clamp_magnitude(x: Tensor, limit: float) -> Tensor:
    """Unlike torch's `clamp`, it passes the gradient at the limit itself."""
    return x.where(x.abs() <= limit, x.detach().clamp(-limit, limit))


def _compute_scale(a: Tensor, b: Tensor) -> Tensor:
    """Return a constant by which `a` and `b` can be divided, so that their squares stay in range."""
    limits = torch.finfo(a.dtype)
    return torch.maximum(a.detach().abs(), b.detach().abs()).clamp(limits.tiny, limits.max)


def _compute_signed_log(x: Tensor) -> Tensor:
    return x.sign() * (x.abs().log() + math.log(2))


def _join_branches(
    threshold: float, x: Tensor, inner: Callable[[Tensor], Tensor], outer: Callable[[Tensor], Tensor]
) -> Tensor:
    """Apply `inner` where `abs(x) < threshold`, and `outer` elsewhere. Neither sees the other's arguments."""
    inner_mask = x.abs() < threshold
    return torch.where(inner_mask, inner(x.where(inner_mask, threshold)), outer(x.where(~inner_mask, threshold)))
