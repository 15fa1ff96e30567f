import json
from contextlib import suppress
from pathlib import Path

import pytest
import sympy as sp
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

import extremal as ex
from extremal.symbolic.text.names import FUNCTIONS

x, y, k = sp.symbols("x y k")
u, s = sp.Function("u")(x), sp.Function("s")(x)
w = sp.Function("w")(x, y)
p = u.diff(x)
NAMES = [u, s, k]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sqrt(1 + u'^2)", sp.sqrt(1 + p**2)),
        ("u''**2/2 - s*u", u.diff(x, 2) ** 2 / 2 - s * u),
        ("-u^2 + 2^-k + 2^3^2", -(u**2) + 2**-k + 512),
        ("1/3*u_xx + 1.5e-3*u(x) + .5*u'(x)", u.diff(x, 2) / 3 + 0.0015 * u + 0.5 * p),
        ("(s*u)' + diff(u, x, 3)", sp.Derivative(s * u, x) + u.diff(x, 3)),
        ("\ufeff u\u2032\u00b2 \u2212 k\u00b7u\r\n + pi", p**2 - k * u + sp.pi),
        ("10\u00b2\u00b3*u\u207b\u00b9", 10**23 / u),
        ("abs(u) + max(u, 0) + ln(k)", sp.Abs(u) + sp.Max(u, 0) + sp.log(k)),
        (
            "Piecewise((u, 0 < x <= 1 or not u >= 0), (0, True))",
            sp.Piecewise((u, (x > 0) & (x <= 1) | (u < 0)), (0, True)),
        ),
    ],
)
def test_reads(text, expected):
    assert ex.parse(text, NAMES) == expected


def test_names_mean_what_is_declared():
    params = dict.fromkeys(["E", "I", "gamma", "lambda", "pi", "u_x"], 2)
    J = ex.SymbolicFunctional.from_text("E*I*gamma*lambda*pi*u_x*N(x)*S*u'", given="N, S", params=params)
    assert J(x, ex.Interval(0, 1), {"N": 3, "S": 5}).item() == pytest.approx(2**6 * 15)
    assert ex.parse("math.pi*math.gamma(gamma)", J.params) == sp.pi * sp.gamma(sp.Symbol("gamma"))


def test_subscripts():
    assert ex.parse("w_xy + w_yx + w_xxy", [w]) == 2 * w.diff(x, y) + w.diff(x, x, y)
    xx = sp.Symbol("xx")
    v = sp.Function("v")(x, xx)
    with pytest.raises(ex.ExtremalError, match="could be"):
        ex.parse("v_xx", [v])
    assert ex.to_text(v.diff(xx)) == "diff(v, xx)"


@pytest.mark.parametrize(
    "case",
    json.loads((Path(__file__).parents[1] / "functionals/functionals.json").read_text()),
    ids=lambda c: c["name"],
)
def test_textbook_functionals_round_trip(case):
    expression = sp.sympify(case["integrand"], {name: sp.Symbol(name) for name in case["params"]})
    options = {"coordinates": case["coords"], "given": case["given"], "params": case["params"]}
    J = ex.SymbolicFunctional.from_text(ex.to_text(expression), case["fields"], **options)
    assert J.expression.doit() == expression.doit()


KERNELS = {
    "Gaussian": "Gaussian(w)",
    "TopHat": "TopHat(1, -w)",
    "Shift": "(Shift(1/2) + Shift(-1/2))/2",
    "FourierSymbol": "FourierSymbol(exp(I*k*w)/(1 + k^2), k)",
    "LegendreKernel": f"LegendreKernel(1, 10, {', '.join(['w'] * 20)})",
    "convolve": "exp(-abs(x))",
}


@pytest.mark.parametrize("kernel", KERNELS.values())
def test_convolutions_and_networks_round_trip(kernel):
    options = {"params": {"w": 0.25}, "networks": ["F"]}
    J = ex.SymbolicFunctional.from_text(f"u*F(convolve({kernel}, u^2)', u')", **options)
    assert not J.local
    assert ex.SymbolicFunctional.from_text(J.text, **options).expression == J.expression


@pytest.mark.parametrize("name", sorted(FUNCTIONS.keys() - {"diff", "Piecewise", "DiracDelta", *KERNELS}))
def test_every_function_builds_and_round_trips(name):
    two = "atan2 Max Min max min polygamma lowergamma uppergamma beta besselj bessely besseli besselk jn expint"
    J = ex.SymbolicFunctional.from_text(
        f"{name}({'3, ' * (name in two.split())}u)".replace("gamma(3,", "gamma(5/3,", name != "polygamma")
    )
    assert ex.parse(J.text, J.fields) == J.expression


