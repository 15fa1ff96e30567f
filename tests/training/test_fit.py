import math

import pytest
import sympy as sp
import torch
from torch import nn
from torch.nn.utils import prune

import extremal as ex
from extremal.training import objective
from extremal.training.losses import loss_terms
from extremal.training.point_term import PointTerm
from extremal.training.sampling import Sample

x = sp.Symbol("x")
u = sp.Function("u")(x)
p = u.diff(x)
DOMAIN = ex.Interval(0, 1, 16)
J = ex.SymbolicFunctional(sp.sqrt(1 + p**2) + sp.cos(u), u)
TRAIN, TEST = ex.generate(J, ex.Polynomials(4), DOMAIN, n=250, seed=0).split(0.8)


def small(**options):
    return ex.NIF(TRAIN.signature, hidden=(8, 8), **options)


def relabel(data, **labels):
    return ex.Dataset(data.f, data.domain, **labels)


def test_evaluate_pools_with_absolute_weights():
    domain = ex.Quadrature([0.1, 0.5, 0.9], [-1, 0, 3])
    K, f = ex.SymbolicFunctional(u, u), ex.Polynomials(2).sample(domain, 2, seed=0)
    errors = ex.evaluate(K, ex.Dataset(f, domain, derivative=[[2, 9, 1], [1, 9, 3]], value=2 * K(f, domain)))
    assert errors.derivative == pytest.approx(math.sqrt((1 + 3 * 4) / (4 + 3 + 1 + 27)))
    assert errors.value == pytest.approx(0.5)
    assert errors.integrand is None


def test_threads_give_the_same_steps_as_one(monkeypatch):
    monkeypatch.setattr(PointTerm, "chunk_points", 41)
    weights = []
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            torch.manual_seed(0)
            ex.fit(model := small(), TRAIN, method=ex.Adam(batch=None), steps=3)
            weights.append(model.state_dict())
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(1)
    torch.testing.assert_close(*weights, rtol=1e-10, atol=1e-12)


def test_a_module_with_hooks_gets_no_threads():
    model = small()
    assert loss_terms(model, TRAIN, None, True)[0].threaded
    prune.random_unstructured(model.network.layers[0], "weight", 0.5)  # it sets the weight at each call
    assert not loss_terms(model, TRAIN, None, True)[0].threaded


def test_default_fit_reaches_many_digits_on_held_out_functions():
    data = ex.generate(ex.SymbolicFunctional(x * p, u), ex.Sinusoids(20), ex.Interval(0, 1), n=300, seed=1)
    train, test = data.split(0.9)
    model = ex.NIF(data.signature)
    report = ex.fit(model, train, tolerance=3e-7)
    errors, on_train = ex.evaluate(model, test), ex.evaluate(model, train)
    assert (report.method, report.reason) == ("GaussNewton", "tolerance")
    assert max(errors.integrand, errors.derivative) < 1e-6
    assert report.errors.derivative == pytest.approx(on_train.derivative, rel=0.1)


@pytest.mark.parametrize(
    ("method", "steps", "bound"), [("gauss-newton", 60, 1e-3), (ex.Adam(1e-2, 256), 1000, 3e-2), ("lbfgs", 300, 2e-2)]
)
def test_methods(method, steps, bound):
    model = small()
    report = ex.fit(model, TRAIN, method=method, steps=steps)
    assert (report.reason, report.steps) == ("steps", steps)
    assert ex.evaluate(model, TEST).derivative < bound


