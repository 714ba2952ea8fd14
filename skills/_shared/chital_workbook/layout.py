"""The look of a data frame as a tidy sheet: a coloured header, number formats, widths, a filter and a frozen row."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import Any

import pandas as pd
from chital_cli import InputError
from chital_theme import NAVY, display_width

from chital_workbook import formatting
from chital_workbook.document import Document
from chital_workbook.formulas import Formula, stored_form
from chital_workbook.package import Element, child
from chital_workbook.references import MAX_COLUMNS, MAX_ROWS, Area
from chital_workbook.styles import Format
from chital_workbook.values import content_of, date_format, stored_value
from chital_workbook.worksheet import Worksheet, position
from chital_workbook.writing import Contents, with_stored_formulas, write_cells

HEADER_HEIGHT = 22
TOTAL_LABEL = r"(?i)(?:grand |sub)?totals?:?|[合总小總]\s*[计計][:：]?"


@dataclass
class Column:
    name: str
    values: list[Any]
    number_format: str
    align: str
    width: int

    @property
    def header_indent(self) -> int:
        """The indent keeps a name clear of its filter button."""
        return 2 if self.align == "right" else 1


def is_total_label(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(TOTAL_LABEL, value.strip()))


def flatten(frame: pd.DataFrame) -> pd.DataFrame:
    """The index of a groupby or a pivot is data, and becomes columns. Row numbers are not."""
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    names = [" ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label) for label in frame.columns]
    return frame.set_axis(names, axis=1)


def with_total(frame: pd.DataFrame, label: str, columns: list[str]) -> pd.DataFrame:
    """The frame with a last row that has the label and a live sum of each of these columns, for a sheet of its own."""
    frame = flatten(frame).astype(object)
    if unknown := set(columns) - set(frame.columns[1:]):
        raise InputError(f"cannot add up {', '.join(sorted(unknown))}; choose from: {', '.join(frame.columns[1:])}")
    sums = [
        Formula(f"=SUM({Area(2, number, len(frame) + 1, number)})") if name in columns and len(frame) else None
        for number, name in enumerate(frame.columns[1:], 2)
    ]
    return pd.concat([frame, pd.DataFrame([[label, *sums]], columns=frame.columns, dtype=object)], ignore_index=True)


def plan_columns(frame: pd.DataFrame, formats: Mapping[str, str]) -> list[Column]:
    columns = []
    for name, series in flatten(frame).items():
        data = series
        if series.dtype == object:
            data = series[[not isinstance(value, Formula) for value in series]].dropna().infer_objects()
        code = formats.get(name) or number_format(data)
        is_right = data.dtype.kind in "iuf" or name in formats
        shown = [f"{value:,.2f}" if isinstance(value, float) else str(value) for value in data.dropna().head(1000)]
        widest = len(code) if code.startswith("yyyy") else max(map(display_width, shown), default=0)
        width = min(formatting.MAX_FITTED_WIDTH, max(display_width(name) + 6, widest + 4))
        columns.append(Column(name, series.tolist(), code, "right" if is_right else "left", width))
    return columns


def number_format(column: pd.Series) -> str:
    values = column.dropna()
    kind = pd.api.types.infer_dtype(values)
    if kind in ("datetime64", "datetime", "date"):
        timed = any(isinstance(value, datetime) and value.time() != datetime.min.time() for value in values)
        return "yyyy-mm-dd hh:mm:ss" if timed else "yyyy-mm-dd"
    if kind in ("timedelta64", "timedelta", "time"):
        return date_format(time() if kind == "time" else timedelta())
    if kind in ("floating", "mixed-integer-float") and (values % 1 != 0).any():
        return "#,##0.00" if values.abs().max() >= 1 else "General"
    if kind in ("integer", "floating"):
        # Years and identifiers would look wrong with separators.
        return "0"
    return "@" if kind in ("string", "categorical") else "General"


def check_columns(columns: list[Column], sheets: list[str]) -> None:
    """Refuses bad data before a sheet is made for it."""
    if len(columns) > MAX_COLUMNS or any(len(column.values) >= MAX_ROWS for column in columns):
        raise InputError("the data is larger than a sheet can be; write a CSV file instead")
    for column in columns:
        for value in column.values:
            if isinstance(value, str):
                content_of(value)
        for formula in {value for value in column.values if isinstance(value, Formula)}:
            stored_form(formula.text.replace("{row}", "2"), sheets, None)


def has_total_row(columns: list[Column]) -> bool:
    last = [column.values[-1] for column in columns if column.values]
    formulas = [(number, value.text) for number, value in enumerate(last, 1) if isinstance(value, Formula)]
    adds_up = any(text == f"=SUM({Area(2, number, len(columns[0].values), number)})" for number, text in formulas)
    return adds_up or (bool(formulas) and any(map(is_total_label, last[:2])))


def filter_area(columns: list[Column]) -> Area:
    """A total row is left out, so that sorting does not move it."""
    return Area(1, 1, 1 + len(columns[0].values) - has_total_row(columns), len(columns))


def write_values(document: Document, sheet: Worksheet, columns: list[Column]) -> None:
    """Lays out an empty sheet as `write_xlsx` does, and writes all but the formulas."""
    contents: Contents = {}
    for number, column in enumerate(columns, 1):
        header = Format(
            bold=True, color="FFFFFF", fill=NAVY, indent=column.header_indent, align=column.align, valign="center"
        )
        formatting.restyle(document, sheet.cell(1, number), header)
        style = str(
            document.styles.derive(
                0, Format(number=column.number_format, align=column.align, valign="center", indent=1)
            )
        )
        contents[1, number] = column.name
        for row, value in enumerate(column.values, 2):
            sheet.cell(row, number).set("s", style)
            contents[row, number] = None if isinstance(value, Formula) else content_of(value)
        formatting.set_width(sheet, number, column.width)
    write_cells(document, sheet, contents)
    sheet.row(1).attrib.update({"ht": str(HEADER_HEIGHT), "customHeight": "1"})
    formatting.freeze(sheet, 1, 0)
    child(child(sheet.root, "sheetPr"), "pageSetUpPr").set("fitToPage", "1")
    child(sheet.root, "pageSetup").set("fitToHeight", "0")
    child(sheet.root, "autoFilter").set("ref", str(filter_area(columns)))
    document.define_name("_xlnm._FilterDatabase", sheet, filter_area(columns).absolute(sheet.name)).set("hidden", "1")
    document.define_name("_xlnm.Print_Titles", sheet, sheet.label("$1:$1"))


def formulas_of(columns: list[Column]) -> Contents:
    return {
        (row, number): value
        for number, column in enumerate(columns, 1)
        for row, value in enumerate(column.values, 2)
        if isinstance(value, Formula)
    }


@dataclass
class ComputedColumn:
    """A column with formulas, whose width and number format can only be chosen once their results are known."""

    sheet: Worksheet
    header: Element

    def fit(self, document: Document) -> None:
        styles, (top, number) = document.styles, position(self.header)
        cells = [
            cell for row in self.sheet.row_numbers if row > top and (cell := self.sheet.find(row, number)) is not None
        ]
        plain = [cell for cell in cells if styles.number_format(int(cell.get("s", 0))) == "General"]
        numbers = pd.Series([value for cell in plain if isinstance(value := stored_value(document, cell), float)])
        if len(numbers):
            code = number_format(numbers)
            code = {"0": "#,##0" if numbers.abs().max() >= 10_000 else "0", "General": "0.00##"}.get(code, code)
            for cell in plain:
                formatting.restyle(document, cell, Format(number=code, align="right"))
            formatting.restyle(document, self.header, Format(align="right", indent=2))
        width = float(self.sheet.column(number).get("width"))
        formatting.set_width(self.sheet, number, max(width, formatting.fitted_width(document, self.sheet, number)))


def write_formulas(document: Document, sheet: Worksheet, columns: list[Column]) -> list[ComputedColumn]:
    formulas = formulas_of(columns)
    write_cells(document, sheet, with_stored_formulas(document, sheet, formulas))
    if has_total_row(columns):
        last = len(columns[0].values) + 1
        formatting.format_area(document, sheet, Area(last, 1, last, len(columns)), Format(bold=True, border="top"))
    return [ComputedColumn(sheet, sheet.cell(1, number)) for number in sorted({number for _, number in formulas})]
