"""Damped Gauss-Newton steps that follow the bend of a narrow valley."""

import math
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from extremal.parallel import ALONE, Team

_TRIES = 40
_ITERATES = 9
_WORTHWHILE = 0.1
_BLOCK = 96


class LevenbergMarquardt:
    """Lowers a sum of squares, a step at a time. Only the damping carries over, so the problem may change between.

    A step d solves `J.T @ r(x + d) + damping * d = 0` by the chord method. The first iterate is the usual straight
    step, which leaves a curved valley almost at once. The later ones bend it back, at the cost of an evaluation each
    and no new Jacobian, and so allow steps that are many times longer.
    """

    def __init__(self, damping: float = 1e-2, reached: float = math.inf) -> None:
        """`reached` is the sum of squares after the last step."""
        self.damping, self.reached = damping, reached

    def step(
        self, residuals: Callable[[Tensor], Tensor], x: Tensor, jacobian: Tensor, team: Team = ALONE
    ) -> Tensor | None:
        """A point with a lower sum of squares than `x`, or None if there is none nearby.

        Each member of a team has as many rows of its own, and they add up their normal equations.
        """
        if team.size > 1 and team.size * jacobian.shape[0] < jacobian.shape[1]:
            return self.step(lambda point: team.cat(residuals(point)), x, team.cat(jacobian))
        current = residuals(x)
        # With fewer residuals than unknowns, solve the smaller system for z in d = -J.T @ z. Otherwise d = -z.
        dual = team.size * jacobian.shape[0] < jacobian.shape[1]
        system = _DampedSystem(jacobian.T if dual else jacobian, team)
        start, damping = float(team.sum(current @ current)), self.damping
        for attempt in range(_TRIES if start else 0):
            factor = system.factor(damping)
            z, values, best, lowest = x.new_zeros(len(factor)), current, x, math.inf
            for _ in range(_ITERATES):
                z += solve_factored(factor, (values if dual else team.sum(values @ jacobian)) - damping * z)
                trial = x - (z @ jacobian if dual else z)
                values = residuals(trial)
                total = float(team.sum(values @ values))
                gain = lowest - total
                if gain > 0:
                    best, lowest = trial, total
                if not gain > _WORTHWHILE * total * max(1 - total / start, 0):
                    break
            if lowest < start:
                self.damping, self.reached = damping / 5, lowest
                return best
            damping *= 2 if attempt < 4 else 8
        self.reached = start
        return None


def solve_factored(factor: Tensor, vector: Tensor) -> Tensor:
    """With a Cholesky factor. torch's `cholesky_solve` would copy that each time."""
    half = torch.linalg.solve_triangular(factor, vector[:, None], upper=False)
    return torch.linalg.solve_triangular(factor.mT, half, upper=True)[:, 0]


class _DampedSystem:
    """Triangular factors of `matrix.T @ matrix + damping`."""

    def __init__(self, matrix: Tensor, team: Team) -> None:
        self.matrix, self.team = matrix, team
        self.rounding = torch.finfo(matrix.dtype).eps * float(team.sum(torch.linalg.vector_norm(matrix) ** 2))

    def factor(self, damping: float) -> Tensor:
        identity = torch.eye(self.matrix.shape[1], dtype=self.matrix.dtype, device=self.matrix.device)
        if damping > self.rounding:
            factor, failed = torch.linalg.cholesky_ex(torch.add(self._lower_gram, identity, alpha=damping))
            if not failed:
                return factor
        # The product has rounded away what so small a damping would resolve. QR is slower, and keeps twice the digits.
        return torch.linalg.qr(torch.cat([self._triangle, damping**0.5 * identity]), mode="r").R.mT

    @cached_property
    def _triangle(self) -> Tensor:
        return self.team.cat(torch.linalg.qr(self.matrix, mode="r").R)

    @cached_property
    def _lower_gram(self) -> Tensor:
        """Cholesky reads only the lower triangle, and torch has no product that stops there."""
        size = self.matrix.shape[1]
        gram = self.matrix.new_zeros(size, size)
        for start in range(0, size, _BLOCK):
            stop = start + _BLOCK
            gram[start:stop, :stop] = self.matrix[:, start:stop].T @ self.matrix[:, :stop]
        return self.team.sum(gram)
