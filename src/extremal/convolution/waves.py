"""A convolution as a factor for each wave.

That is exact along periodic axes. An axis with ends gets a period so long that the kernel, cut off at the domain's
diameter, never reaches an image. A singular kernel then needs no care, and the error is that of the function's series.
"""

import math
from collections.abc import Sequence

import sympy as sp
import torch
from torch import Tensor

from extremal.convolution.line import Linear
from extremal.convolution.profile import Profile, panels
from extremal.domains import Domain, LatticeCell, ProductRule
from extremal.domains.stencils import combine, stencil
from extremal.errors import ExtremalError
from extremal.lowering import Lowered
from extremal.signature import Orders

_MOST_PERIODS = 64
_TABLE_STEP = 0.1
_CHUNK = 2**21


def by_waves(kernel: Profile, offset: Tensor, domain: ProductRule, axes: Sequence[int], orders: Orders) -> Linear:
    """Along some axes of a grid, which come last in the values."""
    lengths = [domain.bounds[axis][1] - domain.bounds[axis][0] for axis in axes]
    closed, reach = kernel.formulas.shape.spectrum is not None and all(domain.wraps[axis] for axis in axes), 0.0
    if not closed:
        reach = kernel.reach(max(lengths))
        if not any(domain.wraps[axis] for axis in axes):
            reach = min(reach, math.hypot(*lengths) + float(offset.detach().norm()))
        else:
            _check_periodic_reach(kernel, reach, max(lengths), domain)
    waves, matrices = [], {}
    for number, (axis, length) in enumerate(zip(axes, lengths, strict=True)):
        points, weights = domain.rules[axis]
        period = length if domain.wraps[axis] else length + reach + abs(float(offset[number].detach()))
        count = len(points) if domain.wraps[axis] else int(period / float(points.diff().max())) - 1 | 1
        waves.append(torch.fft.fftfreq(count, period / count / (2 * math.pi), dtype=torch.float64))
        if not domain.wraps[axis]:
            phases = torch.exp(1j * waves[-1][:, None] * points)
            matrices[number - len(axes)] = (phases.H * weights[:, None], phases / period)
    grid = torch.meshgrid(*waves, indexing="ij")
    factors = _closed_form(kernel, grid) if closed else _transform(kernel, grid, reach)
    factors = _shift_and_differentiate(factors, grid, offset, orders)
    return _with_walls(factors, matrices) if matrices else _periodic(factors)


def build_lattice_convolution(kernel: Profile, cell: LatticeCell, orders: Orders) -> Linear:
    """Return a derivative of the periodic convolution in a slanted cell, as a map of values `(..., points)`."""
    wave_vectors = cell.compute_wave_vectors()
    if kernel.formulas.shape.spectrum is not None:
        factors = _closed_form(kernel, wave_vectors)
    elif kernel.formulas.radial:
        edge_length = float(cell.lattice.norm(dim=1).max())
        reach = kernel.reach(edge_length)
        _check_periodic_reach(kernel, reach, edge_length, cell)
        factors = _transform(kernel, wave_vectors, reach)
    else:
        raise ExtremalError(
            f"In a slanted or sheared cell, the kernel {kernel.formulas.term} must be radial or an ex.FourierSymbol."
        )
    convolve = _periodic(_shift_and_differentiate(factors, wave_vectors, kernel.offset, orders))
    return lambda values: convolve(values.unflatten(-1, cell.grid_shape)).flatten(-cell.dim)


def _check_periodic_reach(kernel: Profile, reach: float, period: float, domain: Domain) -> None:
    if reach > _MOST_PERIODS * period:
        raise ExtremalError(
            f"The kernel {kernel.formulas.term} falls off too slowly to be summed over the periods of {domain}. "
            "Cut it off with Piecewise, or if every axis is periodic, write it as an ex.FourierSymbol."
        )


def _shift_and_differentiate(factors: Tensor, wave_vectors: Sequence[Tensor], offset: Tensor, orders: Orders) -> Tensor:
    for k, shift, order in zip(wave_vectors, offset, orders, strict=True):
        factors = factors * torch.exp(-1j * k * shift) * 1j**order * k**order
    return factors


