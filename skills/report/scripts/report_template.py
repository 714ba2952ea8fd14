"""Opens the user's DOCX or DOTX as an empty report: its page set-up, styles, headers, footers and cover stay."""

import io
import re
import zipfile
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import docx
from chital_cli import InputError
from chital_markdown import plain
from chital_package import CONTENT_TYPES, parse, read_parts, serialize
from docx.oxml.ns import nsmap, qn
from docx.shared import Pt
from lxml import etree
from report_cover import (
    CONTENTS,
    CONTENTS_HEADING,
    PAGE_END,
    add_missing_fields,
    field_paragraphs,
    fill_cover,
    find_cover,
    paragraphs_in,
)
from report_design import Design, set_document_properties
from report_numbering import add_numbering, level, level_of, link_style, number_properties
from report_outline import Report, walk
from report_template_styles import TYPED_NUMBERS, Styles, typed_number
from report_template_tables import table_design
from report_xml import element, find, first, remove, set_properties, text_of

DOCUMENT = b"wordprocessingml.document.main+xml"
# Parts that hold the old text's content, which matter only while the body refers to them.
CONTENT = ("image", "hyperlink", "chart", "header", "footer", "oleObject", "package", "aFChunk", "hdphoto", "control")
HISTORY = ("comments", "people", "thumbnail", "core-properties", "extended-properties")


