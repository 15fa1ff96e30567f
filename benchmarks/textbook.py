"""Variational problems with exact answers, from formulas and from learned functionals, and two rates of convergence."""

import time

import numpy as np
import skfem
import sympy as sp
from scipy.optimize import brentq
from setups import default_fit, u, x

import extremal as ex

y = sp.Symbol("y")
v, w = sp.Function("v")(x, y), sp.Function("w")(x, y)
p, ds = u.diff(x), sp.sqrt(1 + u.diff(x) ** 2)
UNIT, LINE, DIRICHLET = ex.Interval(0, 1), ex.Interval(-1, 1), w.diff(x) ** 2 + w.diff(y) ** 2


def of(integrand, fields=u):
    return ex.SymbolicFunctional(integrand, fields)


def error(solution, *exact):
    points, weights = solution.domain.points.numpy(), solution.domain.weights.numpy()
    truth = np.stack([sp.lambdify((x, y)[: solution.domain.dim], each)(*points.T) for each in exact], 1)
    return np.sqrt((weights @ (solution(solution.domain).numpy() - truth) ** 2).sum() / (weights @ truth**2).sum())


def report(name, exact, J, domain, **options):
    """`exact` is the least value, or a list of the fields that reach it."""
    start, solution = time.perf_counter(), ex.minimize(J, domain, **options)
    seconds = time.perf_counter() - start
    miss = f"fields {error(solution, *exact):.0e}" if isinstance(exact, list) else f"value {solution.value - exact:.0e}"
    print(f"{name:26} {miss:14} estimate {solution.error:.0e} {seconds:5.2f} s", flush=True)


a = brentq(lambda a: 2 * a * np.sinh(1 / a) - 3, 0.1, 9, xtol=1e-15)
chain = [a * (sp.cosh(x / a) - np.cosh(1 / a))]
report("catenary", chain, of(u * ds), LINE, boundary={"all": 0}, constraints=[(of(ds), 3)])
waist = brentq(lambda c: c * np.cosh(0.5 / c) - 1, 0.5, 1, xtol=1e-15)
report("catenoid", [waist * sp.cosh(x / waist)], of(u * ds), ex.Interval(-0.5, 0.5), boundary={"all": 1})
beam, clamp = of(u.diff(x, 2) ** 2 / 2 - 24 * u), {u: 0, p: 0}
report("clamped beam", [x**2 * (1 - x) ** 2], beam, UNIT, boundary={"all": clamp})
report("pinned beam", [x**4 - 2 * x**3 + x], beam, UNIT, boundary={"all": 0})
report("cantilever", [x**4 - 4 * x**3 + 6 * x**2], beam, UNIT, boundary={0: clamp})
atom, norm = of(p**2 / 2 - u**2 / x), [(of(u**2), 1)]
report("hydrogen", [2 * x * sp.exp(-x)], atom, ex.Interval(0, 40), boundary={"all": 0}, constraints=norm)
scherk = sp.log(sp.cos(y) / sp.cos(x))
report("Scherk's surface", [scherk], of(sp.sqrt(1 + DIRICHLET), w), ex.Box([(-1, 1)] * 2), boundary={"all": scherk})
report("brachistochrone from rest", np.pi, of(ds / sp.sqrt(2 * u)), ex.Interval(0, sp.pi), boundary={0: 0, sp.pi: 2})

# Timoshenko's cantilever in plane stress, with unit modulus, under a parabolic shear traction at x = 0.
nu, exx, eyy, shear = sp.Rational(3, 10), w.diff(x), v.diff(y), w.diff(y) + v.diff(x)
elastic = of((exx**2 + eyy**2 + 2 * nu * exx * eyy + (1 - nu) * shear**2 / 2) / (2 * (1 - nu**2)), [w, v])
bent = [(8 - x**2 / 2 - 1 - nu) * y + (2 + nu) * y**3 / 6, nu * x * y**2 / 2 + x**3 / 6 - 8 * x + sp.Rational(64, 3)]
traction, bar = {sp.Eq(x, 0): -(1 - y**2) / 2 * v}, ex.Box([(0, 4), (-1, 1)])
report("elastic bar", bent, elastic, bar, boundary={sp.Eq(x, 4): bent}, boundary_energy=traction)


def learned(integrand, family, domain, seed):
    return default_fit(ex.generate(of(integrand), family, domain, n=1000, seed=seed), seed)[0]


for seed in range(3):
    height, length = (learned(each, ex.Polynomials(4), LINE, seed) for each in (u * ds, ds))
    report(f"learned catenary, seed {seed}", chain, height, LINE, boundary={"all": 0}, constraints=[(length, 3)])

    # A bead that starts with the speed of a fall from u = 0 follows the rest of that cycloid.
    angle = np.linspace(1, np.pi, 200)
    along, depth = angle - np.sin(angle), 1 - np.cos(angle)
    span = ex.Interval(along[0], along[-1])
    duration = learned(ds / sp.sqrt(2 * u), ex.Chebyshev(8, scale=0.8, decay=1).positive(), span, seed)
    slide = ex.minimize(duration, span, boundary={along[0]: depth[0], along[-1]: 2})(along)[:, 0].numpy()
    print(f"learned brachistochrone, seed {seed}: {np.linalg.norm(slide - depth) / np.linalg.norm(depth):.0e}")


def rates(name, exact, mesh, degree, **options):
    meshes = (ex.Mesh(mesh.refined(k)) for k in (3, 4, 5, 6))
    J, options = of(DIRICHLET, w), options | {"boundary": {"all": exact}, "trial": ex.Elements(degree)}
    errors = [error(ex.minimize(J, each, **options), exact) for each in meshes]
    print(f"{name}, degree {degree}: L2 error {errors[-1]:.0e}, orders {-np.diff(np.log2(errors)).round(2)}")


r2, touch = x**2 + y**2, brentq(lambda a: 1 - a**2 + 2 * a**2 * np.log(a / 2), 0.1, 1)
membrane = sp.Piecewise((1 - r2, r2 < touch**2), (-(touch**2) * sp.log(r2 / 4), True))
rates("obstacle", membrane, skfem.MeshTri.init_tensor([-2, 0, 2], [-2, 0, 2]), 1, bounds={w: (1 - r2, None)})
corner = r2 ** sp.Rational(1, 3) * sp.sin(2 * (sp.atan2(x - y, -x - y) + 3 * sp.pi / 4) / 3)
for degree in (1, 2):
    rates("L-shape", corner, skfem.MeshTri.init_lshaped(), degree)
