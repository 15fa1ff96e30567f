"""Scherk's surface to 1e-6, against Newton in scikit-fem, with each element on the coarsest mesh that will do."""

import timeit
from functools import partial
from itertools import count

import numpy as np
import skfem
import sympy as sp
from skfem.helpers import dot, grad

import extremal as ex

x, y = sp.symbols("x y")
u = sp.Function("u")(x, y)
TARGET = 1e-6
ELEMENTS = {
    "P3": (skfem.MeshTri, skfem.ElementTriP3, 3),
    "P4": (skfem.MeshTri, skfem.ElementTriP4, 4),
    **{f"Q{p}": (skfem.MeshQuad, partial(skfem.ElementQuadP, p), p) for p in (3, 4, 5, 6, 8)},
}
CHECK = ex.Box([(-1, 1)] * 2, 40)


@skfem.LinearForm
def residual(v, w):
    return dot(grad(w.u), grad(v)) / np.sqrt(1 + dot(grad(w.u), grad(w.u)))


@skfem.BilinearForm
def jacobian(du, v, w):
    return (dot(grad(du), grad(v)) - dot(grad(w.u), grad(du)) * dot(grad(w.u), grad(v)) / w.square) / np.sqrt(w.square)


def by_skfem(exact, kind, element, degree, cells):
    """From the harmonic function with the same boundary values."""
    basis = skfem.Basis(kind.init_tensor(*[np.linspace(-1, 1, cells + 1)] * 2), element(), intorder=2 * degree)
    fixed, values = basis.get_dofs(), basis.boundary(intorder=2 * degree).project(lambda p: exact(*p))
    laplace = skfem.BilinearForm(lambda a, b, _: dot(grad(a), grad(b))).assemble(basis)
    values, step = skfem.solve(*skfem.condense(laplace, x=values, D=fixed)), np.inf
    while np.abs(step).max() > TARGET**0.5 / 10:
        now = basis.interpolate(values)
        matrix = jacobian.assemble(basis, u=now, square=1 + dot(now.grad, now.grad))
        step = skfem.solve(*skfem.condense(matrix, -residual.assemble(basis, u=now), D=fixed))
        values += step
    return basis, values


def skfem_error(exact, basis, values):
    fine = skfem.Basis(basis.mesh, basis.elem, intorder=19)
    truth = exact(*fine.global_coordinates())
    return np.sqrt((fine.dx * (fine.interpolate(values) - truth) ** 2).sum() / (fine.dx * truth**2).sum())


def compare(angle):
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    surface = sp.log(sp.cos(across) / sp.cos(along))
    exact, times = sp.lambdify((x, y), surface), {}
    for name, element in ELEMENTS.items():
        theirs = partial(by_skfem, exact, *element)
        cells = next(n for n in count(1) if skfem_error(exact, *theirs(n)) < TARGET)
        times[f"{name} on {cells} x {cells}"] = min(timeit.repeat(partial(theirs, cells), number=1, repeat=5))
    area = ex.SymbolicFunctional(sp.sqrt(1 + u.diff(x) ** 2 + u.diff(y) ** 2), u)

    def ours():
        return ex.minimize(area, ex.Box([(-1, 1)] * 2), boundary={"all": surface}, tolerance=TARGET)

    truth, weights = exact(*CHECK.points.numpy().T), CHECK.weights.numpy()
    error = np.sqrt(weights @ (ours()(CHECK).numpy()[:, 0] - truth) ** 2 / (weights @ truth**2))
    mine, best = min(timeit.repeat(ours, number=1, repeat=5)), min(times, key=times.get)
    print(f"turned by {angle}:", ", ".join(f"{name} {seconds:.3f} s" for name, seconds in times.items()))
    print(f"  ours {error:.0e} in {mine:.3f} s: {times[best] / mine:.1f} times faster than {best}", flush=True)


compare(0)
compare(0.2)  # then the surface is not a sum of a function of x and one of y
