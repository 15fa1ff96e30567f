"""Sums of functionals, their display, and the second variation."""

import numpy as np
import pytest
import sympy as sp
import torch
from matplotlib.mathtext import MathTextParser

import extremal as ex

x = sp.Symbol("x")
u, v, s = (sp.Function(name)(x) for name in "uvs")
DOMAIN = ex.Interval(0, 1, 11)
X = DOMAIN.points[:, 0]
text = ex.SymbolicFunctional.from_text


class Opaque(ex.Functional):
    integrand = derivative = None

    def __init__(self, J):
        super().__init__(J.signature)
        self.integrand, self.derivative = J.integrand, J.derivative


def test_formulas_stay_formulas():
    J = sum([text("u'^2") / 2, -text("s*u", given="s")]) - np.float64(2) * text("k*v", "v", params={"k": 3}) * sp.pi
    k = sp.Symbol("k")
    assert J.expression == u.diff(x) ** 2 / 2 - s * u - 2.0 * sp.pi * k * v
    assert (J.signature, dict(J.params)) == (ex.Signature("x", ("u", "v"), "s"), {k: 3})


def test_namesakes_with_other_assumptions_are_one():
    n = sp.Function("u", positive=True)(sp.Symbol("x", real=True))
    assert (ex.SymbolicFunctional(n**3, n) + text("u'^2")).euler_lagrange() == {n: 3 * n**2 - 2 * n.diff(*n.args, 2)}
    for other in (text("u'^2"), ex.NIF(ex.Signature())):
        with pytest.raises(ex.ExtremalError, match="declared positive"):
            (other + ex.SymbolicFunctional(sp.Abs(n), n))(-1, DOMAIN)


@pytest.mark.parametrize("wrap", [lambda J: J, Opaque], ids=["pointwise", "opaque"])
def test_sums_with_a_network(wrap):
    J, model = text("u''^2 + s*u", given="s"), ex.NIF(ex.Signature())
    total, f = 2 * wrap(J) - model / 4, ex.Sinusoids(3).sample(DOMAIN, 3, seed=0)
    for method in ("forward", "integrand", "derivative"):
        expected = 2 * getattr(J, method)(f, DOMAIN, {s: x}) - getattr(model, method)(f, DOMAIN) / 4
        torch.testing.assert_close(getattr(total, method)(f, DOMAIN, {s: x}), expected)
    assert list(total.parameters()) == list(model.parameters())


@pytest.mark.parametrize("known", ["u'^2/2", "besselj(0, u') + Piecewise((u'^(7/2), u' > 0), (0, True))"])
def test_a_network_learns_what_a_formula_lacks(known):
    data = ex.generate(text(f"{known} + cos(u)"), ex.Chebyshev(5), DOMAIN, n=100, seed=0)
    rest = ex.NIF(data.signature, order=0, hidden=(6, 6))
    ex.fit(text(known) + rest, data, steps=30)
    torch.testing.assert_close(rest.derivative(x / 2, DOMAIN).flatten(), -(X / 2).sin(), rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: text("u") + text("u", coordinates="t"), "same coordinates"),
        (lambda: text("s*u", given="s") + text("s", "s"), "field of one"),
        (lambda: text("k*u", params={"k": 1}) + text("k*u", params={"k": 2}), "different value"),
        (lambda: text("u") * x, "finite real number"),
        (lambda: text("u") / 0, "by zero"),
        (lambda: text("u") + ex.NIF(ex.Signature(), dtype=torch.float32), "dtype"),
        (lambda: text("u").hessian_product(x, [x, x], DOMAIN), "component for each"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ex.ExtremalError, match=message):
        call()


def test_display():
    J = text("lambda*u_xy^2/2 - s*u", coordinates="x, y", given="s", params={"lambda": 2})
    assert repr(J) == "J[u; s] = integral(lambda*u_xy^2/2 - s*u) dx dy, lambda = 2"
    latex = J._repr_latex_()
    assert r"\lambda {u}_{x y}^{2}" in latex
    MathTextParser("path").parse(latex.replace(r"\displaystyle", ""))


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_second_variation(mode):
    J, directions = text("u'^2/2 + u^2*v^2/2", "u, v"), ex.Sinusoids(3).sample(DOMAIN, 900, seed=0)
    with mode():
        product = J.hessian_product([x, 2], [directions, x], DOMAIN)
    eta, zeta = directions(DOMAIN)[..., 0], X
    np.testing.assert_allclose(product[..., 0], -directions(DOMAIN, 2)[..., 0] + 4 * eta + 4 * X * zeta, atol=1e-13)
    np.testing.assert_allclose(product[..., 1], 4 * X * eta + X**2 * zeta, atol=1e-13)
    assert not ex.problems.j2(1).hessian_product(0, x, DOMAIN).any()
    assert not text("x*u'").hessian_product(x, x, DOMAIN).any()


def test_the_second_variation_of_a_network_can_be_trained_on():
    model = ex.NIF(ex.Signature(), hidden=(3,))
    weight = model.network.layers[-1].weight
    product = model.hessian_product(x**2, sp.sin(x), DOMAIN).sum()
    torch.testing.assert_close((torch.autograd.grad(product, weight)[0] * weight).sum(), product)  # it is linear in it
