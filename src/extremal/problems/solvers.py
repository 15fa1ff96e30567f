"""Classical solvers for batches of problems, which label the data of operators. Arrays are `(batch, *shape)`."""

import math
from collections.abc import Callable, Iterable

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import spsolve
from torch import Tensor

from extremal.errors import ConvergenceError
from extremal.optimize import Exponential


def burgers(start: Tensor, viscosity: float, time: float, steps: int) -> Tensor:
    """`u_t + u u_x = viscosity u_xx` with period 1. The steps begin short, since a rough start changes quickly."""
    count = start.shape[1]
    numbers = torch.arange(count // 2 + 1, dtype=torch.float64)
    linear, flux = -viscosity * (math.tau * numbers) ** 2, -0.5j * math.tau * numbers * (3 * numbers < count)
    lengths = (time * torch.linspace(0, 1, steps + 1, dtype=torch.float64) ** 2).diff().tolist()
    methods = (Exponential(linear, length) for length in lengths)
    end = _march(
        lambda u: linear * u + flux * torch.fft.rfft(torch.fft.irfft(u, count) ** 2), torch.fft.rfft(start), methods
    )
    return torch.fft.irfft(end, count)


def navier_stokes(start: Tensor, forcing: Tensor, viscosity: float, time: float) -> Tensor:
    """The vorticity of `w_t + v . grad w = viscosity laplacian w + forcing` on the periodic unit square."""
    shape = start.shape[1:]
    kx, ky = torch.fft.fftfreq(shape[0], 1 / shape[0]).double()[:, None], torch.arange(shape[1] // 2 + 1).double()
    laplacian, kept = -(math.tau**2) * (kx**2 + ky**2), (3 * kx.abs() < shape[0]) & (3 * ky < shape[1])
    dx, dy, source = 1j * math.tau * kx, 1j * math.tau * ky, torch.fft.rfft2(forcing)
    velocity = (torch.stack(torch.broadcast_tensors(-dy, dx)) * kept / laplacian.where(laplacian < 0, 1))[:, None]

    def rate(w: Tensor) -> Tensor:
        # In the velocity alone, the advection takes two transforms each way.
        u, v = torch.fft.irfft2(velocity * w, shape)
        advection = (dx * dx - dy * dy) * torch.fft.rfft2(u * v) + dx * dy * torch.fft.rfft2(v * v - u * u)
        return viscosity * laplacian * w + source - kept * advection

    # In a step, each flow moves by less than the shortest wave allows, whatever the others of the batch do.
    state, legs = torch.fft.rfft2(start), math.ceil(2 * time)
    for _ in range(legs):
        speeds = torch.fft.irfft2(velocity * state, shape).abs().sum(0).amax((1, 2)) + 0.1
        counts = 4 * (speeds * max(*shape, 64) * time / legs / 4).ceil().long()
        for steps in counts.unique().tolist():
            methods = [Exponential(viscosity * laplacian, time / legs / steps)] * steps
            state[counts == steps] = _march(rate, state[counts == steps], methods)
    return torch.fft.irfft2(state, shape)


def _march(rate: Callable[[Tensor], Tensor], state: Tensor, methods: Iterable[Exponential]) -> Tensor:
    slope = rate(state)
    for method in methods:
        change, slope, _ = method.step(rate, state, slope)
        state = state + change
    if not state.isfinite().all():
        raise ConvergenceError("The time steps blew up. Raise the viscosity, or shorten the time.")
    return state


def darcy(permeability: Tensor, source: Tensor | float = 1.0) -> Tensor:
    """`-div(a grad u) = source` on the unit square with u = 0 around it, at the points of a grid with both ends."""
    lines = [sparse.eye_array(n).tocsr() for n in permeability.shape[1:]]
    inner, steps = (
        [line[1:-1, 1:-1] for line in lines],
        [(line[1:] - line[:-1])[:, 1:-1] * (line.shape[0] - 1) for line in lines],
    )
    gradient = sparse.vstack([sparse.kron(steps[0], inner[1]), sparse.kron(inner[0], steps[1])]).tocsr()
    solutions = torch.zeros_like(permeability)
    for slow, load, u in zip((1 / permeability).numpy(), (source + solutions).numpy(), solutions.numpy(), strict=True):
        faces = 2 / np.concatenate([(slow[1:] + slow[:-1])[:, 1:-1], (slow[:, 1:] + slow[:, :-1])[1:-1]], None)
        matrix = gradient.T @ sparse.diags_array(faces) @ gradient
        u[1:-1, 1:-1].flat = spsolve(matrix.tocsc(), load[1:-1, 1:-1].ravel(), "MMD_AT_PLUS_A")
    return solutions
