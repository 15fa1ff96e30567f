"""The result of a minimisation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from extremal.domains import Domain
from extremal.fields import Field
from extremal.files import storable
from extremal.signature import Signature


@storable
@dataclass(frozen=True, repr=False, eq=False)
class Solution:
    """A local minimum or a stationary point. It can be called at any points, and passed as `f` or as `start`."""

    field: Field
    signature: Signature
    domain: Domain
    value: float
    """Of the functional, with its boundary energies."""
    multipliers: tuple[float, ...]
    """The FD of the functional is the sum of these times the FDs of the constraints."""
    residual: float
    """How far the discrete equations are from solved: the root of what a Newton step would gain, relative to J."""
    error: float
    """An estimate of the relative L2 error of the discretisation."""
    is_minimum: bool
    """Whether the second variation is nowhere negative along the constraints, within the trial space."""
    limited: str | None
    """Which edge of a model's training range stopped the search, if one did."""
    failure: str | None
    """Why this is no answer, if it is not."""
    steps: int
    unknowns: int

    def __call__(self, points: Any, derivative: int | Sequence[int] | None = None) -> Tensor:
        """The fields, or their derivative of some order on each axis, as `(points, fields)`."""
        return self.field(points, derivative)[0]

    @property
    def kind(self) -> str:
        """One of "minimum", "stationary point", "edge of the training range" and "last iterate"."""
        if self.failure or self.limited:
            return "last iterate" if self.failure else "edge of the training range"
        return "minimum" if self.is_minimum else "stationary point"

    def __repr__(self) -> str:
        return (
            f"<Solution {self.signature}: {self.kind}, value {self.value:.12g}, error {self.error:.0e}, residual "
            f"{self.residual:.0e}, {self.unknowns} unknowns, {self.steps} steps>"
        )
