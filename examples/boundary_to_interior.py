"""A BelNet learns the map from values on a circle to the harmonic function within it: from 1-D to 2-D."""

import math

import torch
from matplotlib.figure import Figure

import extremal as ex

torch.manual_seed(0)
modes = torch.arange(5)
coefficients = torch.randn(300, 5, dtype=torch.complex128) / (1 + modes)


def harmonic(z):
    return (coefficients @ z ** modes[:, None]).real


def pairs(sensors):
    circle = ex.Interval(0, 2 * math.pi, sensors, periodic=True)
    inside = torch.polar(torch.rand(1000).double().sqrt(), 2 * math.pi * torch.rand(1000).double())
    return ex.OperatorDataset(
        circle, harmonic((1j * circle.points[:, 0]).exp()), torch.view_as_real(inside), harmonic(inside)
    )


operator = ex.operators.BelNet(1, 1, 1, out_dim=2)
print(ex.fit(operator, pairs(sensors=64)[:250]))

test = pairs(sensors=91)[250:]  # other functions, other sensors and other queries
result = ex.evaluate(operator, test).output
print(f"error {result:.1e}")

figure, found = Figure(figsize=(12, 3.4), layout="constrained"), operator(test.x, test.u[:1], test.y).detach().flatten()
edge, *disks = figure.subplots(1, 3)
edge.plot(test.x.points, test.u[0])
edge.set(xlabel="angle", title="Boundary values")
for ax, values, title in zip(disks, (found, found - test.v[0, :, 0]), ("BelNet", "Its error"), strict=True):
    figure.colorbar(ax.tripcolor(*test.y.T, values, shading="gouraud"), ax=ax)
    ax.set(aspect="equal", title=title)
figure.savefig("boundary_to_interior.png")
