import math

import numpy as np
import pytest
import sympy as sp
import torch
from scipy.integrate import solve_ivp

import extremal as ex
from extremal.fields import bind
from extremal.solve.motion import Motion, motion_of

x, y = sp.symbols("x y")
u, s, w = sp.Function("u")(x), sp.Function("s")(x), sp.Function("w")(x, y)
p = u.diff(x)
RING = ex.Interval(0, 2 * sp.pi, 64, periodic=True)
DIRICHLET = ex.SymbolicFunctional(p**2 / 2, u)
WELLS = ex.SymbolicFunctional(0.02 * p**2 + (u**2 - 1) ** 2 / 4, u)


@pytest.mark.parametrize(
    ("dynamics", "exact"),
    [
        ("gradient", lambda x, t: (-4 * t).exp() * (2 * x).sin()),
        ("conserved", lambda x, t: (-16 * t).exp() * (2 * x).sin()),
        ("hamiltonian", lambda x, t: (2 * x + 8 * t).sin()),
    ],
)
def test_linear_flows(dynamics, exact):
    motion = ex.flow(DIRICHLET, RING, start=sp.sin(2 * x), times=0.5, dynamics=dynamics)
    points = torch.tensor([0.1, 2, 9], dtype=torch.float64)
    torch.testing.assert_close(motion(points)[..., 0], exact(points, motion.times[:, None]), rtol=0, atol=1e-11)


@pytest.mark.parametrize(("dynamics", "power"), [("gradient", 0), ("conserved", 2)])
def test_phase_separation_agrees_with_scipy(dynamics, power):
    start, k = sp.sin(x) / 5 + sp.cos(3 * x) / 10 + 0.05, np.arange(33)
    motion = ex.flow(WELLS, RING, start=start, times=[1, 4], dynamics=dynamics)

    def rate(_, f):
        return -np.fft.irfft(k**power * (0.04 * k**2 * np.fft.rfft(f) + np.fft.rfft(f**3 - f)))

    first = sp.lambdify(x, start)(RING.points[:, 0].numpy())
    expected = solve_ivp(rate, (0, 4), first, "Radau", [1, 4], rtol=1e-10, atol=1e-12).y.T
    np.testing.assert_allclose(motion(RING)[..., 0], expected, atol=3e-6)


def test_a_soliton_keeps_its_shape():
    domain, kdv = ex.Interval(-20, 20, 192, periodic=True), ex.SymbolicFunctional(p**2 / 2 - u**3, u)
    motion = ex.flow(kdv, domain, start=2 * sp.sech(x + 4) ** 2, times=[0, 2], dynamics="hamiltonian")
    torch.testing.assert_close(motion(domain)[1], 2 / (domain.points - 4).cosh() ** 2, rtol=0, atol=1e-4)
    assert motion.energy.tolist() == pytest.approx([-6.4, -6.4], rel=1e-5)


@pytest.mark.parametrize("dynamics", ["gradient", "conserved"])
@pytest.mark.parametrize("tolerance", [1e-5, 0.3])
def test_energy_never_rises(dynamics, tolerance):
    cell = ex.Box([(0, 1), (0, 1.5)], (21, 32), periodic=True)
    J = ex.SymbolicFunctional(2e-3 * (w.diff(x) ** 2 + w.diff(y) ** 2) + (w**2 - 1) ** 2 / 4, w)
    start = ex.GaussianRandomField(0.1, 0.2).sample(cell, 1, seed=0)
    end = 9 if dynamics == "gradient" else 0.2
    motion = ex.flow(J, cell, start=start, times=end, dynamics=dynamics, tolerance=tolerance)
    assert (motion.energy.diff() <= 1e-14).all()
    assert motion.energy[-1] < 0.8 * motion.energy[0]
    torch.testing.assert_close(J(motion, cell), motion.energy, rtol=1e-3, atol=0)
    assert (motion(cell).mean((1, 2)).std() < 1e-13) == (dynamics == "conserved")


def test_a_flow_ends_at_the_minimum():
    J = ex.SymbolicFunctional(sp.sqrt(1 + p**2) + u**2 / 2 - s * u, u, given=s)
    sources = ex.Fourier(3).sample(RING, 2, seed=1)
    flows, minima = ex.flow(J, RING, start=0, given={s: sources}, times=[30]), ex.minimize(J, RING, given={s: sources})
    for motion, best in zip(flows, minima, strict=True):
        torch.testing.assert_close(motion(RING)[-1], best(RING), rtol=0, atol=1e-8)


def test_two_fields_and_a_functional_of_any_kind():
    class Coupled(ex.Functional):
        def integrand(self, f, domain, given=None):
            return f(domain, 1).square().sum(-1) / 2 + (domain.shares @ f(domain)).prod(-1, keepdim=True)

        derivative = None

    motion = ex.flow(Coupled(ex.Signature("x", ["u", "v"])), RING, start=[1, sp.sin(x)], times=[1])
    expected = [math.cosh(1), math.exp(-1) - math.sinh(1)]
    assert motion([math.pi / 2]).flatten().tolist() == pytest.approx(expected, rel=1e-6)


def test_a_blow_up_raises_with_the_flow_so_far():
    with pytest.raises(ex.ConvergenceError, match=r"stalled at t = 1\b") as caught:
        ex.flow(ex.SymbolicFunctional(p**2 - u**3 / 3, u), RING, start=1, times=[0.5, 2])
    assert caught.value.result([0]).flatten().tolist() == pytest.approx([2], rel=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"domain": ex.Interval(0, 1)}, "periodic"),
        ({"dynamics": "up"}, "dynamics"),
        ({"times": [2, 1]}, "rises"),
        ({"times": -1}, "positive"),
        ({"start": sp.log(x - 1)}, "not finite"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ex.ExtremalError, match=message):
        ex.flow(DIRICHLET, **{"domain": RING, "start": 0, "times": 1} | options)


@pytest.mark.parametrize(("J", "start"), [(DIRICHLET, 1 + sp.sin(x)), (WELLS, 0.5 + sp.sin(x) / 10), (WELLS, 1)])
def test_a_flow_may_come_to_rest_at_zero_energy(J, start):
    assert (ex.flow(J, RING, start=start, times=100)(RING)[-1] - 1).abs().max() < 1e-12


def test_the_tail_shows_a_start_that_the_grid_aliases():
    assert ex.flow(DIRICHLET, RING, start=sp.sin(60 * x), times=0.1).tail[0] > 0.5


@pytest.mark.parametrize("shape", [(6, 8), (7, 4), (4, 5)])
def test_the_rate_by_symbols_is_the_gradient_of_the_sum(shape):
    J = ex.SymbolicFunctional.from_text("sqrt(1 + u_x^2 + v_y^2) + x*u_xy*v + u_yy^2", "u, v", coordinates="x, y")
    problem = bind(J.signature, [0, 0], ex.Box([(0, 1), (0, 3)], shape, periodic=True), None)
    fast, plain = motion_of(J, problem, "conserved", 1e-7), Motion(J, problem, "conserved", 1e-7)
    state = plain.spectrum(torch.randn(2, *shape, dtype=torch.float64))
    assert type(fast) is not Motion
    torch.testing.assert_close(fast.rate(state), plain.rate(state), rtol=1e-9, atol=1e-6)
    assert fast.energy == pytest.approx(plain.energy)
