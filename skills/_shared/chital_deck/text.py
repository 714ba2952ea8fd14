"""Writes Markdown's paragraphs and lists into a shape, in the shape's own levels and bullets."""

from dataclasses import dataclass, replace
from typing import Any

from chital_cli import InputError
from chital_markdown import Block, Span
from chital_theme import OFFICE_CODE_FONT, WIDE, east_asian
from pptx.util import Pt

from chital_deck.colours import Colours, contrast, solid_fill
from chital_deck.shapes import box_of, drawing, find, first, lineage
from chital_deck.styles import has_bullet, level_style, set_property, shown_style, size_of

LINK_IN_TEXT_COLOUR = (
    '<a:extLst><a:ext uri="{A12FA001-AC4F-418D-AE19-62706E023703}"><ahyp:hlinkClr val="tx" '
    'xmlns:ahyp="http://schemas.microsoft.com/office/drawing/2018/hyperlinkcolor"/></a:ext></a:extLst>'
)


@dataclass
class Line:
    """One paragraph. `kind` is that of its block, or `item` for the first paragraph of a list item."""

    spans: list[Span]
    kind: str = "paragraph"
    depth: int = 0  # How many lists it is in.
    start: int | None = None


def lines_of(blocks: list[Block], depth: int = 0) -> list[Line]:
    result = []
    for block in blocks:
        if block.kind == "list":
            for item in block.items:
                inner = lines_of(item, min(depth + 1, 5))
                result += [replace(first, kind="item", start=block.start) for first in inner[:1]] + inner[1:]
        elif block.kind == "quote":
            result += [replace(inner, kind="quote") for inner in lines_of(block.items[0], depth)]
        elif block.kind in ("table", "image"):
            raise InputError(f"a {block.kind} cannot be in a list or a quote, or on a title or section slide")
        else:
            result.append(Line(block.spans, block.kind, depth))
    return result


def add_runs(paragraph: Any, spans: list[Span], language: str) -> None:
    for span in spans:
        for number, line in enumerate(span.text.split("\n")):
            if number:
                paragraph.add_line_break()
            run = paragraph.add_run()
            run.text, run.font.bold, run.font.italic = line, span.bold or None, span.italic or None
            properties = run._r.get_or_add_rPr()
            # The language decides the theme's East Asian font, the shapes of characters and where lines may break.
            properties.set("lang", east_asian(language)[0] if WIDE.search(line) else language)
            if span.strike:
                properties.set("strike", "sngStrike")
            if span.citation:
                properties.set("baseline", "30000")
            if span.code:
                run.font.name = OFFICE_CODE_FONT
            if span.link:
                run.hyperlink.address = span.link


def format_runs(element: Any, *children: str, size: float | None = None) -> None:
    """Formats all text inside the element. Code keeps its font."""
    for run in find(element, ".//a:r | .//a:br"):
        properties = run.get_or_add_rPr()
        if size:
            properties.set("sz", str(round(size * 2) * 50))
        for child in children:
            if not (child.startswith("<a:latin") and find(properties, "a:latin")):
                set_property(properties, drawing(child))


def keep_readable(shape: Any, colours: Colours) -> None:
    """Recolours text that would all but vanish, as it does where a designer coloured only the prompt."""
    colour, box = first(shown_style(shape), "a:defRPr/a:solidFill/*", "tx1"), box_of(shape)
    is_filled = any(find(one, "p:spPr/a:solidFill | p:spPr/a:gradFill | p:style") for one in lineage(shape))
    if not is_filled and colours.is_known(box) and contrast(colours.rgb(colour), colours.behind(box)) < 2:
        format_runs(shape.element, solid_fill(colours.ink(colours.behind(box))))


def keep_links_readable(slide: Any, colours: Colours) -> None:
    """Dark templates often keep Office's dark blue for links. This extension gives a link its text's colour."""
    if contrast(colours.rgb("hlink"), colours.behind(colours.page.middle(0.5))) < 3:
        for link in find(slide.element, ".//a:rPr/a:hlinkClick"):
            link.append(drawing(LINK_IN_TEXT_COLOUR))


def set_bullet(properties: Any, size: float, depth: int, bullet: str) -> None:
    hanging = Pt(size * (1.4 if "AutoNum" in bullet else 1))
    properties.set("marL", str(Pt(size * (depth - 1)) + hanging))
    properties.set("indent", str(-hanging))
    set_property(properties, drawing(f'<a:buFont typeface="{"+mn-lt" if "AutoNum" in bullet else "Arial"}"/>'))
    set_property(properties, drawing(bullet))


def write_body(shape: Any, lines: list[Line], language: str, accent: str) -> None:
    styles = [level_style(shape, level) for level in range(9)]
    # Many templates have plain text at the first level, and bullets from the second or third.
    first_bullet = next((level for level in range(3) if has_bullet(styles[level])), 0)
    has_prose = any(line.depth == 0 for line in lines)
    if not has_prose and size_of(styles[first_bullet]) < size_of(styles[0]) * 0.8:
        first_bullet = 0
    for number, line in enumerate(lines):
        paragraph = shape.text_frame.add_paragraph() if number else shape.text_frame.paragraphs[0]
        spans = [replace(span, bold=True) for span in line.spans] if line.kind == "heading" else line.spans
        add_runs(paragraph, spans, language)
        paragraph.level = level = first_bullet + line.depth - 1 if line.depth else 0
        style, properties = styles[level], paragraph._p.get_or_add_pPr()
        if not number:
            paragraph.space_before = 0
        if line.kind == "item" and line.start is not None:
            numbering = f'<a:buAutoNum type="arabicPeriod" startAt="{max(line.start, 1)}"/>'
            set_bullet(properties, size_of(style), line.depth, numbering)
            set_property(properties, drawing('<a:buSzPct val="100000"/>'))
        elif line.kind == "item" and not has_bullet(style):
            set_bullet(properties, size_of(style), line.depth, f'<a:buChar char="{"–•"[line.depth % 2]}"/>')
        elif line.kind != "item" and has_bullet(style):
            properties.set("marL", style.get("marL", "0") if line.depth else "0")
            properties.set("indent", "0")
            set_property(properties, drawing("<a:buNone/>"))
        if line.kind in ("heading", "quote"):
            format_runs(paragraph._p, solid_fill(accent))
        elif line.kind == "code":
            format_runs(paragraph._p, size=size_of(style) * 0.75)
