"""The functional derivative at each snapshot of a motion `u_t = G(FD)`."""

from collections.abc import Sized
from numbers import Real
from typing import Any

import sympy as sp
import torch
from torch import Tensor

from extremal.convolution import Convolver
from extremal.domains import Domain, Grid, ProductRule, as_tensor, require_domain
from extremal.errors import ExtremalError, require
from extremal.fields import MOST_UNCERTAIN, Sampled, time_derivative
from extremal.symbolic.kernels import FourierSymbol

_FEWEST = 5
_OUTLYING = 10


def read_trajectory(
    values: Any, domain: Domain, times: Any, dynamics: Any, smooth: bool
) -> tuple[Sampled, dict[str, Any]]:
    """The snapshots, and the options of a dataset that label them."""
    require_domain(domain)
    require("dynamics", dynamics, (str, Real, Sized, sp.Expr), "'gradient', 'conserved', 'hamiltonian', or G itself")
    f, times = Sampled(values, domain), as_tensor("times", times).detach().cpu().flatten()
    if len(times) != len(f) or len(times) < _FEWEST or not (times.diff() > 0).all():
        raise ExtremalError(
            f"times must rise, with an entry for each of {_FEWEST} snapshots or more; got {len(times)} times for "
            f"{len(f)} snapshots. The first axis of the values counts the snapshots."
        )
    clock, values = Grid(times), f.values.detach().cpu()
    if smooth:
        if not isinstance(domain, ProductRule):
            raise ExtremalError(f"Smoothing a trajectory needs an Interval, a Box or a Grid; got {domain}.")
        f, rates, errors = Sampled.smooth_motion(values, clock, domain)
    else:
        rates, errors = time_derivative(values, clock)
    errors, sizes = ((domain.shares @ each.square()).sum(1) for each in (errors, rates))
    sizes += (1e-10 * values.abs().max() / times.diff().min()) ** 2  # a field at rest has rates of rounding
    known = _trusted(errors, sizes, (domain.shares @ values.diff(dim=0).square()).sum(1).sqrt())
    error = float((errors[known].sum() / sizes[known].sum()).sqrt().nan_to_num(0))
    if error > MOST_UNCERTAIN:
        raise ExtremalError(
            f"The snapshots give the time derivative only to about {error:.0%}: they are too far apart or too noisy. "
            f"Take them more often{'' if smooth else ', or pass smooth=True'}."
        )
    derivative, floating = _undo(dynamics, rates, domain)
    if floating and domain.periodic and (domain.shares @ rates).norm() > 0.3 * (domain.shares @ rates**2).sum().sqrt():
        raise ExtremalError(f"The field's integral changes in time, which it cannot under {dynamics!r} dynamics.")
    mask = None if known.all() else known[:, None].expand(-1, len(domain))
    return f, {"derivative": derivative, "mask": mask, "up_to_constant": floating}


def _trusted(errors: Tensor, sizes: Tensor, moves: Tensor) -> Tensor:
    """The first moments of a stiff motion are often too quick for the snapshots, and the ends are one-sided.

    Such snapshots are left out, but not if they hold the motion itself, as in a run that soon comes to rest.
    """
    for harmless, share in ((1e-6, 0.5), (1e-3, 0.5), (3e-2, 0.01)):
        known = errors <= (_OUTLYING**2 * errors.median()).maximum(harmless**2 * sizes)
        if moves[known[1:] & known[:-1]].sum() >= share * moves.sum():
            return known
    return torch.ones_like(known)


def _undo(dynamics: Any, rates: Tensor, domain: Domain) -> tuple[Tensor, bool]:
    """The FD from the rates `(times, points, fields)`, and whether it is known only up to a constant."""
    k = sp.symbols(f"k:{domain.dim}")
    if isinstance(dynamics, str):
        if dynamics not in ("gradient", "conserved", "hamiltonian"):
            raise ExtremalError(f"dynamics must be 'gradient', 'conserved' or 'hamiltonian'; got {dynamics!r}.")
        if dynamics == "gradient":
            return -rates, False
        if not domain.periodic:
            return _integrated(dynamics, rates, domain), True
        dynamics = FourierSymbol(-sum(each**2 for each in k) if dynamics == "conserved" else sp.I * k[0], *k)
    if isinstance(dynamics, sp.Expr) and dynamics.has(FourierSymbol):
        return _divided(dynamics, rates, domain)
    matrix, count = as_tensor("dynamics", dynamics), rates.shape[2]
    matrix = matrix if matrix.ndim else matrix * torch.eye(count).double()
    if matrix.shape != (count, count) or torch.linalg.matrix_rank(matrix) < count:
        raise ExtremalError(
            f"As a number or a matrix for {count} fields, dynamics must have an inverse; got {dynamics}."
        )
    return rates @ matrix.inverse().T, False


def _integrated(dynamics: str, rates: Tensor, domain: Domain) -> Tensor:
    """From the left end. A conserved motion has no flux there."""
    if domain.dim > 1 or domain.axes is None:
        raise ExtremalError(f"{dynamics!r} dynamics needs a periodic domain, or an interval; got {domain}.")
    x = sp.Symbol("x")
    return Convolver(sp.Heaviside(x) * (x if dynamics == "conserved" else 1), (x,))(rates.mT, domain).mT


def _divided(operator: sp.Expr, rates: Tensor, domain: Domain) -> tuple[Tensor, bool]:
    convolver, impulse = (
        Convolver(operator, sp.symbols(f"x:{domain.dim}", cls=sp.Dummy)),
        torch.zeros_like(domain.weights),
    )
    if convolver.params:
        raise ExtremalError(f"dynamics holds the unknown {convolver.params[0]}. Write a number.")
    impulse[0] = 1
    factors = torch.fft.fftn(convolver(impulse, domain).reshape(domain.shape))
    lost = factors.abs() <= 1e-14 * factors.abs().max()
    # A first derivative also loses the shortest wave of an even grid, which a resolved function does not have.
    low = torch.stack(torch.meshgrid(*(torch.fft.fftfreq(n).abs() < 0.49 for n in domain.shape), indexing="ij")).all(0)
    if (lost & low).flatten()[1:].any():
        raise ExtremalError(
            f"{operator} sends more than the constants to zero, so the motion does not determine the FD."
        )
    dims = tuple(range(-domain.dim, 0))
    spectrum = torch.fft.fftn(rates.mT.unflatten(2, domain.shape), dim=dims) * (1 / factors).masked_fill(lost, 0)
    return torch.fft.ifftn(spectrum, dim=dims).real.flatten(2).mT, bool(lost.flatten()[0])
