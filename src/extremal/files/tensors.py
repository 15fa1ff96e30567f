"""One safetensors file: a recipe in its header, and tensors."""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import safetensors.torch
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from extremal.errors import ExtremalError
from extremal.files.atomic import Path, replacing
from extremal.files.recipes import VERSION, check_header

_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.randn, torch.arange)


def write_tensors(path: Path, header: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
    """Each entry of the header but `kind` is stored as JSON."""
    texts = {key: value if key == "kind" else json.dumps(value) for key, value in header.items()}
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    content = safetensors.torch.save(copies, {"format": "extremal", "version": str(VERSION), **texts})
    with replacing(path) as draft:
        draft.write_bytes(content)


def is_safetensors(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(9)[8:] == b"{"


def read_tensors(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    if not is_safetensors(path):
        raise ExtremalError("It is neither HDF5 nor safetensors, so extremal did not write it")
    with safetensors.safe_open(path, "pt") as stored:
        check_header(texts := stored.metadata() or {})
        header = {key: text if key in ("kind", "format") else json.loads(text) for key, text in texts.items()}
        return header, {name: stored.get_tensor(name).clone() for name in stored.keys()}  # noqa: SIM118


class Allowance(TorchFunctionMode):
    """While a recipe is built, refuses to allocate far more numbers than its file holds."""

    def __init__(self, numbers: int) -> None:
        super().__init__()
        self.left = 4 * numbers + 2**22

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), options: Any = None) -> Any:
        if function in _FACTORIES and args:
            shape = args[0] if isinstance(args[0], list | tuple) else args
            self.left -= 256 + math.prod(size for size in shape if isinstance(size, int))
            if self.left < 0:
                raise ExtremalError("It asks for an absurd size: a model far larger than the weights that it holds")
        return function(*args, **(options or {}))
