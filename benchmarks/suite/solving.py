"""Minimising, and flows."""

import numpy as np
import skfem
import sympy as sp
import torch
from scipy.integrate import solve_bvp, solve_ivp
from scipy.optimize import minimize
from skfem.helpers import dot, grad
from threadpoolctl import ThreadpoolController

import extremal as ex
from suite.harness import case
from suite.setups import side, text, torus, x, y, z

UNIT, AT, BLAS = ex.Interval(0, 1), np.linspace(0, 1, 11), ThreadpoolController()


def bvp(equation, conditions, start, **options):
    result = solve_bvp(equation, conditions, np.linspace(0, 1, 50), start, tol=1e-8, max_nodes=10**6, **options)
    assert result.success
    return result.sol(AT)[0]


@case("`minimize`, 1-D", 3, 300, "radians of load", peer="`solve_bvp` on the ODE", agree=1e-7)
def line(k):
    J, load = text("u'^2/2 + cosh(u) - s*u", given="s"), 9 * k * sp.cos(k * x)
    return (
        lambda: ex.minimize(J, UNIT, given={"s": load}, boundary={"all": 0})(AT),
        lambda: bvp(
            lambda t, v: [v[1], np.sinh(v[0]) - 9 * k * np.cos(k * t)], lambda a, b: [a[0], b[0]], np.zeros((2, 50))
        ),
    )


@case("`minimize`, a constraint", 3, 300, "of repulsion", peer="`solve_bvp` on the ODE", agree=1e-7)
def constrained(g):
    J, norm, start = text(f"u'^2 + 40*x*u^2 + {g}*u^4/2"), [(text("u^2"), 1)], np.linspace(0, 1, 50)
    return (
        lambda: ex.minimize(J, UNIT, boundary={"all": 0}, constraints=norm, start=x - x**2)(AT),
        lambda: bvp(
            lambda t, v, p: [v[1], (40 * t + g * v[0] ** 2 - p[0]) * v[0], v[0] ** 2],
            lambda a, b, p: [a[0], b[0], a[2], b[2] - 1],
            [np.sin(np.pi * start) ** 0.5, 0 * start, start],
            p=[1.3 * g + 30],
        ),
    )


def descend(energy, start, **options):
    """SciPy's L-BFGS-B on a torch function, until it can do no better."""

    def both(values):
        values = torch.tensor(values, requires_grad=True)
        (total := energy(values)).backward()
        return total.item(), values.grad.numpy()

    limits = {"ftol": 1e-14, "gtol": 1e-12, "maxiter": 10**5, "maxfun": 10**5}
    with BLAS.limit(limits=1, user_api="blas"):  # or its threads would spin against torch's
        return minimize(both, np.ravel(start), jac=True, method="L-BFGS-B", options=limits, **options).fun


@case("`minimize`, an obstacle", 99, 999, "cells", peer="L-BFGS-B on differences", agree=1e-3)
def obstacle(cells):
    J, t = text("sqrt(1 + u'^2) + u"), np.linspace(0, 1, cells + 1)[1:-1]
    options = {"boundary": {"all": 0}, "bounds": {"u": (sp.sin(9 * x) / 5 - 0.1, None)}, "trial": ex.Splines(cells, 1)}
    options["bounds"] = {J.fields[0]: options["bounds"]["u"]}

    def energy(u):
        return (1 + (torch.nn.functional.pad(u, (1, 1)).diff() * cells) ** 2).sqrt().mean() + u.sum() / cells

    limits = [(low, None) for low in np.sin(9 * t) / 5 - 0.1]
    return lambda: ex.minimize(J, UNIT, **options).value, lambda: descend(energy, 0 * t + 0.1, bounds=limits)


@skfem.LinearForm
def residual(v, w):
    return dot(grad(w.u), grad(v)) + (w.u**3 - 30 * np.cos(3 * w.x[0] * w.x[1])) * v


