"""Levenberg-Marquardt on small samples that are redrawn toward the hard points."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import normalize

from extremal.errors import ExtremalError, whole_number
from extremal.functionals import NIF
from extremal.functionals.inner import Inner
from extremal.functionals.params import Constants
from extremal.operators import Operator
from extremal.optimize import Evidence, LevenbergMarquardt
from extremal.training.method import Method
from extremal.training.objective import Objective
from extremal.training.term import Batch

MAX_WEIGHTS = 10**5
_POINTS_PER_WEIGHT = 2.5
_LAST_LAYER = 32
_BOLDEST = 1e3
_MEMORY = 0.8
_NOISY = 0.3
_LEAST_NOISE = 1e-5
_PROGRESS = 0.97
_IDLE_ROUNDS = 4
_JACOBIAN_NUMBERS = 2**25


@dataclass(frozen=True)
class GaussNewton(Method):
    """The default up to 2,500 weights. A step costs the cube of their number, and a few hundred steps give many digits.

    `batch` is the number of points in a step: by default 2.5 for each weight, or what fits a Jacobian of 256 MB.
    """

    batch: int | None = None

    steps = 1000
    interval = 10

    def __post_init__(self) -> None:
        if self.batch is not None:
            whole_number("batch", self.batch)

    def patience(self, steps: int) -> int:
        return 80

    def run(self, objective: Objective, steps: int, done: int) -> Iterator[None]:
        if isinstance(objective.model, Operator):
            raise ExtremalError(
                "Gauss-Newton fits functionals. For an operator use 'adam', 'lbfgs' or 'least-squares'."
            )
        if objective.size > MAX_WEIGHTS:
            raise ExtremalError(f"Gauss-Newton takes up to {MAX_WEIGHTS:,} weights; got {objective.size:,}. Use Adam.")
        memory, team = objective.memory, objective.team
        if not done:
            units, urgencies = step_units(objective), [torch.zeros_like(pool.shares) for pool in objective.pools]
            memory |= {"units": units, "x": objective.get() / units, "urgencies": urgencies, "solver": {}}
            memory |= {"growth": 1, "lowest": math.inf, "idle": 0}
        solver = LevenbergMarquardt(**memory["solver"])
        memory["solver"], units, x = vars(solver), memory["units"].to(objective.start), memory["x"].to(objective.start)
        while not (math.isfinite(solver.reached) and self._settled(objective, solver.reached)):
            batches: list[Batch] = []
            counts = self._counts(objective, memory["growth"])
            for pool, count, urgency, losses in zip(
                objective.pools, counts, memory["urgencies"], objective.latest.losses, strict=True
            ):
                # Without a memory, a hard point would leave the sample as soon as it is fitted, and go wrong again.
                urgency.mul_(_MEMORY).add_(normalize(losses.sqrt(), p=1, dim=0, eps=1e-300))
                batches.extend(pool.thin(count, objective.generator, urgency).mine(team).batches())
            residuals = partial(_residuals, objective, batches, units)
            few = objective.values_alone and counts[0] == len(objective.pools[0])
            for step in range(self.interval - done % self.interval):
                with torch.no_grad():
                    jacobians = [batch.jacobian().flatten(0, 1).double() for batch in batches]
                    jacobian = (torch.cat(jacobians) if len(jacobians) > 1 else jacobians[0]).mul_(units)
                    del jacobians
                    if few:
                        rows, errors = (team.cat(each)[: counts[0]] for each in (jacobian, residuals(x)))
                        if _only_noise_is_left(rows, errors, x - objective.start / units):
                            return
                    better = solver.step(residuals, x, jacobian, team)
                memory["x"] = x = x if better is None else better
                objective.set(x * units)
                if better is None and step == 0:
                    return
                yield
            done = 0

    def _settled(self, objective: Objective, fitted: float) -> bool:
        """A sample that cannot be fitted much better than the rest is limited by noise, which more points average."""
        memory, loss = objective.memory, objective.latest.loss
        room = self._counts(objective, memory["growth"]) != self._counts(objective, 2 * memory["growth"])
        noisy = not self.batch and room and fitted > _NOISY * loss and loss > _LEAST_NOISE**2 * objective.baseline
        memory["idle"] = 0 if loss < _PROGRESS * memory["lowest"] else memory["idle"] + noisy
        memory["growth"] *= 2 if noisy and memory["idle"] else 1
        memory["lowest"] = min(memory["lowest"], loss)
        return memory["idle"] >= _IDLE_ROUNDS

    def _counts(self, objective: Objective, growth: int) -> list[int]:
        """How many items of each term make a step."""
        wanted = self.batch or growth * _POINTS_PER_WEIGHT * objective.size
        counts = []
        for pool in objective.pools:
            rows, items = sum(pool.term.rows.values()), min(wanted / pool.term.telling, len(pool))
            counts.append(math.ceil(items if self.batch else min(items, _JACOBIAN_NUMBERS / objective.size / rows)))
        return counts


def _only_noise_is_left(jacobian: Tensor, residuals: Tensor, moved: Tensor) -> bool:
    """A network can pass through a few values exactly, noise and all, and its FD would then be wild."""
    return bool(moved.any()) and float(residuals @ residuals) <= Evidence(jacobian, jacobian @ moved - residuals).misfit


def step_units(objective: Objective) -> Tensor:
    """The size of step that costs each weight the same damping.

    A network's last layer is cheap to move. So the fit leans on it, and bends the hidden units no more than it must,
    which keeps the model right for a way beyond the outermost data. A formula's constant may have any
    size, so it goes by its effect on the labels.
    """
    last = {
        id(weight)
        for module in objective.model.modules()
        if isinstance(module, NIF | Inner)
        for layer in [layer for layer in module.network.modules() if isinstance(layer, torch.nn.Linear)][-1:]
        for weight in layer.parameters()
    }
    units = torch.cat(
        [torch.full_like(w, _LAST_LAYER if id(w) in last else 1).flatten() for w in objective.trainable]
    ).double()
    free = {id(module.free) for module in objective.model.modules() if isinstance(module, Constants)}
    constant = torch.cat([torch.full([w.numel()], id(w) in free) for w in objective.trainable]).to(units.device)
    if constant.any():
        with torch.no_grad():
            samples = (pool.thin(1 + 256 // pool.term.points, objective.stream("units")) for pool in objective.pools)
            squares = sum(b.jacobian().double().square().sum((0, 1)) for each in samples for b in each.batches())
        # One that has no effect yet, as an exponent beside a factor of zero, goes by its own size.
        sizes, effect = objective.get().abs(), torch.as_tensor(squares / objective.baseline).sqrt()
        sizes = (1 / effect).minimum(_BOLDEST * sizes.where(sizes > 0, torch.inf)).nan_to_num(1, 1)
        units = sizes.where(constant, units)
    return units


def _residuals(objective: Objective, batches: list[Batch], units: Tensor, x: Tensor) -> Tensor:
    objective.set(x * units)
    return torch.cat([batch.residuals().flatten() for batch in batches]).double()
