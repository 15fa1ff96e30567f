"""What all datasets have in common: indexing and splitting."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from types import MappingProxyType
from typing import Any, Self

import torch
from torch import Tensor

from extremal.errors import ExtremalError, real_number, whole_number
from extremal.fields import Index, as_index

WINDOW_NUMBERS = 2**21
_STRETCHES = 64


class Samples(torch.utils.data.Dataset, ABC):
    """`data[i]` is a dict of tensors for a `DataLoader`. A slice or a vector of indices gives a smaller dataset."""

    in_memory = True
    origin: Mapping[str, Any] = MappingProxyType({})
    """The functional, the family and the seed, if it was generated."""

    @property
    @abstractmethod
    def numbers(self) -> int:
        """About how many numbers one function has."""

    def read(self) -> Any:
        """The same data in memory, if it lies in a file."""
        return self

    def windows(self, generator: torch.Generator | None = None) -> list[Tensor]:
        """Indices of equal parts that are small enough to work on. With a generator, each comes from all over."""
        count, index = min(len(self), math.ceil(len(self) * self.numbers / WINDOW_NUMBERS)), torch.arange(len(self))
        if generator is not None:
            stretches = index.tensor_split(min(len(self), _STRETCHES * count))
            index = torch.cat([stretches[i] for i in torch.randperm(len(stretches), generator=generator)])
        return [part.sort().values for part in index.tensor_split(count)]

    def pieces(self) -> Iterator[Any]:
        """Consecutive parts, each in memory."""
        return (self.select(slice(int(index[0]), int(index[-1]) + 1)).read() for index in self.windows())

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def select(self, index: Index) -> Self: ...

    @abstractmethod
    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]: ...

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, Integral):
            return self.__getitems__([int(index)])[0]
        return self.select(as_index(index, len(self)))

    def split(self, fraction: float, *, seed: int | None = None) -> tuple[Self, Self]:
        """The first `fraction` of the functions, and the rest. With a seed they are shuffled first."""
        first = round(real_number("fraction", fraction) * len(self))
        if not 0 < first < len(self):
            raise ExtremalError(
                f"A fraction of {fraction} of {len(self)} functions leaves one part empty. Choose one between 0 and 1."
            )
        data = self
        if seed is not None:
            generator = torch.Generator().manual_seed(whole_number("seed", seed, 0))
            data = self.select(torch.randperm(len(self), generator=generator))
        return data.select(slice(first)), data.select(slice(first, None))
