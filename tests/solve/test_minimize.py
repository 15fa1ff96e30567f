import math

import pytest
import sympy as sp
import torch
from scipy.optimize import brentq
from scipy.special import ellipk

import extremal as ex

x = sp.Symbol("x")
u, v, s = (sp.Function(name)(x) for name in "uvs")
p, q = u.diff(x), u.diff(x, 2)
POISSON = ex.SymbolicFunctional(p**2 / 2 - s * u, u, given=s)
UNIT = ex.Interval(0, 1)


@pytest.mark.parametrize(
    "exact", [(x**2 - 1) * (0.8 * x**5 + 0.9 * x**4), (x**2 - 1) * (x**2 - 0.8 * x**7), sp.sin(25 * x), sp.exp(x)]
)
@pytest.mark.parametrize("domain", [ex.Interval(-1, 1), ex.Interval(-1, 1, 9, rule="uniform")], ids=["gauss", "coarse"])
def test_poisson(error, exact, domain):
    solution = ex.minimize(POISSON, domain, given={s: -exact.diff(x, 2)}, boundary={"all": exact})
    assert error(solution, exact) < 1e-12


@pytest.mark.parametrize(
    ("integrand", "boundary", "exact"),
    [
        (u * sp.sqrt(1 + p**2), {0: 1, 1: math.cosh(1)}, sp.cosh(x)),
        (sp.sqrt(1 + p**2), {0: 3, sp.Eq(x, 1): -4}, 3 - 7 * x),
        (p**2 / 2 - u, {0: 0}, x - x**2 / 2),
        (p**2 / 2 + u**2 / 2 - p, None, sp.sinh(x - 0.5) / math.cosh(0.5)),
        (q**2 / 2 - 24 * u, {"all": {u: 0, p: 0}}, x**2 * (1 - x) ** 2),
        (q**2 / 2 - 24 * u, {"all": 0}, x**4 - 2 * x**3 + x),
        (q**2 / 2 - 24 * u, {0: {u: 0, p: 0}}, x**4 - 4 * x**3 + 6 * x**2),
        (u.diff(x, 3) ** 2, {0: {u: 0, p: 0, q: 0}, 1: {u: 1, p: 0, q: 0}}, 10 * x**3 - 15 * x**4 + 6 * x**5),
        (sp.exp(u) - (2 + x) * u, None, sp.log(2 + x)),
    ],
    ids=["catenoid", "line", "free end", "both free", "clamped", "pinned", "cantilever", "jerk", "no derivative"],
)
def test_closed_forms(error, integrand, boundary, exact):
    assert error(ex.minimize(ex.SymbolicFunctional(integrand, u), UNIT, boundary=boundary), exact) < 1e-11


def test_two_fields(error):
    J = ex.SymbolicFunctional((p**2 + v.diff(x) ** 2) / 2 + u * v, [u, v])
    solution = ex.minimize(J, UNIT, boundary={0: 0, 1: [math.sin(1), -math.sin(1)]})
    assert error(solution, sp.sin(x), -sp.sin(x)) < 1e-12


@pytest.mark.parametrize(("length", "stiffness", "load"), [(1e-9, 1e-20, 1e3), (1e6, 1e12, 1e-15), (1, 1e-30, 1)])
def test_units_do_not_matter(error, length, stiffness, load):
    J = ex.SymbolicFunctional(stiffness * p**2 / 2 - load * u, u)
    solution = ex.minimize(J, ex.Interval(0, length), boundary={"all": 0})
    assert error(solution, load / stiffness * x * (length - x) / 2) < 1e-12


def test_leaves_a_saddle_and_start_picks_the_well():
    J, ends = ex.SymbolicFunctional(p**2 / 200 + (u**2 - 1) ** 2 / 4, u), {"all": 0}
    assert abs(ex.minimize(J, UNIT, boundary=ends)([0.5])) > 0.99
    down = ex.minimize(J, UNIT, boundary=ends, start=-sp.sin(sp.pi * x))
    assert down([0.5]) < -0.99
    assert ex.minimize(J, UNIT, boundary=ends, start=down).value == pytest.approx(down.value, rel=1e-13)


