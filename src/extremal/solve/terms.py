"""One functional on a trial space: a function of the unknowns, with its first and second derivatives."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from extremal.domains import Domain
from extremal.fields import Arguments, Field, Jet
from extremal.functionals import Functional, PointwiseFunctional
from extremal.networks import frozen, gradient
from extremal.optimize import Linear
from extremal.signature import Feature
from extremal.spaces import Form, Kronecker, Map, Space, SpectralSpace, Table

_CHUNK = 2**15


@dataclass
class Local:
    """A term near one point. Its Hessian is `form`, plus `product` for what is not pointwise."""

    value: float
    size: float
    gradient: Tensor
    form: Form = field(default_factory=Form)
    product: Linear | None = None

    def hessian(self, direction: Tensor) -> Tensor:
        return self.form.product(direction) + (self.product(direction) if self.product else 0)


class Term:
    """Works with the value alone, so it serves any functional."""

    def __init__(self, J: Functional, space: Space, domain: Domain, given: dict[str, Field]) -> None:
        self.J, self.space, self.domain = J, space, domain
        self.given = {name: given[name] for name in J.signature.given}

    @torch.no_grad()
    def value(self, x: Tensor) -> tuple[float, float]:
        """With the sum of the sizes of its parts."""
        return _sums(self._parts(x))

    @torch.enable_grad()
    def expand(self, x: Tensor, second: bool) -> Local:
        x = x.clone().requires_grad_()
        parts = self._parts(x)
        (first,) = gradient(parts.sum(), [x], create_graph=second)

        @torch.enable_grad()
        def product(direction: Tensor) -> Tensor:
            return gradient(first @ direction, [x])[0]

        return Local(*_sums(parts), first.detach(), product=product)

    def _parts(self, x: Tensor) -> Tensor:
        f = self.space.field(x, self.J.signature.fields)
        return self.J.integrand(f, self.domain, self.given)[0].to(x) * self.domain.weights


class PointwiseTerm(Term):
    """Takes the derivatives of the integrand at each point, and leaves the rest to the space's linear maps."""

    J: PointwiseFunctional

    @cached_property
    def _maps(self) -> dict[Feature, Map]:
        """For the features that the space does not know."""
        return {}

    def _values(self, x: Tensor, feature: Feature) -> Tensor:
        return self._maps[feature](x) if feature.source else self.space.values(x, feature, self.domain)

    def _slope(self, x: Tensor, feature: Feature) -> Map:
        return self._maps[feature] if feature.source else self.space.slope(x, feature, self.domain)

    @cached_property
    def known(self) -> dict[Feature, Tensor]:
        f = self.space.field(torch.zeros(self.space.size))  # never read
        jet = Jet(Arguments(self.J.signature, f, self.domain, self.given), self.J.dtype, self.J.device)
        return {
            feature: jet[feature][0].detach().contiguous()
            for feature in self.J.features
            if feature not in self.J.varied
        }

    def _chunks(self, x: Tensor) -> list[tuple[dict[Feature, Tensor], Tensor]]:
        """The features and the weights, in parts whose intermediates stay in the cache."""
        varied = {f: self._values(x, f).to(self.J.device, self.J.dtype) for f in self.J.varied}
        parts = (slice(start, start + _CHUNK) for start in range(0, len(self.domain), _CHUNK))
        return [({f: v[part] for f, v in (self.known | varied).items()}, self.domain.weights[part]) for part in parts]

    def _parts(self, x: Tensor) -> Tensor:
        return torch.cat([self.J.integrand_at(jet).to(weights) * weights for jet, weights in self._chunks(x)])

    @torch.enable_grad()
    def expand(self, x: Tensor, second: bool) -> Local:
        totals, firsts, seconds = [], [], []
        for jet, weights in self._chunks(x):
            leaves = [jet[feature].requires_grad_() for feature in self.J.varied]
            parts = self.J.integrand_at(jet).to(weights) * weights
            totals.append(parts.detach())
            slopes = gradient(parts.sum(), leaves, create_graph=second)
            firsts.append([slope.detach() for slope in slopes])
            if second:
                seconds.append(_bends(slopes, leaves))
        local = Local(*_sums(torch.cat(totals)), torch.zeros_like(x))
        maps = [self._slope(x, feature) for feature in self.J.varied]
        for a, column in zip(maps, zip(*firsts, strict=True), strict=True):
            local.gradient[a.span] += a.adjoint(torch.cat(column).to(x))
        local.form = _form(maps, (torch.cat(column).to(x) for column in zip(*seconds, strict=True)))
        return local


