"""The record of a fit."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from extremal.data import LABELS
from extremal.functionals.experience import POOR_FIT

Reason = Literal["running", "tolerance", "solved", "stall", "steps", "time", "interrupt", "callback", "divergence"]

_REASONS: dict[Reason, str] = {
    "running": "is still running",
    "tolerance": "reached the tolerance",
    "solved": "solved for the last layer",
    "stall": "stopped making progress",
    "steps": "reached the limit on steps",
    "time": "reached the time limit",
    "interrupt": "was interrupted",
    "callback": "was stopped by the callback",
    "divergence": "diverged",
}


@dataclass(frozen=True, repr=False)
class Errors:
    """The relative L2 error of each label, pooled over the functions, or None without that label."""

    integrand: float | None = None
    value: float | None = None
    derivative: float | None = None
    output: float | None = None
    """Of an operator."""
    gradient: float | None = None
    """Of an operator's output, under an H1 loss."""
    residual: float | None = None
    """Of the equations of `Physics`."""

    channels: tuple[float, ...] = ()
    """Of each output of an operator that has several. The pooled error hides that of a small one."""

    @property
    def known(self) -> dict[str, float]:
        return {name: error for name, error in vars(self).items() if isinstance(error, float)}

    @property
    def worst(self) -> float:
        return max(self.known.values())

    def __repr__(self) -> str:
        channels = [f"channels=({', '.join(f'{error:.2e}' for error in self.channels)})"] if self.channels else []
        return f"Errors({', '.join([*(f'{name}={error:.2e}' for name, error in self.known.items()), *channels])})"


class Record(NamedTuple):
    """One measurement on the training data."""

    step: int
    seconds: float
    loss: float
    errors: Errors


@dataclass(repr=False)
class Report:
    """Why a fit stopped, after how many steps and seconds, and the measurements on the way."""

    method: str
    reason: Reason = "running"
    steps: int = 0
    seconds: float = 0.0
    history: list[Record] = field(default_factory=list)
    uncertainty: float | None = None
    """After values alone, an estimate of the FD's relative error: how far it could move and still fit them."""
    notes: list[str] = field(default_factory=list)
    """What limits the result, apart from the optimiser."""

    @property
    def best(self) -> Record:
        """The measurement of the weights that the model keeps."""
        return min(self.history, key=lambda record: record.loss)

    @property
    def errors(self) -> Errors:
        """The training errors of those weights."""
        return self.best.errors

    def __repr__(self) -> str:
        summary = f"{self.method} {_REASONS[self.reason]} after {self.steps} steps and {self.seconds:.1f} s"
        poor = self.reason == "stall" and self.errors.worst > POOR_FIT and self.errors.known.keys() <= set(LABELS)
        hint = ". That is poor: the model may lack an input (see order and given_order), or the labels may be noisy"
        return f"<Report: {summary}. Training {self.errors}{hint * poor}{''.join(f'. {note}' for note in self.notes)}>"
