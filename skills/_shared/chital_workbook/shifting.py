"""Inserts and deletes rows and columns. Every check comes before the first change, so a refusal harms nothing."""

from chital_cli import InputError

from chital_workbook import anchors, sheet_ranges
from chital_workbook.document import Document
from chital_workbook.formatting import copy_row_format
from chital_workbook.package import Element, local_name, recount
from chital_workbook.pivots import pivot_sources
from chital_workbook.references import (
    TOKEN,
    Area,
    Token,
    address,
    area_of,
    corners_of,
    is_external,
    listing,
    parse_area,
    replace_group,
    respell,
    rewrite,
    sheet_of,
    translate,
)
from chital_workbook.shift import Shift
from chital_workbook.sites import Kind, Site, mark_resized, sites_of_references
from chital_workbook.tables import Table
from chital_workbook.worksheet import CELL, FORMULA, Worksheet, position
from chital_workbook.writing import Contents, filled, formula_in, write_cells

UNSHIFTABLE = {
    "scenarios": "what-if scenarios",
    "dataConsolidate": "a data consolidation",
    "smartTags": "smart tags",
    "webPublishItems": "ranges published to the web",
    "tableSingleCells": "cells mapped to XML",
    "revisionHeaders": "tracked changes",
}


def shift_sheet(document: Document, sheet: Worksheet, shift: Shift) -> None:
    document.require_unprotected(sheet)
    sites = sites_of_references(document, sheet)
    plan = ReferencePlan(document, sheet, shift)
    for site in sites:
        plan.add(site)
    if obstacles := [*structural_obstacles(document, sheet, shift, sites), *plan.obstacles]:
        action = f"{'insert' if shift.inserted else 'delete'} these {'rows' if shift.in_rows else 'columns'}"
        raise InputError(f"cannot {action} of {sheet.name}: {listing(obstacles, 5)}")
    drawings = anchors.anchored_parts(sheet)

    plan.apply()
    for source in pivot_sources(document):
        if source.sheet is sheet and source.element.get("ref"):
            source.point_at(document, shift.area(source.area) or source.area, shift.reaches_into(source.area))
    for location in sheet.pivot_locations:
        location.set("ref", str(shift.area(parse_area(location.get("ref")))))
    move_cells(sheet, shift)
    sheet_ranges.shift_ranges(sheet, shift)
    anchors.shift_anchors(drawings, shift)
    sheet.forget_positions()
    format_new_lines(sheet, shift)
    contents: Contents = {}
    for table in sheet.tables:
        contents |= shift_table(document, sheet, table, shift)
    write_cells(document, sheet, contents)
    document.drop_calculation_chain()
    document.warn_of_macros()


