"""The options and the column selectors of `read_array`."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from extremal.errors import ExtremalError

type ColumnSelector = str | int | slice | Sequence[str | int] | None


@dataclass(frozen=True)
class TableOptions:
    """Each option is inferred if it is None."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None

    def __post_init__(self) -> None:
        if self.separator is not None and not (isinstance(self.separator, str) and len(self.separator) == 1):
            raise ExtremalError(f"separator must be one character; got {self.separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise ExtremalError(f"decimal must be '.' or ','; got {self.decimal!r}.")
        if not isinstance(self.header, bool | None):
            raise ExtremalError(f"header must be True or False; got {self.header!r}.")


def validate_selector(name: object) -> ColumnSelector:
    """Return the argument `name` of `read_array`, with NumPy's integers converted."""
    if isinstance(name, list | tuple) and name and all(isinstance(key, str | Integral) for key in name):
        return [key if isinstance(key, str) else int(key) for key in name]
    if isinstance(name, slice) and all(
        isinstance(part, Integral | None) for part in (name.start, name.stop, name.step)
    ):
        return name
    if isinstance(name, Integral):
        return int(name)
    if name is None or isinstance(name, str):
        return name
    raise ExtremalError(f"name must be a string, an index, a list of those, or a slice of indices; got {name!r}.")
