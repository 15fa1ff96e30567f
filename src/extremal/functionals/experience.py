"""What a learned functional has been taught, and so which questions it can answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from extremal.domains import as_domain
from extremal.fields import Arguments, Jet
from extremal.signature import Feature, Signature

LESSONS = ("integrand", "value", "derivative", "derivative up to a constant")
POOR_FIT = 0.1
_REMEDY = "Fit it to data that covers this problem."
_PROBES = 33
_MARGIN = 0.1
_LOCAL_MARGIN = 1.0


@dataclass(frozen=True)
class Lesson:
    """Training data as a model sees it. `table` holds features at all points of all `parts`, as vectors.

    `labels` holds the entries that are known, with each value divided by the volume. `levelled` says of each field
    whether they fix the term that is linear in it.
    """

    parts: Sequence[Arguments]
    table: Mapping[Feature, Tensor]
    labels: Mapping[str, Tensor]
    up_to_constant: bool
    levelled: Tensor
    again: bool = False
    """Whether the fit is over. Inputs that it has changed, as a learned kernel does, then get their ranges anew."""

    @property
    def level(self) -> Tensor | None:
        """Typical values of the integrand, if any are known."""
        return self.labels.get("integrand", self.labels.get("value"))


def rms(values: Tensor) -> Tensor:
    return values.norm() / values.numel() ** 0.5


class Experience(nn.Module):
    """The labels of all fits, and the least and greatest value of each input, both overall and at a few probe points.

    The probes catch what the overall range cannot: a given function that never varied, or ends that never moved. They
    serve only a model that sees the coordinates, since to any other all places are alike.
    """

    overall: Tensor
    local: Tensor
    probes: Tensor
    taught: Tensor
    levelled: Tensor
    error: Tensor

    def __init__(self, signature: Signature, features: tuple[Feature, ...]) -> None:
        super().__init__()
        self.signature, self.features = signature, features
        placed = any(feature.name in signature.coordinates for feature in features)
        self.probed = tuple(feature for feature in features if placed and feature.source is None)
        empty = torch.tensor([torch.inf, -torch.inf], dtype=torch.float64)
        self.register_buffer("overall", empty.repeat(len(features), 1))
        self.register_buffer("local", empty.repeat(len(self.probed), _PROBES, 1))
        self.register_buffer("probes", empty.new_zeros(_PROBES, signature.dim))
        self.register_buffer("taught", torch.zeros(len(LESSONS), dtype=torch.bool))
        self.register_buffer("levelled", torch.zeros(len(signature.fields), dtype=torch.bool))
        self.register_buffer("error", empty.new_zeros(()))  # the worst training error of the last fit

    @property
    def blank(self) -> bool:
        return not self.taught.any()

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(name for name, taught in zip(LESSONS, self.taught.tolist(), strict=True) if taught)

    @property
    def anchored(self) -> bool:
        """Whether any label fixed more than the FD."""
        return not {"integrand", "value"}.isdisjoint(self.labels)

    @property
    def floating(self) -> list[str]:
        """The fields whose FD is known only up to a constant."""
        return [name for name, known in zip(self.signature.fields, self.levelled.tolist(), strict=True) if not known]

    @property
    def ranges(self) -> dict[Feature, tuple[float, float]]:
        """The overall ranges, with half of the margin that `doubt` allows."""
        low, high = self.overall.T
        slack = _slack(low, high, _MARGIN, self.overall.abs().amax(1)) / 2
        return dict(zip(self.features, zip((low - slack).tolist(), (high + slack).tolist(), strict=True), strict=True))

    def widen(self, lesson: Lesson) -> None:
        if self.blank:
            points = lesson.parts[0].domain.points
            self.probes.copy_(points[torch.linspace(0, len(points) - 1, _PROBES).round().long()].detach())
        for overall, feature in zip(self.overall, self.features, strict=True):
            if lesson.again and feature.source and feature.source.trained:
                overall.copy_(torch.tensor([torch.inf, -torch.inf]))
            overall.copy_(hull(overall, lesson.table[feature]))
        for arguments in lesson.parts if self.probed else ():
            inside, jet = self._at_probes(arguments)
            for local, feature in zip(self.local, self.probed, strict=True):
                local[inside] = hull(local[inside], jet[feature].detach()[:, inside])
        for name in lesson.labels:
            self.taught[LESSONS.index(name) + (name == "derivative" and lesson.up_to_constant)] = True
        own = [lesson.parts[0].signature.fields.index(name) for name in self.signature.fields]
        self.levelled |= lesson.levelled[own].to(self.levelled.device)

    def doubt(self, arguments: Arguments) -> str | None:
        if self.error > POOR_FIT:
            return (
                f"The model's training error, or what its labels leave open, is {self.error:.0%}. "
                "Fit it longer, to more labels, or with more inputs."
            )
        jet, describe = Jet(arguments, self.overall.dtype, self.overall.device), arguments.signature.describe
        for feature, (low, high) in zip(self.features, self.overall, strict=True):
            if reason := beyond(describe(feature), jet[feature], low, high):
                return reason
        inside, jet = self._at_probes(arguments)
        for feature, local in zip(self.probed, self.local, strict=True):
            values, (low, high), overall = jet[feature][0], local.T, self.overall[self.features.index(feature)]
            if (strays := inside & _outside(values, low, high, _LOCAL_MARGIN, overall.abs().max())).any():
                i = int(strays.nonzero()[0])
                return (
                    f"{describe(feature)} is {values[i]:.3g} at {', '.join(f'{c:.3g}' for c in self.probes[i])}, but "
                    f"there the model was fitted only from {low[i]:.3g} to {high[i]:.3g}. {_REMEDY}"
                )
        return None

    def _at_probes(self, arguments: Arguments) -> tuple[Tensor, Jet]:
        """Which probes lie in the arguments' domain, and the features at the probes, moved into it if need be."""
        low, high = torch.tensor(arguments.domain.bounds, dtype=torch.float64).T
        probes = self.probes.cpu().double()
        nearest = probes.clamp(low, high)
        inside = ((nearest - probes).abs() <= 1e-6 * (high - low)).all(1).to(self.probes.device)
        return inside, Jet(replace(arguments, domain=as_domain(nearest)), self.overall.dtype, self.overall.device)


def beyond(name: str, values: Tensor, low: Tensor, high: Tensor) -> str | None:
    """What is wrong, if an input leaves its training range by more than the margin."""
    least, greatest = values.aminmax()
    if _outside(torch.stack([least, greatest]), low, high, _MARGIN, max(-low, high)).any():
        return (
            f"{name} runs from {least:.3g} to {greatest:.3g}, but the model was fitted only from {low:.3g} to "
            f"{high:.3g}. {_REMEDY}"
        )
    return None


def hull(ranges: Tensor, values: Tensor) -> Tensor:
    """Pairs of least and greatest, widened to hold the values along the first axis."""
    return torch.stack([ranges[..., 0].minimum(values.amin(0)), ranges[..., 1].maximum(values.amax(0))], -1)


def _outside(values: Tensor, low: Tensor, high: Tensor, margin: float, size: Tensor) -> Tensor:
    slack = _slack(low, high, margin, size)
    return (values < low - slack) | (values > high + slack)


def _slack(low: Tensor, high: Tensor, margin: float, size: Tensor) -> Tensor:
    return margin * (high - low) + 1e-5 * size + torch.finfo(low.dtype).tiny
