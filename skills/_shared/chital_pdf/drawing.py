"""Draws on top of a page's content, and writes text on forms that have no fields."""

from typing import Any

from chital_cli import InputError, warn

from .file import PdfFile
from .font import ASCENT, LEADING, Font
from .geometry import Box, Matrix, View, union
from .objects import form_xobject, get, numbers, stream
from .page_text import PageText, Passage

BLANK = set("_＿.…:：")
GAP, MARGIN, SMALLEST_SIZE = 5, 18, 6


def draw(file: PdfFile, page: Any, drawings: list[tuple[Any, Matrix]]) -> None:
    """The old content is bracketed, because it may leave the coordinates or the clipping changed."""
    resources = dict((get(page, "Resources") or {}).items())
    xobjects = dict((get(page, "Resources", "XObject") or {}).items())
    content = "\nQ\n"
    for reference, matrix in drawings:
        name = f"/Added{reference.idnum}"
        while xobjects.get(name, reference) != reference:
            name += "a"
        xobjects[name] = reference
        content += f"q {numbers(*matrix)} cm {name} Do Q\n"
        if get(reference, "Subtype") is None:
            file.update(reference.get_object(), Subtype="Form")
    old = get(page, "Contents")
    streams = list(old) if isinstance(old, list) else [] if old is None else [page.raw_get("/Contents")]
    contents = [file.add(stream(b"q\n")), *streams, file.add(stream(content.encode()))]
    file.update(page, Contents=contents, Resources=resources | {"/XObject": xobjects})


def write_text(
    file: PdfFile, font: Font, number: int, text: str, x: float, y: float, size: float, width: float | None
) -> None:
    """The point is the top left corner of the text, measured from the top left corner of the page as shown."""
    page = file.page(number)
    view = View(page)
    lines = font.wrap(text, size, width or max(view.width - x - MARGIN, size))
    bottom = y + size * (1 + LEADING * (len(lines) - 1))
    if not (size > 0 and 0 <= x <= view.width - size and 0 <= y and bottom <= view.height):
        raise InputError(
            f"text at ({x:.0f}, {y:.0f}) runs off page {number}, which is {view.width:.0f} by {view.height:.0f} points"
        )
    rows = (font.show(line, x, -y - size * (ASCENT + row * LEADING), size) for row, line in enumerate(lines))
    drawing = form_xobject("0 g\n" + "".join(rows), Box(0, -view.height, view.width, 0), font.resources())
    draw(file, page, [(file.add(drawing), view.to_page)])


def place_beside(
    page_text: PageText, font: Font, label: Passage, text: str, size: float | None
) -> tuple[float, float, float]:
    """The corner and size for text after a label. It goes over a row of underscores, and shrinks to spare other text."""
    view = View(page_text.file.page(label.page))
    box = label.characters[-1].box.transformed(view.from_page)
    boxes = [(item.value, item.box.transformed(view.from_page)) for item in page_text.characters(label.page)]
    following = [(value, other) for value, other in boxes if other.shares_line(box) and other.left > box.right - 1]
    following.sort(key=lambda item: item[1].left)
    box = union([box, *(other for value, other in following[:1] if value in ":：")])
    limit = next(
        (other.left for value, other in following if value not in BLANK and not value.isspace()), view.width - MARGIN
    )
    wanted = size or min(11, max(8, box.height * 0.9))
    widest = max(map(font.width, text.split("\n"))) or 1
    fitted = min(wanted, (limit - box.right - GAP - 1) / widest)
    if fitted < SMALLEST_SIZE:
        raise InputError(f"{text[:30]!r} does not fit beside the label ({label.context}); place it with at= and width=")
    if fitted < wanted * 0.8:
        warn(f"{text[:30]!r} was shrunk to {fitted:.1f} points to fit beside its label")
    return box.right + GAP, -(box.top + box.bottom + fitted) / 2, fitted
