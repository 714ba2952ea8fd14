"""Company documents for the tests, each made in a different way."""

import re

import docx
from deck_templates import picture, rewrite
from docx.enum.section import WD_ORIENT
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls, qn
from docx.shared import Pt, RGBColor
from harness import WORK

W = nsdecls("w")
OLD_PROSE = "旧正文：第二季度公司整体经营情况良好，各项指标均完成了年初制定的目标，重点项目进展顺利。"


def set_font(font, east_asian, size, colour=None, bold=None):
    font.name, font.size, font.bold = "Times New Roman", Pt(size), bold
    fonts = font.element.rPr.rFonts
    for name in [name for name in fonts.attrib if "Theme" in name]:
        del fonts.attrib[name]
    fonts.set(qn("w:eastAsia"), east_asian)
    if colour:
        font.color.rgb = RGBColor.from_string(colour)


def line(document, text, font, size, colour=None, centred=False, before=0):
    paragraph = document.add_paragraph()
    set_font(paragraph.add_run(text).font, font, size, colour)
    paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER if centred else None
    paragraph.paragraph_format.space_before = Pt(before)
    return paragraph


def field(paragraph, code, text):
    begin, separate, end = (
        f'<w:r {W}><w:fldChar w:fldCharType="{kind}"/></w:r>' for kind in ("begin", "separate", "end")
    )
    runs = (
        begin,
        f"<w:r {W}><w:instrText>{code}</w:instrText></w:r>",
        separate,
        f"<w:r {W}><w:t>{text}</w:t></w:r>",
        end,
    )
    paragraph._p.extend(map(parse_xml, runs))


def a4():
    document = docx.Document()
    section = document.sections[0]
    section.page_width, section.page_height = Pt(595), Pt(842)
    section.left_margin = section.right_margin = Pt(80)
    return document


def last_report():
    """As Chinese Word saves one: ids like `1`, numbered headings, a cover, contents and an appendix on its side."""
    document = a4()
    styles = document.styles
    set_font(styles["Normal"].font, "宋体", 12)
    set_font(styles["Body Text"].font, "宋体", 12)
    styles["Body Text"].element.pPr.append(parse_xml(f'<w:ind {W} w:firstLineChars="200" w:firstLine="480"/>'))
    levels = ""
    for index, (text, size) in enumerate([("%1", 16), ("%1.%2", 14)]):
        style = styles[f"Heading {index + 1}"]
        set_font(style.font, "黑体", size, "9E1B22", True)
        numbering = style.element.pPr.get_or_add_numPr()
        numbering.get_or_add_ilvl().val, numbering.get_or_add_numId().val = index, 40
        levels += (
            f'<w:lvl w:ilvl="{index}"><w:start w:val="1"/><w:numFmt w:val="decimal"/><w:pStyle w:val="{style.style_id}"/>'
            f'<w:suff w:val="space"/><w:lvlText w:val="{text}"/></w:lvl>'
        )
    numbering = document.part.numbering_part.element
    numbering.insert(0, parse_xml(f'<w:abstractNum {W} w:abstractNumId="40">{levels}</w:abstractNum>'))
    numbering.append(parse_xml(f'<w:num {W} w:numId="40"><w:abstractNumId w:val="40"/></w:num>'))

    document.add_picture(picture("#9E1B22"), width=Pt(90))
    line(document, "示例集团有限公司", "黑体", 30, "9E1B22", True, 100)
    line(document, "2024年第二季度经营报告", "黑体", 26, None, True, 40)
    line(document, "编号：JY-2024-02", "宋体", 14, None, True, 200)
    line(document, "编制：经营分析部", "宋体", 14, None, True)
    line(document, "二〇二四年七月", "宋体", 14, None, True)
    document.add_section()
    line(document, "目　录", "黑体", 16, None, True)
    field(document.add_paragraph(), 'TOC \\o "1-2"', "旧章节")
    section = document.add_section()
    section._sectPr.pgMar.addnext(parse_xml(f'<w:pgNumType {W} w:start="1"/>'))
    section.header.is_linked_to_previous = section.footer.is_linked_to_previous = False
    section.header.paragraphs[0].text = "示例集团 | 2024年第二季度经营报告"
    field(section.footer.paragraphs[0], "PAGE", "1")
    document.add_heading("旧章节", 1)
    document.add_comment(document.add_paragraph(OLD_PROSE, "Body Text").runs, "旧批注")
    document.add_picture(picture("teal"))
    table = document.add_table(3, 2, "Table Grid")
    for number, row in enumerate(table.rows):
        for cell in row.cells:
            set_font(cell.paragraphs[0].add_run("旧数据").font, "宋体", 10.5, None if number else "FFFFFF", not number)
            if not number:
                cell._tc.get_or_add_tcPr().append(parse_xml(f'<w:shd {W} w:val="clear" w:fill="9E1B22"/>'))
    appendix = document.add_section()
    appendix.orientation, appendix.page_width, appendix.page_height = WD_ORIENT.LANDSCAPE, Pt(842), Pt(595)
    document.add_paragraph("旧附录")
    document.save(path := WORK / "last-report.docx")

    def short_ids(data):
        ids = {b"Heading1": b"1", b"Heading2": b"2", b"Normal": b"a", b"BodyText": b"a3", b"TableGrid": b"a7"}
        return re.sub(rb'(?<!<w:name w:val=")(?<=")(%s)(?=")' % b"|".join(ids), lambda match: ids[match[0]], data)

    return rewrite(path, path, {f"word/{name}.xml": short_ids for name in ("document", "styles", "numbering")})


