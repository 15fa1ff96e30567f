import copy
import math
import pickle

import numpy as np
import pytest
import sympy as sp
import torch

import extremal as ex
from extremal.symbolic import lagrangian

x, k = sp.symbols("x k")
u, v, s = (sp.Function(name)(x) for name in "uvs")
p = u.diff(x)
DOMAIN = ex.Interval(0, 1, 13)
X = DOMAIN.points[:, 0]
METHODS = pytest.mark.parametrize("method", ["symbolic", "autograd"])


def poisson():
    return ex.SymbolicFunctional(k * p**2 / 2 - s * u, u, given=s, params={k: 1})


@METHODS
def test_constant_results_have_full_shape(method):
    f = ex.Polynomials(3).sample(DOMAIN, 5, seed=0)
    for integrand, expected in ((u, 1), (x * p, -1), (2, 0), (x, 0)):
        J = ex.SymbolicFunctional(integrand, u)
        assert J.integrand(f, DOMAIN).shape == (5, 13)
        assert torch.equal(J.derivative(f, DOMAIN, method=method), torch.full((5, 13, 1), expected).double())


@METHODS
def test_a_symbolic_power_is_finite_at_zero(method):
    J, domain = ex.SymbolicFunctional(u**k + p**k, u, params={k: 3}), ex.Quadrature([0, 1], [1, 1])
    assert J.derivative(x**2, domain, method=method).flatten().tolist() == [0, 3 - 6 * 2 * 2]


def test_parameters_change_without_a_new_derivation(monkeypatch):
    J = poisson()
    before = J.derivative(x**2, DOMAIN, {s: 0})
    monkeypatch.setattr(lagrangian, "euler_operator", None)
    J.params[k] = 0.1
    assert J.expression.has(k)
    assert J.params == {k: 0.1}
    torch.testing.assert_close(J.derivative(x**2, DOMAIN, {s: 0}), 0.1 * before, rtol=1e-15, atol=0)


def test_a_value_does_not_wait_for_the_derivative(monkeypatch):
    monkeypatch.setattr(lagrangian, "euler_operator", None)
    assert poisson()(x, DOMAIN, {s: 3}).item() == pytest.approx(-1)


def test_expressions_bind_by_name():
    real = sp.Symbol("x", real=True)
    for key in (s, "s", sp.Function("s"), sp.Function("s")(real)):
        assert poisson()(sp.Abs(real), DOMAIN, {key: x}).item() == pytest.approx(1 / 2 - 1 / 3)


def test_a_batch_of_one_serves_every_sample():
    sources = ex.Polynomials(3).sample(DOMAIN, 7000, seed=0)
    torch.testing.assert_close(poisson().derivative(x**2, DOMAIN, {s: sources}), -2 - sources(DOMAIN))


@METHODS
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_any_grad_mode_gives_plain_tensors(method, mode):
    with mode():
        result = poisson().derivative(sp.exp(x), DOMAIN, {s: 1}, method=method)
    np.testing.assert_allclose(result.numpy().ravel(), -X.exp() - 1)


@METHODS
def test_twice_differentiable_in_the_function(method):
    J, f = ex.SymbolicFunctional(sp.sqrt(1 + p**2) * sp.exp(u), u), ex.Polynomials(3).sample(DOMAIN, 2, seed=0)

    def derivative(coefficients):
        return J.derivative(type(f)(f.bases, coefficients), DOMAIN, method=method)

    assert torch.autograd.gradcheck(derivative, f.coefficients.requires_grad_())
    assert torch.autograd.gradgradcheck(derivative, f.coefficients)


@METHODS
def test_follows_dtype(method):
    result = poisson().float().derivative(x**3, DOMAIN, {s: 1}, method=method)
    torch.testing.assert_close(result.flatten(), (-6 * X - 1).float())


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda J: pickle.loads(pickle.dumps(J))])
def test_copies_are_whole_and_independent(clone):
    J = ex.SymbolicFunctional(k * sp.Abs(p) ** 3, u, params={k: 2})
    expected = J.derivative(x**2, DOMAIN)
    other = clone(J)
    J.params[k] = 5
    assert torch.equal(other.derivative(x**2, DOMAIN), expected)


