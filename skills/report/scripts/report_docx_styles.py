"""An empty Word document with the house styles, so that a reader can restyle the report in one place."""

from typing import Any

import docx
from chital_theme import (
    ACCENT,
    INK,
    MUTED,
    NAVY,
    OFFICE_CODE_FONT,
    OFFICE_EAST_ASIAN,
    OFFICE_FONT,
    RULE,
    TINT,
    east_asian,
)
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls, qn
from docx.shared import Pt, RGBColor
from report_design import Design, TableDesign, set_document_properties
from report_outline import MARGIN, Report
from report_xml import element, field_mark, field_start

# Size, colour, bold, and the space before and after.
PARAGRAPHS = {
    "Normal": (11, INK, False, 0, 8),
    "Title": (26, NAVY, True, 0, 4),
    "Subtitle": (14, MUTED, False, 0, 4),
    "Byline": (10, MUTED, False, 0, 14),
    "Heading 1": (16, NAVY, True, 18, 6),
    "Heading 2": (13, ACCENT, True, 14, 4),
    "Heading 3": (11, NAVY, True, 10, 3),
    "Heading 4": (11, MUTED, True, 10, 3),
    "TOC Heading": (16, NAVY, True, 12, 6),
    "toc 1": (11, INK, False, 0, 2),
    "toc 2": (11, INK, False, 0, 2),
    "List Paragraph": (11, INK, False, 0, 4),
    "Quote": (11, MUTED, False, 6, 8),
    "Code": (9, INK, False, 6, 10),
    "Caption": (9.5, MUTED, False, 4, 12),
    "Table Caption": (9.5, MUTED, False, 10, 4),
    "Table Text": (10, INK, False, 3, 3),
    "Table Heading": (10, "FFFFFF", True, 3, 3),
    "Reference": (9.5, INK, False, 0, 4),
    "Footer": (9, MUTED, False, 0, 0),
}


def border(side: str, colour: str, eighths: int, gap: int) -> Any:
    return element("pBdr", element(side, val="single", sz=eighths, space=gap, color=colour))


def built_in_design(report: Report) -> Design:
    document: Any = docx.Document()
    set_document_properties(document, report)
    section = document.sections[0]
    section.page_width, section.page_height = map(Pt, report.page)
    section.left_margin = section.right_margin = section.top_margin = section.bottom_margin = Pt(MARGIN)
    # The template would open in compatibility mode.
    for setting in document.settings.element.xpath("//w:compatSetting[@w:name='compatibilityMode']"):
        setting.set(qn("w:val"), "15")

    set_fonts(document.styles.element, report.language)
    add_paragraph_styles(document.styles, report)
    document.styles.add_style("Hyperlink", WD_STYLE_TYPE.CHARACTER, True).font.color.rgb = RGBColor.from_string(ACCENT)
    code = document.styles.add_style("Inline Code", WD_STYLE_TYPE.CHARACTER)
    code.font.name, code.font.size = OFFICE_CODE_FONT, Pt(9.5)
    code.element.rPr.append(element("shd", val="clear", fill=TINT))
    document.styles.element.append(
        parse_xml(
            f'<w:style {nsdecls("w")} w:type="table" w:customStyle="1" w:styleId="ReportTable">'
            '<w:name w:val="Report Table"/><w:basedOn w:val="TableNormal"/><w:tblPr><w:tblBorders>'
            f'<w:bottom w:val="single" w:sz="4" w:color="{RULE}"/><w:insideH w:val="single" w:sz="4" w:color="{RULE}"/>'
            "</w:tblBorders></w:tblPr></w:style>"
        )
    )
    footer = section.footer.paragraphs[0]
    footer._p.extend([*field_start("PAGE"), footer.add_run("1")._r, field_mark("end")])

    ids = {style.name: style.style_id for style in document.styles if "List" not in style.name}
    ids["List Item"] = document.styles["List Paragraph"].style_id
    tables = TableDesign([element("tblStyle", val="ReportTable")], [element("shd", val="clear", fill=NAVY)], [[]])
    return Design(document, ids, tables)


def set_fonts(styles: Any, language: str) -> None:
    tag, font = east_asian(language)
    # The template's styles refer to theme fonts, which win over named ones and have no East Asian face.
    for fonts in styles.xpath("//w:rFonts"):
        fonts.attrib.clear()
        for script, name in {"ascii": OFFICE_FONT, "hAnsi": OFFICE_FONT, "eastAsia": font}.items():
            fonts.set(qn(f"w:{script}"), name)
    default = styles.xpath("w:docDefaults//w:lang")[0]
    default.set(qn("w:val"), "en-US" if language in OFFICE_EAST_ASIAN else language)
    default.set(qn("w:eastAsia"), tag)


def add_paragraph_styles(styles: Any, report: Report) -> None:
    # In the order that the schema demands, these come before the spacing.
    frames = {
        "Byline": [border("bottom", ACCENT, 12, 8)],
        "Quote": [border("left", ACCENT, 18, 10)],
        "Code": [border("left", TINT, 24, 4), element("shd", val="clear", fill=TINT)],
    }
    for name, (size, colour, bold, before, after) in PARAGRAPHS.items():
        if name not in styles:
            styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH, name.startswith("toc")).base_style = styles["Normal"]
        style = styles[name]
        for old in style.element.xpath("w:rPr | w:pPr/*[not(self::w:outlineLvl)]"):
            old.getparent().remove(old)
        style.element.get_or_add_pPr()[:0] = frames.get(name, [])
        style.font.size, style.font.bold, style.font.color.rgb = Pt(size), bold, RGBColor.from_string(colour)
        layout = style.paragraph_format
        layout.space_before, layout.space_after = Pt(before), Pt(after)
        # East Asian fonts bring generous line spacing of their own.
        loose = name in ("Normal", "List Paragraph", "Quote") and report.language not in OFFICE_EAST_ASIAN
        layout.line_spacing = 1.15 if loose else 1.0
        layout.keep_with_next = name.startswith("Heading") or name in ("TOC Heading", "Table Caption")
        layout.widow_control = True
    styles["Code"].font.name = OFFICE_CODE_FONT
    styles["Caption"].paragraph_format.alignment = WD_ALIGN_PARAGRAPH.CENTER
    styles["Footer"].paragraph_format.alignment = WD_ALIGN_PARAGRAPH.RIGHT
    for name, indent in {"Quote": 14, "Code": 7, "toc 2": 14, "Reference": 26}.items():
        styles[name].paragraph_format.left_indent = Pt(indent)
    styles["Reference"].paragraph_format.first_line_indent = Pt(-26)
