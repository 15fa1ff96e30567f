"""Where the data of a table starts and ends, and which of its columns hold numbers."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mode, multimode

from extremal.arrays.tables.cells import COMMENT_MARK, DASHES, CellKind, classify_cell, format_cell
from extremal.arrays.tables.headers import UNIT
from extremal.errors import ExtremalError

type Row = Sequence[object]
type RowKinds = Sequence[CellKind]

MAX_PREAMBLE_ROWS = 10_000
_MAX_SAMPLE_ROWS = 200
"""How many rows with numbers decide the format. The rest must only agree with them."""
_MAX_SAMPLE_CELLS = 50_000
_MIN_SAMPLE_ROWS = 12
"""A wide table is sampled up to `_MAX_SAMPLE_CELLS`, but with at least this many rows."""
_COMMENT = re.compile(rf"\s*{COMMENT_MARK}")
_WORD = re.compile(r"\s*([\[(°%]|[^\W\d]|1/)(?!.*\d[.,]\d)")
"""A label or a unit, as opposed to a mistyped number or a spreadsheet error."""
_FOOTER = re.compile(r"[(\[]?[^\W\d]{2}|([-=_`\x1a])\1*$")
"""A remark in words, a horizontal rule, or the end-of-file character of DOS."""


class NoTableError(ExtremalError):
    """A file or a sheet has no rows of numbers."""


@dataclass(frozen=True)
class Layout:
    first_data_row: int
    width: int
    text_columns: tuple[int, ...]
    empty_columns: tuple[int, ...]

    @property
    def numeric_columns(self) -> list[int]:
        """All but the text columns. An empty column may have numbers further down."""
        return sorted(set(range(self.width)) - set(self.text_columns))

    @property
    def filled_columns(self) -> list[int]:
        """The numeric columns that are not empty."""
        return sorted(set(self.numeric_columns) - set(self.empty_columns))

    def select_numeric_cells(self, rows: Sequence[Row]) -> list[object]:
        columns = self.numeric_columns
        data_rows = [row for row in rows[self.first_data_row :] if not is_comment(row)]
        return [row[column] for row in data_rows for column in columns if column < len(row)]

    def is_footer(self, row: Row) -> bool:
        """Return whether a row at the end of the table is not data."""
        cells = [cell for cell in row if classify_cell(cell) is not CellKind.EMPTY]
        if not cells:
            return True
        if classify_cell(cells[0]) is not CellKind.TEXT or CellKind.NUMBER in map(classify_cell, cells):
            return False
        text = str(cells[0]).strip()
        is_row_label = 0 in self.text_columns and len(row) == self.width and " " not in text and text.lower() != "end"
        return bool(_FOOTER.match(text)) and not is_row_label


def is_comment(row: Row) -> bool:
    return bool(row) and isinstance(row[0], str) and bool(_COMMENT.match(row[0]))


def is_sample_complete(data_row_count: int, width: int) -> bool:
    return data_row_count >= max(_MIN_SAMPLE_ROWS, min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // max(width, 1)))


def detect_layout(rows: Sequence[Row], has_header: bool | None) -> Layout:
    """Separate the leading rows of a table into a preamble and data.

    Args:
        rows: The cells of the first rows.
        has_header: Whether the first row of numbers is a header. None refuses where that is ambiguous.
    """
    kinds = [[] if is_comment(row) else [classify_cell(cell) for cell in row] for row in rows]
    number_rows = [index for index, row_kinds in enumerate(kinds) if CellKind.NUMBER in row_kinds]
    if not number_rows:
        raise NoTableError(f"No row of numbers was found in the first {MAX_PREAMBLE_ROWS:,} rows")
    text_columns = _find_text_columns([kinds[index] for index in number_rows])
    first_row = _find_first_data_row(rows, kinds, number_rows, text_columns)
    data_rows = [index for index in number_rows if index >= first_row]
    has_text_header = any(_is_text_header(row, len(rows[number_rows[-1]])) for row in rows[:first_row])
    if len(data_rows) > 1 and not has_text_header and _is_numeric_header(rows, data_rows, text_columns, has_header):
        first_row = data_rows.pop(0) + 1
    if not data_rows:
        raise NoTableError("No row of numbers follows the header")
    _check_row_widths(kinds, first_row, data_rows)
    data_kinds = [kinds[index] for index in data_rows]
    width = max(map(len, data_kinds))
    used_columns = {column for row in data_kinds for column, kind in enumerate(row) if kind is not CellKind.EMPTY}
    empty_columns = set(range(width)) - used_columns
    return Layout(first_row, width, tuple(sorted(_find_text_columns(data_kinds))), tuple(sorted(empty_columns)))


def _find_text_columns(kinds: Sequence[RowKinds]) -> set[int]:
    """Return the columns with text and no number, or with more text than numbers in the later half of the rows.

    The earlier half may be a preamble with numbers in it.
    """
    all_counts = Counter(pair for row in kinds for pair in enumerate(row))
    later_counts = Counter(pair for row in kinds[(len(kinds) - 1) // 2 :] for pair in enumerate(row))
    columns = {column for column, kind in all_counts if kind is CellKind.TEXT}
    return {
        column
        for column in columns
        if later_counts[column, CellKind.TEXT] > later_counts[column, CellKind.NUMBER]
        or not (all_counts[column, CellKind.NUMBER] or later_counts[column, CellKind.MISSING])
    }


def _find_first_data_row(
    rows: Sequence[Row], kinds: Sequence[RowKinds], number_rows: Sequence[int], text_columns: set[int]
) -> int:
    """Return the first row after all titles, headers and units. None of those follows a complete row of numbers."""
    later_rows = number_rows[len(number_rows) // 2 :]
    width = mode(len(kinds[index]) for index in later_rows)
    value_count = mode(_count_values(kinds[index], text_columns) for index in later_rows)
    start = 0
    follows_header = False
    for index, row in enumerate(rows[: number_rows[-1] + 1]):
        numeric_indices = (column for column in range(len(kinds[index])) if column not in text_columns)
        cells = [row[column] for column in numeric_indices if kinds[index][column] is not CellKind.EMPTY]
        cell_kinds = set(map(classify_cell, cells))
        is_complete = len(row) == width and len(cells) >= value_count
        if is_complete and CellKind.NUMBER in cell_kinds and CellKind.TEXT not in cell_kinds:
            break
        if CellKind.TEXT in cell_kinds:
            is_preamble = _is_preamble_text(cells, len(row) == width, follows_header)
            follows_header |= is_complete and cell_kinds == {CellKind.TEXT}
        else:  # a title may lie above a column of labels, or reach into one
            is_preamble = CellKind.TEXT in kinds[index] and (len(row) > width or not (cells or follows_header))
        if is_preamble or (kinds[index] and _is_unit_or_rule_row(row)):
            start = index + 1
    return next((index for index in range(start, len(rows)) if _count_values(kinds[index], set())), len(rows))


def _is_preamble_text(cells: Row, is_full_width: bool, follows_header: bool) -> bool:
    """Tell a title or a header, such as `x, 0.1, 0.2`, from a data row with invalid cells.

    `cells` are those of the numeric columns that are not empty, and some of them are text.
    """
    kinds = [classify_cell(cell) for cell in cells]
    texts = [str(cell) for cell, kind in zip(cells, kinds, strict=True) if kind is CellKind.TEXT]
    if CellKind.NUMBER not in kinds:
        return not all(text.lstrip().startswith("#") for text in texts)  # spreadsheet errors are data
    if not is_full_width:
        return True
    return not follows_header and kinds[0] is CellKind.TEXT and any(map(_WORD.match, texts))


def _count_values(row_kinds: RowKinds, ignored_columns: set[int]) -> int:
    return sum(kind is not CellKind.EMPTY for column, kind in enumerate(row_kinds) if column not in ignored_columns)


def _is_unit_or_rule_row(row: Row) -> bool:
    """Return whether a row has dashes alone, or units among which "1" marks a dimensionless column."""
    cells = set(map(format_cell, row)) - {""}
    units = cells - DASHES - {"1"}
    if not units:
        return bool(cells) and "1" not in cells
    return "1" in cells and all(map(UNIT.fullmatch, units))


def _is_text_header(row: Row, width: int) -> bool:
    kinds = [classify_cell(cell) for cell in row]
    return len(row) == width and CellKind.TEXT in kinds and CellKind.EMPTY not in kinds[1:]


def _is_numeric_header(
    rows: Sequence[Row], data_rows: Sequence[int], text_columns: set[int], has_header: bool | None
) -> bool:
    """Return whether the first row of numbers labels the columns. Refuse one that has the form of a header."""
    if has_header is not None:
        return has_header
    first, *others = (
        [format_cell(cell) for column, cell in enumerate(rows[index]) if column not in text_columns]
        for index in data_rows
    )
    has_empty_corner = not first[0] and all(first[1:]) and all(row[0] for row in others)
    if has_empty_corner and _is_range(first[1:]) and others[0][0].isdecimal():
        return True  # what pandas writes for a frame without labels
    fraction_mask = ["." in cell or "," in cell for row in others for cell in row if cell]
    has_only_fractions = len(others) > 1 and all(fraction_mask)
    is_range = len(first) > 1 and _is_range(first) and (has_only_fractions or (len(first) > 2 and any(fraction_mask)))
    has_integer_labels = bool(text_columns) and has_only_fractions and all(map(str.isdecimal, first))
    is_count = sum(map(bool, first)) == 1 and min(sum(map(bool, row)) for row in others) > 2
    if has_empty_corner or is_range or has_integer_labels or is_count or len(first) < min(map(len, others)):
        raise ExtremalError(
            f"Row {data_rows[0] + 1} ({' '.join(first)[:60].strip()}) is ambiguous: it may be a header or data. "
            "Pass the option header, as True or False"
        )
    return False


def _is_range(cells: Sequence[str]) -> bool:
    return list(cells) == [str(index) for index in range(len(cells))]


def _check_row_widths(kinds: Sequence[RowKinds], first_row: int, data_rows: Sequence[int]) -> None:
    """A row with a cell too many has shifted its values, unless a header has that many too."""
    width = max([*multimode(len(kinds[index]) for index in data_rows), *map(len, kinds[:first_row])])
    for index in data_rows:
        if _count_values(kinds[index][width:], set()):
            raise ExtremalError(f"Row {index + 1} has {len(kinds[index])} cells, but most rows have {width}")
