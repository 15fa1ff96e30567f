"""What Newton's method asks of a problem: least `value(x)`, with `violations(x)` zero and `slacks(x)` positive."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from torch import Tensor

Linear = Callable[[Tensor], Tensor]


class Quadratic(NamedTuple):
    """A symmetric matrix H, and a positive definite one M that resembles it."""

    product: Linear
    """With H."""
    precondition: Linear
    """The inverse of M."""
    noise: Callable[[], Tensor]
    """A random vector with a covariance like M."""
    convex: Callable[[], bool]
    """Whether H is known to have no negative curvature."""


class Neighbourhood(Protocol):
    """The problem near one point."""

    gradient: Tensor
    size: float
    """The size of the terms that sum to the value, which sets its rounding."""

    def hessian(self, multipliers: Tensor, stiffness: Tensor | None, damping: float, thorough: bool) -> Quadratic:
        """Of the value, less the violations times `multipliers`, plus half the squared slacks times `stiffness`.

        `thorough` asks for a better preconditioner, at a higher price.
        """


class Problem(Protocol):
    """Unknowns that are held fixed have zeros in every gradient, product and direction."""

    eps: float
    """The precision that the value is computed in."""
    damped: bool
    """Whether the Hessian holds only for short steps, so that it needs damping."""
    shares: Tensor
    """The weight of each slack. Together they are about one."""

    def value(self, x: Tensor) -> float: ...

    def expand(self, x: Tensor, second: bool = True) -> Neighbourhood:
        """Without `second`, it has no Hessian."""

    def violations(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """With the size of the terms that sum to each."""

    def normals(self, x: Tensor) -> Tensor:
        """The gradient of each violation, as rows."""

    def slacks(self, x: Tensor) -> Tensor: ...

    def slack_change(self, x: Tensor, direction: Tensor) -> Tensor: ...

    def slack_gradient(self, x: Tensor, weights: Tensor) -> Tensor:
        """Of the sum of the slacks times `weights`."""

    def lift(self, x: Tensor) -> Tensor:
        """A force that pushes every part the same way."""

    def metric(self, x: Tensor, stiffness: Tensor | None = None) -> Quadratic:
        """A measure of distance that favours smooth steps, with `stiffness` as in `hessian`."""
