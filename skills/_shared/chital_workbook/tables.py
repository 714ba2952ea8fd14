"""Excel tables, whose definitions must agree with the cells of their header and totals rows."""

import itertools
import re

from openpyxl.utils.escape import unescape

from chital_workbook.package import Element, add, child, recount, remove_children, tag
from chital_workbook.references import Area, Token, parse_area, replace_group

COLUMN_NAME = re.compile(r"\[((?:'.|[^\[\]'])*)\]")


def escape_column(name: str) -> str:
    """A column's name as it is written between brackets in a formula."""
    return re.sub(r"([\[\]#'])", r"'\1", name)


class Table:
    def __init__(self, root: Element) -> None:
        self.root = root

    @property
    def name(self) -> str:
        return str(self.root.get("displayName"))

    @property
    def area(self) -> Area:
        return parse_area(self.root.get("ref"))

    @property
    def body(self) -> Area:
        """The table without its header and totals rows."""
        top, left, bottom, right = self.area
        headers, totals = int(self.root.get("headerRowCount", 1)), int(self.root.get("totalsRowCount", 0))
        return Area(top + headers, left, bottom - totals, right)

    @property
    def columns(self) -> Element:
        return self.root.find(tag("tableColumns"))

    @property
    def column_names(self) -> list[str]:
        return [unescape(column.get("name")) for column in self.columns]

    @property
    def is_linked(self) -> bool:
        """Whether a query or an XML map decides which columns the table has."""
        return bool(self.root.get("tableType", "worksheet") != "worksheet")

    def insert_column(self, index: int) -> str:
        """Adds a column's definition, under a name that is free, and returns the name."""
        taken = {name.casefold() for name in self.column_names}
        name = next(f"Column{number}" for number in itertools.count(1) if f"column{number}" not in taken)
        identifier = max(int(column.get("id")) for column in self.columns) + 1
        self.columns.insert(index, add(self.columns, "tableColumn", id=identifier, name=name))
        recount(self.columns)
        return name

    def widen(self) -> None:
        self.insert_column(len(self.columns))
        for element in self.root, *self.root.findall(tag("autoFilter")):
            area = parse_area(element.get("ref"))
            element.set("ref", str(area._replace(right=area.right + 1)))

    def set_total(self, index: int, label: str | None, formula: str | None) -> None:
        column = self.columns[index]
        remove_children(column, "totalsRowFormula")
        for name in "totalsRowLabel", "totalsRowFunction":
            column.attrib.pop(name, None)
        if formula:
            column.set("totalsRowFunction", "custom")
            child(column, "totalsRowFormula").text = formula
        elif label:
            column.set("totalsRowLabel", label)

    def is_named_by(self, token: Token) -> bool:
        return not token["sheet"] and (token["table"] or token["name"] or "").casefold() == self.name.casefold()

    def with_columns_renamed(self, token: Token, new_names: dict[str, str]) -> str | None:
        """The structured reference with its columns' new names, or None if it does not refer to this table."""
        if not token["columns"] or not self.is_named_by(token):
            return None
        names = {escape_column(old).casefold(): escape_column(new) for old, new in new_names.items()}
        columns = COLUMN_NAME.sub(lambda name: f"[{names.get(name[1].casefold(), name[1])}]", token["columns"])
        return replace_group(token, "columns", columns)

    def is_column_named_by(self, token: Token, column: str) -> bool:
        names = COLUMN_NAME.findall((token["columns"] or "").casefold())
        return self.is_named_by(token) and escape_column(column).casefold() in names
