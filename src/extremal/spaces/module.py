"""A torch module as the trial function."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap

from extremal.domains import Domain
from extremal.errors import ExtremalError
from extremal.fields import Field, leibniz
from extremal.files import storable
from extremal.optimize import Linear
from extremal.signature import Feature, Orders
from extremal.spaces.forms import Form
from extremal.spaces.inverses import cholesky
from extremal.spaces.maps import Kronecker, Map, Table
from extremal.spaces.space import Space

_LARGEST_JACOBIAN = 2**28


@storable
class ModuleSpace(Space):
    """`lift + bubble * module(points)`, whose unknowns are the module's trainable parameters, in float64.

    The lift meets the boundary conditions and the bubble vanishes there. The two are its `frame`.
    """

    damped = True

    def __init__(
        self, module: nn.Module, domain: Domain, orders: dict[str, int], frame: tuple[Field, Field] | None
    ) -> None:
        self.module, self.domain, self.orders, self.frame = module, domain, orders, frame
        self.trained = {name: p for name, p in module.named_parameters() if p.requires_grad}
        state = dict(module.named_parameters()) | dict(module.named_buffers())
        self.state = {
            name: (t.double() if t.is_floating_point() else t).detach().cpu().clone() for name, t in state.items()
        }
        self.size = sum(p.numel() for p in self.trained.values())
        if not 0 < self.size * len(domain) <= _LARGEST_JACOBIAN:
            raise ExtremalError(
                f"The trial module has {self.size:,} trainable parameters. On {len(domain):,} points it needs "
                f"from 1 to {_LARGEST_JACOBIAN // len(domain):,}. Change the module, or the count of points."
            )
        self.start = torch.cat([self.state[name].flatten() for name in self.trained])
        self._latest: tuple[Tensor, dict[Hashable, Any]] = self.start, {}
        self._frames: dict[tuple[int, Orders], Tensor] = {}
        self._identity = _Identity(Feature("", ()), slice(0, self.size))
        try:
            probe, zero = domain.points[:: len(domain) // 5 + 1], (0,) * domain.dim
            self._slope_rows(self.start, probe, 0, zero)
            for channel in range(len(orders)):
                alone = [self._value_rows(self.start, point, channel, zero) for point in probe.split(1)]
                if not torch.allclose(
                    self._value_rows(self.start, probe, channel, zero), torch.cat(alone), equal_nan=True
                ):
                    raise ValueError("its output at a point depends on the other points, or its axes are swapped")
        except (RuntimeError, ValueError, TypeError) as error:
            raise ExtremalError(
                f"The trial module must map points (points, {domain.dim}) to (points, {len(orders)}), one by one and "
                f"without randomness, but: {error}"
            ) from error

    def keep(self, x: Tensor) -> None:
        """Write the unknowns into the module."""
        with torch.no_grad():
            for name, values in self._unflatten(x).items():
                self.trained[name].copy_(values)

    def _unflatten(self, x: Tensor) -> dict[str, Tensor]:
        parts = x.split([p.numel() for p in self.trained.values()])
        return {name: part.view(p.shape) for (name, p), part in zip(self.trained.items(), parts, strict=True)}

    def _partial(self, channel: int, orders: Orders) -> Callable[[Tensor, Tensor], Tensor]:
        """A derivative of one output, as a function of the unknowns and of points, each of which stands alone."""

        def output(x: Tensor, points: Tensor) -> Tensor:
            result = functional_call(self.module, self.state | self._unflatten(x), points)
            return result.reshape(len(points), len(self.orders))[:, channel]

        def along(inner: Callable, axis: int, x: Tensor, points: Tensor) -> Tensor:
            return grad(lambda moved: inner(x, moved).sum())(points)[:, axis]

        function = output
        for axis in np.repeat(range(len(orders)), orders):
            function = partial(along, function, axis)
        return function

    def _value_rows(self, x: Tensor, points: Tensor, channel: int, orders: Orders) -> Tensor:
        return self._partial(channel, orders)(x, points)[:, None]

    def _slope_rows(self, x: Tensor, points: Tensor, channel: int, orders: Orders) -> Tensor:
        function = self._partial(channel, orders)
        return vmap(grad(lambda x, point: function(x, point[None])[0]), (None, 0), chunk_size=2**10)(x, points)

    def _remembered(self, x: Tensor, key: Hashable, build: Callable[[], Any]) -> Any:
        """Results for the latest unknowns."""
        if x.requires_grad:
            return build()
        if not x.equal(self._latest[0]):
            self._latest = x.clone(), {}
        if key not in self._latest[1]:
            self._latest[1][key] = build()
        return self._latest[1][key]

    def _framed(self, rows: Callable[..., Tensor], x: Tensor, feature: Feature, domain: Domain) -> Tensor:
        channel = list(self.orders).index(feature.name)

        def bare(orders: Orders) -> Tensor:
            key = (rows.__name__, domain, channel, orders)
            build = partial(rows, x, domain.points, channel, orders)
            return self._remembered(x, key, build) if domain is self.domain else build()

        if self.frame is None:
            return bare(feature.orders).clone()
        first, *others = (
            count * self._frame(1, domain, rest)[:, channel, None] * bare(some)
            for count, some, rest in leibniz(feature.orders)
        )
        return sum(others, first)

    def _frame(self, part: int, domain: Domain, orders: Orders) -> Tensor:
        assert self.frame is not None
        field = self.frame[part]
        if domain is not self.domain:
            return field.partial(domain, orders)[0]
        if (part, orders) not in self._frames:
            self._frames[part, orders] = field.partial(domain, orders)[0]
        return self._frames[part, orders]

    def values(self, x: Tensor, feature: Feature, domain: Domain) -> Tensor:
        values = self._framed(self._value_rows, x, feature, domain)[:, 0]
        if self.frame is None:
            return values
        return values + self._frame(0, domain, feature.orders)[:, list(self.orders).index(feature.name)]

    def slope(self, x: Tensor, feature: Feature, domain: Domain) -> Map:
        def build() -> Map:
            return Kronecker(feature, slice(0, self.size), [Table(self._framed(self._slope_rows, x, feature, domain))])

        return self._remembered(x.detach(), (feature, domain), build)

    def exact(self, thorough: bool) -> bool:
        return self.size <= 2 * len(self.domain)

    def invert(self, form: Form, free: Tensor, thorough: bool, jitter: float = 0.0) -> Linear | None:
        if self.exact(thorough):
            return cholesky(form.dense(self.size), free, jitter)
        # With fewer points than unknowns, Woodbury's identity leaves a matrix only as large as the points.
        ridge = form[self._identity, self._identity][0]
        rows = torch.cat(
            [w.sqrt()[:, None] * a.factors[0].matrix for (a, _), w in form.items() if isinstance(a, Kronecker)]
        )
        inner = rows @ rows.T
        inner.diagonal().add_(ridge)
        solve = cholesky(inner, free.new_ones(len(rows)), jitter)
        return solve and (lambda b: (b - solve(rows @ b) @ rows) / ridge)

    def ridge(self, metric: Form, damping: float) -> Form:
        """A network has far more parameters than directions in which they move it, so its Hessian is singular."""
        probe = metric.noise(self.size)
        return Form({(self._identity, self._identity): (damping * probe @ probe).expand(self.size)})

    def recipe(self) -> dict[str, Any]:
        return {
            "module": self.module,
            "domain": self.domain,
            "orders": self.orders,
            "frame": self.frame,
            "state": self.state,
        }

    @classmethod
    def from_recipe(cls, state: dict[str, Tensor], **options: Any) -> "ModuleSpace":
        space = cls(**options)
        if {name: each.shape for name, each in state.items()} != {
            name: each.shape for name, each in space.state.items()
        }:
            raise ExtremalError("The module is not built as the one that it was saved with")
        space.state, space._latest = state, (space.start, {})
        return space


class _Identity(Map):
    def __call__(self, x: Tensor) -> Tensor:
        return x

    def adjoint(self, values: Tensor) -> Tensor:
        return values

    def gram(self, others: Sequence[tuple[Map, Tensor]]) -> Tensor:
        return others[0][1].diag()
