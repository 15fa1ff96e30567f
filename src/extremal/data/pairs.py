"""Pairs of an input and an output function, for operators."""

import copy
import math
from collections.abc import Sequence
from typing import Any, Self

from extremal.data.samples import Samples
from extremal.domains import require_finite
from extremal.errors import ExtremalError
from extremal.fields import Index
from extremal.files import storable
from extremal.operators.sites import read_sites, read_values


@storable
class OperatorDataset(Samples):
    """Inputs `u` at the points `x`, and outputs `v` at the points `y`, as an operator takes and gives them.

    A grid's shape may stand for the axis of the points, and a single channel's axis may be left out. `weights` are
    those of a quadrature on x.
    """

    def __init__(self, x: Any, u: Any, y: Any, v: Any, *, weights: Any = None) -> None:
        self.sensors, self.queries = read_sites("x", x, weights=weights), read_sites("y", y)
        self.u, self.v = read_values("u", u, self.sensors).detach(), read_values("v", v, self.queries).detach()
        if len(self.u) != len(self.v):
            raise ExtremalError(f"u holds {len(self.u)} functions, but v holds {len(self.v)}. Pass one for each.")
        require_finite("u", self.u)
        require_finite("v", self.v)

    @property
    def x(self) -> Any:
        return self.sensors.original

    @property
    def y(self) -> Any:
        return self.queries.original

    @property
    def weights(self) -> Any:
        return self.sensors.weights

    @property
    def numbers(self) -> int:
        return math.ceil((self.u[0].numel() + self.v[0].numel()) / 8)  # it needs no table of features

    def recipe(self) -> dict[str, Any]:
        x, y = (sites.domain or sites.points for sites in (self.sensors, self.queries))
        return {"x": x, "u": self.u, "y": y, "v": self.v, "weights": self.weights}

    def __len__(self) -> int:
        return len(self.u)

    def select(self, index: Index) -> Self:
        part = copy.copy(self)
        part.sensors, part.queries = self.sensors.select(index), self.queries.select(index)
        part.u, part.v = self.u[index], self.v[index]
        return part

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        x, y = self.sensors, self.queries
        columns = {"x": x.points, "u": self.u, "y": y.points, "v": self.v, "weights": x.shares}
        return [{name: each.expand(len(self), *each.shape[1:])[i] for name, each in columns.items()} for i in indices]

    def __repr__(self) -> str:
        return f"<OperatorDataset of {len(self)} pairs: u {tuple(self.u.shape[1:])}, v {tuple(self.v.shape[1:])}>"
