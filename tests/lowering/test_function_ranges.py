"""Every supported function against mpmath, at negative, tiny and huge arguments, by autograd and by SymPy."""

import math
import sys
from functools import partial

import mpmath
import pytest
import sympy as sp
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import extremal as ex
from extremal.lowering import Lowered
from extremal.symbolic.real import to_real
from extremal.symbolic.text.names import FUNCTIONS

p = sp.Symbol("p")


def compute_spherical_bessel(order, x):
    if not x:
        return mpmath.mpf(order == 0)
    return mpmath.sign(x) ** order * mpmath.sqrt(mpmath.pi / 2 / abs(x)) * mpmath.besselj(order + 0.5, abs(x))


def compute_lower_gamma(order, x):
    return mpmath.gammainc(order, 0, x) if x > order else x**order / order * mpmath.hyp1f1(order, order + 1, -x)


REFERENCES = {
    "lowergamma": compute_lower_gamma,
    "besseli": lambda order, x: mpmath.besseli(abs(order), x),
    "jn": compute_spherical_bessel,
    "acsch": lambda x: mpmath.asinh(1 / x),
    "sinc": mpmath.sinc,
    "expm1": mpmath.expm1,
    "log1p": mpmath.log1p,
    "airyaiprime": lambda x: mpmath.airyai(x, derivative=1),
    "airybiprime": lambda x: mpmath.airybi(x, derivative=1),
}
UNARY_NAMES = """
    sqrt exp log expm1 log1p sin cos tan cot sec csc asin acos atan acot asec acsc sinh cosh tanh coth sech csch asinh
    acosh atanh acoth asech acsch sinc erf erfc erfi erfinv gamma loggamma factorial airyai airybi airyaiprime
    airybiprime Ei Si Ci LambertW elliptic_k elliptic_e fresnels fresnelc
"""
ORDERS = {
    "polygamma": [0, 1, 4],
    "lowergamma": [0.25, 1, 3, 200],
    "uppergamma": [0.25, 1, 3, 200],
    "beta": [1.5, -0.5, 2, 200],
    "besselj": [0, 1, 0.25, -2],
    "bessely": [0, 1, 0.25],
    "besseli": [0, 1, 0.25, -2],
    "besselk": [0, 1, 0.25],
    "jn": [0, 1, 4],
    "expint": [1, 3, -2, 0.5],
    "atan2": [2, -2, 1e-200, 1e200],
}
CASES = [(name, None) for name in UNARY_NAMES.split()] + [(name, k) for name in ORDERS for k in ORDERS[name]]
MAGNITUDES = [
    1e-300,
    1e-170,
    1e-30,
    1e-9,
    1 - 1e-9,
    1 + 1e-9,
    2.5,
    3.0,
    26.7,
    180.5,
    400.5,
    710.2,
    1e4 + 0.25,
    1e9 + 0.25,
]
MAGNITUDES += [1.0, 20.0, 80.0, 700.0, 1e8, 1e17, 1e170, 1e300]
PHASE_SENSITIVE_NAMES = ("airyai", "airybi", "airyaiprime", "airybiprime", "fresnels", "fresnelc")
"""Their phase is a power of the argument, which is rounded. All others must be right at the argument itself."""
COMPLEX_BELOW_ZERO = {("expint", 1), ("expint", 3), ("expint", 0.5), ("uppergamma", 0.25), ("lowergamma", 0.25)}
COMPLEX_BELOW_ZERO |= {(name, 0.25) for name in ("besselj", "besseli")}
COMPLEX_BELOW_ZERO |= {(name, order) for name in ("bessely", "besselk") for order in ORDERS[name]}
"""These are not real, but mpmath may round their imaginary part away."""
MPMATH_RANGES = dict.fromkeys([*PHASE_SENSITIVE_NAMES, "erfc", "besselj", "bessely", "besseli"], (-1e60, 1e60))
MPMATH_RANGES |= {"polygamma": (-1000, math.inf), "beta": (-1e15, math.inf)}
"""Outside these ranges mpmath takes seconds, or every float is a pole. There a function must only not be NaN."""
magnitudes = st.floats(-300, 300).map(lambda exponent: 10**exponent) | st.floats(1e-3, 800) | st.floats(1e-3, 4)


def compute_reference(function, argument):
    """Return the value and two derivatives, with the noise of the first, or None outside the real domain."""
    with mpmath.workdps(70 + max(0, round(math.log10(abs(argument))))):
        x = mpmath.mpf(argument)
        step = min(abs(x), 1) * mpmath.mpf(10) ** -24
        try:
            samples = [function(x - step), function(x), function(x + step)]
        except (ValueError, ZeroDivisionError):  # a pole
            return None
        if any(mpmath.im(sample) != 0 for sample in samples):
            return None
        below, value, above = map(mpmath.re, samples)
        derivatives = [value, (above - below) / (2 * step), (above - 2 * value + below) / step**2]
        return [float(derivative) for derivative in derivatives], float(100 * mpmath.eps * abs(value) / step)


