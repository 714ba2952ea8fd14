"""Cell addresses, and the references inside formulas.

openpyxl's tokenizer is not used here because it rejects spill references, and does not split a reference into its
sheet, its area and its table column.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from chital_cli import InputError
from openpyxl.utils import column_index_from_string, get_column_letter

MAX_ROWS, MAX_COLUMNS = 1_048_576, 16_384

COLUMN, ROW = r"\$?[A-Za-z]{1,3}", r"\$?[0-9]{1,7}"
AREA = rf"{COLUMN}{ROW}(?::{COLUMN}{ROW})?|{COLUMN}:{COLUMN}|{ROW}:{ROW}"
CORNER = re.compile(r"(\$?(?=[A-Za-z])|)([A-Za-z]*)(\$?)([0-9]*)")
WORD = r"""[^\s"'!:,;(){}\[\]+\-*/^&=<>%#@$]+"""
TOKEN = re.compile(
    rf"""
    "(?P<text>(?:[^"]|"")*)"
    | (?:(?P<sheet>'(?:[^']|'')+' | \#REF | (?!{COLUMN}{ROW}:)(?:\[\d+\])?{WORD}(?::{WORD})? | \[\d+\])!)?
      (?: (?P<area>{AREA})(?![\w.(\[!])
        | \#(?:N/A|[A-Z/0]+[!?])
        | (?P<function>{WORD})(?=\()
        | (?P<table>{WORD})?(?P<columns>\[(?:'.|[^\[\]']|\[(?:'.|[^\[\]'])*\])*\])
        | (?P<name>{WORD}) )
    """,
    re.VERBOSE,
)

Token = re.Match[str]
Position = tuple[int, int]


class Area(NamedTuple):
    """A rectangle of cells. Rows and columns count from 1, and both ends are included."""

    top: int
    left: int
    bottom: int
    right: int

    def __str__(self) -> str:
        first, last = address(self.top, self.left), address(self.bottom, self.right)
        return first if first == last else f"{first}:{last}"

    @property
    def rows(self) -> range:
        return range(self.top, self.bottom + 1)

    @property
    def columns(self) -> range:
        return range(self.left, self.right + 1)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    def positions(self) -> Iterator[Position]:
        return ((row, column) for row in self.rows for column in self.columns)

    def contains(self, row: int, column: int) -> bool:
        return self.top <= row <= self.bottom and self.left <= column <= self.right

    def overlaps(self, other: "Area") -> bool:
        in_rows = self.top <= other.bottom and other.top <= self.bottom
        return in_rows and self.left <= other.right and other.left <= self.right

    def absolute(self, sheet: str) -> str:
        return f"{quote(sheet)}!" + re.sub(r"([A-Z]+)(\d+)", r"$\1$\2", str(self))


def address(row: int, column: int) -> str:
    return f"{get_column_letter(column)}{row}"


def position_of(cell_address: str) -> Position:
    letters = cell_address.rstrip("0123456789")
    return int(cell_address[len(letters) :]), column_index_from_string(letters)


@lru_cache(maxsize=4096)
def find_area(text: str) -> Area | None:
    """Reads `B2`, `$B$2:D9`, `B:D` or `2:9`. Anything else, such as the name `ZZZ1`, gives None."""
    if not re.fullmatch(AREA, text):
        return None
    corners = corners_of(text)
    rows = [int(digits) for _, _, _, digits in corners if digits] or [1, MAX_ROWS]
    columns = [column_index_from_string(letters) for _, letters, _, _ in corners if letters] or [1, MAX_COLUMNS]
    area = Area(min(rows), min(columns), max(rows), max(columns))
    return area if area.top >= 1 and area.bottom <= MAX_ROWS and area.right <= MAX_COLUMNS else None


def parse_area(text: str) -> Area:
    area = find_area(str(text).strip())
    if not area:
        raise InputError(f"{text!r} is not an address such as B2, B2:D9 or B:D")
    return area


def corners_of(text: str) -> list[tuple[str, ...]]:
    """For each end of a reference: the column's `$`, its letters, the row's `$` and its digits."""
    return [corner.groups() for end in text.split(":") if (corner := CORNER.fullmatch(end))]


def respell(text: str, area: Area) -> str:
    """Writes `area` with the dollar signs of `text`. Whole rows and columns stay whole."""
    corners = corners_of(text)
    if len(corners) == 1 and area.shape != (1, 1):
        corners *= 2
    ends = zip(corners, [(area.top, area.left), (area.bottom, area.right)], strict=False)
    return ":".join(
        (f"{column_lock}{get_column_letter(column)}" if letters else "") + (f"{row_lock}{row}" if digits else "")
        for (column_lock, letters, row_lock, digits), (row, column) in ends
    )


def quote(sheet: str) -> str:
    """A name that could be taken for a number or an address needs quotes, as does one with punctuation."""
    is_plain = re.fullmatch(r"[^\W\d]\w*", sheet) and not re.match(r"(?i)[A-Z]{1,3}\d|(R|C|RC|TRUE|FALSE)$", sheet)
    return sheet if is_plain else "'" + sheet.replace("'", "''") + "'"


def sheet_of(token: Token) -> str | None:
    """The name before the `!`, without quotes. It is `First:Last` for a reference through several sheets."""
    name = token["sheet"]
    return name[1:-1].replace("''", "'") if name and name.startswith("'") else name


def area_of(token: Token) -> Area | None:
    return find_area(token["area"]) if token["area"] else None


def is_external(token: Token) -> bool:
    return "[" in (token["sheet"] or "")


def replace_group(token: Token, group: str, text: str) -> str:
    start, end = token.span(group)
    return token.string[token.start() : start] + text + token.string[end : token.end()]


def rewrite(formula: str, change: Callable[[Token], str | None]) -> str:
    """Replaces each token for which `change` returns text."""
    return TOKEN.sub(lambda token: change(token) or token[0], formula)


def translate(formula: str, rows: int, columns: int) -> str:
    """The formula as it reads when it is copied that many rows down and columns to the right."""

    def move(token: Token) -> str | None:
        if not area_of(token):
            return None
        ends = []
        for column_lock, letters, row_lock, digits in corners_of(token["area"]):
            column = column_index_from_string(letters) + (0 if column_lock else columns) if letters else 1
            row = int(digits) + (0 if row_lock else rows) if digits else 1
            if not (1 <= row <= MAX_ROWS and 1 <= column <= MAX_COLUMNS):
                return replace_group(token, "area", "#REF!")
            ends.append(column_lock + (letters and get_column_letter(column)) + row_lock + (digits and str(row)))
        return replace_group(token, "area", ":".join(ends))

    return rewrite(formula, move) if rows or columns else formula


def listing(names: list[str], limit: int = 8) -> str:
    """The first few names and the number of the others, for a message."""
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:limit]) + (f" and {len(distinct) - limit} more" if len(distinct) > limit else "")
