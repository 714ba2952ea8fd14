"""Finds the rows of data in a plain list, between its titles and headings and its totals and remarks."""

import re

from chital_cli import InputError

from chital_workbook.document import Document
from chital_workbook.layout import is_total_label
from chital_workbook.references import TOKEN, Area, area_of, translate
from chital_workbook.values import Stored, stored_value
from chital_workbook.worksheet import Worksheet, is_filled

# Totals and remarks are looked for in this many rows at the foot of a sheet, and headings in this many at a list's top.
FOOT_ROWS, HEAD_ROWS = 20, 10
LONG_TOTAL_LABEL = re.compile(r"(?i)totals? .+|.+ totals?:?|.*[合总小總]\s*[计計]\s*([(（].*[)）])?[:：]?")
# A label with its value or a place to sign, such as 制表：张三.
LABELLED_TEXT = re.compile(r"[^\d:：]{1,20}(：|:(?!\S))")


def find_list(document: Document, sheet: Worksheet, last: int | None) -> Area:
    """The rows of data that end at `last`, or else above the totals and remarks at the foot of the sheet."""
    rows = FilledRows(document, sheet)
    last = rows.last_of_data() if last is None else last
    if not last or not sheet.filled_columns(last):
        raise InputError(f"{sheet.name} has no row of data to append to there; use `write`")
    top = last
    while top - 1 in sheet.rows and any(map(is_filled, sheet.rows[top - 1])):
        top -= 1
    top = next((row for row in range(top, last + 1) if not rows.is_remark(row)), top)
    # Any further rows of headings are text, so the data begins with the first number.
    head = range(min(top + 1, last), min(top + HEAD_ROWS, last + 1))
    first = next((row for row in head if any(isinstance(value, float) for value in rows.values(row))), head[0])
    columns = [column for row in (max(top, first - 1), first, last) for column in sheet.filled_columns(row)]
    return Area(first, min(columns), last, max(columns))


class FilledRows:
    """Tells what each row of a sheet is for."""

    def __init__(self, document: Document, sheet: Worksheet) -> None:
        self.document, self.sheet = document, sheet
        self.numbers = [row for row in sheet.row_numbers if any(map(is_filled, sheet.rows[row]))]
        self.is_wide = any(len(self.values(row)) > 1 for row in self.numbers[-FOOT_ROWS:])

    def values(self, row: int) -> list[Stored]:
        return [stored_value(self.document, self.sheet.find(row, column)) for column in self.sheet.filled_columns(row)]

    def last_of_data(self) -> int | None:
        """The foot of a list starts at the first total that no data follows. It may go on with a tax or a balance."""
        foot = self.numbers[-FOOT_ROWS:]
        for total in filter(self.is_total, foot):
            last = self.last_entry([row for row in self.numbers if row < total])
            later = [row for row in foot if row > total and self.is_entry(row)]
            has_another_list = any(self.is_all_text(row) and row + 1 in later for row in later)
            if last and not has_another_list and not any(self.resembles(row, last) for row in later):
                return last
        return self.last_entry(self.numbers)

    def last_entry(self, rows: list[int]) -> int | None:
        return next(filter(self.is_entry, reversed(rows)), None)

    def is_entry(self, row: int) -> bool:
        return not self.is_total(row) and not self.is_remark(row)

    def is_all_text(self, row: int) -> bool:
        return all(isinstance(value, str) for value in self.values(row))

    def is_remark(self, row: int) -> bool:
        """Whether the row is a title, a note or a line of signatures."""
        texts = list(map(str, self.values(row)))
        return self.is_wide and self.is_all_text(row) and (len(texts) == 1 or all(map(LABELLED_TEXT.match, texts)))

    def is_total(self, row: int) -> bool:
        labels = [value.strip() for value in self.values(row)[:2] if isinstance(value, str)]
        if any(map(is_total_label, labels)):
            return True
        columns = self.sheet.filled_columns(row)
        if any(self.sums_up_column(row, column) for column in columns):
            return True
        # An entry may have such a name too, as Total Care Ltd does, but it has other texts or is not at the foot.
        texts = [value for value in self.values(row) if isinstance(value, str)]
        is_at_foot = all(self.is_remark(other) for other in self.numbers[-FOOT_ROWS:] if other > row)
        return len(texts) == 1 and is_at_foot and bool(LONG_TOTAL_LABEL.fullmatch(texts[0].strip()))

    def sums_up_column(self, row: int, column: int) -> bool:
        """Whether the cell's formula covers a column above it. A formula that was filled down does not count."""
        formula = self.sheet.formula_at(row, column)
        if not formula or formula == translate(self.sheet.formula_at(row - 1, column) or "", 1, 0):
            return False
        areas = (area_of(token) for token in TOKEN.finditer(formula) if not token["sheet"])
        above = (area for area in areas if area and area.left == area.right and area.top < area.bottom < row)
        return any(area.left == column or area.bottom == row - 1 for area in above)

    def resembles(self, row: int, model: int) -> bool:
        """Whether the row has most of the model's typed values, in the same columns and of the same types."""
        wanted = self.typed_cells(model)
        return 2 * len(wanted & self.typed_cells(row)) > len(wanted) or not wanted

    def typed_cells(self, row: int) -> set[tuple[int, type]]:
        cells = zip(self.sheet.filled_columns(row), self.values(row), strict=True)
        return {(column, type(value)) for column, value in cells if not self.sheet.formula_at(row, column)}
