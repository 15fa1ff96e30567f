"""Polynomials in features that a symmetry leaves unchanged, and that hold all else that is known of them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import combinations, combinations_with_replacement, product
from operator import add, mul
from typing import Any, Literal, get_args

import sympy as sp

from extremal.errors import ExtremalError
from extremal.networks import Role
from extremal.signature import Feature, add_orders, multi_indices

Symmetry = Literal["translation", "reflection", "rotation"]
Polynomial = tuple[tuple[int, ...], ...]
"""A sum of products of features, by their positions."""


def read_symmetry(value: Any) -> Symmetry | None:
    """The largest of those named, since each includes the ones before it."""
    names = [] if value is None else list(value) if isinstance(value, list | tuple | set) else [value]
    if any(name not in get_args(Symmetry) for name in names):
        raise ExtremalError(f"symmetry must be 'translation', 'reflection' or 'rotation'; got {value!r}.")
    return max(names, key=get_args(Symmetry).index, default=None)


def invariants(features: Sequence[Feature], symmetry: Symmetry | None) -> list[Polynomial]:
    if symmetry in (None, "translation"):
        return [((n,),) for n in range(len(features))]
    if symmetry == "reflection" or len(features[0].orders) == 1:
        return [(monomial,) for monomial in _mirror_invariants(features)]
    if max(feature.order for feature in features) > 2:
        raise ExtremalError("Rotation is built in up to second derivatives. Lower the order, or use 'reflection'.")
    symbols = sp.symbols(f"f:{len(features)}")
    expanded = (
        sp.Poly(each, *symbols).terms() for each in _rotation_invariants(dict(zip(features, symbols, strict=True)))
    )
    return [
        tuple(tuple(n for n, k in enumerate(powers) for _ in range(k)) for powers, count in terms for _ in range(count))
        for terms in expanded
    ]


def evaluate(polynomials: Iterable[Polynomial], values: Sequence[Any]) -> list[Any]:
    """The values may be anything that adds and multiplies."""
    return [reduce(add, (reduce(mul, (values[n] for n in monomial)) for monomial in each)) for each in polynomials]


def role(polynomial: Polynomial, varied: Sequence[bool]) -> Role | None:
    """How a convex function of the `varied` features may depend on it, if at all."""
    degree = max(sum(varied[n] for n in monomial) for monomial in polynomial)
    if degree < 2:
        return "linear" if degree else "context"
    return "square" if all(len(monomial) == 2 and len(set(monomial)) == 1 for monomial in polynomial) else None


def _mirror_invariants(features: Sequence[Feature]) -> list[tuple[int, ...]]:
    """The products that are even along each axis, and have no factor that is."""

    def even(factors: Iterable[int]) -> bool:
        return not any(n % 2 for n in reduce(add_orders, (features[n].orders for n in factors)))

    return [
        factors
        for size in range(1, len(features[0].orders) + 2)
        for factors in combinations_with_replacement(range(len(features)), size)
        if even(factors) and not any(even(part) for n in range(1, size) for part in combinations(factors, n))
    ]


def _rotation_invariants(symbols: Mapping[Feature, sp.Symbol]) -> list[sp.Expr]:
    """The values, the traces of products of Hessians, and such products between two gradients."""
    dim = len(next(iter(symbols)).orders)
    units, functions = multi_indices(dim, 1)[1:], [feature for feature in symbols if not feature.order]
    gradients = [
        sp.Matrix([symbols[f.differentiated(a)] for a in units])
        for f in functions
        if f.differentiated(units[0]) in symbols
    ]
    hessians = [
        sp.Matrix(dim, dim, [symbols[f.differentiated(add_orders(a, b))] for a, b in product(units, units)])
        for f in functions
        if f.differentiated(add_orders(units[0], units[0])) in symbols
    ]
    chains = [
        [reduce(mul, each, sp.eye(dim)) for each in combinations_with_replacement(hessians, n)] for n in range(dim + 1)
    ]
    return [
        *(symbols[function] for function in functions),
        *(
            a.dot(chain * b)
            for group in chains[:-1]
            for chain in group
            for a, b in combinations_with_replacement(gradients, 2)
        ),
        *(chain.trace() for group in chains[1:] for chain in group),
    ]
