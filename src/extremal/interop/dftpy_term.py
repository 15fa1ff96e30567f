"""DFTpy's interface for a term of the total energy."""

from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from dftpy.field import DirectField
from dftpy.functional.abstract_functional import AbstractFunctional
from dftpy.functional.functional_output import FunctionalOutput
from torch import Tensor

from extremal.domains import LatticeCell
from extremal.errors import ExtremalError
from extremal.interop.cell_energy import CellEnergy


class DFTpyTerm(AbstractFunctional):
    """The names of its methods and their parameters are DFTpy's. With `split`, a result is in a dict, by `name`."""

    def __init__(self, cell_energy: CellEnergy, term_type: str, name: str) -> None:
        self.cell_energy = cell_energy
        self.type = term_type
        self.name = name
        self._cell: LatticeCell | None = None
        self._cell_key: object = None

    def compute(
        self,
        rho: DirectField,
        calcType: Collection[str] = ("E", "V"),
        split: bool = False,
        phi: DirectField | None = None,
        lphi: bool = False,
        **options: Any,
    ) -> FunctionalOutput | dict[str, FunctionalOutput]:
        """With `lphi`, the optimiser works on `phi`, a square root of the density that may change sign."""
        if unsupported := set(calcType) - {"E", "V", "D"}:
            raise ExtremalError(f"calcType={min(unsupported)!r} is not supported. The functional gives E, V and D.")
        density = _convert_field(rho)
        amplitude = _convert_field(phi) if lphi and phi is not None else None
        energy_density, potential = self.cell_energy.evaluate(density, self._get_cell(rho), amplitude, "V" in calcType)
        output = FunctionalOutput(name=self.name, energy=float(energy_density.sum()) * rho.grid.dV)
        if "D" in calcType:
            output.energydensity = DirectField(rho.grid, data=energy_density.numpy())
        if potential is not None:
            output.potential = DirectField(rho.grid, data=potential.reshape(rho.shape).numpy(), rank=len(potential))
        return {self.name: output} if split else output

    def stress(self, rho: DirectField, split: bool = False, **options: Any) -> np.ndarray | dict[str, np.ndarray]:
        stress = self.cell_energy.compute_stress(_convert_field(rho), self._get_cell(rho)).numpy()
        return {self.name: stress} if split else stress

    def _get_cell(self, field: DirectField) -> LatticeCell:
        """Return the same object for the same grid, since it holds the tables of derivatives and kernels."""
        lattice = np.array(field.grid.lattice, dtype=float)
        grid_shape = tuple(map(int, field.grid.nr))
        key = (lattice.tolist(), grid_shape, field.grid.full)
        if self._cell is None or key != self._cell_key:
            with torch.inference_mode(False):
                self._cell = LatticeCell(torch.from_numpy(lattice), grid_shape, half_spectrum=not field.grid.full)
            self._cell_key = key
        return self._cell


def _convert_field(field: DirectField) -> Tensor:
    """Return the values as `(spins, *grid_shape)`."""
    if tuple(field.grid.nr) != tuple(field.grid.nrR):
        raise ExtremalError("The grid is split among MPI processes, but the functional needs all of it in one.")
    return torch.from_numpy(np.ascontiguousarray(field, dtype=float)).reshape(-1, *map(int, field.grid.nr))
