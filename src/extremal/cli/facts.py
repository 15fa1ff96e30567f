"""What `info` says of a file."""

from typing import Any

import h5py

import extremal as ex
from extremal.arrays import list_arrays
from extremal.arrays.tables.options import TableOptions
from extremal.data import Samples
from extremal.errors import ExtremalError
from extremal.files import as_path, named
from extremal.files.hdf5 import open_hdf5
from extremal.files.tensors import is_safetensors, read_tensors
from extremal.operators import Operator


def facts(name: str, table_options: dict[str, Any]) -> dict[str, Any]:
    with named("read", path := as_path(name)):
        if not (tensors := is_safetensors(path)):
            if not h5py.is_hdf5(path):
                return list_arrays(path, TableOptions(**table_options))
            with open_hdf5(path) as stored:
                if stored.attrs.get("format") != "extremal":
                    return list_arrays(path, TableOptions(**table_options))
        elif (header := read_tensors(path)[0])["kind"] == "Checkpoint":
            report = header["recipe"]["dict"]["report"]["dict"]
            return {"kind": "Checkpoint", "method": report["method"], "steps": report["steps"]}
    try:
        obj: Any = ex.load(path, stream=True)
    except ExtremalError as error:
        if not (tensors and "your own" in str(error)):
            raise
        return {"kind": header["kind"], "note": "It holds a module of your own, and so loads only from Python"}
    if isinstance(obj, Samples):
        return {"holds": obj, **obj.origin}
    if not isinstance(obj, ex.Functional | Operator):
        return {"holds": obj}
    found = {
        "kind": type(obj).__name__,
        "weights": sum(weight.numel() for weight in obj.parameters()),
        "dtype": obj.dtype,
    }
    if isinstance(obj, Operator):
        return found | {
            key: value for key, value in obj.recipe().items() if value is not None and not hasattr(value, "ndim")
        }
    found |= {"of": obj.signature, "trained on": ", ".join(obj.trained_on) or "nothing"}
    formulas = [repr(part) for part in obj.modules() if isinstance(part, ex.SymbolicFunctional)]
    ranges = {
        f"range of {obj.signature.describe(f)}": f"{low:.4g} to {high:.4g}" for f, (low, high) in obj.ranges.items()
    }
    return found | ({"formula": "; ".join(formulas)} if formulas else {}) | ranges