def test_full_batch_adam_is_the_loop_of_the_paper():
    model, twin = small(scaling=False, activation=nn.GELU), small(scaling=False, activation=nn.GELU)
    twin.load_state_dict(model.state_dict())
    ex.fit(model, TRAIN, method=ex.Adam(1e-3, None, decay=False), weights={"derivative": 0.1}, relative=False, steps=5)
    optimiser = torch.optim.Adam(twin.parameters(), 1e-3, (0.9, 0.97))
    for _ in range(5):
        optimiser.zero_grad()
        integrand = twin.integrand(TRAIN.f, DOMAIN) - TRAIN.integrand
        derivative = (twin.derivative(TRAIN.f, DOMAIN) - TRAIN.derivative)[..., 0]
        ((integrand**2 + 0.1 * derivative**2) @ DOMAIN.weights).mean().backward()
        optimiser.step()
    torch.testing.assert_close(list(model.parameters()), list(twin.parameters()), rtol=0, atol=1e-6)


@pytest.mark.parametrize("names", [["derivative"], ["integrand"], ["value"], ["value", "derivative"]], ids="+".join)
def test_any_labels(names):
    model = small()
    ex.fit(model, relabel(TRAIN, **{name: getattr(TRAIN, name) for name in names}), steps=30)
    errors = ex.evaluate(model, TEST)
    assert all(getattr(errors, name) < 5e-3 for name in names)


def test_own_network_with_a_frozen_layer():
    network = nn.Sequential(nn.Linear(3, 10), nn.Tanh(), nn.Linear(10, 8), nn.SiLU(), nn.Linear(8, 1))
    model = ex.NIF(TRAIN.signature, network=network)
    frozen = network[0].requires_grad_(False).weight.clone()
    ex.fit(model, TRAIN, steps=40)
    assert ex.evaluate(model, TEST).derivative < 5e-2
    assert torch.equal(network[0].weight, frozen)


@pytest.mark.parametrize("method", [ex.Adam(0.1), "lbfgs", "gauss-newton"])
def test_any_functional_can_be_fitted(method):
    class Multiple(ex.Functional):
        def __init__(self):
            super().__init__(J.signature)
            self.factor = nn.Parameter(torch.tensor(3.0, dtype=torch.float64))

        def integrand(self, *arguments):
            return self.factor * J.integrand(*arguments)

        def derivative(self, *arguments):
            return self.factor * J.derivative(*arguments)

    model = Multiple()
    ex.fit(model, TEST, method=method, steps=300, tolerance=1e-4)
    assert model.factor.item() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("labels", [["integrand", "derivative"], ["derivative"]], ids="+".join)
def test_units_do_not_matter(labels):
    errors = []
    for length, size, energy in ((1, 1, 1), (1e-9, 1e20, 1e-30)):
        K = ex.SymbolicFunctional(energy * ((p * length / size) ** 2 + sp.cos(u / size)), u)
        data = ex.generate(K, ex.Polynomials(4, scale=size), ex.Interval(0, length, 16), n=100, seed=0)
        torch.manual_seed(0)
        data = relabel(data, **{name: getattr(data, name) for name in labels})
        errors.append(ex.fit(small(), data, steps=8).errors.derivative)
    assert errors[0] == pytest.approx(errors[1], rel=1e-3)
    assert errors[0] < 0.1


@pytest.mark.parametrize("integrand", [u * p, (sp.sin(u) ** 2 + sp.cos(u) ** 2) * x * u + x**2 * p / 2])
def test_a_derivative_of_zero_or_of_rounding(integrand):
    data = ex.generate(ex.SymbolicFunctional(integrand, u), ex.Polynomials(4), DOMAIN, n=100, seed=0)
    errors = ex.fit(small(), data, steps=30).errors
    assert max(errors.integrand, errors.derivative) < 1e-3


def test_float32():
    model = small(dtype=torch.float32)
    ex.fit(model, TRAIN, steps=40)
    assert model(TEST.f, DOMAIN).dtype == torch.float32
    assert ex.evaluate(model, TEST).derivative < 3e-3


def test_only_the_first_fit_sets_the_scaling():
    model = small()
    ex.fit(model, TRAIN, steps=3)
    before = model(TEST.f, DOMAIN)
    ex.fit(model, ex.generate(J, ex.Polynomials(4, scale=9), DOMAIN, n=20, seed=1), steps=0)
    assert torch.equal(model(TEST.f, DOMAIN), before)