def compute_real_fft_factors(factors: Tensor) -> Tensor:
    """Return the factors for a real FFT that give the real part of what `factors` give through a complex one.

    The shortest wave of an even grid is its own mirror image, so only the real part of its factor can act.
    """
    dims = tuple(range(factors.ndim))
    mirrored = factors.flip(dims).roll([1] * len(dims), dims).conj()
    return ((factors + mirrored) / 2)[..., : factors.shape[-1] // 2 + 1]


def _periodic(factors: Tensor) -> Linear:
    dims = tuple(range(-factors.ndim, 0))
    half = compute_real_fft_factors(factors)

    def apply(values: Tensor) -> Tensor:
        spectrum = torch.fft.rfftn(values, dim=dims)
        return torch.fft.irfftn(spectrum * half.to(spectrum), factors.shape, dims)

    return apply


def _with_walls(factors: Tensor, matrices: dict[int, tuple[Tensor, Tensor]]) -> Linear:
    periodic = [dim for dim in range(-factors.ndim, 0) if dim not in matrices]

    def through(values: Tensor, way: int) -> Tensor:
        for dim, pair in matrices.items():
            values = (values.movedim(dim, -1) @ pair[way].to(values)).movedim(-1, dim)
        return values

    def apply(values: Tensor) -> Tensor:
        spectrum = through(torch.fft.fftn(values, dim=periodic) if periodic else values + 0j, 0)
        spectrum = through(spectrum * factors.to(spectrum), 1)
        return (torch.fft.ifftn(spectrum, dim=periodic) if periodic else spectrum).real

    return apply


def _closed_form(kernel: Profile, grid: Sequence[Tensor]) -> Tensor:
    origin = torch.stack([k == 0 for k in grid]).all(0)
    if kernel.spectrum([grid[0].new_zeros(1)] * len(grid)).isfinite():
        factors = kernel.spectrum(grid)
    else:
        factors = torch.where(origin, kernel.mean, kernel.spectrum([k + origin * k.abs().max() for k in grid]))
    if not factors.isfinite().all():
        raise ExtremalError(f"{kernel.formulas.term} is not finite at every wave number of the grid.")
    if not torch.allclose(kernel.spectrum([-k[~origin] for k in grid]).conj(), factors[~origin], rtol=1e-9, atol=0):
        raise ExtremalError(
            f"{kernel.formulas.term} would make a real function complex. Its value at -k must be the conjugate of that "
            "at k: write Abs(k) for the norm, and I*k for a derivative."
        )
    return factors


def _transform(kernel: Profile, grid: Sequence[Tensor], reach: float) -> Tensor:
    """The Fourier transform of a kernel within `reach`. In more than one dimension it must be radial."""
    norms, back = torch.stack(list(grid)).square().sum(0).sqrt().unique(return_inverse=True)
    top = float(norms[-1]) * reach
    table = torch.arange(top / _TABLE_STEP + 8, dtype=torch.float64) * (_TABLE_STEP / reach)
    wanted = table if len(table) < len(norms) else norms
    steps = torch.linspace(0, reach, math.ceil(top / 1.5) + 33, dtype=torch.float64)
    edges = torch.cat([steps, 8 * steps[1] * kernel.grading, kernel.breaks.abs().clamp(max=reach)])
    r, weights = (part.flatten() for part in panels(edges[None])[:2])
    parts, ahead = wanted.split(max(1, _CHUNK // len(r))), kernel(r) * weights
    if len(grid) == 1:
        behind = kernel(-r) * weights
        even = torch.cat([torch.cos(k[:, None] * r) @ (ahead + behind) for k in parts])
        odd = torch.cat([torch.sin(k[:, None] * r) @ (behind - ahead) for k in parts])
        transform = torch.stack([even, odd])
    else:
        z = sp.Symbol("z")  # the integral of a wave over a circle or a sphere, divided by a power of its radius
        shell = Lowered([2 * sp.pi * sp.besselj(0, z) if len(grid) == 2 else 4 * sp.pi * sp.sin(z) / z], [z])
        weighted = ahead * r ** (len(grid) - 1)
        transform = torch.cat([shell(k[:, None] * r + 1e-100)[0] @ weighted for k in parts])[None]
    if wanted is table:
        transform = combine(transform, *stencil(table, None, norms, 0, 8))
    return transform[0, back] + (1j * grid[0].sign() * transform[1, back] if len(grid) == 1 else 0j)
