"""The time steps of a flow."""

import math
from collections.abc import Iterator
from typing import Literal

import torch
from torch import Tensor

from extremal.errors import ConvergenceError, ExtremalError
from extremal.fields import Arguments
from extremal.functionals import Functional, PointwiseFunctional
from extremal.optimize import Exponential
from extremal.solve.terms import PointwiseTerm, term
from extremal.spaces import Ladder, spectral_space

Dynamics = Literal["gradient", "conserved", "hamiltonian"]
_REFRESH = 50


class Motion:
    """The state is a spectrum. The FD is the gradient of the sum on the grid, which is what makes that sum fall."""

    def __init__(self, J: Functional, problem: Arguments, dynamics: Dynamics, tolerance: float) -> None:
        self.J, self.problem, self.falls = J, problem, dynamics != "hamiltonian"
        self.eps = torch.finfo(J.dtype).eps
        self.tolerance, shape = max(tolerance, 10 * self.eps), problem.domain.shape
        self.space = spectral_space(problem.domain, J.orders, Ladder([shape]))
        self.term = term(J, self.space, self.space.domain, problem.given)
        self.shape, self.axes = (len(J.orders), *shape), tuple(range(1, len(shape) + 1))
        numbers = [torch.fft.fftfreq(n, 1 / n, dtype=torch.float64).round() for n in shape]
        numbers = [k[..., : shape[-1] // 2 + 1] for k in torch.meshgrid(*numbers, indexing="ij")]
        waves = [k * (2 * math.pi / (b - a)) for k, (a, b) in zip(numbers, problem.domain.bounds, strict=True)]
        self.high = torch.stack([3 * k.abs() > n for k, n in zip(numbers, shape, strict=True)]).any(0)
        operators = {
            "gradient": -torch.ones_like(waves[0]),
            "conserved": -torch.stack(waves).square().sum(0),
            "hamiltonian": 1j * waves[0] * (2 * numbers[0].abs() < shape[0]),
        }
        self.operator = operators[dynamics] / problem.domain.weights[0]
        self.taken, self.energy, self.size = 0, math.nan, math.nan

    def march(self, times: list[float], steps: int) -> Iterator[tuple[Tensor, float]]:
        y = self.spectrum(self.space.project(self.problem.f))
        slope, now, energy = self.rate(y), 0.0, self.energy
        if not (slope.isfinite().all() and math.isfinite(energy)):
            raise ExtremalError("The functional or its derivative is not finite at the start. Keep inside its domain.")
        length, methods = min(times[-1], 1e-3 * float(y.norm() / slope.norm()) or math.inf), dict[float, Exponential]()
        for time in times:
            while time - now > 1e-14 * time:
                if self.taken == steps or length < 1e-14 * now or length < 1e-30 * time:
                    raise ConvergenceError(
                        f"The flow stalled at t = {now:.6g} after {self.taken} steps. It may blow up or leave the "
                        "integrand's domain there. If not, raise steps or tolerance, or use a finer grid."
                    )
                if not methods or not self.taken % _REFRESH:
                    linear, methods = self.stiff_part(y), {}
                # Few distinct lengths, since each costs as much to prepare as a few steps.
                step = min(time - now, 2 ** (math.floor(4 * math.log2(length)) / 4))
                if step not in methods:
                    methods[step] = Exponential(linear, step)
                change, after, gap = methods[step].step(self.rate, y, slope)
                # Held against the change too: a slow drift would otherwise lag unseen behind long steps.
                scale = float(y.norm() + change.norm())
                allowed = (
                    min(self.tolerance * scale, self.tolerance**0.5 * float(change.norm())) + 10 * self.eps * scale
                )
                excess = float(gap.norm()) / (allowed + 1e-300)
                # A change at the level of rounding may raise an energy that is itself zero but for rounding.
                if (
                    self.falls
                    and self.energy > energy + 4 * self.eps * self.size
                    and change.norm() > 1e4 * self.eps * scale
                ):
                    excess = math.inf
                excess = math.inf if math.isnan(excess + self.energy) else excess
                self.taken += 1
                if excess <= 1:
                    y, slope, now, energy = y + change, after, now + step, self.energy
                factor = min(4, max(0.2, 0.9 * (excess + 1e-9) ** -0.25))
                length = max(length, step * factor) if factor >= 1 else step * factor
            yield y, energy

    def rate(self, y: Tensor) -> Tensor:
        """It leaves the energy of y in `energy`."""
        local = self.term.expand(self.values(y), False)
        self.energy, self.size = local.value, local.size
        return self.operator * self.spectrum(local.gradient)

    def stiff_part(self, y: Tensor) -> Tensor:
        """The rate's linear part with frozen coefficients, from the Hessian's response to impulses at a few points."""
        x = self.values(y)
        local, symbols = self.term.expand(x, True), []
        for i, values in enumerate(x.reshape(len(y), -1)):
            telling = [values, -values, *(weights for (a, b), weights in local.form.items() if a is b)]
            responses = []
            for point in {int(each.argmax()) for each in telling}:
                impulse = torch.zeros_like(x)
                impulse[i * len(values) + point] = 1
                responses.append((self.spectrum(local.hessian(impulse))[i] / self.spectrum(impulse)[i]).real)
            stacked = torch.stack(responses)
            symbols.append(stacked.amax(0).clamp_min(0) if self.falls else (stacked.amax(0) + stacked.amin(0)) / 2)
        return self.operator * torch.stack(symbols)

    def spectrum(self, x: Tensor) -> Tensor:
        return torch.fft.rfftn(x.reshape(self.shape), dim=self.axes)

    def values(self, y: Tensor) -> Tensor:
        return torch.fft.irfftn(y, self.shape[1:], self.axes).flatten()


class _LocalMotion(Motion):
    """Each feature is a factor on the spectrum, so one transform each way gives the rate."""

    J: PointwiseFunctional
    term: PointwiseTerm

    def __init__(self, J: PointwiseFunctional, problem: Arguments, dynamics: Dynamics, tolerance: float) -> None:
        super().__init__(J, problem, dynamics, tolerance)
        self.owners = torch.tensor([J.signature.fields.index(feature.name) for feature in J.varied])
        self.symbols = torch.stack(list(map(self.space.symbol, J.varied)))
        self.weight = float(problem.domain.weights[0])
        self.adjoints = self.symbols.conj() * (self.operator * self.weight)

    def rate(self, y: Tensor) -> Tensor:
        J, several = self.J, self.shape[0] > 1
        rows = torch.fft.irfftn((y[self.owners] if several else y) * self.symbols, self.shape[1:], self.axes)
        jet = self.term.known | dict(zip(J.varied, rows.flatten(1).to(J.device, J.dtype).unbind(), strict=True))
        integrand, *slopes = J.slopes(jet)
        self.energy, self.size = self.weight * integrand.sum().item(), self.weight * integrand.abs().sum().item()
        parts = torch.fft.rfftn(torch.stack(slopes).to(rows).view_as(rows), dim=self.axes).mul_(self.adjoints)
        return torch.zeros_like(y).index_add_(0, self.owners, parts) if several else parts.sum(0, True)


def motion_of(J: Functional, problem: Arguments, dynamics: Dynamics, tolerance: float) -> Motion:
    if isinstance(J, PointwiseFunctional) and J.local and J.varied:
        return _LocalMotion(J, problem, dynamics, tolerance)
    return Motion(J, problem, dynamics, tolerance)
