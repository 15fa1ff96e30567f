"""A variational problem on one trial space, as Newton's method takes it."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from extremal.fields import Field
from extremal.optimize import Linear, Quadratic
from extremal.signature import Feature, multi_indices
from extremal.solve.bounds import Slacks
from extremal.solve.statement import Statement
from extremal.solve.terms import Local, term
from extremal.spaces import Form, Space


class Discrete:
    """`x` is any point that meets the boundary conditions, and `free` marks the unknowns that they leave."""

    def __init__(self, statement: Statement, given: dict[str, Field], space: Space, x: Tensor, free: Tensor) -> None:
        self.space, self.free, self.damped, self._mask = space, free, space.damped, free.double()
        self.eps = statement.eps
        self.length = max(b - a for a, b in space.domain.bounds) or 1.0
        self.energies = [term(statement.J, space, space.domain, given)]
        self.energies += [
            term(J, space, face, given) for J, facets in statement.energies for face in space.traces(facets)
        ]
        self.constraints = [term(N, space, space.domain, given) for N, _ in statement.constraints]
        self.targets = x.new_tensor([target for _, target in statement.constraints])
        self.slacks = Slacks(space, statement.bounds, x, free)
        self.shares, self.slack_change = self.slacks.shares, self.slacks.change
        self.total, self.violations, self.normals = map(_last, (self._total, self._violations, self._normals))
        self._metric: Quadratic | None = None
        self._recent: tuple[Form, bool, Quadratic] | None = None

    def value(self, x: Tensor) -> float:
        return self.total(x)[0]

    def _total(self, x: Tensor) -> tuple[float, float]:
        """The value, and the size of its terms."""
        values, sizes = zip(*(energy.value(x) for energy in self.energies), strict=True)
        return sum(values), sum(sizes)

    def _violations(self, x: Tensor) -> tuple[Tensor, Tensor]:
        values, sizes = x.new_tensor([constraint.value(x) for constraint in self.constraints]).reshape(-1, 2).T
        return values - self.targets, sizes

    def _normals(self, x: Tensor) -> Tensor:
        rows = [self._mask * constraint.expand(x, False).gradient for constraint in self.constraints]
        return torch.stack(rows) if rows else x.new_zeros(0, len(x))

    def expand(self, x: Tensor, second: bool = True) -> "_Neighbourhood":
        return _Neighbourhood(self, x, [energy.expand(x, second) for energy in self.energies])

    def slack_gradient(self, x: Tensor, weights: Tensor) -> Tensor:
        return self._mask * self.slacks.gradient(x, weights)

    def lift(self, x: Tensor) -> Tensor:
        total = torch.zeros_like(x)
        for name in self.space.orders:
            slope = self.space.slope(x, Feature(name, (0,) * self.space.domain.dim), self.space.domain)
            total[slope.span] += slope.adjoint(self.space.domain.shares)
        return self._mask * total

    def sobolev(self, x: Tensor, lower: float = 1.0) -> Form:
        """The mean square of all derivatives up to each field's order, times `lower` for each order less."""
        form, domain = Form(), self.space.domain
        for name, top in self.space.orders.items():
            for orders in multi_indices(domain.dim, top):
                slope = self.space.slope(x, Feature(name, orders), domain)
                form[slope, slope] = domain.shares * (self.length ** (2 * sum(orders)) * lower ** (top - sum(orders)))
        return form

    def metric(self, x: Tensor, stiffness: Tensor | None = None) -> Quadratic:
        if stiffness is None and self._metric and not self.damped:
            return self._metric
        form = self.sobolev(x)
        form = form.plus(self.slacks.form(x, stiffness)).plus(self.space.ridge(form, 1e-6))
        quadratic = self.quadratic(form, lambda: form, stiffness is not None and not self.space.domain.periodic)
        self._metric = quadratic if stiffness is None else self._metric
        return quadratic

    def quadratic(
        self, form: Form, squares: Callable[[], Form], thorough: bool, others: Sequence[Linear] = ()
    ) -> Quadratic:
        """The matrix of a form plus `others`. Unless it can be factorised, a sum of `squares` stands in for it."""
        if self._recent and not others and self._recent[1] == thorough and self._recent[0].same_as(form):
            return self._recent[2]
        self._recent, space = None, self.space
        solve = space.invert(form, self.free, thorough) if space.exact(thorough) and not others else None
        attempts = (space.invert(squares(), self.free, thorough, jitter) for jitter in (1e-12, 1e-8, 1e-4, 1.0))
        precondition = solve or next(filter(None, attempts), self._mask.mul)
        products = [space.multiply(form, thorough), *others]

        def product(direction: Tensor) -> Tensor:
            first, *rest = (each(direction) for each in products)
            return sum(rest, first) * self._mask

        def convex() -> bool:
            return solve is not None or (not (others or space.exact(thorough)) and form.is_convex())

        quadratic = Quadratic(product, precondition, lambda: self._mask * squares().noise(space.size), convex)
        self._recent = None if others else (form, thorough, quadratic)
        return quadratic

    def squares(self, x: Tensor, form: Form) -> Form:
        """A sum of squares that resembles a form: its diagonal, made positive, and firm enough to have an inverse."""
        domain, result = self.space.domain, Form({(a, b): weights.abs() for (a, b), weights in form.items() if a is b})

        for name in self.space.orders:
            value = self.space.slope(x, Feature(name, (0,) * domain.dim), domain)
            mine = [a for a, _ in result if a.feature.name == name and a is self.space.slope(x, a.feature, domain)]
            units = {a: domain.shares * self.length ** (2 * a.feature.order) for a in (value, *mine)}
            firmness = max((_typical(result[a, a] / units[a]) for a in mine), default=0.0)
            if not firmness:  # nothing is known of this field's curvature
                result = result.plus(
                    Form({pair: w for pair, w in self.sobolev(x).items() if pair[0].feature.name == name})
                )
            shifts = sum(result[a, a] * (1e-2 / self.length ** (2 * a.feature.order)) for a in mine if a is not value)
            floors = {(a, a): 1e-10 * firmness * unit + (shifts if a is value else 0) for a, unit in units.items()}
            result = result.plus(Form(floors))
        return result


