"""Which formulas depend on which cells. It decides which saved results are stale when they cannot be calculated."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from chital_workbook.document import Document
from chital_workbook.package import Element
from chital_workbook.references import TOKEN, Area, Token, area_of, is_external, sheet_of
from chital_workbook.worksheet import Worksheet, position

Cell = tuple[Worksheet, Element]


@dataclass
class Inputs:
    """What a formula uses, directly or through defined names."""

    areas: list[tuple[Worksheet, Area]] = field(default_factory=list)
    functions: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    is_external: bool = False
    # Whether it may read cells that it does not name, as INDIRECT does.
    is_opaque: bool = False


class Resolver:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.definitions = {
            (document.scope_of(name), name.get("name").casefold()): name.text or "" for name in document.defined_names
        }
        self.tables = {table.name.casefold(): (sheet, table) for sheet, table in document.tables}

    def inputs(self, formula: str, home: Worksheet | None, row: int | None = None) -> Inputs:
        inputs = Inputs()
        self.collect(formula, home, row, inputs)
        inputs.is_opaque |= bool({name.upper() for name in inputs.functions} & {"INDIRECT", "OFFSET"})
        return inputs

    def collect(self, formula: str, home: Worksheet | None, row: int | None, inputs: Inputs) -> None:
        for token in TOKEN.finditer(formula):
            prefix = sheet_of(token)
            sheet = self.document.find_sheet(prefix) if prefix else home
            # A colon outside a reference joins two of them, or spans several sheets.
            inputs.is_opaque |= formula.startswith(":", token.end()) or ":" in (prefix or "")
            if is_external(token):
                inputs.is_external = True
            elif token["function"]:
                inputs.functions.add(token["function"])
            elif area := area_of(token):
                inputs.areas += [(sheet, area)] if sheet else []
            elif name := (token["table"] or token["name"] or "").casefold():
                definition = self.definitions.get((sheet, name)) or self.definitions.get((None, name))
                if name in self.tables:
                    inputs.areas.append(self.table_area(name, token, row))
                elif definition and name not in inputs.names:
                    inputs.names.add(name)
                    # A relative reference in a name means other cells in each formula that uses it.
                    inputs.is_opaque |= any(
                        part["area"] and part["area"].count("$") < 2 for part in TOKEN.finditer(definition)
                    )
                    self.collect(definition, sheet, row, inputs)
                inputs.names.add(name)

    def table_area(self, name: str, token: Token, row: int | None) -> tuple[Worksheet, Area]:
        sheet, table = self.tables[name]
        area, names = table.area, zip(table.area.columns, table.column_names, strict=True)
        if columns := [column for column, label in names if table.is_column_named_by(token, label)]:
            area = area._replace(left=min(columns), right=max(columns))
        return sheet, area._replace(top=row, bottom=row) if row and "#This Row" in token[0] else area


def cells_of(sheet: Worksheet, cell: Element) -> Iterator[Cell]:
    """A formula's own cell, or all the cells that its array fills."""
    array = sheet.arrays.get(position(cell))
    return ((sheet, sheet.cell(*place)) for place in array.positions()) if array else iter([(sheet, cell)])


class Dependencies:
    """Indexes the areas that formulas read, so that finding a cell's readers does not take a look at every formula.

    An area is filed in a grid whose squares are the next power of two in size, where it touches at most four squares.
    """

    def __init__(self, inputs: dict[Cell, Inputs]) -> None:
        self.opaque = [cell for cell, used in inputs.items() if used.is_opaque]
        self.readers: dict[tuple[Worksheet, Area], list[Cell]] = defaultdict(list)
        for cell, used in inputs.items():
            for key in used.areas:
                self.readers[key].append(cell)
        self.grids: dict[Worksheet, set[tuple[int, int]]] = defaultdict(set)
        self.squares: dict[tuple[Worksheet, int, int, int, int], list[Area]] = defaultdict(list)
        for sheet, area in self.readers:
            high, wide = (area.bottom - area.top).bit_length(), (area.right - area.left).bit_length()
            self.grids[sheet].add((high, wide))
            for row in {area.top >> high, area.bottom >> high}:
                for column in {area.left >> wide, area.right >> wide}:
                    self.squares[sheet, high, wide, row, column].append(area)

    def affected_by(self, cells: Iterable[Cell]) -> set[Cell]:
        """These cells, and every formula that depends on them, however indirectly."""
        pending = list(cells)
        pending += self.opaque if pending else []
        affected: set[Cell] = set()
        # An area is dropped once it has been reached, so that each is followed only once.
        squares = dict(self.squares)
        while pending:
            sheet, cell = found = pending.pop()
            if found in affected:
                continue
            affected.add(found)
            row, column = position(cell)
            if cell.find("{*}f") is not None:
                pending += cells_of(sheet, cell)
            for high, wide in self.grids[sheet]:
                key = sheet, high, wide, row >> high, column >> wide
                if reached := [area for area in squares.get(key, []) if area.contains(row, column)]:
                    squares[key] = [area for area in squares[key] if not area.contains(row, column)]
                    pending += (reader for area in reached for reader in self.readers[sheet, area])
        return affected
