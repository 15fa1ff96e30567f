import pytest
import sympy as sp
import torch

import extremal as ex
from extremal.operators import FNO, GNO, BelNet, DeepONet
from extremal.testing import check_functional

x = sp.Symbol("x")
u, s = sp.Function("u")(x), sp.Function("s")(x)
LINE, SIGNATURE = ex.Interval(0, 1, 20), ex.Signature("x", ["u", "v"], "s")


@pytest.mark.parametrize(
    "build",
    [
        lambda: FNO(1, 3, 1, modes=4, width=4, depth=2),
        lambda: GNO(1, 3, 1, width=4, depth=2),
        lambda: BelNet(1, 3, 1, projection=6, hidden=(8,), basis=6),
        lambda: DeepONet(1, 3, 1, sensors=LINE, hidden=(8,), basis=6),
    ],
)
def test_the_derivative_is_a_gateaux_difference(build):
    check_functional(ex.OperatorFunctional(build(), SIGNATURE), LINE, max_examples=5)


def test_the_checks_notice_a_derivative_without_its_weights(monkeypatch):
    right = ex.OperatorFunctional.derivative
    monkeypatch.setattr(ex.OperatorFunctional, "derivative", lambda J, *rest: right(J, *rest) * LINE.weights[:, None])
    with pytest.raises(AssertionError, match="Gateaux"):
        check_functional(ex.OperatorFunctional(FNO(1, 3, 1, width=4), SIGNATURE), LINE, max_examples=5)


def test_it_learns_from_the_derivative_and_is_minimised():
    J, family = ex.SymbolicFunctional(u.diff(x) ** 2 / 2 + u**2 / 2 - s * u, u, given=s), ex.Fourier(2)
    ring = ex.Interval(0, 2 * sp.pi, 12, periodic=True)
    train, test = ex.generate(J, family, ring, given={s: family}, n=300, seed=0).split(0.9)
    model = ex.OperatorFunctional(FNO(1, 2, 1, modes=2, width=12, depth=2, positions=False), train.signature)
    ex.fit(model, train, method=ex.Adam(2e-2, batch=32 * 12), steps=400)
    assert ex.evaluate(model, test).derivative < 0.05
    best = ex.minimize(model, ring, given={s: sp.sin(x) / 3})
    torch.testing.assert_close(best(ring), ring.points.sin() / 6, rtol=0, atol=0.02)


def test_bad_input():
    with pytest.raises(ex.ExtremalError, match=r"\(1, 3, 1\)"):
        ex.OperatorFunctional(FNO(1, 1, 1), SIGNATURE)
    model = ex.OperatorFunctional(DeepONet(1, 1, 1, sensors=LINE), ex.Signature())
    for domain in (ex.Interval(0, 1, 9), ex.Quadrature(LINE.points, LINE.weights - 0.03)):
        with pytest.raises(ex.ExtremalError, match="positive weights"):
            model.derivative(x, domain)
