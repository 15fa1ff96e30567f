"""Functions on a domain, with labels."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor

from extremal.data.labels import LABELS, read_labels
from extremal.data.samples import Samples
from extremal.data.trajectory import read_trajectory
from extremal.domains import Domain, require_domain
from extremal.errors import ExtremalError, require
from extremal.fields import (
    Concatenation,
    Field,
    Index,
    Sampled,
    as_field,
    bind,
    bind_each,
    by_name,
    one_each,
    require_explicit,
    runs,
)
from extremal.files import storable
from extremal.signature import Signature, default_names, require_signature


@storable
class Dataset(Samples):
    """A batch of functions `f`, their given functions, and any of three labels.

    `value` is `(batch,)`, `integrand` is `(batch, points)` and `derivative` is `(batch, points, fields)`. The domain's
    shape may stand for `points`, and a single field's axis may be left out. `mask` is True where a label is known: one
    array, or a dict by label. With `up_to_constant`, each function's `derivative` may be off by a constant.

    With a list of domains each function has its own, and arrays over points are lists. Without a `signature`, the
    coordinates are named x, y, z and the fields u, v, w.
    """

    value: Any
    integrand: Any
    derivative: Any

    def __new__(cls, f: Any = None, domain: Any = None, **options: Any) -> "Dataset":
        return super().__new__(Joined if isinstance(domain, list | tuple) else cls)

    def __init__(
        self,
        f: Any,
        domain: Domain,
        *,
        given: Any = None,
        value: Any = None,
        derivative: Any = None,
        integrand: Any = None,
        mask: Any = None,
        up_to_constant: bool = False,
        signature: Signature | None = None,
    ) -> None:
        require_domain(domain)
        require("up_to_constant", up_to_constant, bool, "True or False")
        self.arguments = bind(_signature(signature, f, domain, given), f, domain, given)
        if isinstance(self.f, Sampled) and not domain.coincides(self.f.domain) and len(domain) == len(self.f.domain):
            require_explicit(domain)
        arrays = {"integrand": integrand, "value": value, "derivative": derivative}
        labels, self.mask = read_labels(arrays, mask, self.arguments)
        self.integrand, self.value, self.derivative = map(labels.get, LABELS)
        self.up_to_constant = up_to_constant and derivative is not None

    @staticmethod
    def from_trajectory(
        values: Any,
        domain: Domain,
        times: Any,
        *,
        dynamics: Any,
        given: Any = None,
        smooth: bool = False,
        signature: Signature | None = None,
    ) -> "Dataset":
        """The snapshots `(times, points[, fields])` of a motion `u_t = G(FD)`, each labelled with its FD.

        `dynamics` names G as for `flow`: "gradient", "conserved" or "hamiltonian". Or it is G itself: a number, a
        matrix that mixes the fields, or an `ex.FourierSymbol`. `smooth` filters out noise, in space and time together.
        """
        f, labels = read_trajectory(values, domain, times, dynamics, smooth)
        return Dataset(f, domain, given=given, signature=signature, **labels)

    @property
    def parts(self) -> Sequence["Dataset"]:
        """Consecutive datasets on one domain each."""
        return (self,)

    @property
    def signature(self) -> Signature:
        """The names of its coordinates, fields and given functions, to build a model from."""
        return self.parts[0].arguments.signature

    @property
    def f(self) -> Field:
        """The functions, as a functional takes them."""
        return self.arguments.f

    @property
    def domain(self) -> Any:
        """Where the labels lie. If the functions differ in that, it is a list."""
        return self.arguments.domain

    @property
    def given(self) -> dict[str, Field]:
        """The given functions, by name."""
        return self.arguments.given

    @property
    def labels(self) -> dict[str, Any]:
        """The labels that this dataset has, by name. They are zero where `mask[name]` is False."""
        return {name: label for name in LABELS if (label := getattr(self, name)) is not None}

    @property
    def numbers(self) -> int:
        return math.ceil(sum(len(part) * len(part.domain) for part in self.parts) / len(self)) * len(
            self.signature.fields
        )

    def recipe(self) -> dict[str, Any]:
        options = {"given": self.given, "mask": self.mask, "up_to_constant": self.up_to_constant}
        return {"f": self.f, "domain": self.domain, "signature": self.signature, **options, **self.labels}

    def __len__(self) -> int:
        return len(self.arguments)

    def __add__(self, other: Any) -> Any:
        """The functions of both, which may differ in their domains and in which labels they have."""
        return Joined.of([*self.parts, *other.parts]) if isinstance(other, Dataset) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return self if isinstance(other, int) and other == 0 else NotImplemented  # where `sum` starts

    def select(self, index: Index) -> Self:
        part = copy.copy(self)
        part.arguments = self.arguments.select(index)
        part.mask = {name: mask[index] for name, mask in self.mask.items()}
        for name, label in self.labels.items():
            setattr(part, name, label[index])
        return part

    def chunks(self) -> Iterator["Dataset"]:
        """Consecutive parts that are small enough to evaluate at once."""
        return (part.select(index) for part in self.parts for index, _ in part.arguments.chunks())

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        index = torch.tensor([range(len(self))[i] for i in indices])
        masked = {name for part in self.parts for name in part.mask}
        rows = (row for part in self.select(index).parts for row in part._rows(sorted(masked)))
        return [{"index": i, **row} for i, row in zip(index, rows, strict=True)]

    def _rows(self, masked: Sequence[str]) -> Iterator[dict[str, Any]]:
        f, *given = (field(self.domain).expand(len(self), -1, -1) for field in (self.f, *self.given.values()))
        known = {name: known_entries(self, name) for name in masked}
        for i in range(len(self)):
            masks = {"mask": {name: mask[i] for name, mask in known.items()}} if known else {}
            named = {name: values[i] for name, values in zip(self.given, given, strict=True)}
            yield {"f": f[i], "given": named, **{name: label[i] for name, label in self.labels.items()}, **masks}

    def __repr__(self) -> str:
        names = (name + " up to a constant" * (name == "derivative" and self.up_to_constant) for name in self.labels)
        where = self.parts[0].domain if len(self.parts) == 1 else f"{len(self.parts)} domains"
        return f"<Dataset of {len(self)} functions {self.signature} on {where}, labels: {', '.join(names) or 'none'}>"


@storable
class Joined(Dataset):
    """Datasets one after another. `domain`, and whatever runs over points, has an entry for each function."""

    _parts: list[Dataset]

    def __init__(self, f: Any, domain: Any, *, given: Any = None, signature: Any = None, **options: Any) -> None:
        signature = _signature(signature, f, next(iter(domain), None), given)
        constant = {"up_to_constant": options.pop("up_to_constant", False)}
        each = {name: _for_each(name, arrays, domain) for name, arrays in options.items() if arrays is not None}
        parts = []
        for i, (own, rule, known) in enumerate(bind_each(signature, f, domain, given)):
            try:
                labels = {name: arrays[i] for name, arrays in each.items()}
                parts.append(Dataset(own, rule, given=known, signature=signature, **labels, **constant))
            except ExtremalError as error:
                raise ExtremalError(f"Function {i}, on its own domain: {error}") from None
        self._parts = parts

    @classmethod
    def of(cls, parts: Sequence[Dataset]) -> "Joined":
        """A label that a part lacks is masked there."""
        if len({part.signature for part in parts}) > 1:
            raise ExtremalError("Datasets join only if they have the same signature.")
        if len({part.up_to_constant for part in parts if part.derivative is not None}) > 1:
            raise ExtremalError(
                "One dataset's derivative is up to a constant and another's is not. Declare them alike."
            )
        joined, shapes = (
            object.__new__(cls),
            {name: label.shape for part in parts for name, label in part.labels.items()},
        )
        joined._parts = [copy.copy(part) for part in parts]
        for part in joined._parts:
            for name in shapes.keys() - part.labels.keys():
                blank = part.domain.weights.new_zeros(
                    (len(part), len(part.domain), *shapes[name][2:])[: len(shapes[name])]
                )
                setattr(part, name, blank)
                part.mask = part.mask | {name: blank.bool()}
            part.up_to_constant = any(each.up_to_constant for each in parts)
        return joined

    @property
    def parts(self) -> Sequence[Dataset]:
        return self._parts

    @property
    def f(self) -> Field:
        return self._end_to_end([part.f for part in self.parts])

    @property
    def given(self) -> dict[str, Field]:
        return {name: self._end_to_end([part.given[name] for part in self.parts]) for name in self.signature.given}

    @property
    def domain(self) -> list[Domain]:
        return [part.domain for part in self.parts for _ in range(len(part))]

    def __getattr__(self, name: str) -> Any:
        if name == "up_to_constant":
            return self.parts[0].up_to_constant
        if name == "mask":
            names = {name for part in self.parts for name in part.mask}
            return {n: _joined(n, [known_entries(part, n) for part in self.parts]) for n in names}
        if name not in LABELS:
            raise AttributeError(name)
        return _joined(name, [getattr(part, name) for part in self.parts]) if name in self.parts[0].labels else None

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def select(self, index: Index) -> Self:
        part = copy.copy(self)
        part._parts = [self.parts[number].select(within) for number, within in runs(list(map(len, self.parts)), index)]
        return part

    def recipe(self) -> dict[str, Any]:
        return {"parts": self.parts}

    from_recipe = of

    def _end_to_end(self, fields: Sequence[Field]) -> Field:
        pairs = zip(fields, self.parts, strict=True)
        return Concatenation([field.select(torch.arange(len(part)) % len(field)) for field, part in pairs])


def known_entries(part: Dataset, name: str) -> Tensor:
    """The mask of a label, also where it has none."""
    return part.mask[name] if name in part.mask else torch.ones_like(part.labels[name], dtype=torch.bool)


def require_dataset(data: Any) -> None:
    require("data", data, Dataset, "an ex.Dataset, such as ex.generate returns")


def _signature(signature: Any, f: Any, domain: Any, given: Any) -> Signature:
    if signature is None:
        require_domain(domain)
        coordinates = default_names("xyz", domain.dim)
        fields = default_names("uvw", as_field(f, coordinates, "f").channels)
        signature = Signature(coordinates, fields, tuple(by_name(given)))
    require_signature(signature)
    return signature


def _for_each(name: str, arrays: Any, domains: Sequence[Domain]) -> list[Any]:
    if not isinstance(arrays, Mapping):
        return one_each(name, arrays, domains)
    columns = {key: one_each(name, array, domains) for key, array in arrays.items()}
    return [{key: column[i] for key, column in columns.items()} for i in range(len(domains))]


def _joined(name: str, arrays: Sequence[Tensor]) -> Any:
    return torch.cat(list(arrays)) if name == "value" else [row for array in arrays for row in array]
