"""Functionals of mechanics, geometry and pattern formation, in the field u."""

import sympy as sp

from extremal.errors import ExtremalError
from extremal.functionals import SymbolicFunctional
from extremal.symbolic.convolution import convolve
from extremal.symbolic.kernels import TopHat
from extremal.symbolic.vector import div, grad


def functions(names: str, dim: int) -> list[sp.Expr]:
    """A function of the first `dim` of x, y, z for each letter."""
    if dim not in (1, 2, 3):
        raise ExtremalError(f"dim must be 1, 2 or 3; got {dim!r}.")
    return [sp.Function(name)(*sp.symbols("x y z")[: int(dim)]) for name in names]


def squared_gradient(u: sp.Expr) -> sp.Expr:
    return grad(u).dot(grad(u))


def j0() -> SymbolicFunctional:
    """The NIF paper's J0, whose functional derivative is 1."""
    return SymbolicFunctional.from_text("u")


def j1() -> SymbolicFunctional:
    """The NIF paper's J1, whose functional derivative is -1."""
    return SymbolicFunctional.from_text("x*u'")


def j2(power: float = 2) -> SymbolicFunctional:
    """The NIF paper's J2."""
    return SymbolicFunctional.from_text("u^power", params={"power": power})


def dirichlet(dim: int = 1) -> SymbolicFunctional:
    """Stationary where u is harmonic."""
    (u,) = functions("u", dim)
    return SymbolicFunctional(squared_gradient(u) / 2, u)


def poisson(dim: int = 1) -> SymbolicFunctional:
    """Least where minus the Laplacian of u is the given source s."""
    u, s = functions("us", dim)
    return SymbolicFunctional(squared_gradient(u) / 2 - s * u, u, given=s)


def brachistochrone(g: float = 1.0, speed: float = 0.0) -> SymbolicFunctional:
    """The time to slide along a curve. u is the depth below the point where the bead has the starting `speed`."""
    return SymbolicFunctional.from_text("sqrt((1 + u'^2)/(speed^2 + 2*g*u))", params={"g": g, "speed": speed})


def area(dim: int = 2) -> SymbolicFunctional:
    """The area of the graph of u, which in 1-D is its length."""
    (u,) = functions("u", dim)
    return SymbolicFunctional(sp.sqrt(1 + squared_gradient(u)), u)


def beam(stiffness: float = 1.0) -> SymbolicFunctional:
    """An Euler-Bernoulli beam of bending stiffness EI under the given load s."""
    return SymbolicFunctional.from_text("stiffness*u''^2/2 - s*u", given="s", params={"stiffness": stiffness})


def plate(stiffness: float = 1.0, nu: float = 0.3) -> SymbolicFunctional:
    """A Kirchhoff plate with Poisson's ratio nu under the given load s."""
    text = "stiffness*((u_xx + u_yy)^2/2 - (1 - nu)*(u_xx*u_yy - u_xy^2)) - s*u"
    return SymbolicFunctional.from_text(text, coordinates="x, y", given="s", params={"stiffness": stiffness, "nu": nu})


def elasticity(dim: int = 2, lam: float = 1.0, mu: float = 1.0) -> SymbolicFunctional:
    """The strain energy of the displacement (u, v, w) with Lamé's constants. In 2-D it is plane strain."""
    displacement, (first, shear) = functions("uvw", dim)[:dim], sp.symbols("lam mu")
    strain = (grad(displacement) + grad(displacement).T) / 2
    energy = first * div(displacement) ** 2 / 2 + shear * sum(entry**2 for entry in strain)
    return SymbolicFunctional(energy, displacement, params={first: lam, shear: mu})


def allen_cahn(dim: int = 1, eps: float = 0.1) -> SymbolicFunctional:
    """The Ginzburg-Landau energy, with wells at -1 and 1 and interfaces about `eps` wide."""
    (u,), width = functions("u", dim), sp.Symbol("eps")
    return SymbolicFunctional(width**2 * squared_gradient(u) / 2 + (u**2 - 1) ** 2 / 4, u, params={width: eps})


def hard_rods(length: float = 1.0) -> SymbolicFunctional:
    """Percus' free energy of rods on a line, in units of kT, for the density `n` of their centres.

    `ahead` and `behind` count the centres within a rod's length. Unlike the usual form with a window around x, this one
    has no part beyond a wall, so it is exact on an interval too.
    """
    (n,), size = functions("n", 1), sp.Symbol("length", positive=True)
    ahead, behind = (size * convolve(TopHat(size, side * size / 2), n) for side in (-1, 1))
    return SymbolicFunctional(
        n * (sp.log(n) - 1 - (sp.log(1 - ahead) + sp.log(1 - behind)) / 2), n, params={size: length}
    )


def kdv(advection: float = 6.0, dispersion: float = 1.0) -> SymbolicFunctional:
    """The Hamiltonian for which `u_t = d/dx FD` is `u_t + advection*u*u_x + dispersion*u_xxx = 0`."""
    params = {"advection": advection, "dispersion": dispersion}
    return SymbolicFunctional.from_text("dispersion*u'^2/2 - advection*u^3/6", params=params)


def total_variation(dim: int = 2, smoothing: float = 1e-8) -> SymbolicFunctional:
    """The integral of the gradient's length. `smoothing` rounds off the kink where the gradient is zero."""
    (u,), floor = functions("u", dim), sp.Symbol("smoothing")
    return SymbolicFunctional(sp.sqrt(squared_gradient(u) + floor**2), u, params={floor: smoothing})
