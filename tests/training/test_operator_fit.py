import math

import pytest
import torch
from torch import nn

import extremal as ex
from extremal.operators import FNO, BelNet, DeepONet, MIONet, PODDeepONet

TRAIN, TEST = ex.problems.poisson_data(300, seed=0, points=24, family=ex.Chebyshev(6)).split(0.8)
LINE = TRAIN.x


@pytest.mark.parametrize(
    "build",
    [
        lambda: DeepONet(1, 1, 1, sensors=24),
        lambda: PODDeepONet(1, 1, 1, sensors=LINE, queries=LINE),
        lambda: BelNet(1, 1, 1),
    ],
)
@pytest.mark.parametrize(("height", "dtype", "bound"), [(1, torch.float32, 1e-5), (1e-9, torch.float64, 1e-8)])
def test_a_linear_operator_is_solved_for(build, height, dtype, bound):
    model = build().to(dtype)
    train, test = (ex.OperatorDataset(LINE, part.u / height, LINE, part.v * height) for part in (TRAIN, TEST))
    assert ex.fit(model, train).method == "LeastSquares"
    assert ex.evaluate(model, test).output < bound


def test_one_query_for_each_function():
    options = {"points": 12, "family": ex.Polynomials(4)}
    model = DeepONet(1, 1, 1, sensors=12, basis=24)
    ex.fit(model, ex.problems.antiderivative_data(1000, 0, queries=1, **options))
    assert ex.evaluate(model, ex.problems.antiderivative_data(20, 1, **options)).output < 1e-4


def test_noise_is_not_interpolated():
    model, noise = DeepONet(1, 1, 1, sensors=24), 0.1 * TRAIN.v.std() * torch.randn_like(TRAIN.v)
    ex.fit(model, ex.OperatorDataset(LINE, TRAIN.u, LINE, TRAIN.v + noise), method="least-squares")
    assert ex.evaluate(model, TEST).output < 0.03


def test_moving_sensors():
    k, (x, y) = math.pi * (1 + torch.rand(600, 1, 1)), 2 * torch.rand(2, 600, 32, 1) - 1
    train, test = ex.OperatorDataset(x, (k * x).sin(), y, (k * y).sin()).split(0.9)
    ex.fit(model := BelNet(1, 1, 1, hidden=(64,), basis=30), train, method="least-squares")
    assert ex.evaluate(model, test).output < 0.05


def test_poor_features_are_trained():
    u = torch.randn(400, 3, 2)
    data = ex.OperatorDataset([0, 1, 2], u, [0, 1], u[:, :2].prod(2))
    model = MIONet(1, 2, 1, sensors=3, hidden=(), rank=6, basis=6)
    report = ex.fit(model, data, steps=1500)
    assert report.method == "LeastSquares, then Adam, then LeastSquares"
    assert ex.evaluate(model, data).output < 0.1 * report.history[1].errors.output


@pytest.mark.parametrize("relative", [True, "each"])
def test_the_losses_are_their_formulas(relative):
    cell = ex.Box([(0, 1), (0, 2)], (5, 7), rule="uniform", periodic=(True, False))
    u, v = torch.randn(2, 3, 5, 7).double() * torch.tensor([1, 2, 5])[:, None, None]
    model, data = FNO(2, 1, 1, width=4).double(), ex.OperatorDataset(cell, u, cell, v)
    report = ex.fit(model, data, weights={"gradient": 0.5}, relative=relative, steps=0)
    gap, weights = model(cell, u, cell).detach().view_as(v) - v, cell.weights.view(5, 7)

    def squares(f):
        slopes = (5 * (f.roll(-1, 1) - f)) ** 2 + nn.functional.pad(3 * f.diff(dim=2), (0, 1)) ** 2
        return (torch.stack([f**2, slopes]) * weights).sum((2, 3))

    l2, h1 = (squares(gap) / squares(v)).mean(1) if relative == "each" else squares(gap).sum(1) / squares(v).sum(1)
    assert report.best.loss == pytest.approx(float(l2 + h1 / 2))
    assert ex.evaluate(model, data).output == pytest.approx(float(squares(gap)[0].sum() / squares(v)[0].sum()) ** 0.5)


