"""Finds the page and the automatic number of each heading, which only a word processor can know."""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from chital_soffice import convert
from pypdf import PdfReader
from report_xml import first


class Entry(NamedTuple):
    text: str
    page: int | None = None


def locate_headings(document: Any, headings: list[str]) -> list[Entry] | None:
    """Reads the bookmarks of a PDF from LibreOffice. Returns None if a heading is not among them."""
    with tempfile.TemporaryDirectory() as folder:
        draft, pdf = Path(folder) / "draft.docx", Path(folder) / "draft.pdf"
        document.save(str(draft))
        convert(draft, pdf)
        reader = PdfReader(pdf)
        marks = iter(
            [(str(mark.title), reader.get_destination_page_number(mark) or 0) for mark in flat(reader.outline)]
        )
    found = []
    for heading in headings:
        match = next((mark for mark in marks if squeezed(mark[0]).endswith(squeezed(heading))), None)
        if match is None:
            return None
        number = squeezed(match[0]).removesuffix(squeezed(heading))
        found.append((f"{number}{'' if number.endswith(('、', '）')) else ' '}{heading}".strip(), match[1]))
    # Where the text's section counts its pages anew, its first heading is taken to be on its first page.
    sections = [first(section._sectPr, "w:pgNumType/@w:start") for section in document.sections]
    offset = int(sections[0] or 1)
    if len(sections) > 1 and sections[-1] is not None:
        offset = int(sections[-1]) - (1 if len(sections) == 2 and not ends_with_contents(document) else found[0][1])
    return [Entry(text, page + offset) for text, page in found]


def ends_with_contents(document: Any) -> bool:
    """Whether the table of contents lies before the text's own section."""
    return (
        first(document.element.body, "w:p[.//w:instrText[starts-with(., 'TOC')]][following::w:p/w:pPr/w:sectPr]")
        is not None
    )


def flat(outline: list[Any]) -> list[Any]:
    return [mark for item in outline for mark in (flat(item) if isinstance(item, list) else [item])]


def squeezed(text: str) -> str:
    return "".join(text.split())
