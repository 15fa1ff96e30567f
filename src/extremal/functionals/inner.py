"""A network inside a formula."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from extremal.errors import ExtremalError
from extremal.files import storable
from extremal.functionals.experience import beyond, hull, rms
from extremal.networks import MLP, Scaling, check_network, default_hidden, gradient
from extremal.symbolic.expressions import name_of


@storable
class Inner(nn.Module):
    """A learned function of numbers. Call it with a tensor for each input, in the formula's own units."""

    seen: Tensor
    """The least and the greatest of each input in training. A formula that shares the network is held to them too."""
    scaled: Tensor

    def __init__(self, inputs: int, network: nn.Module) -> None:
        super().__init__()
        self.inputs, self.network = inputs, network
        self.input_scaling, self.output_scaling = Scaling(inputs), Scaling(1)
        self.register_buffer("seen", torch.tensor([torch.inf, -torch.inf]).repeat(inputs, 1))
        self.register_buffer("scaled", torch.tensor(False))
        self._calls: list[tuple[Tensor, Tensor]] | None = None
        self.double()
        check_network(network, inputs, torch.float64)

    def forward(self, *values: Any) -> Tensor:
        if len(values) != self.inputs:
            raise ExtremalError(f"This network takes {self.inputs} inputs; got {len(values)}.")
        like = self.input_scaling.scale
        columns = torch.broadcast_tensors(*(torch.as_tensor(v, dtype=like.dtype, device=like.device) for v in values))
        inputs = self.input_scaling(torch.stack(columns, -1))
        return self.output_scaling.inverse(self.network(inputs.reshape(-1, self.inputs))).reshape(inputs.shape[:-1])

    def partial(self, *arguments: Any) -> Tensor:
        """From the order of a derivative in each input, and then the inputs."""
        orders, values = arguments[: self.inputs], arguments[self.inputs :]
        function: Callable[..., Tensor] = self
        for position, order in enumerate(orders):
            for _ in range(int(order)):
                function = torch.func.grad(lambda *z, lower=function: lower(*z).sum(), position)
        like = next((value for value in values if isinstance(value, Tensor)), self.seen.new_zeros(()).double())
        columns = torch.broadcast_tensors(*(value + like.new_zeros(()) for value in values))
        output = function(*columns).to(like.dtype)
        if self._calls is not None:
            self._calls.append((torch.stack(columns, -1).detach().reshape(-1, self.inputs).to(self.seen), output))
        return output

    @torch.enable_grad()
    def observe(self, integrand: Callable[[], Tensor], size: Tensor) -> None:
        """At the first fit, standardise the inputs, and scale the output to what moves an integrand by `size`."""
        total, inputs, outputs = self._watch(integrand)
        if not self.scaled:
            self.scaled.fill_(True)
            self.input_scaling.standardise(inputs.unbind(1))
            slopes = gradient(total, [output for output in outputs if output.requires_grad])
            gain = rms(torch.cat([slope.flatten() for slope in slopes]).nan_to_num(0, 0, 0)) if slopes else 0
            self.output_scaling.scale.fill_(float(size / gain) if gain and size else 1.0)
        self.seen.copy_(hull(self.seen, inputs))

    def doubt(self, name: str, integrand: Callable[[], Tensor]) -> str | None:
        if not self.seen.isfinite().all():
            return None
        pairs = enumerate(zip(self._watch(integrand)[1].T, self.seen, strict=True), 1)
        return next(filter(None, (beyond(f"Input {n} of {name}", values, *ends) for n, (values, ends) in pairs)), None)

    def _watch(self, integrand: Callable[[], Tensor]) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The sum of an integrand, the finite inputs that it passes as rows, and the outputs that it gets."""
        self._calls = calls = list[tuple[Tensor, Tensor]]()
        try:
            total = integrand().sum()
        finally:
            self._calls = None
        inputs = torch.cat([inputs for inputs, _ in calls])
        return total, inputs[inputs.isfinite().all(1)], [output for _, output in calls]

    def recipe(self) -> dict[str, Any]:
        return {"inputs": self.inputs, "network": self.network}


class Networks(nn.ModuleDict):
    """By function or by name."""

    def __getitem__(self, key: Any) -> nn.Module:
        return super().__getitem__(name_of(key))


def inner(name: str, inputs: int, choice: Any) -> Inner:
    """From a user's hidden widths or module, or None. One from another formula is shared with it."""
    if "." in name or hasattr(Networks(), name):
        raise ExtremalError(f"torch keeps the name {name!r} for itself. Give the network another.")
    if isinstance(choice, Inner):
        if choice.inputs != inputs:
            raise ExtremalError(
                f"The network for {name} takes {choice.inputs} inputs, but the formula passes {inputs}."
            )
        return choice
    hidden = default_hidden(inputs) if choice is None else choice
    return Inner(inputs, choice if isinstance(choice, nn.Module) else MLP(inputs, hidden))
