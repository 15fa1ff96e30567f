"""Uses of autograd and of modules that every layer above shares."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from extremal.files import ACTIVATIONS

_SIMPLE = {nn.Linear, nn.ModuleList, *ACTIVATIONS.values()}


def gradient(output: Tensor, inputs: Sequence[Tensor], *, create_graph: bool = False) -> tuple[Tensor, ...]:
    """The gradient of a number, with zeros for the inputs that it does not depend on. The graph is kept."""
    if not (output.requires_grad and inputs):
        return tuple(map(torch.zeros_like, inputs))
    return torch.autograd.grad(output, inputs, retain_graph=True, create_graph=create_graph, materialize_grads=True)


def pushforward(output: Tensor, source: Tensor, *, create_graph: bool = False) -> Callable[[Tensor], Tensor]:
    """From a change of `source` to that of an `output` which was computed from it.

    A backward pass is linear in its seed, so the backward pass of that is a forward one.
    """
    with torch.enable_grad():
        seed = torch.zeros_like(output, requires_grad=True)
        (pulled,) = gradient((output * seed).sum(), [source], create_graph=True)

    @torch.enable_grad()
    def push(change: Tensor) -> Tensor:
        return gradient((pulled * change).sum(), [seed], create_graph=create_graph)[0]

    return push


def is_plain(model: nn.Module) -> bool:
    """Whether it is made of our own modules and torch's simplest, without hooks. We then know all that it does."""
    return not any(
        part._forward_hooks
        or part._forward_pre_hooks
        or not (type(part) in _SIMPLE or type(part).__module__.startswith("extremal."))
        for part in model.modules()
    )


@contextmanager
def frozen(model: nn.Module) -> Iterator[None]:
    """With no gradient for its weights."""
    weights = [weight.requires_grad_(False) for weight in model.parameters() if weight.requires_grad]
    try:
        yield
    finally:
        for weight in weights:
            weight.requires_grad_()


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """With dropout and its kin switched off."""
    before = {module: module.training for module in model.modules()}
    model.eval()
    try:
        yield
    finally:
        for module, training in before.items():
            module.training = training
