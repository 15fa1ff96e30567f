"""One term of a kernel as functions of tensors, and the rule that integrates against it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache

import sympy as sp
import torch
from torch import Tensor

from extremal.domains import gauss_rule
from extremal.errors import ExtremalError
from extremal.lowering import Lowered
from extremal.signature import Orders
from extremal.symbolic.jumps import surfaces_of
from extremal.symbolic.kernels import is_radial, shape_of
from extremal.symbolic.real import merge_powers, to_real, to_standard

NODES, WEIGHTS = gauss_rule(0, 1, 6)

_NEGLIGIBLE = 1e-17


class Formulas:
    """What SymPy knows of a term, whatever the values of its parameters."""

    def __init__(self, term: sp.Expr, axes: tuple[sp.Symbol, ...], params: tuple[sp.Symbol, ...]) -> None:
        self.term, self.params = term, params
        # A coordinate may be declared positive, but a difference of two is not.
        self.axes = tuple(sp.Dummy(real=True) for _ in axes)
        self.shape = shape_of(term.xreplace(dict(zip(axes, self.axes, strict=True))), self.axes)
        self.real = None if self.shape.profile is None else to_real(self.shape.profile)
        self.offset = self.lowered(self.shape.offset or [sp.S.Zero] * len(axes))
        self._profiles: dict[Orders, Lowered] = {}
        _ = self.profile((0,) * len(axes)) if self.real is not None else self.spectrum  # to refuse what cannot run

    def lowered(self, expressions: Sequence[sp.Expr]) -> Lowered:
        return Lowered([to_real(each) for each in expressions], self.axes + self.params)

    def profile(self, orders: Orders) -> Lowered:
        if orders not in self._profiles:
            assert self.real is not None
            derivative = merge_powers(self.real.diff(*zip(self.axes, orders, strict=True)))
            self._profiles[orders] = Lowered([derivative], self.axes + self.params)
        return self._profiles[orders]

    @cached_property
    def spectrum(self) -> Lowered:
        """Its real and imaginary parts."""
        spectrum = self.shape.spectrum
        assert spectrum is not None
        if not spectrum.has(sp.I):
            return self.lowered([spectrum, sp.S.Zero])
        reals = {symbol: sp.Dummy(real=True) for symbol in self.params}
        parts = sp.Tuple(*spectrum.xreplace(reals).as_real_imag())
        return self.lowered(parts.xreplace({real: symbol for symbol, real in reals.items()}))

    @cached_property
    def mean(self) -> Lowered:
        """The spectrum's limit at k = 0, or zero if it has no finite one. Near there its digits would cancel."""
        spectrum, r = self.shape.spectrum, sp.Dummy(positive=True)
        assert spectrum is not None
        rays = ({axis: r * int(n == 0 or slant) for n, axis in enumerate(self.axes)} for slant in (0, 1))
        exact = sp.nsimplify(spectrum, rational=True)
        try:
            limits = {sp.limit(exact.xreplace(ray), r, 0) for ray in rays}
        except (NotImplementedError, ValueError, sp.PoleError):
            limits = {sp.Limit(exact, r, 0)}
        if any(limit.has(sp.Limit) for limit in limits):
            raise ExtremalError(f"SymPy finds no limit of {self.term} at k = 0. Give its value there, with Piecewise.")
        finite = len(limits) == 1 and not any(limit.has(sp.oo, -sp.oo, sp.zoo, sp.nan, sp.I) for limit in limits)
        return self.lowered([limits.pop() if finite else sp.S.Zero])

    @cached_property
    def breaks(self) -> Lowered:
        """Where the profile has a kink, a jump or a pole along the first axis, besides zero."""
        assert self.real is not None
        roots = set[sp.Expr]()
        poles = {power.base for power in self.real.atoms(sp.Pow) if power.exp.is_negative}
        simple = (base for base in poles if base.is_polynomial(*self.axes) and 0 < sp.degree(base, self.axes[0]) <= 2)
        for switch in (*surfaces_of(self.real), *simple):
            for sign in (1, -1):
                r = sp.Dummy(positive=True)
                ray = to_standard(switch).xreplace(dict.fromkeys(self.axes, 0) | {self.axes[0]: sign * r})
                with suppress(NotImplementedError):
                    roots |= {sign * root for root in sp.solve(ray, r) if not root.has(sp.I)}
        return self.lowered(list(sp.ordered(roots)))

    @cached_property
    def radial(self) -> bool:
        return self.shape.profile is not None and is_radial(self.shape.profile, self.axes)


