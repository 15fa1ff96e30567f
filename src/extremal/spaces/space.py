"""What the solver asks of a trial space."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from extremal.domains import Domain
from extremal.fields import Field, Index
from extremal.files import storable
from extremal.optimize import Linear
from extremal.signature import Feature, Orders
from extremal.spaces.forms import Form
from extremal.spaces.maps import Map


class Space(ABC):
    """Functions that depend on a vector x of `size` unknowns.

    `orders` holds the highest derivative that is needed of each field, and `domain` is the quadrature.
    """

    domain: Domain
    orders: dict[str, int]
    size: int
    damped = False
    """Whether the functions depend on the unknowns so far from linearly that steps must be kept short."""
    adaptive = False
    """Whether the size is ours to choose, so that we answer for its error."""

    @abstractmethod
    def values(self, x: Tensor, feature: Feature, domain: Domain) -> Tensor:
        """A feature at points. It is differentiable in x."""

    @abstractmethod
    def slope(self, x: Tensor, feature: Feature, domain: Domain) -> Map:
        """How those values change with x."""

    def traces(self, facets: np.ndarray) -> list[Domain]:
        """Rules that together integrate over some facets of the boundary."""
        return self.domain.traces(facets)

    @abstractmethod
    def exact(self, thorough: bool) -> bool:
        """Whether `invert` is exact. `thorough` asks for that wherever it is at all affordable."""

    @abstractmethod
    def invert(self, form: Form, free: Tensor, thorough: bool, jitter: float = 0.0) -> Linear | None:
        """A solver on the free unknowns. If not exact, it takes only a sum of squares, and is a preconditioner."""

    def multiply(self, form: Form, thorough: bool) -> Linear:
        return form.product

    def ridge(self, metric: Form, damping: float) -> Form:
        """What a space that is `damped` adds to each form, to keep steps short."""
        return Form()

    def jump(self, x: Tensor) -> float | None:
        """Where a field that should be continuous is not, if refinement has come close enough to tell."""
        return None

    def checkpoints(self) -> list[Domain]:
        """Where pointwise bounds are held."""
        return [self.domain]

    def field(self, x: Tensor, names: Sequence[str] | None = None) -> Field:
        """The functions for one vector of unknowns, or for a batch. With `names`, only those fields."""
        return SpaceField(self, x.reshape(-1, self.size), names or tuple(self.orders))


class LinearSpace(Space):
    """Each field is a sum of basis functions, and a boundary condition fixes some of their coefficients."""

    final = True
    """Whether a search may end in this space. If not, it only prepares a start for a finer one."""
    aim = 1e-11
    """The error at which to stop refining, unless the user names one."""
    compared = 1
    """How many of the latest changes between spaces count toward the error: one can be small by chance."""

    def __init__(self, domain: Domain, orders: dict[str, int], counts: Sequence[int]) -> None:
        self.domain, self.orders, self.size = domain, orders, sum(counts)
        self.spans = {name: slice(*ends) for name, ends in zip(orders, pairwise([0, *accumulate(counts)]), strict=True)}
        self._maps: WeakKeyDictionary[Domain, dict[Feature, Map]] = WeakKeyDictionary()

    @abstractmethod
    def build_map(self, feature: Feature, domain: Domain) -> Map: ...

    @abstractmethod
    def project(self, field: Field) -> Tensor:
        """The unknowns of a function near the first of the batch."""

    @abstractmethod
    def prescribe(self, feature: Feature, facets: np.ndarray, target: Field) -> tuple[Tensor, Tensor]:
        """The positions and the values of the unknowns that make a feature equal to `target` on some facets."""

    def finer(self, x: Tensor) -> "LinearSpace | None":
        """The space to try next, given the answer in this one."""
        return None

    def roughness(self, x: Tensor) -> float:
        """An estimate of the relative L2 error that needs no other solution, if the space has one."""
        return float("inf")

    def map(self, feature: Feature, domain: Domain) -> Map:
        maps = self._maps.setdefault(domain, {})
        if feature not in maps:
            with torch.inference_mode(False):  # a later call may need its tables in an autograd graph
                maps[feature] = self.build_map(feature, domain)
        return maps[feature]

    def values(self, x: Tensor, feature: Feature, domain: Domain) -> Tensor:
        return self.map(feature, domain)(x)

    def slope(self, x: Tensor, feature: Feature, domain: Domain) -> Map:
        return self.map(feature, domain)

    def __getstate__(self) -> dict:
        return self.__dict__ | {"_maps": None}

    def __setstate__(self, state: dict) -> None:
        self.__dict__ = state | {"_maps": WeakKeyDictionary()}


@storable
class SpaceField(Field):
    """The functions of a space for unknowns `(batch, size)`. They end at its bounds, unless it is periodic there."""

    def __init__(self, space: Space, unknowns: Tensor, names: Sequence[str]) -> None:
        self.space, self.unknowns, self.names = space, unknowns, names
        self.dim, self.channels = space.domain.dim, len(names)

    def __len__(self) -> int:
        return len(self.unknowns)

    def select(self, index: Index) -> Field:
        return SpaceField(self.space, self.unknowns[index], self.names)

    def partial(self, domain: Domain, orders: Orders) -> Tensor:
        domain.require_within(self.space.domain, "The solution exists", "Stay inside, or solve on a larger domain.")
        features = [Feature(name, orders) for name in self.names]
        return torch.stack([torch.stack([self.space.values(x, f, domain) for f in features], 1) for x in self.unknowns])

    def recipe(self) -> dict[str, Any]:
        return {"space": self.space, "unknowns": self.unknowns, "names": self.names}