class ReferencePlan:
    """Works out each formula's new text, and what stands in the way, without changing anything until `apply`."""

    def __init__(self, document: Document, sheet: Worksheet, shift: Shift) -> None:
        self.document, self.sheet, self.shift = document, sheet, shift
        self.texts: list[tuple[Site, str]] = []
        self.resized: list[Site] = []
        self.obstacles: list[str] = []
        self.indirect: list[Site] = []
        self.lookups: list[Site] = []

    def add(self, site: Site) -> None:
        text = site.text
        if site.home is self.sheet and self.shift.deleted and (cells := site.cells):
            survivors = [area for area in cells if self.shift.area(area)]
            if not survivors:
                return
            if site.kind is Kind.RULE:
                text = translate(text, *self.anchor_offset(cells, survivors))
        text = rewrite(text, lambda token: self.move(site, token))
        if text != site.text:
            self.texts.append((site, text))

    def anchor_offset(self, cells: list[Area], survivors: list[Area]) -> tuple[int, int]:
        """A rule's formula is written for its first cell, so it must be rewritten for the first cell that stays."""
        row, column = min(area.top for area in survivors), min(area.left for area in survivors)
        first = min(next(line for line in self.shift.lines_of(area) if self.shift.line(line)) for area in survivors)
        row, column = (first, column) if self.shift.in_rows else (row, first)
        return row - min(area.top for area in cells), column - min(area.left for area in cells)

    def move(self, site: Site, token: Token) -> str | None:
        if token["function"]:
            self.check_function(site, token["function"].upper())
        area = area_of(token)
        if not area or is_external(token):
            return None
        if self.is_through_sheet(token) and self.shift.area(area) != area:
            self.obstacles.append(f"{site} refers to the same cells on several sheets ({token[0]})")
        if not site.refers_to(token, self.sheet):
            return None
        # A name's relative reference counts from the cell that uses it, wherever that is.
        if site.kind is Kind.NAME and not any(end[2 if self.shift.in_rows else 0] for end in corners_of(token["area"])):
            return None
        moved = self.shift.area(area)
        if self.shift.reaches_into(area):
            self.resized.append(site)
            if ("HLOOKUP(" if self.shift.in_rows else "VLOOKUP(") in site.text.upper():
                self.lookups.append(site)
        if not moved and site.kind not in (Kind.NAME, Kind.LINK):
            self.obstacles.append(f"{site} needs {token[0]} (change or clear it first)")
        if moved == area:
            return None
        return replace_group(token, "area", respell(token["area"], moved) if moved else "#REF!")

    def is_through_sheet(self, token: Token) -> bool:
        ends = (sheet_of(token) or "").casefold().split(":")
        if len(ends) != 2:
            return False
        names = [name.casefold() for name in self.document.sheet_names]
        indexes = [names.index(end) for end in ends if end in names]
        return bool(indexes) and min(indexes) <= names.index(self.sheet.name.casefold()) <= max(indexes)

    def check_function(self, site: Site, function: str) -> None:
        if function in ("ROW", "COLUMN", "OFFSET"):
            self.resized.append(site)
        if function != "INDIRECT":
            return
        self.resized.append(site)
        for call in TOKEN.finditer(site.text):
            is_whole_argument = (
                site.text[: call.start()].upper().endswith("INDIRECT(") and site.text[call.end()] in ",)"
            )
            token = TOKEN.fullmatch(call["text"]) if call["text"] and is_whole_argument else None
            if token:
                area = area_of(token)
                if area and site.refers_to(token, self.sheet) and self.shift.area(area) != area:
                    self.obstacles.append(f"{site} has the address {token[0]} as text, in INDIRECT")
                return
        if site.kind is not Kind.RULE:
            self.indirect.append(site)

    def apply(self) -> None:
        for site in self.resized:
            mark_resized(self.document, site)
        for sites, advice in (
            (self.indirect, "INDIRECT builds addresses from text, which did not move. Check"),
            (self.lookups, "A lookup's range changed size, but its index number did not. Check"),
        ):
            if sites:
                self.document.notify(f"{advice} {listing([str(site) for site in sites])}.")
        for site, text in self.texts:
            site.text = text


def structural_obstacles(document: Document, sheet: Worksheet, shift: Shift, sites: list[Site]) -> list[str]:
    features = [local_name(element) for element in sheet.root if element.find("*") is not None]
    for part in sheet.part, document.part:
        features += [kind for kind, _ in document.package.relationships(part).values()]
    obstacles = [f"it has {UNSHIFTABLE[feature]}" for feature in features if feature in UNSHIFTABLE]
    if shift.inserted and max(shift.lines_of(sheet.used_area())[-1], shift.start - 1) + shift.inserted > shift.limit:
        obstacles.append("cells would be pushed off the sheet")
    if any(formula.get("t") == "dataTable" for formula in sheet.data.iter(FORMULA)):
        obstacles.append("it has a what-if data table")
    for array in set(sheet.arrays.values()):
        if shift.area(array) and shift.resizes(array):
            obstacles.append(f"the array formula in {array} would be cut")
    for location in sheet.pivot_locations:
        if shift.resizes(parse_area(location.get("ref"))):
            obstacles.append(f"the pivot table in {location.get('ref')} would be cut")
    for source in pivot_sources(document):
        if source.sheet is sheet and shift.deleted:
            header = source.area._replace(bottom=source.area.top)
            if shift.resizes(header):
                obstacles.append(f"a pivot table needs the column names in {header}")
    for table in sheet.tables:
        obstacles += table_obstacles(table, shift, sites)
    return obstacles


