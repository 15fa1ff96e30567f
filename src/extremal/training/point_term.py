"""The integrand and the FD of a local functional, for which each point of each function stands alone."""

from functools import cached_property

import torch
from torch import Tensor

from extremal.data import Dataset, known_entries
from extremal.functionals import PointwiseFunctional
from extremal.functionals.linearised import arranged, at_points
from extremal.networks import is_plain
from extremal.signature import Feature
from extremal.training.term import Batch, Term


class PointTerm(Term):
    """Item i is the point `places[i]` of the table.

    An FD that is known up to a constant is compared between each point and a random partner in the same function. Half
    the mean square of that difference is the variance of the error, so the constants need no unknowns.
    """

    points = 1

    def __init__(
        self, model: PointwiseFunctional, data: Dataset, factors: dict[str, float], table: dict[Feature, Tensor]
    ) -> None:
        self.model, self.factors, self.table = model, factors, table
        self.threaded = model.device.type == "cpu" and is_plain(model)
        self.labels = {name: _by_point([part.labels[name] for part in data.parts]) for name in factors}
        self.rows = {name: label.shape[1] for name, label in self.labels.items()}
        self.shares = torch.cat([(part.domain.shares / len(data)).repeat(len(part)) for part in data.parts])
        self.known = self.places = self.partners = None
        if any(name in part.mask for part in data.parts for name in factors):
            masks = (_by_point([known_entries(part, name) for part in data.parts]) for name in factors)
            self.known = torch.cat(list(masks), 1).cpu()
            self.places = self.known.any(1).nonzero()[:, 0]
            self.shares = self.shares[self.places]
        if data.up_to_constant and "derivative" in factors:
            self.partners = _partners(data)

    @cached_property
    def interest(self) -> Tensor:
        """Half goes by distance from the centre of the data. Far points are few, yet a fit goes wrong there first."""
        distance = torch.zeros(len(next(iter(self.table.values()))), dtype=torch.float64)
        for column in self.table.values():
            if variance := float(column.var(correction=0)):
                distance += (column - column.mean()).square_().div_(variance).cpu()
        distance = distance if self.partners is None else distance.maximum(distance[self.partners])
        distance = distance if self.places is None else distance[self.places]
        distance.add_(1e-3).square_().mul_(self.shares > 0)
        return distance.div_(distance.sum()).add_(self.shares).div_(2)

    def pool(self, weights: int) -> int:
        return min(max(32 * weights, 2**14), 2**16)

    def batch(self, index: Tensor, shares: Tensor) -> Batch:
        return _PointBatch(self, index if self.places is None else self.places[index], shares)


class _PointBatch:
    def __init__(self, term: PointTerm, index: Tensor, shares: Tensor) -> None:
        model, self._count = term.model, len(index)
        self._first, self._paired = 0 if "integrand" in term.factors else 1, None
        if term.partners is not None:
            index, self._paired = torch.cat([index, term.partners[index]]), slice(1 - self._first, None)
        self._model = at_points(
            model, {f: column[index] for f, column in term.table.items()}, "derivative" in term.factors
        )
        self._targets = torch.cat([label[index].T for label in term.labels.values()]).to(model.device, model.dtype)
        self._unknown = None if term.known is None else ~term.known[index].T.to(model.device)
        factors = [factor for name, factor in term.factors.items() for _ in range(term.rows[name])]
        self._scale = torch.outer(shares.new_tensor(factors), shares.sqrt()).to(self._targets)

    def residuals(self) -> Tensor:
        return self._compared((self._model.outputs()[self._first :] - self._targets)[..., None])[..., 0] * self._scale

    def jacobian(self) -> Tensor:
        jacobian = self._compared(self._model.jacobian()[self._first :]).mul_(self._scale[..., None])
        return arranged(jacobian, self._model.weights, self._model.model)

    def _compared(self, errors: Tensor) -> Tensor:
        """From `(rows, points, columns)` to the items."""
        unknown = self._unknown
        if (rows := self._paired) is not None:
            own, other = errors.split(self._count, 1)
            errors = torch.cat([own[: rows.start], (own[rows] - other[rows]) / 2**0.5])
            if unknown is not None:
                own, other = unknown.split(self._count, 1)
                unknown = torch.cat([own[: rows.start], own[rows] | other[rows]])
        return errors if unknown is None else errors.masked_fill(unknown[..., None], 0)


def _by_point(arrays: list[Tensor]) -> Tensor:
    rows = [array.reshape(array.shape[0] * array.shape[1], -1) for array in arrays]
    return torch.cat(rows) if len(rows) > 1 else rows[0]


def _partners(data: Dataset) -> Tensor:
    """For each point, the number of another of its function, drawn by weight from those with a known FD."""
    generator, partners, start = torch.Generator().manual_seed(0), [], 0
    for chunk in data.chunks():
        count = len(chunk.domain)
        chances = chunk.domain.shares * known_entries(chunk, "derivative").any(-1).cpu() + 1e-200
        starts = start + count * torch.arange(len(chunk))[:, None]
        partners.append((starts + torch.multinomial(chances, count, replacement=True, generator=generator)).flatten())
        start += len(chunk) * count
    return torch.cat(partners)
