"""Adds highlights, underlines, strike-outs and notes, each with an appearance so that every viewer shows it."""

import re
from datetime import UTC, datetime
from typing import Any

from chital_cli import InputError

from .file import PdfFile
from .geometry import Box, View, apply, turn, union
from .objects import form_xobject, get, numbers, text
from .page_text import Passage, lines_of

COLOURS = {"yellow": "FFE433", "green": "5CD673", "blue": "4D9FFF", "red": "E02424", "orange": "FFA033"}
# The height of the line in the box of the text, as a share of that box.
LINE_HEIGHTS = {"Underline": 0.06, "StrikeOut": 0.45}
PRINTED, NOTE_SIZE = 4, 16

Colour = list[float]


def parse_colour(name: str) -> Colour:
    code = COLOURS.get(name, name).removeprefix("#")
    if not re.fullmatch("[0-9A-Fa-f]{6}", code):
        raise InputError(f"the colour {name!r} must be one of {', '.join(COLOURS)}, or a code such as #FF8800")
    return [byte / 255 for byte in bytes.fromhex(code)]


def annotate(file: PdfFile, number: int, author: str, comment: str, drawing: Any, **entries: Any) -> None:
    page, now = file.page(number), text(datetime.now(UTC).strftime("D:%Y%m%d%H%M%SZ"))
    common = {"Type": "Annot", "P": page.indirect_reference, "F": PRINTED, "M": now, "CreationDate": now}
    own = {"T": text(author), "Contents": text(comment), "AP": {"N": file.add(drawing)}}
    file.update(page, Annots=[*(get(page, "Annots") or []), file.add(common | own | entries)])


def mark_passage(file: PdfFile, passage: Passage, kind: str, colour: Colour, author: str, comment: str) -> None:
    points: list[float] = []
    boxes = []
    content = f"/Blend gs {numbers(*colour)} rg\n"
    for line in lines_of(passage.characters, gap=3):
        boxes.append(union(character.box for character in line))
        # Each line is measured in its own direction of writing, so that an underline is under sideways text too.
        upright, back = boxes[-1].transformed(turn(-line[0].angle)), turn(line[0].angle)
        points += [value for corner in upright.corners() for value in apply(back, *corner)]
        if kind in LINE_HEIGHTS:
            bottom = upright.bottom + upright.height * (LINE_HEIGHTS[kind] - 0.035)
            upright = upright._replace(bottom=bottom, top=bottom + upright.height * 0.07)
        painted = upright.transformed(back)
        content += f"{numbers(painted.left, painted.bottom, painted.width, painted.height)} re f\n"
    resources = {"ExtGState": {"Blend": {"BM": "Multiply" if kind == "Highlight" else "Normal"}}}
    drawing = form_xobject(content, union(boxes), resources)
    annotate(file, passage.page, author, comment, drawing, Subtype=kind, Rect=union(boxes), QuadPoints=points, C=colour)


def margin_beside(file: PdfFile, passage: Passage) -> tuple[float, float]:
    """A place in the right margin, level with the passage and clear of other notes."""
    page = file.page(passage.page)
    view = View(page)
    x, y = view.width - NOTE_SIZE - 8, -passage.characters[0].box.transformed(view.from_page).top
    notes = [Box(*get(item, "Rect")) for item in get(page, "Annots") or [] if get(item, "Subtype") == "/Text"]
    for note in sorted((note.transformed(view.from_page) for note in notes), key=lambda note: -note.top):
        if note.right > x and abs(note.top + y) < NOTE_SIZE:
            y = -note.bottom + 2
    return x, min(max(y, 0), view.height - NOTE_SIZE)


def add_note(file: PdfFile, number: int, x: float, y: float, author: str, comment: str) -> None:
    view, colour = View(file.page(number)), parse_colour("yellow")
    if not (0 <= x < view.width and 0 <= y < view.height):
        raise InputError(f"({x}, {y}) is not on page {number}, which is {view.width:.0f} by {view.height:.0f} points")
    icon = f"{numbers(*colour)} rg 0.3 G 0.7 w 0.5 0.5 15 15 re B 3 11 m 13 11 l 3 8 m 13 8 l 3 5 m 9 5 l S"
    drawing = form_xobject(icon, Box(0, 0, NOTE_SIZE, NOTE_SIZE), {}, Matrix=turn(view.rotation))
    box = Box(x, -y - NOTE_SIZE, x + NOTE_SIZE, -y).transformed(view.to_page)
    annotate(file, number, author, comment, drawing, Subtype="Text", Name="Comment", Rect=box, C=colour)
