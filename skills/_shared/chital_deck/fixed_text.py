"""The text that slides get from their layouts and masters, such as a line with the company's name and the year."""

from collections.abc import Mapping
from typing import Any

from chital_runs import replace_all

from chital_deck.edit_text import lines_in
from chital_deck.shapes import artwork, find, role, text_of


def fixed_shapes(presentation: Any) -> list[Any]:
    """The elements with fixed text that show on at least one slide."""
    layouts = {slide.slide_layout.part: slide.slide_layout for slide in presentation.slides}
    elements = [shape.element for layout in layouts.values() for shape in artwork(layout)]
    return [element for element in dict.fromkeys(elements) if text_of(element)]


def footer_defaults(presentation: Any) -> list[Any]:
    """The footers of all layouts and masters, which a slide that is added later starts with."""
    pages = [page for master in presentation.slide_masters for page in (master, *master.slide_layouts)]
    return [shape.element for page in pages for shape in page.placeholders if role(shape) == "ftr"]


def replace_in(element: Any, changes: Mapping[str, str]) -> list[str]:
    """Returns the old texts that it found."""
    lines = [line for paragraph in find(element, ".//a:p") for line in lines_in(paragraph)]
    return [old for line in lines for old in replace_all(line, changes)]