class _Neighbourhood:
    def __init__(self, problem: Discrete, x: Tensor, energies: list[Local]) -> None:
        self.problem, self.x, self.energies = problem, x, energies
        self.gradient = problem.free * sum((local.gradient for local in energies[1:]), energies[0].gradient)
        self.size = sum(local.size for local in energies)

    def hessian(self, multipliers: Tensor, stiffness: Tensor | None, damping: float, thorough: bool) -> Quadratic:
        problem, x, form, others = self.problem, self.x, Form(), list[Linear]()
        constraints = zip(
            (constraint.expand(x, True) for constraint in problem.constraints), (-multipliers).tolist(), strict=True
        )
        for local, factor in (*((energy, 1.0) for energy in self.energies), *constraints):
            form = form.plus(local.form, factor)
            if local.product:
                others.append(partial(_scaled, local.product, factor))
        # A factor of the local part alone would do no better there than the FFT, at many times the price.
        thorough &= not (
            others and stiffness is None and problem.space.domain.periodic and problem.space.domain.dim > 1
        )
        smooth = cache(lambda: problem.squares(x, form))
        added = problem.slacks.form(x, stiffness)
        added = added.plus(problem.space.ridge(smooth(), damping)) if damping else added
        return problem.quadratic(form.plus(added), cache(lambda: smooth().plus(added)), thorough, others)


def _scaled(product: Linear, factor: float, direction: Tensor) -> Tensor:
    return factor * product(direction)


def _typical(values: Tensor) -> float:
    """The median of a sample of the values, or their mean where most are zero."""
    values = values.nan_to_num(0, 0)
    return float(values[:: len(values) // 997 + 1].median()) or float(values.mean())


def _last(function: Callable[[Tensor], Any]) -> Callable[[Tensor], Any]:
    """Remembers its result for the latest tensor, which must not be changed in place."""
    memory: list[Any] = [None, None]

    def remembering(x: Tensor) -> Any:
        if x is not memory[0]:
            memory[:] = x, function(x)
        return memory[1]

    return remembering
