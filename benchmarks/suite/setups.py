"""The functionals that the cases share. No default was chosen on them."""

import math

import sympy as sp
import torch

import extremal as ex

x, y, z = sp.symbols("x y z")
text = ex.SymbolicFunctional.from_text
LINE = ex.Interval(-1, 2, 97)
DTYPES = {"float64": (torch.float64,), "float32": (torch.float32,)}

# Each has a functional, a domain and a family.
ROD = text("(1 + u^2)*(2 + u'^2)^(3/2)/9 - tanh(x*u)"), LINE, ex.Chebyshev(9)
FILM = (
    text("(u_x - v)^2 + (u_y + u*v)^2 + sqrt(1 + v_x^2 + v_y^2) + u^4", "u, v", coordinates="x, y"),
    ex.Box([(0, 1), (0, 2)], (19, 23)),
    ex.Chebyshev(6),
)
GAS = (
    text("n^(5/3) + n^(4/3)*log(1 + (n_x^2 + n_y^2 + n_z^2)/n^(8/3))", "n", coordinates="x, y, z"),
    ex.Box([(0, 3)] * 3, (11, 13, 9), periodic=True),
    ex.Fourier(3, 0.3).positive(),
)
PROBLEMS = {"1-D": ROD, "2-D, two fields": FILM, "3-D": GAS}


def data(problem, n):
    J, domain, family = problem
    return ex.generate(J, family, domain, n=n, seed=5, progress=False)


def side(points, dim):
    """An odd count for each axis."""
    return round(points ** (1 / dim)) | 1


def torus(points, dim):
    return ex.Box([(0, math.tau)] * dim, side(points, dim), periodic=True)


def lambdified(expressions, module="numpy"):
    """A function of the coordinates, functions and derivatives in some expressions, and a list of those."""
    whole = sp.Tuple(*expressions)
    atoms = list(sp.ordered(whole.atoms(sp.Derivative, sp.core.function.AppliedUndef) | whole.free_symbols))
    names = {atom: sp.Symbol(f"a{n}") for n, atom in enumerate(atoms)}
    return sp.lambdify(list(names.values()), list(whole.xreplace(names)), module, cse=True), atoms
