"""Derivatives of samples against those of the functions that were sampled."""

import copy
import pickle

import numpy as np
import pytest
import sympy as sp
import torch

import extremal as ex

x, y = sp.symbols("x y")
u = sp.Function("u")(x)
LINE = ex.Interval(0, 1, 41, rule="uniform")
RANDOM = np.random.default_rng(0).uniform(size=(1500, 2))
DOMAINS = {
    "ring": (ex.Interval(0, 1, 47, periodic=True), 1e-10),
    "gauss": (ex.Interval(0, 1, 200, rule="gauss"), 1e-9),
    "uniform": (ex.Interval(0, 1, 101, rule="uniform"), 1e-7),
    "long": (ex.Interval(0, 1, 700, rule="uniform"), 1e-8),
    "uneven": (ex.Grid(np.linspace(0, 1, 90) ** 1.5), 1e-6),
    "unsorted": (ex.Quadrature(RANDOM[:150, 0], RANDOM[:150, 1] - 0.2), 1e-5),
    "cylinder": (ex.Box([(0, 1), (0, 2)], (29, 83), rule="uniform", periodic=[True, False]), 1e-4),
    "scattered": (ex.Quadrature(RANDOM, np.ones(1500)), 5e-3),
}


def relative(values, truth, domain):
    return float(((domain.shares @ (values - truth) ** 2).sum() / (domain.shares @ truth**2).sum()).sqrt())


@pytest.mark.parametrize(("domain", "bound"), DOMAINS.values(), ids=DOMAINS)
def test_derivatives_at_its_own_and_at_other_points(domain, bound):
    f = ex.GaussianRandomField(0.3).sample(domain, 6, 0)
    sampled = ex.Sampled(torch.cat([f[:3](domain), f[3:](domain)], 2), domain)
    others = [domain, ex.Box([(0.2, 0.8)] * domain.dim, 5), ex.Quadrature(0.2 + RANDOM[:7, : domain.dim] / 2, [1] * 7)]
    for orders in [(0,), (1,), (2,)] if domain.dim == 1 else [(0, 0), (1, 0), (1, 1), (0, 2)]:
        for where in others:
            truth = torch.cat([f[1:3](where, orders), f[4:](where, orders)], 2)
            assert relative(sampled[1:](where, orders), truth, where) < bound


def test_differences_converge_at_their_order():
    errors = []
    for n in (21, 41):
        grid = ex.Interval(0, 1, n, rule="uniform")
        errors.append(
            (ex.Sampled(grid.points[:, 0].mul(4).exp(), grid)(grid, 1)[0] - 4 * grid.points.mul(4).exp()).abs().max()
        )
    assert errors[0] / errors[1] > 2**7.3


@pytest.mark.parametrize("name", ["ring", "uniform", "gauss", "unsorted", "cylinder"])
@pytest.mark.parametrize("batch", [1, 20])
def test_smoothing_removes_noise_and_knows_what_is_left(name, batch):
    domain = DOMAINS[name][0]
    f, orders = ex.GaussianRandomField(0.3).sample(domain, batch, 0), (0,) * (domain.dim - 1) + (1,)
    noisy = f(domain) + 0.003 * torch.randn(batch, len(domain), 1)
    raw, smooth = ex.Sampled(noisy, domain), ex.Sampled(noisy, domain, smooth=True)
    before, after = (relative(each(domain, orders), f(domain, orders), domain) for each in (raw, smooth))
    assert after < min(before / 4, 0.03)
    assert after / 4 < smooth.uncertainty(orders) < 4 * after
    assert raw.uncertainty(orders) > before / 4
    torch.testing.assert_close(smooth[-1](domain, orders), smooth(domain, orders)[-1:])


def test_smoothing_leaves_clean_data_alone():
    domain = DOMAINS["long"][0]
    f = ex.GaussianRandomField(0.05).sample(domain, 2, 0)
    assert relative(ex.Sampled(f(domain), domain, smooth=True)(domain, 2), f(domain, 2), domain) < 1e-4


def test_supplied_derivatives_are_used_and_differentiated_further():
    t = LINE.points.T
    f = ex.Sampled(t.sin(), LINE, derivatives={1: 2 * t.cos()})
    assert torch.equal(f(LINE, 1)[..., 0], 2 * t.cos())
    torch.testing.assert_close(f(LINE, 2)[..., 0], -2 * t.sin(), rtol=0, atol=1e-9)
    assert f.uncertainty(1) == 0


@pytest.mark.parametrize("name", ["ring", "gauss", "long"])
def test_a_value_is_differentiable_in_the_samples(name):
    domain, J = DOMAINS[name][0], ex.SymbolicFunctional(u.diff(x) ** 2 + u**4, u)
    values = (2 * torch.pi * domain.points.T).sin().requires_grad_()
    assert torch.autograd.gradcheck(lambda v: J(ex.Sampled(v, domain), domain), [values], fast_mode=True, rtol=1e-4)


