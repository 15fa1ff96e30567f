"""A functional as the exchange and correlation of PySCF, and PySCF's densities as sampled functions."""

import copy
from typing import Any

import numpy as np

from extremal.domains import Quadrature
from extremal.errors import ExtremalError, optional, real_number, require
from extremal.fields import Sampled
from extremal.functionals import Functional, PointwiseFunctional
from extremal.interop.densities import FieldNames, check_spin_densities, classify_fields
from extremal.interop.xc_dispatch import XCName
from extremal.interop.xc_evaluator import XCEvaluator
from extremal.signature import multi_indices

_OVERRIDES = (
    "libxc",
    "omega",
    "eval_xc",
    "eval_xc1",
    "eval_xc_eff",
    "hybrid_coeff",
    "rsh_coeff",
    "_xc_type",
)
"""The instance attributes through which an integrator may be customised for another functional."""
_HESSIAN_ROWS = [[4, 5, 6], [5, 7, 8], [6, 8, 9]]
"""The rows of the second derivatives in PySCF's array of orbital values."""


def use_in_pyscf[KohnSham](
    J: Functional,
    mf: KohnSham,
    *,
    exact_exchange: float = 0.0,
    spin_scaling: bool = False,
    tau: FieldNames | None = None,
) -> KohnSham:
    """Make J the exchange-correlation energy of a Kohn-Sham object of PySCF, and return that object.

    `mf.xc` then carries J through wrappers, conversions, copies and pickles. Assigning another `xc` replaces J.

    Args:
        J: An LDA, GGA or meta-GGA, as an energy per volume. Its fields are the density or the two spin densities, and
            for a meta-GGA a kinetic energy density for each.
        mf: A Kohn-Sham object, such as `pyscf.dft.RKS(mol)`.
        exact_exchange: The fraction of Hartree-Fock exchange to add.
        spin_scaling: Whether a J of one density extends to open shells as exchange does: the energy is the mean of J
            at twice each spin's fields.
        tau: The fields that are kinetic energy densities. By default, those whose names start with "tau".

    Raises:
        ExtremalError: If J is not semilocal, or the roles of its fields are ambiguous.
    """
    _check_kohn_sham_object(mf)
    fields = classify_fields(J, spin_scaling, tau)
    if not isinstance(J, PointwiseFunctional) or not J.local or J.placed or max(J.orders.values()) > 1:
        raise ExtremalError(
            "PySCF passes only the density, its gradient and tau, without the positions. So the functional needs "
            "order 0 or 1, no convolution and no coordinates: give a NIF symmetry='rotation'."
        )
    for name in fields.kinetic_densities:
        if J.orders[name]:
            raise ExtremalError(f"J reads the gradient of {name}, which PySCF does not pass.")
    if tau is None and not fields.kinetic_densities:
        check_spin_densities(
            J,
            "If {second} is the kinetic energy density, pass tau={second!r}. If they are the spin densities, pass "
            "tau=().",
        )
    evaluator = XCEvaluator(J, fields, real_number("exact_exchange", exact_exchange))
    _assign_functional(mf, XCName(evaluator))
    return mf


def _assign_functional(mf: Any, name: XCName) -> None:
    mf.xc = name
    mf.converged = False
    mf._numint = copy.copy(mf._numint)
    for attribute in _OVERRIDES:
        vars(mf._numint).pop(attribute, None)
    if "_scf" in vars(mf):  # mf.newton() delegates to the object that it wraps, which the user may still hold
        mf._scf = mf._scf.copy()
        _assign_functional(mf._scf, name)


def pyscf_density(mf: Any, *, spin: bool = False, tau: bool = False) -> Sampled:
    """Return the density of a finished Kohn-Sham run, with its gradient, on that run's grid, which is its `.domain`.

    Args:
        mf: A molecule's restricted or unrestricted Kohn-Sham object, after `kernel()`.
        spin: Whether to return one field for each spin.
        tau: Whether the kinetic energy densities follow the densities as further fields.
    """
    _check_kohn_sham_object(mf)
    dft = optional("pyscf.dft", "pyscf")
    if hasattr(mf, "cell") or isinstance(mf, dft.gks.GKS):
        raise ExtremalError("pyscf_density takes a molecule's restricted or unrestricted run.")
    if mf.mo_coeff is None:
        raise ExtremalError("This Kohn-Sham object has no density yet. Call mf.kernel() first.")
    matrix = np.asarray(mf.make_rdm1())
    spin_matrices = matrix if matrix.ndim == 3 else np.stack([matrix / 2, matrix / 2])
    matrices = spin_matrices if spin else [spin_matrices.sum(0)]
    integrator = dft.numint.NumInt()
    blocks = []
    for orbitals, *_ in integrator.block_loop(mf.mol, mf.grids, deriv=2 if tau else 1):
        block = [integrator.eval_rho(mf.mol, orbitals[:4], matrix, xctype="GGA") for matrix in matrices]
        if tau:
            block += [_compute_kinetic_density(orbitals, matrix) for matrix in matrices]
        blocks.append(block)
    values, *gradients = np.concatenate(blocks, 2).transpose(1, 2, 0)[:, None]
    domain = Quadrature(mf.grids.coords, mf.grids.weights)
    return Sampled(values, domain, derivatives=dict(zip(multi_indices(3, 1)[1:], gradients, strict=True)))


def _compute_kinetic_density(orbitals: np.ndarray, density_matrix: np.ndarray) -> np.ndarray:
    """Return tau and its gradient, `(4, points)`, from basis functions with two derivatives, `(10, points, basis)`."""
    contracted = orbitals[1:4] @ density_matrix
    values = np.einsum("apb,apb->p", contracted, orbitals[1:4]) / 2
    gradient = [np.einsum("apb,apb->p", contracted, orbitals[rows]) for rows in _HESSIAN_ROWS]
    return np.stack([values, *gradient])


def _check_kohn_sham_object(mf: object) -> None:
    base_class = optional("pyscf.dft", "pyscf").rks.KohnShamDFT
    require("mf", mf, base_class, "a Kohn-Sham object such as pyscf.dft.RKS(mol)")
