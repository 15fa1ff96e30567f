"""Density functionals of an electron density n(x, y, z), in Hartree atomic units."""

from typing import cast

import sympy as sp
from sympy.codegen.cfunctions import expm1, log1p

from extremal.errors import real_number
from extremal.functionals import SymbolicFunctional
from extremal.problems.classical import functions, squared_gradient
from extremal.symbolic.convolution import convolve
from extremal.symbolic.kernels import FourierSymbol

FLOOR = 1e-14

_THIRD = sp.Rational(1, 3)
_BETA = 0.06672455060314922
_UNPOLARISED = (0.0310907, 0.21370, 7.5957, 3.5876, 1.6382, 0.49294)
_POLARISED = (0.01554535, 0.20548, 14.1189, 6.1977, 3.3662, 0.62517)
_STIFFNESS = (0.0168869, 0.11125, 10.357, 3.6231, 0.88026, 0.49671)


def floored(n: sp.Expr, floor: float = FLOOR) -> sp.Expr:
    """A density that never falls below `floor`, so that its powers and their gradients stay finite.

    It is smooth, so it leaves no delta in the functional derivative. Its relative change is `(floor/n)**2/2`, and a
    negative density counts by its size.
    """
    return sp.sqrt(n**2 + real_number("floor", floor, 0) ** 2)


def thomas_fermi(floor: float = FLOOR) -> SymbolicFunctional:
    """The kinetic energy of the uniform gas."""
    (n,) = functions("n", 3)
    return SymbolicFunctional(3 * (3 * sp.pi**2) ** (2 * _THIRD) / 10 * floored(n, floor) ** (5 * _THIRD), n)


def von_weizsaecker(dim: int = 3, floor: float = FLOOR) -> SymbolicFunctional:
    """The kinetic energy of one orbital."""
    (n,) = functions("n", dim)
    return SymbolicFunctional(squared_gradient(n) / (8 * floored(n, floor)), n)


def hartree() -> SymbolicFunctional:
    """The Coulomb energy in a periodic cell with a neutralising background."""
    (n,), k = functions("n", 3), sp.Symbol("k")
    return SymbolicFunctional(n * convolve(FourierSymbol(4 * sp.pi / k**2, k), n) / 2, n)


def lda_exchange(floor: float = FLOOR) -> SymbolicFunctional:
    """Dirac's exchange: libxc's LDA_X."""
    (n,) = functions("n", 3)
    return SymbolicFunctional(_dirac(floored(n, floor)), n)


def lda_correlation(floor: float = FLOOR) -> SymbolicFunctional:
    """Perdew and Wang's correlation of 1992, with the digits that PBE uses: libxc's LDA_C_PW_MOD."""
    (n,) = functions("n", 3)
    return SymbolicFunctional(floored(n, floor) * _perdew_wang(floored(n, floor)), n)


def b88(floor: float = FLOOR) -> SymbolicFunctional:
    """Becke's exchange of 1988, with its LDA part: libxc's GGA_X_B88."""
    (n,) = functions("n", 3)
    beta, spin = 0.0042, floored(n, floor) / 2
    square = squared_gradient(n) / 4 / spin ** (8 * _THIRD)
    reduced = sp.sqrt(square + 1e-14)  # the result is smooth at zero gradient, but the root alone is not
    correction = beta * spin ** (4 * _THIRD) * square / (1 + 6 * beta * reduced * sp.asinh(reduced))
    return SymbolicFunctional(_dirac(2 * spin) - 2 * correction, n)


def pbe_exchange(floor: float = FLOOR, *, spin: bool = False) -> SymbolicFunctional:
    """libxc's GGA_X_PBE. With `spin`, its fields are `n_up` and `n_down`."""
    fields, kappa, mu, parts = _densities(spin), 0.804, _BETA * float(sp.pi) ** 2 / 3, []
    for n in (len(fields) * field for field in fields):  # each spin counts as half of twice its density
        density = floored(n, floor)
        s2 = sum(n.diff(axis) ** 2 for axis in fields[0].args) / (2 * _fermi(density) * density) ** 2
        parts.append(_dirac(density) * (1 + kappa - kappa / (1 + mu * s2 / kappa)) / len(fields))
    return SymbolicFunctional(sum(parts), fields)


def pbe_correlation(floor: float = FLOOR, *, spin: bool = False) -> SymbolicFunctional:
    """libxc's GGA_C_PBE. With `spin`, its fields are `n_up` and `n_down`."""
    fields, gamma = _densities(spin), float((1 - sp.log(2)) / sp.pi**2)
    parts = [floored(field, floor) for field in fields]
    density, uniform = sum(parts), _polarised(*parts) if spin else _perdew_wang(parts[0])
    phi = sum((2 * part / density) ** (2 * _THIRD) for part in parts) / 2 if spin else 1
    square = sum(sp.Add(*fields).diff(axis) ** 2 for axis in fields[0].args)
    t2, scale = square * sp.pi / (16 * phi**2 * _fermi(density) * density**2), gamma * phi**3
    # The published form, rearranged around y = A*t**2 so that nothing cancels at large gradients.
    y = _BETA / gamma * t2 / expm1(-uniform / scale)
    return SymbolicFunctional(density * scale * log1p(expm1(uniform / scale) / (1 + y + y**2)), fields)


def pbe(floor: float = FLOOR, *, spin: bool = False) -> SymbolicFunctional:
    """The exchange and correlation of Perdew, Burke and Ernzerhof."""
    return cast(SymbolicFunctional, pbe_exchange(floor, spin=spin) + pbe_correlation(floor, spin=spin))


def _densities(spin: bool) -> list[sp.Expr]:
    (n,) = functions("n", 3)
    return [sp.Function(name)(*n.args) for name in ("n_up", "n_down")] if spin else [n]


def _fermi(n: sp.Expr) -> sp.Expr:
    return float((3 * sp.pi**2) ** _THIRD) * n**_THIRD


def _dirac(n: sp.Expr) -> sp.Expr:
    return float(-3 / (4 * sp.pi)) * _fermi(n) * n


def _perdew_wang(n: sp.Expr, fit: tuple[float, ...] = _UNPOLARISED) -> sp.Expr:
    """The energy per particle."""
    (a, alpha, *betas), root = fit, float((3 / (4 * sp.pi)) ** (_THIRD / 2)) * n ** (-_THIRD / 2)  # the root of r_s
    series = sum(beta * root**power for power, beta in enumerate(betas, 1))
    return -2 * a * (1 + alpha * root**2) * log1p(1 / (2 * a * series))


def _polarised(up: sp.Expr, down: sp.Expr) -> sp.Expr:
    """The same, between no and full polarisation."""
    n, span = up + down, 2 ** (4 / 3) - 2
    f, zeta4 = (sum((2 * part / n) ** (4 * _THIRD) for part in (up, down)) - 2) / span, ((up - down) / n) ** 4
    none, full, stiffness = (_perdew_wang(n, fit) for fit in (_UNPOLARISED, _POLARISED, _STIFFNESS))
    return none - stiffness * f * (1 - zeta4) * (9 * span / 8) + (full - none) * f * zeta4
