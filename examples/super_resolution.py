"""An FNO restores a flow from 32x32 to 128x128 points, against bicubic interpolation. An argument scales the effort.

For each coarse point, its 16 output channels correct the interpolated values at the fine points of that cell.
"""

import sys

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.interpolate import CubicSpline
from torch.nn.functional import pixel_shuffle, pixel_unshuffle

import extremal as ex

effort = float(sys.argv[1]) if len(sys.argv) > 1 else 1
cell = ex.Box([(0, 1)] * 2, 32, periodic=True)


def flows(n, seed):
    data = ex.problems.navier_stokes_data(n, seed, points=128, viscosity=2e-4, time=1, frames=3)
    return data.v.view(-1, 1, 128, 128).float()


def bicubic(fine):
    """Periodic cubic splines through every fourth point."""
    line = torch.from_numpy(
        CubicSpline(np.arange(33), np.eye(32)[np.arange(33) % 32], bc_type="periodic")(np.arange(128) / 4)
    )
    return line.float() @ fine[..., ::4, ::4] @ line.float().T


def pairs(fine):
    return ex.OperatorDataset(cell, fine[:, 0, ::4, ::4], cell, pixel_unshuffle(fine - bicubic(fine), 4).movedim(1, -1))


# Turned, mirrored, or shifted by less than a coarse cell, a flow is as good as new.
train = flows(round(40 * effort), seed=0)
train = torch.cat([train, -train.mT])
train = torch.cat([train.rot90(i + j, (2, 3)).roll((i, j), (2, 3)) for i, j in np.ndindex(4, 4)])

torch.manual_seed(0)
operator = ex.operators.FNO(2, 1, 16, modes=16, width=16, positions=False)
print(ex.fit(operator, pairs(train), method=ex.Adam(1e-2, batch=8, weight_decay=0.1), steps=round(2000 * effort)))

fine = flows(max(1, round(5 * effort)), seed=1)
with torch.no_grad():
    restored = bicubic(fine) + pixel_shuffle(operator(cell, pairs(fine).u, cell).mT.unflatten(2, cell.shape), 4)
pictures = {"Input": fine[..., ::4, ::4], "Bicubic": bicubic(fine), "FNO": restored, "Solver": fine}
errors = {name: float((pictures[name] - fine).norm() / fine.norm()) for name in ("Bicubic", "FNO")}
result = errors["FNO"] / errors["Bicubic"]
print(f"error {errors['FNO']:.4f}, against {errors['Bicubic']:.4f} for bicubic interpolation")

figure, top = Figure(figsize=(13, 3.5), layout="constrained"), fine[-1].abs().max()
for ax, (name, values) in zip(figure.subplots(1, 4), pictures.items(), strict=True):
    ax.imshow(values[-1, 0].T, "RdBu_r", vmin=-top, vmax=top, origin="lower", extent=(0, 1, 0, 1))
    ax.set_title(f"{name}, error {errors[name]:.3f}" if name in errors else name)
figure.savefig("super_resolution.png")
