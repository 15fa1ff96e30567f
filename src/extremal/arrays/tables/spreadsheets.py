"""The tables of a workbook, one for each sheet."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import pandas as pd
import python_calamine

from extremal.arrays.tables.cells import CellKind, classify_cell, infer_decimal_mark
from extremal.arrays.tables.layout import (
    MAX_PREAMBLE_ROWS,
    NoTableError,
    Row,
    detect_layout,
    is_comment,
    is_sample_complete,
)
from extremal.arrays.tables.options import TableOptions
from extremal.arrays.tables.table import Table
from extremal.errors import ExtremalError


def open_workbook(path: Path, options: TableOptions) -> dict[str, Callable[[], Table | None]]:
    """Return a reader for each sheet, which gives None if the sheet has no numbers."""
    try:
        with path.open("rb") as stream:
            workbook = python_calamine.CalamineWorkbook.from_filelike(stream)
    except python_calamine.PasswordError as error:
        raise ExtremalError("The workbook is protected by a password. Save a copy without one") from error
    return {name: cache(partial(_read_sheet, workbook, name, options)) for name in workbook.sheet_names}


def _read_sheet(workbook: python_calamine.CalamineWorkbook, name: str, options: TableOptions) -> Table | None:
    try:
        # An error such as #DIV/0! is kept, and counts as its text.
        rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(preserve_errors=True)
        return _build_table(rows, options)
    except NoTableError:
        return None
    except (ExtremalError, python_calamine.CalamineError) as error:
        raise ExtremalError(f"Sheet {name}: {error}") from error


def _build_table(rows: Sequence[Row], options: TableOptions) -> Table:
    sample = _select_sample(rows)
    layout = detect_layout(sample, options.header)
    data_rows = [row for row in rows[layout.first_data_row :] if not _is_empty(row) and not is_comment(row)]
    while layout.is_footer(_convert_errors(data_rows[-1])):
        data_rows.pop()
    frame = pd.DataFrame(data_rows)
    for column in frame.select_dtypes(exclude="number"):
        frame[column] = pd.Series(_convert_errors(frame[column].tolist()), dtype=object)
    decimal = options.decimal or infer_decimal_mark(layout.select_numeric_cells(sample), ".")
    return Table(frame, layout, sample[: layout.first_data_row], decimal)


def _select_sample(rows: Sequence[Row]) -> list[Row]:
    sample: list[Row] = []
    number_row_count = 0
    for row in rows[:MAX_PREAMBLE_ROWS]:
        sample.append(_convert_errors(row))
        number_row_count += CellKind.NUMBER in map(classify_cell, row)
        if is_sample_complete(number_row_count, len(row)):
            break
    return sample


def _is_empty(row: Row) -> bool:
    return isinstance(row[0], str) and all(classify_cell(cell) is CellKind.EMPTY for cell in row)


def _convert_errors(cells: Row) -> list[object]:
    return [cell.value if isinstance(cell, python_calamine.CellError) else cell for cell in cells]
