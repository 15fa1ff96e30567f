"""Real integrands that are written with the imaginary unit, against their forms in real and imaginary parts."""

import pytest
import sympy as sp
import torch

import extremal as ex

x = sp.Symbol("x", real=True)


def build_cases(a, b):
    psi, da, db = a + sp.I * b, a.diff(x), b.diff(x)
    return {
        "modulus": (sp.Abs(psi), sp.sqrt(a**2 + b**2)),
        "gradient": (ex.grad(psi).norm() ** 2, da**2 + db**2),
        "covariant": (sp.Abs(psi.diff(x) - sp.I * x * psi) ** 2, (da + x * b) ** 2 + (db - x * a) ** 2),
        "conjugate": ((psi * sp.conjugate(psi)) ** 2 + sp.log(a), (a**2 + b**2) ** 2 + sp.log(a)),
        "current": (sp.im(sp.conjugate(psi) * psi.diff(x)), a * db - b * da),
        "polar": (sp.Abs((a * sp.exp(sp.I * b)).diff(x)) ** 2, da**2 + a**2 * db**2),
        "density_slope": ((sp.Abs(psi) ** 2).diff(x) ** 2, 4 * (a * da + b * db) ** 2),
        "phase": (sp.arg(psi) ** 2 + sp.Abs(psi**2), sp.atan2(b, a) ** 2 + a**2 + b**2),
        "ratio": (sp.Abs(psi / (1 + sp.I * a)) ** 2, (a**2 + b**2) / (1 + a**2)),
        "derivative_of_modulus": (ex.grad(sp.Abs(psi))[0] ** 2, (a * da + b * db) ** 2 / (a**2 + b**2)),
    }


@pytest.mark.parametrize("assumptions", [{}, {"real": True}], ids=str)
@pytest.mark.parametrize("name", build_cases(sp.Function("a")(x), sp.Function("b")(x)))
def test_real_form_has_the_same_integrand_and_derivative(name, assumptions, tmp_path):
    fields = [sp.Function(letter, **assumptions)(x) for letter in "ab"]
    actual, expected = (ex.SymbolicFunctional(integrand, fields) for integrand in build_cases(*fields)[name])
    arguments = [2 + sp.cos(3 * x), sp.sin(x) - x**2], ex.Interval(0, 1, 8)
    ex.save(actual, tmp_path / "model.safetensors")
    for J in (actual, ex.load(tmp_path / "model.safetensors")):
        torch.testing.assert_close(J.integrand(*arguments), expected.integrand(*arguments), rtol=1e-12, atol=1e-12)
        torch.testing.assert_close(J.derivative(*arguments), expected.derivative(*arguments), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("function", [sp.Id, sp.exp, sp.sqrt, sp.gamma, lambda z: z**2], ids=range(5))
def test_complex_integrand_is_refused(function):
    a, b = (sp.Function(letter)(x) for letter in "ab")
    with pytest.raises(ex.ExtremalError, match="is complex"):
        ex.SymbolicFunctional(function(a + sp.I * b), [a, b])
