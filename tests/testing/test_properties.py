"""The symbolic and the autograd functional derivative against each other, and both against the definition."""

import pytest
import sympy as sp
import torch
from hypothesis import Phase, event, given, settings
from hypothesis import strategies as st

import extremal as ex
from extremal.convolution import Convolver
from extremal.functionals import autograd
from extremal.symbolic import lagrangian
from extremal.testing import check_functional, check_gateaux, check_hessian, check_routes, examples, functionals

x = sp.Symbol("x")
u = sp.Function("u")(x)


@st.composite
def cases(draw, **limits):
    J = draw(functionals(**limits))
    return J, draw(examples(J))


class ByAutograd(ex.PointwiseFunctional):
    def __init__(self, J):
        super().__init__(J.signature, J.features)
        self.J = J

    def density(self, *values):
        return self.J.density(*values)


def test_both_routes_agree_with_each_other_and_with_gateaux():
    judged = []

    @given(cases())
    def run(case):
        J, example = case
        event(f"dim {J.signature.dim}, fields {len(J.fields)}, order {max(J.orders.values())}")
        assert check_routes(J, *example)
        judged.extend(check(K, *example) for K in (J, ByAutograd(J)) for check in (check_gateaux, check_hessian))

    run()
    assert sum(judged) > 0.9 * len(judged)


@pytest.mark.parametrize(("convolutions", "hybrid"), [(True, False), (False, True), (True, True)])
def test_nonlocal_and_hybrid_functionals(convolutions, hybrid):
    judged = []

    @settings(max_examples=12)
    @given(cases(max_dim=2, max_fields=2, max_order=1 if hybrid else 2, convolutions=convolutions, hybrid=hybrid))
    def run(case):
        J, example = case
        judged.extend(check(J, *example) for check in (check_routes, check_gateaux, check_hessian))

    run()
    assert sum(judged) > 0.9 * len(judged)


def test_the_properties_notice_a_missing_adjoint(monkeypatch):
    original = Convolver.__call__
    monkeypatch.setattr(Convolver, "__call__", lambda *args, adjoint=False, params: original(*args, params=params))

    @settings(phases=[Phase.generate], report_multiple_bugs=False)
    @given(cases(max_dim=1, max_order=1, convolutions=True))
    def run(case):
        check_gateaux(case[0], *case[1])

    with pytest.raises(AssertionError, match="Gateaux"):
        run()


@pytest.mark.parametrize(("domain", "order"), [(None, 1), (ex.Interval(0, 2), 0)], ids=["ring", "walls"])
def test_nonlocal_nif(domain, order):
    kernels = [ex.TopHat(0.4, 0.1), ex.learned_kernel(0.3, 2, lopsided=True)]
    check_functional(ex.NIF(ex.Signature(), order=order, kernels=kernels, hidden=(4,)), domain, max_examples=3)


@pytest.mark.parametrize(
    ("signature", "order"),
    [(ex.Signature("x", "u", "s"), 3), (ex.Signature(("x", "t"), ("u", "v"), "s"), 2), (ex.Signature(tuple("xyz")), 1)],
)
def test_nif(signature, order):
    check_functional(ex.NIF(signature, order=order, given_order=1, hidden=(5, 3), dtype=torch.float32), max_examples=4)


def without_in_autograd(unwanted):
    original = autograd._Variables.partials

    def partials(*args):
        return {feature: value for feature, value in original(*args).items() if not unwanted(feature)}

    return autograd._Variables, "partials", partials


def without_in_sympy(term):
    original = lagrangian.euler_operator
    return lagrangian, "euler_operator", lambda integrand, field: original(integrand, field) - term(integrand, field)


MUTANTS = {
    "autograd: explicit coordinate": without_in_autograd(lambda feature: feature.name == "x"),
    "autograd: given function": without_in_autograd(lambda feature: feature.name == "s"),
    "autograd: mixed partial": without_in_autograd(lambda feature: feature.orders == (1, 1)),
    "autograd: second field": without_in_autograd(lambda feature: feature.name == "v" and not feature.order),
    "symbolic: dI/du": without_in_sympy(lambda integrand, u: integrand.diff(u)),
    "symbolic: second order": without_in_sympy(lambda I, u: I.diff(u.diff(u.args[0], 2), (u.args[0], 2))),  # noqa: E741
}


@pytest.mark.parametrize("name", MUTANTS)
@pytest.mark.parametrize("check", [check_routes, check_gateaux])
def test_the_properties_notice_a_missing_term(name, check, monkeypatch):
    monkeypatch.setattr(*MUTANTS[name])

    @settings(max_examples=150, phases=[Phase.generate], report_multiple_bugs=False)
    @given(cases(max_dim=2, max_fields=2, max_order=2))
    def run(case):
        J, example = case
        check(ByAutograd(J) if check is check_gateaux and "autograd" in name else J, *example)

    with pytest.raises(AssertionError, match="differ" if check is check_routes else "Gateaux"):
        run()


class ByHand(ex.Functional):
    def __init__(self, slip=0.0, detach=False):
        super().__init__(ex.Signature())
        self.slip, self.detach = slip, detach

    def integrand(self, f, domain, given=None):
        f = ex.Dataset(f, domain).f
        return (f(domain, 1) ** 2 / 2 + f(domain) ** 4 / 4)[..., 0]

    def derivative(self, f, domain, given=None):
        f = ex.Dataset(f, domain).f
        return (1 + self.slip) * f(domain) ** 3 - (f(domain, 2).detach() if self.detach else f(domain, 2))


def test_one_line_checks_a_users_functional():
    check_functional(ByHand())
    with pytest.raises(AssertionError, match="Gateaux"):
        check_functional(ByHand(slip=1e-4))
    with pytest.raises(AssertionError, match="not finite"):
        check_functional(ByHand(slip=float("nan")))
    with pytest.raises(AssertionError, match="Hessian"):
        check_functional(ByHand(detach=True))


@pytest.mark.parametrize(
    "text", ["u*log(u) + sqrt(1 + u'^2)", "abs(u')^3 + max(u, 1)^2", "x*u'", "u*u'", "sqrt(u'^2 + 1e-16)", "u^2*u''^2"]
)
@pytest.mark.parametrize("domain", [None, ex.Interval(2, 50)], ids=["unit", "long"])
def test_right_functionals_pass(text, domain):
    check_functional(ex.SymbolicFunctional.from_text(text), domain, max_examples=8)


def test_it_never_passes_unjudged():
    J = ex.SymbolicFunctional(sp.log(u - 100), u)
    with pytest.raises(ex.ExtremalError, match="No example could be judged"):
        check_functional(J, max_examples=5)
    check_functional(J, family=ex.Chebyshev(4).shifted(110), max_examples=5)
