"""The interface of a batch of functions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from extremal.domains import Domain, as_domain
from extremal.errors import ExtremalError
from extremal.limits import FLOAT_BYTES, check_memory
from extremal.signature import Orders, read_orders

Index = slice | Tensor


class Field(ABC):
    """A batch of functions of `dim` coordinates, each with `channels` components."""

    dim: int
    channels: int

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def select(self, index: Index) -> "Field":
        """Some functions of the batch."""

    @abstractmethod
    def partial(self, domain: Domain, orders: Orders) -> Tensor:
        """One partial derivative on a domain, `(batch, points, channels)`."""

    def errors(self, domain: Domain, orders: Orders) -> Tensor:
        """How far a derivative may be off at each point, `(points, channels)`, relative to its size over all."""
        return domain.weights.new_zeros(len(domain), self.channels)

    def __call__(self, points: Any, derivative: int | Sequence[int] | None = None) -> Tensor:
        """Values `(batch, points, channels)` on a domain or at points. `derivative` holds an order for each axis."""
        domain = as_domain(points)
        if domain.dim != self.dim:
            raise ExtremalError(
                f"These are functions of {self.dim} coordinates, but the points have {domain.dim}. "
                f"Pass points of shape (points, {self.dim})."
            )
        byte_count = len(self) * len(domain) * self.channels * FLOAT_BYTES
        check_memory(f"A batch of {len(self)} functions on {len(domain)} points", byte_count, "Evaluate it in slices.")
        return self.partial(domain, read_orders("derivative", derivative, self.dim))

    def __getitem__(self, index: Any) -> "Field":
        """A smaller batch. An integer gives a batch of one."""
        return self.select(as_index(index, len(self)))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: batch {len(self)}, dim {self.dim}, channels {self.channels}>"


def as_index(index: Any, batch: int) -> Index:
    """A user's integer, slice, mask or list of positions, as one that keeps the batch axis."""
    if isinstance(index, str):
        raise ExtremalError(
            f"An index selects functions; got {index!r}. A dataset's labels are attributes: data.value."
        )
    positions = np.arange(batch)[index.numpy(force=True) if isinstance(index, Tensor) else index].reshape(-1)
    if not len(positions):
        raise ExtremalError(f"The index {index} selects none of the {batch} functions. Select at least one.")
    return index if isinstance(index, slice) and (index.step or 1) > 0 else torch.tensor(positions.tolist())


def common_batch(fields: dict[str, Field]) -> int:
    """The size of a batch made of these, in which a batch of one stands for every sample."""
    sizes = {len(field) for field in fields.values()} - {1}
    if len(sizes) > 1:
        listing = ", ".join(f"{len(field)} for {name}" for name, field in fields.items())
        raise ExtremalError(f"The batches differ in size: {listing}. Each must hold the same number, or one.")
    return sizes.pop() if sizes else 1


def select_from(field: Field, batch: int, index: Index) -> Field:
    """Select from one part of a batch. A part that all samples share stays as it is."""
    return field.select(index) if len(field) == batch else field
