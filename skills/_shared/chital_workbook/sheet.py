"""One sheet of a `Workbook`. Addresses are written as in Excel: `B2`, `B2:D9`, `B:D` or `2:9`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from typing import Any

import pandas as pd
from chital_cli import InputError

from chital_workbook import formatting
from chital_workbook.appending import append_rows
from chital_workbook.charts import Chart, add_chart, find_range, series_in
from chital_workbook.document import Document
from chital_workbook.formulas import Formula
from chital_workbook.layout import flatten
from chital_workbook.references import Area, Position, find_area, parse_area
from chital_workbook.sheet_list import rename_sheet
from chital_workbook.shift import Shift
from chital_workbook.shifting import shift_sheet
from chital_workbook.styles import Format
from chital_workbook.values import Content, content_of, python_value
from chital_workbook.worksheet import FORMULA, Worksheet
from chital_workbook.writing import Contents, filled, formula_in, with_stored_formulas, write_cells

MAX_CELLS = 3_000_000

Lines = int | str | Iterable[int | str]


class Sheet:
    def __init__(self, document: Document, worksheet: Worksheet, calculate: Callable[[], None]) -> None:
        self.document, self.worksheet, self.calculate = document, worksheet, calculate

    @property
    def name(self) -> str:
        return self.worksheet.name

    def rename(self, name: str) -> None:
        rename_sheet(self.document, self.worksheet, name)

    def get(self, cells: str) -> Any:
        """A cell's value, or a range's as a list of rows. A formula gives its result, calculated if need be."""
        sheet, area = self.worksheet, self.area(cells)
        found = ((place, sheet.find(*place)) for place in area.positions())
        if any(place in sheet.arrays or (cell is not None and cell.find(FORMULA) is not None) for place, cell in found):
            self.calculate()
        rows = [[python_value(self.document, sheet.find(row, column)) for column in area.columns] for row in area.rows]
        return rows if ":" in cells else rows[0][0]

    def get_formula(self, cell: str) -> str | None:
        text = self.worksheet.formula_at(*corner(cell))
        return f"={text}" if text else None

    def set(self, cells: str, value: Any) -> None:
        """Puts a value in each of the cells, and keeps their formats. Text stays text, and None clears."""
        if isinstance(value, str) and value.startswith("="):
            self.document.notify(
                f"{self.worksheet.label(cells)} holds {value[:40]} as text. For a formula, use set_formula."
            )
        self.put(dict.fromkeys(self.area(cells).positions(), content_of(value)))

    def set_formula(self, cells: str, formula: str, array: bool = False) -> None:
        """The formula is written for the first cell, and filled down and across the others."""
        area = self.area(cells)
        origin = area.top, area.left
        first = with_stored_formulas(self.document, self.worksheet, {origin: Formula(formula, array)})[origin]
        assert isinstance(first, Formula)
        write_cells(self.document, self.worksheet, filled(first, origin, area))

    def fill(self, cells: str) -> None:
        """Copies the formula and the format of the range's first cell to the others."""
        sheet, area = self.worksheet, self.area(cells)
        origin = area.top, area.left
        if not (formula := formula_in(sheet, *origin)):
            raise InputError(f"the first cell of {sheet.label(area)} has no formula that can be filled")
        write_cells(self.document, sheet, filled(formula, origin, area))
        formatting.copy_format(sheet, Area(*origin, *origin), sheet, area)

    def write(self, cell: str, data: Any, header: bool = True) -> None:
        """Writes a data frame or a list of rows from this cell on, over what is there and in its formats."""
        names, rows = rows_of(data)
        top, left = corner(cell)
        lines = [list[Content](names), *rows] if names and header else rows
        self.put(
            {(row, column): value for row, line in enumerate(lines, top) for column, value in enumerate(line, left)}
        )

    def append(self, data: Any, after: int | None = None, extend: bool = True) -> str:
        """Adds rows below the last row of data, or below the row `after`, and returns their address.

        They take that row's formats, and its formulas where they have no value. A data frame or dictionaries go under
        the headings of the same names. Unless `extend` is false, formulas and charts of the whole list take them in.
        """
        names, rows = rows_of(data)
        if not rows:
            raise InputError("there are no rows to append")
        return str(append_rows(self.document, self.worksheet, names, rows, after, extend))

    def insert_rows(self, before: int, count: int = 1) -> None:
        self.insert(True, before, count)

    def insert_columns(self, before: str, count: int = 1) -> None:
        self.insert(False, before, count)

    def delete_rows(self, rows: Lines) -> None:
        """Takes `5`, `"5:7"` or a list of those, all numbered as they are before the call."""
        self.delete(True, rows)

    def delete_columns(self, columns: Lines) -> None:
        """Takes `"C"`, `"C:E"` or a list of those."""
        self.delete(False, columns)

    def format(self, cells: str, **changes: Any) -> None:
        """The keywords are the fields of `Format`. Whatever they do not name stays as it is."""
        names = [field.name for field in fields(Format)]
        if unknown := changes.keys() - names:
            raise InputError(f"there is no format {', '.join(sorted(unknown))}; there are: {', '.join(names)}")
        self.document.require_unprotected(self.worksheet)
        formatting.format_area(self.document, self.worksheet, self.area(cells), Format(**changes))

    def copy_format(self, source: str, cells: str) -> None:
        """The source may be on another sheet, as in `Sales!A1:D1`."""
        self.document.require_unprotected(self.worksheet)
        formatting.copy_format(*find_range(self.document, self.worksheet, source), self.worksheet, self.area(cells))

    def set_width(self, columns: Lines, width: float | None = None) -> None:
        """In Latin characters. Without a width, each column fits what it holds."""
        self.document.require_unprotected(self.worksheet)
        if width is None:
            self.calculate()
        for column in line_numbers(False, columns):
            wanted = formatting.fitted_width(self.document, self.worksheet, column) if width is None else width
            formatting.set_width(self.worksheet, column, wanted)

    def freeze(self, cell: str) -> None:
        """Freezes the rows above the cell and the columns to its left. `A1` unfreezes."""
        row, column = corner(cell)
        formatting.freeze(self.worksheet, row - 1, column - 1)

    def merge(self, cells: str) -> None:
        self.document.require_unprotected(self.worksheet)
        formatting.merge(self.worksheet, self.area(cells))

    @property
    def charts(self) -> list[Chart]:
        return [Chart(self.document, self.worksheet, part) for part in self.document.chart_parts([self.worksheet.part])]

    def add_chart(
        self, kind: str, data: str | list[str], at: str, title: str = "", stacked: bool = False, by_rows: bool = False
    ) -> Chart:
        """`data` is a range, or a list of them, with a header row and with the categories in the first column."""
        self.document.require_unprotected(self.worksheet)
        series = series_in(self.document, self.worksheet, data, by_rows)
        return add_chart(self.document, self.worksheet, kind, series, self.area(at), title, stacked)

    def area(self, cells: str) -> Area:
        area = self.worksheet.clip(parse_area(cells))
        if len(area.rows) * len(area.columns) > MAX_CELLS:
            raise InputError(f"{cells} has more than {MAX_CELLS:,} cells; name only those in use")
        return area

    def put(self, contents: Contents) -> None:
        write_cells(self.document, self.worksheet, with_stored_formulas(self.document, self.worksheet, contents))

    def insert(self, in_rows: bool, before: int | str, count: int) -> None:
        if not isinstance(count, int) or count < 1:
            raise InputError("count must be a whole number, 1 or more")
        shift_sheet(self.document, self.worksheet, Shift(in_rows, line_numbers(in_rows, before)[0], inserted=count))

    def delete(self, in_rows: bool, lines: Lines) -> None:
        if numbers := line_numbers(in_rows, lines):
            shift_sheet(self.document, self.worksheet, Shift(in_rows, numbers[0], deleted=numbers))