class TabulatedTerm(PointwiseTerm):
    """On a small basis in 1-D, the convolution of a field is one more table, and the Hessian can be factorised."""

    @cached_property
    def _maps(self) -> dict[Feature, Map]:
        tables: dict[Feature, Map] = {}
        for feature in (feature for feature in self.J.varied if feature.source):
            plain = self.space.slope(torch.empty(0), Feature(feature.source.field, (0,)), self.domain)
            assert isinstance(plain, Kronecker)
            with torch.no_grad():
                table = feature.source.convolve(plain.factors[0].matrix.T, self.domain, feature.orders).T
            tables[feature] = Kronecker(feature, plain.span, [Table(table.contiguous())])
        return tables


class PeriodicTerm(PointwiseTerm):
    """On a periodic grid, the convolution of a field is one more map. Without a matrix, its curvature is a product."""

    @cached_property
    def _maps(self) -> dict[Feature, Map]:
        zero, x = (0,) * self.domain.dim, torch.empty(0)
        return {
            feature: _Convolution(
                feature, self.space.slope(x, Feature(feature.source.field, zero), self.domain), self.domain
            )
            for feature in self.J.varied
            if feature.source
        }

    def expand(self, x: Tensor, second: bool) -> Local:
        local = super().expand(x, second)
        rest = Form({pair: local.form.pop(pair) for pair in list(local.form) if any(a.feature.source for a in pair)})
        local.product = rest.product
        return local


class _Convolution(Map):
    def __init__(self, feature: Feature, field: Map, domain: Domain) -> None:
        super().__init__(feature, field.span)
        self.field, self.domain = field, domain

    @torch.no_grad()
    def __call__(self, x: Tensor) -> Tensor:
        return self.feature.source.convolve(self.field(x), self.domain, self.feature.orders)

    @torch.no_grad()
    def adjoint(self, values: Tensor) -> Tensor:
        return self.field.adjoint(self.feature.source.adjoint(values, self.domain))


class NonlocalTerm(Term):
    """The curvature in the local features is a `form`, which preconditions. Autograd gives products with the rest."""

    J: PointwiseFunctional

    @torch.enable_grad()
    def expand(self, x: Tensor, second: bool) -> Local:
        x = x.clone().requires_grad_()
        arguments = Arguments(self.J.signature, self.space.field(x, self.J.signature.fields), self.domain, self.given)
        with frozen(self.J):  # so that a learned kernel is not built anew
            jet = self.J.jet(arguments)
            values = {feature: jet[feature] + 0 for feature in self.J.features}  # a node apart from the convolutions'
            parts = self.J.integrand_at(values)[0].to(x) * self.domain.weights
        varied = [feature for feature in values if feature.name in self.J.signature.fields]
        leaves = [values[feature] for feature in varied]
        first, *slopes = gradient(parts.sum(), [x, *leaves], create_graph=second)
        maps = [self.space.slope(x.detach(), feature, self.domain) for feature in varied]
        form = _form(maps, [bend[0].to(x) for bend in _bends(slopes, leaves)] if second else [])

        @torch.enable_grad()
        def product(direction: Tensor) -> Tensor:
            return gradient(first @ direction, [x])[0] - form.product(direction)

        return Local(*_sums(parts), first.detach(), form, product)


def _bends(slopes: Sequence[Tensor], leaves: Sequence[Tensor]) -> list[Tensor]:
    """The upper triangle of the second derivatives."""
    return [bend for i, slope in enumerate(slopes) for bend in gradient(slope.sum(), leaves[i:])]


def _form(maps: Sequence[Map], bends: Iterable[Tensor]) -> Form:
    form, pairs = Form(), [(a, b) for i, a in enumerate(maps) for b in maps[i:]]
    for (a, b), weights in zip(pairs, bends, strict=False):
        # Where the curvature is infinite, as for |p|**1.5 at zero, the first step goes without it.
        if (weights := weights.nan_to_num(0, 0, 0)).any() or a is b:
            form[a, b] = form[b, a] = weights
    return form


def _sums(parts: Tensor) -> tuple[float, float]:
    return float(parts.detach().sum()), float(parts.detach().abs().sum())


def term(J: Functional, space: Space, domain: Domain, given: dict[str, Field]) -> Term:
    if not isinstance(J, PointwiseFunctional):
        return Term(J, space, domain, given)
    kind: type[Term] = PointwiseTerm if J.local else NonlocalTerm
    linear = all(feature.source is None or (feature.source.field and not feature.order) for feature in J.varied)
    if not J.local and isinstance(space, SpectralSpace) and linear:
        if domain.dim == 1 and space.exact(False):
            kind = TabulatedTerm
        elif domain.periodic:
            kind = PeriodicTerm
    return kind(J, space, domain, given)
