"""What a functional is applied to: users' functions bound to the names of a signature."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import sympy as sp
import torch
from torch import Tensor

from extremal.domains import Domain, require_domain
from extremal.errors import ExtremalError, require
from extremal.fields.combined import Stack
from extremal.fields.field import Field, Index, common_batch, select_from
from extremal.fields.formula import Formula
from extremal.fields.scalars import Scalars
from extremal.signature import Feature, Signature
from extremal.symbolic.expressions import name_of

CHUNK_POINTS = 2**16
_SEQUENCES = (list, tuple, sp.Tuple, sp.MatrixBase)


def as_field(value: Any, coordinates: tuple[str, ...], role: str) -> Field:
    """A field from a field object, a solution, a SymPy expression, a number, or a sequence of those."""
    if isinstance(value, _SEQUENCES) and len(value):
        parts = [as_field(part, coordinates, role) for part in value]
        return Stack(parts) if len(parts) > 1 else parts[0]
    field = value if isinstance(value, Field) else getattr(value, "field", None)  # a solution or a flow has one
    if not isinstance(field, Field):
        if getattr(value, "ndim", 0) or (callable(value) and not isinstance(value, sp.Expr)):
            raise ExtremalError(
                f"{role} must be a function with known derivatives: a SymPy expression, a solution, a batch such as "
                "ex.Polynomials(5).sample(domain, n=10, seed=0), or an array as ex.Sampled(values, domain). "
                f"Got {type(value).__name__}."
            )
        return Formula(value, coordinates, role)
    if field.dim != len(coordinates):
        raise ExtremalError(f"{role} has {field.dim} coordinates, but must be a function of {', '.join(coordinates)}.")
    return field


def by_name(given: Any) -> dict[str, Any]:
    """A user's `given`, keyed by name."""
    if given is None:
        return {}
    require("given", given, Mapping, "a dict such as {s: sp.cos(x)}")
    named = {name_of(key): value for key, value in given.items()}
    if len(named) != len(given):
        raise ExtremalError(f"given names one function twice: {list(given)}. Keep one entry for each.")
    return named


@dataclass(frozen=True)
class Arguments:
    """A batch of fields and given functions on a domain."""

    signature: Signature
    f: Field
    domain: Domain
    given: dict[str, Field]

    def __len__(self) -> int:
        if not self.given:
            return len(self.f)
        return common_batch({"f": self.f, **{f"given {name}": field for name, field in self.given.items()}})

    def select(self, index: Index) -> "Arguments":
        batch = len(self)
        given = {name: select_from(field, batch, index) for name, field in self.given.items()}
        return Arguments(self.signature, select_from(self.f, batch, index), self.domain, given)

    def chunks(self, points: int = CHUNK_POINTS) -> Iterator[tuple[slice, "Arguments"]]:
        """Consecutive parts of the batch, each with about that many points in all, and at least one function."""
        size, count = block_size(self.domain, points), len(self)
        for start in range(0, count, size):
            index = slice(start, start + size)
            yield index, self.select(index) if count > size else self


def block_size(domain: Domain, points: int = CHUNK_POINTS) -> int:
    """How many functions have about so many points in all."""
    return max(1, points // len(domain))


def require_axes(domain: Domain, signature: Signature) -> None:
    require_domain(domain)
    if domain.dim != signature.dim:
        raise ExtremalError(f"The domain has {domain.dim} axes, but {signature} needs one with {signature.dim}.")


def bind(signature: Signature, f: Any, domain: Any, given: Any) -> Arguments:
    """Check a user's arguments against a signature."""
    require_axes(domain, signature)
    field = as_field(f, signature.coordinates, "f")
    if field.channels != len(signature.fields):
        raise ExtremalError(
            f"f has {field.channels} components, but the fields are {', '.join(signature.fields)}. "
            "Pass one function for each, in that order."
        )
    named, bound = by_name(given), {}
    if extra := named.keys() - set(signature.given):
        raise ExtremalError(f"given holds {min(extra)!r}, but the signature is {signature}. Remove or rename it.")
    for name in signature.given:
        if name not in named:
            raise ExtremalError(f"The given function {name} is missing. Pass it as given={{{name}: ...}}.")
        bound[name] = _given_field(named[name], signature.coordinates, domain, f"The given function {name}")
        if bound[name].channels != 1:
            raise ExtremalError(f"The given function {name} has {bound[name].channels} components. Pass one function.")
    return Arguments(signature, field, domain, bound)


def bind_each(signature: Signature, f: Any, domains: Sequence[Domain], given: Any) -> list[tuple[Any, Domain, Any]]:
    """`f`, `domain` and `given` for each function, where each has a domain of its own."""
    whole = bind(signature, f, next(iter(domains), None), given)
    if len(whole) != len(domains):
        raise ExtremalError(f"There are {len(domains)} domains for {len(whole)} functions. Pass one, or one for each.")
    parts = (whole.select(slice(i, i + 1)) for i in range(len(domains)))
    return [(part.f, domain, part.given) for part, domain in zip(parts, domains, strict=True)]


def _given_field(value: Any, coordinates: tuple[str, ...], domain: Domain, role: str) -> Field:
    """A vector of numbers holds one for each function."""
    numbers = isinstance(value, list | tuple) and all(isinstance(each, Real) for each in value)
    if numbers or isinstance(value, Tensor | np.ndarray):
        value = Scalars(value)
        if len(value) == len(domain) > 1:
            raise ExtremalError(
                f"{role} has as many numbers as the domain has points. Pass values at the points as "
                "ex.Sampled(values, domain), and one number for each function as ex.Scalars(values)."
            )
    return Scalars(value.values, domain.dim) if isinstance(value, Scalars) else as_field(value, coordinates, role)


class Jet(dict[Feature, Tensor]):
    """The value of any feature, computed when it is first read: `(batch, points)`, or `(1, points)` if shared."""

    def __init__(self, arguments: Arguments, dtype: torch.dtype, device: torch.device) -> None:
        super().__init__()
        self.arguments, self.dtype, self.device = arguments, dtype, device
        self.shape = (len(arguments), len(arguments.domain))

    def __missing__(self, feature: Feature) -> Tensor:
        signature, domain = self.arguments.signature, self.arguments.domain
        name, orders, source = feature
        if source is not None:
            columns = {name: source.values(self, orders)}
        elif name in signature.coordinates:
            axis = signature.coordinates.index(name)
            column = domain.points[None, :, axis].clone()
            columns = {name: torch.full_like(column, sum(orders) == orders[axis] == 1) if any(orders) else column}
        elif name in signature.fields:
            columns = dict(zip(signature.fields, self.arguments.f.partial(domain, orders).unbind(-1), strict=True))
        else:
            columns = {name: self.arguments.given[name].partial(domain, orders)[..., 0]}
        for name, column in columns.items():
            self[Feature(name, orders, source)] = column.to(self.device, self.dtype)
        return self[feature]
