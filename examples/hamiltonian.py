"""The Hamiltonian of the KdV equation from one trajectory: a network learns it, and `distill` names its terms."""

import sympy as sp
import torch
from matplotlib.figure import Figure

import extremal as ex

x = sp.Symbol("x")
ring, hidden = ex.Interval(-1, 1, 128, periodic=True), ex.problems.kdv(advection=1, dispersion=0.005)
times = torch.linspace(0, 0.6, 121, dtype=torch.float64)
snapshots = ex.flow(hidden, ring, start=sp.cos(sp.pi * x), times=times, dynamics="hamiltonian")(ring)

data = ex.Dataset.from_trajectory(snapshots, ring, times, dynamics="hamiltonian")
torch.manual_seed(0)
model = ex.NIF(data.signature, symmetry="translation")
print(ex.fit(model, data, tolerance=1e-5))
formula = ex.distill(model, data)
print(formula)
result = float(formula.expression.coeff(formula.fields[0], 3))

start = sp.sin(sp.pi * x) / 2 + sp.cos(2 * sp.pi * x) / 3
truth, forecast = (
    ex.flow(H, ring, start=start, times=[0.6], dynamics="hamiltonian")(ring)[0] for H in (hidden, formula)
)
figure = Figure(figsize=(10, 3.8), layout="constrained")
left, right = figure.subplots(1, 2)
figure.colorbar(left.pcolormesh(ring.points[:, 0], times, snapshots[..., 0], cmap="RdBu_r"), label="u")
left.set(xlabel="x", ylabel="t", title="The one trajectory")
right.plot(ring.points, forecast, label="distilled")
right.plot(ring.points[::2], truth[::2], "k.", label="true")
right.set(xlabel="x", ylabel="u", title="Another start, at t = 0.6")
right.legend()
figure.savefig("hamiltonian.png")
