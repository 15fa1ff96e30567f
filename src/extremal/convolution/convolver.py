"""A kernel, applied by the method that suits the domain."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import sympy as sp
import torch
from torch import Tensor

from extremal.convolution.direct import by_sum
from extremal.convolution.line import Linear, along_line
from extremal.convolution.profile import Formulas, Profile, formulas
from extremal.convolution.waves import build_lattice_convolution, by_waves
from extremal.domains import Domain, LatticeCell, ProductRule
from extremal.errors import ExtremalError
from extremal.lowering import Lowered
from extremal.signature import Orders
from extremal.symbolic.kernels import FourierSymbol, Gaussian, Kernel, LegendreKernel, terms_of
from extremal.symbolic.real import to_real

_MOST_TABULATED = 400


class Convolver:
    """The integral of `kernel(x - y) * values(y)` over a domain. `params` are the kernel's other symbols."""

    def __init__(self, kernel: sp.Expr, axes: tuple[sp.Symbol, ...]) -> None:
        self.kernel, self.axes = kernel, axes
        self.params = tuple(sp.ordered(kernel.free_symbols - set(axes)))
        factors, self._terms = zip(*terms_of(kernel, axes), strict=True)
        self._factors = Lowered([to_real(factor) for factor in factors], (sp.Dummy(), *self.params))
        weights = kernel.args[2:] if isinstance(kernel, LegendreKernel) and kernel.args[0].is_number else ()
        self._linear = bool(weights) and set(weights) == set(self.params)
        for term in self._terms:
            formulas(term, axes, self.params)  # refuses what cannot run

    @property
    def prefers_periodic(self) -> bool:
        """Whether walls would leave kinks or jumps in its results, if it can have walls at all."""
        return any(isinstance(term, Kernel) and not isinstance(term, Gaussian) for term in self._terms)

    def __call__(
        self,
        values: Tensor,
        domain: Domain,
        orders: Orders | None = None,
        *,
        adjoint: bool = False,
        params: Mapping[sp.Symbol, Tensor] | None = None,
    ) -> Tensor:
        """A derivative of the convolution of values `(..., points)`, at the same points."""
        numbers = tuple((params or {})[symbol].to("cpu", torch.float64) for symbol in self.params)
        case = (domain, orders or (0,) * domain.dim, -1 if adjoint else 1)
        if self._linear and isinstance(domain, ProductRule) and len(domain) <= _MOST_TABULATED:
            tables = domain.kept((self.kernel, self.axes, *case[1:], "tables"), lambda: self._tables(*case))
            return values @ torch.tensordot(torch.stack(numbers), tables, 1).to(values)
        if torch.is_grad_enabled() and any(number.requires_grad for number in numbers):
            return self._build(*case, numbers)(values)
        # Only the latest values of the parameters are kept, since a fit goes through thousands.
        latest: dict[Any, Linear] = domain.kept((self.kernel, self.axes, *case[1:]), dict)
        if (key := tuple(number.item() for number in numbers)) not in latest:
            latest.clear()
            with torch.inference_mode(False):
                latest[key] = self._build(*case, tuple(torch.tensor(number, dtype=torch.float64) for number in key))
        return latest[key](values)

    def _tables(self, domain: Domain, orders: Orders, sign: int) -> Tensor:
        """The matrix that each weight of a learned kernel multiplies."""
        units, impulses = (torch.eye(n, dtype=torch.float64) for n in (len(self.params), len(domain)))
        return torch.stack([self._build(domain, orders, sign, unit.unbind())(impulses) for unit in units])

    def _build(self, domain: Domain, orders: Orders, sign: int, numbers: tuple[Tensor, ...]) -> Linear:
        factors = self._factors(torch.zeros((), dtype=torch.float64), *numbers)
        maps = [
            _term_map(Profile(formulas(term, self.axes, self.params), numbers, sign), self.axes, domain, orders)
            for term in self._terms
        ]
        if len(maps) == 1 and not factors[0].requires_grad and factors[0] == 1:
            return maps[0]
        return lambda values: reduce(torch.add, (f.to(values) * m(values) for f, m in zip(factors, maps, strict=True)))


def _term_map(kernel: Profile, axes: tuple[sp.Symbol, ...], domain: Domain, orders: Orders) -> Linear:
    if isinstance(domain, LatticeCell):
        return build_lattice_convolution(kernel, domain, orders)
    known: Formulas = kernel.formulas
    if isinstance(known.term, FourierSymbol) and not domain.periodic:
        raise ExtremalError(f"{known.term} needs a periodic domain. On {domain}, write the kernel in the coordinates.")
    if not isinstance(domain, ProductRule):
        return by_sum(kernel, domain, orders)
    shape = domain.shape
    if (domain.periodic and known.shape.spectrum is not None) or not (domain.dim == 1 or known.shape.separable):
        if known.shape.spectrum is None and not (known.radial and domain.dim <= 3):
            return by_sum(kernel, domain, orders)
        whole = by_waves(kernel, kernel.offset, domain, range(domain.dim), orders)
        return lambda values: whole(values.unflatten(-1, shape)).flatten(-len(shape))
    line = kernel
    if domain.dim > 1:
        term = known.term.func(0) if known.shape.offset else known.term  # the offset is passed on its own
        line = Profile(formulas(term, axes[:1], known.params), kernel.values, kernel.sign)
    steps = [
        by_waves(line, offset[None], domain, [axis], (order,))
        if wraps
        else along_line(line, offset, domain, axis, order)
        for axis, (offset, wraps, order) in enumerate(zip(kernel.offset, domain.wraps, orders, strict=True))
    ]

    def apply(values: Tensor) -> Tensor:
        values = values.unflatten(-1, shape)
        for step in steps:
            values = step(values.movedim(-len(shape), -1))
        return values.flatten(-len(shape))

    return apply
