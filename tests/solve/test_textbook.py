"""Problems with known answers, on intervals and boxes."""

import math

import numpy as np
import pytest
import sympy as sp
from scipy.optimize import brentq
from scipy.special import mathieu_a

import extremal as ex

x, y, z = sp.symbols("x y z")
u, w, v = sp.Function("u")(x), sp.Function("w")(x, y), sp.Function("v")(x, y)
p, q = u.diff(x), u.diff(x, 2)
ds = sp.sqrt(1 + p**2)
UNIT, SQUARE = ex.Interval(0, 1), ex.Box([(0, 1)] * 2)


def of(integrand, fields=u):
    return ex.SymbolicFunctional(integrand, fields)


def test_catenary(error):
    chain = ex.minimize(of(u * ds), ex.Interval(-1, 1), boundary={"all": 0}, constraints=[(of(ds), 3)])
    a = brentq(lambda a: 2 * a * math.sinh(1 / a) - 3, 0.1, 9, xtol=1e-15)
    assert error(chain, a * (sp.cosh(x / a) - math.cosh(1 / a))) < 1e-10
    assert chain.multipliers == pytest.approx([-a * math.cosh(1 / a)], rel=1e-10)
    assert chain.is_minimum


def test_both_catenoids():
    area, domain = of(2 * sp.pi * u * ds), ex.Interval(-0.5, 0.5)
    stable = ex.minimize(area, domain, boundary={"all": 1}, stationary=True)
    unstable = ex.minimize(area, domain, boundary={"all": 1}, stationary=True, start=0.25 + 3 * x**2)
    assert (stable.value, unstable.value) == pytest.approx((5.9917969758, 6.8456553943), abs=1e-9)
    assert (stable.is_minimum, unstable.is_minimum) == (True, False)


def test_hydrogen(error):
    domain = ex.Interval(0, 40)
    state = ex.minimize(of(p**2 / 2 - u**2 / x), domain, boundary={"all": 0}, constraints=[(of(u**2), 1)])
    assert (state.value, *state.multipliers) == pytest.approx((-0.5, -0.5), abs=1e-12)
    assert error(state, 2 * x * sp.exp(-x)) < 1e-10


def test_an_excited_state_is_stationary():
    options = {"boundary": {"all": 0}, "constraints": [(of(u**2), 1)], "start": x * (1 - x) * (1 - 2 * x)}
    assert ex.minimize(of(p**2), UNIT, **options).value == pytest.approx(math.pi**2, rel=1e-12)
    second = ex.minimize(of(p**2), UNIT, stationary=True, **options)
    assert (second.value, second.is_minimum) == (pytest.approx(4 * math.pi**2, rel=1e-12), False)


@pytest.mark.parametrize(
    ("domain", "boundary"),
    [
        (ex.Interval(0, sp.pi), {0: 0, sp.pi: 2}),
        (ex.Interval(0, sp.pi, grading=(3, 1)), {0: 0, sp.pi: 2}),
        (ex.Interval(0, sp.pi), {0: 2, sp.pi: 0}),
    ],
    ids=["plain", "graded", "mirrored"],
)
def test_brachistochrone_from_rest(domain, boundary):
    slide = ex.minimize(of(ds / sp.sqrt(2 * u)), domain, boundary=boundary)
    assert slide.value == pytest.approx(math.pi, abs=1e-7)
    angle = np.linspace(0.1, math.pi, 30)
    along = np.abs(angle - np.sin(angle) - (math.pi if boundary[0] else 0))
    np.testing.assert_allclose(slide(along)[:, 0], 1 - np.cos(angle), atol=1e-5)


def test_an_action_past_its_conjugate_point(error):
    action, domain, ends = of(p**2 / 2 - u**2 / 2), ex.Interval(0, 5), {0: 0, 5: math.sin(5)}
    path = ex.minimize(action, domain, boundary=ends, stationary=True)
    assert error(path, sp.sin(x)) < 1e-11
    assert not path.is_minimum
    with pytest.raises(ex.ConvergenceError, match="stationary=True"):
        ex.minimize(action, domain, boundary=ends)


@pytest.mark.parametrize(
    ("integrand", "boundary", "energy", "exact"),
    [
        (q**2 / 2, {0: {u: 0, p: 0}}, {1: -6 * u}, 3 * x**2 - x**3),
        (q**2 / 2, {0: {u: 0, p: 0}}, {1: -2 * p}, x**2),
        (p**2 / 2 - 2 * u, None, {"all": u**2}, sp.S.Half + x - x**2),
        (p**2 / 2, {0: 3}, {1: u**5 / 5}, 3 + x * (float(sp.nsolve(y**4 + y - 3, 1)) - 3)),
    ],
    ids=["tip load", "tip moment", "Robin", "radiation"],
)
def test_boundary_energies(error, integrand, boundary, energy, exact):
    assert error(ex.minimize(of(integrand), UNIT, boundary=boundary, boundary_energy=energy), exact) < 1e-11


@pytest.mark.parametrize("angle", [0, 0.4])
def test_scherk(error, angle):
    exact = sp.log(
        sp.cos(y * math.cos(angle) - x * math.sin(angle)) / sp.cos(x * math.cos(angle) + y * math.sin(angle))
    )
    area = of(sp.sqrt(1 + w.diff(x) ** 2 + w.diff(y) ** 2), w)
    surface = ex.minimize(area, ex.Box([(-1, 1)] * 2), boundary={"all": exact})
    assert error(surface, exact) < min(1e-10, 10 * surface.error + 1e-13)


