"""The usual datasets of operator learning. Pair i depends only on the seed and i, at any count of points."""

import math

import numpy as np
import torch
from torch import Tensor

from extremal.data import OperatorDataset
from extremal.domains import Box, Domain, Interval, gauss_rule
from extremal.domains.stencils import at_points, stencil
from extremal.errors import real_number, require, whole_number
from extremal.families import Family, GaussianRandomField
from extremal.fields import Expansion, Field, FourierBasis
from extremal.limits import FLOAT_BYTES, check_memory
from extremal.problems import solvers

_CELLS = 256
_WAVES = 512
_CHUNK = 2**17


def antiderivative_data(
    n: int, seed: int, *, points: int = 100, family: Family | None = None, queries: int | None = None
) -> OperatorDataset:
    """From u on [0, 1] to its integral from 0. By default u is a Gaussian random field of length 0.2.

    The output is at the same points, or at so many random `queries` for each function.
    """
    _check_dataset_size(n=n, queries=1 if queries is None else queries)
    line, f = _on_line(n, seed, points, family)
    y = line.points[None]
    if queries is not None:
        y = torch.from_numpy(np.random.default_rng([seed, 1]).random((n, whole_number("queries", queries), 1)))
    return OperatorDataset(line, f(line), line if queries is None else y, _moment(f, 0, y))


def poisson_data(n: int, seed: int, *, points: int = 100, family: Family | None = None) -> OperatorDataset:
    """From f on [0, 1] to the u with `-u'' = f` and zero ends. The default family is as for the antiderivative."""
    line, f = _on_line(n, seed, points, family)
    sums, moments = (_moment(f, power, line.points[None]) for power in (0, 1))
    return OperatorDataset(line, f(line), line, moments + line.points * (sums[:, -1:] - moments[:, -1:] - sums))


def burgers_data(n: int, seed: int, *, points: int = 256, viscosity: float = 0.1, time: float = 1.0) -> OperatorDataset:
    """From a start of mean zero and covariance `625 (25 - laplacian)**-2`, with period 1, to Burgers' solution."""
    _check_dataset_size(n=n, points=points)
    viscosity, time = real_number("viscosity", viscosity, 1e-3), real_number("time", time, 0)
    ring, fine = (
        Interval(0, 1, points, periodic=True),
        Interval(0, 1, 2 ** math.ceil(math.log2(max(1024, 8 / viscosity))), periodic=True),
    )
    basis, numbers = FourierBasis(2 * _WAVES - 1, 0, 1 / math.tau), (torch.arange(2 * _WAVES - 1).double() + 1) // 2
    normal = np.random.default_rng(whole_number("seed", seed, 0)).normal(size=(whole_number("n", n), 1, basis.size))
    start = Expansion(
        [basis], torch.from_numpy(normal) * (numbers > 0) * (25 * math.sqrt(2) / (25 + (math.tau * numbers) ** 2))
    )
    steps, parts = max(60, math.ceil(6 * time / viscosity)), start(fine)[..., 0].split(_CHUNK // len(fine))
    end = torch.cat([solvers.burgers(part, viscosity, time, steps) for part in parts])
    return OperatorDataset(
        ring, start(ring), ring, at_points(end[..., None], [stencil(fine.points[:, 0], 1, ring.points.T, 0)])
    )


def darcy_data(n: int, seed: int, *, points: int = 33) -> OperatorDataset:
    """From a permeability on the unit square, 12 or 3 by the sign of a random field, to the pressure.

    The source is 1. The solver's differences are on the same grid, so their error falls as it is refined.
    """
    _check_dataset_size(dim=2, n=n, points=points)
    square = Box([(0, 1)] * 2, whole_number("points", points, 3), rule="uniform")
    permeability = 3 + 9 * (GaussianRandomField(0.15).sample(square, n, seed)(square) > 0).double().view(
        n, *square.shape
    )
    return OperatorDataset(square, permeability, square, solvers.darcy(permeability))


def navier_stokes_data(
    n: int, seed: int, *, points: int = 64, viscosity: float = 1e-3, time: float = 1.0, frames: int = 1
) -> OperatorDataset:
    """From the vorticity on the periodic unit square to that a `time` later, under a steady diagonal forcing.

    Each of n random starts gives so many `frames`, which are consecutive pairs of the dataset.
    """
    _check_dataset_size(dim=2, n=n, points=points, frames=frames)
    cell, time = Box([(0, 1)] * 2, whole_number("points", points, 4), periodic=True), real_number("time", time, 0)
    viscosity, angles = real_number("viscosity", viscosity, 0), math.tau * cell.points.sum(1).view(cell.shape)
    start = GaussianRandomField(0.1, 2).sample(cell, n, seed)(cell).view(n, *cell.shape)
    states, forcing = [start - start.mean((1, 2), keepdim=True)], (angles.sin() + angles.cos()) / 10
    for _ in range(whole_number("frames", frames)):
        parts = states[-1].split(_CHUNK // len(cell) + 1)
        states.append(torch.cat([solvers.navier_stokes(part, forcing, viscosity, time) for part in parts]))
    return OperatorDataset(
        cell, torch.stack(states[:-1], 1).flatten(0, 1), cell, torch.stack(states[1:], 1).flatten(0, 1)
    )


def _check_dataset_size(dim: int = 1, **counts: int) -> None:
    """The inputs and the outputs each have the product of `counts`, in which `points` counts for each axis."""
    factors = (whole_number(name, count) ** (dim if name == "points" else 1) for name, count in counts.items())
    request = ", ".join(f"{name}={count}" for name, count in counts.items())
    check_memory(f"A dataset with {request}", 2 * math.prod(factors) * FLOAT_BYTES)


def _on_line(n: int, seed: int, points: int, family: Family | None) -> tuple[Domain, Field]:
    _check_dataset_size(n=n, points=points)
    line = Interval(0, 1, points, rule="uniform")
    require("family", family, (Family, type(None)), "a family such as ex.Polynomials(4)")
    return line, (family or GaussianRandomField(0.2)).sample(line, n, seed)


def _moment(f: Field, power: int, y: Tensor) -> Tensor:
    """The integral of `x**power * f` from 0 to each y, `(batch or 1, points, 1)`."""
    ends, (nodes, weights) = torch.linspace(0, 1, _CELLS + 1, dtype=torch.float64), gauss_rule(0, 1 / _CELLS, 3)
    x = (ends[:-1, None] + nodes).flatten()
    cells = (f(x)[..., 0] * x**power).view(len(f), _CELLS, -1) @ weights
    return at_points(torch.nn.functional.pad(cells.cumsum(1), (1, 0))[..., None], [stencil(ends, None, y[..., 0], 0)])
