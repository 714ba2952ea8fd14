"""The Word document, with real headings, lists, links and page numbers."""

import io
from itertools import count
from pathlib import Path
from typing import Any

from chital_markdown import Block, Span, column_shares, plain
from chital_package import read_parts, write_parts
from chital_picture import read_picture
from chital_soffice import LibreOfficeMissing
from chital_theme import OFFICE_EAST_ASIAN, RULE, WIDE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml.ns import qn
from docx.shared import Pt
from report_contents import Entry, locate_headings
from report_design import Design
from report_docx_styles import border
from report_numbering import add_numbering, level, number_properties, restart_numbering
from report_outline import Report
from report_xml import element, field_mark, field_start, find, first, no_indent, remove, set_properties

INDENT = 20


def write_docx(report: Report, design: Design, output: Path) -> None:
    Writer(report, design).write()
    packed = io.BytesIO()
    design.document.save(packed)
    write_parts(output, read_parts(packed.getvalue()))


class Writer:
    def __init__(self, report: Report, design: Design) -> None:
        self.report, self.design, self.document, self.style_ids = report, design, design.document, design.style_ids
        self.bookmarks = count(1 + max(map(int, find(self.document.element, ".//w:bookmarkStart/@w:id")), default=0))
        self.starts_page = design.starts_on_new_page

    def write(self) -> None:
        report, design = self.report, self.design
        if report.title and "title" not in design.cover:
            self.title()
        headings = {f"_Toc{position}": block for position, block in enumerate(report.blocks) if block.level in (1, 2)}
        lines = self.contents(headings) if report.contents else []
        self.blocks(report.blocks)
        for number, spans in enumerate(report.references, 1):
            self.bookmark(self.paragraph([Span(f"[{number}]\t"), *spans], "Reference"), f"_Ref{number}")
        if lines and design.is_template:
            try:
                entries = locate_headings(self.document, [plain(block.spans) for block in headings.values()])
            except LibreOfficeMissing:
                entries = None
            if entries:
                self.fill_contents(lines, list(headings), entries)

    def title(self) -> None:
        report = self.report
        self.paragraph([Span(report.title)], "Title")
        if report.subtitle:
            self.paragraph([Span(report.subtitle)], "Subtitle")
        byline = self.paragraph([Span(report.byline)], "Byline")
        byline.alignment = self.document.paragraphs[-2].style.paragraph_format.alignment
        if not report.byline:
            byline.paragraph_format.line_spacing = Pt(1)

    def contents(self, headings: dict[str, Block]) -> list[Any]:
        """Writes links without page numbers, and returns their paragraphs."""
        self.leave_unnumbered(self.paragraph([Span(self.report.contents)], "TOC Heading"))
        lines = [self.paragraph([], f"toc {block.level}") for block in headings.values()]
        self.fill_contents(lines, list(headings), [Entry(plain(block.spans)) for block in headings.values()])
        if self.design.contents_end is not None:
            self.document.element.body.sectPr.addprevious(self.design.contents_end)
        else:
            self.starts_page = self.design.has_cover_page
        return lines

    def fill_contents(self, lines: list[Any], anchors: list[str], entries: list[Entry]) -> None:
        for line, anchor, entry in zip(lines, anchors, entries, strict=True):
            remove(*find(line._p, "*[not(self::w:pPr)]"))
            runs = [line.add_run(entry.text)._r]
            if entry.page is not None:
                stop = element("tab", val="right", leader="dot", pos=round(self.report.text_width * 20))
                set_properties(line._p.pPr, [element("tabs", stop)])
                page = [*field_start(f"PAGEREF {anchor} \\h"), line.add_run(str(entry.page))._r, field_mark("end")]
                runs += [line.add_run("\t")._r, *page]
            line._p.append(element("hyperlink", *runs, anchor=anchor))
        lines[0]._p[1:1] = field_start(r'TOC \o "1-2" \h' + (r" \n" if entries[0].page is None else r" \u"))
        lines[-1]._p.append(field_mark("end"))

    def leave_unnumbered(self, heading: Any) -> None:
        """The contents and the references are not chapters, though their style may be that of one."""
        if self.design.is_template:
            set_properties(heading._p.pPr, [number_properties(0, 0)])

    def bookmark(self, paragraph: Any, name: str) -> None:
        number = next(self.bookmarks)
        paragraph._p.insert(1, element("bookmarkStart", id=number, name=name))
        paragraph._p.append(element("bookmarkEnd", id=number))

    def paragraph(self, spans: list[Span], style: str, paragraph: Any = None) -> Any:
        paragraph = paragraph or self.document.add_paragraph()
        paragraph._p.style = self.style_ids[style]
        if self.starts_page:
            paragraph.paragraph_format.page_break_before, self.starts_page = True, False
        for span in spans:
            run = paragraph.add_run(span.text)
            run.bold, run.italic, run.font.strike = span.bold or None, span.italic or None, span.strike or None
            if span.code and style != "Code":
                run._r.style = self.style_ids["Inline Code"]
            if self.report.language in OFFICE_EAST_ASIAN and WIDE.search(span.text):
                # Quotation marks and dashes belong to both scripts, and would be set in the Latin font.
                run._r.rPr.get_or_add_rFonts().set(qn("w:hint"), "eastAsia")
            if span.citation or span.link:
                run._r.style = self.style_ids["Hyperlink"]
                link = element("hyperlink", run._r)
                paragraph._p.append(link)
                if span.citation:
                    run.font.superscript = True
                    link.set(qn("w:anchor"), f"_Ref{span.citation}")
                else:
                    link.set(qn("r:id"), self.document.part.relate_to(span.link, RELATIONSHIP_TYPE.HYPERLINK, True))
        return paragraph

    def blocks(self, blocks: list[Block], style: str = "Normal", depth: int = 0) -> None:
        for position, block in enumerate(blocks):
            match block.kind:
                case "heading":
                    heading = self.paragraph(block.spans, f"Heading {block.level}")
                    if self.report.references and block is self.report.blocks[-1]:
                        self.leave_unnumbered(heading)
                    if blocks is self.report.blocks:
                        self.bookmark(heading, f"_Toc{position}")
                case "paragraph" | "code":
                    paragraph = self.paragraph(block.spans, "Code" if block.kind == "code" else style)
                    if depth:
                        set_properties(paragraph._p.pPr, [no_indent(left=INDENT * 20 * depth)])
                case "list":
                    self.items(block, "Quote" if style == "Quote" else "List Item", depth)
                case "quote":
                    self.blocks(block.items[0], "Quote", depth)
                case "table":
                    self.table(block)
                case "image":
                    self.image(block)
                case "rule":
                    set_properties(self.paragraph([], "Normal")._p.pPr, [border("bottom", RULE, 4, 1)])

    def items(self, block: Block, style: str, depth: int) -> None:
        own = "List Bullet" if block.start is None else "List Number"
        number = None
        has_style = own in self.style_ids and style != "Quote"
        if has_style and not depth:
            path = f"w:style[@w:styleId='{self.style_ids[own]}']/w:pPr/w:numPr/w:numId/@w:val"
            number = restart_numbering(self.document, first(self.document.styles.element, path), block.start or 1)
        index = min(depth, 8)
        # Each list has a definition of its own, or Word would count on from the last one.
        marks = [number_properties(number or add_numbering(self.document, self.levels(block, index)), index)]
        if not number and self.design.is_template:
            marks.append(self.list_indent(index))
        for item in block.items:
            has_text = bool(item) and item[0].kind == "paragraph"
            paragraph = self.paragraph(item[0].spans if has_text else [], own if has_style else style)
            set_properties(paragraph._p.pPr, marks)
            self.blocks(item[1:] if has_text else item, style, depth + 1)

    def levels(self, block: Block, deepest: int) -> list[Any]:
        if block.start is None:
            return [level(n, 1, "bullet", "•–"[n % 2], indent=self.list_indent(n)) for n in range(deepest + 1)]
        return [level(n, block.start, "decimal", f"%{n + 1}.", indent=self.list_indent(n)) for n in range(deepest + 1)]

    def list_indent(self, depth: int) -> Any:
        return no_indent(left=INDENT * 20 * (depth + 1), hanging=INDENT * 18)

    def image(self, block: Block) -> None:
        paragraph = self.paragraph([], "Normal")
        paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
        # A fixed line height would show only a strip of the picture.
        set_properties(paragraph._p.pPr, [no_indent(), element("spacing", line=240, lineRule="auto")])
        data = io.BytesIO(read_picture(Path(block.path)).data)
        picture = paragraph.add_run().add_picture(data, width=Pt(self.report.image_width(block)))
        # LibreOffice would add a margin, and push a full-width picture out of the text.
        picture._inline.attrib.update({"distL": "0", "distR": "0"})
        if block.spans:
            picture._inline.docPr.set("descr", plain(block.spans))
            paragraph.paragraph_format.keep_with_next, paragraph.paragraph_format.space_after = True, 0
            self.paragraph(block.spans, "Caption").alignment = WD_ALIGN_PARAGRAPH.CENTER

    def table(self, block: Block) -> None:
        if block.spans:
            self.paragraph(block.spans, "Table Caption").paragraph_format.keep_with_next = True
        width = self.report.text_width
        widths = [Pt(width * share) for share in column_shares(block, width / self.design.tables.font_size / 0.52)]
        table = self.document.add_table(0, len(widths))
        design = self.design.tables
        set_properties(table._tbl.tblPr, [*design.table, element("tblW", w=round(width * 20), type="dxa")])
        table.autofit = False
        for column, size in zip(table.columns, widths, strict=True):
            column.width = size
        for number, cells in enumerate(block.rows):
            row = table.add_row()
            row._tr.get_or_add_trPr().append(element("cantSplit" if number else "tblHeader"))
            for cell, spans, align in zip(row.cells, cells, block.aligns, strict=True):
                paragraph = self.paragraph(spans, "Table Text" if number else "Table Heading", cell.paragraphs[0])
                paragraph.alignment = WD_ALIGN_PARAGRAPH[align.upper()]
                for text in paragraph.runs if len(widths) > 7 else []:
                    text.font.size = Pt(8)
                if not number or number + 1 < len(block.rows) <= 8:
                    paragraph.paragraph_format.keep_with_next = True
                look = design.stripes[(number - 1) % len(design.stripes)] if number else design.header
                set_properties(cell._tc.get_or_add_tcPr(), look + design.last_row * (number + 1 == len(block.rows)))
        # A table has no space after it, and two in a row would merge.
        gap = self.paragraph([], "Normal").paragraph_format
        gap.line_spacing, gap.space_after = Pt(10), 0
