"""The kernels of convolutions, as SymPy expressions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sympy as sp

from extremal.errors import ExtremalError, require, whole_number

Axes = Sequence[sp.Symbol]

MOST_TERMS = 20


class Shape(NamedTuple):
    """One term of a kernel, moved by `offset`. In `spectrum` the coordinates stand for the wave numbers.

    A kernel has a `profile`, a `spectrum` or both. If `separable`, it is a product of its 1-D version on each axis.
    """

    profile: sp.Expr | None
    spectrum: sp.Expr | None = None
    offset: tuple[sp.Expr, ...] = ()
    separable: bool = False


class Kernel(sp.Function):
    """Kernels add, and multiply by numbers and parameters."""

    is_number = False

    def shape(self, axes: Axes) -> Shape:
        raise NotImplementedError

    def mirrored(self) -> sp.Expr:
        """K(-x), which is the kernel of the adjoint."""
        return self

    def _eval_evalf(self, prec: int) -> None:
        return None

    def _offset(self, parts: Sequence[sp.Expr], axes: Axes) -> tuple[sp.Expr, ...]:
        if parts and len(parts) != len(axes):
            raise ExtremalError(f"{self} needs an offset for each of the {len(axes)} coordinates.")
        return tuple(parts)


def _require_positive(name: str, width: sp.Expr) -> None:
    if width.is_positive is False:
        raise ExtremalError(f"{name} must be positive; got {width}.")


def _radius(axes: Axes) -> sp.Expr:
    return sp.Abs(axes[0]) if len(axes) == 1 else sp.sqrt(sum(axis**2 for axis in axes))


def _in_ball(height: sp.Expr, radius: sp.Expr, axes: Axes) -> sp.Expr:
    """`height` over the volume of a ball, and zero outside it."""
    half = sp.Rational(len(axes), 2)
    volume = sp.pi**half / sp.gamma(half + 1) * radius ** len(axes)
    return sp.Piecewise((height / volume, _radius(axes) < radius), (0, True))


class Strict(sp.Function):
    """SymPy would execute a text that is passed as an argument."""

    def __new__(cls, *args: Any, **options: Any) -> Any:
        try:
            expressions = [sp.sympify(arg, strict=True) for arg in args]
            if not all(isinstance(each, sp.Expr) and not each.is_Matrix for each in expressions):
                raise TypeError("Pass each on its own. For unequal widths, write the kernel in the coordinates.")
            return super().__new__(cls, *expressions, **options)
        except (sp.SympifyError, TypeError, ValueError) as error:
            raise ExtremalError(f"{cls.__name__} takes numbers or SymPy expressions. {error}") from None


class Gaussian(Kernel, Strict):
    """`Gaussian(width)`: the normal distribution with that standard deviation on each axis."""

    @classmethod
    def eval(cls, width: sp.Expr) -> None:
        _require_positive("The width of a Gaussian", width)

    def shape(self, axes: Axes) -> Shape:
        variance, square = self.args[0] ** 2, sum(axis**2 for axis in axes)
        profile = sp.exp(-square / variance / 2) / (2 * sp.pi * variance) ** sp.Rational(len(axes), 2)
        return Shape(profile, sp.exp(-variance * square / 2), separable=True)


class TopHat(Kernel, Strict):
    """`TopHat(width, *offset)`: the mean over a window, disc or ball of that width, centred at x minus the offset."""

    @classmethod
    def eval(cls, width: sp.Expr, *offset: sp.Expr) -> None:
        _require_positive("The width of a top hat", width)

    def shape(self, axes: Axes) -> Shape:
        radius = sp.Abs(self.args[0]) / 2
        spectrum = sp.sinc(radius * axes[0]) if len(axes) == 1 else None
        return Shape(_in_ball(sp.S.One, radius, axes), spectrum, self._offset(self.args[1:], axes))

    def mirrored(self) -> sp.Expr:
        return TopHat(self.args[0], *(-part for part in self.args[1:]))


class Shift(Kernel, Strict):
    """`Shift(*offset)`: the value at x minus the offset."""

    def shape(self, axes: Axes) -> Shape:
        return Shape(None, sp.S.One, self._offset(self.args, axes), separable=True)

    def mirrored(self) -> sp.Expr:
        return Shift(*(-part for part in self.args))


class FourierSymbol(Kernel, Strict):
    """`FourierSymbol(expression, *k)` multiplies the wave `exp(i k.x)`, on a periodic domain.

    `k` names each wave number, or one symbol stands for their norm: in 1-D, a positive one. Where the expression has no
    finite limit at k = 0, as Hartree's `4*pi/k**2`, the mean is left out.
    """

    @classmethod
    def eval(cls, expression: sp.Expr, *k: sp.Symbol) -> None:
        if not k or not all(each.is_Symbol for each in k):
            raise ExtremalError("FourierSymbol takes an expression, then its wave numbers: FourierSymbol(1/k**2, k).")

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return self.args[0].free_symbols - set(self.args[1:])

    def shape(self, axes: Axes) -> Shape:
        expression, *k = self.args
        if len(k) not in (1, len(axes)):
            raise ExtremalError(f"{self} needs one symbol for the norm of k, or one for each of {len(axes)} axes.")
        norm = len(k) == 1 and (len(axes) > 1 or k[0].is_nonnegative)
        return Shape(None, expression.xreplace(dict(zip(k, [_radius(axes)] if norm else axes, strict=True))))

    def mirrored(self) -> sp.Expr:
        # The kernel is real, so the symbol at -k is the conjugate.
        return FourierSymbol(self.args[0].xreplace({sp.I: -sp.I}), *self.args[1:])


class LegendreKernel(Kernel, Strict):
    """`LegendreKernel(reach, odd, *weights)`: a series in the distance, whose last `odd` terms take the sign of x."""

    @classmethod
    def eval(cls, reach: sp.Expr, odd: sp.Expr, *weights: sp.Expr) -> None:
        _require_positive("The reach of a kernel", reach)
        if not (odd.is_Integer and 0 <= odd <= MOST_TERMS and 0 < len(weights) - odd <= MOST_TERMS):
            raise ExtremalError(f"A learned kernel has from 1 to {MOST_TERMS} terms on each side.")

    def shape(self, axes: Axes) -> Shape:
        reach, odd, *weights = self.args
        if odd and len(axes) > 1:
            raise ExtremalError("A learned kernel can be lopsided only in one dimension.")
        t, count = 2 * _radius(axes) / reach - 1, len(weights) - int(odd)
        parts = (sum(w * sp.legendre_poly(n, t) for n, w in enumerate(p)) for p in (weights[:count], weights[count:]))
        return Shape(_in_ball(next(parts) + sp.sign(axes[0]) * next(parts), reach, axes))

    def mirrored(self) -> sp.Expr:
        count = len(self.args) - int(self.args[1])
        return LegendreKernel(*self.args[:count], *(-weight for weight in self.args[count:]))


def learned_kernel(reach: Any, terms: int = 6, *, lopsided: bool = False, name: str = "K") -> sp.Expr:
    """A kernel that `fit` trains: any polynomial in the distance, of `terms` terms, up to `reach` and zero beyond.

    A `lopsided` one, in 1-D, has a polynomial for each side. Its weights are parameters named `name0`, `name1`, ...
    In a formula, `reach` may be a parameter too.
    """
    require("name", name, str, "a string")
    count = min(terms := whole_number("terms", terms), MOST_TERMS + 1) * (2 if lopsided else 1)
    return LegendreKernel(reach, count - terms, *(sp.Symbol(f"{name}{n}") for n in range(count)))


def terms_of(kernel: sp.Expr, axes: Axes) -> list[tuple[sp.Expr, sp.Expr]]:
    """A sum of named kernels as pairs of a factor and a kernel. What remains is one formula in the coordinates."""
    named = list(sp.ordered(kernel.atoms(Kernel)))
    markers = {each: sp.Dummy() for each in named}
    linear = kernel.xreplace(markers)
    terms = [(linear.diff(marker), each) for each, marker in markers.items()]
    for factor, each in terms:
        if factor.has(*markers.values(), *axes) or each.free_symbols & set(axes):
            raise ExtremalError(f"In the kernel {kernel}, widths and factors must be numbers or parameters.")
    rest = linear.xreplace(dict.fromkeys(markers.values(), sp.S.Zero))
    return terms + [(sp.S.One, rest)] * (rest != 0 or not terms)


def shape_of(term: sp.Expr, axes: Axes) -> Shape:
    return term.shape(axes) if isinstance(term, Kernel) else Shape(term)


def mirrored(kernel: sp.Expr, axes: Axes) -> sp.Expr:
    return kernel.xreplace({each: each.mirrored() for each in kernel.atoms(Kernel)} | {axis: -axis for axis in axes})


def is_radial(expression: sp.Expr, axes: Axes) -> bool:
    """Whether it provably depends on the distance alone."""
    r, (first, *others) = sp.Dummy(positive=True), axes
    sides = [expression.xreplace({first: sign * sp.sqrt(r**2 - sum(axis**2 for axis in others))}) for sign in (1, -1)]
    ahead, behind = (sp.expand(side) if side.has(*others) else side for side in sides)
    return ahead == behind and not ahead.has(*others)


def widths_in(expression: sp.Basic) -> set[sp.Symbol]:
    """The parameters that are the width of a kernel, and so must be positive."""
    return {each.args[0] for each in expression.atoms(Gaussian, TopHat, LegendreKernel) if each.args[0].is_Symbol}


def is_symmetric(kernel: sp.Expr, axes: Axes) -> bool:
    """Whether every rotation and reflection leaves it as it is."""
    if len(axes) == 1:
        return sp.expand(mirrored(kernel, axes) - kernel) == 0
    shapes = (shape_of(term, axes) for _, term in terms_of(kernel, axes))
    return all(not any(s.offset) and is_radial(s.spectrum if s.profile is None else s.profile, axes) for s in shapes)
