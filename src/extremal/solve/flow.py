"""Motion under a functional's derivative, on a periodic domain."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from extremal.domains import Box, Domain, as_tensor, require_domain
from extremal.errors import ConvergenceError, ExtremalError, real_number, whole_number
from extremal.fields import Arguments, Field, as_field, bind
from extremal.files import storable
from extremal.functionals import Functional, require_functional
from extremal.limits import FLOAT_BYTES, check_memory
from extremal.signature import Signature
from extremal.solve.motion import Dynamics, Motion, motion_of

_SNAPSHOTS = 51


@storable
@dataclass(frozen=True, repr=False, eq=False)
class Flow:
    """Snapshots of a motion. It serves as `f`, with one function for each time, and `flow.field[-1]` is the last."""

    field: Field
    signature: Signature
    domain: Domain
    times: Tensor
    energy: Tensor
    """The functional's value at each time."""
    tail: Tensor
    """At each time, the norm's share in the top third of the wave numbers. Unless it is small, the grid is coarse."""
    steps: int

    def __call__(self, points: Any, derivative: int | Sequence[int] | None = None) -> Tensor:
        """The fields, or their derivative of some order on each axis, as `(times, points, fields)`."""
        return self.field(points, derivative)

    def __repr__(self) -> str:
        return (
            f"<Flow {self.signature} to t = {self.times[-1]:g}: energy from {self.energy[0]:.8g} to "
            f"{self.energy[-1]:.8g}, tail {self.tail[-1]:.0e}, {self.steps} steps>"
        )


def flow(
    J: Functional,
    domain: Domain,
    *,
    start: Any,
    times: Any,
    given: Any = None,
    dynamics: Dynamics = "gradient",
    tolerance: float = 1e-7,
    steps: int = 10**6,
) -> Any:
    """Integrate `u_t = G(FD)` from `start` at time 0: a `Flow`, or a list for a batch of starts or givens.

    G is -1 for "gradient" dynamics, the Laplacian for "conserved", and d/dx along the first axis for "hamiltonian".
    The first two never gain energy. `times` holds the times of the snapshots, or is the last of 51 evenly spaced ones.
    Each step keeps its relative error below `tolerance`. A failure raises a `ConvergenceError` with the flow so far.
    """
    require_functional("J", J)
    require_domain(domain)
    if not domain.periodic:
        raise ExtremalError(f"A flow needs a periodic domain, such as ex.Interval(0, 1, periodic=True); got {domain}.")
    if dynamics not in ("gradient", "conserved", "hamiltonian"):
        raise ExtremalError(f"dynamics must be 'gradient', 'conserved' or 'hamiltonian'; got {dynamics!r}.")
    times = as_tensor("times", times).detach().cpu()
    times = times if times.ndim else times * torch.linspace(0, 1, _SNAPSHOTS, dtype=torch.float64)
    if times.ndim != 1 or not len(times) or times[0] < 0 or not (times.diff() > 0).all():
        raise ExtremalError("times must be a positive end, or a vector of times that rises from zero or later.")
    if dynamics == "gradient" and (floating := [name for each in J.experiences for name in each.floating]):
        raise ExtremalError(
            f"The model's labels fix the FD of {floating[0]} only up to a constant, which gradient dynamics would "
            "turn into a drift. Use conserved or hamiltonian dynamics, or fit to labels that fix the constant."
        )
    tolerance, steps = real_number("tolerance", tolerance, 1e-14), whole_number("steps", steps)
    problems = bind(J.signature, as_field(start, J.signature.coordinates, "start"), domain, given)
    snapshot_bytes = len(problems) * len(domain) * len(J.signature.fields) * FLOAT_BYTES
    check_memory(f"times of length {len(times)} on {len(domain)} points", len(times) * snapshot_bytes)
    with torch.inference_mode(False), torch.no_grad():
        motions = (motion_of(J, problems.select(slice(i, i + 1)), dynamics, tolerance) for i in range(len(problems)))
        flows = [_record(motion, times, steps) for motion in motions]
    return flows if len(flows) > 1 else flows[0]


def _record(motion: Motion, times: Tensor, steps: int) -> Flow:
    snapshots, failure = [], None
    try:
        for y, energy in motion.march(times.tolist(), steps):
            snapshots.append((x := motion.values(y), energy, float((y * motion.high).norm() / (y.norm() + 1e-300))))
            state = Arguments(motion.J.signature, motion.space.field(x), motion.space.domain, motion.problem.given)
            if doubt := motion.J.doubt(state):
                raise ConvergenceError(f"The flow cannot be trusted at t = {times[len(snapshots) - 1]:g}. {doubt}")
    except ConvergenceError as error:
        if not snapshots:
            raise
        failure = str(error)
    states, energies, tails = zip(*snapshots, strict=True)
    # The grid cannot show a wave that it aliases, but other points can.
    others = Box(motion.problem.domain.bounds, [n + 1 for n in motion.problem.domain.shape], periodic=True)
    start, held = motion.problem.f(others), motion.space.field(motion.space.project(motion.problem.f))(others)
    tails = (max(tails[0], float((start - held).norm() / (start.norm() + 1e-300))), *tails[1:])
    field, reached = motion.space.field(torch.stack(states)), times[: len(states)]
    result = Flow(
        field,
        motion.J.signature,
        motion.problem.domain,
        reached,
        times.new_tensor(energies),
        times.new_tensor(tails),
        motion.taken,
    )
    if failure:
        raise ConvergenceError(failure, result)
    return result
