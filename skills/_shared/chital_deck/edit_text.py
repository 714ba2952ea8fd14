"""Puts new text in an existing shape or cell, in the formatting of the text that was there."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from chital_cli import warn
from chital_markdown import NOT_IN_XML
from chital_runs import joined, rewrite, similarity
from chital_theme import WIDE

from chital_deck.fitting import AUTOFIT, Text, free_height
from chital_deck.shapes import box_of, drawing, find, first, page_of, place, remove, role, tag, text_of
from chital_deck.styles import body_setting, has_bullet, level_style, main_run, merge, set_property, size_of
from chital_deck.text import set_bullet

LINE = re.compile(r"(?:( *)(- ))?(.*)")


def lines_in(paragraph: Any) -> list[list[Any]]:
    """The text elements of a paragraph, in groups between line breaks and fields."""
    lines: list[list[Any]] = [[]]
    for element in find(paragraph, "a:r/a:t | a:br | a:fld"):
        if tag(element) == "t":
            lines[-1].append(element)
        else:
            lines.append([])
    return [line for line in lines if line]


def level_of(paragraph: Any) -> int:
    return int(first(paragraph, "a:pPr/@lvl", 0))


def is_bulleted(shape: Any, paragraph: Any) -> bool:
    return has_bullet(merge("pPr", [level_style(shape, level_of(paragraph)), *find(paragraph, "a:pPr")]))


def set_text(shape: Any, body: Any, text: str) -> None:
    """Each line becomes a paragraph. A line that starts with `- ` is a bullet, one level down for two spaces."""
    old = find(body, "a:p[a:r]") or find(body, "a:p")[:1] or [drawing("<a:p/>")]
    bullets = [paragraph for paragraph in old if is_bulleted(shape, paragraph)]
    top = min(map(level_of, bullets), default=0)
    lines = [match.groups() for line in NOT_IN_XML.sub("", text).split("\n") if (match := LINE.match(line))]
    marked = any(marker for _, marker, _ in lines)
    used: list[Any] = []
    remove(*find(body, "a:p"))
    for indent, marker, words in lines:
        level = min(top + len(indent or "") // 2, 8)
        if marker:
            alike = [paragraph for paragraph in bullets if level_of(paragraph) == level]
        else:
            plain = [paragraph for paragraph in old if paragraph not in bullets]
            alike = plain if marked else plain or [paragraph for paragraph in old if level_of(paragraph) == top]
        model = next((paragraph for paragraph in alike if paragraph not in used), (alike or bullets or old)[-1])
        used.append(model)
        paragraph = deepcopy(model)
        body.append(paragraph)
        set_words(paragraph, words)
        if marker and not alike:
            make_bullet(shape, paragraph, level)
        elif marked and not alike:
            properties = paragraph.get_or_add_pPr()
            properties.attrib.update({"lvl": "0", "marL": "0", "indent": "0"})
            set_property(properties, drawing("<a:buNone/>"))


def make_bullet(shape: Any, paragraph: Any, level: int) -> None:
    """Makes a bullet of a level that the old text did not have."""
    properties, style = paragraph.get_or_add_pPr(), level_style(shape, level)
    properties.set("lvl", str(level))
    remove(*find(properties, "a:buNone | a:buChar | a:buAutoNum | a:buBlip | a:buFont"))
    for name in "marL", "indent":
        properties.attrib.pop(name, None)
    if not has_bullet(style):
        size = int(first(paragraph, "a:r/a:rPr/@sz", 0)) / 100 or size_of(style)
        set_bullet(properties, size, level + 1, f'<a:buChar char="{"•–"[level % 2]}"/>')


def set_words(paragraph: Any, words: str) -> None:
    """A sentence that is much like the old one keeps its highlights. Otherwise `**` marks what is bold."""
    nodes, parts = find(paragraph, "a:r/a:t"), re.split(r"\*\*(.+?)\*\*", words)
    is_one_line = not find(paragraph, "a:br | a:fld")
    if nodes and words and is_one_line and len(parts) == 1 and similarity(joined(nodes), words) >= 0.6:
        rewrite(nodes, 0, len(joined(nodes)), words)
        return
    bold, usual = first(paragraph, "a:r[a:rPr/@b='1']"), main_run(paragraph)
    if len(parts) > 1:
        usual = first(paragraph, "a:r[not(a:rPr/@b='1')]", usual)
    ending = find(paragraph, "a:endParaRPr")
    remove(*find(paragraph, "*[not(self::a:pPr or self::a:endParaRPr)]"))
    for number, part in enumerate(parts):
        model = bold if number % 2 and bold is not None else usual
        properties = merge("rPr", ending if model is None else find(model, "a:rPr"))
        remove(*find(properties, "a:hlinkClick | a:hlinkMouseOver"))
        if number % 2:
            properties.set("b", "1")
        if WIDE.search(part) and properties.get("lang", "en")[:2] not in ("zh", "ja", "ko"):
            properties.set("lang", "zh-CN")
        if part:
            paragraph.add_r(part).insert(0, properties)
        elif not words:
            # An empty line or cell takes its height from this.
            remove(*ending)
            paragraph.append(merge("endParaRPr", [properties]))


@contextmanager
def refitting(shape: Any, address: str) -> Iterator[None]:
    """Makes a shape's text fit after a change. Text that was tight before may stay as tight as it was."""
    old, shrunk = Text(shape), int(body_setting(shape, "a:normAutofit/@fontScale", 100000)) / 100000
    words, allowed = text_of(shape.element), max(old.load(old.size * shrunk), 1) if old.paragraphs else 1
    yield
    if text_of(shape.element) == words:
        return
    text = Text(shape)
    if text.load(text.size * shrunk) <= allowed:
        return
    autofit, box = body_setting(shape, AUTOFIT), box_of(shape)
    grows = autofit is not None and tag(autofit) == "spAutoFit" and not role(shape)
    if grows and tag(shape.element.getparent()) == "spTree":
        place(shape, box._replace(height=min(box.height * text.load(text.size), free_height(shape))))
    allowed = min(allowed, 1.15)
    smallest = min(max(text.size * 0.6, 12 * page_of(shape.part).height / 540), text.size * 0.85)
    size = text.fitting_size(smallest, text.size * shrunk, allowed)
    if (load := text.load(size)) > allowed + 0.01:
        warn(f"{address}: the text would overflow, needing {load:.0%} of its room; cut it")
    if size != text.size or not grows:
        text.set_size(size)
