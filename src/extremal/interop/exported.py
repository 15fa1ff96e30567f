"""Operators and integrands as `torch.export` programs, which run without this library."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import is_fake
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from extremal.errors import ExtremalError, require
from extremal.functionals import PointwiseFunctional
from extremal.operators import Operator
from extremal.operators.sites import read_sites


def export(model: Operator | PointwiseFunctional, x: Any = None, y: Any = None, *, weights: Any = None) -> Any:
    """A `torch.export.ExportedProgram` with the model's present weights, for a batch of any size.

    That of an operator maps `(batch, n, in_channels)` at the fixed points x to `(batch, m, out_channels)` at y, by
    default x. That of a functional maps `(batch, features)`, with a column for each of `J.features`, to the integrand.
    """
    require("model", model, (Operator, PointwiseFunctional), "an operator or a pointwise functional")
    own = copy.deepcopy(model).eval().requires_grad_(False)
    if isinstance(own, Operator) != (x is not None):
        raise ExtremalError("An operator is exported for fixed points x, and an integrand without any.")
    if isinstance(own, Operator):
        sensors = read_sites("x", x, own.dim, weights)
        queries = sensors if y is None else read_sites("y", y, own.out_dim)
        if not (sensors.shared and queries.shared):
            raise ExtremalError("An exported operator has one set of points for the whole batch.")
        example = torch.ones(3, len(sensors), own.in_channels, dtype=own.dtype, device=own.device)
        own(sensors, example, queries)  # checks the points, and keeps what depends on them alone

        def function(u: Tensor) -> Tensor:
            return own.jet(own.encode(sensors, own.standardised(u)), sensors, queries, [(0,) * queries.dim])[0]
    else:
        example = torch.ones(3, len(own.features), dtype=own.dtype, device=own.device)

        def function(u: Tensor) -> Tensor:
            return own.density(*u.unbind(1))

    try:
        return torch.export.export(
            _Traced(function), (example,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}], strict=False
        )
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise ExtremalError(
            f"torch cannot export this model. Special functions run in SciPy, for one. {cause}"
        ) from error


class _Traced(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, values: Tensor) -> Tensor:
        with _Folding():
            return self.function(values)


def _whole(tensor: Tensor) -> Tensor:
    return tensor if is_fake(tensor) else tensor.clone(memory_format=torch.contiguous_format)


class _Folding(TorchFunctionMode):
    """What does not depend on the input is really worked out, so checks and tables of points become constants."""

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), options: Any = None) -> Any:
        if any(isinstance(leaf, torch.SymInt) or is_fake(leaf) for leaf in tree_leaves((args, options))):
            with _disable_current_modes():  # a view would be saved with all that it is a view of
                args = tree_map_only(Tensor, _whole, args)
            return function(*args, **(options or {}))
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            return function(*args, **(options or {}))
