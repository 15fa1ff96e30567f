import math

import pytest
import sympy as sp
import torch

import extremal as ex

x = sp.Symbol("x")
u, v, s = (sp.Function(name)(x) for name in "uvs")
p, q = u.diff(x), u.diff(x, 2)
POISSON = ex.SymbolicFunctional(p**2 / 2 - s * u, u, given=s)
UNIT = ex.Interval(0, 1)


def test_a_learned_functional_answers_only_what_it_was_taught(error):
    domain = ex.Interval(-1, 1, 32)
    data = ex.generate(POISSON, ex.Polynomials(5), domain, given={s: ex.Polynomials(3, scale=2)}, n=200, seed=0)
    model = ex.NIF(data.signature)
    ex.fit(model, data, weights={"integrand": 0, "value": 0}, tolerance=1e-5)
    assert error(ex.minimize(model, domain, given={s: sp.cos(x)}, boundary={"all": math.cos(1)}), sp.cos(x)) < 1e-4
    with pytest.raises(ex.ConvergenceError, match="fitted only from"):
        ex.minimize(model, domain, given={s: 40}, boundary={"all": 0})
    with pytest.raises(ex.ExtremalError, match="free end"):
        ex.minimize(model, domain, given={s: 1}, boundary={-1: 0})


def test_a_model_knows_what_never_varied(error):
    domain = ex.Interval(0, 1, 32)
    data = ex.generate(POISSON, ex.Polynomials(4, scale=2, vanish=True), domain, given={s: 2 * x}, n=200, seed=0)
    model = ex.NIF(data.signature)
    ex.fit(model, data, tolerance=1e-5)
    assert error(ex.minimize(model, domain, given={s: 2 * x}, boundary={"all": 0}), x * (1 - x**2) / 3) < 1e-3
    for source, right in ((2 * x**2, 0), (2 * x, 0.5)):
        with pytest.raises(ex.ConvergenceError, match="there the model was fitted only"):
            ex.minimize(model, domain, given={s: source}, boundary={0: 0, 1: right})


def test_a_failed_fit_is_not_trusted():
    data = ex.generate(ex.SymbolicFunctional(p**2 + q**2 - u, u), ex.Polynomials(6), ex.Interval(0, 1, 8), n=99, seed=0)
    model = ex.NIF(data.signature, hidden=(4,))
    assert "may lack an input" in repr(ex.fit(model, data))
    with pytest.raises(ex.ConvergenceError, match="training error"):
        ex.minimize(model, UNIT, boundary={"all": 0})


def learned(integrand, family, domain):
    data = ex.generate(ex.SymbolicFunctional(integrand, u), family, domain, n=300, seed=0)
    model = ex.NIF(data.signature)
    ex.fit(model, data, tolerance=1e-5)
    return model


def test_a_learned_chain_hangs_like_a_real_one(error):
    domain, ds, a = ex.Interval(-1, 1, 32), sp.sqrt(1 + p**2), 0.6164729395
    height, length = (learned(each, ex.Polynomials(4), domain) for each in (u * ds, ds))
    chain = ex.minimize(height, domain, boundary={"all": 0}, constraints=[(length, 3)])
    assert error(chain, a * (sp.cosh(x / a) - math.cosh(1 / a))) < 1e-4


def test_the_training_range_stops_a_search_and_says_so():
    domain = ex.Interval(-1, 1, 32)
    model = learned(p**2 / 2 - 10 * u, ex.Polynomials(3), domain)
    with pytest.warns(ex.RangeWarning, match="edge of the model's training range"):
        best = ex.minimize(model, domain, boundary={"all": 0})
    assert best.limited
    assert not best.is_minimum
    assert best(domain, 1).abs().max() < 3.3  # the data's slopes are below 3, and the true minimum's reach 10


def test_a_learned_functional_flows_like_its_formula():
    ring, J = ex.Interval(0, 2 * sp.pi, 32, periodic=True), ex.SymbolicFunctional(p**2 / 8 + u**4 / 4, u)
    model = learned(J.expression, ex.Fourier(4), ring)
    ours, exact = (ex.flow(each, ring, start=sp.sin(x) / 2 + 0.2, times=2) for each in (model, J))
    torch.testing.assert_close(ours(ring), exact(ring), rtol=0, atol=1e-4)
    with pytest.raises(ex.ConvergenceError, match="cannot be trusted at t = 0"):
        ex.flow(model, ring, start=9, times=1)


def test_a_search_that_the_training_range_stops_is_not_refined_for_ever():
    ring, x = ex.Interval(0, 2, 64, periodic=True), sp.Symbol("x")
    data = ex.generate(ex.problems.allen_cahn(eps=0.03), ex.Fourier(4, 0.7, 1), ring, n=100, seed=0)
    ex.fit(model := ex.NIF(data.signature, symmetry="translation", hidden=(8, 8)), data, steps=30)
    with pytest.warns(ex.RangeWarning):
        solution = ex.minimize(model, ring, start=sp.sin(sp.pi * x))
    assert solution.unknowns < 300
