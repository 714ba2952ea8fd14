"""Writes data frames as a tidy workbook, in which text is never taken for a formula, a number or a link."""

import re
import tempfile
from collections.abc import Mapping
from datetime import date, time, timedelta
from pathlib import Path
from typing import Any

import pandas as pd
import xlsxwriter
from chital_cli import InputError, prepare_output
from chital_theme import NAVY
from chital_workbook import Formula, Workbook
from chital_workbook.layout import (
    HEADER_HEIGHT,
    Column,
    check_columns,
    filter_area,
    formulas_of,
    plan_columns,
    with_total,
)
from chital_workbook.values import Content, content_of, date_format
from openpyxl.styles.numbers import is_date_format
from openpyxl.utils.datetime import to_excel

__all__ = ["Formula", "with_total", "write_xlsx"]


def write_xlsx(path: str | Path, sheets: Mapping[str, pd.DataFrame], formats: Mapping[str, str] | None = None) -> None:
    """`formats` maps column names to Excel number formats, such as `{"share": "0.0%"}`.

    A cell that holds a `Formula` becomes a live formula, and is calculated.
    """
    prepare_output(Path(path), ".xlsx")
    titles = [re.sub(r"[\[\]:*?/\\]", "-", str(name))[:31].strip("'") for name in sheets]
    if len({title.casefold() for title in titles}) < len(titles):
        raise InputError(f"the sheets' names must differ within 31 characters, and they would be: {', '.join(titles)}")
    plans = [(title, plan_columns(frame, formats or {})) for title, frame in zip(titles, sheets.values(), strict=True)]
    for _, columns in plans:
        check_columns(columns, titles)
    computed = [(title, columns) for title, columns in plans if formulas_of(columns)]
    if not computed:
        write_values(Path(path), plans)
        return
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, Path(path).name)
        write_values(draft, plans)
        book = Workbook(draft)
        for title, columns in computed:
            book.add_formulas(title, columns)
        book.save(path)


def write_values(path: Path, plans: list[tuple[str, list[Column]]]) -> None:
    """XlsxWriter needs a fraction of the memory that `Workbook.add_sheet` would for the same sheet."""
    book = xlsxwriter.Workbook(str(path))
    for title, columns in plans:
        write_sheet(book, book.add_worksheet(title), columns)
    book.close()


def write_sheet(book: Any, sheet: Any, columns: list[Column]) -> None:
    for position, column in enumerate(columns):
        alignment = {"valign": "vcenter", "align": column.align}
        styles: dict[str, Any] = {}
        header = {"bold": True, "font_color": "white", "bg_color": f"#{NAVY}", "indent": column.header_indent}
        sheet.write_string(0, position, column.name, book.add_format(header | alignment))
        for row, value in enumerate(column.values, 1):
            content = content_of(str(value) if isinstance(value, list | tuple | set | dict) else value)
            code = column.number_format
            if isinstance(content, date | time | timedelta):
                # A column that also holds text, such as the label of a total, has no format for its dates.
                code = code if is_date_format(code) else date_format(content)
                content = float(to_excel(content))
            if code not in styles:
                styles[code] = book.add_format({"num_format": code, "indent": 1, **alignment})
            write_cell(sheet, row, position, content, styles[code])
        sheet.set_column(position, position, column.width)
    sheet.set_row(0, HEADER_HEIGHT)
    sheet.freeze_panes(1, 0)
    sheet.repeat_rows(0)
    sheet.fit_to_pages(1, 0)
    if columns:
        sheet.autofilter(str(filter_area(columns)))


def write_cell(sheet: Any, row: int, column: int, content: Content, style: Any) -> None:
    if content is None or isinstance(content, Formula):
        sheet.write_blank(row, column, None, style)
    elif isinstance(content, bool):
        sheet.write_boolean(row, column, content)
    elif isinstance(content, int | float):
        sheet.write_number(row, column, content, style)
    else:
        sheet.write_string(row, column, str(content), style)
