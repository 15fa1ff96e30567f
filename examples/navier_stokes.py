"""An FNO learns one time step of 2-D Navier-Stokes, and is then run for ten. An argument scales the effort."""

import sys

import torch
from matplotlib.figure import Figure

import extremal as ex

effort = float(sys.argv[1]) if len(sys.argv) > 1 else 1
train = ex.problems.navier_stokes_data(round(200 * effort), seed=0, points=32, time=0.5, frames=10)
test = ex.problems.navier_stokes_data(1, seed=1, points=32, time=0.5, frames=10)

torch.manual_seed(0)
operator = ex.operators.FNO(2, 1, 1, modes=9, width=20)
print(ex.fit(operator, train, method=ex.Adam(1e-2, batch=8), steps=round(3000 * effort)))

states = [test.u[:1]]
with torch.no_grad():
    for _ in range(10):
        states.append(operator(test.x, states[-1], test.x))
errors = (torch.cat(states[1:]) - test.v).norm(dim=(1, 2)) / test.v.norm(dim=(1, 2))
result = float(errors[0])
print(f"error {errors[0]:.3f} after one step, {errors[-1]:.3f} after ten")

figure = Figure(figsize=(11, 5.6), layout="constrained")
for column, step in zip(figure.subplots(2, 4).T, (1, 4, 7, 10), strict=True):
    exact, top = test.v[step - 1], test.v[step - 1].abs().max()
    titles = f"Solver, t = {step / 2}", f"FNO, error {errors[step - 1]:.3f}"
    for ax, values, title in zip(column, (exact, states[step]), titles, strict=True):
        ax.imshow(values.reshape(32, 32).T, "RdBu_r", vmin=-top, vmax=top, origin="lower", extent=(0, 1, 0, 1))
        ax.set_title(title)
figure.savefig("navier_stokes.png")