def test_every_layout_and_dtype_gives_the_same_functions():
    box, values = ex.Box([(0, 1)] * 2, (3, 5), rule="uniform"), np.arange(30).reshape(2, 3, 5)
    first = ex.Sampled(values, box)
    for same in (values.reshape(2, 15), values[..., None], np.asfortranarray(values, "float32"), values.tolist()):
        assert torch.equal(ex.Sampled(same, box)(box, (1, 1)), first(box, (1, 1)))
    assert torch.equal(ex.Sampled(values[0], box)(box), first[0](box))
    for twin in (copy.deepcopy(first), pickle.loads(pickle.dumps(first))):
        assert torch.equal(twin(box, (0, 1)), first(box, (0, 1)))


def test_each_function_on_its_own_points():
    domains = [ex.Interval(0, b, n, rule="gauss") for b, n in ((1, 9), (2, 14))]
    f = ex.Sampled([each.points[:, 0] ** 2 for each in domains], domains)
    J = ex.SymbolicFunctional(sp.Symbol("T") * u.diff(x) ** 2, u, given=sp.Symbol("T"))
    torch.testing.assert_close(J(f, domains, {"T": [3, 6]}), torch.tensor([4.0, 64.0]).double())
    torch.testing.assert_close(f[[1, 0]]([0.5], 1).flatten(), torch.ones(2).double())


def with_nan():
    values = np.ones((4, 41))
    values[2, 10] = np.nan
    return values


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ex.Sampled(np.ones((2, 8)), ex.Interval(0, 1, 8)), "left to default"),
        (lambda: ex.Sampled(np.ones((41, 3)), LINE), "ambiguous"),
        (lambda: ex.Sampled(np.ones((3, 40)), LINE), r"needs \(batch, 41"),
        (lambda: ex.Sampled(with_nan(), LINE), r"sample 2 at point 10 \(0.25\)"),
        (lambda: ex.Sampled(np.ones((3, 41)), LINE, derivatives={1: np.ones((2, 41))}), "shaped as values"),
        (lambda: ex.Sampled(np.ones(41), LINE)([1.5]), "known from 0 to 1"),
        (lambda: ex.Sampled([np.ones(41)], [LINE, LINE]), "an entry for each"),
        (lambda: ex.Sampled([1, 2, 4], ex.Grid([0, 1, 2]))([1], 3), "more than 3 samples"),
        (lambda: ex.Sampled([1, 2, 4], ex.Quadrature([0, 1, 1], [1, 1, 1]))([1], 1), "one point"),
        (lambda: ex.Sampled(np.ones(1500), DOMAINS["scattered"][0], smooth=True), "needs a grid"),
        (
            lambda: ex.Sampled(RANDOM[:50, 0], ex.Quadrature(RANDOM[:50, [0, 0]], [1] * 50))([[0.5, 0.5]], (1, 0)),
            "lines",
        ),
        (lambda: ex.Dataset(ex.Sampled(np.ones(41), LINE), ex.Interval(0, 1, 41), value=[1]), "left to default"),
        (lambda: ex.problems.poisson()(x, LINE, {"s": np.ones(41)}), "ex.Scalars"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ex.ExtremalError, match=message):
        call()


@pytest.mark.parametrize("power", [1, 1.001])
def test_a_long_grid_that_is_even_or_nearly_so(power):
    points = np.linspace(1, 2, 3001) ** power
    f = ex.Sampled(np.sin(5 * points), grid := ex.Grid(points))
    np.testing.assert_allclose(f(grid, 1).flatten(), 5 * np.cos(5 * points), atol=1e-9)


@pytest.mark.parametrize("options", [{"rule": "gauss"}, {"rule": "uniform"}, {"periodic": True}])
def test_functions_follow_their_tensor_from_call_to_call(options):
    line, J = ex.Interval(0, 1, 24, **options), ex.problems.dirichlet()
    values = torch.sin(2 * torch.pi * line.points[:, 0]).requires_grad_()
    f = ex.Sampled(values, line)
    with torch.no_grad():
        before, slope = J(f, line), f(line, 1)
        values.mul_(2)
    torch.testing.assert_close(f(line, 1), 2 * slope)
    for _ in range(2):  # Euler's theorem, for a quadratic form
        torch.testing.assert_close(torch.autograd.grad(J(f, line), values)[0] @ values, 8 * before[0])


def test_even_points_far_from_zero_keep_their_digits():
    times = 1.7e9 + 0.01 * np.arange(600)
    f = ex.Sampled(np.sin(times - times[0]), grid := ex.Grid(times))
    np.testing.assert_allclose(f(grid, 1).flatten(), np.cos(times - times[0]), atol=1e-11)
