"""A preconditioner for spectral spaces that are too large for a matrix.

With constant coefficients, a sum of squares of derivatives is diagonal in a product of one eigenbasis for each axis.
"""

from functools import reduce
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from extremal.optimize import Linear
from extremal.signature import Feature, Orders
from extremal.spaces.forms import Form
from extremal.spaces.maps import Kronecker, Table

if TYPE_CHECKING:
    from extremal.spaces.product import SpectralSpace


def diagonalised(space: "SpectralSpace", form: Form, free: Tensor) -> Linear:
    solvers = []
    for name, span in space.spans.items():
        squares = {
            a.feature.orders: weights
            for (a, _), weights in form.items()
            if a.feature.name == name and a is space.map(a.feature, space.domain)
        }
        mask = free[span].reshape(space.shapes[name])
        solvers.append(_by_waves(space, squares) if space.domain.periodic else _by_modes(space, name, squares, mask))
    return lambda b: torch.cat([solve(b[span]) for solve, span in zip(solvers, space.spans.values(), strict=True)])


def _by_waves(space: "SpectralSpace", squares: dict[Orders, Tensor]) -> Linear:
    """The unknowns are values at points, so a factor at each point can even out the coefficients first."""
    shape, bounds = space.domain.shape, space.domain.bounds
    steps = [(b - a) / (2 * torch.pi * n) for (a, b), n in zip(bounds, shape, strict=True)]
    waves = [torch.fft.fftfreq(n, step, dtype=torch.float64) for n, step in zip(shape, steps, strict=True)]
    powers = {orders: [k ** (2 * n) for k, n in zip(waves, orders, strict=True)] for orders in squares}
    diagonal = reduce(torch.add, (w * torch.stack([k.mean() for k in powers[o]]).prod() for o, w in squares.items()))
    scale = diagonal.rsqrt().reshape(shape)
    symbol = reduce(torch.add, ((weights / diagonal).mean() * _outer(powers[o]) for o, weights in squares.items()))
    inverse = 1 / symbol.reshape(shape)[..., : shape[-1] // 2 + 1]
    return lambda b: (
        torch.fft.irfftn(torch.fft.rfftn(scale * b.reshape(shape)).mul_(inverse), shape).mul_(scale).flatten()
    )


def _by_modes(space: "SpectralSpace", name: str, squares: dict[Orders, Tensor], free: Tensor) -> Linear:
    """Conditions fix whole faces, so the free functions are a product too."""
    top, factors, energies = space.orders[name], [], []
    for axis, ((_, weights), (a, b)) in enumerate(zip(space.domain.rules, space.domain.bounds, strict=True)):
        tables = [space.factor(name, axis, n, space.domain).matrix for n in range(top + 1)]
        kept = torch.eye(free.shape[axis], dtype=torch.float64)[
            :, free.movedim(axis, 0).reshape(free.shape[axis], -1).any(1)
        ]
        mass, stiffness = ((tables[n] @ kept).T @ (weights[:, None] * tables[n] @ kept) for n in (0, top))
        # Against the sum of the two, since the mass matrix alone is ill conditioned.
        whiten = torch.linalg.cholesky(mass + stiffness * ((b - a) / 2) ** (2 * top)).inverse()
        modes = kept @ whiten.T @ torch.linalg.eigh(whiten @ mass @ whiten.T).eigenvectors
        factors.append(Table(modes))
        energies.append([weights @ (table @ modes) ** 2 for table in tables])
    volume = space.domain.weights.sum()
    symbol = sum(
        weights.sum() / volume * _outer([each[n] for each, n in zip(energies, orders, strict=True)])
        for orders, weights in squares.items()
    )
    change = Kronecker(Feature(name, ()), slice(None), factors)
    return lambda b: change(change.adjoint(b) / symbol)


def _outer(vectors: list[Tensor]) -> Tensor:
    return reduce(torch.kron, vectors)
