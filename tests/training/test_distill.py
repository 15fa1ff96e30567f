"""Formulas from labels and from models."""

import pytest
import sympy as sp
import torch

import extremal as ex
from extremal.optimize import best_subsets

x, y, T = sp.symbols("x y T")
u, v, s, w = sp.Function("u")(x), sp.Function("v")(x), sp.Function("s")(x), sp.Function("w")(x, y)
p, q = u.diff(x), u.diff(x, 2)
UNIT = ex.Interval(0, 1, 16)


def labelled(integrand, fields=u, n=40, **given):
    J = ex.SymbolicFunctional(integrand, fields, given=[each for each in (s, T) if each.name in given])
    return ex.generate(
        J, ex.Chebyshev(6), ex.Box([(0, 1)] * J.signature.dim, 16 // J.signature.dim), n=n, seed=0, given=given
    )


def check(formula, expected, rel=1e-8):
    found, wanted = (sp.expand(each).as_coefficients_dict() for each in (formula.expression, expected))
    assert {term: float(c) for term, c in found.items()} == pytest.approx(
        {t: float(c) for t, c in wanted.items()}, rel=rel
    )


@pytest.mark.parametrize(
    ("integrand", "fields", "given"),
    [
        (p**2 / 800 - u**3 / 6, u, {}),
        (q**2 / 2 - p**2 + u**4 / 4 + u, u, {}),
        (u * v**2 + p * v.diff(x), [u, v], {}),
        (w.diff(x) ** 2 + 2 * w.diff(y) ** 2 - w**3, w, {}),
        (T * p**2 - s * u, u, {"s": ex.Chebyshev(3), "T": torch.linspace(1, 2, 40)}),
    ],
    ids=["kdv", "second order", "two fields", "plane", "given"],
)
def test_exact_labels_give_the_formula(integrand, fields, given):
    check(ex.distill(labelled(integrand, fields, **given)), integrand)


def test_null_lagrangians_go_and_bias_nothing():
    check(ex.distill(labelled(u * q + u**2 * p + 7 + u**3), order=2), u**3 - p**2)


@pytest.mark.parametrize("label", ["value", "derivative", "integrand"])
def test_any_one_label_will_do(label):
    data = labelled(p**2 + u**3)
    check(ex.distill(ex.Dataset(data.f, data.domain, **{label: data.labels[label]})), p**2 + u**3)


def test_a_constant_in_the_fd_drops_the_linear_term():
    data = labelled(p**2 + u**3 + u)
    check(ex.distill(ex.Dataset(data.f, data.domain, derivative=data.derivative, up_to_constant=True)), p**2 + u**3)


def test_own_candidates_variables_and_tolerance():
    data = labelled(x * p**2 + sp.cos(u) / 1000)
    check(ex.distill(data, candidates=[u**2, sp.cos(u), p**2, x * p**2, x * p]), x * p**2 + sp.cos(u) / 1000)
    check(ex.distill(data, variables=[x, u, p], degree=3, tolerance=1e-2), x * p**2, rel=1e-2)
    with pytest.raises(ex.ExtremalError, match="such as x"):
        ex.distill(data, order=1)


def test_from_a_network_with_its_convolutions():
    truth = u**3 + u * ex.convolve(ex.Gaussian(0.2), u)
    data = labelled(truth, n=20)
    model = ex.NIF(data.signature, order=0, kernels=ex.Gaussian(0.2), symmetry="translation", hidden=(8, 8))
    ex.fit(model, data, tolerance=1e-5)
    check(ex.distill(model, ex.Dataset(data.f, data.domain), degree=3), truth, rel=1e-4)


@pytest.mark.parametrize("periodic", [True, False])
def test_allen_cahn_from_noisy_samples(periodic):
    grid = ex.Interval(0, 1, 128, rule="uniform", periodic=periodic)
    exact = ex.generate(ex.problems.allen_cahn(), ex.GaussianRandomField(0.2), grid, n=100, seed=0)
    noisy = ex.Sampled(exact.f(grid) + 0.01 * torch.randn(100, 128, 1), grid, smooth=True)
    check(ex.distill(ex.Dataset(noisy, grid, derivative=exact.derivative)), p**2 / 200 + u**4 / 4 - u**2 / 2, rel=5e-3)


def test_one_wave_is_ambiguous_and_noise_shows_in_the_result():
    wave = ex.RandomExpression(T * sp.sin(3 * x), {T: (1, 2)}).sample(UNIT, 5, 0)
    with pytest.warns(ex.AmbiguityWarning, match="fits it about as well"):
        ex.distill(ex.Dataset(wave, UNIT, derivative=9 * wave(UNIT)))
    data = labelled(p**2 + 3 * u**4, n=400)
    noisy = ex.Dataset(data.f, UNIT, derivative=data.derivative + data.derivative.std() * torch.randn(400, 16, 1) / 5)
    with pytest.raises(ex.ExtremalError, match="raise limit"):
        ex.distill(noisy)
    check(formula := ex.distill(noisy, limit=0.5), p**2 + 3 * u**4, rel=0.03)
    assert f"to within {formula.misfit:.1%}" in repr(formula)
    assert formula.misfit == pytest.approx(ex.evaluate(formula, noisy).derivative)


def test_subsets_with_fewer_rows_than_columns():
    matrix = torch.randn(30, 80, dtype=torch.float64)
    subsets = best_subsets(matrix, matrix[:, [3, 41, 77]].sum(1), 5)
    assert subsets[3].columns == [3, 41, 77]
    assert subsets[3].error < 1e-10 < subsets[2].error


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: ex.distill(ex.NIF(data.signature)), "a model and the data"),
        (lambda data: ex.distill(ex.NIF(data.signature), data), "not been fitted"),
        (lambda data: ex.distill(ex.Dataset(data.f, data.domain)), "no labels"),
        (lambda data: ex.distill(data, degree=50), "limit is 600"),
        (lambda data: ex.distill(data, candidates=["u**2"]), "text"),
        (lambda data: ex.distill(data, candidates=[sp.log(u)]), "not finite"),
        (lambda data: ex.distill(data, order=1, candidates=[u]), "one of them"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ex.ExtremalError, match=message):
        call(labelled(u**2, n=5))
