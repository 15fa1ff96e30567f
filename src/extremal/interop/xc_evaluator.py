"""A semilocal functional and its derivatives on PySCF's grid."""

from typing import Any, NoReturn

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from extremal.errors import ExtremalError
from extremal.functionals import PointwiseFunctional
from extremal.interop.densities import SPIN_ERROR_HINT, DensityFields
from extremal.networks import frozen, gradient
from extremal.signature import multi_indices

_GRADIENT_ORDERS = multi_indices(3, 1)
_VARIABLE_ROWS = {"LDA": [0], "GGA": [0, 1, 2, 3], "MGGA": [0, 1, 2, 3, -1]}
"""The rows of PySCF's `rho` that each type reads: the density, its gradient, and tau, which a Laplacian may precede."""

# Lower bounds like libxc's. They keep a formula finite at points where one spin is empty or a gradient is zero.
_MIN_DENSITY = 1e-15
_MIN_GRADIENT = 1e-30
_MIN_KINETIC_DENSITY = 1e-20


class XCEvaluator:
    """Computes what PySCF's `eval_xc_eff` returns, and has the attributes that PySCF reads of a libxc functional.

    Derivatives are taken with respect to the components of the gradient. The chain rule through `|grad n|**2`, libxc's
    variable, is singular wherever a gradient is zero or two are parallel, as they are in every atom.
    """

    is_nlc = False
    nlc_coeff = ()
    needs_laplacian = False
    max_deriv_order = 4

    def __init__(self, J: PointwiseFunctional, fields: DensityFields, exact_exchange: float) -> None:
        self.J = J
        self.fields = fields
        self.hybrid_coeff = exact_exchange
        self.rsh_coeff = (0, exact_exchange, 0)
        if fields.kinetic_densities:
            self.xc_type = "MGGA"
        else:
            self.xc_type = "GGA" if max(J.orders.values()) else "LDA"

    def compute_derivatives(self, rho: ArrayLike, max_order: int, spin: int | None) -> list[Any]:
        """Return the energy per particle, then the derivative tensors of the energy per volume up to `max_order`.

        Args:
            rho: The variables, `([2,] [variables,] points)`.
            max_order: The highest order of derivative.
            spin: Whether `rho` has a leading spin axis. None infers it from the shape, as PySCF does.
        """
        variables = np.asarray(rho, dtype=float)
        is_polarized = variables.ndim >= 2 and len(variables) == 2 if spin is None else bool(spin)
        variables = variables.reshape(1 + is_polarized, -1, variables.shape[-1])[:, _VARIABLE_ROWS[self.xc_type]]
        if is_polarized and not self.fields.supports_polarization and np.array_equal(*variables):
            return self._compute_closed_shell_derivatives(variables.sum(0), max_order)

        occupied_mask = variables[:, 0].sum(0) > _MIN_DENSITY
        results = []
        for tensor in self._differentiate(variables[..., occupied_mask], max_order):
            if not tensor.isfinite().all():
                raise ExtremalError("The functional is not finite on PySCF's grid. Read n as ex.problems.floored(n).")
            result = np.zeros((*tensor.shape[:-1], len(occupied_mask)))
            result[..., occupied_mask] = tensor.numpy(force=True)
            results.append(result)
        return results

    def _compute_closed_shell_derivatives(self, total: np.ndarray, max_order: int) -> list[Any]:
        """Return derivatives by spin at equal spin densities, as far as a functional of their sum defines them."""
        if max_order > 2:
            _raise_spin_response_error()
        results = self.compute_derivatives(total, max_order, spin=0)
        if max_order >= 1:
            results[1] = np.stack([results[1], results[1]])
        if max_order == 2:
            results[2] = _SingletKernel(results[2])
        return results

    def _differentiate(self, variables: np.ndarray, max_order: int) -> list[Tensor]:
        """`variables` is `(spins, variables, points)`. The results have no spin axes if there is one spin."""
        with torch.inference_mode(False), torch.enable_grad(), frozen(self.J):
            leaf = torch.from_numpy(self._apply_lower_bounds(variables)).requires_grad_()
            values = leaf
            if self.xc_type == "MGGA":
                # At the lower bounds, the derivative in tau is large and arbitrary. An empty spin gets none.
                is_constant = torch.zeros_like(leaf, dtype=torch.bool)
                is_constant[:, -1] = leaf[:, 0] <= _MIN_DENSITY
                values = torch.where(is_constant, leaf.detach(), leaf)
            results = [self.fields.apply_to_spins(self._compute_energy_density, values)]
            derivative_shape = leaf.shape if len(leaf) == 2 else leaf.shape[1:]
            for order in range(1, max_order + 1):
                components = torch.atleast_2d(results[-1]).flatten(0, -2)
                derivatives = [gradient(row.sum(), [leaf], create_graph=order < max_order)[0] for row in components]
                results.append(torch.stack(derivatives).reshape(*results[-1].shape[:-1], *derivative_shape))
        results[0] = results[0] / leaf[:, 0].sum(0)
        return results

    def _apply_lower_bounds(self, variables: np.ndarray) -> np.ndarray:
        bounded = np.array(variables, order="C")
        bounded[:, 0] = np.maximum(bounded[:, 0], _MIN_DENSITY)
        if self.xc_type != "LDA":
            is_zero = np.abs(bounded[:, 1:4]).max(1) < _MIN_GRADIENT
            bounded[:, 1][is_zero] = _MIN_GRADIENT
        if self.xc_type == "MGGA":
            bounded[:, -1] = np.maximum(bounded[:, -1], _MIN_KINETIC_DENSITY)
        return bounded

    def _compute_energy_density(self, values: Tensor) -> Tensor:
        """`values` is `(densities, variables, points)`."""
        converted = values.to(self.J.device, self.J.dtype)
        jet = {}
        for feature in self.J.features:
            if feature.name in self.fields.densities:
                spin_index = self.fields.densities.index(feature.name)
                jet[feature] = converted[spin_index, _GRADIENT_ORDERS.index(feature.orders)]
            elif feature.name in self.fields.kinetic_densities:
                jet[feature] = converted[self.fields.kinetic_densities.index(feature.name), -1]
            else:  # a coordinate, which the integrand does not read
                jet[feature] = torch.zeros_like(converted[0, 0])
        return self.J.integrand_at(jet).to(values)


def _raise_spin_response_error(*arguments: object, **options: object) -> NoReturn:
    raise ExtremalError(
        "A triplet or spin-resolved response needs the dependence on spin polarisation, but J has one density field. "
        + SPIN_ERROR_HINT
    )


class _SingletKernel:
    """Stands for the second derivatives by spin of a functional of the total density alone.

    Such a functional defines the sum of the spin blocks, `fxc[0, :, 0] + fxc[0, :, 1]`, which singlet response needs,
    and not their difference. PySCF requests the whole tensor for both, so only the sum yields an array here.
    """

    def __init__(self, kernel: np.ndarray) -> None:
        self._kernel = kernel

    def __mul__(self, factor: float | np.ndarray) -> "_SingletKernel":
        return _SingletKernel(self._kernel * factor)

    def __getitem__(self, index: object) -> "_SingletKernel":
        if index not in ((0, slice(None), 0), (0, slice(None), 1)):
            _raise_spin_response_error()
        return self

    def __add__(self, other: object) -> np.ndarray:
        if other is not self:
            _raise_spin_response_error()
        return 2 * self._kernel

    __sub__ = __array__ = __getattr__ = _raise_spin_response_error
