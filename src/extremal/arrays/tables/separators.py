"""The separator of a table in text, and the splitting of its lines."""

import csv
import re
from collections.abc import Iterator, Sequence

from extremal.arrays.tables.cells import COMMENT_MARK, CellKind, classify_cell
from extremal.arrays.tables.layout import is_comment
from extremal.errors import ExtremalError

WHITESPACE = " "
_SINGLE_COLUMN = "\t"
_SAMPLE_LINE_COUNT = 20
_NUMERIC_LINE = re.compile(r"""(^|[\s,;|"])[-+\N{MINUS SIGN}]?[.,]?\d""")
_ADJACENT_NUMBERS = re.compile(r"[-+\d.,eE]*\d\s+[-+.,]?\d[-+\d.,eE\s]*")
_QUOTED = re.compile(r'"[^"]*"')
_LABEL_WITH_UNIT = re.compile(r"[^\s(\[]+(?:\s*(?:\(.*?\)|\[.*?\]))?")


def has_number(line: str) -> bool:
    return bool(_NUMERIC_LINE.search(line)) and not is_comment([line])


def split_line(line: str, separator: str) -> list[str]:
    if separator == WHITESPACE:
        content = line if is_comment([line]) else re.split(r"[ \t]#[ \t]", line)[0]
        line = re.sub(r"[ \t]+", " ", content).strip(" ")
    if '"' not in line:
        return line.split(separator)
    if separator not in line:
        return [line.strip().strip('"')]
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def split_header_line(line: str, separator: str) -> Iterator[list[str]]:
    """Yield each plausible split of a line into labels. A comment may use spaces, whatever separates the data."""
    is_commented = is_comment([line]) and not (separator != WHITESPACE and line.startswith("#" + separator))
    text = re.sub(rf"^\s*{COMMENT_MARK}+\s*", "", line) if is_commented else line
    if separator != WHITESPACE:
        yield split_line(text, separator)
        if not is_commented or separator in text:
            return
    splits = [_LABEL_WITH_UNIT.findall(text), re.split(r"\s{2,}|\t", text.strip()), split_line(text, WHITESPACE)]
    yield from {len(labels): labels for labels in splits}.values()


def detect_separator(lines: Sequence[str], decimal: str | None) -> str:
    """Infer the separator from the later lines with numbers, and from the header where those allow several."""
    number_indices = [index for index, line in enumerate(lines) if has_number(line)]
    sample_indices = number_indices[len(number_indices) // 2 :][:_SAMPLE_LINE_COUNT]
    if not sample_indices:
        return _SINGLE_COLUMN
    sample = [lines[index] for index in sample_indices]
    text_indices = [index for index, line in enumerate(lines[: sample_indices[0]]) if _is_text_line(line)]
    text_lines = [lines[index] for index in text_indices]
    # These are never part of a number, whereas a comma or a space may be.
    for separator in ("\t", ";", "|"):
        if _yields_numbers(sample, separator):
            is_alignment = separator == "\t" and _has_alignment_tabs(sample, text_lines)
            return WHITESPACE if is_alignment else separator
    candidates = [separator for separator in (",", WHITESPACE) if _yields_numbers(sample, separator)]
    if decimal == "," and not any('"' in line for line in sample) and "," in candidates:
        candidates.remove(",")
    if len(candidates) == 2:
        candidates = _choose_comma_or_whitespace(sample, text_lines, decimal)
    if not candidates:
        return _SINGLE_COLUMN
    data_lines = [lines[index] for index in number_indices if index > max(text_indices, default=-1)]
    _check_marks_are_separators(data_lines, text_lines, candidates[0], decimal)
    return candidates[0]


def _is_text_line(line: str) -> bool:
    kinds = set(map(classify_cell, re.split(r'[\s,;|"]+', line)))
    return is_comment([line]) or (CellKind.TEXT in kinds and CellKind.NUMBER not in kinds)


def _yields_numbers(lines: Sequence[str], separator: str) -> bool:
    """Return whether most lines have several cells, with a number among them."""
    rows = [split_line(line, separator) for line in lines]
    return 2 * sum(len(row) > 1 and CellKind.NUMBER in map(classify_cell, row) for row in rows) >= len(rows)


def _has_header(text_lines: Sequence[str], sample: Sequence[str], separator: str) -> bool:
    """Return whether one of the last two lines of text, a header and its units, has as many cells as the data."""
    width = max(len(split_line(line, separator)) for line in sample)
    return any(len(labels) == width for line in text_lines[-2:] for labels in split_header_line(line, separator))


def _has_alignment_tabs(sample: Sequence[str], text_lines: Sequence[str]) -> bool:
    """Return whether the lines have equally many numbers, between tabs that do not mark their columns."""
    rows = [split_line(line, WHITESPACE) for line in sample]
    if len(set(map(len, rows))) > 1 or CellKind.TEXT in (classify_cell(cell) for row in rows for cell in row):
        return False
    has_text_cell = any(classify_cell(cell) is CellKind.TEXT for line in sample for cell in line.split("\t"))
    is_irregular = len({line.count("\t") for line in sample}) > 1
    if has_text_cell or not text_lines:
        return has_text_cell or is_irregular
    return _has_header(text_lines, sample, WHITESPACE) and not _has_header(text_lines, sample, "\t")


def _choose_comma_or_whitespace(sample: Sequence[str], text_lines: Sequence[str], decimal: str | None) -> list[str]:
    unquoted_lines = [_QUOTED.sub("", line) for line in sample]
    if any(_ADJACENT_NUMBERS.fullmatch(cell.strip()) for line in unquoted_lines for cell in line.split(",")):
        return [WHITESPACE]
    tokens_with_commas = [token for line in unquoted_lines for token in line.split() if "," in token]
    if decimal == "." or any(classify_cell(token) is CellKind.TEXT for token in tokens_with_commas):
        return [","]
    # "Sample 1,25" is a label and an integer, or a label and a decimal number.
    matches = [separator for separator in (",", WHITESPACE) if _has_header(text_lines, sample, separator)]
    if len(matches) != 1:
        _raise_ambiguous_comma(sample)
    return matches


def _check_marks_are_separators(
    sample: Sequence[str], text_lines: Sequence[str], separator: str, decimal: str | None
) -> None:
    """Refuse a comma or a space that may lie within numbers, unless a header has a label for each cell."""
    if _has_header(text_lines[-2:], sample, separator) and len(split_line(text_lines[-1], separator)) > 1:
        return
    label_count = len(split_line(text_lines[-1], separator)) if text_lines else 0
    sample = [line for line in sample if separator in line]
    rows = [split_line(line, separator) for line in sample]
    if separator == "," and decimal is None:
        has_integer_pairs = all(re.fullmatch(r"(\s*[-+]?\d+(,\d+([eE][-+]?\d+)?)?,?)+\s*", line) for line in sample)
        if has_integer_pairs and max(map(len, rows)) in (2, 2 * label_count):
            _raise_ambiguous_comma(sample)
    if label_count == 1 and sample and all(classify_cell(line) is CellKind.NUMBER for line in sample):
        raise ExtremalError(
            f"The row {sample[0].strip()[:60]!r} is ambiguous: it may be several numbers, or one with a thousands "
            f"separator. Pass the option separator, as {separator!r}, or as ';' for a single column"
        )


def _raise_ambiguous_comma(sample: Sequence[str]) -> None:
    example = next(line for line in sample if "," in line).strip()[:60]
    raise ExtremalError(
        f"The row {example!r} is ambiguous: a comma may separate its cells, or be a decimal comma. Add a header with "
        "a label for each column, or pass the option decimal, as '.' or ','"
    )
