"""The names of WordprocessingML, and small operations on its elements."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TypeAlias

from chital_cli import InputError
from lxml import etree

Element: TypeAlias = etree._Element

NAMESPACES = {
    "w": "http://schemas.openxmlformats.org/wordprocessingml/2006/main",
    "w14": "http://schemas.microsoft.com/office/word/2010/wordml",
    "w15": "http://schemas.microsoft.com/office/word/2012/wordml",
    "wp": "http://schemas.openxmlformats.org/drawingml/2006/wordprocessingDrawing",
    "a": "http://schemas.openxmlformats.org/drawingml/2006/main",
    "c": "http://schemas.openxmlformats.org/drawingml/2006/chart",
    "pic": "http://schemas.openxmlformats.org/drawingml/2006/picture",
    "m": "http://schemas.openxmlformats.org/officeDocument/2006/math",
    "r": "http://schemas.openxmlformats.org/officeDocument/2006/relationships",
    "mc": "http://schemas.openxmlformats.org/markup-compatibility/2006",
}
CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@cache
def tag(name: str) -> str:
    """The full form of a name such as `w14:paraId`. The prefix `w` may be left out."""
    prefix, _, local = name.rpartition(":")
    return f"{{{NAMESPACES[prefix or 'w']}}}{local}"


def tags(names: str) -> tuple[str, ...]:
    return tuple(map(tag, names.split()))


PARAGRAPH, RUN, TABLE, ROW, CELL, ID, AUTHOR, FALLBACK = tags("p r tbl tr tc id author mc:Fallback")
INSERTIONS, DELETIONS = tags("ins moveTo"), tags("del moveFrom")
RANGE_MARKERS = tags("bookmarkStart bookmarkEnd commentRangeStart commentRangeEnd permStart permEnd")
PROPERTY_CHANGES = tags(
    "rPrChange pPrChange sectPrChange tblPrChange tblPrExChange tblGridChange trPrChange tcPrChange"
)
REVISIONS = INSERTIONS + DELETIONS + PROPERTY_CHANGES + tags("cellIns cellDel cellMerge numberingChange")


def make(name: str, *children: Element | None, **attributes: str) -> Element:
    element = etree.Element(tag(name), {tag(key): value for key, value in attributes.items()}, {"w": NAMESPACES["w"]})
    element.extend(child for child in children if child is not None)
    return element


def select(element: Element, path: str) -> list[Element]:
    return list(element.xpath(path, namespaces=NAMESPACES))


def first(element: Element, path: str) -> Element | None:
    return element.find(path, NAMESPACES)


def ancestor(element: Element, *names: str) -> Element | None:
    return next(element.iterancestors(*names), None)


def descendants(root: Element, *names: str) -> Iterator[Element]:
    """Skips the second copy of each text box, which Word writes for older programs."""
    return (element for element in root.iter(*names) if ancestor(element, FALLBACK) is None)


def remove(*elements: Element | None) -> None:
    for element in elements:
        if element is not None and element.getparent() is not None:
            element.getparent().remove(element)


def unwrap(element: Element) -> None:
    for child in list(element):
        element.addprevious(child)
    remove(element)


def child_at(parent: Element, name: str, index: int) -> Element:
    """The child of that name, which is created at the index if there is none."""
    if parent.find(tag(name)) is None:
        parent.insert(index, make(name))
    return parent.find(tag(name))


def mark_properties(paragraph: Element) -> Element:
    """The properties of a paragraph's mark, which also record whether the mark was inserted or deleted."""
    properties = child_at(paragraph, "pPr", 0)
    return child_at(properties, "rPr", len(properties) - len(select(properties, "w:sectPr | w:pPrChange")))


def signature(element: Element | None) -> list[tuple[str, list[tuple[str, str]]]]:
    """A value that is equal for two sets of properties if they say the same."""
    return [] if element is None else [(item.tag, sorted(item.items())) for item in element.iterdescendants("{*}*")]


def valid_text(value: object) -> str:
    text = "" if value is None else re.sub(r"\r\n?", "\n", str(value))
    if found := CONTROL_CHARACTER.search(text):
        raise InputError(f"Word cannot store the control character {found[0]!r} in {text[:40]!r}; take it out")
    return text
