"""Labels that take a whole function: the value, and any label of a functional that is not local."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from extremal.data import Dataset, known_entries
from extremal.fields import Jet
from extremal.functionals import Functional, PointwiseFunctional
from extremal.functionals.linearised import AtPoints, arranged, at_points
from extremal.networks import gradient, pushforward
from extremal.training.labels import predict, weighed
from extremal.training.term import Batch, Term

_TELLING_POINTS = 32


class FunctionTerm(Term):
    """Item i is the function `places[i]`. One with fewer points than the others has zeros for the rest of its rows."""

    def __init__(self, model: Functional, data: Dataset, factors: dict[str, float]) -> None:
        self.model, self.data, self.factors = model, data, factors
        self.points = max(len(part.domain) for part in data.parts)
        self.rows = {name: max(part.labels[name][0].numel() for part in data.parts) for name in factors}
        known = (torch.cat([known_entries(p, n).reshape(len(p), -1).any(1) for p in data.parts]) for n in factors)
        self.places = torch.stack(list(known)).any(0).nonzero()[:, 0].cpu()
        self.shares = torch.full(self.places.shape, 1 / len(data), dtype=torch.float64)

    @property
    def telling(self) -> int:
        return 1 if self.factors.keys() == {"value"} else min(self.points, _TELLING_POINTS**self.data.signature.dim)

    def pool(self, weights: int) -> int:
        return 1024 if isinstance(self.model, PointwiseFunctional) else 128

    def batch(self, index: Tensor, shares: Tensor) -> Batch:
        kind = _PointwiseBatch if isinstance(self.model, PointwiseFunctional) else _FunctionBatch
        return kind(self, self.data.select(self.places[index]), shares)


class _FunctionBatch:
    """Through the public interface alone, so it serves any functional."""

    def __init__(self, term: FunctionTerm, data: Dataset, shares: Tensor) -> None:
        self.term, self.data, self.shares = term, data, shares

    def residuals(self) -> Tensor:
        return self._errors([predict(self.term.model, part, self.term.factors) for part in self.data.parts])

    @torch.enable_grad()
    def jacobian(self) -> Tensor:
        weights, columns = [weight for weight in self.term.model.parameters() if weight.requires_grad], []
        for i in range(len(self.data)):
            one = _FunctionBatch(self.term, self.data.select(slice(i, i + 1)), self.shares[i : i + 1])
            rows = [gradient(residual, weights) for residual in one.residuals()[:, 0]]
            columns.append(torch.stack([torch.cat([block.flatten() for block in row]) for row in rows]))
        return torch.stack(columns, 1)

    def _errors(self, predictions: Sequence[Mapping[str, Tensor]]) -> Tensor:
        pairs = zip(predictions, self.data.parts, strict=True)
        return self._rows([{n: (v - part.labels[n].to(v))[None] for n, v in each.items()} for each, part in pairs])[
            ..., 0
        ]

    def _rows(self, errors: Sequence[Mapping[str, Tensor]]) -> Tensor:
        """From `(columns, *label.shape)` for each part and label, to `(rows, items, columns)`."""
        blocks = []
        for name, factor in self.term.factors.items():
            parts = []
            for each, part in zip(errors, self.data.parts, strict=True):
                rows = weighed(name, each[name], part).reshape(len(each[name]), len(part), -1)
                lacking = self.term.rows[name] - rows.shape[2]
                parts.append(torch.nn.functional.pad(rows, (0, lacking)) if lacking else rows)
            blocks.append(_joined(parts, 1).permute(2, 1, 0) * (factor * self.shares.sqrt()).to(rows)[:, None])
        return _joined(blocks, 0)


class _PointwiseBatch(_FunctionBatch):
    """Every label is a linear map of the results at points, so the same map serves their Jacobian.

    That leaves out the constants in a convolution, which change the features themselves. They get a pass each.
    """

    def __init__(self, term: FunctionTerm, data: Dataset, shares: Tensor) -> None:
        super().__init__(term, data, shares)
        assert isinstance(term.model, PointwiseFunctional)
        self.model = term.model
        self._kept: tuple[list[Jet], AtPoints] | None = None
        sources = (feature.source for feature in self.model.features if feature.source is not None)
        self._moving = {(s.constants.free, n) for s in sources for n in s.trained if s.constants.free.requires_grad}

    def residuals(self) -> Tensor:
        jets, points = self._prepared()
        return self._errors(
            [{n: v[0] for n, v in each.items()} for each in self._labels(jets, points.outputs()[:, None])]
        )

    def jacobian(self) -> Tensor:
        jets, points = self._prepared()
        if self.term.factors.keys() == {"value"} and len(jets) == 1:
            labels = [{"value": points.summed_jacobian(jets[0].arguments.domain.weights)[0].T}]
        else:
            labels = self._labels(jets, points.jacobian().mT)
        jacobian = arranged(self._rows(labels), points.weights, self.model)
        if self._moving:
            trainable = [weight for weight in self.model.parameters() if weight.requires_grad]
            blocks = dict(zip(trainable, jacobian.split([w.numel() for w in trainable], 2), strict=True))
            with torch.enable_grad():
                residuals = self.residuals()
            pushes = {free: pushforward(residuals, free) for free in {free for free, _ in self._moving}}
            for free, n in self._moving:
                blocks[free].data[..., n] = pushes[free](torch.eye(len(free)).to(free)[n])
        return jacobian

    def _prepared(self) -> tuple[list[Jet], AtPoints]:
        if self._kept:
            return self._kept
        model, derivative = self.model, "derivative" in self.term.factors
        with torch.set_grad_enabled(torch.is_grad_enabled() and bool(self._moving)):
            jets = [model.jet(part.arguments) for part in self.data.parts]
            features = model.derivative_features if derivative else model.features
            table = {f: torch.cat([jet[f].expand(jet.shape).flatten() for jet in jets]) for f in features}
        prepared = (
            jets,
            at_points(model, table if self._moving else {f: v.detach() for f, v in table.items()}, derivative),
        )
        self._kept = None if self._moving else prepared
        return prepared

    def _labels(self, jets: Sequence[Jet], outputs: Tensor) -> list[dict[str, Tensor]]:
        """From `(rows, columns, points)`."""
        labels = []
        for jet, block in zip(jets, outputs.split([jet.shape[0] * jet.shape[1] for jet in jets], 2), strict=True):
            integrand, *channels = block.unflatten(2, jet.shape)
            labels.append({"integrand": integrand})
            if "value" in self.term.factors:
                labels[-1]["value"] = integrand @ jet.arguments.domain.weights.to(integrand)
            if channels:
                labels[-1]["derivative"] = self.model.assemble(jet, channels)
        return [{name: each[name] for name in self.term.factors} for each in labels]


def _joined(tensors: list[Tensor], axis: int) -> Tensor:
    return torch.cat(tensors, axis) if len(tensors) > 1 else tensors[0]
