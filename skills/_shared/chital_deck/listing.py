"""Tells what is on a slide, under the addresses that `Deck` takes."""

import json
import re
from collections import Counter
from typing import Any

from chital_deck.edit_chart import read_chart
from chital_deck.edit_table import cells_of
from chital_deck.edit_text import is_bulleted, level_of
from chital_deck.shapes import TITLES, box_of, find, first, leaves, role, tag, text_of
from chital_deck.slide_list import RELATION_IDS, edited_xml, kind_of

NOTES = ".//p:sp[.//p:ph[@type='body']]"


def shapes_by_key(slide: Any) -> dict[str, Any]:
    """A shape's key is its id, which edits do not change. Some programs repeat ids, so repeats get a suffix."""
    shapes, seen = {}, Counter[int]()
    for shape in leaves(slide.shapes):
        seen[shape.shape_id] += 1
        shapes[f"{shape.shape_id}-{seen[shape.shape_id]}".removesuffix("-1")] = shape
    return shapes


def kind(shape: Any) -> str:
    if getattr(shape, "has_chart", False):
        return "chart"
    if getattr(shape, "has_table", False):
        return "table"
    if tag(shape.element) == "graphicFrame":
        return "diagram" if text_parts(shape) else "object"
    if tag(shape.element) == "pic":
        return "picture"
    return "text" if shape.has_text_frame else "line"


def text_parts(shape: Any) -> list[Any]:
    """The other parts that hold a shape's text: a chart and its text boxes, or SmartArt and its cached drawing."""
    keys = [key for key in find(shape.element, RELATION_IDS) if key in shape.part.rels]
    parts = [shape.part.related_part(key) for key in keys if kind_of(shape.part.rels[key]) in ("chart", "diagramData")]
    for part in list(parts):
        parts += [link.target_part for link in part.rels.values() if kind_of(link) == "chartUserShapes"]
        with edited_xml(part) as root:
            keys = find(root, ".//*[local-name()='dataModelExt']/@relId")
        parts += [shape.part.related_part(key) for key in keys if key in shape.part.rels]
    return parts


def related_text(shape: Any) -> list[str]:
    texts = []
    for part in text_parts(shape):
        with edited_xml(part) as root:
            texts += [text_of(paragraph) for paragraph in find(root, ".//a:p")]
    return [text for text in dict.fromkeys(texts) if text]


def notes_of(slide: Any) -> list[Any]:
    return find(slide.notes_slide.element, NOTES) if slide.has_notes_slide else []


def quoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def chart_lines(shape: Any) -> list[str]:
    categories, series = read_chart(shape.chart._chartSpace)
    lines = [f"categories {quoted(categories)}"]
    for name, values in series:
        numbers = [f"{float(v):.12g}" if re.fullmatch(r"-?[\d.]+([eE][-+]?\d+)?", v or "") else "None" for v in values]
        lines.append(f"{quoted(name)}: [{', '.join(numbers)}]")
    return lines


def describe_shape(shape: Any) -> tuple[str, list[str]]:
    """What the shape is, and the lines of its content."""
    what = kind(shape)
    if what == "table":
        return what, [quoted([text_of(cell) for cell in row]) for row in cells_of(shape.table._tbl)]
    if what == "chart":
        plots = find(shape.chart._chartSpace, ".//c:plotArea/*[c:ser]")
        return " + ".join(map(tag, plots)) or what, related_text(shape) + chart_lines(shape)
    if what == "text":
        paragraphs = [paragraph for paragraph in find(shape.element, "p:txBody/a:p") if text_of(paragraph)]
        top = min((level_of(one) for one in paragraphs if is_bulleted(shape, one)), default=0)
        marks = ["  " * (level_of(one) - top) + "- " if is_bulleted(shape, one) else "" for one in paragraphs]
        name = "title" if role(shape) in TITLES else "footer" if role(shape) == "ftr" else what
        return name, [mark + text_of(one) for mark, one in zip(marks, paragraphs, strict=True)]
    if what == "line":
        return what, []
    return what, related_text(shape) or [first(shape.element, "*/p:cNvPr/@descr") or shape.name]


def describe_slide(number: int, slide: Any) -> list[str]:
    hidden = ", hidden" if slide.element.get("show") in ("0", "false") else ""
    result = [f"Slide {number} ({slide.slide_layout.name}{hidden})"]
    for key, shape in shapes_by_key(slide).items():
        what, lines = describe_shape(shape)
        if not lines and role(shape) not in ("", "sldNum", "dt", "ftr"):
            what, lines = "empty placeholder", [""]
        if lines:
            left, top, width, height = map(round, box_of(shape))
            head = f"  {number}:{key} {what} at {left},{top} {width}x{height}:"
            result += [f"{head} {lines[0]}"] if len(lines) == 1 else [head, *(f"      {line}" for line in lines)]
    return result + [f"  notes: {quoted(text_of(notes))}" for notes in notes_of(slide) if text_of(notes)]
