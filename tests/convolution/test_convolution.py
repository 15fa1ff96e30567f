"""Convolutions against closed forms and adaptive quadrature, and the functionals that hold them."""

import copy
import gc
import math
import pickle
import weakref

import numpy as np
import pytest
import sympy as sp
import torch
from scipy import special
from scipy.integrate import quad

import extremal as ex
from extremal.convolution import Convolver
from extremal.solve import terms
from extremal.spaces import Ladder, spectral_space
from extremal.symbolic.kernels import is_radial

x, y, z, k, a = sp.symbols("x y z k a")
n = sp.Function("n")(x)
UNIT, RING = ex.Interval(0, 1, 64), ex.Interval(0, 1, 48, periodic=True)
KERNELS = {
    "gaussian": (ex.Gaussian(0.1), lambda r: np.exp(-(r**2) / 0.02) / np.sqrt(0.02 * np.pi), [0]),
    "narrow": (ex.Gaussian(1e-3), lambda r: np.exp(-(r**2) / 2e-6) / np.sqrt(2e-6 * np.pi), [0, 0.01, -0.01]),
    "top hat": (ex.TopHat(0.3, 0.1), lambda r: (abs(r - 0.1) < 0.15) / 0.3, [-0.05, 0.25]),
    "singular": (sp.log(abs(x)) * sp.exp(-40 * x**2), lambda r: np.log(abs(r)) * np.exp(-40 * r**2), [0]),
    "lopsided": (
        sp.Max(0, 1 - 5 * abs(x)) * (1 + 3 * x),
        lambda r: max(0, 1 - 5 * abs(r)) * (1 + 3 * r),
        [0, 0.2, -0.2],
    ),
}


