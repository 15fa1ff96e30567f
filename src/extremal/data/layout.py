"""A dataset as the arrays and the attributes of an HDF5 file."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from torch import Tensor

from extremal.data.dataset import Dataset
from extremal.data.samples import Samples
from extremal.fields import Sampled
from extremal.files import Path, replacing
from extremal.files.recipes import Writer
from extremal.files.tables import Table, lay_out


class Contents(NamedTuple):
    recipe: Any
    arrays: dict[str, Tensor]

    @classmethod
    def of(cls, data: Samples) -> "Contents":
        """The recipe refers to the plain arrays where it can, so that they are stored once."""
        plain = plain_arrays(data)
        writer = Writer({id(array): name for name, array in plain.items()})
        return cls(writer(data), {name: array.detach().cpu() for name, array in plain.items()} | writer.tensors)

    def rows(self, first: "Contents") -> list[str]:
        """The arrays with a row for each function, as the contents of the first function alone show, if they do."""
        if self.recipe != first.recipe:
            return []
        return [name for name, array in self.arrays.items() if array.shape != first.arrays[name].shape]


def begin(path: Path, data: Samples, contents: Contents, rows: list[str], count: int, **more: Any) -> None:
    """Lay out a file for `count` functions like these, and write what they share. Further tensors start as zeros."""
    header = {"kind": "Dataset" if isinstance(data, Dataset) else "OperatorDataset", "count": count, **data.origin}
    if isinstance(data, Dataset):
        header |= {role: list(names) for role, names in vars(data.signature).items() if names}
    header |= {"recipe": json.dumps(contents.recipe), "rows": json.dumps(rows)}
    arrays = contents.arrays | {name: value for name, value in more.items() if isinstance(value, Tensor)}
    shapes = {n: ((count, *a.shape[1:]) if n in rows else tuple(a.shape), a.dtype) for n, a in arrays.items()}
    lay_out(path, header | {name: value for name, value in more.items() if name not in arrays}, shapes)
    with Table(path, writable=True) as table:
        table.write({name: array for name, array in contents.arrays.items() if name not in rows})


def write_dataset(data: Samples, path: Path) -> None:
    """One that lies in a file is copied a part at a time."""
    sample = data if data.in_memory else data.select(slice(2)).read()
    contents = Contents.of(sample)
    rows = contents.rows(Contents.of(sample.select(slice(1))))
    with replacing(path) as draft:
        begin(draft, sample, contents, rows, len(data))
        with Table(draft, writable=True) as table:
            start = 0
            for piece in [data] if data.in_memory else data.pieces():
                arrays = (contents if data.in_memory else Contents.of(piece)).arrays
                table.write({name: arrays[name].expand(len(piece), *table.shape(name)[1:]) for name in rows}, start)
                start += len(piece)


def plain_arrays(data: Any) -> Mapping[str, Tensor]:
    """What a reader without this library wants."""
    if not isinstance(data, Dataset):
        weights = {} if data.weights is None else {"weights": data.weights}
        return {"x": data.sensors.points, "u": data.u, "y": data.queries.points, "v": data.v, **weights}
    if data.parts[0] is not data:
        return {f"parts/{i}/{name}": a for i, part in enumerate(data.parts) for name, a in plain_arrays(part).items()}
    domain, arrays = data.domain, dict(data.labels)
    for name, field in {"f": data.f, **{f"given/{name}": field for name, field in data.given.items()}}.items():
        if isinstance(field, Sampled) and domain.coincides(field.domain):
            arrays[name] = field.values  # as they were passed, also if they are smoothed
        else:
            arrays[name] = field(domain).detach()
    masks = {f"mask/{name}": mask for name, mask in data.mask.items()}
    return {"points": domain.points, "weights": domain.weights, **arrays, **masks}
