"""Vector calculus on SymPy expressions.

The coordinates are the arguments of the functions in the expression, unless they are passed. Pass them to leave one
out, such as time. A vector is a sequence or a column, and comes back as a column.
"""

from collections.abc import Sequence
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from extremal.errors import ExtremalError
from extremal.symbolic.expressions import as_complex_expression

type Coordinates = Sequence[sp.Symbol] | sp.Symbol | None


def grad(f: Any, coordinates: Coordinates = None) -> sp.ImmutableMatrix:
    """The gradient of a scalar. Of a vector, the matrix with the gradient of component i in row i."""
    f = _tensor(f)
    axes = _axes(f, coordinates)
    if f.is_Matrix and min(f.shape) > 1:
        raise ExtremalError(f"grad takes a scalar or a vector; got a matrix of shape {f.shape}.")
    if f.is_Matrix:
        return sp.ImmutableMatrix([[_partial(component, axis) for axis in axes] for component in f])
    return sp.ImmutableMatrix([_partial(f, axis) for axis in axes])


def div(v: Any, coordinates: Coordinates = None) -> Any:
    """The divergence of a vector. Of a square matrix, the vector of the divergences of its rows."""
    v = _tensor(v)
    if v.is_Matrix and min(v.shape) > 1:
        return sp.ImmutableMatrix([div(row, _axes(v, coordinates)) for row in v.tolist()])
    return _jacobian(v, coordinates, "div").trace()


def curl(v: Any, coordinates: Coordinates = None) -> Any:
    """The curl of a vector: a vector in 3-D, and a scalar in 2-D."""
    jacobian = _jacobian(v, coordinates, "curl")
    spin = jacobian - jacobian.T
    if spin.rows not in (2, 3):
        raise ExtremalError(f"curl needs two or three coordinates; got {spin.rows}.")
    return spin[1, 0] if spin.rows == 2 else sp.ImmutableMatrix([spin[2, 1], spin[0, 2], spin[1, 0]])


def laplacian(f: Any, coordinates: Coordinates = None) -> Any:
    """The Laplacian of a scalar, or of each component of a vector."""
    f = _tensor(f)
    axes = _axes(f, coordinates)
    return f.applyfunc(lambda part: laplacian(part, axes)) if f.is_Matrix else div(grad(f, axes), axes)


def _tensor(value: Any) -> Any:
    if isinstance(value, sp.MatrixBase):
        return sp.ImmutableMatrix(value)
    if isinstance(value, list | tuple):
        if len({len(part) if isinstance(part, list | tuple) else 0 for part in value}) != 1:
            raise ExtremalError(f"Expected a vector, or a matrix with rows of one length; got {value}.")
        return sp.ImmutableMatrix([list(_tensor(p)) if isinstance(p, list | tuple) else _tensor(p) for p in value])
    return as_complex_expression(value, "The argument")


def _jacobian(v: Any, coordinates: Coordinates, name: str) -> sp.ImmutableMatrix:
    v = _tensor(v)
    axes = _axes(v, coordinates)
    if not v.is_Matrix or len(v) != len(axes):
        raise ExtremalError(f"{name} needs a vector with a component for each of {axes}; got {v}.")
    return grad(v, axes)


def _axes(f: sp.Basic, coordinates: Coordinates) -> tuple[sp.Symbol, ...]:
    if coordinates is not None:
        axes = tuple(coordinates) if isinstance(coordinates, list | tuple | sp.MatrixBase) else (coordinates,)
        if not all(isinstance(axis, sp.Symbol) for axis in axes):
            raise ExtremalError(f"coordinates must be SymPy symbols; got {coordinates!r}.")
        own = {symbol.name: symbol for symbol in f.free_symbols}  # by name, as everywhere
        return tuple(own.get(axis.name, axis) for axis in axes)
    found = {function.args for function in f.atoms(AppliedUndef)}
    if len(found) != 1 or not all(argument.is_Symbol for argument in next(iter(found))):
        raise ExtremalError(
            f"The coordinates of {f} are not clear from its functions. Pass them, as in grad(f, [x, y])."
        )
    return found.pop()


def _partial(f: sp.Expr, axis: sp.Symbol) -> sp.Expr:
    # SymPy would take the argument of a kink for complex, and lose the delta of a jump. The functional does better.
    rough = f.has(sp.Abs, sp.sign, sp.Heaviside, sp.Max, sp.Min, sp.Piecewise)
    return sp.Derivative(f, axis) if rough else f.diff(axis)
