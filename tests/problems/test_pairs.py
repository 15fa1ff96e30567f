import math

import numpy as np
import pytest
import sympy as sp
import torch

import extremal as ex
from extremal.problems import solvers

x, y, t, a = sp.symbols("x y t a")
GROWTH = ex.RandomExpression(a * sp.exp(x), {a: (1, 2)})


def on(domain, expression, time=0):
    return torch.from_numpy(sp.lambdify((x, y), expression.subs(t, time))(*domain.points.numpy().T)).view(
        1, *domain.shape
    )


@pytest.mark.parametrize("queries", [None, 3])
def test_antiderivative(queries):
    data = ex.problems.antiderivative_data(4, 0, points=9, family=GROWTH, queries=queries)
    torch.testing.assert_close(data.v, data.u[:, :1] * data.queries.points.expm1(), rtol=0, atol=1e-13)


def test_poisson():
    data = ex.problems.poisson_data(4, 0, points=9, family=GROWTH)
    points = data.x.points
    torch.testing.assert_close(data.v, data.u[:, :1] * (points * (math.e - 1) - points.expm1()), rtol=0, atol=1e-13)


@pytest.mark.parametrize(("viscosity", "time"), [(0.1, 1), (0.02, 0.5)])
def test_burgers_against_cole_and_hopf(viscosity, time):
    data, k = ex.problems.burgers_data(3, 0, points=2048, viscosity=viscosity, time=time), 2 * np.pi * np.arange(1025)
    potential = np.fft.irfft(np.fft.rfft(data.u[..., 0].numpy()) / (1j * np.maximum(k, 1)))
    heat = np.fft.rfft(np.exp(-potential / (2 * viscosity))) * np.exp(-viscosity * k**2 * time)
    exact = -2 * viscosity * np.fft.irfft(1j * k * heat) / np.fft.irfft(heat)
    assert np.linalg.norm(data.v[..., 0].numpy() - exact) < 1e-5 * np.linalg.norm(exact)


def test_the_start_of_burgers_has_its_covariance():
    start = ex.problems.burgers_data(200, 0, points=64, time=0).u[..., 0]
    variances = torch.fft.rfft(start, norm="forward").abs().square().mean(0)[1:4]
    assert variances.tolist() == pytest.approx([625 / (25 + (2 * math.pi * k) ** 2) ** 2 for k in (1, 2, 3)], rel=0.25)


def test_darcy_is_of_order_two():
    exact, permeability = sp.sin(sp.pi * x) * y * (1 - y**2), 2 + sp.sin(3 * x + y)
    source, errors = -sum((permeability * exact.diff(c)).diff(c) for c in (x, y)), []
    for cells in (1, 2):
        box = ex.Box([(0, 1)] * 2, (16 * cells + 1, 11 * cells + 1), rule="uniform")
        errors.append((solvers.darcy(on(box, permeability), on(box, source)) - on(box, exact)).abs().max())
    assert errors[0] / errors[1] == pytest.approx(4, rel=0.05)


def test_navier_stokes_holds_a_steady_flow_whose_advection_is_forced_away():
    stream = (sp.sin(2 * sp.pi * x) * sp.cos(4 * sp.pi * y) + sp.cos(2 * sp.pi * (x + y))) / 50
    w, cell = -stream.diff(x, 2) - stream.diff(y, 2), ex.Box([(0, 1)] * 2, (20, 25), periodic=True)
    forcing = stream.diff(y) * w.diff(x) - stream.diff(x) * w.diff(y) - 0.01 * (w.diff(x, 2) + w.diff(y, 2))
    torch.testing.assert_close(solvers.navier_stokes(on(cell, w), on(cell, forcing)[0], 0.01, 1), on(cell, w))


def test_a_taylor_green_vortex_decays():
    w, cell = (
        sp.sin(2 * sp.pi * x) * sp.sin(2 * sp.pi * y) * sp.exp(-0.08 * sp.pi**2 * t),
        ex.Box([(0, 1)] * 2, 8, periodic=True),
    )
    torch.testing.assert_close(solvers.navier_stokes(on(cell, w), 0 * on(cell, w)[0], 0.01, 2), on(cell, w, 2))


def test_navier_stokes_data_converges_with_the_grid():
    coarse, fine = (ex.problems.navier_stokes_data(1, 0, points=points, frames=2) for points in (64, 128))
    assert coarse.u[1].equal(coarse.v[0])
    assert (coarse.v.view(2, 64, 64) - fine.v.view(2, 128, 128)[:, ::2, ::2]).norm() < 1e-3 * coarse.v.norm()


@pytest.mark.parametrize("name", ["antiderivative", "poisson", "burgers", "darcy", "navier_stokes"])
def test_a_larger_set_extends_a_smaller_one(name):
    few, more = (getattr(ex.problems, f"{name}_data")(n, 5, points=12) for n in (2, 3))
    torch.testing.assert_close(few.v, more.v[:2], rtol=0, atol=1e-13)
