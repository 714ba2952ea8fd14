"""The interface for filling and annotating a PDF."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from chital_cli import InputError, warn

from . import annotations, drawing, filling
from .fields import describe, read_fields
from .file import PdfFile, reporting_damage, write_file
from .font import Font
from .geometry import View
from .objects import dictionaries, get
from .page_text import PageText
from .pages import page_numbers

# The lowest level of certification that allows each action. No level allows the others.
CERTIFICATION_LEVELS = {"filling in": 2, "annotating": 3}


class Pdf:
    """An open PDF. Nothing is written until `save`, which appends the changes to the original bytes."""

    def __init__(self, path: str | Path, *, author: str = "Chital", password: str = "") -> None:
        self.file, self.author = PdfFile(Path(path), password), author
        self.actions: set[str] = set()

    @cached_property
    def font(self) -> Font:
        return Font(self.file)

    @cached_property
    def text(self) -> PageText:
        return PageText(self.file)

    def fields(self) -> list[dict[str, Any]]:
        with reporting_damage(self.file.path):
            fields = [group[0] for group in read_fields(self.file).values() if group[0].kind != "button"]
            return [describe(field, self.file, self.text) for field in fields]

    def layout(self, page: int) -> list[str]:
        """The page's size, then each stretch of text with its left, top, right and bottom, in points as shown."""
        view = View(self.file.page(page))
        return [f"Page {page} is {view.width:.0f} by {view.height:.0f} points"] + [
            f"{box.left:.0f} {-box.top:.0f} {box.right:.0f} {-box.bottom:.0f} {text}"
            for text, box in self.text.phrases(page)
        ]

    def fill(self, values: Mapping[str, object]) -> None:
        self.begin("filling in")
        with reporting_damage(self.file.path):
            filling.fill(self.file, self.font, values)

    def flatten(self) -> None:
        self.begin("changing pages")
        with reporting_damage(self.file.path):
            filling.flatten(self.file, self.font)

    def write(
        self,
        text: object,
        *,
        beside: str | None = None,
        at: tuple[float, float] | None = None,
        page: int | None = None,
        occurrence: int | None = None,
        size: float | None = None,
        width: float | None = None,
    ) -> None:
        self.begin("changing pages")
        content = filling.plain_text(text)
        if beside is not None and at is None:
            label = self.text.choose(beside, page, occurrence)
            x, y, size = drawing.place_beside(self.text, self.font, label, "" if width else content, size)
            drawing.write_text(self.file, self.font, label.page, content, x, y, size, width)
        elif at is not None and page is not None and beside is None:
            drawing.write_text(self.file, self.font, page, content, *at, size or 10.5, width)
        else:
            raise InputError("pass either beside='a label', or page=N and at=(x, y)")

    def highlight(self, passage: str, comment: str = "", *, color: str = "yellow", **choice: Any) -> None:
        self.mark("Highlight", passage, comment, color, **choice)

    def underline(self, passage: str, comment: str = "", *, color: str = "blue", **choice: Any) -> None:
        self.mark("Underline", passage, comment, color, **choice)

    def strike_out(self, passage: str, comment: str = "", *, color: str = "red", **choice: Any) -> None:
        self.mark("StrikeOut", passage, comment, color, **choice)

    def mark(
        self,
        kind: str,
        passage: str,
        comment: str,
        color: str,
        page: int | None = None,
        occurrence: int | None = None,
        all: bool = False,
    ) -> None:
        self.begin("annotating")
        colour = annotations.parse_colour(color)
        for found in self.text.find(passage, page) if all else [self.text.choose(passage, page, occurrence)]:
            annotations.mark_passage(self.file, found, kind, colour, self.author, comment)

    def note(
        self,
        text: str,
        *,
        beside: str | None = None,
        at: tuple[float, float] | None = None,
        page: int | None = None,
        occurrence: int | None = None,
    ) -> None:
        self.begin("annotating")
        if beside is not None and at is None:
            passage = self.text.choose(beside, page, occurrence)
            page, at = passage.page, annotations.margin_beside(self.file, passage)
        elif at is None or page is None or beside is not None:
            raise InputError("pass either beside='a passage', or page=N and at=(x, y)")
        annotations.add_note(self.file, page, *at, self.author, text)

    def rotate(self, degrees: int, pages: str | int | None = None) -> None:
        """Turns pages clockwise."""
        self.begin("rearranging pages")
        if degrees % 90:
            raise InputError(f"pages turn by multiples of 90 degrees, not by {degrees}")
        for page in map(self.file.page, set(page_numbers(self.file, pages))):
            self.file.update(page, Rotate=int(View(page).rotation + degrees) % 360)

    def save(self, path: str | Path) -> None:
        if "font" in vars(self):
            self.font.embed()
        write_file(Path(path), self.file.updated_bytes())

    def begin(self, action: str) -> None:
        """Checks that the file allows the action, and says once what it does to a signature."""
        self.file.require(action)
        if action not in self.actions and self.file.is_signed():
            references = dictionaries(get(self.file.root, "Perms", "DocMDP", "Reference"))
            level = min((int(get(item, "TransformParams", "P") or 2) for item in references), default=3)
            if level >= CERTIFICATION_LEVELS.get(action, 4):
                warn(
                    f"the file is digitally signed; after {action}, viewers will say that it changed since the signing"
                )
            else:
                warn(f"the file is digitally signed, and {action} makes the signature invalid; tell the user")
        self.actions.add(action)
