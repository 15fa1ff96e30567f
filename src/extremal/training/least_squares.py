"""Solving for the head of a branch-times-trunk operator, with its hidden layers as they are."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from extremal.errors import ExtremalError
from extremal.networks import evaluating, pushforward
from extremal.operators.separable import Separable, expand, with_constant
from extremal.optimize import Quadratic, Tangent
from extremal.training.method import Method
from extremal.training.objective import Objective
from extremal.training.operator_terms import OperatorTerm

_MOST_NUMBERS = 2**26
_MOST_COEFFICIENTS = 2000
_HELD_OUT = 0.1
_NEWTON_STEPS = 6


@dataclass(frozen=True)
class LeastSquares(Method):
    """For a DeepONet, its kin and BelNet: ridge regression for the last layer, in seconds and often to many digits.

    It takes two steps. The first uses the features that are linear in the input, and the second all. In each, the
    ridge is lowered until the error on a tenth of the functions, which are held out, stops falling.
    """

    steps = 3
    ending = "solved"
    interval = 1
    resumable = False

    def patience(self, steps: int) -> int:
        return steps + 1

    @staticmethod
    def obstacle(objective: Objective) -> str | None:
        model, term = objective.model, objective.terms[0]
        if not (isinstance(model, Separable) and isinstance(term, OperatorTerm) and model.head.requires_grad):
            return "needs a DeepONet, one of its kin or a BelNet, with a trainable head"
        tables = sum(y.points.shape[:2].numel() * len(orders) for y, orders in term.probes) * model.head.shape[1]
        largest = max(tables, len(term.u) * max(sum(term.rows.values()), len(model.head)))
        if largest > _MOST_NUMBERS or model.head[0].numel() > _MOST_COEFFICIENTS:
            return "would take too much memory on this data"
        return None

    def run(self, objective: Objective, steps: int, done: int) -> Iterator[None]:
        if obstacle := self.obstacle(objective):
            raise ExtremalError(f"Least squares {obstacle}. Use Adam.")
        model, term = objective.model, objective.terms[0]
        assert isinstance(model, Separable)
        assert isinstance(term, OperatorTerm)
        with torch.no_grad(), evaluating(model):
            head = _Head(model, term, objective.generator)
        every = torch.arange(len(model.head))
        for columns in [torch.cat([every[: model.linear], every[-1:]]), every] if model.linear else [every]:
            objective.held_out = head.improve(columns)
            yield
            if objective.held_out <= 100 * head.eps:
                return


class _Head:
    def __init__(self, model: Separable, term: OperatorTerm, generator: torch.Generator) -> None:
        self.model, self.term, self.eps = model, term, torch.finfo(model.dtype).eps
        self.every = torch.arange(len(term.u))
        parts = self.every.split(term.chunk_points // term.points + 1)
        codes = (model.encode(term.x.select(part), model.standardised(term.u[part])) for part in parts)
        self.features = with_constant(torch.cat(list(codes))).double()
        self.tables = [[table.double() for table in model.tables(*probe)] for probe in term.probes]
        order, spare = torch.randperm(len(term.u), generator=generator), int(_HELD_OUT * len(term.u))
        self.kept, self.spare = order[spare:], order[:spare] if spare else order
        # A head that has learned nothing would only leave its random part in the answer.
        weights = model.head.detach().flatten(1).double()
        self.plain = self.held_out(0 * weights) or 1.0
        self.weights = weights.clone() if self.held_out(weights) < self.plain / 2 else 0 * weights

    def errors(self, index: Tensor, coefficients: Tensor) -> Tensor:
        coefficients, jets = coefficients.unflatten(1, self.model.head.shape[1:]), []
        for tables, (_, orders) in zip(self.tables, self.term.probes, strict=True):
            values = (expand((t[index] if len(t) > 1 else t).to(coefficients), coefficients) for t in tables)
            jets.append([self.model.physical(*pair) for pair in zip(values, orders, strict=True)])
        return self.term.errors(index, jets) / len(index) ** 0.5

    @torch.no_grad()
    def held_out(self, weights: Tensor) -> float:
        """In the model's own dtype, whose rounding is what limits the size of the weights."""
        coefficients = self.features[self.spare].to(self.model.dtype) @ weights.to(self.model.dtype)
        return float(self.errors(self.spare, coefficients).norm().nan_to_num(math.inf))

    def improve(self, columns: Tensor) -> float:
        """Add the best correction in some features to the head, and return the held-out error against that of no head.

        The unknowns are in the singular vectors of the features, and in those of the response to the coefficients of
        one function. For a linear problem on shared points that makes the equations diagonal.
        """
        _, sizes, left = torch.linalg.svd(_triangle(self.features[self.kept][:, columns]), full_matrices=False)
        _, gains, right = torch.linalg.svd(_triangle(self._responses()), full_matrices=False)
        singular, rotated = torch.outer(sizes / len(self.kept) ** 0.5, gains), self.features[:, columns] @ left.T
        base, change = self.features @ self.weights, torch.zeros_like(singular)

        def solve(index: Tensor, change: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
            rows, count = (int((each > ridge / 3).sum()) for each in (singular[:, 0], singular[0]))
            start, table, change = base[index], rotated[index, :rows], change.clone()
            change[:rows, :count] = _gauss_newton(
                lambda z: self.errors(index, start + table @ z @ right[:count]),
                change[:rows, :count],
                singular[:rows, :count],
                ridge,
            )
            return change, self.weights.index_add(0, columns.to(change.device), left.T @ change @ right)

        error, best, misses = self.held_out(self.weights), None, 0
        for digits in range(2, round(3 - math.log10(self.eps))):
            change, weights = solve(self.kept, change, ridge := float(singular[0, 0]) / 10**digits)
            before, error = error, min(error, self.held_out(weights))
            best = (change, ridge) if error < before else best
            misses = 0 if error < 0.97 * before or best is None else misses + 1
            if misses == 2:
                break
        if best:
            self.weights = solve(self.every, *best)[1]
        self.model.head.detach().copy_(self.weights.view_as(self.model.head))
        return error / self.plain

    def _responses(self) -> Tensor:
        """How the errors of a few functions change with each of their coefficients, as `(rows, coefficients)`."""
        count = self.weights.shape[1]
        index = self.kept[: max(8, 20 * count // sum(self.term.rows.values()))]
        _, push, _ = _linearise(lambda c: self.errors(index, c), self.features[index] @ self.weights)
        units = torch.eye(count).to(self.weights)
        return torch.stack([push(unit.expand(len(index), -1)).flatten() for unit in units], 1)


def _triangle(matrix: Tensor) -> Tensor:
    return torch.linalg.qr(matrix, mode="r").R


def _linearise(function: Callable[[Tensor], Tensor], z: Tensor) -> tuple[Tensor, Callable, Callable]:
    """The value, and the products with the Jacobian and with its transpose."""
    with torch.enable_grad():
        z = z.detach().requires_grad_()
        value = function(z)
    return value.detach(), pushforward(value, z), lambda r: torch.autograd.grad(value, z, r, retain_graph=True)[0]


@torch.no_grad()
def _gauss_newton(errors: Callable[[Tensor], Tensor], z: Tensor, singular: Tensor, ridge: float) -> Tensor:
    """Lower `|errors(z)|**2 + |ridge * z|**2`. The Jacobian is about diagonal, with the values `singular`."""
    diagonal, none = (singular**2 + ridge**2).flatten(), z.new_zeros(0, z.numel())
    for _ in range(_NEWTON_STEPS):
        residual, push, pull = _linearise(errors, z)

        def product(v: Tensor, push: Callable = push, pull: Callable = pull) -> Tensor:
            return pull(push(v.view_as(singular))).flatten() + ridge**2 * v

        force, loss = -(pull(residual) + ridge**2 * z).flatten(), residual.square().sum() + (ridge * z).square().sum()
        tangent = Tangent(Quadratic(product, lambda v: v / diagonal, none.clone, lambda: True), none)
        if not tangent.norm(force) ** 2 > 0.02 * loss:
            break
        step = tangent.descend(force, 0.1, most=30).solution.view_as(z)
        trials = (z + step / 2**k for k in range(12))
        if (
            better := next((t for t in trials if errors(t).square().sum() + (ridge * t).square().sum() < loss), None)
        ) is None:
            break
        z = better
    return z
