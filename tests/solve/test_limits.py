"""Integral constraints and pointwise bounds."""

import math

import numpy as np
import pytest
import sympy as sp
from scipy.optimize import brentq

import extremal as ex

x, y = sp.symbols("x y")
u, s, w = sp.Function("u")(x), sp.Function("s")(x), sp.Function("w")(x, y)
p = u.diff(x)
LINE = ex.Interval(-1, 1)


def of(integrand, fields=u):
    return ex.SymbolicFunctional(integrand, fields)


def test_two_moments_give_a_gaussian(error):
    constraints = [(of(u), 1), (of(x**2 * u), 1)]
    density = ex.minimize(of(u * sp.log(u)), ex.Interval(-7, 7), constraints=constraints, bounds={u: (0, None)})
    assert error(density, sp.exp(-(x**2) / 2) / sp.sqrt(2 * sp.pi)) < 1e-7
    assert density.multipliers == pytest.approx([1 - math.log(2 * math.pi) / 2, -0.5], abs=1e-7)


def test_the_multipliers_balance_the_derivatives():
    J, constraints = of(p**2 / 2 + u**4), [(of(u), 1), (of(1e6 * x * u**3), 2e5)]
    best = ex.minimize(J, LINE, boundary={"all": 0}, constraints=constraints)
    forces = sum(m * N.derivative(best, LINE) for m, (N, _) in zip(best.multipliers, constraints, strict=True))
    np.testing.assert_allclose(J.derivative(best, LINE), forces, atol=1e-7)
    assert [N(best, LINE).item() for N, _ in constraints] == pytest.approx([1, 2e5], rel=1e-11)


def test_a_constraint_may_have_given_functions_of_its_own(error):
    weighted = ex.SymbolicFunctional(s * u, u, given=s)
    best = ex.minimize(of(p**2), LINE, given={s: 3}, boundary={"all": 0}, constraints=[(weighted, 4)])
    assert error(best, 1 - x**2) < 1e-12


def test_an_obstacle(error):
    touch = 1 - math.sqrt(0.5)
    exact = sp.Piecewise((0.5 - x**2, sp.Abs(x) < touch), (2 * touch * (1 - sp.Abs(x)), True))
    string = ex.minimize(of(p**2), LINE, boundary={"all": 0}, bounds={u: (0.5 - x**2, None)})
    assert error(string, exact) < 1e-8
    assert string.is_minimum


def test_a_bound_on_the_slope(error):
    bar = ex.minimize(of(p**2 / 2 - 2 * u), LINE, boundary={"all": 0}, bounds={p: (-1, 1)})
    assert error(bar, sp.Piecewise((0.75 - x**2, sp.Abs(x) < 0.5), (1 - sp.Abs(x), True))) < 1e-7


def test_a_bound_that_is_never_met_changes_nothing(error):
    assert error(ex.minimize(of(p**2 / 2 - 2 * u), LINE, boundary={"all": 0}, bounds={u: (-1, 9)}), 1 - x**2) < 1e-12


def test_a_thomas_fermi_cloud_has_an_edge(error):
    cloud = ex.minimize(
        of(u**2 / 2 + x**2 * u), ex.Interval(-2, 2), constraints=[(of(u), 4 / 3)], bounds={u: (0, None)}
    )
    assert error(cloud, sp.Max(0, 1 - x**2)) < 1e-6
    assert cloud.multipliers == pytest.approx([1], rel=1e-7)


@pytest.mark.parametrize("kind", ["splines", "elements"])
def test_an_obstacle_converges_at_the_textbook_rate(error, kind):
    """Linear functions have an L2 error of order two, against a solution that is known in polar form."""
    r2, touch = x**2 + y**2, brentq(lambda a: 1 - a**2 + 2 * a**2 * math.log(a / 2), 0.1, 1)
    exact = sp.Piecewise((1 - r2, r2 < touch**2), (-(touch**2) * sp.log(r2 / 4), True))
    errors = []
    for cells in (16, 64):
        domain, trial = ex.Box([(-2, 2)] * 2, 70), ex.Splines(cells, 1)
        if kind == "elements":
            domain = ex.Mesh(pytest.importorskip("skfem").MeshTri.init_tensor(*[np.linspace(-2, 2, cells + 1)] * 2))
            trial = ex.Elements(1)
        J, bounds = of(w.diff(x) ** 2 + w.diff(y) ** 2, w), {w: (1 - r2, None)}
        errors.append(error(ex.minimize(J, domain, boundary={"all": exact}, bounds=bounds, trial=trial), exact))
    assert math.log(errors[0] / errors[1], 4) == pytest.approx(2, abs=0.25)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constraints": [(of(sp.sqrt(1 + p**2)), 1.5)]}, "meets the constraints"),
        ({"constraints": [(of(u), 1), (of(2 * u), 1)]}, "meets the constraints"),
        ({"constraints": [(of(u), -1)], "bounds": {u: (0, None)}}, "meets the constraints"),
        ({"constraints": (of(u), 1)}, "list of pairs"),
        ({"constraints": [(u, 1)]}, "must be a functional"),
        ({"constraints": [(of(s, s), 1)]}, "s is not a field"),
        ({"bounds": {u: (1, None)}}, "u = 0 contradicts its lower bound 1"),
        ({"bounds": {u: (x, -x)}}, "contradict"),
        ({"bounds": {p: (1, 2)}}, "keeps within the bounds"),
        ({"bounds": {u: 0}}, "a pair"),
        ({"bounds": {u: (sp.log(x), None)}}, "not finite"),
        ({"bounds": {u: (0, None)}, "stationary": True}, "not defined"),
        ({"boundary_energy": {1: 3}}, "holds no field"),
        ({"boundary_energy": {1: p}}, "cannot act on u_x"),
        ({"boundary_energy": {0: u}}, "not on the boundary"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ex.ExtremalError, match=message):
        ex.minimize(of(p**2), LINE, boundary={"all": 0}, **options)


def test_a_double_obstacle_whose_front_may_lie_anywhere():
    front = ex.minimize(of(p**2 / 200 + (1 - u**2) / 2), LINE, boundary={-1: -1, 1: 1}, bounds={u: (-1, 1)})
    assert front.value == pytest.approx(math.pi / 20, rel=1e-6)


def test_bang_bang_control(error):
    assert error(ex.minimize(of(-u), LINE, boundary={"all": 0}, bounds={p: (-1, 1)}), 1 - sp.Abs(x)) < 1e-6
