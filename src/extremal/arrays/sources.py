"""An open file as a source of arrays: a tree of named arrays, or tables of named columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from extremal.arrays.tables.options import ColumnSelector
from extremal.arrays.tree import ArrayNode, GroupNode, Node, OtherNode, find_node, format_names, list_leaves
from extremal.errors import ExtremalError

if TYPE_CHECKING:
    from extremal.arrays.tables.table import Table

_MAX_RELATIVE_IMAGINARY_PART = 1e-7
"""An imaginary part below this fraction of the real one is the rounding of a Fourier transform."""


@dataclass(frozen=True)
class TreeSource:
    root: Node
    stem: str
    """The name of the file without its suffix. It names the array of a file that stores no names."""

    def describe(self) -> dict[str, str]:
        return {
            name or self.stem: f"{leaf.shape} {leaf.dtype}" if isinstance(leaf, ArrayNode) else leaf.description
            for name, leaf in list_leaves(self.root).items()
        }

    def read(self, name: ColumnSelector) -> np.ndarray:
        if name is None:
            name = self._get_only_name()
        if not isinstance(name, str):
            raise ExtremalError(f"The file is not a table, so name must be the name of one array; got {name!r}")
        node = self._find_node(name)
        base_name, _, part = name.rpartition(".")
        if node is None and part in ("real", "imag"):
            node = self._find_node(base_name)
        else:
            part = ""
        if node is None:
            raise ExtremalError(f"The file has no array {name!r}. It holds {format_names(list(self.describe()))}")
        if isinstance(node, GroupNode):
            members = format_names(list(list_leaves(node, name)))
            raise ExtremalError(f"{name} is not an array of numbers, but a group or a cell array. It holds {members}")
        if isinstance(node, OtherNode):
            raise ExtremalError(f"{name} is not an array of numbers: it is {node.description}")
        array = node.read(name)
        if not part:
            _check_real(name, array)
        return array.imag if part == "imag" else array.real

    def _find_node(self, name: str) -> Node | None:
        node = find_node(self.root, name) if name else None
        is_unnamed = not isinstance(self.root, GroupNode)
        return self.root if is_unnamed and name.casefold() in ("", self.stem.casefold()) else node

    def _get_only_name(self) -> str:
        leaves = list_leaves(self.root)
        names = [name for name, leaf in leaves.items() if isinstance(leaf, ArrayNode)]
        if not isinstance(self.root, GroupNode):
            return self.stem
        if len(names) != 1:
            raise ExtremalError(
                f"The file has {len(names)} arrays of numbers, so pass a name. It holds {format_names(list(leaves))}"
            )
        return names[0]


def _check_real(name: str, array: np.ndarray) -> None:
    if array.dtype.kind != "c":
        return
    real_scale = np.abs(array.real).max(initial=0, where=np.isfinite(array.real))
    is_significant = ~(np.abs(array.imag) <= _MAX_RELATIVE_IMAGINARY_PART * real_scale)
    if (is_significant & ~(np.isnan(array.real) & np.isnan(array.imag))).any():
        raise ExtremalError(f"{name} is complex. Read {name}.real and {name}.imag")


@dataclass(frozen=True)
class TableSource:
    sheets: Mapping[str, Callable[[], "Table | None"]]
    """A text file has one. If it has no header, it is named as the file is, without the suffix."""

    def describe(self) -> dict[str, str]:
        tables = self._read_tables()
        return {
            f"{sheet}/" * (len(tables) > 1) + table.get_label(column): f"({table.row_count},) float64"
            for sheet, table in tables.items()
            for column in table.block_columns
        }

    def read(self, name: ColumnSelector) -> np.ndarray:
        """A name is a column, a sheet, or `sheet/column`."""
        keys = _list_keys(name)
        for sheet, read_table in self.sheets.items():
            prefix = f"{sheet}/".casefold()
            if (
                sheet
                and keys
                and all(str(key).casefold().startswith(prefix) for key in keys)
                and (table := read_table())
            ):
                return table.read([str(key).partition("/")[2] for key in keys])
        if isinstance(name, str) and name in self.sheets and (table := self.sheets[name]()):
            return table.read(None if table.find_column(name) is None else name)
        tables = self._read_tables()
        matches = [sheet for sheet, table in tables.items() if None not in map(table.find_column, keys)]
        if len(matches) > 1:
            example = "/".join([matches[0], *map(str, keys[:1])])
            raise ExtremalError(f"The sheets {format_names(matches)} all match. Name one, as in {example!r}")
        if matches:
            return tables[matches[0]].read(name)
        for sheet, table in tables.items():
            if str(name).casefold() == sheet.casefold():
                return table.read(None)
        raise ExtremalError(
            f"The table has no column {name!r}. Its numeric columns are {format_names(list(self.describe()))}. "
            "Omit the name to read them all"
        )

    def _read_tables(self) -> dict[str, "Table"]:
        tables = {sheet: table for sheet, read_table in self.sheets.items() if (table := read_table())}
        if not tables:
            raise ExtremalError("No sheet has rows of numbers")
        return tables


def _list_keys(name: ColumnSelector) -> list[str | int]:
    if name is None or isinstance(name, slice):
        return []
    return [name] if isinstance(name, str | int) else list(name)