@pytest.mark.parametrize("on_mesh", [False, True], ids=["box", "mesh"])
def test_an_elastic_bar_bends_under_traction(error, on_mesh):
    """Pure bending in plane stress."""
    young, poisson = 200, sp.Rational(3, 10)
    exx, eyy, shear = w.diff(x), v.diff(y), w.diff(y) + v.diff(x)
    energy = young / (1 - poisson**2) * (exx**2 + eyy**2 + 2 * poisson * exx * eyy + (1 - poisson) * shear**2 / 2) / 2
    exact = [x * y / young, -(x**2 + poisson * y**2) / (2 * young)]
    domain = ex.Box([(0, 4), (-1, 1)])
    if on_mesh:
        domain = ex.Mesh(pytest.importorskip("skfem").MeshTri.init_tensor([0, 1, 1.5, 4], [-1, 0.3, 1]))
    bar = ex.minimize(of(energy, [w, v]), domain, boundary={sp.Eq(x, 0): exact}, boundary_energy={sp.Eq(x, 4): -y * w})
    assert error(bar, *exact) < 1e-10


@pytest.mark.parametrize(
    ("boundary", "deflection"),
    [
        ({"all": 0}, 0.00406235266),
        (
            {"all": 0, sp.Eq(x, 0) | sp.Eq(x, 1): {w.diff(x): 0}, sp.Eq(y, 0) | sp.Eq(y, 1): {w.diff(y): 0}},
            0.00126531909,
        ),
    ],
    ids=["simply supported", "clamped"],
)
def test_plates(boundary, deflection):
    bending = (w.diff(x, 2) ** 2 + 2 * w.diff(x, y) ** 2 + w.diff(y, 2) ** 2) / 2
    assert ex.minimize(of(bending - w, w), SQUARE, boundary=boundary)([[0.5, 0.5]]).item() == pytest.approx(deflection)


def test_a_nonlinear_problem_in_a_cube(error):
    f, exact = sp.Function("f")(x, y, z), sp.sin(x + 2 * y) * sp.exp(z / 2)
    source = exact**3 - sum(exact.diff(c, 2) for c in (x, y, z))
    J = of(sum(f.diff(c) ** 2 for c in (x, y, z)) / 2 + f**4 / 4 - source * f, f)
    assert error(ex.minimize(J, ex.Box([(0, 1), (0, 2), (0, 1)], 7), boundary={"all": exact}), exact) < 1e-10


def test_mathieu_on_a_ring():
    ring = ex.Interval(0, sp.pi, 16, periodic=True)
    state = ex.minimize(of(p**2 + 10 * sp.cos(2 * x) * u**2), ring, constraints=[(of(u**2), 1)])
    assert state.value == pytest.approx(mathieu_a(0, 5), rel=1e-11)
    assert state([0.3]).item() == pytest.approx(state([0.3 + 2 * math.pi]).item(), rel=1e-12)


@pytest.mark.parametrize("periodic", [True, (True, False), (False, True)])
@pytest.mark.parametrize("n", [(21, 18), (36, 31)])
def test_periodic_axes(error, periodic, n):
    exact = sp.sin(x + 1) * sp.cos(2 * y) + sp.cos(3 * x)
    source = exact + exact**3 - exact.diff(x, 2) - exact.diff(y, 2)
    J = of((w.diff(x) ** 2 + w.diff(y) ** 2 + w**2) / 2 + w**4 / 4 - source * w, w)
    cell = ex.Box([(0, 2 * sp.pi), (1, 1 + sp.pi)], n, periodic=periodic)
    assert error(ex.minimize(J, cell, boundary=None if periodic is True else {"all": exact}), exact) < 1e-9


@pytest.mark.parametrize(
    ("integrand", "boundary", "exact"),
    [
        (sp.Piecewise((1, x < 0.3), (7, True)) * p**2, {0: 0, 1: 2.8}, sp.Min(7 * x, x + 1.8)),
        (sp.sqrt(x) * p**2, {0: 0, 1: 1}, sp.sqrt(x)),
        (1e-6 * p**2 + (u - 1) ** 2, {0: 0}, 1 - sp.exp(-1000 * x)),
    ],
    ids=["two materials", "singular end", "boundary layer"],
)
def test_rough_solutions(error, integrand, boundary, exact):
    assert error(ex.minimize(of(integrand), UNIT, boundary=boundary), exact) < 1e-7


@pytest.mark.parametrize("periodic", [True, (True, False)])
@pytest.mark.parametrize("k", [20, 30, 32])
def test_a_wave_that_the_grid_aliases(error, periodic, k):
    J = of((w.diff(x) ** 2 + w.diff(y) ** 2 + w**2) / 2 - sp.cos(k * x) * w, w)
    best = ex.minimize(J, ex.Box([(0, 2 * sp.pi)] * 2, 32, periodic=periodic))
    assert error(best, sp.cos(k * x) / (1 + k**2)) < 1e-9


def test_a_gradient_that_is_undefined_at_the_start():
    J = of((w.diff(x) ** 2 + w.diff(y) ** 2) ** 0.75 / 1.5 - w, w)
    best = ex.minimize(J, SQUARE, boundary={sp.Eq(x, 0): 0})
    assert best([[1, 0.5]]).item() == pytest.approx(1 / 3, rel=1e-6)