formulas = lru_cache(maxsize=256)(Formulas)


@dataclass(frozen=True, eq=False)
class Profile:
    """A term at values of its parameters. With a `sign` of -1 it is mirrored, which gives the adjoint."""

    formulas: Formulas
    values: tuple[Tensor, ...]
    sign: int

    def __call__(self, *gaps: Tensor, orders: Orders | None = None) -> Tensor:
        """The kernel or a derivative, before its offset. Coordinates that are left out are zero."""
        dim = len(self.formulas.axes)
        orders, padded = orders or (0,) * dim, (*gaps, *[gaps[0].new_zeros(())] * (dim - len(gaps)))
        (values,) = self.formulas.profile(orders)(*(self.sign * gap for gap in padded), *self.values)
        return (self.sign ** sum(orders) * values).expand(torch.broadcast_shapes(*(gap.shape for gap in gaps)))

    def spectrum(self, waves: Sequence[Tensor]) -> Tensor:
        real, imaginary = torch.broadcast_tensors(*self.formulas.spectrum(*waves, *self.values), *waves)[:2]
        return torch.complex(real, self.sign * imaginary)

    @cached_property
    def mean(self) -> Tensor:
        return self._numbers(self.formulas.mean)[0]

    @cached_property
    def grading(self) -> Tensor:
        """The ends of panels toward zero, which resolve a narrow kernel, and a singular one."""
        powers = torch.cat(
            [torch.arange(12), torch.arange(12, 42 if self(torch.zeros(1).double()).isfinite() else 300, 2)]
        )
        return 0.5 ** powers.double()

    @cached_property
    def offset(self) -> Tensor:
        return self.sign * self._numbers(self.formulas.offset)

    @cached_property
    def breaks(self) -> Tensor:
        return self.sign * self._numbers(self.formulas.breaks).nan_to_num(0, 0, 0)

    def reach(self, length: float) -> float:
        """The distance beyond which it is negligible, or infinity if that is over a thousand times `length`."""
        with torch.no_grad():
            r = length * 2 ** torch.arange(-100, 10.1, 1 / 8, dtype=torch.float64)
            r = torch.cat([r, *(self.breaks.abs() * factor for factor in (1 - 1e-9, 1 + 1e-9))]).sort().values
            r = r[r > 0]
            sizes, breaks = torch.maximum(self(r).abs(), self(-r).abs()), self.breaks[self.breaks != 0]
            near, far = (
                torch.maximum(self(breaks * (1 - gap)).abs(), self(breaks * (1 + gap)).abs()) for gap in (1e-12, 1e-6)
            )
        if sizes[(r > 1e-6 * length) & (r <= length)].isnan().any() or (near > 2 * far).any():
            raise ExtremalError(
                f"The kernel {self.formulas.term} is not finite away from zero. Cut it off with Piecewise."
            )
        masses = sizes.nan_to_num(0) * r ** len(self.formulas.axes)
        if not masses[0] <= 1e-3 * masses[r <= length].max():
            raise ExtremalError(
                f"The kernel {self.formulas.term} is too singular at zero to integrate. Soften it there."
            )
        felt = (masses > _NEGLIGIBLE * masses.max()).nonzero()
        last = int(felt[-1]) + 1 if len(felt) else 0
        return float(r[last]) if last < len(r) else torch.inf

    def _numbers(self, function: Lowered) -> Tensor:
        zero = torch.zeros((), dtype=torch.float64)
        return torch.stack([zero, *function(*[zero] * len(self.formulas.axes), *self.values)])[1:]


def panels(edges: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Gauss points and weights `(panels, nodes)` between the edges in each row, and the row that each panel is from."""
    edges = edges.sort(1).values
    rows, columns = (edges.diff(dim=1) > 0).nonzero().T
    starts, ends = edges[rows, columns, None], edges[rows, columns + 1, None]
    return starts + (ends - starts) * NODES, (ends - starts) * WEIGHTS, rows
