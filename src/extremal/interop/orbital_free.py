"""A functional as a term of DFTpy."""

from typing import Any

from extremal.errors import ExtremalError, optional
from extremal.functionals import Functional, PointwiseFunctional
from extremal.interop.cell_energy import CellEnergy
from extremal.interop.densities import check_spin_densities, classify_fields


def dftpy_functional(J: Functional, *, type: str = "KEDF", name: str = "extremal", spin_scaling: bool = False) -> Any:
    """Return J as a functional of DFTpy, with an energy, a potential, an energy density and a stress.

    The potential is the exact gradient of the energy on the grid.

    Args:
        J: A functional of the density or of the two spin densities, as an energy per volume.
        type: DFTpy's category of the term, such as "KEDF", "XC" or "HARTREE".
        name: The name of the term in DFTpy's output.
        spin_scaling: As for `use_in_pyscf`.

    Raises:
        ExtremalError: If J is not a density functional, is a meta-GGA, or has two fields with ambiguous roles.
    """
    fields = classify_fields(J, spin_scaling)
    if fields.kinetic_densities:
        raise ExtremalError(f"J reads the kinetic energy density {fields.kinetic_densities[0]}, which DFTpy lacks.")
    if isinstance(J, PointwiseFunctional) and J.local:  # a meta-GGA is semilocal
        check_spin_densities(J, "DFTpy has no kinetic energy density. Name spin densities n_up and n_down.")
    optional("dftpy", "dftpy")
    from extremal.interop.dftpy_term import DFTpyTerm  # its base class is DFTpy's

    return DFTpyTerm(CellEnergy(J, fields), type, name)
