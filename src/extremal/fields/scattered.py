"""The function through values at scattered points: near each point, a polynomial fitted to its neighbours."""

import math

import scipy
import torch
from torch import Tensor

from extremal.domains import Domain, Quadrature
from extremal.domains.stencils import combine
from extremal.errors import ExtremalError
from extremal.fields.field import Field, Index
from extremal.signature import Orders, multi_indices

_DEGREE = 4
_NEIGHBOURS_PER_TERM = 2.5
_CHUNK = 2**10


class Scattered(Field):
    """`values` is `(batch, channels, points)`, at the points of `source`."""

    def __init__(self, values: Tensor, source: Domain) -> None:
        self.values, self.source, self.dim, self.channels = values, source, source.dim, values.shape[1]

    def __len__(self) -> int:
        return len(self.values)

    def select(self, index: Index) -> Field:
        return Scattered(self.values[index], self.source)

    def partial(self, domain: Domain, orders: Orders) -> Tensor:
        # A key that held the domain itself would keep it alive.
        key = (Scattered, None if domain is self.source else self.source, orders)
        return combine(self.values, *domain.kept(key, lambda: _stencil(self.source.points, domain.points, orders))).mT

    def finest_detail(self) -> "Scattered":
        """What the polynomials miss at their own points."""
        return Scattered(self.values.detach() - self.partial(self.source, (0,) * self.dim).detach().mT, self.source)


def as_line(domain: Domain) -> tuple[Domain, Tensor]:
    """Points on a line as a grid, and the order that sorts them."""
    points, order = domain.points[:, 0].sort()
    if not (points.diff() > 0).all():
        raise ExtremalError("Two samples lie at one point, so there is no derivative. Merge them, or pass derivatives.")
    line = Quadrature(points, domain.weights[order])
    line.axes = (points,)
    return line, order


def _stencil(points: Tensor, at: Tensor, orders: Orders) -> tuple[Tensor, Tensor]:
    indices = multi_indices(len(orders), max(_DEGREE, sum(orders) + 2))
    powers, count = torch.tensor(indices), min(math.ceil(_NEIGHBOURS_PER_TERM * len(indices)), len(points))
    unit = points.std(0).nan_to_num_(1).clamp_min(1e-300)
    index = torch.from_numpy(scipy.spatial.KDTree(points / unit).query(at / unit, list(range(1, count + 1)))[1])
    wanted, parts = (powers == torch.tensor(orders)).all(1).double(), []
    for neighbours, centres in zip(index.split(_CHUNK), at.split(_CHUNK), strict=True):
        gaps = (points[neighbours] - centres[:, None]) / unit
        reach = gaps[:, -1].norm(dim=1).clamp_min(1e-300)[:, None, None]
        gaps /= reach
        table = math.prod(
            torch.linalg.vander(gaps[..., i], N=sum(indices[-1]) + 1)[..., n] for i, n in enumerate(powers.T)
        )
        assert isinstance(table, Tensor)
        weighted = table * (-3 * gaps.square().sum(-1, keepdim=True)).exp()
        gram = weighted.mT @ table
        solution = torch.linalg.solve(gram + 1e-15 * torch.eye(len(indices)), wanted.expand(len(gram), -1))[..., None]
        if sum(orders) and ((gram @ solution)[..., 0] - wanted).abs().max() > 1e-4:
            raise ExtremalError(
                f"These {len(points)} scattered points are too few, or too nearly on lines, to give a derivative of "
                f"order {sum(orders)}. Pass derivatives, or an ex.Grid if they form one."
            )
        parts.append((weighted @ solution / reach ** sum(orders))[..., 0])
    return index, torch.cat(parts) * math.prod(map(math.factorial, orders)) / (unit ** torch.tensor(orders)).prod()
