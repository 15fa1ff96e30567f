import pytest
import sympy as sp
import torch

import extremal as ex
from extremal.operators import FNO, BelNet, DeepONet

x, y = sp.symbols("x y")
u, v, s = (sp.Function(name)(x) for name in "uvs")
p, q = u.diff(x), u.diff(x, 2)
LINE, SENSORS, CUBICS = ex.Interval(0, 1, 40), torch.linspace(0, 1, 7), ex.Polynomials(4)
SOURCES = CUBICS.sample(LINE, 3, seed=9)


def miss(model, J, domain=LINE, sources=SOURCES, **options):
    """How far the operator's answers lie from those of `minimize`."""
    exact = torch.stack([each(domain) for each in ex.minimize(J, domain, given={"s": sources}, **options)])
    sensors = model.sensors.original if model.sensors else domain
    return float((model(sensors, sources(sensors), domain).detach() - exact).norm() / exact.norm())


@pytest.mark.parametrize(
    ("integrand", "boundary", "bound"),
    [
        (p**2 / 2 - s * u, {"all": 0}, 1e-8),
        (1e12 * p**2 / 2 - s * u, {0: 1e-12}, 1e-8),
        ((1 + x) * p**2 / 2 + u**2 - s * p, None, 1e-8),
        (q**2 / 2 - s * u, {0: {u: 0, p: 0}}, 1e-8),
        (p**2 / 2 + u**4 / 4 - 10 * s * u, {"all": 0}, 1e-3),
    ],
    ids=["Poisson", "units and a free end", "natural flux", "cantilever", "nonlinear"],
)
def test_a_functional_teaches_its_minimum(integrand, boundary, bound):
    J, model = ex.SymbolicFunctional(integrand, u, given=s), DeepONet(1, 1, 1, sensors=SENSORS, basis=36).double()
    ex.fit(model, ex.Physics(J, LINE, given={s: CUBICS}, boundary=boundary, n=500))
    assert miss(model, J, boundary=boundary) < bound


def test_a_system_with_initial_values_that_are_given():
    physics = ex.Physics(
        [sp.Eq(p, v), v.diff(x) - s.diff(x, 2)], LINE, given={s: CUBICS}, boundary={0: [s, s.diff(x)]}, n=50
    )
    ex.fit(model := BelNet(1, 1, 2), physics)
    expected = torch.cat([SOURCES(LINE), SOURCES(LINE, 1)], -1).float()
    torch.testing.assert_close(model(LINE, SOURCES(LINE), LINE), expected, rtol=0, atol=1e-4)
    assert ex.evaluate(model, physics).residual < 1e-4


def test_a_robin_condition_as_an_equation():
    model, J = DeepONet(1, 1, 1, sensors=SENSORS), ex.SymbolicFunctional(p**2 / 2 - s * u, u, given=s)
    ex.fit(model, ex.Physics(q + s, LINE, given={s: CUBICS}, boundary={0: 0, 1: sp.Eq(p, -2 * u)}, n=50))
    assert miss(model, J, boundary={0: 0}, boundary_energy={1: u**2}) < 2e-5


def test_a_channel_that_is_periodic_along_one_axis():
    w, source = sp.Function("w")(x, y), sp.Function("s")(x, y)
    J = ex.SymbolicFunctional((w.diff(x) ** 2 + w.diff(y) ** 2) / 2 - source * w, w, given=source)
    channel, a = ex.Box([(0, 2 * sp.pi), (0, 1)], (14, 12), periodic=(True, False)), sp.symbols("a:3")
    family = ex.RandomExpression(a[0] * sp.sin(x) * y + a[1] * sp.cos(2 * x) + a[2], dict.fromkeys(a, (-1, 1)))
    ex.fit(
        model := DeepONet(2, 1, 1, sensors=channel),
        ex.Physics(J, channel, given={"s": family}, boundary={"all": 0}, n=30),
    )
    assert miss(model, J, channel, family.sample(channel, 2, seed=9), boundary={"all": 0}) < 1e-3


def test_an_fno_learns_from_a_functional_of_any_pointwise_kind():
    class Screened(ex.PointwiseFunctional):
        def density(self, x, u, slope, s):
            return slope**2 / 20 + u**2 / 2 - s * u

    signature, ring = ex.Signature(given="s"), ex.Interval(0, 2 * sp.pi, 24, periodic=True)
    J, model = Screened(signature, signature.features()), FNO(1, 1, 1, modes=4, width=8, depth=1)
    ex.fit(model, ex.Physics(J, ring, given={s: ex.Fourier(4)}, n=200), method=ex.Adam(2e-2), steps=300)
    assert miss(model, J, ring, ex.Fourier(4).sample(ring, 3, seed=9)) < 0.02


@pytest.mark.parametrize(
    ("problem", "options", "message"),
    [
        (q + s, {"given": {s: 1}}, "needs a given function"),
        (q + s, {"boundary": {0: 0}}, "order 2 needs"),
        (p**2 / 2 - s * u, {}, "nothing to learn"),
        (q + 1, {}, "given holds 's'"),
        (q + s, {"boundary": {0.5: 0}}, "not on the boundary"),
        ([q + s, s - 1], {}, "holds no field"),
        (sp.log(u) + s, {}, "not finite"),
        ([q + s, v - u], {}, "out_channels"),
        (ex.NIF(ex.Signature(given="s")), {"boundary": None}, "natural conditions"),
        ("u'' + s", {}, "text"),
    ],
)
def test_bad_input(problem, options, message):
    with pytest.raises(ex.ExtremalError, match=message):
        ex.fit(
            BelNet(1, 1, 1),
            ex.Physics(problem, LINE, **{"given": {s: CUBICS}, "n": 9, "boundary": {"all": 0}} | options),
        )


@pytest.mark.parametrize("modulus", [1e-9, 2e11])
def test_fields_in_different_units(modulus):
    physics = ex.Physics([v - modulus * p, v.diff(x) + s], LINE, given={s: CUBICS}, boundary={"all": {u: 0}}, n=50)
    ex.fit(model := DeepONet(1, 1, 2, sensors=SENSORS, basis=30), physics)
    assert model(SENSORS, torch.ones(1, 7), [0.25]).flatten().tolist() == pytest.approx(
        [3 / 32 / modulus, 0.25], rel=1e-4, abs=0
    )


def test_heat_from_its_initial_value():
    w, box = sp.Function("w")(x, y), ex.Box([(0, 2 * sp.pi), (0, 1)], (24, 16), periodic=(True, False))
    physics = ex.Physics(w.diff(y) - w.diff(x, 2) / 4, box, given={s: ex.Fourier(3)}, boundary={sp.Eq(y, 0): s}, n=40)
    ex.fit(model := BelNet(1, 1, 1, out_dim=2, basis=120), physics)
    ring = ex.Interval(0, 2 * sp.pi, 31, periodic=True)
    assert model(ring, (2 * ring.points).cos()[None] / 4, [[0, 1]]).item() == pytest.approx(0.25 / torch.e, rel=3e-3)
