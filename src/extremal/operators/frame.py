"""What an operator remembers of its points. It stays in float64 whatever the dtype, and is in the `state_dict`."""

import math
from numbers import Integral
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from extremal.domains.boxes import MAX_POINTS
from extremal.errors import ExtremalError, whole_number
from extremal.operators.sites import Sites, read_sites


class Frame(NamedTuple):
    """A box that holds the points, and whether each axis is periodic."""

    bounds: tuple[tuple[float, float], ...]
    wraps: tuple[bool, ...]

    @classmethod
    def of(cls, sites: Sites) -> "Frame":
        low, high = sites.points.flatten(0, 1).aminmax(dim=0)
        bounds = sites.domain.bounds if sites.domain else zip(low.tolist(), high.tolist(), strict=True)
        wraps = sites.domain.wraps if sites.domain else (False,) * sites.dim
        return cls(tuple((a, b) if a < b else (a - 1, a + 1) for a, b in bounds), wraps)

    @property
    def periods(self) -> list[float]:
        """Zero along an axis with ends."""
        return [(b - a) * wraps for (a, b), wraps in zip(self.bounds, self.wraps, strict=True)]

    def scaled(self, points: Tensor) -> Tensor:
        """From -1 to 1 on each axis."""
        low, high = points.new_tensor(self.bounds).T
        return (points - low) * (2 / (high - low)) - 1

    def positions(self, points: Tensor) -> Tensor:
        """Two numbers for each axis, which are periodic where it is."""
        columns = zip(self.scaled(points).unbind(-1), self.wraps, strict=True)
        pairs = (((math.pi * t).sin(), (math.pi * t).cos()) if wraps else (t, 2 * t * t - 1) for t, wraps in columns)
        return torch.stack([each for pair in pairs for each in pair], -1)


class Region(nn.Module):
    """The frame of the training data. Until there is one, each axis runs from -1 to 1."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.frame, self.known = Frame(((-1.0, 1.0),) * dim, (False,) * dim), False

    def keep(self, frame: Frame) -> None:
        self.frame, self.known = frame, True

    def check(self, name: str, sites: Sites) -> None:
        if self.known and (far := (self.frame.scaled(sites.points).abs() > 2).flatten(0, 1).any(0)).any():
            for axis in (axis for axis in far.nonzero().flatten().tolist() if not self.frame.wraps[axis]):
                (a, b), (low, high) = self.frame.bounds[axis], sites.points[..., axis].aminmax()
                raise ExtremalError(
                    f"The operator was fitted from {a:g} to {b:g} on axis {axis}, but {name} runs from {low:g} to "
                    f"{high:g}. Use the same units, and the axes in the same order, or fit it on that region."
                )

    def get_extra_state(self) -> Tensor:
        rows = [(*ends, wraps, self.known) for ends, wraps in zip(*self.frame, strict=True)]
        return torch.tensor(rows, dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        rows = state.tolist()
        self.frame = Frame(tuple((a, b) for a, b, _, _ in rows), tuple(bool(row[2]) for row in rows))
        self.known = bool(rows[0][3])


class Pinned(nn.Module):
    """Points that cannot move: a user's domain or points, or a count of them, whose places the first use fixes."""

    def __init__(self, name: str, where: Any, dim: int) -> None:
        super().__init__()
        self.name, self.sites = name, None if isinstance(where, Integral) else read_sites(name, where, dim)
        if self.sites and not self.sites.shared:
            raise ExtremalError(f"{name} must be one set of points. For points that move, use ex.operators.BelNet.")
        self.shape = (len(self.sites) if self.sites else whole_number(name, where, 1, MAX_POINTS), dim)

    def holds(self, sites: Sites) -> bool:
        if (
            self.sites is None
            and len(sites) == self.shape[0]
            and sites.matches(first := sites.points[0].detach().cpu())
        ):
            self.sites = Sites(first[None].clone())
        return self.sites is not None and sites.matches(self.sites.points[0].cpu())

    def get_extra_state(self) -> Tensor:
        return self.sites.points[0].clone() if self.sites else torch.full(self.shape, math.nan, dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        if not (self.sites and self.sites.points[0].equal(state.cpu())):  # else keep the domain that they came from
            self.sites = None if state.isnan().any() else Sites(state[None].cpu().double())