@pytest.mark.parametrize("domain", [UNIT, ex.Interval(0, 1, 1500, rule="uniform"), RING], ids=["gauss", "long", "ring"])
@pytest.mark.parametrize(("kernel", "profile", "breaks"), KERNELS.values(), ids=KERNELS)
def test_on_a_line(kernel, profile, breaks, domain):
    def source(t):
        return np.exp(np.sin(2 * np.pi * t) / 3)

    def truth(at, sign=1):
        ends = (at - 1.5, at + 1.5) if domain.periodic else (0, 1)
        points = [at - sign * r for r in breaks if ends[0] < at - sign * r < ends[1]]
        return quad(lambda t: profile(sign * (at - t)) * source(t), *ends, points=points, epsabs=1e-12, limit=200)[0]

    convolver, values = Convolver(kernel, (x,)), torch.tensor(source(domain.points[:, 0].numpy()))
    for i in (len(domain) // 7, len(domain) // 2 + 1):
        at = float(domain.points[i])
        assert convolver(values, domain)[i] == pytest.approx(truth(at), abs=1e-7)
        assert convolver(values, domain, adjoint=True)[i] == pytest.approx(truth(at, -1), abs=1e-7)
        assert convolver(values, domain, (1,))[i] == pytest.approx(
            (truth(at + 1e-4) - truth(at - 1e-4)) / 2e-4, abs=1e-5
        )


def test_a_shift_meets_zero_beyond_a_wall_and_wraps_on_a_ring():
    box = ex.Box([(0, 1), (0, 2)], (31, 16), rule="uniform", periodic=[False, True])
    p, q = box.points.T
    shifted = Convolver(ex.Shift(0.25, -0.3), (x, y))(p.exp() * (math.pi * q).sin(), box)
    torch.testing.assert_close(shifted, (p > 0.25) * (p - 0.25).exp() * (math.pi * (q + 0.3)).sin())


@pytest.mark.parametrize("dim", [2, 3])
def test_a_ball_on_a_torus(dim):
    torus, size = ex.Box([(0, 1)] * dim, 10, periodic=True), 2 * math.pi * 5**0.5 * 0.2
    phase = 2 * math.pi * (torus.points[:, 0] + 2 * torus.points[:, 1])
    factor = 2 * special.j1(size) / size if dim == 2 else 3 * special.spherical_jn(1, size) / size
    result = Convolver(ex.TopHat(0.4, 0.1, *[0] * (dim - 1)), (x, y, z)[:dim])(phase.cos(), torus)
    torch.testing.assert_close(result, factor * (phase - 0.2 * math.pi).cos(), rtol=0, atol=1e-10)


def test_hartree_in_a_cell_and_alone():
    cell = ex.Box([(0, 2), (0, 3), (0, 5)], (6, 7, 8), periodic=True)
    assert ex.problems.hartree()(3 + sp.cos(sp.pi * x), cell).item() == pytest.approx(30 / math.pi)
    density, box = sp.Function("n")(x, y, z), ex.Box([(-5, 5)] * 3, 28, rule="uniform")
    J = ex.SymbolicFunctional(density * ex.convolve(1 / sp.sqrt(x**2 + y**2 + z**2), density) / 2, density)
    cloud, r = sp.exp(-(x**2) - y**2 - z**2) / sp.pi**1.5, box.points.norm(dim=1)
    torch.testing.assert_close(J.derivative(cloud, box).flatten(), r.erf() / r, rtol=0, atol=1e-8)


def test_the_routes_agree_on_a_gaussian():
    box = ex.Box([(0, 1), (0, 2)], (21, 27))
    values, loose = (box.points @ torch.tensor([2.0, 1.0]).double()).sin(), ex.Quadrature(box.points, box.weights)
    by_axis, by_sum = (Convolver(ex.Gaussian(0.3), (x, y))(values, each, (1, 0)) for each in (box, loose))
    torch.testing.assert_close(by_axis, by_sum, rtol=0, atol=1e-6)


def test_a_symbol_with_a_limit_at_zero_keeps_the_mean():
    values = 2 + (2 * math.pi * RING.points[:, 0]).sin()
    window = Convolver(ex.FourierSymbol(sp.sin(k / 4) / (k / 4), k), (x,))
    torch.testing.assert_close(window(values, RING), Convolver(ex.TopHat(0.5), (x,))(values, RING))


def test_a_limit_whose_digits_cancel():
    ball = ex.FourierSymbol(3 * (sp.sin(k * a) - k * a * sp.cos(k * a)) / (k * a) ** 3, k)
    assert ex.SymbolicFunctional(ex.convolve(ball, n), n, params={a: 0.01})(2, RING).item() == pytest.approx(
        2, abs=1e-13
    )


def test_a_strong_singularity():
    t = UNIT.points[:, 0]
    result = Convolver(abs(x) ** -0.85, (x,))(torch.ones_like(t), UNIT)
    torch.testing.assert_close(result, (t**0.15 + (1 - t) ** 0.15) / 0.15, rtol=1e-5, atol=0)


@pytest.mark.parametrize(
    ("kernel", "radial"),
    [
        (sp.Piecewise((1, (abs(x) < 0.5) & (abs(y) < 0.5)), (0, True)), False),
        (sp.exp(-((x / 1e-9) ** 2) - (y / 3e-9) ** 2), False),
        (sp.exp(-(x**2) - y**2) * sp.sign(x), False),
        (sp.exp(-(x**2) / a) * sp.exp(-(y**2) / a), True),
        (sp.Piecewise((1 / sp.sqrt(x**2 + y**2), 0.3 * x**2 + 0.3 * y**2 < a), (0, True)), True),
    ],
    ids=range(5),
)
def test_only_a_radial_kernel_passes_for_one(kernel, radial):
    assert is_radial(kernel, (x, y)) == radial


def test_the_formula_for_the_derivative_is_the_one_that_is_evaluated():
    J = ex.SymbolicFunctional(n * ex.convolve(ex.TopHat(0.3, 0.1), n**2).diff(x), n)
    backward = ex.convolve(ex.TopHat(0.3, -0.1), n).diff(x)
    assert J.euler_lagrange() == {n: ex.convolve(ex.TopHat(0.3, 0.1), n**2).diff(x) - 2 * n * backward}
    written = ex.SymbolicFunctional(J.euler_lagrange()[n], n)
    torch.testing.assert_close(written.integrand(sp.exp(x), UNIT), J.derivative(sp.exp(x), UNIT)[..., 0])


def test_a_width_is_a_parameter_that_survives_copies_and_sums():
    J = ex.SymbolicFunctional(n * ex.convolve(ex.Gaussian(a), n), n, params={a: 0.1})
    for twin in (copy.deepcopy(J), pickle.loads(pickle.dumps(J)), J + 0 * J, J):
        assert twin(sp.cos(2 * sp.pi * x), RING).item() == pytest.approx(math.exp(-0.02 * math.pi**2) / 2)
        twin.params[a] = 0.2
        assert twin(sp.cos(2 * sp.pi * x), RING).item() == pytest.approx(math.exp(-0.08 * math.pi**2) / 2)


def test_percus_in_a_slit():
    count = ex.SymbolicFunctional(n, n)
    state = ex.minimize(ex.problems.hard_rods() - 2 * count, ex.Interval(0.5, 9.5), start=0.5)
    assert state.value == pytest.approx(-14.63255268, abs=1e-5)
    assert count(state, ex.Interval(0.5, 9.5, 1000)).item() == pytest.approx(5.85120652, abs=1e-4)


def test_percus_own_form_is_the_same_on_a_ring():
    ring, density = ex.Interval(0, 5, 128, periodic=True), 0.5 + sp.sin(2 * sp.pi * x / 5) / 4
    ends, window = ex.convolve((ex.Shift(0.5) + ex.Shift(-0.5)) / 2, n), ex.convolve(ex.TopHat(1), n)
    percus = ex.SymbolicFunctional(n * (sp.log(n) - 1) - ends * sp.log(1 - window), n)
    torch.testing.assert_close(percus.derivative(density, ring), ex.problems.hard_rods().derivative(density, ring))


@pytest.mark.parametrize("source", [n, sp.sqrt(n**2)], ids=["tabulated", "by autograd"])
def test_minimum_and_flow_of_a_quadratic_functional(source):
    wave, rate = sp.cos(2 * sp.pi * x), 1 + math.exp(-0.02 * math.pi**2)
    J = ex.SymbolicFunctional((n**2 + n * ex.convolve(ex.Gaussian(0.1), source)) / 2 - (6 + wave) * n, n)
    shape = (2 * math.pi * RING.points).cos()
    torch.testing.assert_close(ex.minimize(J, RING, start=1)(RING), 3 + shape / rate)
    torch.testing.assert_close(
        ex.flow(J, RING, start=3, times=[1])(RING)[0], 3 + shape * (1 - math.exp(-rate)) / rate, rtol=0, atol=1e-6
    )


def test_what_is_kept_for_a_domain_goes_with_it():
    domains = [
        ex.Interval(0, 1, 20, rule="uniform"),
        ex.Quadrature(np.random.default_rng(0).uniform(size=20), [0.05] * 20),
    ]
    J, references = ex.SymbolicFunctional(n * ex.convolve(ex.Gaussian(0.3), n), n), list(map(weakref.ref, domains))
    while domains:
        J.derivative(ex.Sampled(torch.ones(20), domains[-1]), domains.pop())
    gc.collect()
    assert not any(reference() for reference in references)


def use(kernel, domain=UNIT):
    return ex.SymbolicFunctional(n * ex.convolve(kernel, n), n)(1, domain)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ex.Gaussian(-1), "positive"),
        (lambda: ex.Gaussian("print(1)"), "takes numbers"),
        (lambda: ex.convolve(n, ex.Gaussian(1)), "comes first"),
        (lambda: ex.convolve(ex.Gaussian(1), ex.convolve(ex.Gaussian(1), n)), "another"),
        (lambda: ex.SymbolicFunctional(ex.Gaussian(1) * n, n), "stands alone"),
        (lambda: ex.SymbolicFunctional(ex.convolve(ex.Gaussian(1), n.diff(x)), n), "Differentiate the convolution"),
        (lambda: use(ex.Gaussian(a)), "Unknown symbol a"),
        (lambda: use(ex.Gaussian(1 + x**2)), "numbers or parameters"),
        (lambda: use(ex.Shift(1, 2)), "an offset for each"),
        (lambda: use(1 / abs(x)), "too singular"),
        (lambda: use(1 / (x - 0.3) ** 2), "not finite away"),
        (lambda: use(sp.sqrt(1 - 4 * x**2)), "not finite away"),
        (lambda: ex.Gaussian((0.1, 0.2)), "unequal widths"),
        (lambda: ex.SymbolicFunctional(ex.convolve(ex.TopHat(a), n), n, params={a: -1}), "must be positive"),
        (lambda: use(ex.Gaussian(0.02), ex.Quadrature(np.linspace(0, 1, 17), [1 / 16] * 17)), "narrower"),
        (lambda: use(1 / sp.sqrt(1 + x**2), RING), "too slowly"),
        (lambda: use(ex.FourierSymbol(1 / (1 + k**2), k)), "periodic"),
        (lambda: use(ex.FourierSymbol(k, k), RING), "complex"),
        (lambda: use(ex.Shift(0.1), ex.Quadrature([0, 1], [1, 1])), "plain sum"),
        (lambda: use(ex.Gaussian(0.01), ex.Quadrature([0, 1], [1, 1])), "narrower"),
        (lambda: use(ex.Gaussian(0.1), ex.Grid(np.linspace(0, 1, 5000) ** 2)), "uneven points"),
        (lambda: ex.learned_kernel(1, 10**9), "terms"),
        (lambda: ex.Physics(ex.problems.hard_rods(), UNIT, given={"s": ex.Polynomials(2)}), "local"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ex.ExtremalError, match=message):
        call()


