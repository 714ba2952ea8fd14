"""The rows, columns and cells in one worksheet's XML."""

from bisect import bisect_left
from collections.abc import Iterator
from copy import deepcopy
from functools import cached_property

from chital_cli import InputError
from lxml import etree

from chital_workbook.package import MAIN, Element, Package, add, child, is_on, tag
from chital_workbook.references import (
    MAX_COLUMNS,
    MAX_ROWS,
    Area,
    Position,
    address,
    parse_area,
    position_of,
    quote,
    translate,
)
from chital_workbook.tables import Table

CELL, FORMULA, ROW = tag("c"), tag("f"), tag("row")


def position(cell: Element) -> Position:
    return position_of(cell.get("r"))


def is_filled(cell: Element | None) -> bool:
    return cell is not None and len(cell) > 0


class Worksheet:
    def __init__(self, package: Package, name: str, part: str) -> None:
        self.package, self.name, self.part = package, name, part
        # These hold elements, which unlike addresses stay true when rows and columns move.
        self.edited: set[Element] = set()
        self.recalculated: set[Element] = set()
        self.has_new_extent = False
        self.cells_by_row: dict[int, dict[int, Element]] = {}

    def label(self, place: object) -> str:
        return f"{quote(self.name)}!{place}"

    @property
    def root(self) -> Element:
        return self.package.tree(self.part)

    @cached_property
    def data(self) -> Element:
        """The `sheetData` element. Addresses are optional in a file, so those that are missing are filled in."""
        data = child(self.root, "sheetData")
        if data.xpath("boolean(m:row[not(@r) or m:c[not(@r)]])", namespaces={"m": MAIN}):
            number = 0
            for row in data.iterchildren(ROW):
                number, column = int(row.get("r", number + 1)), 0
                row.set("r", str(number))
                for cell in row.iterchildren(CELL):
                    column = position(cell)[1] if cell.get("r") else column + 1
                    cell.set("r", address(number, column))
        return data

    @cached_property
    def rows(self) -> dict[int, Element]:
        return {int(row.get("r")): row for row in self.data.iterchildren(ROW)}

    @cached_property
    def row_numbers(self) -> list[int]:
        return sorted(self.rows)

    @cached_property
    def tables(self) -> list[Table]:
        return [Table(self.package.tree(part)) for part in self.package.related(self.part, "table")]

    @cached_property
    def pivot_locations(self) -> list[Element]:
        parts = self.package.related(self.part, "pivotTable")
        return [location for part in parts for location in self.package.tree(part).iter(tag("location"))]

    @cached_property
    def merged(self) -> dict[Position, Area]:
        areas = (parse_area(merge.get("ref")) for merge in self.root.iterfind("{*}mergeCells/{*}mergeCell"))
        return {place: area for area in areas for place in self.clip(area).positions()}

    @cached_property
    def arrays(self) -> dict[Position, Area]:
        """The cells that an array formula or a what-if data table fills."""
        formulas = (formula for formula in self.data.iter(FORMULA) if formula.get("t") in ("array", "dataTable"))
        areas = (parse_area(formula.get("ref") or formula.getparent().get("r")) for formula in formulas)
        return {place: area for area in areas for place in self.clip(area).positions()}

    @cached_property
    def column_formats(self) -> dict[int, Element]:
        spans = self.root.iterfind("{*}cols/{*}col")
        return {number: span for span in spans for number in range(int(span.get("min")), int(span.get("max")) + 1)}

    def forget_positions(self) -> None:
        self.has_new_extent = True
        self.cells_by_row.clear()
        for name in "rows", "row_numbers", "merged", "arrays", "column_formats":
            self.__dict__.pop(name, None)

    def cells_in_row(self, number: int) -> dict[int, Element]:
        if number not in self.rows:
            return {}
        if number not in self.cells_by_row:
            self.cells_by_row[number] = {position(cell)[1]: cell for cell in self.rows[number].iterchildren(CELL)}
        return self.cells_by_row[number]

    def filled_columns(self, row: int) -> list[int]:
        return sorted(column for column, cell in self.cells_in_row(row).items() if is_filled(cell))

    def find(self, row: int, column: int) -> Element | None:
        return self.cells_in_row(row).get(column)

    def row(self, number: int) -> Element:
        """Finds or adds a row."""
        if number not in self.rows:
            index = bisect_left(self.row_numbers, number)
            element = etree.SubElement(self.data, ROW, r=str(number))
            if index < len(self.row_numbers):
                self.rows[self.row_numbers[index]].addprevious(element)
            self.row_numbers.insert(index, number)
            self.rows[number] = element
        return self.rows[number]

    def cell(self, row: int, column: int) -> Element:
        """Finds a cell, or adds it in the format of its row or column."""
        parent, cells = self.row(row), self.cells_in_row(row)
        if column not in cells:
            style = self.style_at(row, column)
            cell = etree.SubElement(parent, CELL, r=address(row, column))
            if style:
                cell.set("s", str(style))
            before = column - 1 if column - 1 in cells else max((key for key in cells if key < column), default=0)
            if before:
                cells[before].addnext(cell)
            else:
                parent.insert(0, cell)
            parent.attrib.pop("spans", None)
            cells[column], self.has_new_extent = cell, True
        return cells[column]

    def style_at(self, row: int, column: int) -> int:
        if (cell := self.find(row, column)) is not None:
            return int(cell.get("s", 0))
        if row in self.rows and is_on(self.rows[row].get("customFormat")):
            return int(self.rows[row].get("s", 0))
        return int(self.column_formats[column].get("style", 0)) if column in self.column_formats else 0

    def column(self, number: int) -> Element:
        """The `col` element of this column alone, split from a wider one if need be."""
        columns, span = child(self.root, "cols"), self.column_formats.get(number)
        if span is None:
            defaults = self.root.find(tag("sheetFormatPr"))
            width = "9.14" if defaults is None else defaults.get("defaultColWidth", "9.14")
            span = add(columns, "col", min=number, max=number, width=width)
        for first, last in (int(span.get("min")), number - 1), (number + 1, int(span.get("max"))):
            if first <= last:
                columns.append(deepcopy(span))
                columns[-1].attrib.update({"min": str(first), "max": str(last)})
        span.attrib.update({"min": str(number), "max": str(number)})
        columns[:] = sorted(columns, key=lambda element: int(element.get("min")))
        del self.column_formats
        return span

    def is_hidden(self, row: int, column: int) -> bool:
        lines = self.rows.get(row), self.column_formats.get(column)
        return any(line is not None and is_on(line.get("hidden")) for line in lines)

    def used_area(self) -> Area:
        rows = {number: row for number, row in self.rows.items() if len(row)}
        ends = [position(row[-1])[1] for row in rows.values() if row[-1].tag == CELL]
        return Area(1, 1, max(rows, default=1), max(ends, default=1))

    def update_dimension(self) -> None:
        """Some readers stop at the size that a sheet declares."""
        if self.has_new_extent and (dimension := self.root.find(tag("dimension"))) is not None:
            dimension.set("ref", str(self.used_area()))

    def clip(self, area: Area) -> Area:
        """Ends whole rows and columns at the last cell in use."""
        if area.bottom == MAX_ROWS:
            last = next((number for number in reversed(self.row_numbers) if len(self.rows[number])), 1)
            area = area._replace(bottom=max(area.top, last))
        if area.right == MAX_COLUMNS:
            last = max(max(self.cells_in_row(row), default=1) for row in area.rows)
            area = area._replace(right=max(area.left, last))
        return area

    def formulas(self) -> Iterator[tuple[Element, str]]:
        """Each cell with a formula, and its text. Cells that share a formula each get it as it reads for them."""
        if not self.package.may_contain(self.part, "f"):
            return
        for formula in self.data.iter(FORMULA):
            yield formula.getparent(), self.text_of(formula)

    def unshare_formulas(self) -> None:
        """Gives each cell a formula of its own, so that one can change without the others."""
        for cell, text in list(self.formulas()):
            formula = cell.find(FORMULA)
            if formula.get("t") == "shared":
                formula.text = text
                for name in "t", "si", "ref":
                    formula.attrib.pop(name, None)
        self.shared_masters.clear()

    def formula_at(self, row: int, column: int) -> str | None:
        cell = self.find(row, column)
        formula = None if cell is None else cell.find(FORMULA)
        return None if formula is None else self.text_of(formula)

    def text_of(self, formula: Element) -> str:
        if formula.text or formula.get("t") != "shared":
            return str(formula.text or "")
        cell, master = formula.getparent(), self.shared_masters.get(formula.get("si"))
        if master is None:
            raise InputError(f"{self.package.name} is damaged: {self.label(cell.get('r'))} has lost its formula")
        (row, column), (top, left) = position(cell), position(master.getparent())
        return translate(master.text, row - top, column - left)

    @cached_property
    def shared_masters(self) -> dict[str, Element]:
        """A group of cells may share a formula, which is then written only in the first of them."""
        formulas = self.data.iter(FORMULA)
        return {formula.get("si"): formula for formula in formulas if formula.get("t") == "shared" and formula.text}

    def has_changes_in(self, area: Area) -> bool:
        if not self.edited and not self.recalculated:
            return False
        cells = (self.find(*place) for place in self.clip(area).positions())
        return any(cell in self.edited or cell in self.recalculated for cell in cells)
