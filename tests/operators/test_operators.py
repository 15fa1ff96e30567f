"""What holds of every operator. Sizes are distinct primes, so that no two axes can be mixed up unseen."""

import io
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import extremal as ex
from extremal import operators

SQUARE = ex.Box([(0, 1), (0, 2)], (7, 11), rule="uniform")
BUILDERS = {
    "DeepONet": lambda **more: operators.DeepONet(2, 3, 2, sensors=SQUARE, hidden=(8,), basis=9, **more),
    "MIONet": lambda **more: operators.MIONet(2, 3, 2, sensors=SQUARE, hidden=(8,), rank=4, basis=9, **more),
    "PODDeepONet": lambda **more: operators.PODDeepONet(
        2, 3, 2, sensors=SQUARE, queries=len(SQUARE), hidden=(8,), basis=4, **more
    ),
    "BelNet": lambda **more: operators.BelNet(2, 3, 2, projection=6, hidden=(8,), basis=9, **more),
    "DenseNO": lambda **more: operators.DenseNO(2, 3, 2, width=4, depth=2, hidden=(6,), **more),
    "GNO": lambda **more: operators.GNO(2, 3, 2, radius=0.35, width=4, depth=2, hidden=(6,), **more),
    "LowRankNO": lambda **more: operators.LowRankNO(2, 3, 2, width=4, depth=2, rank=3, hidden=(6,), **more),
    "FNO": lambda **more: operators.FNO(2, 3, 2, modes=(3, 2), width=4, depth=2, **more),
}
PAGE = (Path(__file__).parents[2] / "docs/operators.md").read_text(encoding="utf-8")
CLAIMS = {
    row[0]: [cell.startswith("yes") for cell in row[1:]]
    for row in re.findall(r"^\| `(\w+)` \| ((?:yes|no).*?) \| (.*?) \| (.*?) \|$", PAGE, re.MULTILINE)
}
every = pytest.mark.parametrize("name", BUILDERS)


def inputs(where, channels=3):
    waves = ex.Sinusoids(2)
    return torch.cat([waves.sample(SQUARE, 5, seed=i)(where) for i in range(channels)], -1)


def ready(name, y=SQUARE, **more):
    model = BUILDERS[name](**more).double()
    ex.fit(model, ex.OperatorDataset(SQUARE, inputs(SQUARE), y, torch.randn(5, len(y), 2)), steps=0)
    return model


def queries(*batch):
    return torch.rand(*batch, 13, 2).double() * torch.tensor([1, 2])


def test_the_manual_lists_every_operator():
    assert CLAIMS.keys() == BUILDERS.keys() == set(operators.__all__) - {"Operator"}


@every
def test_discretisation_invariance(name):
    """Grids that crowd to one side, against a fine Gauss rule. The trapezoid rule is of order two."""
    model, y = ready(name), queries()
    rules = [ex.Grid(np.linspace(0, 1, n) ** 1.5, 2 * np.linspace(0, 1, n) ** 1.5) for n in (12, 36)]
    if not CLAIMS[name][0]:
        with pytest.raises(ex.ExtremalError, match=r"77 sensors.*BelNet"):
            model(rules[0], inputs(rules[0]), y)
        return
    with torch.no_grad():
        coarse, fine, best = (model(rule, inputs(rule), y) for rule in (*rules, ex.Box(SQUARE.bounds, 44)))
    assert (fine - best).norm() < (coarse - best).norm() / 5


@every
def test_prediction_freedom(name):
    """Each query stands alone, whatever the others are, and each sample has its own."""
    assert CLAIMS[name][1]
    model, u, y, order = ready(name), inputs(SQUARE), queries(5), torch.randperm(13)[:7]
    v = model(SQUARE, u, y)
    assert v.shape == (5, 13, 2)
    torch.testing.assert_close(model(SQUARE, u, y[:, order]), v[:, order])
    torch.testing.assert_close(model(SQUARE, u[3:4], y[3]), v[3:4])
    torch.testing.assert_close(model(SQUARE, u, SQUARE.points[order]), model(SQUARE, u, SQUARE)[:, order])


@every
def test_domain_independence(name):
    if not CLAIMS[name][2]:
        with pytest.raises(ex.ExtremalError, match="another region"):
            ready(name)(SQUARE, inputs(SQUARE), queries() + 5)
        return
    line = ex.Interval(10, 12, 77)
    model, u = BUILDERS[name](out_dim=1), inputs(SQUARE)
    data = ex.OperatorDataset(SQUARE, u, line, u[:, :, :2].mean(1, True) * (line.points - 10))
    ex.fit(model, data, method=ex.Adam(2e-2), steps=120)
    assert ex.evaluate(model, data).output < 0.25


@every
@pytest.mark.parametrize("order", [(1, 0), (1, 1), (0, 2)])
def test_derivatives_are_those_of_the_output(name, order):
    model, u, y = ready(name), inputs(SQUARE), queries(5) * 0.9 + 0.05
    axis = int(np.argmax(order))
    lower, step = np.subtract(order, np.eye(2, dtype=int)[axis]), 1e-6 * torch.eye(2).double()[axis]
    above, below = (model.derivative(SQUARE, u, y + shift, lower) for shift in (step, -step))
    torch.testing.assert_close(model.derivative(SQUARE, u, y, order), (above - below) / 2e-6, rtol=1e-5, atol=1e-6)


@every
def test_it_can_be_differentiated_twice(name):
    model, u, y = ready(name), inputs(SQUARE)[:1].requires_grad_(), queries()[:2]
    assert torch.autograd.gradgradcheck(lambda u: model(SQUARE, u, y), u, fast_mode=True)