def test_same_seed_same_weights_and_no_global_randomness():
    models = [small(), small(), small()]
    state = torch.get_rng_state()
    for model in models[1:]:
        model.load_state_dict(models[0].state_dict())
    for model, seed in zip(models, (1, 1, 2), strict=True):
        ex.fit(model, TRAIN, steps=5, seed=seed)
    first, same, other = (model(TEST.f, DOMAIN) for model in models)
    assert torch.equal(first, same)
    assert not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_sample_estimates_the_whole_without_bias():
    whole = Sample.whole(loss_terms(small(), TRAIN, None, True)[0])
    squares, generator = TRAIN.derivative.flatten() ** 2, torch.Generator().manual_seed(0)
    samples = [whole.thin(800, generator).thin(100, generator) for _ in range(300)]
    estimate = sum(sample.shares @ squares[sample.index] for sample in samples) / 300
    assert estimate.item() == pytest.approx((whole.shares @ squares).item(), rel=0.02)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"time_limit": 0}, "time"),
        ({"callback": lambda report: report.steps >= 10}, "callback"),
        ({"callback": repr}, "stall"),
    ],
)
def test_reasons(options, reason):
    assert ex.fit(ex.NIF(TRAIN.signature, hidden=(2,)), TEST, **options).reason == reason


@pytest.mark.parametrize("calls", [30, 170])
def test_ctrl_c_in_the_middle_of_a_step_keeps_the_best_weights(monkeypatch, calls):
    original, countdown = objective.Objective.set, iter(range(calls, -9, -1))

    def interrupted(self, vector):
        original(self, vector if (left := next(countdown)) else 9 * vector)
        if not left:
            raise KeyboardInterrupt

    monkeypatch.setattr(objective.Objective, "set", interrupted)
    model = small()
    report = ex.fit(model, TRAIN)
    assert report.reason == "interrupt"
    assert ex.evaluate(model, TRAIN).derivative == pytest.approx(report.errors.derivative)


@pytest.mark.parametrize("rate", [1e4, 1e200])
def test_divergence_raises_and_leaves_the_last_good_weights(rate):
    model = small()
    good = ex.fit(model, TRAIN, steps=10).errors.derivative
    with pytest.raises(ex.ConvergenceError, match=r"diverged.*learning rate") as caught:
        ex.fit(model, TRAIN, method=ex.Adam(rate))
    assert caught.value.result.reason == "divergence"
    assert ex.evaluate(model, TRAIN).derivative == pytest.approx(good)


def test_progress_bar(capsys):
    ex.fit(small(), TEST, steps=3, progress=True)
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ex.fit(J, TRAIN), "no trainable weights"),
        (lambda: ex.fit(TRAIN, small()), "model must be"),
        (lambda: ex.fit(small(), (TRAIN, TEST)), "ex.Dataset"),
        (lambda: ex.fit(ex.NIF(ex.Signature("t")), TRAIN), r"u\(t\).*u\(x\)"),
        (lambda: ex.fit(small(), relabel(TRAIN)), "no labels"),
        (lambda: ex.fit(small(), TRAIN, method="sgd"), "adam"),
        (lambda: ex.fit(small(), TRAIN, weights={"fd": 1}), "'fd'.*derivative"),
        (lambda: ex.fit(small(), TRAIN, weights={"derivative": -1}), "0 or more"),
        (lambda: ex.fit(small(), relabel(TRAIN, value=TRAIN.value), weights={"value": 0}), "weight zero"),
        (lambda: ex.fit(small(), ex.Dataset(sp.log(-x), DOMAIN, value=[1])), "NaN"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ex.ExtremalError, match=message):
        call()


def test_a_label_spoiled_in_place_is_noticed():
    data = relabel(TEST, value=TEST.value.clone())
    data.value[3] = math.nan
    with pytest.raises(ex.ExtremalError, match=r"value label holds NaN.*sample 3"):
        ex.fit(small(), data)
