"""Measures text, and makes it fit with explicit sizes, since PowerPoint does not apply autofit when it opens a file."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from chital_theme import WIDE, font_file
from PIL import ImageFont

from chital_deck.colours import theme_of
from chital_deck.shapes import (
    EMU,
    Box,
    artwork,
    box_of,
    drawing,
    find,
    first,
    leaves,
    master_of,
    outline_box,
    page_of,
    remove,
    role,
    tag,
)
from chital_deck.styles import body_setting, insets, level_style, merge, set_property

LINE = 1.2
# Closing punctuation stays with the character before it, as it may not start a line.
WORD = re.compile(rf"{WIDE.pattern}[，。、；：！？）》”]*|(?:(?!{WIDE.pattern})\S)+\s*|\s+")
# Noto stands in for every font. These are the widths of Latin letters compared with its own, rounded up.
FONT_WIDTHS = {"calibri": 0.94, "times new roman": 0.94, "arial": 1.02, "helvetica": 1.02, "verdana": 1.16}
OTHER_FONT_WIDTH = 1.1
AUTOFIT = "*[self::a:normAutofit or self::a:spAutoFit or self::a:noAutofit]"


@cache
def font(bold: bool) -> Any:
    return ImageFont.truetype(str(font_file(bold)), 100)


@cache
def ems(word: str, bold: bool) -> float:
    return float(font(bold).getlength(word)) / 100


@dataclass
class Run:
    element: Any
    size: float
    word_widths: list[float]


@dataclass
class Paragraph:
    element: Any
    style: Any
    runs: list[Run]

    @property
    def size(self) -> float:
        return max(run.size for run in self.runs)

    def spacing(self, name: str, default: float = 0) -> float:
        if points := first(self.style, f"a:{name}/a:spcPts/@val"):
            return int(points) / 100
        percent = first(self.style, f"a:{name}/a:spcPct/@val")
        return self.size * LINE * (default if percent is None else int(percent) / 100000)

    def lines(self, width: float, scale: float) -> int:
        room = max((width - int(self.style.get("marL", 0)) / EMU) / scale, self.size)
        lines, used = 1, 0.0
        for run in self.runs:
            if tag(run.element) == "br":
                lines, used = lines + 1, 0
            for length in run.word_widths:
                if used and used + length > room:
                    lines, used = lines + 1, 0
                extra, used = divmod(used + length, room)
                lines += int(extra)
        return lines


class Text:
    """The measured text of a shape, or of one cell if the shape is a table."""

    def __init__(self, shape: Any, cell: Any = None) -> None:
        self.shape, self.levels = shape, cache(lambda level: level_style(shape, level))
        self.paragraphs = [self.read(p) for p in find(shape.element if cell is None else cell, "*/a:p")]
        self.size = max((paragraph.size for paragraph in self.paragraphs), default=18)

    def read(self, paragraph: Any) -> Paragraph:
        style = merge("pPr", [self.levels(int(first(paragraph, "a:pPr/@lvl", 0))), *find(paragraph, "a:pPr")])
        runs = []
        for element in find(paragraph, "a:r | a:fld | a:br") or [paragraph]:
            shown = merge("rPr", [*find(style, "a:defRPr"), *find(element, "a:rPr | a:endParaRPr")])
            size, bold = int(shown.get("sz")) / 100, shown.get("b") in ("1", "true")
            text = str(first(element, "a:t/text()", ""))
            latin, tracking = font_width(self.shape.part, shown), int(shown.get("spc", 0)) / 100
            widths = [
                ems(word, bold) * size * (1 if WIDE.match(word) else latin) + tracking * len(word)
                for word in WORD.findall(text.upper() if shown.get("cap") == "all" else text)
            ]
            runs.append(Run(element, size, widths))
        return Paragraph(paragraph, style, runs)

    def height(self, width: float, scale: float = 1) -> float:
        if not self.paragraphs:
            return 0
        total = -self.paragraphs[0].spacing("spcBef") - self.paragraphs[-1].spacing("spcAft")
        for paragraph in self.paragraphs:
            total += paragraph.lines(width, scale) * paragraph.spacing("lnSpc", 1)
            total += paragraph.spacing("spcBef") + paragraph.spacing("spcAft")
        return total * scale

    def resize(self, scale: float) -> None:
        """Sizes are written only if they change, so that changing the layout still has an effect."""
        # Where the master has no text styles, each program has a default size of its own.
        inherits = not role(self.shape) or find(master_of(self.shape.part).element, "p:txStyles")
        for paragraph in [] if scale == 1 and inherits else self.paragraphs:
            for run in paragraph.runs:
                is_empty = run.element is paragraph.element
                properties = run.element.get_or_add_endParaRPr() if is_empty else run.element.get_or_add_rPr()
                properties.set("sz", str(max(int(run.size * scale * 2 + 0.01) * 50, 100)))
            for name in "lnSpc", "spcBef", "spcAft":
                if points := int(first(paragraph.style, f"a:{name}/a:spcPts/@val", 0)):
                    spacing = drawing(f'<a:{name}><a:spcPts val="{int(points * scale)}"/></a:{name}>')
                    set_property(paragraph.element.get_or_add_pPr(), spacing)

    def loosen(self) -> None:
        for paragraph in self.paragraphs[1:]:
            gap = paragraph.size * (0.35 if find(paragraph.element, "a:pPr[@lvl > 0]") else 0.65)
            leading = paragraph.spacing("lnSpc", 1) - paragraph.size * LINE + paragraph.spacing("spcAft")
            if gap - leading > paragraph.spacing("spcBef") + 1:
                spacing = f'<a:spcBef><a:spcPts val="{round(gap - max(leading, 0)) * 100}"/></a:spcBef>'
                set_property(paragraph.element.get_or_add_pPr(), drawing(spacing))

    def load(self, size: float) -> float:
        """The share of the shape's room that the text needs if its largest letters have this size."""
        room = box_of(self.shape).inset(*insets(self.shape))
        if body_setting(self.shape, "@vert", "horz") != "horz":
            room = Box(0, 0, room.height, room.width)
        columns = int(body_setting(self.shape, "@numCol", 1))
        width = room.width / columns - int(body_setting(self.shape, "@spcCol", 0)) / EMU * (columns - 1) / columns
        if body_setting(self.shape, "@wrap") == "none":
            width = unwrapped_width(self.shape, self.paragraphs[0].style.get("algn", "l"))
        # Designers often draw a box a little lower than its one line, which shows well all the same.
        height = room.height + min(sum(insets(self.shape)[1::2]), size * 0.4) * (len(self.paragraphs) == 1)
        return self.height(width, size / self.size) / max(height * columns, 1)

    def fitting_size(self, smallest: float, largest: float | None = None, load: float = 1) -> float:
        """The largest size at which the text fits, or the smallest that is allowed."""
        size = min(self.size, largest or self.size)
        while size - 1 >= smallest and self.load(size) > load:
            size -= 1
        return size

    def set_size(self, size: float) -> None:
        self.resize(size / self.size)
        if (autofit := body_setting(self.shape, AUTOFIT)) is not None and tag(autofit) != "noAutofit":
            body = first(self.shape.element, "p:txBody/a:bodyPr")
            remove(*find(body, AUTOFIT))
            body.insert(len(find(body, "a:prstTxWarp")), drawing("<a:noAutofit/>"))


