"""What `fit` asks of an optimiser."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from extremal.training.objective import Objective
from extremal.training.report import Reason


class Method(ABC):
    """A way to lower an objective. `fit` does the measuring, the stopping and the keeping of the best weights."""

    steps: int
    """The default limit on steps, at most."""
    interval: int
    """The steps between two measurements."""

    resumable = True
    ending: Reason = "stall"
    """What it means when `run` ends early."""

    @abstractmethod
    def run(self, objective: Objective, steps: int, done: int) -> Iterator[None]:
        """Change the weights in place, and yield after each step. End early only if no step can help.

        If some steps are `done`, `objective.memory` is as they left it.
        """

    def limit(self, objective: Objective) -> int:
        """The default limit on steps for this objective."""
        return self.steps

    @abstractmethod
    def patience(self, steps: int) -> int:
        """The default number of steps without real progress that make a stall."""
