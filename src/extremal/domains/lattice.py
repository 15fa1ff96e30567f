"""The uniform grid of a periodic cell whose edges need not lie along the axes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from extremal.domains.boxes import Box
from extremal.domains.domain import Domain


class LatticeCell(Domain):
    """The points run over `grid_shape` in row-major order.

    Args:
        lattice: The edges of the cell, as rows.
        grid_shape: The number of points along each edge.
        half_spectrum: Whether Nyquist modes have the wave vectors of a real FFT. In a slanted cell, their length
            depends on the sign that an FFT gives them.
    """

    def __init__(self, lattice: Tensor, grid_shape: Sequence[int], half_spectrum: bool) -> None:
        unit_cell = Box([(0, 1)] * len(lattice), grid_shape, periodic=True)
        points = unit_cell.points @ lattice
        bounds = tuple(zip(points.amin(0).tolist(), points.amax(0).tolist(), strict=True))
        super().__init__(points, unit_cell.weights * lattice.det().abs(), bounds)
        self.lattice = lattice
        self.grid_shape = tuple(grid_shape)
        self.half_spectrum = half_spectrum
        self.is_upright = torch.allclose(
            lattice, lattice.diag().abs().diag(), rtol=0, atol=1e-13 * float(lattice.norm())
        )

    def compute_wave_vectors(self) -> tuple[Tensor, ...]:
        """Return the Cartesian components of the wave vector of each entry of a complex FFT over the grid."""
        axes = [torch.fft.fftfreq(count, 1 / count, dtype=torch.float64).round() for count in self.grid_shape]
        indices = torch.stack(torch.meshgrid(*axes, indexing="ij"), -1)
        if self.half_spectrum:
            # A real FFT stores the nonnegative indices of the last axis. The other entries are their mirror images.
            nyquist_mask = 2 * indices == -torch.tensor(self.grid_shape)
            is_mirrored = (indices[..., -1:] < 0) & ~nyquist_mask[..., -1:]
            is_last_axis = torch.arange(self.dim) == self.dim - 1
            indices = torch.where(nyquist_mask & (is_mirrored | is_last_axis), -indices, indices)
        return (2 * torch.pi * indices @ self.lattice.inverse().T).unbind(-1)
