"""The roles of a functional's fields in a density functional code, and its extension to spin."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import sympy as sp
import torch
from torch import Tensor

from extremal.domains import Box
from extremal.errors import ExtremalError
from extremal.functionals import Functional, require_functional
from extremal.symbolic.expressions import name_of

type FieldNames = str | sp.Expr | Iterable[str | sp.Expr]

SPIN_ERROR_HINT = (
    "Write a functional of the two spin densities, as ex.problems.pbe(spin=True) is. For an exchange or a kinetic "
    "energy, pass spin_scaling=True."
)
_TAU_PREFIXES = ("tau", "τ")
_SPIN_SUFFIXES = (
    ("up", "down"),
    ("up", "dn"),
    ("u", "d"),
    ("u", "v"),
    ("alpha", "beta"),
    ("a", "b"),
    ("\N{GREEK SMALL LETTER ALPHA}", "β"),
    ("↑", "↓"),
    ("0", "1"),
    ("1", "2"),
)


@dataclass(frozen=True)
class DensityFields:
    """The field names of a density functional. Each tuple has one name, or those of spin up and spin down."""

    densities: tuple[str, ...]
    kinetic_densities: tuple[str, ...]
    spin_scaling: bool

    @property
    def supports_polarization(self) -> bool:
        return self.spin_scaling or len(self.densities) == 2

    def apply_to_spins(self, compute_energy: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
        """Evaluate an energy density on a closed or an open shell.

        Args:
            compute_energy: Maps a tensor with one row for each of `densities` to the energy per volume.
            values: One row for a closed shell, or one for each spin. Every entry is linear in the density matrix.
        """
        if len(values) == len(self.densities):
            return compute_energy(values)
        if len(values) == 1:
            return compute_energy(torch.cat([values, values]) / 2)
        if not self.spin_scaling:
            raise ExtremalError(f"The density is spin-polarised, but J has one density field. {SPIN_ERROR_HINT}")
        return (compute_energy(2 * values[:1]) + compute_energy(2 * values[1:])) / 2


def classify_fields(J: Functional, spin_scaling: bool, tau: FieldNames | None = None) -> DensityFields:
    """Validate a density functional, and separate its densities from its kinetic energy densities.

    `tau` names the kinetic energy densities. By default they are the fields whose names start with "tau".
    """
    require_functional("J", J)
    if J.signature.dim != 3 or J.signature.given:
        raise ExtremalError(
            f"A density functional has three coordinates and no given function; J is a functional of {J.signature}."
        )
    if not all(experience.anchored for experience in J.experiences):
        raise ExtremalError("The model was fitted to functional derivatives alone, so its energies are arbitrary.")
    kinetic_densities = _select_kinetic_densities(J.signature.fields, tau)
    densities = tuple(name for name in J.signature.fields if name not in kinetic_densities)
    allowed_counts = (1,) if spin_scaling else (1, 2)
    if len(densities) not in allowed_counts or len(kinetic_densities) not in (0, len(densities)):
        raise ExtremalError(
            f"J has the densities {list(densities)} and the kinetic energy densities {list(kinetic_densities)}. It "
            "needs one density, or without spin_scaling one for each spin. A meta-GGA also needs one kinetic energy "
            "density for each density, with a name that starts with 'tau'."
        )
    if spin_order := _get_spin_order(densities):
        densities = densities[::spin_order]
        kinetic_densities = kinetic_densities[:: _get_spin_order(kinetic_densities) or spin_order]
    return DensityFields(densities, kinetic_densities, spin_scaling)


def check_spin_densities(J: Functional, remedy: str) -> None:
    """Refuse two fields that neither their names nor a symmetry of `J` identify as the two spin densities.

    `remedy` ends the message. In it, `{second}` stands for the name of the second field.
    """
    if len(J.signature.fields) != 2 or _get_spin_order(J.signature.fields):
        return
    x, y, z = map(sp.Symbol, J.signature.coordinates)
    samples = [1 + x / 2 + y * z / 3, 2 - y / 3 + x * z / 5]
    domain = Box([(0, 1)] * 3, 2, rule="gauss")
    with torch.no_grad():
        is_symmetric = torch.allclose(J.integrand(samples, domain), J.integrand(samples[::-1], domain))
    if not is_symmetric:
        first, second = J.signature.fields
        raise ExtremalError(
            f"The roles of the fields {first} and {second} are ambiguous: J changes when they are swapped. "
            + remedy.format(second=second)
        )


def _select_kinetic_densities(fields: Sequence[str], tau: FieldNames | None) -> tuple[str, ...]:
    if tau is None:
        return tuple(name for name in fields if name.lower().lstrip("\\").startswith(_TAU_PREFIXES))
    keys = tau if isinstance(tau, Iterable) and not isinstance(tau, str) else [tau]
    names = tuple(map(name_of, keys))
    if not set(names) <= set(fields):
        raise ExtremalError(f"tau={list(names)} must name fields of J, which are {list(fields)}.")
    return names


def _get_spin_order(names: Sequence[str]) -> int:
    """Return 1 for names such as (n_up, n_down), -1 for the reverse order, and 0 for any other names."""
    if len(names) != 2:
        return 0
    first, second = (re.sub(r"[{}\\]", "", name.lower()) for name in names)
    for up, down in _SPIN_SUFFIXES:
        if first.endswith(up) and second == first.removesuffix(up) + down:
            return 1
        if second.endswith(up) and first == second.removesuffix(up) + down:
            return -1
    return 0
