"""What one cell of a table holds, and how the numbers of a table are written."""

import math
import re
from collections.abc import Iterable
from enum import Enum, auto
from functools import lru_cache

from extremal.errors import ExtremalError

MISSING_MARKERS = frozenset({"nan", "-nan", "+nan", "na", "n/a", "#n/a", "<na>", "null", "none", "missing", "?", "."})
DASHES = frozenset({"-", "--", "---", "\N{EN DASH}", "\N{EM DASH}"})
"""They mark a missing value among numbers, and a dimensionless unit or a rule elsewhere."""
COMMENT_MARK = r"(?:#(?![A-Z/0]+[!?]|N/A)|%|!|//)"
"""A pattern for the start of a comment. Spreadsheet errors such as #DIV/0! do not match."""
_CONSTANTS = {"true": 1.0, "false": 0.0}
_CONSTANTS |= {sign + word: float(sign + "inf") for sign in ("", "+", "-") for word in ("inf", "infinity")}
_GROUP_SEPARATORS = {".": ",'\N{RIGHT SINGLE QUOTATION MARK} ", ",": ".'\N{RIGHT SINGLE QUOTATION MARK} "}
_NORMALIZATION = str.maketrans({"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " ", "\N{NARROW NO-BREAK SPACE}": " "})
_NUMBER_PATTERNS = {
    mark: re.compile(
        rf"[-+]?(?:[1-9]\d{{0,2}}(?:[{separators}]\d{{3}})+(?:[{mark}]\d*)?"
        rf"|(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[ed][-+]?\d+)?"
        rf"|\d*[{mark}]\d+[-+]\d{{3}})",  # Fortran omits the letter of a three-digit exponent
        re.ASCII,
    )
    for mark, separators in _GROUP_SEPARATORS.items()
}
_BARE_EXPONENT = re.compile(r"(?<=\d)(?=[-+])")
_TO_PYTHON_SYNTAX = {
    mark: str.maketrans({mark: ".", "d": "e"} | dict.fromkeys(separators))
    for mark, separators in _GROUP_SEPARATORS.items()
}


class CellKind(Enum):
    EMPTY = auto()
    MISSING = auto()
    NUMBER = auto()
    TEXT = auto()


def classify_cell(cell: object) -> CellKind:
    """A number may be written with either decimal mark."""
    if not isinstance(cell, str):
        return CellKind.NUMBER if isinstance(cell, int | float) else CellKind.TEXT
    text = normalize_text(cell)
    if not text:
        return CellKind.EMPTY
    if text in MISSING_MARKERS or text in DASHES:
        return CellKind.MISSING
    return CellKind.NUMBER if text in _CONSTANTS or _get_valid_decimal_marks(text) else CellKind.TEXT


def parse_number(cell: object, decimal: str) -> float | None:
    """Return the value of a cell, NaN if it is empty or marked as missing, and None if it is text."""
    if not isinstance(cell, str):
        return float(cell) if isinstance(cell, int | float) else None
    text = normalize_text(cell)
    if _has_exponent(text):
        text = text.replace(",", decimal).replace(".", decimal)
    if _NUMBER_PATTERNS[decimal].fullmatch(text):
        return float(_BARE_EXPONENT.sub("e", text.translate(_TO_PYTHON_SYNTAX[decimal])))
    if not text or text in MISSING_MARKERS or text in DASHES:
        return math.nan
    return _CONSTANTS.get(text)


def infer_decimal_mark(cells: Iterable[object], conventional_mark: str) -> str | None:
    """Return the decimal mark of the numbers among `cells`, or None if they have no mark at all.

    A number such as 1,234 is valid with either mark. If all are of that kind, they must use `conventional_mark`.
    """
    texts = [normalize_text(cell) for cell in cells if isinstance(cell, str) and ("." in cell or "," in cell)]
    plain_texts = [text for text in texts if not _has_exponent(text)]
    # A spreadsheet may convert the mark of plain numbers alone, so those in scientific notation need not agree.
    has_plain_evidence = any(len(_get_valid_decimal_marks(text)) == 1 for text in plain_texts)
    examples: dict[tuple[str, ...], str] = {}
    for text in plain_texts if has_plain_evidence else texts:
        marks = _get_valid_decimal_marks(text)
        if len(marks) == 1 or (marks and conventional_mark not in text):
            examples.setdefault(marks, text)
        elif marks:
            examples.setdefault((), text)
    if (".",) in examples and (",",) in examples:
        raise ExtremalError(
            f"The table mixes decimal marks, as in {examples['.',]!r} and {examples[',',]!r}. Use one of them"
        )
    for mark in ".,":
        if (mark,) in examples:
            return mark
    if (".", ",") in examples:
        raise ExtremalError(
            f"The number {examples['.', ',']!r} is ambiguous: its mark may be a decimal mark or a thousands separator. "
            "Pass the option decimal, as '.' or ','"
        )
    return conventional_mark if examples else None


def format_cell(cell: object) -> str:
    """Return the text of a cell. A spreadsheet stores an integer as a float."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()


def normalize_text(text: str) -> str:
    return (text if text.isascii() else text.translate(_NORMALIZATION)).strip().lower()


def _has_exponent(text: str) -> bool:
    """Such a number has no thousands separator, so its mark is decimal, whichever it is."""
    return "e" in text and bool(_get_valid_decimal_marks(text))


@lru_cache(maxsize=4096)
def _get_valid_decimal_marks(text: str) -> tuple[str, ...]:
    return tuple(mark for mark, pattern in _NUMBER_PATTERNS.items() if pattern.fullmatch(text))
