"""Finds every place in a workbook that holds a formula or a reference, so that an edit can rewrite them all."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from urllib.parse import unquote

from chital_package import relationships_name

from chital_workbook.document import Document
from chital_workbook.package import RELATIONSHIP_ID, Element, local_name, tag
from chital_workbook.references import TOKEN, Area, Token, find_area, quote, rewrite, sheet_of
from chital_workbook.worksheet import FORMULA, Worksheet

RULE_FORMULAS = ("f", "formula", "formula1", "formula2")
CONTROL_ATTRIBUTES = ("fmlaLink", "fmlaRange", "fmlaGroup", "fmlaTxbx", "linkedCell", "listFillRange", "textlink")
CONTROL_ELEMENTS = ("FmlaLink", "FmlaRange", "FmlaGroup", "FmlaTxbx", "FmlaPict")


class Kind(Enum):
    CELL = "the formula in"
    RULE = "the conditional format or validation of"
    SPARKLINE = "the sparkline in"
    NAME = "the name"
    CHART = "a chart of"
    LINK = "a link on"
    TABLE = "a column formula of the table"
    CONTROL = "a shape or control on"


@dataclass(slots=True)
class Site:
    kind: Kind
    element: Element
    # The sheet that a reference without a sheet's name refers to.
    home: Worksheet | None
    # The formula is the element's text if this is None.
    attribute: str | None = None

    @property
    def text(self) -> str:
        if self.attribute == "Target":
            return unquote(self.element.get("Target")[1:])
        return str((self.element.get(self.attribute) if self.attribute else self.element.text) or "")

    @text.setter
    def text(self, text: str) -> None:
        if self.attribute == "Target":
            self.element.set("Target", "#" + text.replace("%", "%25").replace(" ", "%20"))
        elif self.attribute:
            self.element.set(self.attribute, text)
        else:
            self.element.text = text

    @property
    def cells(self) -> list[Area]:
        """The cells that the formula, rule, sparkline or link is in."""
        for owner in self.element, *self.element.iterancestors():
            own = owner.get({"c": "r", "hyperlink": "ref"}.get(local_name(owner), "sqref"))
            if text := own or owner.findtext("{*}sqref"):
                return areas_in(text)
            if local_name(owner) == "sparklineGroup":
                break
        return []

    def __str__(self) -> str:
        if self.kind is Kind.NAME:
            place = self.element.get("name")
        elif self.kind is Kind.TABLE:
            place = self.element.getroottree().getroot().get("displayName")
        elif self.home and self.kind in (Kind.CELL, Kind.RULE, Kind.SPARKLINE) and self.cells:
            place = self.home.label(self.cells[0])
        else:
            place = quote(self.home.name) if self.home else self.text
        return place if self.kind is Kind.CELL else f"{self.kind.value} {place}"

    def refers_to(self, token: Token, sheet: Worksheet) -> bool:
        name = sheet_of(token)
        return name.casefold() == sheet.name.casefold() if name else self.home is sheet


def areas_in(text: str) -> list[Area]:
    return [area for piece in text.split() if (area := find_area(piece))]


def all_sites(document: Document) -> Iterator[Site]:
    for name in document.defined_names:
        yield Site(Kind.NAME, name, None)
    for sheet in document.sheets:
        yield from sheet_sites(document, sheet)
    if document.chart_sheet_parts:
        yield from chart_sites(document, document.chart_sheet_parts)


def chart_sites(document: Document, sheet_parts: list[str] | None = None) -> Iterator[Site]:
    for part in document.chart_parts(sheet_parts):
        for element in document.package.tree(part).iter("{*}f", "{*}nf", "{*}sqref"):
            yield Site(Kind.CHART, element, None)


def sheet_sites(document: Document, sheet: Worksheet) -> Iterator[Site]:
    package = document.package
    if package.may_contain(sheet.part, *RULE_FORMULAS, "cfvo", "hyperlink", "controlPr"):
        for formula in sheet.data.iter(FORMULA):
            if formula.text:
                yield Site(Kind.CELL, formula, sheet)
        for element in outside_cells(sheet):
            name = local_name(element)
            if name in RULE_FORMULAS and element.text:
                is_sparkline = local_name(element.getparent()).startswith("sparkline")
                yield Site(Kind.SPARKLINE if is_sparkline else Kind.RULE, element, sheet)
            elif name == "cfvo" and element.get("val"):
                yield Site(Kind.RULE, element, sheet, "val")
            elif name == "hyperlink" and element.get("location") and not element.get(RELATIONSHIP_ID):
                yield Site(Kind.LINK, element, sheet, "location")
            elif name == "controlPr":
                yield from control_sites(element, sheet)
    for table in sheet.tables:
        for element in table.root.iter(tag("calculatedColumnFormula"), tag("totalsRowFormula")):
            yield Site(Kind.TABLE, element, sheet)
    for part in package.related(sheet.part, "drawing", "ctrlProp", "vmlDrawing"):
        # The boxes of notes are not always well-formed XML, so they are only parsed if they hold a control.
        if not part.endswith(".vml") or package.may_contain(part, *CONTROL_ELEMENTS):
            for element in package.tree(part).iter("{*}*"):
                yield from control_sites(element, sheet)
    for part in map(relationships_name, [sheet.part, *package.related(sheet.part, "drawing")]):
        for element in package.tree(part) if part in package.parts else []:
            if element.get("Target", "").startswith("#"):
                yield Site(Kind.LINK, element, sheet, "Target")
    yield from chart_sites(document, [sheet.part])


def control_sites(element: Element, sheet: Worksheet) -> Iterator[Site]:
    if local_name(element) in CONTROL_ELEMENTS:
        yield Site(Kind.CONTROL, element, sheet)
    # A picture that shows a range of cells names them in `cellRange`.
    for name in (*CONTROL_ATTRIBUTES, "cellRange"):
        if element.get(name):
            yield Site(Kind.CONTROL, element, sheet, name)


def outside_cells(sheet: Worksheet) -> list[Element]:
    """Every element of a sheet but its rows and cells."""
    return [element for section in sheet.root if section is not sheet.data for element in section.iter("{*}*")]


def sites_of_references(document: Document, sheet: Worksheet) -> list[Site]:
    """Every site, after splitting the shared formulas that refer to `sheet`, since they may not all change alike."""
    for other in document.sheets:
        if other.package.may_contain(other.part, "f"):
            masters = [Site(Kind.CELL, master, other) for master in other.shared_masters.values()]
            tokens = ((site, token) for site in masters for token in TOKEN.finditer(site.text))
            if masters and (other is sheet or any(site.refers_to(token, sheet) for site, token in tokens)):
                other.unshare_formulas()
    return list(all_sites(document))


def rewrite_sites(sites: Iterable[Site], change: Callable[[Token], str | None]) -> None:
    for site in list(sites):
        if (text := rewrite(site.text, change)) != site.text:
            site.text = text


def mark_resized(document: Document, site: Site) -> None:
    """Notes that a reference covers more or fewer cells than before, so that what was computed from it is stale."""
    if site.kind is Kind.CELL and site.home:
        site.home.edited.add(site.element.getparent())
    elif site.kind is Kind.NAME:
        document.resized_names.add(site.element.get("name").casefold())
    elif site.kind is Kind.CHART:
        document.repointed.add(site.element)
