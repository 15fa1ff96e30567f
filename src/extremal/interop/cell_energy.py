"""The energy, potential and stress of a density on the plane-wave grid of a periodic cell."""

import copy
import math
from functools import partial
from itertools import combinations_with_replacement, product

import torch
from torch import Tensor

from extremal.convolution.waves import compute_real_fft_factors
from extremal.domains import Box, Domain, LatticeCell
from extremal.fields import Sampled
from extremal.functionals import Functional
from extremal.interop.densities import DensityFields
from extremal.networks import frozen, gradient
from extremal.signature import Orders, multi_indices

_MIN_DENSITY = 1e-12
"""The least density that an integrand with derivatives reads. It lies above the floor of `problems.floored`, below
which the von Weizsaecker term would stop counting the gradient."""
_MIN_AMPLITUDE = 1e-15
"""Bounds the potential, which divides by the amplitude, where the density is zero."""
_STRAIN_STEP = 2e-4
"""Balances the truncation error of the stencil, about step**4, against rounding, about 1e-16/step."""
_STRAIN_STENCIL = {-2: 1 / 12, -1: -8 / 12, 1: 8 / 12, 2: -1 / 12}


class CellEnergy:
    """A density functional, discretised as plane-wave codes discretise the kinetic energy.

    The Fourier series interpolates the amplitude `sqrt(n)`, not `n`, and the product rule gives the derivatives of
    `n`. The von Weizsaecker term is then the sum of `k**2 |amplitude(k)|**2 / 2` over all modes.
    """

    def __init__(self, J: Functional, fields: DensityFields) -> None:
        self.J = J
        self.fields = fields
        self._derivative_orders = multi_indices(3, max(J.orders.values()))[1:]
        self._has_declared_order = fields.densities == J.signature.fields

    def evaluate(
        self, density: Tensor, cell: LatticeCell, amplitude: Tensor | None = None, with_potential: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        """Return the energy per volume `grid_shape`, and if requested the potential `(spins, *grid_shape)`.

        Args:
            density: `(spins, *grid_shape)`.
            cell: The grid. Its tables are kept for as long as the same object is passed.
            amplitude: A square root of the density. By default the positive one.
            with_potential: Whether to differentiate the energy.
        """
        with torch.inference_mode(False), torch.set_grad_enabled(with_potential), frozen(self.J):
            leaf = density.clone().requires_grad_()
            variables = self._compute_variables(leaf, amplitude, cell) if self._derivative_orders else leaf[:, None]
            compute_energy = partial(self._compute_energy_density, _select_domain(cell))
            energy_density = self.fields.apply_to_spins(compute_energy, variables.flatten(2))
            potential = gradient(energy_density.sum(), [leaf])[0] if with_potential else None
        return energy_density.detach().reshape(cell.grid_shape), potential

    def compute_stress(self, density: Tensor, cell: LatticeCell) -> Tensor:
        """Return the derivative of the energy by a symmetric strain, per volume, at a fixed number of electrons.

        It is a finite difference, since the tables of a convolution are not differentiable in the lattice.
        """
        J = self.J if self.J.dtype == torch.float64 else copy.deepcopy(self.J).double()
        double_precision = CellEnergy(J, self.fields)
        stress = density.new_zeros(3, 3)
        for row, column in combinations_with_replacement(range(3), 2):
            for offset, coefficient in _STRAIN_STENCIL.items():
                deformation = torch.eye(3, dtype=torch.float64)
                deformation[row, column] += offset * _STRAIN_STEP / 2
                deformation[column, row] += offset * _STRAIN_STEP / 2
                volume_ratio = deformation.det()
                strained_cell = LatticeCell(cell.lattice @ deformation, cell.grid_shape, cell.half_spectrum)
                energy_density, _ = double_precision.evaluate(density / volume_ratio, strained_cell)
                stress[row, column] += coefficient * volume_ratio * energy_density.mean() / _STRAIN_STEP
            stress[column, row] = stress[row, column]
        return stress

    def _compute_variables(self, density: Tensor, signed_amplitude: Tensor | None, cell: LatticeCell) -> Tensor:
        """Return the density and its derivatives, `(spins, 1 + derivatives, *grid_shape)`."""
        minimum = float(density.detach().min())
        if minimum < 0:  # rounding noise, as a rule
            signs = torch.where(density < 0, -1.0, 1.0)
            return signs[:, None] * self._compute_variables(signs * density, signed_amplitude, cell)
        if minimum < _MIN_DENSITY:
            amplitude = _clamp_with_identity_gradient(density, _MIN_AMPLITUDE**2).sqrt()
            density = _clamp_with_identity_gradient(density, _MIN_DENSITY)
            bounded_amplitude = density.sqrt()
        else:
            amplitude = bounded_amplitude = density.sqrt()
        if signed_amplitude is not None:
            signs = torch.where(signed_amplitude < 0, -1.0, 1.0)
            amplitude, bounded_amplitude = signs * amplitude, signs * bounded_amplitude
        factors: dict[Orders, Tensor] = {(0, 0, 0): bounded_amplitude}
        spectrum = torch.fft.rfftn(amplitude, dim=(1, 2, 3))
        for orders in self._derivative_orders:
            multiplier = cell.kept(("derivative", orders), partial(_compute_derivative_multiplier, cell, orders))
            factors[orders] = torch.fft.irfftn(spectrum * multiplier, cell.grid_shape, dim=(1, 2, 3))
        return torch.stack(
            [density, *(_differentiate_square(factors, orders) for orders in self._derivative_orders)], 1
        )

    def _compute_energy_density(self, domain: Domain, variables: Tensor) -> Tensor:
        ordered = variables if self._has_declared_order else variables.flip(0)
        values, *derivatives = (array.T[None] for array in ordered.unbind(1))
        samples = Sampled(values, domain, derivatives=dict(zip(self._derivative_orders, derivatives, strict=True)))
        return self.J.integrand(samples, domain)[0].to(values)


def _select_domain(cell: LatticeCell) -> Domain:
    """Return an upright cell as a `Box`, on which any kernel and any operator can be applied."""
    if not cell.is_upright:
        return cell
    return cell.kept(
        "box", lambda: Box([(0, side) for side in cell.lattice.diag().tolist()], cell.grid_shape, periodic=True)
    )


def _compute_derivative_multiplier(cell: LatticeCell, orders: Orders) -> Tensor:
    """Return the factor of a derivative for each entry of a real FFT.

    On an even grid, the slope of a Nyquist mode is imaginary. Dropping it would leave that mode without energy. So the
    imaginary part of the derivative is added to the real part, which keeps the sum of squares over the grid.
    """
    wave_vectors = cell.kept("wave vectors", cell.compute_wave_vectors)
    factors = torch.stack([k**n for k, n in zip(wave_vectors, orders, strict=True)]).prod(0) * 1j ** sum(orders)
    return compute_real_fft_factors((1 - 1j) * factors).contiguous()


def _clamp_with_identity_gradient(values: Tensor, minimum: float) -> Tensor:
    """Clamp from below. The gradient passes, so that the potential is defined in a vacuum."""
    return values.detach().clamp(min=minimum) + (values - values.detach())


def _differentiate_square(derivatives: dict[Orders, Tensor], orders: Orders) -> Tensor:
    """Apply Leibniz's rule to the square of a function whose derivatives are given."""
    terms = []
    for first in product(*(range(order + 1) for order in orders)):
        second = tuple(order - count for order, count in zip(orders, first, strict=True))
        if first <= second:
            multiplicity = math.prod(map(math.comb, orders, first)) * (1 if first == second else 2)
            terms.append(multiplicity * derivatives[first] * derivatives[second])
    return sum(terms[1:], terms[0])
