import math

import pytest
import sympy as sp
import torch

import extremal as ex
from extremal.signature import multi_indices

x, t, a, b = sp.symbols("x t a b")
FAMILIES = [
    ex.Polynomials(5, scale=2),
    ex.Sinusoids(3),
    ex.Polynomials(3, vanish=True),
    ex.Sinusoids(3, vanish=True).shifted(2),
    ex.Chebyshev(6),
    ex.Fourier(2),
    ex.GaussianRandomField(2).scaled(sp.sin(x)),
    ex.Bumps(2, widths=(0.4, 0.8)),
    ex.RandomExpression(a * sp.tanh(b * x), {a: (1, 2), b: (-1, 1)}),
    ex.Chebyshev(3).positive().normalized(),
    ex.Chebyshev(3, scale=0.1).with_boundary(x**2, order=2),
]
BOUNDS = [(-1, 2), (0.5, 3), (-4, -1)]


@pytest.mark.parametrize("dim", [1, 2, 3])
@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_each_derivative_is_the_slope_of_the_one_below(family, dim):
    box = ex.Box(BOUNDS[:dim], n=(2, 3, 5)[:dim])
    f = family.sample(box, 7, seed=1)
    for orders in multi_indices(dim, 5 - dim):
        for unit in multi_indices(dim, 1)[1:]:
            step = 1e-5 * torch.tensor(unit).double()
            difference = (f(box.points + step, orders) - f(box.points - step, orders)) / 2e-5
            exact = f(box, [a + b for a, b in zip(orders, unit, strict=True)])
            torch.testing.assert_close(exact, difference, rtol=1e-7, atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_function_depends_only_on_seed_and_index(family):
    domain = ex.Interval(0, 1, 11)
    few, many = family.sample(domain, 3, seed=5), family.sample(domain, 50, seed=5)
    torch.testing.assert_close(few[2](domain), many[2](domain), rtol=1e-14, atol=0)
    assert not torch.allclose(few(domain), family.sample(domain, 3, seed=6)(domain))


@pytest.mark.parametrize("kind", [ex.Polynomials, ex.Sinusoids])
def test_vanishes_on_the_boundary_only(kind):
    box = ex.Box(BOUNDS[:2], n=(5, 7), rule="uniform")
    values = kind(4, vanish=True).sample(box, 3, seed=0)(box).reshape(3, 5, 7)
    assert values[:, [0, -1]].abs().max() < 1e-14
    assert values[:, :, [0, -1]].abs().max() < 1e-14
    assert values[:, 1:-1, 1:-1].abs().min() > 1e-5


def test_polynomials_have_the_stated_law():
    f = ex.Polynomials(4, scale=3).sample(ex.Box([(-5, 2), (0, 1)]), 20_000, seed=0)
    # At the corner every scaled monomial is 1 in size, and 10 have a total degree below 4.
    assert f([[-5, 1]]).var().item() == pytest.approx(10 * 3**2 / 3, rel=0.03)
    assert f([[1, 1]], (2, 1)).abs().min() > 0
    assert f([[1, 1]], (2, 2)).abs().max() == 0


def test_sinusoids_have_the_stated_law():
    f = ex.Sinusoids(1).sample(ex.Interval(0, 2), 20_000, seed=0)
    frequency = 2 * (-f([0], 3) / f([0], 1)).sqrt()
    amplitude = 2 * f([0], 1) / frequency
    assert torch.stack(frequency.aminmax()).tolist() == pytest.approx([0.1, 2.1], abs=1e-3)
    assert torch.stack(amplitude.aminmax()).tolist() == pytest.approx([-1, 1], abs=1e-3)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ex.Chebyshev(3).normalized().sample(ex.Interval(0, 1), 9, seed=0), "positive"),
        (lambda: ex.Chebyshev(3).with_boundary({0: 1, 2: 1}).sample(ex.Interval(0, 1), 9, seed=0), "two ends"),
        (lambda: ex.RandomExpression(a * t, {a: (0, 1)}).sample(ex.Interval(0, 1), 9, seed=0), "unknown t"),
        (lambda: ex.RandomExpression(a * x, {a: 1}), "range"),
        (lambda: ex.GaussianRandomField(1e-3).sample(ex.Box([(0, 1)] * 3), 1, seed=0), "limit"),
        (lambda: ex.Polynomials(0), "terms"),
        (lambda: ex.Sinusoids(3, scale="big"), "scale"),
        (lambda: ex.Polynomials(3).sample(ex.Interval(0, 1), 3, seed=-1), "seed"),
        (lambda: ex.Polynomials(3).sample((0, 1), 3, seed=0), "ex.Interval"),
        (lambda: ex.Polynomials(3, vanish=True).sample(ex.Quadrature([0, 1], [1, 1]), 3, seed=0), "two ends"),
        (lambda: ex.Polynomials(3).sample(ex.Interval(0, 1), 3, seed=0)([[0, 1]]), r"\(points, 1\)"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(ex.ExtremalError, match=message):
        build()


def test_chebyshev_is_in_chebyshev_polynomials():
    f, angles = ex.Chebyshev(5).sample(ex.Interval(1, 5), 1, seed=0), torch.linspace(0, 3, 7, dtype=torch.float64)
    expected = torch.outer(angles, torch.arange(5)).cos() @ f.coefficients.flatten()
    torch.testing.assert_close(f(3 + 2 * angles.cos()).flatten(), expected)


@pytest.mark.parametrize("periodic", [False, True])
def test_covariance_of_a_gaussian_random_field(periodic):
    box = ex.Box([(0, 2), (1, 4)], n=2, periodic=periodic)
    family, points = ex.GaussianRandomField(0.3, scale=2), torch.tensor([[0, 1], [0.2, 1.3], [1.9, 1.1]]).double()
    # Feeding one unit normal at a time gives a factor of the covariance, with no sampling error.
    factor = family.build(math.erf(0.5**0.5) * torch.eye(family.count(box)).double(), box, ("x", "y"))(points)[..., 0]
    images = torch.tensor([[0, 0], [2, 0], [-2, 0]][: 1 + 2 * periodic])
    expected = sum(4 * (-(torch.cdist(points, points + image) ** 2) / 0.18).exp() for image in images)
    torch.testing.assert_close(factor.T @ factor, expected, rtol=0, atol=4e-7)


@pytest.mark.parametrize("family", [ex.Fourier(4), ex.GaussianRandomField(0.4), ex.Bumps(3).positive()], ids=repr)
def test_periodic(family):
    box = ex.Box(BOUNDS[:2], n=4, periodic=True)
    f = family.sample(box, 3, seed=0)
    torch.testing.assert_close(f(box.points + torch.tensor([3, -2.5]), (1, 1)), f(box, (1, 1)))


def test_compositions():
    domain, base = ex.Interval(1, 3, 40), ex.Chebyshev(5)
    density = base.positive().normalized(7).sample(domain, 4000, seed=0)[5:9](domain)[..., 0]
    torch.testing.assert_close(density @ domain.weights, torch.full((4,), 7.0).double())
    orbital = base.with_boundary(0).normalized(power=2).sample(domain, 4, seed=0)(domain)[..., 0]
    torch.testing.assert_close(orbital**2 @ domain.weights, torch.ones(4).double())
    clamped = base.with_boundary({1: 2, 3: 8}, order=2).sample(domain, 1, seed=0)
    assert torch.cat([clamped([1, 3]), clamped([1, 3], 1)]).flatten().tolist() == pytest.approx([2, 8, 3, 3])
    assert base.positive().with_boundary().sample(domain, 9, seed=0)(domain).min() > 0


def test_an_expression_binds_to_the_functionals_coordinates():
    J = ex.SymbolicFunctional.from_text("u_t + 2*u_x", coordinates="t, x")
    data = ex.generate(J, ex.RandomExpression(a * x, {a: (3, 3)}).shifted(t), ex.Box([(0, 1)] * 2, 2), n=2, seed=0)
    assert data.value.tolist() == pytest.approx([7, 7])
