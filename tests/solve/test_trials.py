"""Each kind of trial space, by its rate of convergence."""

import math
import pickle

import numpy as np
import pytest
import skfem
import sympy as sp
import torch
from torch import nn

import extremal as ex

x, y, z = sp.symbols("x y z")
UNIT = ex.Interval(0, 1)


def manufactured(exact, coordinates):
    """A nonlinear functional whose minimum is `exact`."""
    u = sp.Function("u")(*coordinates)
    source = exact**3 - sum(exact.diff(c, 2) for c in coordinates)
    return ex.SymbolicFunctional(sum(u.diff(c) ** 2 for c in coordinates) / 2 + u**4 / 4 - source * u, u)


def solve(exact, domain, **options):
    return ex.minimize(manufactured(exact, (x, y, z)[: domain.dim]), domain, boundary={"all": exact}, **options)


def cube(dim, cells):
    kind = (skfem.MeshLine1, skfem.MeshTri, skfem.MeshTet)[dim - 1]
    return ex.Mesh(kind.init_tensor(*[np.linspace(0, 1, cells + 1)] * dim))


@pytest.mark.parametrize(("dim", "degree"), [(1, 1), (1, 2), (2, 1), (2, 2), (2, 3), (3, 1), (3, 2)])
def test_elements(error, dim, degree):
    exact = sp.sin(1 + sum((2 * x, y, -z)[:dim]))
    coarse, fine = (solve(exact, cube(dim, cells), trial=ex.Elements(degree)) for cells in (5, 10))
    assert math.log2(error(coarse, exact) / error(fine, exact)) == pytest.approx(degree + 1, abs=0.3)
    assert 0.1 < fine.error / error(fine, exact) < 10


@pytest.mark.parametrize(("dim", "degree"), [(1, 1), (1, 3), (2, 2)])
def test_splines(error, dim, degree):
    exact, domain = sp.sin(1 + sum((5 * x, y)[:dim])), ex.Box([(0, 1)] * dim)
    coarse, fine = (solve(exact, domain, trial=ex.Splines(cells, degree)) for cells in (21, 42))
    assert math.log2(error(coarse, exact) / error(fine, exact)) == pytest.approx(degree + 1, abs=0.3)
    assert 1 < fine.error / error(fine, exact) < 30


def test_a_fixed_count_of_terms(error):
    best = solve(sp.exp(3 * x), UNIT, trial=ex.Spectral(7))
    assert best.unknowns == 5
    assert 1e-6 < error(best, sp.exp(3 * x)) < best.error
    with pytest.raises(ex.ConvergenceError, match="did not settle"):
        solve(sp.exp(3 * x), UNIT, trial=ex.Spectral(7), tolerance=1e-9)


def test_a_reentrant_corner_sets_the_rate(error):
    """The L2 error is of order 4/3, and that of the energy too."""
    exact = (x**2 + y**2) ** sp.Rational(1, 3) * sp.sin(2 * (sp.atan2(x - y, -x - y) + 3 * sp.pi / 4) / 3)
    w = sp.Function("w")(x, y)
    J, meshes = ex.SymbolicFunctional(w.diff(x) ** 2 + w.diff(y) ** 2, w), skfem.MeshTri.init_lshaped()
    found = [
        ex.minimize(J, ex.Mesh(meshes.refined(k)), boundary={"all": exact}, trial=ex.Elements(1)) for k in (3, 4, 5)
    ]
    assert math.log2(error(found[1], exact) / error(found[2], exact)) == pytest.approx(4 / 3, abs=0.05)
    first, second = np.diff([each.value for each in found])
    assert math.log2(first / second) == pytest.approx(4 / 3, abs=0.05)


def test_multigrid_on_a_large_mesh(error):
    exact = sp.sin(3 * x) * sp.exp(y)
    assert error(solve(exact, cube(2, 64)), exact) < 2e-6


def test_derivatives_anywhere_on_a_mesh():
    best, points = solve(x**2 - 3 * x * y, cube(2, 3)), torch.rand(7, 2).double()
    torch.testing.assert_close(best(points, (1, 0))[:, 0], 2 * points[:, 0] - 3 * points[:, 1])
    torch.testing.assert_close(best(points, (1, 1)), torch.full((7, 1), -3.0).double())


def test_a_network_as_the_trial_function(error):
    network = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))
    before = network[0].weight.clone()
    best = solve(sp.sin(3 * x) + 1, ex.Interval(0, 1, 32), trial=network, steps=60)
    assert best([0, 1])[:, 0].tolist() == pytest.approx([1, math.sin(3) + 1], abs=1e-14)
    assert error(best, sp.sin(3 * x) + 1) < min(1e-4, 2 * best.error)
    assert not network[0].weight.equal(before)


def test_a_variational_ansatz():
    """The best Gaussian for hydrogen has the energy -4/(3 pi)."""

    class Gaussian(nn.Module):
        def __init__(self):
            super().__init__()
            self.height, self.width = nn.Parameter(torch.ones(())), nn.Parameter(torch.ones(()))

        def forward(self, r):
            return self.height * r * torch.exp(-((r / self.width) ** 2))

    u, trial = sp.Function("u")(x), Gaussian()
    energy, norm = (ex.SymbolicFunctional(each, u) for each in (u.diff(x) ** 2 / 2 - u**2 / x, u**2))
    rule = ex.Interval(0, 14, 64)
    best = ex.minimize(energy, ex.Quadrature(rule.points, rule.weights), constraints=[(norm, 1)], trial=trial)
    assert best.value == pytest.approx(-4 / (3 * math.pi), rel=1e-10)
    assert trial.width.item() ** -2 == pytest.approx(8 / (9 * math.pi), rel=1e-6)


@pytest.mark.parametrize(
    ("domain", "trial"), [(UNIT, None), (UNIT, ex.Splines()), (ex.Box([(0, 1)] * 2), None), (cube(2, 2), None)]
)
def test_a_solution_can_be_pickled_and_made_under_inference_mode(domain, trial):
    with torch.inference_mode():
        best = solve(x**2, domain, trial=trial)
    points = torch.rand(5, domain.dim).double()
    torch.testing.assert_close(pickle.loads(pickle.dumps(best))(points), points[:, :1] ** 2)


@pytest.mark.parametrize(
    ("domain", "trial", "message"),
    [
        (UNIT, ex.Elements(), "need an ex.Mesh"),
        (cube(2, 2), ex.Splines(), "need an Interval"),
        (cube(3, 2), ex.Elements(3), "No element of degree 3"),
        (UNIT, ex.Splines, "the class Splines"),
        (UNIT, ex.Spectral(2), "terms must be"),
        (UNIT, nn.Linear(2, 1), "must map points"),
        (UNIT, nn.Tanh(), "0 trainable"),
    ],
)
def test_bad_input(domain, trial, message):
    with pytest.raises(ex.ExtremalError, match=message):
        solve(x, domain, trial=trial)


@pytest.mark.parametrize("domain", [UNIT, ex.Box([(0, 1)] * 2), cube(2, 3), cube(2, 60)], ids=repr)
def test_a_least_value_of_zero(error, domain):
    u = sp.Function("u")(*(x, y)[: domain.dim])
    best = ex.minimize(ex.SymbolicFunctional((u - x**2) ** 2 + (u.diff(x) - 2 * x) ** 4, u), domain)
    assert error(best, x**2) < 1e-12
    assert best.error < 1e-9