def test_solution_is_a_function():
    solution = ex.minimize(POISSON, UNIT, given={s: 2}, boundary={0: 0, 1: 0})
    assert solution.value == pytest.approx(-1 / 6, rel=1e-13)
    assert POISSON(solution, UNIT, {s: 2}).item() == pytest.approx(solution.value, rel=1e-13)
    assert solution([0.25], derivative=1).item() == pytest.approx(0.5)


def test_a_batch_of_givens_gives_a_list():
    sources = ex.Sinusoids(3).sample(UNIT, 3, seed=0)
    solutions = ex.minimize(POISSON, UNIT, given={s: sources}, boundary={"all": 0})
    torch.testing.assert_close(torch.stack([-each(UNIT, 2) for each in solutions]), sources(UNIT))


def test_the_error_estimate_is_honest_for_a_rough_source(error):
    solution = ex.minimize(POISSON, ex.Interval(-1, 1), given={s: sp.sign(x)}, boundary={"all": 0})
    assert error(solution, x * (1 - sp.Abs(x)) / 2) < solution.error < 1e-3


def test_any_functional_serves(error):
    class Nonlocal(ex.Functional):
        def integrand(self, f, domain, given=None):
            mean = domain.weights @ f(domain)
            return f(domain, 1)[..., 0] ** 2 / 2 + 6 * mean**2 - 4 * f(domain)[..., 0]

        derivative = None

    assert error(ex.minimize(Nonlocal(ex.Signature()), UNIT, boundary={"all": 0}), x * (1 - x)) < 1e-12


@pytest.mark.parametrize(
    ("integrand", "boundary", "message"),
    [
        (-(p**2) / 2 + u, {"all": 0}, "other sign"),
        (p**2 / 2 - u, None, "without bound"),
        (x**2 * p**2, {0: 0, 1: 1}, "jump at 0"),
        ((x - 0.25) ** 2 * p**2, {0: 0, 1: 1}, "jump at 0.25"),
        (p**2 + sp.sin(1e6 * x) * u, {"all": 0}, "did not settle"),
    ],
)
def test_failure_raises_with_the_last_iterate(integrand, boundary, message):
    with pytest.raises(ex.ConvergenceError, match=message) as caught:
        ex.minimize(ex.SymbolicFunctional(integrand, u), UNIT, boundary=boundary)
    assert isinstance(caught.value.result, ex.Solution)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"boundary": {0.5: 0}}, "not on the boundary"),
        ({"boundary": {"left": 0}}, "A place"),
        ({"boundary": {"all": 0, 1: 1}}, "both 0 and 1"),
        ({"boundary": {0: {p: 0}}}, "order 1"),
        ({"boundary": {0: {v: 0}}}, r"v\(x\)"),
        ({"boundary": {0: [0, 0]}}, "one value for each"),
        ({"boundary": {0: 1 / x}}, "finite"),
        ({"boundary": [0, 0]}, "dict"),
        ({"given": None}, "s is missing"),
        ({"given": {s: sp.log(-x)}}, "not finite at the start"),
        ({"domain": ex.Box([(0, 1)] * 2)}, "has 2 axes"),
        ({"domain": ex.Interval(0, 1, periodic=True)}, "has no boundary"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ex.ExtremalError, match=message):
        ex.minimize(POISSON, **{"domain": UNIT, "given": {s: 1}, "boundary": {"all": 0}} | options)


