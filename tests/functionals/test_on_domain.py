import pickle

import numpy as np
import pytest
import sympy as sp
import torch
from scipy.integrate import solve_ivp
from scipy.optimize import minimize

import extremal as ex

x, y, k = sp.symbols("x y k")
u, v, s = (sp.Function(name)(x) for name in "uvs")
w, n = sp.Function("w")(x, y), sp.Function("n", positive=True)(x)
LINE, GAUSS = ex.Interval(0, 1, 61, rule="uniform"), ex.Interval(0, 1, 64, rule="gauss")
CURVE = ex.SymbolicFunctional(sp.sqrt(1 + u.diff(x) ** 2) - x * s * u, u, given=s)


@pytest.mark.parametrize(
    ("build", "f", "domain"),
    [
        (lambda: CURVE, [sp.exp(x)], LINE),
        (lambda: CURVE, [sp.exp(x)], GAUSS),
        (lambda: CURVE, [sp.exp(x)], ex.Interval(0, 1, 301, rule="uniform")),
        (lambda: ex.SymbolicFunctional(u.diff(x, 2) ** 2 * u, u), [sp.exp(x)], GAUSS),
        (lambda: ex.SymbolicFunctional(u * v.diff(x) ** 2 + u, [u, v]), [sp.exp(x), sp.sin(x)], LINE),
        (lambda: ex.SymbolicFunctional(u * ex.convolve(ex.Gaussian(0.2), u), u), [sp.exp(x)], LINE),
        (lambda: ex.SymbolicFunctional(u, u), [sp.exp(x)], LINE),
        (lambda: ex.problems.area(2), [sp.sin(x) * y], ex.Box([(0, 1), (0, 2)], (13, 7), rule="gauss")),
        (lambda: ex.NIF(CURVE.signature), [sp.exp(x)], LINE),
        (lambda: (CURVE - 2 * ex.NIF(CURVE.signature)).requires_grad_(False), [sp.exp(x)], LINE),
    ],
)
def test_values_at_points_give_what_the_formula_does(build, f, domain):
    J = build()
    given = dict.fromkeys(J.signature.given, sp.cos(x))
    values = ex.Dataset(f, domain).f(domain)[0].reshape(*domain.shape, -1).squeeze(-1)
    j = J.on(domain, given)
    rule = domain if J.orders == {"u": 0} else ex.Box(domain.bounds)
    torch.testing.assert_close(j(values), J(f, rule, given)[0], rtol=1e-8, atol=0)
    exact = J.derivative(f, domain, given).reshape(values.shape)
    torch.testing.assert_close(j.derivative(values), exact, rtol=0, atol=1e-5 * float(exact.detach().abs().max()))


def test_it_follows_parameters_and_passes_gradients():
    J = ex.SymbolicFunctional(k * u**3, u, params={k: 1})
    j, values = J.on(LINE), LINE.points[:, 0].clone().requires_grad_()
    J.params[k] = 2
    (slope,) = torch.autograd.grad(j(values), values)
    torch.testing.assert_close(slope, 6 * values.detach() ** 2 * LINE.weights)
    assert J.float().on(LINE).derivative(values).dtype == torch.float32


def test_a_result_can_be_changed_in_place():
    j, values = ex.SymbolicFunctional(s * u, u, given=s).on(LINE, {s: x}), torch.ones(61)
    j.derivative(values).zero_()
    torch.testing.assert_close(j.derivative(values), LINE.points[:, 0])


def test_it_follows_a_given_tensor_and_passes_gradients_to_it():
    load = torch.ones(61, dtype=torch.float64, requires_grad=True)
    j = ex.SymbolicFunctional(s * u, u, given=s).on(LINE, {s: ex.Sampled(load, LINE)})
    j(torch.ones(61)).backward()
    torch.testing.assert_close(load.grad, LINE.weights)
    load.detach().mul_(3)
    assert j(np.ones(61)) == pytest.approx(3)


def test_heat_flow_in_scipy():
    ring = ex.Interval(0, 2 * np.pi, 16, periodic=True)
    j, start = ex.problems.dirichlet().on(ring), np.sin(2 * ring.points[:, 0].numpy())
    end = solve_ivp(lambda t, values: -j.derivative(values), (0, 0.25), start, rtol=1e-9, atol=1e-11).y[:, -1]
    np.testing.assert_allclose(end, start / np.e, atol=1e-8)


@pytest.mark.parametrize("points", [16, 17])
def test_the_shortest_wave_has_its_energy(points):
    ring, top = ex.Interval(0, 2 * np.pi, points, periodic=True), points // 2
    assert ex.problems.dirichlet().on(ring)(np.cos(top * ring.points.numpy())) == pytest.approx(top**2 * np.pi / 2)


@pytest.mark.parametrize(
    "domain",
    [ex.Interval(0, 1, 9, rule=rule) for rule in ("uniform", "gauss")] + [ex.Grid(np.linspace(0, 1, 12) ** 1.3)],
)
def test_the_least_value_is_at_the_solution_with_free_ends(domain):
    j, t = ex.SymbolicFunctional.from_text("u'^2/2 + u^2/2 - x*u").on(domain), domain.points[:, 0].numpy()
    exact = t - np.sinh(t - 0.5) / np.cosh(0.5)
    np.testing.assert_allclose(minimize(j, 0 * t, jac="3-point", tol=1e-10).x, exact, atol=1e-6)


def test_numpy_gives_numpy_also_for_a_model_and_after_pickling():
    j, values = ex.NIF(ex.Signature()).on(LINE), LINE.points[:, 0].numpy()
    step = values - j.derivative(values)
    assert isinstance(j(values), float)
    np.testing.assert_array_equal(values - pickle.loads(pickle.dumps(j)).derivative(values), step)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: CURVE.on(ex.Interval(0, 1, 61), {s: 1}), "left to default"),
        (lambda: CURVE.on(ex.Quadrature([0, 1], [1, 1]), {s: 1})([0, 1]), "a Box or a Grid"),
        (lambda: CURVE.on(LINE), "s is missing"),
        (lambda: CURVE.on(LINE, {s: [1.0, 2.0]}), "one function"),
        (lambda: CURVE.on(LINE, {s: 1})(torch.ones(3, 61)), r"needs \(61,\)"),
        (lambda: ex.SymbolicFunctional(abs(n), n).on(LINE)(-torch.ones(61)), "declared positive"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ex.ExtremalError, match=message):
        call()
