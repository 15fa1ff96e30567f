"""Test errors of the operators on the antiderivative, moving sensors and Burgers' equation, for three seeds."""

import math

import torch

import extremal as ex


@torch.no_grad()
def gaps(model, data):
    return (model(data.x, data.u, data.y) - data.v).flatten(1)


def moving_sensors(n):
    """The identity on sin(kx), known and wanted at 32 random points each."""
    k, (x, y) = math.pi * (1 + torch.rand(n, 1, 1)), 2 * torch.rand(2, n, 32, 1) - 1
    return ex.OperatorDataset(x, (k * x).sin(), y, (k * y).sin())


for seed in range(3):
    torch.manual_seed(seed)
    train, test = (
        ex.problems.antiderivative_data(10_000, seed, queries=1),
        ex.problems.antiderivative_data(1000, 10 + seed),
    )
    model = ex.operators.DeepONet(1, 1, 1, sensors=train.x)
    report = ex.fit(model, train, progress=False)
    print(f"antiderivative, DeepONet: MSE {gaps(model, test).square().mean():.1e} in {report.seconds:.0f} s")

    model = ex.operators.BelNet(1, 1, 1)
    report = ex.fit(model, moving_sensors(4096), progress=False)
    print(
        f"moving sensors, BelNet: MSE {gaps(model, moving_sensors(4096)).square().mean():.1e} in {report.seconds:.0f} s"
    )

    model = ex.operators.FNO(1, 1, 1, width=24, positions=False)
    report = ex.fit(
        model, ex.problems.burgers_data(1000, seed), method=ex.Adam(batch=16), relative="each", progress=False
    )
    tests = (ex.problems.burgers_data(200, 10 + seed, points=points) for points in (256, 1024))
    errors = [(gaps(model, test).norm(dim=1) / test.v.flatten(1).norm(dim=1)).mean() for test in tests]
    print(
        "Burgers, FNO: {:.1e} at 256 points, {:.1e} at 1,024, in {:.0f} s".format(*errors, report.seconds), flush=True
    )
