"""Random functions with their labels, a block at a time."""

import math
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from extremal.data.dataset import Dataset
from extremal.domains import Domain, is_finite
from extremal.errors import ExtremalError
from extremal.families import Family
from extremal.fields import Arguments, bind, block_size, by_name
from extremal.files.recipes import digest
from extremal.functionals import Functional, SymbolicFunctional
from extremal.signature import Signature


class Source:
    """Block b is the functions from `b * size` on."""

    def __init__(self, J: Functional, family: Any, domain: Domain, given: Any, n: int, seed: int) -> None:
        self.J, self.domain, self.given, self.n, self.seed = J, domain, by_name(given), n, seed
        self.size, fields = block_size(domain), J.signature.fields
        self.count = math.ceil(n / self.size)
        self.families = list(family) if isinstance(family, list | tuple) else [family] * len(fields)
        if len(self.families) != len(fields) or not all(isinstance(each, Family) for each in self.families):
            raise ExtremalError(
                f"family must be a family such as ex.Polynomials(20), or one for each of {', '.join(fields)}; "
                f"got {family!r}."
            )
        fixed = {name: 0 if isinstance(each, Family) else each for name, each in self.given.items()}
        self.fixed = bind(J.signature, [0] * len(fields), domain, fixed)
        if len(self.fixed) not in (1, n):
            raise ExtremalError(f"given holds {len(self.fixed)} functions, but n is {n}. Pass that many, or one.")

    @cached_property
    def origin(self) -> dict[str, str]:
        given = {
            name: each if isinstance(each, Family) else self.fixed.given[name] for name, each in self.given.items()
        }
        texts = {
            "functional": self.J.lagrangian.readable
            if isinstance(self.J, SymbolicFunctional)
            else type(self.J).__name__,
            "params": ", ".join(f"{name} = {value!r}" for name, value in getattr(self.J, "params", {}).items()),
            "family": ", ".join(map(repr, self.families)),
            "given_functions": ", ".join(
                f"{name} = {getattr(each, 'expression', each)}" for name, each in given.items()
            ),
            "seed": str(self.seed),
        }
        return {key: text for key, text in texts.items() if text}

    @cached_property
    def job(self) -> str:
        """The same only for the same data. A user's own class has no recipe, so a few labels stand in for that."""
        first = self.block(0, 1)
        signs = [f"{float(each.mean()):.4e}" for each in (first.f(self.domain), first.integrand)]
        rule = self.domain.points, self.domain.weights
        return digest(self.origin, self.n, signs, rule, self.J, self.J.state_dict(), *self.fixed.given.values())

    def draw(self, start: int, stop: int) -> Arguments:
        signature, n = self.J.signature, stop - start
        fields = [
            each.sample(self.domain, n, self.seed, stream=stream, start=start, coordinates=signature.coordinates)
            for stream, each in enumerate(self.families)
        ]
        fixed = self.fixed.select(slice(start, stop)).given if len(self.fixed) > 1 else self.fixed.given
        families = {name: each for name, each in self.given.items() if isinstance(each, Family)}
        drawn = draw_given(signature, families, self.domain, n, self.seed, start)
        return bind(signature, fields, self.domain, {**fixed, **drawn})

    def span(self, block: int) -> tuple[int, int]:
        return block * self.size, min((block + 1) * self.size, self.n)

    def labels(self, part: Arguments, start: int) -> dict[str, Tensor]:
        integrand, derivative = (
            m(part.f, self.domain, part.given).cpu() for m in (self.J.integrand, self.J.derivative)
        )
        _check_finite("integrand", integrand, part, start)
        _check_finite("functional derivative", derivative, part, start)
        return {"integrand": integrand, "value": integrand.double() @ self.domain.weights, "derivative": derivative}

    def dataset(self, part: Arguments, labels: dict[str, Any]) -> Dataset:
        data = Dataset(part.f, self.domain, given=part.given, signature=part.signature, **labels)
        data.origin = self.origin
        return data

    def block(self, number: int, most: int | None = None) -> Dataset:
        start, stop = self.span(number)
        part = self.draw(start, stop if most is None else min(start + most, self.n))
        return self.dataset(part, self.labels(part, start))


def draw_given(signature: Signature, given: Any, domain: Domain, n: int, seed: int, start: int = 0) -> dict[str, Any]:
    """A user's `given` by name, with n functions in place of each family."""
    known = by_name(given)
    for stream, name in enumerate(signature.given, len(signature.fields)):
        if isinstance(known.get(name), Family):
            known[name] = known[name].sample(
                domain, n, seed, stream=stream, start=start, coordinates=signature.coordinates
            )
    return known


def _check_finite(name: str, label: Tensor, arguments: Arguments, start: int) -> None:
    if is_finite(label):
        return
    sample, point = (~label.isfinite()).nonzero()[0, :2].tolist()
    signature, where = arguments.signature, arguments.domain.points[point]
    one = arguments.select(slice(sample, sample + 1))
    values = torch.cat([where, *(field(where[None])[0, 0] for field in (one.f, *one.given.values()))])
    names = signature.coordinates + signature.fields + signature.given
    place = ", ".join(f"{symbol} = {value:.4g}" for symbol, value in zip(names, values, strict=True))
    raise ExtremalError(
        f"The {name} is not finite for function {start + sample}, where {place}: the sampled functions leave the "
        "integrand's domain. Draw from a family that stays inside it, such as the positive family "
        "ex.Chebyshev(8).positive(). If an end is singular, use a Gauss rule, which leaves it out."
    )
