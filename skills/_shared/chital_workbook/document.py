"""An open workbook: its sheets, names, texts and formats, and what has to be brought up to date when it is saved."""

from datetime import datetime
from functools import cached_property

from chital_cli import InputError
from chital_package import Parts
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH
from openpyxl.utils.escape import unescape

from chital_workbook.package import MAIN, OFFICE_TYPE, RELATIONSHIP_ID, Element, Package, add, child, is_on, tag
from chital_workbook.styles import Styles
from chital_workbook.tables import Table
from chital_workbook.worksheet import Worksheet

PLAIN_STYLES = f"""<styleSheet xmlns="{MAIN}"><fonts><font><sz val="11"/><name val="Calibri"/></font></fonts>
<fills><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill></fills>
<borders><border/></borders><cellStyleXfs><xf/></cellStyleXfs><cellXfs><xf xfId="0"/></cellXfs></styleSheet>"""
PROTECTION_ADVICE = "if the user wants it changed all the same, open it with Workbook(path, ignore_protection=True)"


def text_of(string: Element) -> str:
    """The text of a string, which may be in runs of several fonts. Phonetic guides are left out."""
    pieces = (piece for piece in string.iter(tag("t")) if piece.getparent().tag != tag("rPh"))
    return str(unescape("".join(piece.text or "" for piece in pieces)))


class Document:
    def __init__(self, parts: Parts, name: str, ignore_protection: bool = False) -> None:
        self.package, self.ignore_protection = Package(parts, name), ignore_protection
        self.part = next(iter(self.package.related("", "officeDocument")), "")
        if not self.part.endswith(".xml") or self.root.tag != tag("workbook"):
            raise InputError(f"{name} is not an ordinary XLSX or XLSM workbook; ask for a copy saved as one")
        targets = self.package.relationships(self.part)
        self.sheets: list[Worksheet] = []
        self.chart_sheet_parts: list[str] = []
        for entry in self.sheet_entries:
            kind, part = targets.get(entry.get(RELATIONSHIP_ID), ("", ""))
            if kind == "worksheet":
                self.package.data(part)
                self.sheets.append(Worksheet(self.package, entry.get("name"), part))
            elif kind == "chartsheet":
                self.chart_sheet_parts.append(part)

        self.notices: list[str] = []
        self.is_calculated = False
        # Names and tables, in folded case, that have gained or lost cells.
        self.resized_names: set[str] = set()
        # The references of charts and pivot tables that have been pointed at other cells.
        self.repointed: set[Element] = set()

    @property
    def root(self) -> Element:
        return self.package.tree(self.part)

    @property
    def sheet_entries(self) -> Element:
        return child(self.root, "sheets")

    @property
    def sheet_names(self) -> list[str]:
        """In the order of the tabs, with chart sheets."""
        return [entry.get("name") for entry in self.sheet_entries]

    def find_sheet(self, name: str) -> Worksheet | None:
        return next((sheet for sheet in self.sheets if sheet.name.casefold() == name.casefold()), None)

    def sheet(self, name: str) -> Worksheet:
        if not (found := self.find_sheet(str(name))):
            names = ", ".join(repr(sheet.name) for sheet in self.sheets)
            raise InputError(f"{self.package.name} has no worksheet {name!r}; it has: {names}")
        return found

    @property
    def defined_names(self) -> list[Element]:
        return list(self.root.iterfind("{*}definedNames/{*}definedName"))

    def scope_of(self, name: Element) -> Worksheet | None:
        """The sheet that a defined name belongs to, or None if it belongs to the whole workbook."""
        index, names = int(name.get("localSheetId", -1)), self.sheet_names
        return self.find_sheet(names[index]) if 0 <= index < len(names) else None

    def define_name(self, name: str, sheet: Worksheet, formula: str) -> Element:
        index = self.sheet_names.index(sheet.name)
        element = add(child(self.root, "definedNames"), "definedName", name=name, localSheetId=index)
        element.text = formula
        return element

    @property
    def tables(self) -> list[tuple[Worksheet, Table]]:
        return [(sheet, table) for sheet in self.sheets for table in sheet.tables]

    def chart_parts(self, sheet_parts: list[str] | None = None) -> list[str]:
        """The charts on these sheets, or on all."""
        sheet_parts = sheet_parts or [sheet.part for sheet in self.sheets] + self.chart_sheet_parts
        drawings = [drawing for part in sheet_parts for drawing in self.package.related(part, "drawing")]
        return [chart for drawing in drawings for chart in self.package.related(drawing, "chart", "chartEx")]

    @cached_property
    def strings(self) -> list[str]:
        parts = self.package.related(self.part, "sharedStrings")
        return [text_of(string) for part in parts for string in self.package.tree(part).iterchildren(tag("si"))]

    @cached_property
    def styles(self) -> Styles:
        if not self.package.related(self.part, "styles"):
            kind = f"{OFFICE_TYPE}spreadsheetml.styles+xml"
            self.package.relate(
                self.part, "styles", self.package.add_part("xl/styles.xml", kind, PLAIN_STYLES.encode())
            )
        return Styles(self.package.tree(self.package.related(self.part, "styles")[0]))

    @cached_property
    def epoch(self) -> datetime:
        properties = self.root.find(tag("workbookPr"))
        epoch: datetime = MAC_EPOCH if properties is not None and is_on(properties.get("date1904")) else WINDOWS_EPOCH
        return epoch

    @property
    def has_edited_data(self) -> bool:
        return bool(self.resized_names or self.repointed or any(sheet.edited for sheet in self.sheets))

    def notify(self, message: str) -> None:
        if message not in self.notices:
            self.notices.append(message)

    def warn_of_macros(self) -> None:
        if self.package.related(self.part, "vbaProject"):
            self.notify("The macros are unchanged, so an address or a sheet's name in their code may now be wrong.")

    def drop_calculation_chain(self) -> None:
        """Excel repairs a file whose chain lists a cell that has no formula, but quietly rebuilds a missing chain."""
        self.package.remove_related(self.part, "calcChain")

    def is_protected(self, sheet: Worksheet) -> bool:
        protection = sheet.root.find(tag("sheetProtection"))
        return not self.ignore_protection and protection is not None and is_on(protection.get("sheet"))

    def require_unprotected(self, sheet: Worksheet) -> None:
        if self.is_protected(sheet):
            raise InputError(f"the sheet {sheet.name} is protected; {PROTECTION_ADVICE}")

    def require_unlocked_structure(self) -> None:
        protection = self.root.find(tag("workbookProtection"))
        if not self.ignore_protection and protection is not None and is_on(protection.get("lockStructure")):
            raise InputError(f"the workbook's list of sheets is protected; {PROTECTION_ADVICE}")
