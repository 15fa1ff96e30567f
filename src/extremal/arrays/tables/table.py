"""The numeric columns of a table, from the frame of its data rows."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from extremal.arrays.tables.cells import infer_decimal_mark, parse_number
from extremal.arrays.tables.headers import Headers, align_labels
from extremal.arrays.tables.layout import Layout, Row
from extremal.arrays.tables.options import ColumnSelector
from extremal.arrays.tree import format_names
from extremal.errors import ExtremalError

_SUMMARY_LABEL = re.compile(r"\s*((grand |sub)?totals?|sum|mean|average|avg|median|std|stdev|min|max)\W*$", re.I)
_SUMMARY_ROW_COUNT = 6
"""How many rows at the end of a table are searched for such a label."""
_NUMERIC_PREFIX = re.compile(r"\s*[<>~$€£(]*\s*[-+]?[.,]?\d")
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DATE_OR_TIME = re.compile(rf"\s*(\d+([-./])\d+\2\d+|\d+:\d\d|\d{{4}}-(\d\d|Q\d)\s*$|\d+\.?[ -]({_MONTHS}))", re.I)
_INSPECTED_LABEL_COUNT = 100


class Table:
    """The numeric block leaves out columns of text, and an index or an empty column that has no label.

    Args:
        frame: The data rows, with integer column labels.
        layout: Which of its columns are numeric.
        preamble: Each way of splitting each row above the data into cells.
        decimal: The decimal mark, if it is known.
        row_mask: The rows to keep, of a frame of numbers alone. Applying it while copying saves a second copy.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        layout: Layout,
        preamble: Iterable[Row],
        decimal: str | None,
        row_mask: np.ndarray | None = None,
    ) -> None:
        self._row_mask = slice(None) if row_mask is None else row_mask
        self.row_count = len(frame) if row_mask is None else int(row_mask.sum())
        self._float_frame = frame if all(dtype == np.float64 for dtype in frame.dtypes) else None
        self._values: dict[int, np.ndarray] = {}
        self._invalid_cells: dict[int, dict[int, object]] = {}
        for column in layout.numeric_columns:
            self._values[column], self._invalid_cells[column] = _parse_column(frame[column], decimal)
        self._text_columns = {column: frame[column] for column in layout.text_columns}
        required_columns = layout.filled_columns
        self.headers = Headers(
            [labels for row in preamble if (labels := align_labels(row, layout.width, required_columns))]
        )
        self.block_columns = [column for column in self._values if not self._is_index_or_spacer(column, layout)]

    def get_label(self, column: int) -> str:
        return self.headers.get_label(column) or str(column)

    def find_column(self, key: str | int) -> int | None:
        """Return the position of a column from its label, or else from its index in the numeric block."""
        if isinstance(key, str):
            column = self.headers.find_column(key.strip()) if key.strip() else None
            if column is not None or not re.fullmatch(r"-?\d+", key):
                return column
        count = len(self.block_columns)
        return self.block_columns[int(key)] if -count <= int(key) < count else None

    def read(self, selector: ColumnSelector) -> np.ndarray:
        """Return `(rows, columns)`. Call it once: it reuses or releases the memory of the columns."""
        columns = self._select_columns(selector)
        self._check_summary_rows()
        for column in columns:
            self._check_numeric(column)
        if self._float_frame is not None and columns == list(self._float_frame.columns):
            return self._compact_in_place(self._float_frame.to_numpy())
        sources = [self._values[column] for column in reversed(columns)]
        self._values.clear()
        result = np.empty((self.row_count, len(columns)), order="F")
        for position in range(len(columns)):
            result[:, position] = sources.pop()[self._row_mask]
        return result

    def _compact_in_place(self, block: np.ndarray) -> np.ndarray:
        """Return the data rows in the memory that pandas has filled, which nothing else reads afterwards."""
        block.flags.writeable = True
        if self.row_count < len(block):
            for column in block.T:
                column[: self.row_count] = column[self._row_mask]
        return block[: self.row_count]

    def _select_columns(self, selector: ColumnSelector) -> list[int]:
        if selector is None or isinstance(selector, slice):
            self._check_text_columns()
            if not (columns := self.block_columns[selector or slice(None)]):
                raise ExtremalError(f"name={selector} selects none of the {len(self.block_columns)} numeric columns")
            return columns
        columns = []
        for key in [selector] if isinstance(selector, str | int) else selector:
            if (column := self.find_column(key)) is None:
                labels = format_names([self.get_label(column) for column in self.block_columns])
                raise ExtremalError(f"The table has no column {key!r}. Its numeric columns are {labels}")
            columns.append(column)
        return columns

    def _is_index_or_spacer(self, column: int, layout: Layout) -> bool:
        if self.headers.get_label(column) or self._invalid_cells[column]:
            return False
        if column not in (0, *layout.empty_columns):
            return False
        values = self._values[column][self._row_mask]
        if column in layout.empty_columns:
            return bool(np.isnan(values).all())
        return bool(self.headers.rows) and bool((values == values.round()).all())

    def _check_numeric(self, column: int) -> None:
        if column in self._text_columns:
            example = next(filter(None, self._text_columns[column].dropna()))
            raise ExtremalError(f"The column {self.get_label(column)} holds text, such as {str(example)[:40]!r}")
        for row, cell in self._invalid_cells[column].items():
            self._raise_cell_error(row, column, cell)

    def _check_summary_rows(self) -> None:
        """Refuse a row of totals, also when the column that holds its label is not among those to be read."""
        for column, cells in self._invalid_cells.items():
            has_label_in_last_row = column == min(self._invalid_cells) and cells.keys() == {self.row_count - 1}
            for row, cell in cells.items():
                if has_label_in_last_row or _SUMMARY_LABEL.match(str(cell)):
                    self._raise_cell_error(row, column, cell)
        for column, labels in self._text_columns.items():
            for label in labels.iloc[-_SUMMARY_ROW_COUNT:]:
                if _SUMMARY_LABEL.match(str(label)):
                    raise ExtremalError(
                        f"The row {label!r} in the column {self.get_label(column)} may be a summary rather than data. "
                        "Remove or rename it"
                    )

    def _check_text_columns(self) -> None:
        """Refuse to leave out a column that may hold quantities, such as `5 m/s`, rather than labels or dates."""
        for column, labels in self._text_columns.items():
            for label in map(str, labels.iloc[:_INSPECTED_LABEL_COUNT]):
                if _NUMERIC_PREFIX.match(label) and not _DATE_OR_TIME.match(label):
                    raise ExtremalError(
                        f"The column {self.get_label(column)} holds {label.strip()[:40]!r}, but is not made of plain "
                        "numbers. Store plain numbers, or select the other columns by name"
                    )

    def _raise_cell_error(self, row: int, column: int, cell: object) -> None:
        raise ExtremalError(
            f"Data row {row + 1} holds {str(cell).strip()[:40]!r} in the column {self.get_label(column)}, which is "
            "not a number in the format of the rest. Correct or remove it"
        )


def _parse_column(cells: pd.Series, decimal: str | None) -> tuple[np.ndarray, dict[int, object]]:
    """Return the values, with NaN for each cell that is not a number, and those cells by row."""
    if cells.dtype.kind in "biuf":
        return cells.to_numpy(float), {}
    objects = cells.to_numpy(object, copy=True)
    unparsed_rows = [row for row, cell in enumerate(objects) if type(cell) is not float]
    decimal = decimal or infer_decimal_mark(objects[unparsed_rows], ".") or "."
    invalid_cells = {}
    for row in unparsed_rows:
        value = parse_number(objects[row], decimal)
        if value is None:
            invalid_cells[row] = objects[row]
        objects[row] = np.nan if value is None else value
    return objects.astype(float), invalid_cells
