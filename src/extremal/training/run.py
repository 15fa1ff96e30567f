"""The training loop: measure, keep the best weights, and know when to stop."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from tqdm.auto import tqdm

from extremal.errors import ConvergenceError
from extremal.training.checkpoint import Checkpoint
from extremal.training.method import Method
from extremal.training.objective import Objective
from extremal.training.report import Errors, Reason, Record, Report
from extremal.training.uncertainty import derivative_uncertainty

_PROGRESS = 0.03
_DIVERGED = 1e6
_UNDETERMINED = 1e-2


class Limits(NamedTuple):
    tolerance: float
    steps: int | None
    patience: int | None
    deadline: float
    callback: Callable[[Report], object] | None


@dataclasses.dataclass
class _Stage:
    """Which method of a chain is at work, the steps and the measurements before it, and whether it has run out."""

    number: int = -1
    first: int = 0
    earlier: int = 0
    exhausted: bool = False


class Run:
    def __init__(self, objective: Objective, limits: Limits, started: float, progress: bool | None, file: Checkpoint):
        self.objective, self.limits, self.started, self.file = objective, limits, started, file
        self.hidden = objective.team.hides(progress)
        notes = dict.fromkeys(note for term in objective.terms for note in term.notes)
        self.report, self.best, self.stage = Report("", notes=list(notes)), objective.snapshot(), _Stage()
        self.ceiling = _DIVERGED * max(objective.latest.loss, objective.baseline)
        if file.state:
            self._resume(file.state)

    def follow(self, methods: Iterator[tuple[int, Method]]) -> None:
        for number, method in methods:
            if number > self.stage.number:
                self.stage, self.objective.memory = _Stage(number, self.report.steps, len(self.report.history)), {}
                self.report.method += ", then " * bool(self.report.method) + type(method).__name__
            self._follow(method)
            if self.report.reason in ("callback", "tolerance", "time") or self.limits.steps == 0:
                break

    def _follow(self, method: Method) -> None:
        objective, report, limits, stage = self.objective, self.report, self.limits, self.stage
        steps = method.limit(objective) if limits.steps is None else limits.steps
        run, late = method.run(objective, steps, report.steps - stage.first), False
        with tqdm(
            total=steps, initial=report.steps - stage.first, desc=type(method).__name__, disable=self.hidden
        ) as bar:
            while True:
                self._record()
                bar.set_postfix_str(f"error {report.errors.worst:.1e}", refresh=False)
                report.reason = self._reason(method, steps)
                # A method can go on only from the end of one of its intervals.
                at_rest = method.resumable and not (report.steps - stage.first) % method.interval
                over = not late and report.reason in ("tolerance", "steps", "stall")
                if (at_rest or over or report.steps == stage.first) and self.file.due(report.reason != "running"):
                    self.file.write(self._state())
                if report.reason != "running":
                    report.reason = method.ending if report.reason == "stall" else report.reason
                    return
                target = report.steps + method.interval - (report.steps - stage.first) % method.interval
                target = min(target, stage.first + steps)
                for _ in islice(run, target - report.steps):
                    report.steps += 1
                    bar.update()
                    if late := self._late():
                        break
                stage.exhausted = report.steps < target and not late
                objective.measure()

    def _reason(self, method: Method, steps: int) -> Reason:
        report, limits, stage = self.report, self.limits, self.stage
        history = report.history[stage.earlier + bool(stage.earlier) :]
        reasons: dict[Reason, bool] = {
            "callback": limits.callback is not None and self.objective.team.any(_is_true(limits.callback(report))),
            "tolerance": report.errors.worst <= limits.tolerance,
            "steps": report.steps - stage.first >= steps,
            "time": self._late(),
            "stall": stage.exhausted
            or _stalled(history, limits.patience or method.patience(steps), self.objective.baseline),
        }
        return next((reason for reason, met in reasons.items() if met), "running")

    def _late(self) -> bool:
        return self.limits.deadline < np.inf and self.objective.team.any(time.perf_counter() >= self.limits.deadline)

    def _record(self) -> None:
        report = self.report
        record = Record(report.steps, time.perf_counter() - self.started, *self.objective.latest[:2])
        if not record.loss <= self.ceiling:
            report.reason = "divergence"
            raise ConvergenceError(
                f"The fit diverged: the loss went from {report.best.loss:.3g} to {record.loss:.3g} by step "
                f"{record.step}. The model keeps its best weights. Lower the learning rate.",
                report,
            )
        if not report.history or record.loss < report.best.loss:
            self.best = self.objective.snapshot()
        report.history.append(record)

    def _state(self) -> dict[str, Any]:
        """Without the last measurement, which a resumed run takes again."""
        history = [(*record[:3], vars(record.errors)) for record in self.report.history[:-1]]
        return {
            "objective": self.objective.state(),
            "stage": vars(self.stage),
            "report": {"method": self.report.method, "steps": self.report.steps, "history": history},
            "seconds": time.perf_counter() - self.started,
            "best": self.best,
            "ceiling": self.ceiling,
        }

    def _resume(self, state: dict[str, Any]) -> None:
        self.objective.resume(state["objective"])
        self.stage, self.best, self.ceiling = _Stage(**state["stage"]), list(state["best"]), state["ceiling"]
        history = [Record(n, time, loss, Errors(**errors)) for n, time, loss, errors in state["report"]["history"]]
        self.report = dataclasses.replace(self.report, **state["report"] | {"history": history})
        self.started -= state["seconds"]

    def finish(self) -> None:
        report, model = self.report, self.objective.model
        self.objective.restore(self.best)
        model.zero_grad()
        model.train(not report.steps)
        for term in self.objective.terms:
            if term.afterwards and report.steps:
                term.afterwards()
        if report.steps and report.reason not in ("running", "interrupt", "divergence"):
            report.uncertainty = derivative_uncertainty(self.objective)
        if (open_part := report.uncertainty or 0) > _UNDETERMINED:
            report.notes.append(
                f"The values do not determine the FD: it may be off by {open_part:.0%}. Add more varied functions or "
                "FD labels, or drop inputs, as symmetry='translation' drops x"
            )
        for experience in getattr(model, "experiences", ()) if report.history else ():
            # Without a step, the fit only set the scaling for a loop of the user's own.
            experience.error.fill_(max(report.errors.worst, open_part) if report.steps else 0)
        report.seconds = time.perf_counter() - self.started


def _is_true(answer: object) -> bool:
    """A callback that happens to return something else, such as errors, does not mean to stop the fit."""
    if isinstance(answer, torch.Tensor | np.generic) and answer.ndim == 0:
        answer = answer.item()
    return answer is True


def _stalled(history: list[Record], patience: int, baseline: float) -> bool:
    """Counting digits asks little of a fit that is still poor, and more of one that is nearly done."""
    earlier = [record.loss / baseline for record in history if record.step <= history[-1].step - patience]
    now = min((record.loss for record in history), default=0) / baseline
    return bool(earlier) and now >= min(earlier) * min(*earlier, 0.5) ** _PROGRESS
