"""POD-DeepONet (Lu et al., 2022), whose basis is the leading modes of the training outputs."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from extremal.errors import ExtremalError, whole_number
from extremal.files import storable
from extremal.limits import check_weight_count
from extremal.operators.deeponet import HIDDEN, Sensed
from extremal.operators.frame import Pinned
from extremal.operators.resample import SMOOTHNESS, resample
from extremal.operators.separable import with_constant
from extremal.operators.sites import Sites
from extremal.signature import Orders


@storable
class PODDeepONet(Sensed):
    """A DeepONet whose first fit finds `basis` modes at the `queries`, which are given as `sensors` are.

    If the queries form a grid, it answers between them by interpolation.
    """

    smoothness = SMOOTHNESS
    modes: Tensor

    def __init__(
        self,
        dim: int,
        in_channels: int,
        out_channels: int,
        *,
        sensors: Any,
        queries: Any,
        out_dim: int | None = None,
        hidden: Sequence[int] = HIDDEN,
        basis: int = 64,
        branch: nn.Module | None = None,
    ) -> None:
        super().__init__(dim, in_channels, out_channels, out_dim, sensors)
        self.queries = Pinned("queries", queries, self.out_dim)
        query_count = self.queries.shape[0]
        check_weight_count(query_count * whole_number("basis", basis), queries=query_count, basis=basis)
        self.register_buffer("modes", torch.zeros(query_count, basis))
        self.set_head(self.set_branch(branch, hidden), basis)

    def observe(self, x: Sites, u: Tensor, y: Sites, v: Tensor | None) -> None:
        if v is None or not self.queries.holds(y):
            raise ExtremalError("A PODDeepONet needs outputs at its own queries to find its modes. Use a DeepONet.")
        super().observe(x, u, y, v)
        snapshots = self.output_scaling(v.to(self.device).double()).mT.flatten(0, 1)
        _, sizes, modes = torch.linalg.svd(snapshots, full_matrices=False)
        count = min(len(modes), self.modes.shape[1])
        # Lesser modes are smaller, so that a step of the same length in every weight disturbs them less.
        self.modes[:, :count] = (modes.T * (len(y) * sizes / sizes[0]).sqrt().nan_to_num())[:, :count]

    def basis(self, y: Sites) -> Tensor:
        return self.tables(y, [(0,) * y.dim])[0][..., :-1]

    def tables(self, y: Sites, orders: Sequence[Orders]) -> list[Tensor]:
        if not (self.target.known and self.queries.sites):
            raise ExtremalError("A PODDeepONet has no modes before its first fit. Call ex.fit(model, data, steps=0).")
        modes = with_constant(self.modes)[None]
        return [resample(modes, self.queries.sites, self.target.frame, y, order) for order in orders]
