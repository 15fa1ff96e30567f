"""The terms from which `distill` builds a formula."""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any

import sympy as sp
import torch
from sympy.core.function import AppliedUndef
from torch import Tensor

from extremal.data import Dataset
from extremal.errors import ExtremalError, require
from extremal.fields import Scalars
from extremal.functionals import Functional, SymbolicFunctional
from extremal.functionals.linearised import at_points
from extremal.signature import multi_indices
from extremal.symbolic.expressions import as_expression

MOST_CANDIDATES = 600


class Vocabulary:
    """SymPy objects for the names of a dataset. Those in a user's expressions keep their assumptions."""

    def __init__(self, data: Dataset, written: Sequence[sp.Expr]) -> None:
        signature, used = data.signature, sp.Tuple(*written)
        own = {atom.name: atom for atom in used.free_symbols | used.atoms(AppliedUndef)}
        self.axes = tuple(own.get(name, sp.Symbol(name)) for name in signature.coordinates)
        self.fields = [own.get(name, sp.Function(name)(*self.axes)) for name in signature.fields]
        scalars = {name for name, field in data.parts[0].given.items() if isinstance(field, Scalars)}
        self.given = [
            own.get(name, sp.Symbol(name) if name in scalars else sp.Function(name)(*self.axes))
            for name in signature.given
        ]

    def functional(self, integrand: sp.Expr, **options: Any) -> SymbolicFunctional:
        return SymbolicFunctional(integrand, self.fields, given=self.given, **options)

    def variables(self, order: int, model: Functional | None) -> list[sp.Expr]:
        """The fields and their derivatives, the given functions, and the convolutions that a model sees."""
        indices = multi_indices(len(self.axes), order)
        local = [field.diff(*zip(self.axes, orders, strict=True)) for orders in indices for field in self.fields]
        atoms = {atom.name: atom for atom in (*self.axes, *self.fields, *self.given)}
        written = [f.source.expression for f in getattr(model, "features", ()) if f.source is not None]
        named = (e.xreplace({a: atoms.get(a.name, a) for a in e.free_symbols | e.atoms(AppliedUndef)}) for e in written)
        return [*local, *self.given, *dict.fromkeys(named)]

    def linear_model(self, candidates: Sequence[sp.Expr]) -> SymbolicFunctional:
        """Their sum, each times a trainable constant that is zero."""
        constants = [
            sp.Symbol(f"candidate_{n:04}") for n in range(len(candidates))
        ]  # their order is that of their names
        integrand = sp.Add(*(constant * each for constant, each in zip(constants, candidates, strict=True)))
        return self.functional(integrand, params=dict.fromkeys(constants, 0), trainable=True)


def read_expressions(name: str, values: Any) -> list[sp.Expr]:
    require(name, values, (list, tuple, type(None)), "a list of SymPy expressions")
    if values is not None and not 0 < len(values) <= MOST_CANDIDATES:
        raise ExtremalError(f"{name} must hold from 1 to {MOST_CANDIDATES} expressions; got {len(values)}.")
    return [as_expression(value, f"Each of {name}") for value in values or ()]


def monomials(variables: Sequence[sp.Expr], degree: int) -> list[sp.Expr]:
    """Those with the lowest derivatives come first, and so are the ones that stand for their equals."""
    if (count := math.comb(len(variables) + degree, degree)) > MOST_CANDIDATES:
        raise ExtremalError(
            f"Degree {degree} in {len(variables)} variables makes {count:,} candidates, and the limit is "
            f"{MOST_CANDIDATES}. Lower the degree or the order, or pass variables or candidates."
        )
    products = [sp.Mul(*each) for n in range(degree + 1) for each in combinations_with_replacement(variables, n)]
    return sorted(
        dict.fromkeys(products), key=lambda e: max((d.derivative_count for d in e.atoms(sp.Derivative)), default=0)
    )


def separate_nulls(model: SymbolicFunctional, floating: bool) -> tuple[Tensor, Tensor]:
    """New candidates as columns of the old, and which of them have an FD that is zero, or if `floating` constant.

    A candidate whose FD is a sum of earlier ones' has those subtracted. The FD is algebraic in the features, so random
    numbers for them decide this, whatever the data.
    """
    count, generator = len(model.params), torch.Generator().manual_seed(0)
    jet = {
        f: 0.05 + 0.9 * torch.rand(4 * count + 16, dtype=torch.float64, generator=generator)
        for f in model.derivative_features
    }
    jacobian = at_points(model, jet, True).jacobian()
    if (finite := jacobian.isfinite().all(2).all(0)).sum() < count:
        raise ExtremalError("The candidates must be finite where the fields and their derivatives lie between 0 and 1.")
    sizes, rows = jacobian[:, finite].flatten(0, 1).norm(dim=0), jacobian[1:, finite]
    rows[: len(model.signature.fields)] -= floating * rows[: len(model.signature.fields)].mean(1, keepdim=True)
    columns = torch.linalg.qr(rows.flatten(0, 1), mode="r").R
    change, null = torch.eye(count, dtype=torch.float64), torch.ones(count, dtype=torch.bool)
    for n, column in enumerate(columns.T):
        q, r = torch.linalg.qr(columns[:, ~null])
        if (column - q @ (column @ q)).norm() > 1e-10 * sizes[n]:
            null[n] = False
        else:
            shares = torch.linalg.solve_triangular(r, (column @ q)[:, None], upper=True)[:, 0]
            change[~null, n] = -shares * (shares.abs() * sizes[~null] > 1e-9 * sizes[n])
    return change, null
