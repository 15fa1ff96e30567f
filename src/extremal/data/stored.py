"""A dataset that stays in its file, and is read a part at a time."""

import copy
import json
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any, Self

import torch
from torch import Tensor

from extremal.data.dataset import Dataset
from extremal.data.labels import LABELS
from extremal.data.layout import plain_arrays
from extremal.data.pairs import OperatorDataset
from extremal.data.samples import Samples
from extremal.domains import Domain
from extremal.errors import ExtremalError, require
from extremal.fields import Basis, Index
from extremal.files import Path, named
from extremal.files.recipes import Reader
from extremal.files.tables import Table
from extremal.signature import Signature

STREAMED_BYTES = 2**28
_ORIGIN = ("functional", "params", "family", "given_functions", "seed")


def read_dataset(path: Path, stream: bool | None = None) -> Any:
    table = Table(path)
    if "done" in table and not table.read("done").all():
        raise ExtremalError("Its generation has not finished. Run the same generate again to resume it")
    data = (StoredDataset if table.header["kind"] == "Dataset" else StoredPairs)(table)
    if data.rows and (table.nbytes > STREAMED_BYTES if stream is None else stream):
        data.select(slice(1)).checked()
        return data
    with table:
        return data.checked()


class Stored(Samples):
    """Selecting and splitting read nothing. An attribute such as `value` is read whole."""

    in_memory = False

    def __new__(cls, *args: Any) -> Any:
        return object.__new__(cls)

    def __init__(self, table: Table) -> None:
        self.table, self.rows, self._shared = table, json.loads(table.header["rows"]), dict[int, Any]()
        if any(table.shape(name)[0] != table.header["count"] for name in self.rows):
            raise ExtremalError("Its arrays differ in their number of functions")
        self.positions = torch.arange(table.header["count"] if self.rows else 0)
        self.origin = {key: table.header[key] for key in _ORIGIN if key in table.header}

    def __len__(self) -> int:
        return len(self.positions)

    def select(self, index: Index) -> Self:
        part = copy.copy(self)
        part.positions = self.positions[index]
        return part

    def read(self) -> Any:
        with named("read", self.table.path):
            reader = Reader(self._array)
            reader.objects |= self._shared
            data = reader(json.loads(self.table.header["recipe"]))
            require("What it holds", data, (Dataset, OperatorDataset), "a dataset")
        # The same objects each time, since tables and kernels are kept for a domain.
        self._shared |= {n: each for n, each in reader.objects.items() if isinstance(each, Domain | Basis)}
        data.origin = self.origin
        return data

    def checked(self) -> Any:
        """`read`, unless the plain arrays of the first function have been edited away from what they are copies of."""
        first = self.select(slice(1))
        data = self.read()
        for name, array in plain_arrays(data.select(slice(1)) if self.rows else data).items():
            stored, slack = first._array(name).double(), 1e-9 * float(array.double().abs().nan_to_num(0).max())
            if not torch.allclose(stored, array.double(), rtol=0, atol=slack, equal_nan=True):
                raise ExtremalError(
                    f"Its {name} has been edited. Build a new dataset from the arrays, with ex.read_array"
                )
        return data

    def _array(self, name: str) -> Tensor:
        return self.table.read(name, self.positions if name in self.rows else None)

    @cached_property
    def first(self) -> Any:
        return self.select(slice(1)).read()

    @property
    def numbers(self) -> int:
        return self.first.numbers

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        index = torch.tensor([range(len(self))[i] for i in indices])
        rows = self.select(index).read().__getitems__(range(len(index)))
        return [row | {"index": i} if "index" in row else row for row, i in zip(rows, index, strict=True)]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "positions" not in vars(self) or name not in vars(self.first):
            raise AttributeError(name)
        if name in self.rows:
            return self._array(name)
        value = getattr(self.first, name)
        return value if value is None or isinstance(value, bool) or value == {} else getattr(self.read(), name)

    def __repr__(self) -> str:
        return f"{repr(self.first).replace(' of 1 ', f' of {len(self)} ', 1)[:-1]}, streamed from {self.table.path}>"


class _Lazy(Sequence[Any]):
    def __init__(self, data: Stored) -> None:
        self._readers = [partial(Stored.read, data.select(index)) for index in data.windows()]

    def __len__(self) -> int:
        return len(self._readers)

    def __getitem__(self, number: Any) -> Any:
        return self._readers[number]()

    def __iter__(self) -> Iterator[Any]:
        return (read() for read in self._readers)


class StoredDataset(Stored, Dataset):
    @property
    def parts(self) -> Sequence[Dataset]:
        return _Lazy(self)

    @property
    def signature(self) -> Signature:
        return self.first.signature

    @property
    def domain(self) -> Domain:
        return self.first.domain

    @property
    def labels(self) -> dict[str, Any]:
        return {name: self._array(name) for name in LABELS if name in self.first.labels}


class StoredPairs(Stored, OperatorDataset):
    @property
    def x(self) -> Any:
        return (self.read() if "x" in self.rows else self.first).x

    @property
    def y(self) -> Any:
        return (self.read() if "y" in self.rows else self.first).y

    @property
    def weights(self) -> Any:
        return (self.read() if "weights" in self.rows else self.first).weights
