import pickle

import mpmath
import pytest
import sympy as sp
import torch

from extremal import ExtremalError
from extremal.lowering import Lowered
from extremal.symbolic.real import to_real
from extremal.symbolic.text.names import SPECIAL

p, k = sp.symbols("p k")


def derivatives(expression, at, order=2, dtype=torch.float64):
    point = torch.tensor([at], dtype=dtype, requires_grad=True)
    values = Lowered([to_real(sp.sympify(expression))], [p])(point)
    for _ in range(order):
        values += torch.autograd.grad(values[-1] + 0 * point, point, create_graph=True)
    assert all(value.dtype == dtype and value.shape == (1,) for value in values)
    return [value.item() for value in values]


@pytest.mark.parametrize(
    "expression",
    [
        sp.acot(-p),
        sp.atan2(1, p),
        sp.atan2(p, -2),
        sp.sqrt(2) * p + sp.pi**2 * p**2 - sp.sin(sp.sqrt(2)) / p,
        sp.exp(sp.Float(0.3)) * 2**p - p**p,
        -p - 1 / (p * sp.sin(p)),
        sp.Rational(1, 3),
    ],
    ids=str,
)
def test_values_and_derivatives_match_mpmath(expression):
    exact = [float(expression.diff(p, order).subs(p, sp.Rational(3, 8))) for order in range(3)]
    assert derivatives(expression, 0.375) == pytest.approx(exact, rel=1e-13)


@pytest.mark.parametrize(
    ("expression", "at", "expected"),
    [
        (sp.Max(p, 0) ** 2, 0.3, [0.09, 0.6, 2]),
        (sp.Max(p, sp.Rational(1, 10), -p), 0.05, [0.1, 0, 0]),
        (sp.Min(p**2, 1), 0.5, [0.25, 1, 2]),
        (sp.Heaviside(p) * p, 2.0, [2, 1, 0]),
        (sp.Heaviside(p), 0.0, [0.5, 0, 0]),
        (sp.Heaviside(p, 1), 0.0, [1, 0, 0]),
        (sp.sinc(p), 0.0, [1, 0, -1 / 3]),
        (sp.Abs(p) ** 2, 0.0, [0, 0, 2]),
        (sp.sign(p) * p**2, -3.0, [-9, 6, -2]),
        (sp.Piecewise((sp.Rational(1, 10), p < 0), (sp.Rational(3, 10), True)) * p, 1.0, [0.3, 0.3, 0]),
        (sp.Piecewise((sp.sin(p) / p, sp.Ne(p, 0)), (1, True)), 0.0, [1, 0, 0]),
        (sp.Piecewise((sp.sqrt(p), (p > 0) & (p < 9)), (p**2, (p < 0) | (p > 9)), (0, True)), -2.0, [4, -4, 2]),
        (sp.Piecewise((p, sp.Piecewise((p, p > 0), (-p, True)) < 1), (p**3, True)), -2.0, [-8, 12, -12]),
    ],
    ids=str,
)
def test_kinks_and_branches(expression, at, expected):
    assert derivatives(expression, at) == pytest.approx(expected, rel=1e-15, abs=0)
    assert derivatives(expression, at, dtype=torch.float32) == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize("expression", [sp.Piecewise((1, p > 0)), sp.Heaviside(sp.log(p))])
def test_undefined_stays_nan(expression):
    assert torch.tensor(derivatives(expression, -1.0, order=0)).isnan().all()


@pytest.mark.parametrize("exponent", [sp.Rational(n, 2) for n in range(-19, 20) if n] + [2.0, -1.5])
def test_whole_and_half_powers(exponent):
    exact = [float((p**exponent).diff(p, order).subs(p, 1.7)) for order in range(3)]
    assert derivatives(p**exponent, 1.7) == pytest.approx(exact, rel=1e-14, abs=1e-15)
    assert float(Lowered([p**exponent], [p])(torch.tensor(1.7, dtype=torch.float64))[0]) == pytest.approx(
        exact[0], 1e-14
    )
    if exponent > 1:
        assert derivatives(p**exponent, 0.0, order=1) == [0, 0]
        zero = torch.zeros(1, dtype=torch.float64)
        assert torch.func.jvp(Lowered([p**exponent], [p]), (zero,), (zero + 1,))[1] == [0]


def test_any_name_works():
    symbols = [sp.Symbol(name) for name in ("e", "pi", "pow", "sin", "lambda", "x0", "argument0", "a b; 1/0")]
    function = Lowered([sp.pi * sp.sin(sum(symbols)) + sp.E], symbols)
    assert function(*torch.ones(8, 1).double())[0].item() == pytest.approx(float(sp.pi * sp.sin(8) + sp.E), rel=1e-15)


def test_pickles():
    function = pickle.loads(
        pickle.dumps(Lowered([to_real(sp.Max(p, k) * sp.Piecewise((p, p > 0), (1, True)))], [p, k]))
    )
    assert function(torch.tensor(2.0), torch.tensor(3.0))[0] == 6


@pytest.mark.parametrize(
    ("expression", "name"),
    [(sp.floor(p), r"floor\(p\)"), (sp.besselj(p, 1), "last argument"), (p * (-1) ** sp.Rational(1, 3), "not a real")],
)
def test_unsupported_is_named(expression, name):
    with pytest.raises(ExtremalError, match=name):
        Lowered([expression], [p])


@pytest.mark.parametrize(
    "expression",
    [
        *(f(p) for f in SPECIAL.values() if 1 in f.nargs),
        *(f(2, p) for f in SPECIAL.values() if f.nargs == sp.FiniteSet(2)),
        sp.gamma(-p) + sp.factorial(p) + sp.beta(p, 2 * p),
        sp.besselj(sp.Rational(1, 3), p) + sp.jn(2, p) + sp.sinc(-p),
        sp.lowergamma(sp.Rational(4, 3), p) + 3 * sp.uppergamma(sp.Rational(4, 3), p),
        sp.Piecewise((sp.besselk(1, p), p > 0), (1, True)),
    ],
    ids=str,
)
def test_special_functions_match_a_numerical_derivative(expression):
    def exact(at):
        return mpmath.mpf(expression.subs(p, sp.Float(at, 60)).evalf(60))

    with mpmath.workdps(60):
        expected = [float(mpmath.diff(exact, 0.375, order, h=mpmath.mpf(10) ** -12)) for order in range(4)]
    assert derivatives(expression, 0.375, order=3) == pytest.approx(expected, rel=1e-11)
