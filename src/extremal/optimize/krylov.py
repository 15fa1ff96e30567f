"""Newton's equations, by products with the Hessian alone, along the surface on which the constraints hold."""

from typing import NamedTuple

import torch
from scipy.sparse.linalg import LinearOperator, minres
from torch import Tensor

from extremal.optimize.problem import Quadratic

MOST_ITERATIONS = 500
_FLAT = 1e-10


class Outcome(NamedTuple):
    solution: Tensor
    iterations: int
    bend: Tensor | None = None
    """A direction without positive curvature, if one turned up and ended the search."""
    curvature: float = 1.0
    """Along that direction, relative to the preconditioner's."""


class Tangent:
    """A quadratic, restricted to the directions that are orthogonal to the rows of `normals`."""

    def __init__(self, quadratic: Quadratic, normals: Tensor) -> None:
        self.quadratic, self.normals = quadratic, normals
        self.across = torch.stack([quadratic.precondition(row) for row in normals]) if len(normals) else normals
        self._dual = balanced_inverse(normals @ self.across.T) @ self.across

    def multipliers(self, force: Tensor) -> Tensor:
        """The combination of the normals that comes nearest to a force."""
        return self._dual @ force

    def project(self, force: Tensor) -> Tensor:
        return force - self.multipliers(force) @ self.normals if len(self.normals) else force

    def flatten(self, direction: Tensor) -> Tensor:
        return direction - (self.normals @ direction) @ self._dual if len(self.normals) else direction

    def norm(self, force: Tensor) -> float:
        """The square root of the energy that a force would release, were the preconditioner exact."""
        force = self.project(force)
        return abs(float(force @ self.quadratic.precondition(force))) ** 0.5

    def descend(self, force: Tensor, tolerance: float, most: int = MOST_ITERATIONS) -> Outcome:
        """Conjugate gradients, until the norm of the remaining force has fallen by the factor `tolerance`."""
        rest = self.project(force)
        solution, direction = torch.zeros_like(rest), self.flatten(self.quadratic.precondition(rest))
        energy = float(rest @ direction)
        goal, length = tolerance**2 * energy, energy  # the squared norm of the direction, in the preconditioner
        for iteration in range(most):
            if not energy > max(goal, 0):
                return Outcome(solution, iteration)
            pushed = self.quadratic.product(direction)
            curvature = float(direction @ pushed)
            if not curvature > _FLAT * length:
                return Outcome(solution, iteration, direction * (energy / length), curvature / length)
            solution.add_(direction, alpha=energy / curvature)
            rest = self.project(rest.sub(pushed, alpha=energy / curvature))
            downhill = self.flatten(self.quadratic.precondition(rest))
            before, energy = energy, float(rest @ downhill)
            direction, length = downhill.add(direction, alpha=energy / before), energy + (energy / before) ** 2 * length
        return Outcome(solution, most)

    def balance(self, force: Tensor, tolerance: float) -> Outcome:
        """The same equations by MINRES, for which the Hessian may be indefinite."""
        scale, steps = self.norm(force), list[None]()
        if not scale:
            return Outcome(torch.zeros_like(force), 0)
        product, precondition = (
            LinearOperator((len(force),) * 2, lambda v, f=function: f(torch.tensor(v).ravel()).numpy(), dtype=float)
            for function in (
                lambda v: self.project(self.quadratic.product(self.flatten(v))),
                self.quadratic.precondition,
            )
        )
        options = {"rtol": 1e-3 * tolerance, "maxiter": 4 * MOST_ITERATIONS, "callback": lambda _: steps.append(None)}
        solution, _ = minres(product, (self.project(force) / scale).numpy(), M=precondition, **options)
        return Outcome(self.flatten(scale * torch.from_numpy(solution)), len(steps))

    def weakness(self) -> Outcome | None:
        """A direction without positive curvature, if there is one.

        A random force has a share of about 1/sqrt(size) along each mode. Conjugate gradients cannot remove the share
        of such a direction without meeting it, so a search that leaves far less shows that there is none.
        """
        if self.quadratic.convex():
            return None
        noise = self.quadratic.noise()
        search = self.descend(noise, 1e-2 / len(noise) ** 0.5)
        return None if search.bend is None else search


def balanced_inverse(matrix: Tensor) -> Tensor:
    """The pseudo-inverse after scaling to a unit diagonal, so that constraints in different units count alike."""
    if not len(matrix):
        return matrix
    scale = matrix.diagonal().abs().rsqrt().nan_to_num(0, 0)
    return scale[:, None] * torch.linalg.pinv((scale[:, None] * matrix * scale).nan_to_num(0, 0, 0), rtol=1e-13) * scale