@skfem.BilinearForm
def jacobian(u, v, w):
    return dot(grad(u), grad(v)) + 3 * w.u**2 * u * v


def by_skfem(mesh, element):
    basis = skfem.Basis(mesh, element)
    values, step = basis.zeros(), np.inf
    while np.abs(step).max() > 1e-5:
        now = basis.interpolate(values)
        step = skfem.solve(
            *skfem.condense(jacobian.assemble(basis, u=now), -residual.assemble(basis, u=now), D=basis.get_dofs())
        )
        values += step
    return basis.probes(np.full((mesh.dim(), 1), 0.4)) @ values


def membrane(dim):
    slopes = " + ".join(f"u_{axis}^2" for axis in "xyz"[:dim])
    return text(f"({slopes})/2 + u^4/4 - 30*cos(3*x*y)*u", coordinates=list("xyz"[:dim]))


MESHES = {"triangles": (2, skfem.MeshTri, skfem.ElementTriP2()), "tetrahedra": (3, skfem.MeshTet, skfem.ElementTetP2())}


@case("`minimize`, {}", 700, 30_000, "nodes", peer="Newton in scikit-fem", agree=1e-3, each=MESHES)
def meshed(dim, kind, element, nodes):
    J, mesh = membrane(dim), kind.init_tensor(*[np.linspace(0, 1, side(nodes, dim) // 2 + 1)] * dim)
    return lambda: ex.minimize(J, ex.Mesh(mesh), boundary={"all": 0})([[0.4] * dim]), lambda: by_skfem(mesh, element)


@case("`minimize`, a square", 200, 4000, "unknowns", peer="Newton in scikit-fem, as many", agree=1e-3)
def square(count):
    J, trial, box = membrane(2), ex.Spectral(side(count, 2)), ex.Box([(0, 1)] * 2)
    mesh = skfem.MeshTri.init_tensor(*[np.linspace(0, 1, side(count, 2) // 4 + 2)] * 2)
    return (
        lambda: ex.minimize(J, box, boundary={"all": 0}, trial=trial)([[0.4, 0.4]]),
        lambda: by_skfem(mesh, skfem.ElementTriP4()),
    )


def on_waves(cell, symbol, local):
    """The energy of the values on a periodic grid, from the symbol of its quadratic part and the rest."""
    waves = torch.meshgrid(*[torch.fft.fftfreq(n, 1 / n).double() for n in cell.shape], indexing="ij")
    factor = symbol(sum(k**2 for k in waves))

    def energy(u):
        power = torch.view_as_real(torch.fft.fftn(u.view(cell.shape), norm="ortho")).square().sum(-1)
        return cell.weights[0] * ((factor * power).sum() / 2 + local(u).sum())

    return energy


WELL = sp.sin(x) * sp.cos(y) + sp.cos(2 * z) / 2


@case("`minimize`, periodic 3-D", 2000, 100_000, "points", peer="L-BFGS-B with FFTs", agree=1e-6)
def cube(points):
    J, cell = text("(u_x^2 + u_y^2 + u_z^2)/2 + exp(u) - (2 + s)*u", coordinates="x, y, z", given="s"), torus(points, 3)
    load = ex.Dataset(2 + WELL, cell).f(cell).flatten()
    energy = on_waves(cell, lambda k2: k2, lambda u: u.exp() - load * u)
    return lambda: ex.minimize(J, cell, given={"s": WELL}).value, lambda: descend(energy, 0 * load)


@case("`minimize`, nonlocal 2-D", 1500, 15_000, "points", peer="L-BFGS-B with FFTs", agree=1e-3)
def stripes(points):
    words = (
        "(u_x^2 + u_y^2)/100 + (u^2 - 1)^2/4 + u*convolve(FourierSymbol(1/k^2, k), u)/2 + convolve(Gaussian(9), u)^2"
    )
    J, cell, start = text(words, coordinates="x, y"), torus(points, 2), sp.cos(2 * x) + sp.sin(x + y) / 9
    energy = on_waves(cell, lambda k2: k2 / 50 + (1 / k2).nan_to_num(0, 2), lambda u: (u**2 - 1) ** 2 / 4)
    values, trial = ex.Dataset(start, cell).f(cell), ex.Spectral(cell.shape)
    return lambda: ex.minimize(J, cell, start=start, trial=trial).value, lambda: descend(energy, values)


@case("`minimize`, learned", 1, 10, "problems", peer="L-BFGS-B on a sine series", agree=1e-4)
def learned(count):
    J, loads = text("u'^2/2 + cosh(u) - s*u", given="s"), ex.Fourier(3, 3)
    model, rule = ex.NIF(J.signature), ex.Interval(0, 1, 96)
    ex.fit(model, ex.generate(J, ex.Chebyshev(6), rule, given={"s": loads}, n=200, seed=0), steps=40, progress=False)
    sources, k, t = loads.sample(rule, count, 1), np.pi * torch.arange(1, 41).double(), rule.points
    tables = (k * t).sin() / k, (k * t).cos()
    model.requires_grad_(False)

    def one(load):
        return descend(
            lambda c: rule.weights @ model.density(t[:, 0], tables[0] @ c, tables[1] @ c, load), np.zeros(40)
        )

    return (
        lambda: [each.value for each in np.ravel(ex.minimize(model, rule, given={"s": sources}, boundary={"all": 0}))],
        lambda: [one(load) for load in sources(rule)[..., 0]],
    )


@case("`minimize`, a trial network", 3, 30, "units", peer="L-BFGS-B on its weights", agree=1e-4)
def network(units):
    J, rule = text("u'^2/2 + cosh(u) - 9*x*u"), ex.Interval(0, 1, 47)

    def module():
        torch.manual_seed(0)
        return torch.nn.Sequential(
            torch.nn.Linear(1, units), torch.nn.Tanh(), torch.nn.Linear(units, 1, bias=False)
        ).double()

    def energy(weights):
        (a, b, c), t = weights.view(3, -1), rule.points[:, 0].clone().requires_grad_()
        u = 4 * t * (1 - t) * ((t[:, None] * a + b).tanh() @ c)
        (slope,) = torch.autograd.grad(u.sum(), t, create_graph=True)
        return rule.weights @ (slope**2 / 2 + u.cosh() - 9 * t * u)

    start = torch.nn.utils.parameters_to_vector(module().parameters()).detach()
    return lambda: ex.minimize(J, rule, boundary={"all": 0}, trial=module()).value, lambda: descend(energy, start)


STEPPER = {"peer": "`solve_ivp`, no Jacobian", "agree": 1e-3}


@case("`flow`, {}", 101, 1010, "points", each={"conserved, 1-D": (1, "conserved", "LSODA")}, **STEPPER)
@case("`flow`, {}", 1010, 10_100, "points", each={"gradient, 2-D": (2, "gradient", "RK45")}, **STEPPER)
def flow(dim, dynamics, method, points):
    cell = torus(points, dim)
    J, start = ex.problems.allen_cahn(dim, 0.3), sp.sin(x) / 2 + sp.cos(2 * x + y * (dim - 1)) / 5
    k2 = sum(
        k[..., : len(k) // 2 + 1] ** 2
        for k in np.meshgrid(*[np.fft.fftfreq(n, 1 / n) for n in cell.shape], indexing="ij")
    )

    def rate(t, u):
        u = u.reshape(cell.shape)
        slope = 0.09 * k2 * np.fft.rfftn(u) + np.fft.rfftn(u**3 - u)
        return -np.fft.irfftn(slope if dynamics == "gradient" else k2 * slope, cell.shape, range(dim)).ravel()

    values = ex.Dataset(start, cell).f(cell).flatten()
    return (
        lambda: ex.flow(J, cell, start=start, times=[3], dynamics=dynamics)(cell),
        lambda: solve_ivp(rate, (0, 3), values, method, [3], rtol=1e-7, atol=1e-8).y,
    )
