"""The names of a table's columns. Any row above the data that has a cell for each column may be the header."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

from extremal.arrays.tables.cells import format_cell
from extremal.arrays.tree import format_names
from extremal.errors import ExtremalError

_UNIT_SYMBOL = (
    r"(?:[\ufffdfpnuµμmcdkMG]?(?:m|s|g|A|K|mol|Hz|N|Pa|J|W|C|V|F|T|S|L|l|eV|bar|rad|Ω|Ohm)|[°\ufffd][CF]?|deg[CF]?|min|h|%|Å|1)"
    r"(?:\^?-?[\d²³])?"
)
UNIT = re.compile(rf"[\[(].*[\])]|[-=\N{{EN DASH}}]*|a\.u\.|{_UNIT_SYMBOL}(?:[ */·.]{_UNIT_SYMBOL})*")
_REPLACEMENT = "\N{REPLACEMENT CHARACTER}"
_UNIT_SUFFIX = re.compile(r"\s*(\(.*\)|\[.*\]|\s/\s.*)$")


@dataclass(frozen=True)
class Headers:
    rows: Sequence[Sequence[str]]
    """The candidates, from the top down. Each has a label for every column, which may be empty."""

    def get_label(self, column: int) -> str:
        """Return a label of the most likely header: the last row that is not one of units."""
        return self._get_name_rows()[-1][column] if self.rows else ""

    def find_column(self, name: str) -> int | None:
        """Return the column with this label. Failing an exact match, its unit, case and accents are ignored in turn."""
        normalizers: list[Callable[[str], str]] = [str, _fold_case, _fold_non_ascii]
        for rows, normalize in product((self._get_name_rows(), self.rows), normalizers):
            key = normalize(name)
            for label_rows in (rows, [list(map(_remove_unit, row)) for row in rows]):
                columns = {index for row in label_rows for index, label in enumerate(row) if normalize(label) == key}
                if normalize is _fold_non_ascii:
                    columns = {index for index in columns if any(_REPLACEMENT in row[index] for row in rows)}
                if len(columns) > 1:
                    indices = format_names(list(map(str, sorted(columns))))
                    raise ExtremalError(f"name={name!r} is ambiguous: it labels the columns {indices}. Pass an index")
                if columns:
                    return columns.pop()
        return None

    def _get_name_rows(self) -> Sequence[Sequence[str]]:
        return [row for row in self.rows if not all(map(UNIT.fullmatch, row))] or self.rows[:1]


def _remove_unit(label: str) -> str:
    return _UNIT_SUFFIX.sub("", label)


def _fold_case(label: str) -> str:
    """A leading # or apostrophe only marks a label as a comment or as text."""
    return " ".join(label.lstrip("#'").casefold().split())


def _fold_non_ascii(label: str) -> str:
    """A label that was not stored in Unicode has the replacement character for each letter outside ASCII."""
    return _fold_case(re.sub(r"[^\x00-\x7f]", _REPLACEMENT, label))


def align_labels(row: Sequence[object], width: int, numeric_columns: Sequence[int]) -> list[str] | None:
    """Return a label for each of `width` columns, or None if the row cannot be their header."""
    labels = [format_cell(cell) for cell in row]
    if len(labels) <= numeric_columns[-1] or any(labels[width:]):
        return None
    labels = (labels + [""] * width)[:width]
    unlabelled_columns = [column for column in numeric_columns if not labels[column]]
    has_most_labels = 2 * len(unlabelled_columns) < len(numeric_columns) and (labels[0] or 0 not in numeric_columns)
    return labels if any(labels) and (unlabelled_columns == [0] or has_most_labels) else None