def test_a_data_loader_feeds_an_operator():
    batch, model = next(iter(torch.utils.data.DataLoader(TEST, 7))), BelNet(1, 1, 1)
    found = model(batch["x"], batch["u"], batch["y"], weights=batch["weights"])
    torch.testing.assert_close(found, model(LINE, TEST.u[:7], LINE))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ex.OperatorDataset(LINE, TRAIN.u, LINE, TEST.v), "240 functions, but v holds 60"),
        (lambda: ex.OperatorDataset(LINE, TRAIN.u.mT, LINE, TRAIN.v), "swapped"),
        (lambda: ex.OperatorDataset(LINE, TRAIN.u.log(), LINE, TRAIN.v), "NaN"),
        (lambda: ex.fit(FNO(1, 2, 1), TRAIN), "in_channels"),
        (lambda: ex.fit(FNO(1, 1, 1), TRAIN, method="least-squares"), "needs a DeepONet"),
        (lambda: ex.fit(FNO(1, 1, 1), TRAIN, method="gauss-newton"), "fits functionals"),
        (lambda: ex.fit(FNO(1, 1, 1), TRAIN, weights={"derivative": 1}), "output, gradient"),
        (lambda: ex.fit(ex.NIF(ex.Signature()), TRAIN), "ex.Dataset"),
        (lambda: PODDeepONet(1, 1, 1, sensors=24, queries=24)(LINE, TEST.u, LINE), "no modes"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ex.ExtremalError, match=message):
        call()


def test_a_trunk_is_smooth_between_the_points_of_its_data():
    ex.fit(model := DeepONet(1, 1, 1, sensors=24), TRAIN)
    fine = ex.problems.poisson_data(300, seed=0, points=101, family=ex.Chebyshev(6))[240:]
    assert ex.evaluate(model, ex.OperatorDataset(LINE, TEST.u, fine.y, fine.v)).output < 1e-3


def test_a_small_channel_counts_as_much_as_a_large_one():
    v = torch.cat([1e5 + 1e3 * TRAIN.v, 1e-3 * TRAIN.u.tanh()], -1)
    ex.fit(
        model := DeepONet(1, 1, 2, sensors=24),
        data := ex.OperatorDataset(LINE, TRAIN.u, LINE, v),
        method="least-squares",
    )
    gaps = model(LINE, TRAIN.u, LINE).detach() - v
    expected = ((LINE.weights @ gaps**2).sum(0) / (LINE.weights @ v**2).sum(0)).sqrt()
    assert ex.evaluate(model, data).channels == pytest.approx(expected.tolist(), rel=0.05)
    assert expected.max() < 0.01


def test_batch_normalisation_and_dropout_leave_the_model_as_it_was_measured():
    branch = nn.Sequential(nn.Linear(24, 16), nn.BatchNorm1d(16), nn.Tanh(), nn.Dropout(0.1))
    report = ex.fit(model := DeepONet(1, 1, 1, sensors=24, branch=branch, basis=12), TRAIN, steps=50)
    gaps = model(LINE, TRAIN.u, LINE).detach() - TRAIN.v
    assert report.errors.output == pytest.approx(float(gaps.norm() / TRAIN.v.norm()), rel=0.01)


def test_refused_data_leaves_no_trace():
    model = DeepONet(1, 1, 1, sensors=LINE)
    with pytest.raises(ex.ExtremalError, match="moved"):
        ex.fit(model, ex.OperatorDataset(1000 * LINE.points, TRAIN.u, 1000 * LINE.points, TRAIN.v))
    assert ex.fit(model, TRAIN).errors.output < 1e-5
