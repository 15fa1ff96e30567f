"""The SymPy functions that can be lowered, each with a torch version that is differentiable to any order."""

import math
from collections.abc import Callable
from typing import Any

import sympy as sp
import torch
from sympy.codegen.cfunctions import expm1, log1p
from torch import Tensor

from extremal.lowering import elementary
from extremal.symbolic import smooth
from extremal.symbolic.real import AbsPower, RealAbs, RealMax, RealMin, RealSign, RealStep
from extremal.symbolic.unknown import NetworkCall

_LARGEST_CHAIN = 8


def _on_tensors(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Let a function of several tensors take plain numbers too, without rounding them to float32."""

    def call(*args: Any) -> Tensor:
        like = next(arg for arg in args if isinstance(arg, Tensor))
        return function(*(torch.as_tensor(arg, dtype=like.dtype, device=like.device) for arg in args))

    return call


def _step(x: Tensor, at_zero: Tensor) -> Tensor:
    # The product keeps a NaN argument NaN, where a comparison alone would hide it.
    return torch.where(x == 0, at_zero, (x > 0) + 0 * x.detach().clamp(-1, 1))


def power(base: Any, exponent: Any) -> Any:
    """torch's own takes thirty times as long as a product, so small whole and half exponents go without it.

    A parameter goes in as a number: torch then knows that the power 0 is constant.
    """
    if not isinstance(base, Tensor):
        return base**exponent
    if isinstance(exponent, Tensor):
        if exponent.ndim or exponent.requires_grad:
            return base**exponent
        exponent = exponent.item()
    if not 0 < abs(exponent) <= _LARGEST_CHAIN or exponent % 0.5:
        return base**exponent
    if not exponent % 1:
        return _chain(base if exponent > 0 else base.reciprocal(), int(abs(exponent)))
    if exponent > 1 and elementary.is_differentiated(base):
        return base**exponent  # through the root, its slope at zero would be NaN
    return _chain(base.sqrt() if exponent > 0 else base.rsqrt(), int(2 * abs(exponent)))


def _chain(base: Tensor, count: int) -> Tensor:
    result = base
    for bit in bin(count)[3:]:
        result = result * result * base if bit == "1" else result * result
    return result


def _abs_power(g: Any, k: Any, odd: float) -> Tensor:
    side = 1 - 2 * (g < 0).to(g) if isinstance(g, Tensor) else math.copysign(1, g)
    return power(side * g, k) * (side if odd else 1)


FUNCTIONS: dict[type, Callable[..., Tensor]] = {
    NetworkCall: lambda network, *arguments: network(*arguments),
    RealAbs: torch.abs,
    AbsPower: _abs_power,
    RealSign: torch.sign,
    RealStep: _on_tensors(_step),
    RealMax: _on_tensors(torch.maximum),
    RealMin: _on_tensors(torch.minimum),
    sp.exp: torch.exp,
    sp.log: torch.log,
    sp.sin: torch.sin,
    sp.cos: torch.cos,
    sp.tan: torch.tan,
    sp.cot: lambda x: 1 / torch.tan(x),
    sp.sec: lambda x: 1 / torch.cos(x),
    sp.csc: lambda x: 1 / torch.sin(x),
    sp.asin: torch.asin,
    sp.acos: torch.acos,
    sp.atan: torch.atan,
    smooth.Atan2: _on_tensors(elementary.atan2),
    smooth.ReciprocalRealPart: _on_tensors(elementary.compute_reciprocal_real_part),
    smooth.InverseHypot: _on_tensors(elementary.compute_inverse_hypot),
    sp.sinh: elementary.sinh,
    sp.cosh: elementary.cosh,
    smooth.Tanh: elementary.tanh,
    smooth.TanhDerivative: elementary.compute_tanh_derivative,
    smooth.Coth: lambda x: 1 / elementary.tanh(x),
    smooth.Sech: elementary.sech,
    smooth.Csch: elementary.csch,
    smooth.Asinh: elementary.asinh,
    sp.acosh: elementary.acosh,
    sp.atanh: torch.atanh,
    sp.acot: lambda x: torch.atan2(1 - 2 * (x < 0).to(x), x.where(x >= 0, -x)),
    sp.asec: lambda x: torch.acos(1 / x),
    sp.acsc: lambda x: torch.asin(1 / x),
    sp.acoth: lambda x: torch.atanh(1 / x),
    sp.asech: elementary.asech,
    smooth.Acsch: elementary.acsch,
    smooth.PreviousOrder: lambda order: (order - 1).clamp(min=0),
    expm1: elementary.expm1,
    log1p: torch.log1p,
    sp.erfinv: torch.erfinv,
    sp.erf: torch.erf,
    sp.erfc: torch.erfc,
}