ODD = [*sp.symbols("E I pi sqrt exp lambda and w_x inf"), sp.Symbol(r"\alpha"), sp.Symbol("a**b"), sp.Symbol("θ")]
ATOMS = st.sampled_from([x, y, w, w.diff(x), w.diff(y, x, x), sp.pi, sp.E, sp.EulerGamma, *ODD])
NUMBERS = st.fractions(-9, 9, max_denominator=9).map(sp.Rational) | st.integers(-9000, 9000).map(
    lambda n: sp.Float(n / 997)
)
OPERATIONS = [
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * b,
    lambda a, b: a / b,
    lambda a, b: a**b,
    lambda a, b: -a * b / 2,
    lambda a, b: sp.exp(a) / sp.sqrt(b),
    lambda a, b: sp.Max(sp.sin(a), sp.Heaviside(b)),
    lambda a, b: sp.Derivative(a * w + b, x),
    lambda a, b: sp.Piecewise((a, (w < x) & sp.Ne(y, 1) | (w > 2)), (b, True)),
]


@st.composite
def expressions(draw, depth=3):
    if not depth or not draw(st.integers(0, 4)):
        return draw(ATOMS | NUMBERS)
    operands = draw(expressions(depth - 1)), draw(expressions(depth - 1))
    with suppress(ValueError, TypeError, ZeroDivisionError):
        result = draw(st.sampled_from(OPERATIONS))(*operands)
        if not result.has(sp.nan, sp.zoo, sp.I, sp.oo, -sp.oo):
            return result
    return operands[0]


@settings(max_examples=200)
@given(expressions())
@example(x + sp.Derivative(0, x))
def test_round_trip(expression):
    text = ex.to_text(expression, [w, *ODD])
    try:
        again = ex.parse(text, [w, *ODD])
    except ex.ExtremalError as error:
        assume(not any(limit in str(error) for limit in ("at most", "too large", "not a real number")))
        raise
    assert again == expression


WORDS = "u s k x u_x ' ( ) ( ) , + - * / ^ ** < == != and not True 0 1 9 0.5 999 1e300 pi inf ` . _ [ lambda math.pi"


@settings(max_examples=600)
@given(
    st.text(max_size=20)
    | st.lists(st.sampled_from([*WORDS.split(), *FUNCTIONS]), max_size=12).map(" ".join)
    | st.recursive(
        st.sampled_from(
            ["u", "x", "0", "-1", "9", "1/2", "0.5", "999", "1e300", "pi", "inf", "(u, u < 1)", "(1, True)"]
        ),
        lambda inner: (
            st.builds("({}){}({})".format, inner, st.sampled_from("+-*/^"), inner)
            | st.builds(
                "{}({})".format,
                st.sampled_from(sorted(FUNCTIONS)),
                st.lists(inner, min_size=1, max_size=3).map(",".join),
            )
        ),
        max_leaves=6,
    )
)
def test_fuzz(text):
    with suppress(ex.ExtremalError):
        assert isinstance(ex.parse(text, NAMES), sp.Expr)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os').getcwd()", "no meaning"),
        ("eval(u)", "Unknown function eval"),
        ("u.func", "no meaning"),
        ("E*u", "Unknown name E"),
        ("2u", r"2\*u"),
        ("", "Check the brackets"),
        ("k(1 + u)", "For a product"),
        ("(1 + u)(1 - u)", "operator is missing"),
        ("u(0)", "cannot be applied"),
        ("sqrt(0,5)", "one argument"),
        ("u < 1", "Piecewise"),
        ("diff(u, k)", "coordinates"),
        ("1/0", "undefined"),
        ("sqrt(-1)", "complex"),
        ("9^9^9", "exponent"),
        ("(2*u)^(9^9)", "exponent"),
        ("((9*u)^999)^999", "too large"),
        ("exp(9^9*log(9))", "exponent"),
        ("exp(exp(exp(9)))", "too large"),
        ("gamma(9^9)", "170"),
        ("1e999", "too large"),
        ("u" + "'" * 9, "order 8"),
        ("diff(u, x, 999999999)", "order 8"),
        ("diff(" + "sin(" * 9 + "u" + ")" * 9 + ", x, 8)", "too large"),
        pytest.param("sin(" * 50 + "u" + ")" * 50, "40 levels", id="deep"),
        pytest.param("-" * 9000 + "u", "nested", id="signs"),
        pytest.param("u+" * 10_000 + "u", "20,000", id="long"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(ex.ExtremalError, match=message):
        ex.parse(text, NAMES)


def test_a_long_sum_is_not_deep():
    assert ex.parse(" + ".join(f"u^{n}" for n in range(500)), NAMES) == sum(u**n for n in range(500))


@pytest.mark.parametrize("expression", [u.subs(x, 0), u.subs(x, 2 * x), p.subs(x, 1), sp.floor(u)], ids=str)
def test_what_cannot_be_read_back_is_not_written(expression):
    with pytest.raises(ex.ExtremalError, match="no text form"):
        ex.to_text(expression)


def test_a_delta_round_trips():
    derivative = ex.SymbolicFunctional(sp.Abs(p), u).euler_lagrange()[u]
    assert ex.parse(ex.to_text(derivative, u), u) == derivative