def corner(cell: str) -> Position:
    area = parse_area(cell)
    return area.top, area.left


def line_numbers(in_rows: bool, lines: Lines) -> list[int]:
    numbers: set[int] = set()
    for line in lines if isinstance(lines, Iterable) and not isinstance(lines, str) else [lines]:
        text = str(line)
        area = find_area(text if ":" in text else f"{text}:{text}")
        if not area or not (text.replace(":", "").isdigit() if in_rows else text.replace(":", "").isalpha()):
            raise InputError(
                f"{line!r} does not name "
                + ("rows, as 5 or '5:7' does" if in_rows else "columns, as 'C' or 'C:E' does")
            )
        numbers.update(area.rows if in_rows else area.columns)
    return sorted(numbers)


def rows_of(data: Any) -> tuple[list[str] | None, list[list[Content]]]:
    """The column names, if the data has any, and its rows."""
    if isinstance(data, pd.Series):
        data = data.to_frame()
    if not isinstance(data, pd.DataFrame):
        data = list(data) if pd.api.types.is_list_like(data) and not isinstance(data, Mapping) else [data]
        if data and all(isinstance(row, Mapping) for row in data):
            data = pd.DataFrame(data, dtype=object)
    if isinstance(data, pd.DataFrame):
        frame = flatten(data)
        return list(frame.columns), [list(map(content_of, row)) for row in frame.itertuples(index=False, name=None)]
    if not all(pd.api.types.is_list_like(row) and not isinstance(row, Mapping) for row in data):
        raise InputError("give a data frame or a list of rows, as in [['East', 120], ['West', 80]]")
    return None, [list(map(content_of, row)) for row in data]
