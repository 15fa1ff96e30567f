"""Spaces on intervals and boxes: products of a basis on each axis."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from extremal.domains import Domain, ProductRule, as_domain, fejer_rule, gauss_rule, periodic_rule
from extremal.fields import Expansion, Field
from extremal.files import storable
from extremal.optimize import Linear
from extremal.signature import Feature
from extremal.spaces.axes import Axis, PeriodicAxis, PolynomialAxis
from extremal.spaces.diagonalised import diagonalised
from extremal.spaces.forms import Form
from extremal.spaces.inverses import cholesky
from extremal.spaces.maps import Factor, Kronecker, Map, sweep
from extremal.spaces.space import LinearSpace

_DENSE = {False: 300, True: 5000}
_LINE_POINTS = (2**10, 2**14)
_MOST_KEPT = 2**20
_SCATTERED_NUMBERS = 2**22


class ProductSpace(LinearSpace):
    domain: ProductRule

    def __init__(self, domain: ProductRule, orders: dict[str, int], axes: Mapping[str, Sequence[Axis]]) -> None:
        self.axes = axes
        self.shapes = {name: tuple(axis.size for axis in each) for name, each in axes.items()}
        super().__init__(domain, orders, [math.prod(shape) for shape in self.shapes.values()])

    def values(self, x: Tensor, feature: Feature, domain: Domain) -> Tensor:
        if domain.axes or domain.dim == 1:
            return super().values(x, feature, domain)
        shape = self.shapes[feature.name]
        function = Expansion(self.axes[feature.name], x[self.spans[feature.name]].reshape(1, 1, *shape))
        parts = domain.points.split(max(1, _SCATTERED_NUMBERS // max(*shape, math.prod(shape[:-1]))))
        return torch.cat([function.partial(as_domain(part), feature.orders).flatten() for part in parts])

    def project(self, field: Field) -> Tensor:
        columns = field(self.domain)[0].detach().cpu().double().T
        return torch.cat(
            [
                sweep([axis.projector(self.domain, i) for i, axis in enumerate(axes)], column, self.domain.shape)
                for axes, column in zip(self.axes.values(), columns, strict=True)
            ]
        )

    def prescribe(self, feature: Feature, facets: np.ndarray, target: Field) -> tuple[Tensor, Tensor]:
        """A derivative along a face fixes nothing there: it must follow from the other conditions."""
        axes, span = self.axes[feature.name], self.spans[feature.name]
        numbers = torch.arange(span.start, span.stop).reshape(self.shapes[feature.name])
        positions, values = [numbers.new_zeros(0)], [self.domain.weights.new_zeros(0)]
        for facet, face in zip(facets, self.traces(facets), strict=True):
            across, right = divmod(int(facet), 2)
            if feature.orders[across] == feature.order:
                index = -1 - feature.order if right else feature.order
                slope = axes[across].table(face, across, feature.order)[0, index]
                steps = [torch.clone if i == across else axis.projector(self.domain, i) for i, axis in enumerate(axes)]
                positions.append(numbers.select(across, index).flatten())
                values.append(sweep(steps, target(face).detach().flatten(), face.shape) / slope)
        return torch.cat(positions), torch.cat(values)


class Ladder(NamedTuple):
    """`rungs` holds the counts of terms of ever finer spaces, of which a search climbs at least `needed`."""

    rungs: Sequence[Sequence[int]]
    needed: int = 1
    adaptive: bool = False
    aim: float = LinearSpace.aim


@storable
class SpectralSpace(ProductSpace):
    """Polynomials along axes with ends, and Fourier series along periodic ones."""

    region: Domain
    ladder: Ladder

    def build_map(self, feature: Feature, domain: Domain) -> Map:
        factors = [self.factor(feature.name, axis, order, domain) for axis, order in enumerate(feature.orders)]
        return Kronecker(feature, self.spans[feature.name], factors)

    def factor(self, name: str, axis: int, order: int, domain: Domain) -> Factor:
        basis = self.axes[name][axis]
        if isinstance(basis, PeriodicAxis) and domain is self.domain:
            return basis.stiff_factor(order)
        return basis.factor(domain, axis, order)

    def symbol(self, feature: Feature) -> Tensor:
        """On a periodic domain, the factor by which a feature's `rfftn` differs from its field's."""
        lines: list[Tensor] = []
        for axis, order in zip(self.axes[feature.name], feature.orders, strict=True):
            assert isinstance(axis, PeriodicAxis)
            half = axis.stiff_multiplier(order)
            last = len(lines) == self.domain.dim - 1
            lines.append(half if last else torch.cat([half, half[1 : (axis.size + 1) // 2].flip(0).conj()]))
        return reduce(torch.kron, lines).reshape([len(line) for line in lines])

    def exact(self, thorough: bool) -> bool:
        return self.size <= _DENSE[thorough or (self.domain.dim == 1 and not self.domain.periodic)]

    def invert(self, form: Form, free: Tensor, thorough: bool, jitter: float = 0.0) -> Linear | None:
        return cholesky(form.dense(self.size), free, jitter) if self.exact(thorough) else diagonalised(self, form, free)

    def finer(self, x: Tensor) -> LinearSpace | None:
        return self._next

    @cached_property
    def _next(self) -> LinearSpace | None:
        rest = self.ladder._replace(rungs=self.ladder.rungs[1:], needed=self.ladder.needed - 1)
        return spectral_space(self.region, self.orders, rest) if rest.rungs else None

    def recipe(self) -> dict[str, Any]:
        return {"region": self.region, "orders": self.orders, "terms": self.ladder.rungs[0]}

    @staticmethod
    def from_recipe(region: Domain, orders: dict[str, int], terms: Sequence[int]) -> "SpectralSpace":
        return spectral_space(region, orders, Ladder([terms]))


def spectral_space(region: Domain, orders: dict[str, int], ladder: Ladder) -> SpectralSpace:
    """The first space of a ladder."""
    sizes = ladder.rungs[0]
    counts = tuple(count_rule_points(region, axis, size) for axis, size in enumerate(sizes))
    small = math.prod(counts) * max(sizes) <= _MOST_KEPT
    rule = (_kept_rule if small else _rule)(region.bounds, region.wraps, counts)
    axes: dict[str, Sequence[Axis]] = {
        name: [
            PeriodicAxis(size, a, (b - a) / (2 * math.pi))
            if wraps
            else PolynomialAxis(size, (a + b) / 2, (b - a) / 2, k)
            for size, (a, b), wraps in zip(sizes, region.bounds, region.wraps, strict=True)
        ]
        for name, k in orders.items()
    }
    space = SpectralSpace(rule, orders, axes)
    space.region, space.ladder = region, ladder
    space.final, space.adaptive, space.aim = ladder.needed <= 1, ladder.adaptive, ladder.aim
    return space


def count_rule_points(region: Domain, axis: int, size: int) -> int:
    """The rule grows with the size, so that comparing two sizes tests the quadrature too."""
    if region.wraps[axis]:
        return size
    if region.dim == 1:
        return int(np.clip(len(region), *_LINE_POINTS)) + 4 * size
    return max(3 * size // 2 + 2, region.shape[axis] + size // 4)


def _rule(bounds: tuple[tuple[float, float], ...], wraps: tuple[bool, ...], counts: tuple[int, ...]) -> ProductRule:
    builds = [periodic_rule if wrap else fejer_rule if len(bounds) == 1 else gauss_rule for wrap in wraps]
    return ProductRule([build(*ends, n) for build, ends, n in zip(builds, bounds, counts, strict=True)], bounds, wraps)


_kept_rule = lru_cache(maxsize=16)(_rule)
"""Tables of a basis live as long as their domain, so this keeps the small ones for the next solve."""