def official_notice():
    """A red letterhead, no styles and no numbering part. Headings have typed numbers, and lines a fixed height."""
    document = a4()
    for style in list(document.styles):
        if style.name not in ("Normal", "Normal Table"):
            style.delete()
    relations = document.part.rels
    del relations[next(key for key, relation in relations.items() if relation.reltype.endswith("numbering"))]
    line(document, "示例集团有限公司文件", "宋体", 36, "FF0000", True)
    number = line(document, "示发〔2024〕7号", "仿宋", 16, None, True)
    number._p.pPr.insert(0, parse_xml(f'<w:pBdr {W}><w:bottom w:val="single" w:sz="18" w:color="FF0000"/></w:pBdr>'))
    line(document, "关于旧季度经营情况的通报", "宋体", 22, None, True, 24)
    for text, font in ("一、旧情况", "黑体"), ("（一）旧收入", "楷体"), (OLD_PROSE, "仿宋"):
        layout = line(document, text, font, 16).paragraph_format
        layout.first_line_indent, layout.line_spacing, layout.space_after = Pt(32), Pt(28), 0
    document.save(path := WORK / "notice.docx")
    return path


def letter_template():
    """An English DOTX whose cover has content controls, and which has a table style of its own."""
    document = docx.Document()
    for style, prompt in ("Title", "Document title"), ("Subtitle", "Document subtitle"), ("Normal", "Date"):
        paragraph = document.add_paragraph(style=style)
        paragraph.paragraph_format.space_before = Pt(180 if style == "Title" else 0)
        control = (
            f'<w:sdt {W}><w:sdtPr><w:alias w:val="{prompt.split()[-1].title()}"/><w:showingPlcHdr/>'
            f'<w:dataBinding w:xpath="/old" w:storeItemID="{{6C3C8BC8-F283-45AE-878A-BAB7291924A1}}"/></w:sdtPr>'
            f"<w:sdtContent><w:r><w:t>[{prompt}]</w:t></w:r></w:sdtContent></w:sdt>"
        )
        paragraph._p.append(parse_xml(control))
    document.add_page_break()
    document.add_heading("Heading goes here", 1)
    document.add_paragraph("Replace this guidance with your own text, and keep to the styles of this template.")
    document.sections[0].different_first_page_header_footer = True
    document.sections[0].footer.paragraphs[0].text = "Example Ltd · Confidential"
    style = document.styles["Light List Accent 1"]
    style.name = "Company Table"
    style.element.set(qn("w:customStyle"), "1")
    document.save(path := WORK / "letter.dotx")
    return rewrite(path, path, {"[Content_Types].xml": lambda data: data.replace(b"document.main", b"template.main")})