@every
def test_the_state_dict_holds_everything(name):
    model, twin, file = ready(name).float(), BUILDERS[name](), io.BytesIO()
    torch.save(model.state_dict(), file)
    twin.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    u, y = inputs(SQUARE).numpy(), queries().tolist()
    assert twin(SQUARE, u, y).dtype == torch.float32
    assert twin(SQUARE, u, y).equal(model(SQUARE, u, y))
    with torch.inference_mode():
        torch.testing.assert_close(twin(SQUARE, u.reshape(5, 7, 11, 3), y), model(SQUARE, u, y))


@pytest.mark.parametrize("name", ["BelNet", "DenseNO", "GNO", "LowRankNO"])
def test_each_sample_may_have_its_own_points_and_weights(name):
    model, x, weights, y = ready(name), torch.rand(5, 211, 2).double(), torch.rand(5, 211), queries() / 3 + 0.2
    u, weights[:, 200:] = torch.randn(5, 211, 3).double(), 0
    for points in (x, x[:1].expand(5, -1, -1)):
        alone = [model(points[i, :200], u[i, None, :200], y, weights=weights[i, :200]) for i in range(5)]
        torch.testing.assert_close(model(points, u, y, weights=weights), torch.cat(alone))


def test_a_network_of_coordinates_runs_once_for_a_batch():
    trunk, rows = nn.Sequential(nn.Linear(2, 4), nn.Tanh()), []
    branch = nn.Sequential(nn.Unflatten(1, (77, 3)), nn.Conv1d(77, 2, 3), nn.Flatten(), nn.Dropout())
    model = operators.DeepONet(2, 3, 2, sensors=77, branch=branch, trunk=trunk)
    trunk.register_forward_hook(lambda _, given, __: rows.append(len(given[0])))
    model(SQUARE, inputs(SQUARE), queries().repeat(5, 1, 1))
    assert rows == [13]


def test_a_gno_is_its_formula_in_any_number_of_parts():
    ring, model = ex.Interval(0, 2, 997, periodic=True), operators.GNO(1, 1, 1, radius=0.1, width=3, depth=1).double()
    u = torch.randn(2, 997, 1).double()
    ex.fit(model, ex.OperatorDataset(ring, u, ring, u), steps=0)
    positions = model.source.frame.positions(ring.points)
    offsets = ((ring.points.T - ring.points + 1) % 2 - 1)[..., None] / 0.1
    window = (1 - offsets**2).clamp_min(0) ** 3
    kernel = model.last.network(torch.cat([3 * offsets, positions[:, None].expand(-1, 997, -1)], -1))
    h = nn.functional.gelu(model.lift(torch.cat([model.input_scaling(u), positions.expand(2, -1, -1)], -1)))
    total = torch.einsum("mnc,bnc->bmc", kernel * window / window.sum(1, True), h)
    expected = model.output_scaling.inverse(model.project(model.bias(positions) + model.last.mix(total)))
    torch.testing.assert_close(found := model(ring, u, ring), expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(v.square().sum(), model.last.network[0].weight) for v in (found, expected))
    )


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("DeepONet", {"x": SQUARE.points + 1e-3}, "have moved.*BelNet"),
        ("DeepONet", {"x": SQUARE.points.flip(0)}, "another order"),
        ("FNO", {"x": torch.rand(77, 2)}, "needs a grid.*GNO"),
        ("FNO", {"x": SQUARE.points.view(7, 11, 2).transpose(0, 1).flatten(0, 1)}, "swapped"),
        ("FNO", {"x": ex.Box([(0, 2), (0, 1)], (11, 7))}, "axes in the same order"),
        ("FNO", {"x": ex.Box(SQUARE.bounds, (7, 11)).points}, "not evenly spaced"),
        ("FNO", {"y": queries().requires_grad_()}, "operator.derivative"),
        ("GNO", {"y": queries() + 5}, "within the radius"),
        ("GNO", {"u": torch.zeros(5, 3, 77)}, "swapped"),
        ("GNO", {"u": torch.zeros(5, 11, 7, 3)}, "swapped"),
        ("GNO", {"x": SQUARE.points.T}, "swapped"),
        ("BelNet", {"u": torch.zeros(5, 77)}, r"need \(batch, 77, 3\)"),
        ("BelNet", {"y": queries(4)}, "5 functions"),
        ("BelNet", {"weights": torch.ones(76)}, "weights must"),
        ("BelNet", {"x": SQUARE.points.view(1, 7, 11, 2)}, "row-major"),
    ],
)
def test_bad_input(name, change, message):
    with pytest.raises(ex.ExtremalError, match=message):
        ready(name)(**{"x": SQUARE, "u": inputs(SQUARE), "y": SQUARE} | change)


def test_a_derivative_that_does_not_exist_is_refused():
    model = operators.DeepONet(1, 1, 1, sensors=3, trunk=nn.Sequential(nn.Linear(1, 4), nn.ReLU()))
    with pytest.raises(ex.ExtremalError, match="only to order 1"):
        model.derivative([0, 1, 2], torch.ones(1, 3), [0.5], 2)


def test_a_gno_gives_a_large_batch_what_it_gives_each_function():
    """The first takes dense matrices."""
    model, u = operators.GNO(2, 2, 3, radius=0.7, width=5).double(), torch.randn(41, len(SQUARE), 2).double()
    whole, each = model(SQUARE, u, SQUARE), torch.cat([model(SQUARE, one, SQUARE) for one in u.split(1)])
    torch.testing.assert_close(whole, each)
    torch.testing.assert_close(*(torch.autograd.grad(v.square().sum(), model.parameters()) for v in (whole, each)))