def open_document(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    parts = read_parts(path)
    parts[CONTENT_TYPES] = parts[CONTENT_TYPES].replace(b"wordprocessingml.template.main+xml", DOCUMENT)
    if DOCUMENT not in parts[CONTENT_TYPES]:
        raise InputError(f"{path} is not a Word file without macros (DOCX or DOTX)")
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in parts.items():
            archive.writestr(name, without_broken_links(data) if name.endswith(".rels") else data)
    try:
        return docx.Document(packed)
    except (KeyError, ValueError, AttributeError, etree.XMLSyntaxError) as error:
        raise InputError(f"{path} is damaged ({error}); ask for a copy saved again in Word") from error


def without_broken_links(data: bytes) -> bytes:
    """WPS leaves relationships to a part called NULL, which Word ignores and python-docx does not."""
    return re.sub(rb'<Relationship [^>]*Target="[./]*NULL"[^>]*/>', b"", data)


def template_design(path: Path, report: Report) -> Design:
    document = open_document(path)
    body, styles = document.element.body, Styles(document)
    body.get_or_add_sectPr()
    inherit_headers(body)
    blocks = find(body, "*[not(self::w:sectPr)]")
    cover, fills_page = find_cover(blocks, styles)
    rest = blocks[len(cover) :]
    entries = [block for block in rest if is_contents(block, styles)]
    text = [block for block in rest if find(block, "self::w:p") and text_of(block).strip() and block not in entries]
    table = next((b for b in rest if find(b, "self::w:tbl[w:tr[2]][w:tblGrid/w:gridCol[2]]")), None)
    styles.choose(text, table)
    number_headings(document, styles, styles.sample_headings(text), report)

    section = main_section(body, text)
    contents_section = first(entries[-1], "(.//w:sectPr | following::w:sectPr)[1]") if entries else None
    heading = next((text_of(p) for p in paragraphs_in(entries) if CONTENTS_HEADING.fullmatch(text_of(p))), "")
    if entries and report.contents_wanted is None and any(block.kind == "heading" for block in report.blocks):
        report.contents = heading or report.contents_heading
    design = Design(document, styles.ids, table_design(styles, table), is_template=True)
    design.tables.font_size = (
        float(styles.inherited(styles.by_id[styles.ids["Table Text"]], "w:rPr/w:sz/@w:val", 20)) / 2
    )
    if report.contents and contents_section not in (None, section, body.sectPr):
        design.contents_end = element("p", element("pPr", deepcopy(contents_section)))
    body.replace(body.sectPr, deepcopy(section))
    remove(*rest)
    design.starts_on_new_page = fills_page and not find(cover[-1], PAGE_END)
    design.has_cover_page = fills_page
    set_page(document, report)

    forget_old_text(document, [] if design.contents_end is None else [design.contents_end])
    margins = [r.target_part.element for r in document.part.rels.values() if kind_of(r) in ("header", "footer")]
    title = next(iter(field_paragraphs(cover, styles).get("title", [])), None)
    design.cover = fill_cover(cover, margins, report, styles)
    if title is not None:
        add_missing_fields(title, design.cover, report, styles)
    set_document_properties(document, report)
    return design


def is_contents(block: Any, styles: Styles) -> bool:
    if find(block, CONTENTS):
        return True
    if not find(block, "self::w:p"):
        return False
    return str(styles.of(block).name_val).lower().startswith("toc") or bool(CONTENTS_HEADING.fullmatch(text_of(block)))


def inherit_headers(body: Any) -> None:
    """A section without a header has that of the one before, which may be about to go."""
    earlier: dict[tuple[str, str], Any] = {}
    for section in find(body, ".//w:sectPr"):
        own = {
            (mark.tag, mark.get(qn("w:type"))): mark for mark in find(section, "w:headerReference | w:footerReference")
        }
        section[:0] = [deepcopy(mark) for key, mark in earlier.items() if key not in own]
        earlier |= own


def main_section(body: Any, paragraphs: list[Any]) -> Any:
    """The section with the most text. The last may be an appendix on its side, or a back cover."""
    lengths = {section: 0 for section in reversed(find(body, ".//w:sectPr"))}
    for paragraph in paragraphs:
        lengths[first(paragraph, "(w:pPr/w:sectPr | following::w:sectPr)[1]")] += len(text_of(paragraph))
    return max(lengths, key=lambda section: lengths[section])


def set_page(document: Any, report: Report) -> None:
    section = document.sections[-1]
    width, height = (section.page_width or Pt(595)).pt, (section.page_height or Pt(842)).pt
    margins = sum(Pt(72).pt if margin is None else margin.pt for margin in (section.left_margin, section.right_margin))
    columns = int(first(section._sectPr, "w:cols/@w:num", 1))
    gaps = int(first(section._sectPr, "w:cols/@w:space", 425)) / 20 * (columns - 1)
    report.page = width, height
    report.text_width = (width - margins - (section.gutter or Pt(0)).pt - gaps) / columns


def number_headings(document: Any, styles: Styles, samples: dict[int, list[Any]], report: Report) -> None:
    """Turns numbers that the template's author typed into automatic ones, and removes those typed in the report."""
    levels = []
    for index in range(4):
        patterns = [typed_number(text_of(paragraph)) for paragraph in samples.get(index + 1, [])]
        pattern = max(patterns, key=patterns.count, default="")
        if not pattern:
            break
        kind, form = TYPED_NUMBERS[pattern]
        text = form.format(own=f"%{index + 1}", all=".".join(f"%{n + 1}" for n in range(index + 1)))
        levels.append(level(index, 1, kind, text, style=styles.ids[f"Heading {index + 1}"]))
    number = add_numbering(document, levels) if levels else 0
    numbered = set()
    for index in range(4):
        style = styles.by_id[styles.ids[f"Heading {index + 1}"]]
        if index < len(levels):
            set_properties(style.get_or_add_pPr(), [number_properties(number, index)])
        own, depth = (styles.inherited(style, f"w:pPr/w:numPr/w:{name}/@w:val", 0) for name in ("numId", "ilvl"))
        if (definition := level_of(document, own, int(depth))) is not None:
            link_style(definition, style.styleId)
            numbered.add(index + 1)
    remove_typed_numbers(report, numbered)


def remove_typed_numbers(report: Report, levels: set[int]) -> None:
    """A figure such as the 3.5 of "3.5 days" stays, unless it could be the number of that very heading."""
    places: dict[int, int] = {}
    for block in (block for block in walk(report.blocks) if block.level):
        places = {level: place for level, place in places.items() if level <= block.level}
        places[block.level] = places.get(block.level, 0) + 1
        text = plain(block.spans)
        figure = re.match(r"(?:\d+\.)+(\d+)\s", text)
        is_figure = figure is not None and int(figure[1]) != places[block.level]
        if block.level in levels and not is_figure and (pattern := typed_number(text)):
            block.spans[0] = replace(block.spans[0], text=re.sub(f"^{pattern}", "", block.spans[0].text))


def kind_of(relation: Any) -> str:
    return str(relation.reltype).rpartition("/")[2]


def forget_old_text(document: Any, also_kept: list[Any]) -> None:
    """Removes the pictures, links, comments and footnotes of the text that was dropped."""
    body = document.element.body
    remove(*find(body, ".//w:commentRangeStart | .//w:commentRangeEnd | .//w:r[w:commentReference] | .//w:del"))
    remove(*find(body, ".//w:bookmarkStart[not(@w:id = //w:bookmarkEnd/@w:id)]"))
    used = {key for root in (body, *also_kept) for key in find(root, f".//@*[namespace-uri()='{nsmap['r']}']")}
    for relations in document.part.rels, document.part.package.rels:
        for key, relation in list(relations.items()):
            kind = kind_of(relation)
            if kind.startswith(HISTORY) or (kind.startswith((*CONTENT, "diagram")) and key not in used):
                del relations[key]
            elif kind in ("footnotes", "endnotes"):
                notes, cited = parse(relation.target_part.blob), find(body, f".//w:{kind[:-1]}Reference/@w:id")
                old = find(notes, "*[not(@w:type) or @w:type='normal']")
                remove(*(note for note in old if note.get(qn("w:id")) not in cited))
                relation.target_part._blob = serialize(notes)
                if not cited:
                    relation.target_part.rels.clear()
    locks = "w:documentProtection | w:writeProtection | w:trackRevisions | w:docVars"
    remove(*find(document.settings.element, locks))
