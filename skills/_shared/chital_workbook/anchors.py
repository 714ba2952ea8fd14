"""Moves what is attached to cells when they move: charts, pictures, shapes, controls and notes."""

from chital_workbook.package import Element, local_name
from chital_workbook.references import parse_area
from chital_workbook.shift import Shift
from chital_workbook.worksheet import Worksheet


def anchored_parts(sheet: Worksheet) -> list[Element]:
    """Parsing them beforehand means that a damaged one stops an edit before it has begun."""
    parts = sheet.package.related(sheet.part, "drawing", "vmlDrawing", "comments", "threadedComment")
    return [*map(sheet.package.tree, parts), *(section for section in sheet.root if section is not sheet.data)]


def shift_anchors(roots: list[Element], shift: Shift) -> None:
    for root in roots:
        for anchor in root.iter("{*}twoCellAnchor", "{*}oneCellAnchor", "{*}anchor"):
            shift_drawing(anchor, shift)
        for note in list(root.iter("{*}comment", "{*}threadedComment")):
            if area := shift.area(parse_area(note.get("ref"))):
                note.set("ref", str(area))
            else:
                note.getparent().remove(note)
        for data in list(root.iter("{*}ClientData")):
            shift_legacy_shape(data, shift)


def moved_corners(first: int, last: int, shift: Shift, stretches: bool) -> tuple[int, int]:
    """Anchors count from 0. An object keeps its size if deleting would leave nothing of it."""
    new_first, new_last = shift.nearest(first + 1) - 1, shift.nearest(last + 1) - 1
    if not stretches or new_last <= new_first:
        new_last = new_first + last - first
    return min(new_first, shift.limit - 1), min(new_last, shift.limit - 1)


def shift_drawing(anchor: Element, shift: Shift) -> None:
    axis = "row" if shift.in_rows else "col"
    first, last = anchor.find(f"{{*}}from/{{*}}{axis}"), anchor.find(f"{{*}}to/{{*}}{axis}")
    if first is None or anchor.get("editAs") == "absolute":
        return
    is_control = local_name(anchor) == "anchor"
    stretches = not is_control and anchor.get("editAs", "twoCell") == "twoCell"
    corners = moved_corners(int(first.text), int((first if last is None else last).text), shift, stretches)
    for element, line in zip((first, last), corners, strict=True):
        if element is not None:
            element.text = str(line)


def shift_legacy_shape(data: Element, shift: Shift) -> None:
    """A note's box and a form control are VML shapes, anchored by eight numbers: a column, a row and offsets, twice."""
    anchor, cell = data.find("{*}Anchor"), data.find("{*}Row" if shift.in_rows else "{*}Column")
    distance = None
    if data.get("ObjectType") == "Note" and cell is not None:
        line = shift.line(int(cell.text) + 1)
        if not line:
            shape = data.getparent()
            shape.getparent().remove(shape)
            return
        distance, cell.text = line - 1 - int(cell.text), str(line - 1)
    if anchor is not None and distance != 0:
        numbers = [int(number) for number in anchor.text.split(",")]
        first, last = (2, 6) if shift.in_rows else (0, 4)
        old = numbers[first], numbers[last]
        new = moved_corners(*old, shift, False) if distance is None else (max(0, line + distance) for line in old)
        numbers[first], numbers[last] = new
        anchor.text = ", ".join(map(str, numbers))