def table_obstacles(table: Table, shift: Shift, sites: list[Site]) -> list[str]:
    if not shift.resizes(table.area):
        return []
    if not shift.area(table.body):
        return [f"the table {table.name} would have no cells left"]
    if shift.in_rows:
        edges = [row for row in (table.area.top, table.area.bottom) if row not in table.body.rows]
        return [f"the table {table.name} needs its row {row}" for row in edges if not shift.line(row)]
    if table.is_linked:
        return [f"the columns of the table {table.name} come from a query"]
    names = [
        name for column, name in zip(table.area.columns, table.column_names, strict=True) if not shift.line(column)
    ]

    def stays(site: Site) -> bool:
        if site.kind is Kind.TABLE:
            return site.element.getparent().get("name") not in names
        is_here = site.kind is Kind.CELL and site.home is not None and table in site.home.tables
        return not is_here or bool(shift.area(site.cells[0]))

    return [
        f"{site} needs {table.name}[{name}] (change or clear it first)"
        for name in names
        for site in sites
        if "[" in site.text and stays(site)
        if any(table.is_column_named_by(token, name) for token in TOKEN.finditer(site.text))
    ]


def move_cells(sheet: Worksheet, shift: Shift) -> None:
    for number, row in sheet.rows.items():
        new_number = shift.line(number) if shift.in_rows else number
        if shift.in_rows and new_number == number:
            continue
        row.attrib.pop("spans", None)
        for cell in list(row.iterchildren(CELL)):
            column = position(cell)[1]
            new_column = column if shift.in_rows else shift.line(column)
            if new_number and new_column:
                move_cell(cell, address(new_number, new_column), shift)
            else:
                sheet.edited.discard(cell)
                row.remove(cell)
        if new_number:
            row.set("r", str(new_number))
        else:
            sheet.data.remove(row)


def move_cell(cell: Element, new_address: str, shift: Shift) -> None:
    cell.set("r", new_address)
    if len(cell) and (area := cell[0].get("ref")):
        cell[0].set("ref", str(shift.area(parse_area(area))))


def format_new_lines(sheet: Worksheet, shift: Shift) -> None:
    """New rows look like the row above, unless that is a header, and new columns like the column to their left."""
    if shift.in_rows:
        lists = [table.root for table in sheet.tables] + sheet.root.findall("{*}autoFilter")
        is_below_header = any(parse_area(element.get("ref")).top == shift.start - 1 for element in lists)
        copy_row_format(sheet, shift.start + shift.inserted if is_below_header else shift.start - 1, shift.new_lines)
    elif shift.inserted:
        for row in sheet.row_numbers:
            model = sheet.find(row, shift.start - 1)
            for column in shift.new_lines if model is not None else []:
                sheet.cell(row, column).set("s", str(sheet.style_at(row, shift.start - 1)))


def shift_table(document: Document, sheet: Worksheet, table: Table, shift: Shift) -> Contents:
    """Returns what the table's new cells must hold: a header's name, or a calculated column's formula."""
    old, contents = table.area, Contents()
    sheet_ranges.shift_elements(list(table.root.iter("{*}*")), shift)
    if not shift.resizes(old):
        return contents
    document.resized_names.add(table.name.casefold())
    if shift.in_rows and shift.inserted:
        if shift.start > table.body.bottom - shift.inserted:
            sheet_ranges.extend_filter(table.root, shift.start - 1, table.body.bottom)
        model = shift.start - 1 if shift.start > table.body.top else shift.start + shift.inserted
        for column, definition in zip(old.columns, table.columns, strict=True):
            if definition.find("{*}calculatedColumnFormula") is not None and (
                formula := formula_in(sheet, model, column)
            ):
                contents |= filled(formula, (model, column), Area(shift.start, column, shift.new_lines[-1], column))
    elif not shift.in_rows:
        table.columns[:] = [
            element for column, element in zip(old.columns, table.columns, strict=True) if shift.line(column)
        ]
        recount(table.columns)
        for column in shift.new_lines:
            name = table.insert_column(column - old.left)
            if table.body.top > old.top:
                contents[old.top, column] = name
    return contents
