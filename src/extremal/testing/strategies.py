"""Hypothesis strategies for functions, for functionals, and for what a functional is applied to."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import sympy as sp
import torch
from hypothesis import strategies as st

from extremal.domains import Box, Domain, require_domain
from extremal.fields import by_name
from extremal.functionals import Functional, OperatorFunctional, SymbolicFunctional
from extremal.signature import multi_indices
from extremal.symbolic.convolution import convolve
from extremal.symbolic.kernels import FourierSymbol, Gaussian, Shift, TopHat

Bounds = Sequence[tuple[float, float]]

_NUMBERS = st.sampled_from([sp.Rational(n, 4) for n in (1, -1, 2, -2, 3, -3)])
# exp and tanh are here on purpose: they show a leak between a function and its derivative, which polynomials hide.
_SHAPES = st.sampled_from([sp.exp, sp.tanh, sp.sin, lambda z: sp.sqrt(4 + z), lambda z: (1 + z / 2) ** 3])
_OUTER = st.sampled_from([sp.Id, sp.sin, sp.tanh, lambda z: z**2, lambda z: sp.sqrt(4 + z**2), lambda z: sp.exp(z / 3)])


class Example(NamedTuple):
    """The arguments of a functional, as in `J(*example)`."""

    f: Any
    domain: Domain
    given: dict[str, Any]


@st.composite
def functions(
    draw: st.DrawFn, coordinates: Sequence[Any], bounds: Bounds | None = None, *, periodic: bool = False
) -> sp.Expr:
    """Smooth expressions of moderate size on the bounds, by default [0, 1] for each coordinate.

    About half are positive throughout, so that an integrand such as `log(u)` gets its share.
    """
    pairs = zip(coordinates, bounds or [(0, 1)] * len(coordinates), strict=True)
    axes = [(sp.Symbol(str(name)) - a) / (b - a) for name, (a, b) in pairs]
    axes = [(2 + sp.sin(2 * sp.pi * axis + 1)) / 4 for axis in axes] if periodic else axes
    inner = sum(draw(_NUMBERS) * axis for axis in axes) + draw(_NUMBERS) * math.prod(axes) * axes[0] / 2
    return draw(_SHAPES)(inner / math.ceil(len(axes) / 2)) + draw(st.sampled_from([sp.Rational(3, 2), -sp.S.Half]))


@st.composite
def functionals(
    draw: st.DrawFn,
    *,
    max_dim: int = 3,
    max_fields: int = 3,
    max_order: int = 3,
    convolutions: bool = False,
    hybrid: bool = False,
) -> SymbolicFunctional:
    """Smooth nonlinear functionals with a given function s, that couple coordinates, fields and mixed partials.

    With `convolutions` each has one. A `hybrid` has a small network and a trainable constant.
    """
    coordinates = sp.symbols("x t y z")[: draw(st.integers(1, min(max_dim, 4)))]
    fields = [sp.Function(name)(*coordinates) for name in "uvwq"[: draw(st.integers(1, min(max_fields, 4)))]]
    s = sp.Function("s")(*coordinates)
    indices = multi_indices(len(coordinates), draw(st.integers(min(1, max_order), max_order)))

    def partials(of: list[sp.Expr]) -> list[sp.Expr]:
        return [f.diff(*zip(coordinates, orders, strict=True)) for f in of for orders in reversed(indices)]

    mixed = [term for term in partials(fields) if term.is_Derivative and len(term.variable_count) > 1]
    varied = st.sampled_from(mixed or fields) | st.sampled_from(partials(fields))
    anything = st.sampled_from(coordinates) | st.sampled_from(partials([s])) | varied | st.sampled_from(fields)
    terms = [
        draw(_NUMBERS) * draw(_OUTER)(draw(varied) + draw(_NUMBERS) * draw(anything)) * (1 + draw(anything))
        for _ in range(draw(st.integers(1, 2)))
    ]
    c, network = sp.Symbol("c"), sp.Function("F")
    if convolutions:
        source = draw(_OUTER)(draw(st.sampled_from(fields))) * draw(st.sampled_from([1, s, fields[-1]]))
        convolution = convolve(_kernel(draw, coordinates, c if hybrid else sp.Rational(1, 4)), source)
        feature = convolution.diff(
            *zip(coordinates, draw(st.sampled_from(indices[: 1 + len(coordinates)])), strict=True)
        )
        terms.append(draw(_OUTER)(feature + draw(_NUMBERS) * draw(varied)) * (1 + draw(varied)))
    if not hybrid:
        return SymbolicFunctional(sum(terms), fields, given=s)
    terms[-1] = (c + draw(anything)) * network(terms[-1], draw(varied))
    with torch.random.fork_rng([]):
        torch.manual_seed(draw(st.integers(0, 2**16)))
        return SymbolicFunctional(sum(terms), fields, given=s, params={c: 0.25}, trainable=c, networks={network: (3,)})


def _kernel(draw: st.DrawFn, coordinates: Sequence[sp.Symbol], width: sp.Expr) -> sp.Expr:
    """Most are lopsided, since a symmetric kernel is its own adjoint and would hide a missing one."""
    offset, first = [width * draw(_NUMBERS) for _ in coordinates], coordinates[0]
    bell = sp.exp(-sum(axis**2 for axis in coordinates) / width)
    named = [
        Gaussian(width),
        TopHat(width, *offset),
        Shift(*offset),
        FourierSymbol(1 / (1 + sp.I * width * first), *coordinates),
    ]
    return draw(st.sampled_from([bell * (1 + first), *named]))


@st.composite
def examples(
    draw: st.DrawFn, J: Functional, domain: Domain | None = None, *, family: Any = None, given: Any = None
) -> Example:
    """Arguments for `J` on a random part of the domain's bounds, by default the unit box.

    The fields come from `family`, and the given functions from `given`, both as for `generate`. What is left out comes
    from `functions`.
    """
    signature = J.signature
    kernels = [feature.source.convolver for feature in getattr(J, "features", ()) if feature.source is not None]
    periodic = any(kernel.prefers_periodic for kernel in kernels)
    whole = Box([(0, 1)] * signature.dim, n=2, periodic=periodic) if domain is None else domain
    require_domain(whole)
    wraps = whole.wraps if kernels else (False,) * whole.dim
    families = list(family) if isinstance(family, list | tuple) else [family] * len(signature.fields)

    def one(source: Any) -> Any:
        if source is None:
            return draw(functions(signature.coordinates, whole.bounds, periodic=any(wraps)))
        if not hasattr(source, "sample"):
            return source
        return source.sample(whole, 1, draw(st.integers(0, 2**16)), coordinates=signature.coordinates)

    part = []
    for a, b in whole.bounds:
        start = draw(st.integers(0, 6))
        part.append((a + (b - a) * start / 8, a + (b - a) * (start + 2) / 8))
    known = dict.fromkeys(signature.given) | by_name(given)
    f = [one(each) for each in families]
    rule: Domain = Box(part, n={1: 24, 2: 14}.get(signature.dim, 10))
    if kernels:  # their widths are meant for the whole region
        rule = Box(whole.bounds, n={1: 192, 2: 24}.get(signature.dim, 12), periodic=wraps)
    rule = domain if domain and isinstance(J, OperatorFunctional) else rule  # an operator belongs to its region
    return Example(f, rule, {name: one(known[name]) for name in known})
