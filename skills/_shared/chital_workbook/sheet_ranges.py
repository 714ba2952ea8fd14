"""Moves the ranges that a sheet's own features cover: merges, rules, filters, sparklines, widths and the like."""

from chital_workbook.package import Element, local_name, recount, tag
from chital_workbook.references import Area, address, parse_area, position_of
from chital_workbook.shift import Shift
from chital_workbook.sites import areas_in, outside_cells
from chital_workbook.worksheet import Worksheet

# Excel takes a file for damaged if one of these is there but empty.
LISTS = {
    *("mergeCells", "dataValidations", "hyperlinks", "protectedRanges", "ignoredErrors", "cellWatches", "cols"),
    *("conditionalFormattings", "sparklineGroups", "rowBreaks", "colBreaks", "ext", "extLst"),
}
# These ranges take in new rows and columns that are inserted at their end, since those inherit their format.
FORMAT_RULES = ("conditionalFormatting", "dataValidation")


def remove(element: Element) -> None:
    """Also removes the lists that this leaves empty."""
    parent = element.getparent()
    if parent is None:
        return
    parent.remove(element)
    if "count" in parent.attrib:
        recount(parent)
    if not len(parent) and local_name(parent) == "sparklines":
        remove(parent.getparent())
    elif not len(parent) and local_name(parent) in LISTS:
        remove(parent)


def covered_areas(element: Element) -> tuple[Element, str | None, list[Area]]:
    """The feature that an element gives the range of, the attribute that holds it (None for text) and the range."""
    if local_name(element) == "sqref":
        return element.getparent(), None, areas_in(element.text or "")
    attribute = "r" if local_name(element) == "cellWatch" else "sqref" if "sqref" in element.attrib else "ref"
    is_view = local_name(element) in ("selection", "dimension")
    return element, attribute, [] if is_view else areas_in(element.get(attribute, ""))


def set_areas(element: Element, attribute: str | None, areas: list[Area]) -> None:
    text = " ".join(map(str, areas))
    if attribute:
        element.set(attribute, text)
    else:
        element.text = text


def shift_elements(elements: list[Element], shift: Shift) -> None:
    for element in elements:
        owner, attribute, areas = covered_areas(element)
        moved = [new for area in areas if (new := shift.area(area))]
        name = local_name(owner)
        if name in FORMAT_RULES and shift.inserted:
            end, last = "bottom" if shift.in_rows else "right", shift.new_lines[-1]
            moved = [area._replace(**{end: last}) if getattr(area, end) == shift.start - 1 else area for area in moved]
        if moved == areas:
            continue
        if not moved or (name == "mergeCell" and moved[0].shape == (1, 1)):
            remove(owner)
            continue
        set_areas(element, attribute, moved)
        if name == "autoFilter" and not shift.in_rows:
            for criterion in element.findall(tag("filterColumn")):
                if column := shift.line(areas[0].left + int(criterion.get("colId"))):
                    criterion.set("colId", str(column - moved[0].left))
                else:
                    element.remove(criterion)


def shift_ranges(sheet: Worksheet, shift: Shift) -> None:
    shift_elements(outside_cells(sheet), shift)
    for pane in sheet.root.iterfind("{*}sheetViews/{*}sheetView/{*}pane"):
        shift_frozen_pane(pane, shift)
    for page_break in sheet.root.findall(f"{{*}}{'row' if shift.in_rows else 'col'}Breaks/{{*}}brk"):
        # A break's id is the number of the line before it.
        if line := shift.line(int(page_break.get("id", 0)) + 1):
            page_break.set("id", str(line - 1))
        else:
            page_break.getparent().set("manualBreakCount", str(len(page_break.getparent()) - 1))
            remove(page_break)
    for column in [] if shift.in_rows else sheet.root.findall("{*}cols/{*}col"):
        first, last = int(column.get("min")), int(column.get("max"))
        if span := shift.span(first, last):
            takes_new_columns = shift.inserted and last == shift.start - 1 and not column.get("hidden")
            column.attrib.update(
                {"min": str(span[0]), "max": str(shift.new_lines[-1] if takes_new_columns else span[1])}
            )
        else:
            remove(column)


def shift_frozen_pane(pane: Element, shift: Shift) -> None:
    attribute = "ySplit" if shift.in_rows else "xSplit"
    frozen = int(float(pane.get(attribute, 0)))
    if not pane.get("state", "").startswith("frozen") or shift.start > frozen:
        return
    # If every frozen line is deleted, one stays frozen, since the view's selections refer to that pane.
    frozen = max(1, shift.nearest(frozen + 1) - 1)
    row, column = position_of(pane.get("topLeftCell", "A1"))
    pane.set(attribute, str(frozen))
    pane.set("topLeftCell", address(frozen + 1, column) if shift.in_rows else address(row, frozen + 1))


def extend_filter(parent: Element, old_bottom: int, new_bottom: int) -> None:
    """Lengthens the filter of a sheet or a table, if it reaches `old_bottom`."""
    for element in parent.findall(tag("autoFilter")):
        area = parse_area(element.get("ref"))
        if old_bottom <= area.bottom < new_bottom:
            element.set("ref", str(area._replace(bottom=new_bottom)))
