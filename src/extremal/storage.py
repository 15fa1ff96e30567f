"""`save` and `load`: datasets in HDF5, and everything else in safetensors."""

import json
from importlib import import_module
from typing import Any

import h5py
import torch
from torch import Tensor, nn

from extremal.data import Samples, read_dataset, write_dataset
from extremal.errors import ExtremalError, SizeLimitError, require
from extremal.files import as_path, named
from extremal.files.recipes import Reader, Writer
from extremal.files.suffixes import check_native_suffix
from extremal.files.tensors import Allowance, read_tensors, write_tensors

for _module in ("functionals.algebra", "solve"):  # their classes must be known before a file names them
    import_module(f"extremal.{_module}")


def save(obj: Any, path: Any) -> None:
    """Write a dataset; or a functional, operator, solution, flow, domain or family, or a list of those.

    An older file is replaced only once the new one is whole, and keeps its permissions. A suffix of another format,
    such as `.csv` or `.vtu`, is refused: use `export_result` for those.
    """
    if isinstance(obj, str) or hasattr(obj, "__fspath__"):
        raise ExtremalError("save takes the object first, and then the path.")
    with named("write", path := as_path(path)):
        check_native_suffix(path)
        if isinstance(obj, Samples):
            return write_dataset(obj, path)
        writer, models = Writer(), _models(obj)
        header = {"kind": type(obj).__name__, "recipe": writer(obj), "modules": {}}
        for prefix, model in models.items():
            for name, tensor in model.state_dict(prefix=prefix).items():
                require(f"The state {name}", tensor, Tensor, "a tensor")
                writer.tensors[name] = tensor
            frozen = [name for name, weight in model.named_parameters() if not weight.requires_grad]
            dtype = writer(getattr(model, "dtype", None))
            header["modules"][prefix] = {"dtype": dtype, "training": model.training, "frozen": frozen}
        write_tensors(path, header, writer.tensors)


def load(path: Any, *, into: nn.Module | None = None, stream: bool | None = None) -> Any:
    """Read what `save` or `generate` wrote, onto the CPU. Nothing in the file is executed.

    A file keeps the weights of your own module, but not its code. `into` is then the model, built as it was, or that
    module alone. A dataset above 256 MB stays in its file and is read in parts, unless `stream` says otherwise.
    """
    require("into", into, (nn.Module, type(None)), "a model or a module to load into")
    with named("read", path := as_path(path)), torch.inference_mode(False):
        if h5py.is_hdf5(path):
            return read_dataset(path, stream)
        header, tensors = read_tensors(path)
        if header["kind"] == "Checkpoint":
            raise ExtremalError("It is the checkpoint of a fit. Pass it to the same fit again, and save the model")
        reader = Reader(tensors.__getitem__, into)
        if type(into).__name__ == header["kind"]:
            obj: Any = into
            theirs, ours = (recipe.get("options", {}) for recipe in (header["recipe"], Writer()(into)))
            for key in (key for key in theirs if theirs[key] != ours.get(key)):
                raise ExtremalError(f"Its model was built with another {key}: {json.dumps(theirs[key])[:200]}")
        else:
            with torch.random.fork_rng([]), Allowance(sum(tensor.numel() for tensor in tensors.values())):
                try:
                    obj = reader(header["recipe"])
                except SizeLimitError as error:
                    raise ExtremalError(f"It asks for an absurd size: {error}") from error
            if into is not None and not any(each is into for each in reader.objects.values()):
                raise ExtremalError(f"It holds a {header['kind']}, which does not load into a {type(into).__name__}")
        for prefix, model in _models(obj).items():
            state = {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix) and "/" not in n}
            _restore(model, state, header["modules"][prefix], reader)
        return list(obj) if isinstance(obj, tuple) else obj


def _models(obj: Any) -> dict[str, nn.Module]:
    """By the prefix of their tensors."""
    entries = {f"{i}.": each for i, each in enumerate(obj)} if isinstance(obj, list | tuple) else {"": obj}
    if any(isinstance(each, Samples | list | tuple | dict) for each in entries.values()):
        raise ExtremalError("A dataset, a dict or a list within a list does not go into one file. Save each on its own")
    return {prefix: each for prefix, each in entries.items() if isinstance(each, nn.Module)}


def _restore(model: nn.Module, state: dict[str, Tensor], settings: dict[str, Any], reader: Reader) -> None:
    ours = model.state_dict()
    for name in sorted(ours.keys() | state.keys()):
        shapes = [tuple(each[name].shape) if name in each else "missing" for each in (state, ours)]
        if shapes[0] != shapes[1]:
            raise ExtremalError(f"Its weights do not fit the model: {name} is {shapes[0]} there, and {shapes[1]} here")
    if settings["dtype"]:
        model.to(reader(settings["dtype"]))
    for name, tensor in model.state_dict(keep_vars=True).items():  # a part may differ from the whole in its dtype
        tensor.data = tensor.data.to(state[name].dtype)
    model.load_state_dict(state)
    model.train(bool(settings["training"]))
    for name, weight in model.named_parameters():
        weight.requires_grad_(name not in settings["frozen"])
