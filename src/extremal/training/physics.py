"""Training an operator from equations, without labels."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from extremal.data import draw_given
from extremal.domains import Domain, ProductRule, as_domain, require_domain
from extremal.errors import ExtremalError
from extremal.families import Family
from extremal.fields import Field, Index, as_field, bind, by_name
from extremal.signature import Orders
from extremal.training.equations import Equations


class Physics:
    """A problem for `fit` to teach an operator in place of data: from the given functions to the solution.

    `problem` is a functional, whose Euler-Lagrange equations and natural conditions are to hold. Or it is a residual:
    an expression that is to be zero, an `sp.Eq`, or a sequence of those. Its `fields` are by default all functions that
    are not given, in alphabetical order, and they are the operator's outputs.

    `given` maps each given function to a family, of which `n` are drawn, or to a batch. These are the operator's input
    channels, in this order. An expression that all samples share is no channel. `boundary` is as in `minimize`, but may
    hold any derivative, given functions, and equations. The equations are tested at the domain's points, or more.
    """

    def __init__(
        self,
        problem: Any,
        domain: Domain,
        *,
        given: Any,
        boundary: Any = None,
        fields: Any = None,
        n: int = 2000,
        seed: int = 0,
    ) -> None:
        require_domain(domain)
        self.equations_on = partial(Equations, problem, given=list(by_name(given)), boundary=boundary, fields=fields)
        self.equations = self.equations_on(domain)
        signature = self.equations.signature
        # An input that depends on some coordinates alone, as an initial value does, lives on their part of the box.
        varied = [name for name, value in by_name(given).items() if isinstance(value, Family | Field)]
        if len({self.equations.axes.get(name) for name in varied} - {None}) > 1:
            raise ExtremalError(f"The operator's inputs {', '.join(varied)} must be functions of the same coordinates.")
        axes = self.equations.axes.get(varied[0]) if varied else None
        self.region, known = domain, by_name(given)
        if axes is None or len(axes) == domain.dim:
            known = self.sources = draw_given(signature, known, domain, n, seed)
        else:
            self.region, names = _part(domain, axes), tuple(signature.coordinates[i] for i in axes)
            self.sources = draw_given(replace(signature, coordinates=names), known, self.region, n, seed)
            known |= {name: _Extruded(as_field(self.sources[name], names, name), axes, domain.dim) for name in varied}
        self.arguments = bind(signature, [0] * len(signature.fields), domain, known)
        self.channels = varied
        if not varied:
            raise ExtremalError("Physics needs a given function from a family or a batch, as the operator's input.")

    def __len__(self) -> int:
        return len(self.arguments)

    def inputs(self, x: Any) -> Tensor:
        """The operator's input at some points, `(n, points, channels)`."""
        return torch.cat([self.sources[name](x).detach().expand(len(self), -1, -1) for name in self.channels], -1)

    def __repr__(self) -> str:
        return f"<Physics of {len(self)} problems for {self.arguments.signature} on {self.arguments.domain}>"


class _Extruded(Field):
    """Functions of some `axes`, as functions of all."""

    def __init__(self, field: Field, axes: tuple[int, ...], dim: int) -> None:
        self.field, self.axes, self.dim, self.channels = field, axes, dim, field.channels

    def __len__(self) -> int:
        return len(self.field)

    def select(self, index: Index) -> Field:
        return _Extruded(self.field.select(index), self.axes, self.dim)

    def partial(self, domain: Domain, orders: Orders) -> Tensor:
        own = tuple(orders[axis] for axis in self.axes)
        return self.field.partial(as_domain(domain.points[:, self.axes]), own) * (sum(own) == sum(orders))


def _part(domain: Domain, axes: tuple[int, ...]) -> Domain:
    if not isinstance(domain, ProductRule):
        raise ExtremalError("A given function of only some of the coordinates needs a Box or a Grid.")
    return ProductRule(*zip(*((domain.rules[i], domain.bounds[i], domain.wraps[i]) for i in axes), strict=True))
