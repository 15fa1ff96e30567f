"""A table in a text file. The first lines give its format, and pandas parses the data."""

import json
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TextIO

from extremal.arrays.tables.cells import infer_decimal_mark
from extremal.arrays.tables.layout import MAX_PREAMBLE_ROWS, Layout, detect_layout, is_sample_complete
from extremal.arrays.tables.options import TableOptions
from extremal.arrays.tables.separators import detect_separator, has_number, split_header_line, split_line
from extremal.arrays.tables.table import Table
from extremal.arrays.tables.text_rows import TextFormat, read_data_rows
from extremal.errors import ExtremalError

MAX_LINE_CHARACTERS = 2**26
_CHARACTERS_PER_CELL = 8
"""An estimate, to limit the sample of a wide table before its separator is known."""


def read_delimited_text(path: Path, options: TableOptions) -> Table:
    with path.open("rb") as raw_stream:
        encoding = json.detect_encoding(raw_stream.read(4))  # by the byte order mark, and otherwise UTF-8
    with path.open(encoding=encoding, errors="replace") as stream:
        lines = _read_sample(stream)
    separator = options.separator or detect_separator(lines, options.decimal)
    rows = [split_line(line, separator) for line in lines]
    layout = detect_layout(rows, options.header)
    conventional_mark = "," if separator == ";" else "."
    decimal = options.decimal or infer_decimal_mark(layout.select_numeric_cells(rows), conventional_mark)
    text_format = TextFormat(encoding, separator, decimal or conventional_mark, layout)
    frame, row_mask = read_data_rows(path, text_format, lines[: layout.first_data_row])
    return Table(frame, layout, _split_preamble(lines, layout, separator), decimal, row_mask)


def _read_sample(stream: TextIO) -> list[str]:
    lines: list[str] = []
    number_line_count = 0
    for line in islice(iter(lambda: stream.readline(MAX_LINE_CHARACTERS), ""), MAX_PREAMBLE_ROWS):
        if "\0" in line:
            raise ExtremalError("The file is not a table, a spreadsheet, or a NumPy, MATLAB, HDF5 or NetCDF file")
        if len(line) == MAX_LINE_CHARACTERS:
            raise ExtremalError(f"Line {len(lines) + 1} exceeds the limit of {MAX_LINE_CHARACTERS:,} characters")
        lines.append(line.rstrip("\n"))
        # Only consecutive lines count, so that the sample reaches past a long preamble with numbers in it.
        if has_number(line):
            number_line_count += 1
        elif line.strip():
            number_line_count = 0
        if is_sample_complete(number_line_count, len(line) // _CHARACTERS_PER_CELL):
            break
    if sum(line.startswith("# name: ") for line in lines) > 1:
        raise ExtremalError("The file holds several variables in Octave's text format. Save it with -v7")
    return lines


def _split_preamble(lines: Sequence[str], layout: Layout, separator: str) -> list[list[str]]:
    """R quotes its header and its row names, and writes no label for the row names."""
    has_row_names = lines[layout.first_data_row].startswith('"')
    rows = []
    for line in lines[: layout.first_data_row]:
        labels = split_line(line, separator)
        if has_row_names and line.startswith('"') and len(labels) == layout.width - 1:
            rows.append(["", *labels])
        else:
            rows.extend(split_header_line(line, separator))
    return rows