@pytest.mark.parametrize("periodic", [True, False])
def test_a_tabulated_learned_kernel_is_the_kernel_with_its_numbers(periodic):
    kernel, domain = ex.learned_kernel(0.3, 3, lopsided=True), ex.Interval(0, 1, 53, rule="uniform", periodic=periodic)
    u = sp.Function("u")(x)
    J = ex.SymbolicFunctional(sp.exp(ex.convolve(kernel, u).diff(x) / 9) * u, u)
    K, f = ex.SymbolicFunctional(J.expression.xreplace(dict(J.params)), u), sp.sin(2 * sp.pi * x)
    torch.testing.assert_close(J.derivative(f, domain), K.derivative(f, domain), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("shape", [(6, 8), (7, 5)])
def test_convolutions_as_maps_give_what_autograd_does(shape):
    words = "u_x^2 + sin(v*convolve(TopHat(0.4, 0.1, 0.2), u)) + u_y*diff(convolve(Gaussian(0.1), v), x)^2"
    J, cell = ex.SymbolicFunctional.from_text(words, "u, v", coordinates="x, y"), ex.Box([(0, 1)] * 2, periodic=True)
    space = spectral_space(cell, J.orders, Ladder([shape]))
    fast, plain = (kind(J, space, space.domain, {}) for kind in (terms.term, terms.Term))
    point, direction = torch.randn(2, space.size, dtype=torch.float64)
    ours, theirs = fast.expand(point, True), plain.expand(point, True)
    assert isinstance(fast, terms.PeriodicTerm)
    torch.testing.assert_close(ours.gradient, theirs.gradient)
    torch.testing.assert_close(ours.hessian(direction), theirs.hessian(direction))
