"""A trial run that tells whether a network can serve as an integrand."""

import re

import torch
from torch import Tensor, nn

from extremal.errors import ExtremalError

_ROWS = 7
_KINKED = re.compile(
    r"(Relu|LeakyRelu|PreluKernel|Prelu|RreluWithNoise|Elu|Celu|Hardtanh|Hardsigmoid|Hardswish|Hardshrink|Softshrink"
    r"|Threshold|Abs|Clamp|ClampMin|ClampMax|Max|Min|Maximum|Minimum|Amax|Amin|Sign|Floor|Ceil|Round)Backward"
)


def check_network(network: nn.Module, inputs: int, dtype: torch.dtype) -> None:
    """Refuse a network unless it maps `(points, inputs)` to one smooth number for each point on its own."""
    device = next((parameter.device for parameter in network.parameters()), None)
    with torch.inference_mode(False), torch.enable_grad():
        trial = torch.arange(_ROWS * inputs, dtype=dtype, device=device).sin().reshape(_ROWS, inputs).requires_grad_()
        try:
            output = network(trial.clone())
        except RuntimeError as error:
            raise ExtremalError(
                f"The network must take (points, {inputs}), a column for each of signature.features(): {error}"
            ) from error
        if not isinstance(output, Tensor) or output.shape not in ((_ROWS,), (_ROWS, 1)):
            arrived = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise ExtremalError(f"The network must return one number a point; for {_ROWS} points it gave {arrived}.")
        if kink := find_kink(output):
            raise ExtremalError(
                f"The network uses {kink}, which has no continuous second derivative, so the functional derivative "
                "would be wrong. Use a smooth activation such as SiLU, GELU or Tanh."
            )
        moved = torch.cat([trial[:-1], trial[-1:] + 1])
        if not torch.allclose(output[:-1], network(moved)[:-1], rtol=100 * torch.finfo(dtype).eps, equal_nan=True):
            raise ExtremalError(
                "The network's output at a point depends on chance or on other points, as with dropout or batch "
                "normalisation. Remove those layers."
            )


def find_kink(output: Tensor) -> str | None:
    """Search the autograd graph, which shows `torch.relu` inside a `forward` as well as `nn.ReLU`."""
    pending, seen = [output.grad_fn], set()
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            if match := _KINKED.match(node.name()):
                return match[1].replace("elu", "eLU")
            pending.extend(child for child, _ in node.next_functions)
    return None
