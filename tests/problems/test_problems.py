import math

import pytest
import sympy as sp
import torch

import extremal as ex
from extremal import problems
from extremal.testing import check_functional

x, y, z = sp.symbols("x y z")
HALF = sp.S.Half
DENSITY = ["thomas_fermi", "von_weizsaecker", "lda_exchange", "lda_correlation", "b88", "pbe_exchange", "pbe"]


@pytest.mark.parametrize(
    ("J", "f", "given", "derivative"),
    [
        (problems.j0(), x, None, [1]),
        (problems.j1(), x, None, [-1]),
        (problems.j2(3), x, None, [3 * x**2]),
        (problems.dirichlet(3), x**2 * y + z**3, None, [-2 * y - 6 * z]),
        (problems.poisson(2), x**3 * y, {"s": y}, [-6 * x * y - y]),
        (problems.area(2), sp.log(sp.cos(y) / sp.cos(x)), None, [0]),
        (problems.beam(2), x**5, {"s": 1}, [240 * x - 1]),
        (problems.plate(2, 0.25), x**4 + x**2 * y**2, {"s": x}, [64 - x]),
        (problems.elasticity(2, lam=2, mu=3), [x**2 + y**2, x * y], None, [-(8 * 2 + 3 * 2 + 5), 0]),
        (problems.allen_cahn(1, 0.2), sp.tanh((x - HALF) * 5 / sp.sqrt(2)), None, [0]),
        (problems.kdv(), 2 / sp.cosh(x) ** 2, None, [-8 / sp.cosh(x) ** 2]),  # a soliton of speed 4
        (problems.total_variation(2), x**2 + y**2, None, [-1 / sp.sqrt(x**2 + y**2)]),
        (problems.von_weizsaecker(1), sp.exp(-(x**2)), None, [(1 - x**2) / 2]),  # an oscillator's ground state
    ],
    ids=lambda value: "" if not isinstance(value, ex.Functional) else value.text[:20],
)
def test_derivatives(J, f, given, derivative):
    box = ex.Box([(0.1, 1)] * J.signature.dim, n=3)
    torch.testing.assert_close(J.derivative(f, box, given), ex.Dataset(derivative, box).f(box), rtol=1e-10, atol=1e-10)


def test_brachistochrone():
    assert problems.brachistochrone(g=2, speed=3)(4 * x, ex.Interval(0, 1)).item() == pytest.approx(17**0.5 / 4)


def test_kinetic_energies_match_dftpy():
    q, cube = 2 * sp.pi / 8, ex.Box([(0, 8)] * 3, n=32, periodic=True)
    n = sp.exp(sp.cos(q * x) + sp.sin(q * y) * sp.cos(q * z) / 2) / 50
    assert problems.thomas_fermi()(n, cube).item() == pytest.approx(4.307420582364, abs=1e-11)
    assert problems.von_weizsaecker()(n, cube).item() == pytest.approx(0.588250729373, abs=1e-11)


@pytest.mark.parametrize("name", DENSITY)
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
def test_finite_down_to_zero(name, dtype):
    J = getattr(problems, name)().to(dtype)
    points = ex.Quadrature([[r, 0, 0] for r in (0, 1e-20, 1e-9, 1e-4, 1, 4, 6, 9, 30)], [1] * 9)
    for n in (x**2 * sp.exp(-(x**2)), sp.exp(-(x**2)), 0, 1):
        results = J.integrand(n, points), J.derivative(n, points), J.derivative(n, points, method="autograd")
        assert all(result.isfinite().all() for result in results)


@pytest.mark.parametrize("name", ["b88", "pbe"])
def test_properties(name):
    check_functional(getattr(problems, name)(), family=ex.Chebyshev(3).positive(), max_examples=3)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("lda_exchange", "LDA_X,"),
        ("lda_correlation", ",LDA_C_PW_MOD"),
        ("b88", "B88,"),
        ("pbe_exchange", "PBE,"),
        ("pbe", "PBE,PBE"),
    ],
)
def test_against_libxc(name, code):
    libxc = pytest.importorskip("pyscf.dft.libxc")
    J, origin = getattr(problems, name)(), ex.Quadrature([[0, 0, 0]], [1])
    a, b = sp.symbols("a b")
    for exponent in range(-8, 4):
        # At the origin n = 10**a, and its gradient is b times n**(4/3), along x. The Laplacian is zero.
        family = ex.RandomExpression(10**a + b * 10 ** (4 * a / 3) * x, {a: (exponent, exponent + 0.1), b: (0, 20)})
        f = family.sample(origin, 5, seed=0)
        n, slope = f(origin).flatten(), f(origin, (1, 0, 0)).flatten()
        gga = "LDA" not in code
        rho = torch.stack([n, slope, 0 * n, 0 * n]) if gga else n
        energy, first, second, _ = libxc.eval_xc(code, rho.numpy(), deriv=2)
        derivative = torch.tensor(first[0]) - (2 * torch.tensor(second[1]) * slope**2 if gga else 0)
        torch.testing.assert_close(J.integrand(f, origin).flatten(), n * torch.tensor(energy), rtol=1e-10, atol=0)
        torch.testing.assert_close(J.derivative(f, origin).flatten(), derivative, rtol=1e-10, atol=0)


def test_uniform_gas():
    cube = ex.Box([(0, 1)] * 3, n=1)
    for name in ("lda_exchange", "b88", "pbe_exchange"):
        assert getattr(problems, name)()(8, cube).item() == pytest.approx(-12 * (3 / math.pi) ** (1 / 3), rel=1e-13)
    assert problems.pbe_correlation()(8, cube).item() == pytest.approx(problems.lda_correlation()(8, cube).item())
