"""One part of a loss: a weighted sum of squares over items, which are points or whole functions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from torch import Tensor


class Batch(Protocol):
    """Some items of a term, each with a weight."""

    def residuals(self) -> Tensor:
        """`(rows, items)`, scaled so that the squares sum to the loss."""

    def jacobian(self) -> Tensor:
        """`(rows, items, trainable weights)`."""


class Batching(NamedTuple):
    """A method's default batch: `points` of a functional, in `least` items or more, or `functions` of an operator."""

    points: int
    least: int
    functions: int


class Term(ABC):
    """`factors` multiplies the error of each label. `rows` says how many residuals an item has for each label."""

    factors: dict[str, float]
    sizes: dict[str, float]
    """What the error of each label is relative to."""
    rows: dict[str, int]
    points: int
    """The number of points in an item."""
    shares: Tensor
    """The weight of each item in the loss. They sum to one."""

    chunk_points = 2**12
    """About how many points to evaluate at once, so that intermediate results stay in the cache."""
    threaded = False
    """Whether several threads may work on its batches at once."""
    steps: int | None = None
    """How many steps of Adam it is worth, if fewer than the default."""
    notes: Sequence[str] = ()
    """What the report should say of the data."""
    afterwards: Callable[[], object] | None = None
    """What to do once the model has its final weights."""

    @property
    def telling(self) -> int:
        """How many points an item is worth. Those of a smooth function largely repeat each other."""
        return self.points

    def pool(self, weights: int) -> int:
        """How many items to measure a model with so many weights on."""
        return 1024

    def count(self, batch: int | None, default: Batching) -> int:
        """The items in a user's `batch`."""
        return max(default.least, (batch or default.points) // self.points)

    @property
    def interest(self) -> Tensor:
        """How much each item deserves to be in a sample. It sums to one."""
        return self.shares

    @abstractmethod
    def batch(self, index: Tensor, shares: Tensor) -> Batch: ...
