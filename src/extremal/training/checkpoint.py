"""The state of a fit in a file."""

import json
import time
from typing import Any

import torch

from extremal.data import plain_arrays
from extremal.errors import ExtremalError, real_number
from extremal.files import as_path, named
from extremal.files.recipes import Reader, Writer, digest
from extremal.files.tensors import read_tensors, write_tensors
from extremal.parallel import Team
from extremal.training.physics import Physics


class Checkpoint:
    """`state` is what the file held, or None. Without a path, nothing is read or written."""

    def __init__(self, path: Any, every: float, team: Team) -> None:
        self.path, self.team = None if path is None else as_path(path), team
        self.every, self._last = real_number("checkpoint_every", every, 0), -float("inf")
        self.state: Any = None
        self._job: dict[str, Any] = {}
        if self.path is None:
            return
        with team.together(), named("read", self.path):
            if team.any(self.path.exists()):
                header, tensors = read_tensors(self.path)
                if header["kind"] != "Checkpoint":
                    raise ExtremalError(f"It holds a {header['kind']}, and not a checkpoint. Choose another name")
                self._job, self.state = header["job"], Reader(tensors.__getitem__)(header["recipe"])

    def claim(self, job: dict[str, Any]) -> None:
        """Refuse the file of another fit."""
        job = json.loads(json.dumps(job))
        for key in (key for key in job if self.state and self._job.get(key) != job[key]):
            raise ExtremalError(
                f"The checkpoint {self.path} is of a fit with another {key}. Delete it, or name another."
            )
        self._job |= job

    def due(self, last: bool) -> bool:
        return self.path is not None and self.team.any(last or time.perf_counter() - self._last >= self.every)

    def write(self, state: dict[str, Any]) -> None:
        assert self.path is not None
        with self.team.together(), named("write", self.path):
            if not self.team.rank:
                writer = Writer()
                write_tensors(
                    self.path, {"kind": "Checkpoint", "job": self._job, "recipe": writer(state)}, writer.tensors
                )
        self._last = time.perf_counter()


def model_mark(model: Any) -> str:
    """What tells it from another model, apart from its weights."""
    shapes = {name: list(weight.shape) for name, weight in model.named_parameters() if weight.requires_grad}
    return digest(model, model.dtype, shapes, [type(module).__name__ for module in model.modules()])


def data_marks(data: Any) -> list[str]:
    """Each array's product with a fixed irregular one, to fewer digits than rounding would change."""
    if isinstance(data, Physics):
        problem, options = data.equations_on.args[0], data.equations_on.keywords
        texts, arrays = [digest(problem, options["boundary"])], [data.inputs(data.region)]
    else:
        texts, arrays = [str(getattr(data, "up_to_constant", ""))], list(plain_arrays(data).values())
    flat = (array.detach().cpu().double().flatten() for array in arrays)
    return texts + [f"{float(each @ torch.arange(len(each)).double().square().sin()):.7e}" for each in flat]
