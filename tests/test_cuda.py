"""Everything on a GPU gives what it does on the CPU."""

import copy

import pytest
import sympy as sp
import torch

import extremal as ex

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

x, a = sp.symbols("x a")
u, s, F = sp.Function("u")(x), sp.Function("s")(x), sp.Function("F")
LINE, RING = ex.Interval(0, 1, 24, rule="uniform"), ex.Interval(0, 1, 24, periodic=True)
J = ex.SymbolicFunctional(sp.sqrt(1 + u.diff(x) ** 2) + u**2 - s * u, u, given=s)


def generate(**options):
    return ex.generate(J, ex.Chebyshev(4), LINE, given={s: ex.Sinusoids(2)}, n=20, seed=0, **options)


def both(model, data, **options):
    """The weights after a few steps on each device, and the second model."""
    twin = copy.deepcopy(model)
    for each, device in ((model, "cpu"), (twin, "cuda")):
        ex.fit(each, data, device=device, **options)
    assert twin.device.type == "cuda"
    torch.testing.assert_close(
        {k: v.cpu() for k, v in twin.state_dict().items()}, model.state_dict(), rtol=1e-5, atol=1e-6, equal_nan=True
    )
    assert ex.evaluate(twin, data).known == pytest.approx(ex.evaluate(model, data).known, rel=1e-3, abs=1e-6)
    return twin


def test_generate(tmp_path):
    for path in (None, tmp_path / "data.h5"):
        torch.testing.assert_close(generate(device="cuda", path=path).labels, generate().labels)


def partial_labels():
    data = generate()
    options = {
        "value": data.value,
        "derivative": data.derivative,
        "mask": torch.rand(20, 24) < 0.8,
        "up_to_constant": True,
    }
    return ex.Dataset(ex.Sampled(data.f(LINE), LINE), LINE, given=data.given, **options)


def values():
    return ex.Dataset((data := generate()).f, LINE, given=data.given, value=data.value)


MODELS = {
    "nif": lambda: ex.NIF(J.signature, hidden=(4,)),
    "nonlocal": lambda: J + ex.NIF(J.signature, hidden=(3,), symmetry="reflection", kernels=ex.learned_kernel(0.2, 2)),
    "hybrid": lambda: ex.SymbolicFunctional(
        F(u.diff(x)) + a * u**2 - s * u, u, given=s, params={a: 2}, trainable=a, networks={F: (3,)}
    ),
}


@pytest.mark.parametrize("method", ["gauss-newton", "adam", "lbfgs"])
@pytest.mark.parametrize("labels", [generate, partial_labels, values])
@pytest.mark.parametrize("name", MODELS)
def test_fit(name, labels, method):
    both(MODELS[name](), labels(), method=method, steps=2)


def test_resume_save_and_distill(tmp_path):
    model, data = MODELS["nif"](), generate()
    for steps in (10, 20):
        ex.fit(model, data, steps=steps, device="cuda", checkpoint=tmp_path / "state")
    ex.save(model, tmp_path / "model")
    torch.testing.assert_close(ex.load(tmp_path / "model")(x, LINE, {s: 1}), model(x, LINE, {s: 1}).cpu())
    assert ex.distill(model, data, limit=0.5).misfit == pytest.approx(ex.distill(model.cpu(), data, limit=0.5).misfit)


@pytest.mark.parametrize("domain", [LINE, RING], ids=["line", "ring"])
@pytest.mark.parametrize(
    "extra", [0, u * ex.convolve(ex.Gaussian(0.1), u), u * ex.convolve(ex.Gaussian(0.1), u**3)], ids=range(3)
)
def test_minimize(extra, domain):
    K = J + ex.SymbolicFunctional(extra, u)
    options = {
        "given": {s: sp.cos(2 * sp.pi * x)},
        "constraints": [(ex.SymbolicFunctional(u, u), 0.1)],
        "tolerance": 1e-6,
    }
    assert ex.minimize(K, domain, device="cuda", **options).value == pytest.approx(
        ex.minimize(K, domain, **options).value
    )


def test_minimize_a_model():
    model = MODELS["nif"]()
    ex.fit(model, generate(), steps=20, device="cuda")
    options = {"given": {s: 0.1}, "boundary": {"all": 0}, "strict": False}
    assert ex.minimize(model, LINE, **options).value == pytest.approx(
        ex.minimize(model, LINE, device="cpu", **options).value
    )


kinds = ex.operators
OPERATORS = {
    "fno": lambda: kinds.FNO(1, 1, 1, modes=3, width=4),
    "deeponet": lambda: kinds.DeepONet(1, 1, 1, sensors=LINE, hidden=(4,), basis=5),
    "pod": lambda: kinds.PODDeepONet(1, 1, 1, sensors=LINE, queries=LINE, hidden=(4,), basis=5),
    "belnet": lambda: kinds.BelNet(1, 1, 1, hidden=(4,), basis=5, projection=6),
    "gno": lambda: kinds.GNO(1, 1, 1, radius=0.3, width=4, depth=2),
    "dense": lambda: kinds.DenseNO(1, 1, 1, width=4, depth=2),
    "low rank": lambda: kinds.LowRankNO(1, 1, 1, width=4, depth=2),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_operators(name):
    model, data = OPERATORS[name]().double(), ex.OperatorDataset(LINE, torch.randn(30, 24), LINE, torch.randn(30, 24))
    if name == "pod":  # the signs of singular vectors differ between devices
        ex.fit(model, data, steps=0)
    twin = both(model, data, method="adam", steps=2)
    torch.testing.assert_close(
        twin.derivative(LINE, data.u.cuda(), [0.3], 1).cpu(),
        model.derivative(LINE, data.u, [0.3], 1),
        rtol=1e-4,
        atol=1e-4,
    )


@pytest.mark.parametrize("method", ["least-squares", "adam"])
def test_physics(method):
    physics = ex.Physics(ex.problems.poisson(), LINE, given={s: ex.Polynomials(3)}, boundary={"all": 0}, n=30)
    model = kinds.DeepONet(1, 1, 1, sensors=LINE, hidden=(4,), basis=12).double()
    report = ex.fit(model, physics, method=method, steps=3, device="cuda")
    assert report.errors.residual == pytest.approx(ex.evaluate(model.cpu(), physics).residual, rel=1e-3)