def test_every_function_of_the_text_form_has_a_case():
    kinks_and_aliases = "Abs sign Max Min Heaviside Piecewise re im conjugate DiracDelta ln abs max min diff convolve"
    kernels = "Gaussian TopHat Shift FourierSymbol LegendreKernel"
    assert FUNCTIONS.keys() - {name for name, _ in CASES} == {*kinks_and_aliases.split(), *kernels.split()}


@pytest.mark.parametrize(("name", "order"), CASES)
def test_function_matches_mpmath_wherever_it_is_finite(name, order):
    k = sp.Symbol("k")
    symbols = [p] if order is None else [k, p]
    expression = FUNCTIONS[name](*symbols)
    reference = REFERENCES.get(name) or sp.lambdify(symbols, expression, "mpmath")
    reference = reference if order is None else partial(reference, order)
    real_form = to_real(expression)
    lowered = Lowered([real_form, real_form.diff(p), real_form.diff(p).diff(p)], [p], [k])

    def check_argument(argument):
        if argument < 0 and (name, order) in COMPLEX_BELOW_ZERO:
            return
        x = torch.tensor([argument], dtype=torch.float64, requires_grad=True)
        value, symbolic_first, symbolic_second = lowered(x, torch.tensor(order or 0, dtype=torch.float64))
        minimum, maximum = MPMATH_RANGES.get(name, (-math.inf, math.inf))
        if not minimum < argument < maximum:
            assert not value.isnan() or (name in ("polygamma", "beta") and argument % 1 == 0), argument
            return
        result = compute_reference(reference, argument)
        if result is None or not math.isfinite(result[0][0]):
            return
        expected, noise = result
        (first,) = torch.autograd.grad(value, x, create_graph=True)
        (second,) = torch.autograd.grad(first, x)
        # A few roundings of the argument change each derivative by the next one times this.
        scale = abs(argument) if name in PHASE_SENSITIVE_NAMES else min(abs(argument), 1e3)
        perturbation = 16 * sys.float_info.epsilon * scale
        for index, actual in [(0, value), (1, first), (1, symbolic_first)]:
            if math.isfinite(expected[index]):
                tolerance = perturbation * min(abs(expected[index + 1]), 1e308) + (noise if index else 0) + 1e-300
                assert actual.item() == pytest.approx(expected[index], rel=1e-10, abs=tolerance), (argument, index)
        is_zero_of_beta = name == "beta" and (argument + order) % 1 == 0 and argument < 0  # a documented limit
        if not is_zero_of_beta and max(map(abs, expected)) < 1e150 and 1e-75 < abs(argument) < 1e75:
            assert second.isfinite(), argument
            assert symbolic_second.isfinite(), argument

    for magnitude in MAGNITUDES:
        check_argument(magnitude)
        check_argument(-magnitude)

    @settings(max_examples=12)
    @given(magnitudes, st.sampled_from([1, -1]))
    def check_random_argument(magnitude, sign):
        check_argument(sign * magnitude)

    check_random_argument()


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("text", ["jn({order}, -2)", "jn({order}, -2.0)"])
def test_constant_spherical_bessel_has_the_sign_of_its_parity(text, order):
    J = ex.SymbolicFunctional.from_text("u*" + text.format(order=order))
    expected = float(compute_spherical_bessel(order, mpmath.mpf(-2)))
    assert J(1, ex.Interval(0, 1)).item() == pytest.approx(expected, rel=1e-13)
    assert Lowered([to_real(p * sp.jn(order, -2))], [p])(torch.ones(1).double())[0].item() == pytest.approx(expected)


def test_incomplete_gamma_of_integer_order_keeps_its_digits_near_zero():
    J = ex.SymbolicFunctional.from_text("lowergamma(3, tanh(u))")
    assert (2 * J + J)(1e-9, ex.Interval(0, 1)).item() == pytest.approx(1e-27, rel=1e-8, abs=0)


@pytest.mark.parametrize(("name", "order"), [("jn", -1), ("polygamma", 0.5), ("expint", 1.5), ("lowergamma", -0.5)])
def test_unsupported_order_is_refused(name, order):
    with pytest.raises(ex.ExtremalError, match=f"order of {name} .* got {order}"):
        ex.SymbolicFunctional.from_text(f"{name}(k, u)", params={"k": order})(1, ex.Interval(0, 1))


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")
@pytest.mark.parametrize("expression", [sp.sinc(p), sp.beta(p, p**2), sp.besselj(1, p) * sp.tanh(p)], ids=str)
def test_forward_reverse_and_batched_derivatives_agree_with_sympy(expression):
    lowered = Lowered([to_real(expression)], [p])
    points = torch.tensor([0.5, 1.5], dtype=torch.float64)
    expected = points.new_tensor([float(expression.diff(p, 2).subs(p, point)) for point in points.tolist()])
    for outer in (torch.func.jacfwd, torch.func.jacrev):
        for inner in (torch.func.jacfwd, torch.func.jacrev):
            compute_second = outer(inner(lambda x: lowered(x)[0]))
            torch.testing.assert_close(torch.func.vmap(compute_second)(points), expected, rtol=1e-12, atol=0)
