"""The loss of a model, as the optimisers see it."""

import math
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from extremal.networks import evaluating
from extremal.parallel import Team
from extremal.training.report import Errors
from extremal.training.sampling import Sample
from extremal.training.term import Batch, Term


class Measurement(NamedTuple):
    loss: float
    errors: Errors
    losses: list[Tensor]
    """The loss of each item of each pool."""


class Objective:
    """The weighted sum of the squared errors of the labels.

    Progress is measured on `pools`: a fixed sample of each term, which holds all of a small dataset, and of a large one
    the outlying points and enough others.
    """

    held_out = math.inf
    """The error on functions that a method kept out of its fit, if one did."""

    def __init__(self, model: nn.Module, terms: list[Term], seed: int, team: Team) -> None:
        self.model, self.terms, self.seed, self.team = model, terms, seed, team
        self.memory: dict[str, Any] = {}
        """What the method at work needs to go on from a measurement: numbers, tensors, and lists and dicts of them."""
        self.windows: Sequence[Callable[[], list[Term]]] = ()
        """If the terms hold only a selection of the data, these read those of each part of it."""
        self.trainable = [weight for weight in model.parameters() if weight.requires_grad]
        self.size = sum(weight.numel() for weight in self.trainable)
        self.generator = torch.Generator().manual_seed(seed)
        self.baseline = sum((f * term.sizes[name]) ** 2 for term in terms for name, f in term.factors.items())
        """The loss of a model that answers zero."""
        self.pools = [Sample.whole(term).thin(term.pool(self.size), self.generator) for term in terms]
        self.start = self.get()
        self.measure()

    @property
    def values_alone(self) -> bool:
        return all(term.rows.keys() == {"value"} for term in self.terms)

    def stream(self, *purpose: Any) -> torch.Generator:
        """Random numbers that depend on the seed and the purpose alone, so that a resumed fit can draw them again."""
        return torch.Generator().manual_seed(zlib.crc32(repr((self.seed, *purpose)).encode()))

    def state(self) -> dict[str, Any]:
        generators = [self.generator.get_state(), torch.get_rng_state()]  # the second serves a model's dropout
        kept = {"start": self.start, "held_out": self.held_out, "memory": self.memory}
        return {"model": self.model.state_dict(), "generators": generators, **kept}

    def resume(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.start, self.held_out, self.memory = state["start"].to(self.start), state["held_out"], state["memory"]
        self.generator.set_state(state["generators"][0])
        torch.set_rng_state(state["generators"][1])
        self.measure()

    def get(self) -> Tensor:
        """The trainable weights as one float64 vector."""
        return torch.cat([weight.detach().flatten() for weight in self.trainable]).double()

    def set(self, vector: Tensor) -> None:
        for weight, part in zip(self.trainable, vector.split([w.numel() for w in self.trainable]), strict=True):
            weight.detach().copy_(part.view_as(weight))

    def snapshot(self) -> list[Tensor]:
        """The weights, and the buffers too, since those of batch normalisation belong with them."""
        return [self.get(), *(buffer.clone() for buffer in self.model.buffers())]

    def restore(self, snapshot: list[Tensor]) -> None:
        self.set(snapshot[0])
        for buffer, saved in zip(self.model.buffers(), snapshot[1:], strict=True):
            buffer.copy_(saved)

    @torch.no_grad()
    def measure(self) -> Measurement:
        """The state of the present weights. It stays at hand as `latest`."""
        errors, losses, team = dict[str, Any](), [], self.team
        share_state(self.model, team)  # or rounding would let the processes drift apart
        for pool in self.pools:
            with evaluating(self.model):
                squares = torch.cat([batch.residuals() for batch in pool.kept_batches(team)], 1).double().square().cpu()
            squares = team.cat(squares.T)[: len(pool)].T
            losses.append(squares.sum(0))
            for name, rows in zip(pool.term.rows, squares.split(list(pool.term.rows.values())), strict=True):
                errors[name] = float(rows.sum().sqrt()) / pool.term.factors[name] / pool.term.sizes[name]
        self.latest = Measurement(sum(float(loss.sum()) for loss in losses), Errors(**errors), losses)
        return self.latest

    @torch.enable_grad()
    def _slopes(self, batch: Batch) -> tuple[Tensor, Sequence[Any]]:
        loss = batch.residuals().square().sum()
        return loss.detach().cpu(), torch.autograd.grad(loss, self.trainable, allow_unused=True)

    def backward(self, samples: Iterable[Sample]) -> Tensor:
        """The loss on these samples. Its gradient replaces the weights' `grad`."""
        total = torch.zeros((), dtype=torch.float64)
        for weight in self.trainable:
            weight.grad = None
        for sample in samples:
            for loss, slopes in sample.mine(self.team).map(self._slopes):
                total += loss
                for weight, slope in zip(self.trainable, slopes, strict=True):
                    _accumulate(weight, slope)
        if self.team.size > 1:
            parts = [torch.zeros_like(w).flatten() if w.grad is None else w.grad.flatten() for w in self.trainable]
            whole = self.team.sum(torch.cat([*parts, total.to(parts[0].device)[None]]))
            for weight, part in zip(self.trainable, whole[:-1].split([len(part) for part in parts]), strict=True):
                weight.grad = part.view_as(weight).to(weight, copy=True)
            total = whole[-1].cpu()
        return total


def _accumulate(weight: Tensor, slope: Tensor | None) -> None:
    """A fused optimiser needs each gradient laid out as its weight is."""
    if slope is not None:
        slope = slope if weight.grad is None else weight.grad + slope
        weight.grad = slope if slope.stride() == weight.stride() else torch.empty_like(weight).copy_(slope)


def share_state(model: nn.Module, team: Team) -> None:
    """Give every process the weights and the buffers of the first."""
    for tensor in (*model.parameters(), *model.buffers()) if team.size > 1 else ():
        team.share(tensor)
