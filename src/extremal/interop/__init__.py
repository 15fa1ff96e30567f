"""Functionals and operators in other codes: PySCF, DFTpy, and whatever runs a `torch.export` program."""

from extremal.interop.exported import export
from extremal.interop.kohn_sham import pyscf_density, use_in_pyscf
from extremal.interop.orbital_free import dftpy_functional

__all__ = ["dftpy_functional", "export", "pyscf_density", "use_in_pyscf"]