def loosen(shapes: list[Any]) -> None:
    """Spaces out the paragraphs of shapes that stand side by side, if all of them are half empty."""
    texts = [Text(shape) for shape in shapes]
    if all(text.load(text.size) <= 0.55 for text in texts):
        for text in texts:
            text.loosen()


def font_width(part: Any, properties: Any) -> float:
    name = first(properties, "a:latin/@typeface", "+mn-lt")
    if name.startswith("+"):
        name = theme_font(master_of(part).part, "major" if name.startswith("+mj") else "minor")
    return FONT_WIDTHS.get(name.lower().removesuffix(" light"), OTHER_FONT_WIDTH)


@cache
def theme_font(master_part: Any, kind: str) -> str:
    return str(first(theme_of(master_part.slide_master), f".//a:{kind}Font/a:latin/@typeface", ""))


def unwrapped_width(shape: Any, align: str) -> float:
    """Text that does not wrap runs on past its box, as far as the edge of the slide."""
    box, page = box_of(shape), page_of(shape.part)
    middle = box.left + box.width / 2
    return {"ctr": 2 * min(middle, page.width - middle), "r": box.right}.get(align, page.width - box.left) - 14


def free_height(shape: Any) -> float:
    """How tall a shape on a slide can become before it meets another, leaves its panel or nears the slide's edge."""
    box, limits = box_of(shape), [page_of(shape.part).height * 0.95]
    for other in [*leaves(shape.part.slide.shapes), *artwork(shape.part.slide_layout)]:
        around = outline_box(other)
        if other.element is not shape.element and around.shares_columns(box):
            if around.top > box.top + box.height / 2:
                limits.append(around.top - 4)
            elif around.holds(box):
                limits.append(around.bottom)
    return max(min(limits) - box.top, box.height)
