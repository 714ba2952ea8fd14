"""What a layout is for, judged by its placeholders, and where content can go without covering its artwork."""

import re
from functools import cached_property
from typing import Any

from chital_deck.clearance import Area, Clearance
from chital_deck.colours import Colours, contrast
from chital_deck.shapes import FOOTERS, TITLES, Box, box_of, find, first, lineage, outline_box, page_of, role
from chital_deck.styles import body_setting, insets, level_style, size_of

TEXT_ROLES = ("body", "obj", "subTitle")
# Placeholders alone cannot tell these apart, and the names of layouts are in their designer's language.
NAMES = {
    "special": r"clos|thank|\bend\b|agenda|contents|quote|结束|結束|结尾|末尾|封底|致谢|谢谢|目录|目錄|引用|引言",
    "section": r"section|divider|chapter|[节節][标標]|章[节節]|[过過]渡|转场",
    "cover": r"title slide|cover|封面|首页|[标標][题題](幻灯片|投影片|页)",
}


class Layout:
    """`kind` is cover, section, content, title only or special. The last is used only when an outline names it."""

    def __init__(self, layout: Any) -> None:
        self.source, self.name, self.page = layout, str(layout.name), page_of(layout.part)
        shapes = [shape for shape in layout.placeholders if role(shape) not in FOOTERS and box_of(shape).area]
        shapes.sort(key=self.reading_order)
        texts = [shape for shape in shapes if role(shape) in TEXT_ROLES]
        self.title = next((shape for shape in shapes if role(shape) in TITLES), None)
        if self.title is None:
            # Some designers use a text placeholder for the title.
            short = [shape for shape in texts if box_of(shape).height < self.page.height * 0.3]
            self.title = max(short, key=lambda shape: size_of(level_style(shape, 0)), default=None)
        others = [shape for shape in shapes if self.title is None or shape.element is not self.title.element]
        self.slots = [shape for shape in others if self.is_large(box_of(shape))]
        self.labels = [shape for shape in others if shape not in self.slots and role(shape) in TEXT_ROLES]
        self.texts = [shape for shape in others if role(shape) in TEXT_ROLES]
        self.kind = self.classify()

    def reading_order(self, shape: Any) -> tuple[int, float]:
        box = box_of(shape)
        return round(box.top / self.page.height * 8), box.left

    def is_large(self, box: Box) -> bool:
        return box.height >= self.page.height * 0.22 and box.width >= self.page.width * 0.14

    def classify(self) -> str:
        declared = self.source.element.get("type", "")
        if self.title is None or any(body_setting(s, "@vert", "horz") != "horz" for s in [self.title, *self.texts]):
            return "special"
        named = next((kind for kind, words in NAMES.items() if re.search(words, self.name, re.IGNORECASE)), "")
        if named or declared in ("title", "secHead"):
            return named or ("cover" if declared == "title" else "section")
        title = box_of(self.title)
        has_room = any(role(slot) != "subTitle" for slot in self.slots)
        if role(self.title) == "ctrTitle" and not has_room:
            return "cover"
        is_plain = all(role(slot) == "body" and box_of(slot).top >= title.top for slot in self.slots)
        is_opening = is_plain and len(self.texts) <= 3 and declared in ("", "cust", "tx", "titleOnly")
        if title.top > self.page.height * 0.22 and is_opening:
            return "cover" if any(role(shape) == "subTitle" for shape in self.texts) else "section"
        return "content" if self.slots else "title only" if title.bottom < self.page.height * 0.4 else "special"

    @cached_property
    def colours(self) -> Colours:
        return Colours(self.source)

    @cached_property
    def clearance(self) -> Clearance:
        footers = [outline_box(shape) for shape in self.source.placeholders if role(shape) in FOOTERS]
        return Clearance(self.colours, footers)

    @cached_property
    def areas(self) -> list[Area]:
        """Where content goes in each slot."""
        return [
            # A photograph is cropped to its frame, and artwork that meets the frame is a part of the design.
            Area(box_of(slot)) if role(slot) == "pic" else self.clearance.placeholder_area(box_of(slot))
            for slot in self.slots
        ]

    def area_in(self, slot: Any, is_text: bool) -> Area:
        """A chart, table or picture replaces its slot, so only text has the slot's own panel behind it."""
        return Area(box_of(slot)) if is_text and is_filled(slot) else self.areas[self.slots.index(slot)]

    @cached_property
    def shared_area(self) -> Area:
        """Where content goes if it is not spread over several placeholders."""
        if len(self.slots) == 1 and role(self.slots[0]) != "pic":
            return self.areas[0]
        if self.slots:
            return self.clearance.free_area(around([box_of(slot) for slot in self.slots]))
        page = self.page
        title = page._replace(left=page.width * 0.06, height=0) if self.title is None else box_of(self.title)
        left = min(max(title.left, page.width * 0.04), page.width * 0.3)
        right = max(page.width - min(left, page.width * 0.06), min(title.right, page.width * 0.96))
        top = min(title.bottom, page.height * 0.65) + page.height * 0.06
        return self.clearance.free_area(Box(left, top, right - left, page.height * 0.92 - top))

    @property
    def room(self) -> Box:
        return self.shared_area.box

    @property
    def extent(self) -> Box:
        """The box around all the places for content, with any artwork that lies between them."""
        return around([area.box for area in self.areas]) if self.slots else self.room

    @property
    def is_clear(self) -> bool:
        """Whether all the places for content are clear of artwork."""
        return all(area.is_clear for area in self.areas or [self.shared_area])

    @property
    def is_cramped(self) -> bool:
        """Whether artwork takes much of the room that the slots have."""
        return sum(area.box.area for area in self.areas) < sum(box_of(slot).area for slot in self.slots) * 0.8

    def line_box(self, placeholder: Any) -> Box:
        """The box of a title or label, narrowed if artwork stands in one end of it."""
        box, (left, _, right, _) = box_of(placeholder), insets(placeholder)
        if is_filled(placeholder) or outline_box(placeholder) != box:
            return box
        # Designers make room for an icon with a wide inset.
        text = box.inset(left, 0, right, 0)
        free = self.clearance.line_box(text)
        ink = self.colours.rgb(first(level_style(placeholder, 0), "a:defRPr/a:solidFill/*", "tx1"))
        # Text in a colour that shows only on the artwork is meant to be on it.
        if contrast(ink, self.colours.behind(free)) < 2 and (band := self.clearance.band_box(text, ink)) != text:
            free = band
        if free == text:
            return box
        start = box.left if free.left < text.left + 1 else free.left - max(left - 8, 0)
        end = box.right if free.right > text.right - 1 else free.right + max(right - 8, 0)
        return Box(start, box.top, end - start, box.height)

    def label_above(self, slot: Any) -> Any:
        """The small placeholder that heads a slot: a column's heading, or a subtitle."""
        box = box_of(slot)
        above = [label for label in self.labels if box_of(label).shares_columns(box) and box_of(label).top < box.top]
        under_title = [label for label in above if self.title is None or box_of(label).top > box_of(self.title).top]
        return under_title[-1] if under_title else None

    def label_below(self) -> Any:
        """The small placeholder for a source or footnote."""
        low = [label for label in self.labels if box_of(label).top > self.page.height * 0.78]
        return max(low, key=lambda label: box_of(label).width, default=None)

    def describe(self) -> str:
        names = {"obj": "any content", "body": "text", "subTitle": "text", "pic": "picture", "tbl": "table"}
        parts = ["title"] * (self.title is not None) + [names.get(role(slot), role(slot)) for slot in self.slots]
        return f"{self.name} ({self.kind}): {', '.join(parts + ['short text'] * len(self.labels)) or 'empty'}"


def around(boxes: list[Box]) -> Box:
    left, top = min(box.left for box in boxes), min(box.top for box in boxes)
    return Box(left, top, max(box.right for box in boxes) - left, max(box.bottom for box in boxes) - top)


def is_filled(placeholder: Any) -> bool:
    """Whether the placeholder has a panel of its own, which is meant to lie over what is behind it."""
    return any(find(element, "p:spPr/a:solidFill | p:spPr/a:gradFill") for element in lineage(placeholder))
