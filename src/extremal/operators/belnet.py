"""BelNet (Zhang et al., 2023): a DeepONet whose branch reads a projection of u onto a learned basis."""

from collections.abc import Sequence

import torch
from torch import Tensor

from extremal.errors import whole_number
from extremal.files import storable
from extremal.operators.deeponet import HIDDEN
from extremal.operators.separable import Separable, Trunk, Widened
from extremal.operators.sites import Sites

_RIDGE = 1e-4


@storable
class BelNet(Separable):
    """It projects u onto `projection` functions, by default 48 for each axis of x. The rest is as in a `DeepONet`.

    The projection is by weighted least squares, so few or uneven sensors do far less harm than in a plain sum.
    """

    def __init__(
        self,
        dim: int,
        in_channels: int,
        out_channels: int,
        *,
        out_dim: int | None = None,
        projection: int | None = None,
        hidden: Sequence[int] = HIDDEN,
        basis: int | None = None,
    ) -> None:
        super().__init__(dim, in_channels, out_channels, out_dim)
        count = 48 * self.dim if projection is None else whole_number("projection", projection, 3)
        self.projection, self.linear = Trunk(self.dim, count, "projection"), count * self.in_channels
        self.branch, self.trunk = Widened(self.linear, hidden), Trunk(self.out_dim, basis)
        self.set_head(self.branch.outputs, self.trunk.outputs)

    def encode(self, x: Sites, u: Tensor) -> Tensor:
        table = self.projection(x.points, self.source.frame).double()  # the normal equations need the digits
        weighted = table.mT * x.shares.to(table).abs()[:, None]
        gram = weighted @ table + _RIDGE * torch.eye(table.shape[2]).to(table)
        if len(gram) == 1:
            coefficients = u.mT @ torch.linalg.solve(gram[0], weighted[0]).T.to(u)
        else:
            coefficients = torch.cholesky_solve(weighted @ u.double(), torch.linalg.cholesky(gram)).mT.to(u)
        return self.branch(coefficients.flatten(1) * table.shape[2] ** 0.5)

    def basis(self, y: Sites) -> Tensor:
        return self.trunk(y.points, self.target.frame)
