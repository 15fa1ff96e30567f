import subprocess
import sys

import pytest
import sympy as sp

from extremal import ExtremalError
from extremal.symbolic.lagrangian import Lagrangian

x, y, t, k = sp.symbols("x y t k")
u, v, s = (sp.Function(name)(x) for name in "uvs")
n = sp.Function("n", positive=True)(x)
w = sp.Function("w")(x, t)
p, q = u.diff(x), u.diff(x, 2)


@pytest.mark.parametrize(
    ("integrand", "field", "expected"),
    [
        (u, u, 1),
        (x * p, u, -1),
        (u * p, u, 0),
        (3, u, 0),
        (
            -3 * (3 / sp.pi) ** sp.Rational(1, 3) * n ** sp.Rational(4, 3) / 4,
            n,
            -((3 * n / sp.pi) ** sp.Rational(1, 3)),
        ),
        (sp.Derivative(w, x, t) ** 2 / 2, w, w.diff(x, 2, t, 2)),
        (sp.Derivative(w, t, x) ** 2 / 2, w, w.diff(x, 2, t, 2)),
        (sp.Derivative(sp.sqrt(n), x) ** 2 / 2, n, n.diff(x) ** 2 / (8 * n**2) - n.diff(x, 2) / (4 * n)),
        (sp.Abs(sp.exp(u)), u, sp.exp(u)),
        (u**k, u, k * u ** (k - 1)),
    ],
)
def test_derivative_where_plain_sympy_fails(integrand, field, expected):
    derivative = Lagrangian(integrand, field, params=[k]).euler_lagrange()
    assert list(derivative) == [field]
    assert sp.simplify(derivative[field] - expected) == 0


def test_given_function_times_an_unexpanded_derivative():
    derivative = Lagrangian(s * sp.Derivative(u**2, x), u, s).euler_lagrange()[u]
    assert sp.expand(derivative) == -2 * u * s.diff(x)


def test_each_derivative_lands_on_its_own_field():
    z = sp.Function("z")(x)
    derivatives = Lagrangian(u + v * v.diff(x) + z.diff(x) ** 2 / 2, [u, v, z]).euler_lagrange()
    assert derivatives == {u: 1, v: 0, z: -z.diff(x, 2)}


def test_abs_is_differentiated_as_real():
    derivative = Lagrangian(sp.Abs(p) ** 3 / 3, u).euler_lagrange()[u]
    assert not derivative.has(sp.re, sp.im, sp.Subs, sp.DiracDelta)
    for slope in (-3, 2):
        assert derivative.xreplace({q: 5, p: slope}) == -2 * abs(slope) * 5


@pytest.mark.parametrize(
    ("integrand", "delta"),
    [
        (sp.Heaviside(x - 1) * p, -sp.DiracDelta(x - 1)),
        (sp.Piecewise((0, x < 1), (p, True)), -sp.DiracDelta(x - 1)),
        (sp.Piecewise((0, 2 - 2 * x > 0), (p, True)), -sp.DiracDelta(x - 1)),
        (sp.Abs(p), -2 * q * sp.DiracDelta(p)),
        (sp.Max(p, 0), -q * sp.DiracDelta(p)),
        (sp.Heaviside(u), sp.DiracDelta(u)),
        (sp.Heaviside(x) * q, sp.DiracDelta(x, 1)),
    ],
)
def test_a_real_delta_is_kept(integrand, delta):
    assert Lagrangian(integrand, u).euler_lagrange()[u] == delta


@pytest.mark.parametrize(
    "integrand",
    [
        sp.Abs(u),
        sp.Abs(q) ** 3,
        sp.Max(p - 1, 0) ** 2,
        sp.Min(u, s) * x,
        sp.Heaviside(x - 1) * u,
        sp.Abs(x) * p**2,
        sp.Piecewise((p**2 / 2, sp.Abs(p) < 2), (2 * sp.Abs(p) - 2, True)),
        sp.Piecewise((sp.sin(p) / p, sp.Ne(p, 0)), (1, True)),
    ],
)
def test_no_delta_where_there_is_none(integrand):
    assert not Lagrangian(integrand, u, s).euler_lagrange()[u].has(sp.DiracDelta)


def test_a_delta_can_depend_on_a_parameter():
    lagrangian = Lagrangian(sp.Abs(p) ** k, u, params=[k])
    assert [bool(lagrangian.deltas_at((power,))) for power in (1.0, 1.5, 2.0, 3.0)] == [True, False, False, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((k * u, u), r"Unknown symbol k.*params"),
        ((s * u, u), r"Unknown function s\(x\).*given"),
        ((sp.Symbol("x", real=True) * p, u), r"Symbol\('x'\).*real=True|real=True.*Symbol\('x'\)"),
        ((n * sp.Function("n")(x), n), r"positive=True"),
        ((u * u.subs(x, 0), u), r"u\(0\)"),
        ((u * w, [u, w]), r"different arguments"),
        ((u, [u, u]), r"declared twice"),
        ((u, u, u), r"declared twice"),
        ((u, u, (), [x]), r"declared twice"),
        ((u, sp.Function("u")), r"applied to their coordinates"),
        ((u, []), r"fields is empty"),
        (("__import__('os')", u), r"SymPy expression"),
        ((sp.Matrix([u, u]), u), r"scalar"),
        ((sp.Eq(u, 0), u), r"scalar"),
        ((sp.I * u, u), r"complex"),
        ((u * sp.Integral(u, (x, 0, 1)), u), r"Integral"),
        ((sp.Derivative(u, (x, k)), u, (), [k]), r"cannot work out"),
    ],
)
def test_bad_input_is_refused_by_name(arguments, message):
    with pytest.raises(ExtremalError, match=message):
        Lagrangian(*arguments)


def test_symbolic_work_does_not_import_torch():
    code = "import sys, extremal, extremal.symbolic.lagrangian; extremal.Signature; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "integrand",
    [
        sp.Abs(s * p),
        sp.Abs(x * p),
        sp.Max(u * p, 0),
        sp.Heaviside(u * s) * u**2,
        sp.Heaviside(u * s) * s**2,
        sp.sqrt(p**2),
    ],
)
def test_a_delta_on_any_sheet_of_the_surface_counts(integrand):
    assert any(fd.has(sp.DiracDelta) for fd in Lagrangian(integrand, [u, s]).euler_lagrange().values())
