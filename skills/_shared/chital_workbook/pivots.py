"""Pivot tables, which only a spreadsheet program can rebuild. One whose source changed is told to refresh on load."""

from dataclasses import dataclass

from chital_workbook.dependencies import Resolver
from chital_workbook.document import Document
from chital_workbook.package import RELATIONSHIP_ID, Element, tag
from chital_workbook.references import Area, find_area, respell
from chital_workbook.worksheet import Worksheet


@dataclass
class PivotSource:
    element: Element
    sheet: Worksheet
    area: Area

    def point_at(self, document: Document, area: Area, is_resized: bool) -> None:
        self.element.set("ref", respell(self.element.get("ref"), area))
        if is_resized:
            document.repointed.add(self.element)


def source_elements(document: Document) -> list[Element]:
    """Those in another workbook are left out."""
    roots = map(document.package.tree, document.package.related(document.part, "pivotCacheDefinition"))
    sources = [source for root in roots for source in root.iter(tag("worksheetSource"), tag("rangeSet"))]
    return [source for source in sources if not source.get(RELATIONSHIP_ID)]


def pivot_sources(document: Document) -> list[PivotSource]:
    sources = []
    for element in source_elements(document):
        sheet, area = document.find_sheet(element.get("sheet", "")), find_area(element.get("ref", ""))
        if sheet and area:
            sources.append(PivotSource(element, sheet, area))
        else:
            inputs = Resolver(document).inputs(element.get("name", ""), sheet)
            sources += [PivotSource(element, *found) for found in inputs.areas]
    return sources


def refresh_changed_pivots(document: Document) -> None:
    for source in pivot_sources(document):
        is_resized = (
            source.element in document.repointed or source.element.get("name", "").casefold() in document.resized_names
        )
        # The extent of a name such as OFFSET(...) is not known, so any change on its sheet counts.
        is_computed = Resolver(document).inputs(source.element.get("name", ""), source.sheet).is_opaque
        if is_resized or source.sheet.has_changes_in(source.area) or (is_computed and source.sheet.edited):
            source.element.getroottree().getroot().set("refreshOnLoad", "1")
            document.notify(
                f"The source of a pivot table, {source.sheet.label(source.area)}, has changed. The pivot table refreshes "
                "when the file is opened for editing. Until then it shows the old figures, so do not quote them."
            )
