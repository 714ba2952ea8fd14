"""Finds the figures and dates that an update has not touched, which may still be last period's."""

import re
from typing import Any

from chital_runs import PERIOD

from chital_deck.listing import chart_lines, kind, notes_of, related_text, shapes_by_key
from chital_deck.shapes import box_of, find, page_of, text_of

FIGURE = re.compile(rf"{PERIOD.pattern}|\d+(?:[.,]\d+)*%?")
# A chapter's number, or one that was typed before a list item, is no figure.
NUMBERING = re.compile(r"^(?:0\d$|(?:PART|Part) ?\d+|\d{1,2}[.、)）](?!\d))")


class Changes:
    """Remembers what has been written, by the element that it was written in."""

    def __init__(self) -> None:
        self.rewritten: set[Any] = set()
        self.inserted: dict[Any, list[str]] = {}

    def copy(self, source: Any, target: Any) -> None:
        for old, new in zip(*(find(root, "p:cSld/p:spTree//*") for root in (source, target)), strict=True):
            if old in self.rewritten:
                self.rewritten.add(new)
            if old in self.inserted:
                self.inserted[new] = list(self.inserted[old])

    def is_rewritten(self, element: Any) -> bool:
        return any(one in self.rewritten for one in (element, *element.iterancestors()))

    def old_figures(self, text: str, owner: Any) -> list[str]:
        for new in sorted(filter(None, self.inserted.get(owner, [])), key=len, reverse=True):
            text = re.sub(rf"(?<![\d.,]){re.escape(new)}(?!\d)" if new[0].isdigit() else re.escape(new), " ", text)
        return FIGURE.findall(NUMBERING.sub("", text))

    def old_text(self, element: Any) -> list[str]:
        """The paragraphs that have old figures, or for a table, just those figures."""
        paragraphs = [one for one in find(element, ".//a:p") if not self.is_rewritten(one)]
        found = [(text_of(one), self.old_figures(text_of(one), element)) for one in paragraphs]
        if find(element, ".//a:tbl"):
            figures = [figure for _, figures in found for figure in figures]
            return [f"table with {shorten(', '.join(figures))}"] if figures else []
        return [mention(text, figures) for text, figures in found if figures]

    def untouched(self, number: int, slide: Any) -> list[str]:
        if slide.element in self.rewritten:
            return []
        lines = []
        for key, shape in shapes_by_key(slide).items():
            what, element = kind(shape), shape.element
            found = self.old_text(element)
            for text in related_text(shape):
                if figures := self.old_figures(text, element):
                    found.append(mention(text, figures))
            if element not in self.rewritten:
                if what == "chart":
                    found.append(f"chart data, {shorten(' '.join(chart_lines(shape)))}")
                elif what in ("picture", "object") and 0.08 < box_of(shape).area / page_of(slide.part).area < 0.85:
                    found.append(f"{what}, which may show old figures")
            lines += [f"{number}:{key} {line}" for line in found]
        for notes in notes_of(slide):
            lines += [f"{number} notes {line}" for line in self.old_text(notes)]
        touched = any(one in self.rewritten or one in self.inserted for one in slide.element.iter())
        if not lines and not touched and text_of(slide.element):
            lines.append(f'{number} nothing changed on "{shorten(text_of(slide.element))}"')
        return lines


def mention(text: str, figures: list[str]) -> str:
    return f'{", ".join(dict.fromkeys(figures))} in "{shorten(text)}"'


def shorten(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= 100 else text[:99] + "…"
