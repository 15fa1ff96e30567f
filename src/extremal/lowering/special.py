"""Special functions in torch: SciPy gives the values, and SymPy the derivative, which is lowered in its turn."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy
import sympy as sp
import torch
from torch import Tensor
from torch.autograd import forward_ad

from extremal.errors import ExtremalError
from extremal.lowering import special_values as values
from extremal.symbolic import smooth

type Derivative = Callable[[int], Callable[..., Sequence[Tensor]]]
"""Maps the index of an argument to the partial derivative in it, as a function of all arguments."""


def _defer_to_scipy(name: str) -> Callable[..., np.ndarray]:
    """`scipy.special` is slow to import, so the function is looked up at the call."""
    return lambda *arguments: getattr(scipy.special, name)(*arguments)


SPECIAL: dict[type, tuple[int, Callable[..., np.ndarray]]] = {
    sp.gamma: (0, _defer_to_scipy("gamma")),
    sp.loggamma: (0, _defer_to_scipy("loggamma")),
    sp.polygamma: (1, values.compute_polygamma),
    smooth.LowerGamma: (1, values.compute_lower_gamma),
    smooth.UpperGamma: (1, values.compute_upper_gamma),
    smooth.GammaIntegrand: (1, values.compute_gamma_integrand),
    smooth.Beta: (0, values.compute_beta),
    smooth.BetaDerivative: (0, values.compute_beta_derivative),
    sp.erfi: (0, values.compute_erfi),
    sp.besselj: (1, values.compute_bessel_j),
    sp.bessely: (1, values.compute_bessel_y),
    sp.besseli: (1, values.compute_bessel_i),
    sp.besselk: (1, values.compute_bessel_k),
    smooth.SphericalBessel: (1, values.compute_spherical_bessel),
    sp.airyai: (0, partial(values.compute_airy, 0)),
    sp.airyaiprime: (0, partial(values.compute_airy, 1)),
    sp.airybi: (0, partial(values.compute_airy, 2)),
    sp.airybiprime: (0, partial(values.compute_airy, 3)),
    smooth.ExponentialIntegral: (0, values.compute_ei),
    smooth.GeneralizedExponentialIntegral: (1, values.compute_expint),
    smooth.SineIntegral: (0, lambda x: scipy.special.sici(x)[0]),
    sp.Ci: (0, lambda x: np.where(x < 0, np.nan, scipy.special.sici(x)[1])),
    smooth.Lambert: (0, values.compute_lambert),
    smooth.Elliptic: (2, values.compute_elliptic),
    smooth.FresnelSine: (0, partial(values.compute_fresnel, 0)),
    smooth.FresnelCosine: (0, partial(values.compute_fresnel, 1)),
    smooth.FresnelPhase: (0, values.compute_fresnel_phase),
}
"""For each function, how many of its leading arguments are constant orders, and its values in NumPy."""


class Special(torch.autograd.Function):
    """`apply(function, derivative, *arguments)`, for a key of `SPECIAL`. Its variable arguments share a shape."""

    @staticmethod
    def forward(function: type, derivative: Derivative, *arguments: Tensor) -> Tensor:
        order_count, compute_values = SPECIAL[function]
        orders = [order.flatten()[0].item() for order in arguments[:order_count]]
        arrays = [argument.double().numpy(force=True).ravel() for argument in arguments[order_count:]]
        with np.errstate(all="ignore"):
            result = compute_values(*orders, *arrays)
        reference = arguments[-1]
        return torch.as_tensor(result, dtype=reference.dtype, device=reference.device).reshape(reference.shape).clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        function, ctx.derivative, *arguments = inputs
        ctx.variable_indices = range(SPECIAL[function][0], len(arguments))
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*arguments)
        ctx.save_for_forward(*arguments)

    @staticmethod
    def backward(ctx: Any, output_gradient: Tensor | None) -> tuple[Tensor | None, ...]:
        arguments = ctx.saved_tensors
        gradients: list[Tensor | None] = [None] * len(arguments)
        for index in ctx.variable_indices:
            if output_gradient is not None and ctx.needs_input_grad[2 + index]:
                gradients[index] = output_gradient * ctx.derivative(index)(*arguments)[0]
        return None, None, *gradients

    @staticmethod
    def jvp(ctx: Any, *input_tangents: Tensor | None) -> Tensor:
        # torch disables forward mode in here, which would make a nested forward derivative zero without an error.
        with forward_ad._set_fwd_grad_enabled(True):
            arguments = [forward_ad.unpack_dual(argument).primal for argument in ctx.saved_tensors]
            total = torch.zeros_like(arguments[-1])
            for index in ctx.variable_indices:
                if (tangent := input_tangents[2 + index]) is not None:
                    total = total + tangent * ctx.derivative(index)(*arguments)[0]
            return total

    @staticmethod
    def vmap(
        info: Any, batch_axes: tuple[int | None, ...], function: type, derivative: Derivative, *arguments: Tensor
    ) -> tuple[Tensor, int]:
        order_count = SPECIAL[function][0]
        if any(axis is not None for axis in batch_axes[2 : 2 + order_count]):
            raise ExtremalError(f"The order of {function.__name__} must be one number, so vmap cannot batch it.")
        variables = [
            argument.expand(info.batch_size, *argument.shape) if axis is None else argument.movedim(axis, 0)
            for argument, axis in zip(arguments[order_count:], batch_axes[2 + order_count :], strict=True)
        ]
        return Special.apply(function, derivative, *arguments[:order_count], *variables), 0
