"""The data rows of a table in text, parsed by pandas."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from extremal.arrays.tables.cells import COMMENT_MARK, MISSING_MARKERS
from extremal.arrays.tables.layout import Layout
from extremal.arrays.tables.separators import WHITESPACE, split_line
from extremal.errors import ExtremalError

_BLOCK_CHARACTERS = 2**18
_MISSING_WORDS = ["NaN", *(case(marker) for marker in MISSING_MARKERS if "n" in marker for case in (str, str.upper))]
"""The markers that pandas converts. Each has the letter n, so a quick search shows whether a file has any."""
_COMMENT_CHARACTERS = "#%!/"
_COMMENT_LINE = re.compile(rf"\n[ \t]*{COMMENT_MARK}.*")
_INLINE_COMMENT = re.compile(r"[ \t]#[ \t].*")


@dataclass(frozen=True)
class TextFormat:
    encoding: str
    separator: str
    decimal: str
    layout: Layout


def read_data_rows(
    path: Path, text_format: TextFormat, preamble: Sequence[str]
) -> tuple[pd.DataFrame, np.ndarray | None]:
    """Return the frame, and the mask of its rows that are data unless all of them are.

    pandas parses a path on several threads, but a stream on one. So the filtered stream is used only where the file
    turns out to have comments, a footer or other text among its numbers.
    """
    has_open_quote = any(line.count('"') % 2 for line in preamble)  # pandas would skip past the end of that line
    if not has_open_quote and (result := _read_plain_rows(path, text_format)):
        return result
    layout = text_format.layout
    try:
        with _open_data(path, text_format) as stream:
            frame = _parse_rows(_FilteredStream(stream, text_format), text_format)
    except pd.errors.ParserError as error:
        if match := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", str(error)):
            line_number = layout.first_data_row + int(match[2])
            raise ExtremalError(f"Line {line_number} has {match[3]} cells, but earlier rows have {match[1]}") from error
        raise ExtremalError(f"The text is not a valid table: {error}") from error
    if text_format.separator == WHITESPACE and (short_mask := frame[layout.filled_columns[-1]] == "").any():
        raise ExtremalError(
            f"Data row {short_mask.argmax() + 1} has fewer than {layout.width} values, and spaces do not show which "
            "are missing. Write nan for each missing value"
        )
    return frame, None


def _read_plain_rows(path: Path, text_format: TextFormat) -> tuple[pd.DataFrame, np.ndarray | None] | None:
    """Return None if the file needs filtering."""
    layout = text_format.layout
    try:
        frame = _parse_rows(path, text_format, layout.first_data_row)
    except pd.errors.ParserError:
        return None
    if any(frame[column].dtype.kind not in "biuf" for column in layout.numeric_columns):
        return None
    if 0 in layout.text_columns and frame[0].str.match(rf"\s*{COMMENT_MARK}").any():
        return None
    first_column, *other_columns = layout.filled_columns
    nan_rows = np.flatnonzero(np.isnan(frame[first_column].to_numpy(float)))
    for column in (*other_columns, *layout.empty_columns):
        nan_rows = nan_rows[np.isnan(frame[column].to_numpy(float)[nan_rows])]
    if not nan_rows.size or layout.width == 1:
        return frame, None
    # pandas gives NaN for a row of separators, which is not data, and for a row of missing values, which is.
    if layout.text_columns:
        return None
    if not _contains_any(path, text_format, "nN"):
        row_mask = np.ones(len(frame), bool)
        row_mask[nan_rows] = False
        return frame, row_mask
    empty_row_starts = [f"\n{character}" for character in (text_format.separator, '"')]
    has_empty_rows = text_format.separator != WHITESPACE and _contains_any(path, text_format, empty_row_starts)
    return None if has_empty_rows else (frame, None)


def _parse_rows(source: "Path | _FilteredStream", text_format: TextFormat, skipped_line_count: int = 0) -> pd.DataFrame:
    layout, separator, decimal = text_format.layout, text_format.separator, text_format.decimal
    # pandas cannot parse quoted numbers whose decimal mark is the separator, so those stay strings.
    string_columns = layout.text_columns if decimal != separator else range(layout.width)
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        return pd.read_csv(
            source,
            encoding=text_format.encoding if isinstance(source, Path) else None,
            encoding_errors="replace",
            compression=None,
            skiprows=skipped_line_count,
            header=None,
            names=range(layout.width),
            sep=r"\s+" if separator == WHITESPACE else separator,
            decimal=decimal if decimal != separator else ".",
            skipinitialspace=True,
            dtype=dict.fromkeys(string_columns, str) or None,
            keep_default_na=False,
            na_values=_MISSING_WORDS if separator == WHITESPACE else [*_MISSING_WORDS, ""],  # "" marks a short row
        )


@contextmanager
def _open_data(path: Path, text_format: TextFormat) -> Iterator[TextIO]:
    with path.open(encoding=text_format.encoding, errors="replace") as stream:
        for _ in range(text_format.layout.first_data_row):
            stream.readline()
        yield stream


def _read_block(stream: TextIO) -> str:
    return stream.read(_BLOCK_CHARACTERS) + stream.readline()


def _contains_any(path: Path, text_format: TextFormat, fragments: Sequence[str]) -> bool:
    with _open_data(path, text_format) as stream:
        blocks = ("\n" + block for block in iter(lambda: _read_block(stream), ""))
        return any(fragment in block for block in blocks for fragment in fragments)


class _FilteredStream(io.TextIOBase):
    """The data lines of a table. Comments and rows of separators become blank lines, and a footer is dropped."""

    def __init__(self, source: TextIO, text_format: TextFormat) -> None:
        self._source = source
        self._format = text_format
        separator = re.escape(text_format.separator)
        self._empty_row = re.compile(rf'\n(?:"")?{separator}[{separator} \t"]*(?=\n)')
        self._next_block = _read_block(source)

    def read(self, size: int | None = -1) -> str:
        """Return whole lines. pandas accepts a block of any size."""
        block, self._next_block = self._next_block, _read_block(self._source)
        if not block:
            return ""
        is_whitespace = self._format.separator == WHITESPACE
        text = "\n" + block + "\n" * (not block.endswith("\n"))
        if any(character in text for character in _COMMENT_CHARACTERS):
            text = _COMMENT_LINE.sub("\n", text)
            text = _INLINE_COMMENT.sub("", text) if is_whitespace else text
        if not is_whitespace:
            text = self._empty_row.sub("\n", text)
        return text[1:] if self._next_block else self._remove_footer(text[1:])

    def _remove_footer(self, text: str) -> str:
        lines = text.split("\n")
        while (
            lines and lines[-1] != '""' and self._format.layout.is_footer(split_line(lines[-1], self._format.separator))
        ):
            lines.pop()
        return "\n".join(lines) + "\n"
