"""The loss of an operator, a whole function at a time."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from extremal.data import OperatorDataset
from extremal.errors import ExtremalError
from extremal.operators import Operator
from extremal.operators.frame import Frame
from extremal.operators.sites import Sites
from extremal.signature import Orders
from extremal.training.term import Batch, Batching, Term

_PASSES = 100


class Probe(NamedTuple):
    """Points at which a loss reads some derivatives of the output."""

    y: Sites
    orders: Sequence[Orders]


class OperatorTerm(Term):
    chunk_points = 2**14

    def __init__(self, model: Operator, x: Sites, u: Tensor, probes: list[Probe], channels: int) -> None:
        ours = (model.dim, model.in_channels, model.out_channels, model.out_dim)
        if ours != (theirs := (x.dim, u.shape[2], channels, probes[0].y.dim)):
            raise ExtremalError(
                f"The operator has dim, in_channels, out_channels and out_dim {ours}, but the data needs {theirs}. "
                "Points are (batch, n, dim), and values (batch, n, channels)."
            )
        self.model, self.x, self.u, self.probes = model, x, u, probes
        self.points, self.shares = max(len(x), len(probes[0].y)), torch.full([len(u)], 1 / len(u), dtype=torch.float64)
        self.steps = max(2000, _PASSES * len(u) // 32)

    @abstractmethod
    def introduce(self) -> None:
        """Set the model's scaling."""

    @abstractmethod
    def errors(self, index: Tensor, jets: list[list[Tensor]]) -> Tensor:
        """`(functions, rows)`, times the factors, from the derivatives at each probe."""

    def pool(self, weights: int) -> int:
        return max(32, 2**16 // self.points)

    def count(self, batch: int | None, default: Batching) -> int:
        return batch or default.functions

    def batch(self, index: Tensor, shares: Tensor) -> Batch:
        return _OperatorBatch(self, index, shares)


class _OperatorBatch(NamedTuple):
    term: OperatorTerm
    items: Tensor
    shares: Tensor

    def residuals(self) -> Tensor:
        term, x = self.term, self.term.x.select(self.items)
        code = term.model.encode(x, term.model.standardised(term.u[self.items]))
        jets = [term.model.jet(code, x, y.select(self.items), orders) for y, orders in term.probes]
        errors = term.errors(self.items, jets)
        return errors.T * self.shares.sqrt().to(errors)

    def jacobian(self) -> Tensor:
        raise NotImplementedError


class PairTerm(OperatorTerm):
    """The L2 error of the output, and on a grid that of its differences, which makes an H1 loss."""

    def __init__(
        self, model: Operator, data: OperatorDataset, emphasis: dict[str, float], relative: bool | str
    ) -> None:
        self.v, self.y = data.v, data.queries
        super().__init__(model, data.sensors, data.u, [Probe(self.y, [(0,) * self.y.dim])], self.v.shape[2])
        if "gradient" in emphasis and not (self.y.axes and min(self.y.shape) > 1):
            raise ExtremalError("An H1 loss takes differences of v, so y must be a grid that all samples share.")
        self.names, self.frame, self.scales = list(emphasis), Frame.of(self.y), {}
        # Each channel counts by its own relative error, since they may differ in their units.
        heights = torch.linalg.vector_norm(self.v, dim=(0, 1), dtype=torch.float64)
        self.balance = (
            (heights.square().mean().sqrt() / heights).nan_to_num(1, 1) if relative else torch.ones_like(heights)
        )
        parts = torch.arange(len(data)).split(2**20 // self.v[0].numel() + 1)
        squares = torch.cat(
            [torch.stack([rows.square().sum(1) for rows in self._rows(i, self.v[i].double())], 1) for i in parts]
        )
        self.rows = {
            name: rows.shape[1] for name, rows in zip(emphasis, self._rows(parts[0][:1], self.v[:1]), strict=True)
        }
        self.sizes, self.factors = {}, {}
        for (name, weight), each in zip(emphasis.items(), squares.T.cpu(), strict=True):
            self.sizes[name] = size = float(each.mean().sqrt()) or 1.0
            self.factors[name] = weight**0.5 / (size if relative else 1)
            # A function that is nearly zero would have all the weight.
            scale = size / each.sqrt().clamp_min(1e-3 * size) if relative == "each" else torch.ones_like(each)
            self.scales[name] = self.factors[name] * scale[:, None]

    def introduce(self) -> None:
        self.model.observe(self.x, self.u, self.y, self.v)

    def errors(self, index: Tensor, jets: list[list[Tensor]]) -> Tensor:
        ((output,),) = jets
        pairs = zip(self._rows(index, output - self.v[index].to(output)), self.scales.values(), strict=True)
        return torch.cat([rows * scale[index].to(rows) for rows, scale in pairs], 1)

    def _rows(self, index: Tensor, values: Tensor) -> Iterator[Tensor]:
        """For each label, numbers whose squares sum to its mean square."""
        roots = self.y.select(index).square_shares.sqrt().to(values)[..., None] * self.balance.to(values)
        if "output" in self.names:
            yield (values * roots).flatten(1)
        if "gradient" in self.names:
            assert self.y.axes
            grid, roots, slopes = values.unflatten(1, self.y.shape), roots.unflatten(1, self.y.shape), []
            for i, (axis, period) in enumerate(zip(self.y.axes, self.frame.periods, strict=True), 1):
                # Past an end there is no neighbour, and so an endless gap.
                gaps = (
                    axis.diff(append=axis[:1] + (period or torch.inf)).to(values).view(-1, *[1] * (grid.ndim - i - 1))
                )
                slopes.append(((grid.roll(-1, i) - grid) * (roots / gaps)).flatten(1))
            yield torch.cat(slopes, 1)