@pytest.mark.parametrize(
    ("source", "points", "middle"),
    [
        (sp.Piecewise((1, abs(x - 0.5) < 0.1), (0, True)), 256, 0.045),
        (sp.Piecewise((200, abs(x - 0.5) < 0.0025), (0, True)), 256, 0.249375),
        (1 + sp.exp(-(((x - 0.5) / 3e-4) ** 2)) / 3e-4 / sp.sqrt(sp.pi), 8000, 0.375),
    ],
    ids=["wide", "narrow", "spike"],
)
def test_a_narrow_load_is_not_missed(source, points, middle):
    domain = ex.Interval(0, 1, points, rule="uniform")
    solution = ex.minimize(POISSON, domain, given={s: source}, boundary={"all": 0}, tolerance=1)
    assert solution([0.5]).item() == pytest.approx(middle, rel=min(0.05, 3 * solution.error + 1e-3))


@pytest.mark.parametrize("integrand", [sp.sqrt(1 + p**2), p**2 / 2 - sp.cos(u), p**2])
def test_zero_is_an_answer(integrand):
    solution = ex.minimize(ex.SymbolicFunctional(integrand, u), UNIT, boundary={"all": 0}, start=x * (1 - x))
    assert solution(UNIT).abs().max() < 1e-13


def test_one_field_may_be_zero(error):
    J = ex.SymbolicFunctional(p**2 / 2 + v.diff(x) ** 2 / 2 + (u - x) * v / 2 + (u - x) ** 2, [u, v])
    assert error(ex.minimize(J, UNIT, boundary={0: 0, 1: torch.tensor([1, 0])}), x, x / 1e99) < 1e-13


def test_infinite_curvature_at_the_start(error):
    solution = ex.minimize(ex.SymbolicFunctional(sp.Abs(p) ** 1.5 / 1.5 - u, u), UNIT, boundary={"all": 0})
    assert error(solution, (1 / 8 - sp.Abs(x - 0.5) ** 3) / 3) < 1e-5


def test_a_solution_does_not_extrapolate():
    solution = ex.minimize(POISSON, UNIT, given={s: 1}, boundary={"all": 0})
    for call in (lambda: solution([1.1]), lambda: POISSON(x, ex.Interval(0, 2), {s: solution})):
        with pytest.raises(ex.ExtremalError, match="exists from 0 to 1"):
            call()


def test_a_minimum_must_keep_a_declared_sign():
    n = sp.Function("n", positive=True)(x)
    with pytest.raises(ex.ConvergenceError, match="declared positive"):
        ex.minimize(ex.SymbolicFunctional(n.diff(x) ** 2 / 2 + sp.Abs(n), n), UNIT, boundary={"all": 0})


@pytest.mark.parametrize("frequency", [300, 2000])
def test_more_waves_than_polynomials_can_follow(error, frequency):
    solution = ex.minimize(POISSON, UNIT, given={s: frequency**2 * sp.sin(frequency * x)}, boundary={"all": 0})
    assert error(solution, sp.sin(frequency * x) - x * math.sin(frequency)) < 1e-8


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_leaves_a_saddle_that_is_zero_but_for_rounding(unit):
    J = ex.SymbolicFunctional((p / unit) ** 2 / 2 + 12 * sp.cos(u / unit), u)
    amplitude = brentq(lambda a: 2 * ellipk(math.sin(a / 2) ** 2) - math.sqrt(12), 0.1, 3, xtol=1e-14)
    buckled = ex.minimize(J, UNIT, boundary={0: 0, 1: unit * math.sin(math.pi)})
    assert abs(buckled([0.5]).item()) == pytest.approx(amplitude * unit, rel=1e-10)


def test_a_large_term_does_not_hide_a_small_one(error):
    J = ex.SymbolicFunctional(1e20 * (v.diff(x) ** 2 / 2 + 2 * v) + u * sp.sqrt(1 + p**2), [u, v])
    assert error(ex.minimize(J, UNIT, boundary={"all": [sp.cosh(x), x**2]}), sp.cosh(x), x**2) < 1e-11


def test_a_conjugate_point_has_no_answer():
    with pytest.raises(ex.ConvergenceError, match="singular"):
        ex.minimize(
            ex.SymbolicFunctional(p**2 - u**2, u), ex.Interval(0, sp.pi), boundary={0: 0, sp.pi: 1}, stationary=True
        )