@METHODS
def test_a_delta_is_reported_and_the_rest_is_right(method):
    J = ex.SymbolicFunctional(sp.Piecewise((1, x < 0.4), (3, True)) * p**2 / 2, u)
    with pytest.warns(ex.DeltaWarning, match="x - 0.4 = 0"):
        result = J.derivative(x**2, DOMAIN, method=method)
    assert result.flatten().tolist() == [-2 if point < 0.4 else -6 for point in X]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda J: J(x, DOMAIN), r"s is missing.*given="),
        (lambda J: J(x, DOMAIN, {s: 1, "r": 1}), "'r'"),
        (lambda J: J(x, DOMAIN, {s: 1, "s": 2}), "twice"),
        (lambda J: J(x, DOMAIN, x), "dict"),
        (lambda J: J(k * x, DOMAIN, {s: 1}), "unknown k"),
        (lambda J: J(u, DOMAIN, {s: 1}), r"unknown u\(x\)"),
        (lambda J: J("x", DOMAIN, {s: 1}), "SymPy expression"),
        (lambda J: J(math.sin, DOMAIN, {s: 1}), "known derivatives"),
        (lambda J: J(np.zeros((1, 13)), DOMAIN, {s: 1}), "known derivatives"),
        (lambda J: J([x, x], DOMAIN, {s: 1}), "2 components"),
        (lambda J: J(x, ex.Box([(0, 1)] * 2), {s: 1}), "2 axes"),
        (lambda J: J(x, X, {s: 1}), "ex.Quadrature"),
        (
            lambda J: J(*(ex.Polynomials(2).sample(DOMAIN, 2, 0), DOMAIN), {s: ex.Polynomials(2).sample(DOMAIN, 3, 0)}),
            "differ",
        ),
        (lambda J: J.derivative(x, DOMAIN, {s: 1}, method="exact"), "method"),
        (lambda J: J.params.update({"c": 1}), "not among"),
        (lambda J: J.params.update({k: math.nan}), "finite"),
        (lambda J: ex.SymbolicFunctional(u, u, params={sp.Symbol("m", positive=True): -1}), "assumptions"),
        (lambda J: ex.SymbolicFunctional(sp.floor(u), u), "floor"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ex.ExtremalError, match=message):
        call(poisson())


def test_a_jump_under_a_derivative_is_reported():
    with pytest.warns(ex.DeltaWarning, match="2\\*x - 1 = 0"):
        assert ex.SymbolicFunctional(p**2, u)(sp.Heaviside(2 * x - 1) + x, DOMAIN).item() == pytest.approx(1)
    with pytest.warns(ex.DeltaWarning, match="The term"):
        ex.SymbolicFunctional(sp.Derivative(sp.Piecewise((u, x < 1), (0, True)), x) ** 2, u)
    assert ex.SymbolicFunctional(sp.Derivative(sp.Abs(u), x) ** 2, u)(sp.Abs(x - 0.3) + 1, DOMAIN) == pytest.approx(1)


def test_declared_signs_are_enforced():
    r = sp.Symbol("r", positive=True)
    n = sp.Function("n", positive=True)(r)
    J = ex.SymbolicFunctional(sp.Abs(r * n), n)
    assert J(r, ex.Interval(0, 1)).item() == pytest.approx(1 / 3)
    for f, domain in ((1, ex.Interval(-1, 1)), (-1, DOMAIN)):
        with pytest.raises(ex.ExtremalError, match="declared positive"):
            J(f, domain)


def test_float32_keeps_tiny_intermediate_terms():
    J = ex.SymbolicFunctional(k**2 * u / 1e-60, u, params={k: 1e-34}).float()
    assert J(1, DOMAIN).item() == pytest.approx(1e-8, rel=1e-6)


@METHODS
@pytest.mark.parametrize(
    ("integrand", "power", "expected"),
    [
        (sp.Abs(p) ** k / k, 2, -1),
        (sp.Abs(p) ** k / k, 3, 0),
        (sp.Abs(p) ** 2.0 / 2, 0, -1),
        (sp.elliptic_k(p), 0, -9 * math.pi / 64),
        (sp.elliptic_e(p), 0, 3 * math.pi / 64),
        (sp.LambertW(p), 0, 2),
        (sp.Si(p) * p, 0, -2),
    ],
    ids=str,
)
def test_right_at_and_near_zero(integrand, power, expected, method):
    J, points = ex.SymbolicFunctional(integrand, u, params={k: power}), ex.Quadrature([0, 1e-9, -1e-9], [1, 1, 1])
    assert J.derivative(x**2 / 2, points, method=method).flatten().tolist() == pytest.approx([expected] * 3, abs=1e-7)


def test_a_declared_sign_holds_in_f_too():
    with pytest.raises(ex.ExtremalError, match="declared positive"):
        ex.SymbolicFunctional(u, u)(sp.Abs(sp.Symbol("x", positive=True)), ex.Interval(-1, 0))
