"""What a layout is for, judged by its placeholders, and where content can go without covering its artwork."""

import re
from functools import cached_property
from itertools import product
from typing import Any

from PIL import Image, ImageChops

from chital_deck.colours import Colours
from chital_deck.shapes import FOOTERS, TITLES, Box, artwork, box_of, find, outline_box, page_of, role, text_of
from chital_deck.styles import body_setting, level_style, size_of

TEXT_ROLES = ("body", "obj", "subTitle")
# Placeholders alone cannot tell these apart, and the names of layouts are in their designer's language.
NAMES = {
    "special": r"clos|thank|\bend\b|agenda|contents|quote|结束|結束|结尾|末尾|封底|致谢|谢谢|目录|目錄|引用|引言",
    "section": r"section|divider|chapter|[节節][标標]|章[节節]|[过過]渡|转场",
    "cover": r"title slide|cover|封面|首页|[标標][题題](幻灯片|投影片|页)",
}
CUTS = [step * 0.025 for step in range(13)]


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
    def room(self) -> Box:
        """Where content goes if it is not spread over several placeholders."""
        if self.slots:
            boxes = [box_of(slot) for slot in self.slots]
            left, top = min(box.left for box in boxes), min(box.top for box in boxes)
            right, bottom = max(box.right for box in boxes), max(box.bottom for box in boxes)
            return self.clear(Box(left, top, right - left, bottom - top))
        page = self.page
        title = page._replace(left=page.width * 0.06, height=0) if self.title is None else box_of(self.title)
        left = min(max(title.left, page.width * 0.04), page.width * 0.3)
        right = max(page.width - min(left, page.width * 0.06), min(title.right, page.width * 0.96))
        top = min(title.bottom, page.height * 0.65) + page.height * 0.06
        return self.clear(Box(left, top, right - left, page.height * 0.92 - top))

    def clear(self, box: Box) -> Box:
        """The largest part of the box that is free of artwork. What crosses its middle is a panel or a watermark."""
        footers = [shape for shape in self.source.placeholders if role(shape) in FOOTERS]
        boxes = [outline_box(shape) for shape in [*artwork(self.source), *footers]]
        obstacles = [other for other in boxes if other.overlaps(box) and not other.overlaps(box.middle(0.4))]
        painted = self.painted_artwork(box)
        margin = self.page.height * 0.01
        for cuts in sorted(product(CUTS, repeat=4), key=lambda c: -(1 - c[0] - c[2]) * (1 - c[1] - c[3])):
            part = box.inset(*(cut * side for cut, side in zip(cuts, box[2:] * 2, strict=True)))
            around = part.inset(*[-margin] * 4) if any(cuts) else part
            if not any(map(around.overlaps, obstacles)) and not painted.crop(self.colours.pixels(around)).getbbox():
                return part
        return box

    def painted_artwork(self, box: Box) -> Image.Image:
        """A mask of bands and logos that are part of a background picture. It is empty for a photograph."""
        backdrop = self.colours.backdrop
        plain = Image.new("RGB", backdrop.size, self.colours.behind(box.middle(0.4)))
        mask = ImageChops.difference(backdrop, plain).convert("L").point(lambda level: 255 * (level > 48))
        pictured = any(find(page.element, ".//a:blip") for page in (self.source, self.source.slide_master))
        is_calm = not mask.crop(self.colours.pixels(box.middle(0.4))).getbbox()
        return mask if pictured and is_calm else Image.new("L", backdrop.size)

    def title_box(self) -> Box:
        """The title's box, narrowed if a logo or fixed text stands in one end of it."""
        box = box_of(self.title)
        for shape in artwork(self.source):
            logo = outline_box(shape)
            is_mark = find(shape.element, "self::p:pic") or text_of(shape.element)
            if is_mark and logo.overlaps(box.middle(0.96)) and not logo.shares_columns(box.middle(0.3)):
                if logo.left > box.left + box.width / 2:
                    box = box.inset(0, 0, box.right - logo.left + 6, 0)
                else:
                    box = box.inset(logo.right - box.left + 6, 0, 0, 0)
        return box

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
