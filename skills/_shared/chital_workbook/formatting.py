"""How a sheet looks: cell formats, column widths, merges and frozen panes."""

import re

from chital_cli import InputError
from chital_theme import display_width
from openpyxl.styles.numbers import is_date_format

from chital_workbook.document import Document
from chital_workbook.package import Element, add, child, recount, remove_children
from chital_workbook.references import Area, address, parse_area
from chital_workbook.styles import Format
from chital_workbook.values import stored_value
from chital_workbook.worksheet import Worksheet, is_filled

MAX_FITTED_WIDTH = 60
ROW_FORMAT = ("s", "customFormat", "ht", "customHeight", "outlineLevel", "thickTop", "thickBot")


def restyle(document: Document, cell: Element, changes: Format) -> None:
    cell.set("s", str(document.styles.derive(int(cell.get("s", 0)), changes)))


def format_area(document: Document, sheet: Worksheet, area: Area, changes: Format) -> None:
    for place in area.positions():
        restyle(document, sheet.cell(*place), changes)


def copy_format(source: Worksheet, model: Area, sheet: Worksheet, area: Area) -> None:
    """The model repeats until it fills the area. A single cell as the area stands for one of the model's size."""
    model = source.clip(model)
    height, width = model.shape
    if area.shape == (1, 1):
        area = parse_area(str(area._replace(bottom=area.top + height - 1, right=area.left + width - 1)))
    styles = {(row - model.top, column - model.left): source.style_at(row, column) for row, column in model.positions()}
    for row, column in area.positions():
        sheet.cell(row, column).set("s", str(styles[(row - area.top) % height, (column - area.left) % width]))


def copy_row_format(sheet: Worksheet, model: int, rows: range, columns: range | None = None) -> None:
    if model not in sheet.rows:
        return
    attributes = {name: value for name, value in sheet.rows[model].items() if name in ROW_FORMAT}
    cells = sorted(sheet.cells_in_row(model).items())
    styles = {column: cell.get("s", "0") for column, cell in cells if columns is None or column in columns}
    for row in rows:
        sheet.row(row).attrib.update(attributes)
        for column, style in styles.items():
            if int(style) != sheet.style_at(row, column):
                sheet.cell(row, column).set("s", style)


def set_width(sheet: Worksheet, column: int, width: float) -> None:
    if not 0 < width <= 255:
        raise InputError("a column's width must be above 0 and at most 255 characters")
    sheet.column(column).attrib.update({"width": str(width), "customWidth": "1"})


def shown_width(value: object, code: str) -> int:
    """About how many Latin characters a value takes in a number format."""
    if not isinstance(value, float):
        return max(map(display_width, str(value or "").splitlines()), default=0)
    section = re.sub(r'\[[^\]]*\]|["\\]|[_*](?=.)', "", code.split(";")[0])
    if is_date_format(code):
        return max(10, display_width(section) + 2)
    if code == "General":
        return len(f"{value:.10g}")
    decimals = len(re.findall("[0#]", section.partition(".")[2]))
    digits = f"{value * (100 if '%' in section else 1):{',' if ',' in section else ''}.{decimals}f}"
    return len(digits) + display_width(re.sub("[0#?,.]", "", section))


def fitted_width(document: Document, sheet: Worksheet, column: int) -> int:
    """Merged cells, such as a title, do not count."""
    cells = (sheet.find(row, column) for row in sheet.row_numbers if (row, column) not in sheet.merged)
    shown = {(stored_value(document, cell), int(cell.get("s", 0))) for cell in cells if cell is not None}
    widest = max((shown_width(value, document.styles.number_format(style)) for value, style in shown), default=0)
    return min(MAX_FITTED_WIDTH, max(8, widest + 4))


def freeze(sheet: Worksheet, rows: int, columns: int) -> None:
    views = child(sheet.root, "sheetViews")
    view = views[0] if len(views) else add(views, "sheetView", workbookViewId=0)
    remove_children(view, "pane", "selection")
    view.attrib.pop("topLeftCell", None)
    if rows or columns:
        splits = {name: str(count) for name, count in (("xSplit", columns), ("ySplit", rows)) if count}
        active = ("bottom" if rows else "top") + ("Right" if columns else "Left")
        corner = address(rows + 1, columns + 1)
        child(view, "pane").attrib.update({**splits, "topLeftCell": corner, "activePane": active, "state": "frozen"})


def merge(sheet: Worksheet, area: Area) -> None:
    places = list(area.positions())
    if len(places) < 2:
        raise InputError(f"{sheet.label(area)} is one cell, so there is nothing to merge")
    if any(place in sheet.merged or place in sheet.arrays for place in places) or any(
        area.overlaps(table.area) for table in sheet.tables
    ):
        raise InputError(f"{sheet.label(area)} overlaps merged cells, an array formula or a table")
    if hidden := next((place for place in places[1:] if is_filled(sheet.find(*place))), None):
        raise InputError(f"merging {sheet.label(area)} would hide the value in {address(*hidden)}")
    add_merges(sheet, [area])


def add_merges(sheet: Worksheet, areas: list[Area]) -> None:
    if areas:
        merges = child(sheet.root, "mergeCells")
        for area in areas:
            add(merges, "mergeCell", ref=area)
            sheet.merged.update(dict.fromkeys(area.positions(), area))
        recount(merges)
