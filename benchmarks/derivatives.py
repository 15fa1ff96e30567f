"""How right and how quick symbolic functionals are: textbook cases, libxc, PBE's first labels, and many labels.

It needs PySCF: uv pip install ".[pyscf]"
"""

import json
import time
from pathlib import Path

import numpy as np
import sympy as sp
import torch
from pyscf.dft import libxc
from setups import INTEGRANDS, u, x
from sympy.calculus.euler import euler_equations
from sympy.core.cache import clear_cache

import extremal as ex

KINKS = {"p_laplacian_abs_1d": 0.5, "step_load": 0.5, "huber_gradient": 0.7}
LIBXC = {"lda_exchange": "LDA_X,", "lda_correlation": ",LDA_C_PW_MOD", "b88": "B88,", "pbe": "PBE,PBE"}


def timed(function):
    clear_cache()
    started = time.perf_counter()
    result = function()
    return time.perf_counter() - started, result


def first_labels():
    """The baseline gets the formula without its floor, which is shorter, and stops before evaluating anything."""
    ex.generate(ex.problems.area(3), ex.Chebyshev(2), ex.Box([(0, 1)] * 3, 2), n=1, seed=0)  # imports
    bare = ex.problems.pbe(floor=0)
    (n,) = bare.fields
    expression = bare.expression.xreplace({sp.sqrt(n**2): n}).replace(
        lambda e: e.is_Pow and e.base == n**2, lambda e: n ** (2 * e.exp)
    )

    def plain():
        derivative = euler_equations(expression, n, n.args)[0].lhs
        jets = {term: sp.Dummy() for term in (*derivative.atoms(sp.Derivative), n)}
        return sp.lambdify(list(jets.values()), [expression.xreplace(jets), derivative.xreplace(jets)], cse=True)

    box, family = ex.Box([(0, 1)] * 3, n=8), ex.Chebyshev(4).positive()

    def labels():
        return ex.generate(ex.problems.pbe(), family, box, n=10, seed=0)

    value, _ = timed(lambda: ex.problems.pbe()(1 + x, box))
    first, second, theirs = (timed(function)[0] for function in (labels, labels, plain))
    print(f"PBE: a value in {value:.2f} s; then first labels in {first:.2f} s, and from a new object in {second:.2f} s")
    print(f"  plain euler_equations and lambdify: {theirs:.2f} s; ours in all is {(value + first) / theirs:.2f} of it")


def many_labels(count=1000):
    domain, integrand = ex.Interval(0, 1), INTEGRANDS["nonlinear"]
    ours, data = timed(
        lambda: ex.generate(ex.SymbolicFunctional(integrand, u), ex.Polynomials(20), domain, n=count, seed=0)
    )

    def each():
        derivative = euler_equations(integrand, u, x)[0].lhs
        for row in data.f.coefficients[:, 0].tolist():
            f = sum(c * x**power for power, c in enumerate(row))
            jets = {u.diff(x, order): f.diff(x, order) for order in range(3)}
            yield sp.lambdify(x, [integrand.xreplace(jets), derivative.xreplace(jets)])(domain.points.numpy())[1]

    theirs, labels = timed(lambda: np.stack(list(each())))
    np.testing.assert_allclose(data.derivative, labels, rtol=1e-8, atol=1e-10)
    print(f"{count} functions: {ours:.3f} s, against {theirs:.1f} s one by one: {theirs / ours:.0f} times faster")


def textbook():
    cases, errors = json.loads((Path(__file__).parents[1] / "tests/functionals/functionals.json").read_text()), []
    for case in cases:
        axes = sp.symbols(case["coords"])
        fields, given = ([sp.Function(name)(*axes) for name in case[role]] for role in ("fields", "given"))
        integrand = sp.sympify(case["integrand"], {name: sp.Symbol(name) for name in case["params"]})
        J = ex.SymbolicFunctional(integrand, fields, given=given, params=case["params"])
        probe = {name: ex.parse(text, axes) for name, text in case["probe"].items()}
        f, points = [probe.pop(name) for name in case["fields"]], ex.Quadrature(case["points"], [1] * 3)
        (a, b), kink = case["domain"][0], KINKS.get(case["name"])
        parts = [[(a, kink)], [(kink, b)]] if kink else [case["domain"]]
        results = [J.derivative(f, points, probe, method=method)[0].T for method in ("symbolic", "autograd")]
        results.append(sum(J(f, ex.Box(part), probe) for part in parts))
        exact = [np.array(case[key]) for key in ("fd_values", "fd_values", "integral")]
        errors.append([abs(r.numpy() - e).max() / max(1, abs(e).max()) for r, e in zip(results, exact, strict=True)])
    print(
        "{} textbook cases, worst error: symbolic FD {:.0e}, autograd FD {:.0e}, value {:.0e}".format(
            len(cases), *np.max(errors, 0)
        )
    )


def against_libxc():
    """At the origin n = 10**a, with a gradient b*n**(4/3) and a second derivative c*n**(5/3) along x."""
    a, b, c = sp.symbols("a b c")
    density = 10**a + b * 10 ** (4 * a / 3) * x + c * 10 ** (5 * a / 3) * x**2 / 2
    origin = ex.Quadrature([[0, 0, 0]], [1])
    f = ex.RandomExpression(density, {a: (-8, 3), b: (0, 30), c: (-10, 10)}).sample(origin, 5000, seed=0)
    n, slope, bend = (f(origin, (order, 0, 0)).flatten().numpy() for order in range(3))
    for name, code in LIBXC.items():
        J, gga = getattr(ex.problems, name)(), "LDA" not in code
        energy, first, second, _ = libxc.eval_xc(code, np.stack([n, slope, 0 * n, 0 * n]) if gga else n, deriv=2)
        terms = [first[0]]
        if gga:
            terms += [-2 * first[1] * bend, -2 * second[1] * slope**2, -4 * second[2] * slope**2 * bend]
        error = abs(J.integrand(f, origin).flatten().numpy() / (n * energy) - 1).max()
        routes = [J.derivative(f, origin, method=method).flatten().numpy() for method in ("symbolic", "autograd")]
        worst = (abs(np.array(routes) - sum(terms)) / sum(map(abs, terms))).max()
        finite = all(torch.isfinite(result).all() for result in (J(0, origin), J.derivative(0, origin)))
        print(f"{name}: worst relative error of the energy {error:.0e}, of the FD {worst:.0e}; finite at 0: {finite}")


for measure in (first_labels, many_labels, textbook, against_libxc):
    measure()
