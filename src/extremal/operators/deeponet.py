"""DeepONet (Lu et al., 2021) and MIONet (Jin et al., 2022), whose branches read fixed sensors."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

from extremal.errors import ExtremalError, require, whole_number
from extremal.files import storable
from extremal.limits import MAX_LAYER_COUNT, check_weight_count
from extremal.networks import evaluating, find_kink
from extremal.operators.frame import Pinned
from extremal.operators.separable import Separable, Trunk, Widened
from extremal.operators.sites import Sites

HIDDEN = (256, 256)


class Sensed(Separable):
    """A separable operator whose branch takes the values at the sensors, as `(batch, sensors * in_channels)`."""

    def __init__(self, dim: int, in_channels: int, out_channels: int, out_dim: int | None, sensors: Any) -> None:
        super().__init__(dim, in_channels, out_channels, out_dim)
        self.pinned = Pinned("sensors", sensors, self.dim)

    @property
    def sensors(self) -> Sites | None:
        return self.pinned.sites

    def set_branch(self, branch: nn.Module | None, hidden: Sequence[int]) -> int:
        """Returns its count of features."""
        inputs = self.pinned.shape[0] * self.in_channels
        self.branch, self.linear = (Widened(inputs, hidden), inputs) if branch is None else (branch, 0)
        return _trial("branch", self.branch, inputs).shape[1]

    def encode(self, x: Sites, u: Tensor) -> Tensor:
        if not self.pinned.holds(x):
            count = self.pinned.shape[0]
            cause = f"x has {len(x)} points" if len(x) != count else "those of x have moved, or are in another order"
            raise ExtremalError(
                f"A {type(self).__name__} is bound to its {count} sensors, but {cause}. Sample u at the sensors, or "
                "use ex.operators.BelNet or GNO, which take any points."
            )
        return self.branch(u.flatten(1))


@storable
class DeepONet(Sensed):
    """`sensors` is a domain, points, or a count whose places the first call fixes.

    The branch has `hidden` layers, and the trunk `basis` functions, by default 96 for each axis of y. Or they are your
    own modules: `branch` from `(batch, sensors * in_channels)`, and `trunk` from `(points, out_dim)`, each to any count
    of features.
    """

    def __init__(
        self,
        dim: int,
        in_channels: int,
        out_channels: int,
        *,
        sensors: Any,
        out_dim: int | None = None,
        hidden: Sequence[int] = HIDDEN,
        basis: int | None = None,
        branch: nn.Module | None = None,
        trunk: nn.Module | None = None,
    ) -> None:
        super().__init__(dim, in_channels, out_channels, out_dim, sensors)
        self.trunk = Trunk(self.out_dim, basis) if trunk is None else trunk
        if isinstance(self.trunk, Trunk):
            functions = self.trunk.outputs
        else:
            functions = (output := _trial("trunk", self.trunk, self.out_dim)).shape[1]
            self.smoothness = 1 if find_kink(output) else self.smoothness
        self.set_head(self.set_branch(branch, hidden), functions)

    def basis(self, y: Sites) -> Tensor:
        if isinstance(self.trunk, Trunk):
            return self.trunk(y.points, self.target.frame)
        return self.trunk(self.cast(self.target.frame.scaled(y.points)).flatten(0, 1)).unflatten(0, y.points.shape[:2])


@storable
class MIONet(DeepONet):
    """For several input functions, one in each channel. Each has its own branch, and their `rank` features multiply."""

    def __init__(
        self,
        dim: int,
        in_channels: int,
        out_channels: int,
        *,
        sensors: Any,
        out_dim: int | None = None,
        hidden: Sequence[int] = (128, 128),
        rank: int = 256,
        basis: int | None = None,
    ) -> None:
        count, channels = (
            Pinned("sensors", sensors, dim).shape[0],
            whole_number("in_channels", in_channels, 1, MAX_LAYER_COUNT),
        )
        branch = _Product([Widened(count, hidden) for _ in range(channels)], whole_number("rank", rank))
        super().__init__(dim, in_channels, out_channels, sensors=sensors, out_dim=out_dim, basis=basis, branch=branch)


class _Product(nn.Module):
    def __init__(self, branches: list[Widened], rank: int) -> None:
        super().__init__()
        check_weight_count(rank * sum(branch.outputs for branch in branches), rank=rank)
        self.branches = nn.ModuleList(nn.Sequential(each, nn.Linear(each.outputs, rank)) for each in branches)

    def forward(self, values: Tensor) -> Tensor:
        functions = values.unflatten(1, (-1, len(self.branches))).unbind(-1)
        return reduce(torch.mul, (1 + branch(u) for branch, u in zip(self.branches, functions, strict=True))) - 1


def _trial(name: str, network: nn.Module, inputs: int) -> Tensor:
    require(name, network, nn.Module, "a torch.nn.Module")
    try:
        with evaluating(network), torch.enable_grad():
            output = network(torch.zeros(2, inputs, requires_grad=True).clone())
    except RuntimeError as error:
        raise ExtremalError(
            f"The {name} must take rows of {inputs} numbers in torch's default dtype: {error}"
        ) from error
    if output.ndim != 2:
        raise ExtremalError(f"The {name} must return a row of features for each; for 2 it gave {tuple(output.shape)}.")
    return output
