"""The call that trains any model."""

import copy
import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

import torch

from extremal.data import Dataset, OperatorDataset
from extremal.errors import ExtremalError, real_number, require, whole_number
from extremal.functionals import Functional, PointwiseFunctional
from extremal.operators import Operator
from extremal.parallel import Team, on_device
from extremal.training.checkpoint import Checkpoint, data_marks, model_mark
from extremal.training.gauss_newton import GaussNewton
from extremal.training.gradient import LBFGS, Adam
from extremal.training.least_squares import LeastSquares
from extremal.training.losses import loss_terms
from extremal.training.method import Method
from extremal.training.objective import Objective, share_state
from extremal.training.physics import Physics
from extremal.training.report import Report
from extremal.training.run import Limits, Run
from extremal.training.streaming import is_large, stand_in

_METHODS: dict[str, Method] = {
    "gauss-newton": GaussNewton(),
    "adam": Adam(),
    "lbfgs": LBFGS(),
    "least-squares": LeastSquares(),
}
_GAUSS_NEWTON_WEIGHTS = 2500
_GOOD_FEATURES = 2e-2


def fit(
    model: Functional | Operator,
    data: Dataset | OperatorDataset | Physics,
    *,
    method: Method | str | None = None,
    weights: Mapping[str, float] | None = None,
    relative: bool | Literal["each"] = True,
    tolerance: float = 1e-8,
    steps: int | None = None,
    patience: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    progress: bool | None = None,
    callback: Callable[[Report], object] | None = None,
    checkpoint: Any = None,
    checkpoint_every: float = 30,
    device: Any = None,
    parallel: bool = True,
) -> Report:
    """Train a model in place, and leave it with the best weights that were measured, also after Ctrl-C.

    Args:
        method: `GaussNewton`, `Adam`, `LBFGS` or `LeastSquares`, or one of their names. By default the model decides.
        weights: The weight of a label in the loss, such as `{"derivative": 0.1}`. Each is 1 by default, but the value
            is left out when the integrand is trained on. For an operator, `{"gradient": 1}` makes the loss an H1 loss.
        relative: Whether each label's mean squared error is divided by its mean square. For an operator, "each"
            divides by that of each function.
        tolerance: Stop when every trained label has a relative error this small.
        steps: Stop after this many steps. Each method has its own default.
        patience: Stop when this many steps have added under 3% to the correct digits. Each method has its own default.
        time_limit: Stop at the first step that ends after this many seconds.
        seed: Decides which points are drawn.
        progress: Whether to show a bar. By default it shows in a terminal or a notebook.
        callback: Gets the report after each measurement, and may return True to stop.
        checkpoint: A file for the state of the fit. If it is there, the fit goes on from it.
        checkpoint_every: The seconds between two writes of it.
        device: Where to move the model first.
        parallel: Whether the processes of `torchrun` share the work.

    Raises:
        ConvergenceError: The loss blew up. The model has its last good weights, and the error has the report.
    """
    started = time.perf_counter()
    require("model", model, (Functional, Operator), "a functional or an operator")
    if not any(weight.requires_grad for weight in model.parameters()):
        raise ExtremalError(f"This {type(model).__name__} has no trainable weights. Fit an ex.NIF, or pass trainable.")
    chosen = _METHODS.get(method) if isinstance(method, str) else method
    if not (method is None or isinstance(chosen, Method)):
        raise ExtremalError(f"method must be like ex.Adam(1e-3), or one of {', '.join(_METHODS)}; got {method!r}.")
    if callback is not None and not callable(callback):
        raise ExtremalError(f"callback must be one function of the report; got {type(callback).__name__}.")
    limits = Limits(
        real_number("tolerance", tolerance, 0),
        None if steps is None else whole_number("steps", steps, 0),
        None if patience is None else whole_number("patience", patience),
        started + (math.inf if time_limit is None else real_number("time_limit", time_limit, 0)),
        callback,
    )
    with torch.inference_mode(False):
        file = Checkpoint(checkpoint, checkpoint_every, Team.join(parallel))
        model = model if device is None else model.to(on_device(device))
        objective = _begin(
            model, data, {"weights": weights, "relative": relative}, whole_number("seed", seed, 0), chosen, file
        )
        run = Run(objective, limits, started, progress, file)
        try:
            run.follow(iter([(0, chosen)]) if chosen else _default_methods(objective, run.stage.number))
        except KeyboardInterrupt:
            run.report.reason = "interrupt"
        finally:
            run.finish()
    return run.report


def _begin(
    model: Any, data: Any, loss: dict[str, Any], seed: int, method: Method | None, file: Checkpoint
) -> Objective:
    """Data that is refused must not leave its scaling in the model."""
    before, team = copy.deepcopy(model.state_dict()), file.team
    shared = file.path is not None or team.size > 1

    def agree(**job: Any) -> None:
        file.claim(job)
        team.require_same(f"their {' or '.join(job)}", job)

    if shared:
        agree(model=model_mark(model), method=repr(method), seed=seed, loss=repr(loss))
    try:
        if file.state:
            model.load_state_dict(file.state["objective"]["model"])
        share_state(model, team)
        with team.together():
            terms = loss_terms(model, selection := stand_in(model, data), **loss)
        if shared:
            agree(dataset=[len(data), *data_marks(selection)])
        objective = Objective(model, terms, seed, team)
        if not math.isfinite(objective.latest.loss):
            raise ExtremalError("The loss is not finite before training. Check the model's weights, or build it anew.")
    except ExtremalError:
        model.load_state_dict(before)
        raise
    if is_large(data):
        windows = data.windows(objective.stream("windows"))
        objective.windows = [
            lambda index=index: loss_terms(model, data.select(index).read(), **loss) for index in windows
        ]
    model.train()
    return objective


def _default_methods(objective: Objective, reached: int) -> Iterator[tuple[int, Method]]:
    """Each is chosen when the one before it has ended. A resumed fit has `reached` one of them already."""
    if isinstance(objective.model, PointwiseFunctional) and objective.size <= _GAUSS_NEWTON_WEIGHTS:
        yield 0, GaussNewton()
    elif LeastSquares.obstacle(objective):
        yield 0, Adam()
    else:
        if reached <= 0:
            yield 0, LeastSquares()
            if objective.held_out <= _GOOD_FEATURES:
                return
            objective.set(objective.start)  # the large weights of a solved head are a poor start for small steps
        if reached <= 1:
            yield 1, Adam(1e-3)
        yield 2, LeastSquares()
