"""Builds the Word files that check_word.py edits, and reads the results without the code under test."""

import io
import re

import docx
from chital_package import read_parts, write_parts
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.shared import Cm
from harness import WORK, member
from lxml import etree
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
NAMESPACES = {
    "w": "http://schemas.openxmlformats.org/wordprocessingml/2006/main",
    "r": OFFICE,
    "mc": "http://schemas.openxmlformats.org/markup-compatibility/2006",
    "wp": "http://schemas.openxmlformats.org/drawingml/2006/wordprocessingDrawing",
    "a": "http://schemas.openxmlformats.org/drawingml/2006/main",
    "c": "http://schemas.openxmlformats.org/drawingml/2006/chart",
    "wps": "http://schemas.microsoft.com/office/word/2010/wordprocessingShape",
    "v": "urn:schemas-microsoft-com:vml",
}
XMLNS = " ".join(f'xmlns:{prefix}="{address}"' for prefix, address in NAMESPACES.items())
THEIRS = 'w:author="甲方" w:date="2025-01-02T03:04:00Z"'
BOLD, CLAUSE = "<w:b/>", '<w:pStyle w:val="ListNumber"/>'


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(*content, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{''.join(content)}</w:p>"


def field(instruction, result):
    begin, separate, end = (f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>' for kind in ("begin", "separate", "end"))
    return f"{begin}<w:r><w:instrText>{instruction}</w:instrText></w:r>{separate}{run(result)}{end}"


def drawing(kind, content, height):
    return (
        f'<w:drawing><wp:inline><wp:extent cx="4000000" cy="{height}"/><wp:docPr id="90" name="{kind}"/><a:graphic>'
        f'<a:graphicData uri="{NAMESPACES[kind]}">{content}</a:graphicData></a:graphic></wp:inline></w:drawing>'
    )


def text_box(text):
    content = f"<w:txbxContent>{paragraph(run(text))}</w:txbxContent>"
    outline = '<a:xfrm><a:off x="0" y="0"/><a:ext cx="4000000" cy="400000"/></a:xfrm><a:prstGeom prst="rect"/>'
    shape = (
        f"<wps:wsp><wps:cNvSpPr/><wps:spPr>{outline}</wps:spPr><wps:txbx>{content}</wps:txbx><wps:bodyPr/></wps:wsp>"
    )
    return (
        f'<w:r><mc:AlternateContent><mc:Choice Requires="wps">{drawing("wps", shape, 400000)}</mc:Choice><mc:Fallback>'
        f"<w:pict><v:rect><v:textbox>{content}</v:textbox></v:rect></w:pict></mc:Fallback></mc:AlternateContent></w:r>"
    )


def append(document, *blocks):
    for block in parse_xml(f"<w:body {XMLNS}>{''.join(blocks)}</w:body>"):
        document.element.body[-1].addprevious(block)


def add_part(document, name, kind, data, relationship):
    part = Part(PackURI(name), f"application/vnd.openxmlformats-officedocument.{kind}+xml", data, document.part.package)
    return document.part.relate_to(part, f"{OFFICE}/{relationship}")


def add_table(document, rows):
    table = document.add_table(len(rows), len(rows[0]), "Table Grid")
    for row, values in zip(table.rows, rows):
        for cell, value in zip(row.cells, values):
            if value:
                cell.paragraphs[0].add_run(value).bold = True if values is rows[0] or values[0] == "合计" else None
    return table


def plain(name, *blocks):
    document = docx.Document()
    append(document, *blocks)
    document.save(WORK / name)
    return WORK / name


def contract():
    document = docx.Document()
    document.add_heading("设备采购合同", 1)
    document.sections[0].header.paragraphs[0].text = "合同编号：HT-2025-030"
    note = f'<w:footnote w:id="1">{paragraph("<w:r><w:footnoteRef/></w:r>", run("以书面通知为准。"))}</w:footnote>'
    notes = f"<w:footnotes {XMLNS}>{note}</w:footnotes>".encode()
    add_part(document, "/word/footnotes.xml", "wordprocessingml.footnotes", notes, "footnotes")
    link = document.part.relate_to("https://example.com/terms", f"{OFFICE}/hyperlink", is_external=True)
    control = '<w:sdtPr><w:showingPlcHdr/><w:dataBinding w:xpath="/a" w:storeItemID="{0}"/><w:text/></w:sdtPr>'
    clauses = [
        [run("付款：", BOLD), run("甲方应于验收后3"), '<w:bookmarkStart w:id="1" w:name="term"/>', run("0日内"),
         '<w:bookmarkEnd w:id="1"/>', run("支付人民币"), run("1,200,000", BOLD), run("元（以下简称“价款”）。")],
        [run("违约：", BOLD), run("每日按未付金额的"), f'<w:del w:id="2" {THEIRS}><w:r><w:delText>0.5%</w:delText></w:r></w:del>',
         f'<w:ins w:id="3" {THEIRS}>{run("0.1%且不超过总价的5%")}</w:ins>', run("向供方支付违约金。")],
        [run("甲方可随时解除本合同。"), '<w:r><w:footnoteReference w:id="1"/></w:r>'],
        [run("争议由人民法院管辖，详见"), f'<w:hyperlink r:id="{link}">{run("通用条款", "<w:i/>")}</w:hyperlink>', run("及"),
         field("REF term", "付款期限"), run("的约定。")],
    ]  # fmt: skip
    append(
        document,
        paragraph(
            run("供方："), f"<w:sdt>{control}<w:sdtContent>{run('点击输入名称', '<w:i/>')}</w:sdtContent></w:sdt>"
        ),
        *(paragraph(*clause, properties=CLAUSE) for clause in clauses),
        paragraph(text_box("内部草案")),
    )
    document.add_comment(document.add_paragraph().add_run("质保期为12个月。"), "能否延长？", "甲方")
    add_table(document, [["设备", "数量"], ["服务器", "30"], ["交换机", "8"]])
    document.add_paragraph("This Agreement ends after thirty days.").alignment = 1
    document.save(WORK / "contract.docx")
    return WORK / "contract.docx"


def report():
    document = docx.Document()
    document.add_heading("第一季度经营报告", 1)
    document.sections[0].footer.paragraphs[0].text = "第一季度"
    add_table(document, [["地区", "收入（万元）"], ["华东", "1,200"], ["华南", "900"], ["合计", "2,100"]])
    picture = io.BytesIO()
    Image.new("RGB", (200, 100), "grey").save(picture, "PNG")
    Image.new("RGB", (100, 100), "teal").save(WORK / "trend.png")
    document.add_picture(picture, Cm(6))
    data = CategoryChartData()
    data.categories = ["1月", "2月"]
    data.add_series("收入", [1000, 1100], "#,##0")
    chart = data.xml_bytes(XL_CHART_TYPE.COLUMN_CLUSTERED)
    link = add_part(document, "/word/charts/chart1.xml", "drawingml.chart", chart, "chart")
    graphic = drawing("c", f'<c:chart r:id="{link}"/>', 2000000)
    append(document, paragraph(f"<w:r>{graphic}</w:r>"))
    document.save(WORK / "report.docx")
    return WORK / "report.docx"


def altered(source, name, part, old, new):
    parts = read_parts(source)
    assert old.encode() in parts[part]
    write_parts(WORK / name, parts | {part: parts[part].replace(old.encode(), new.encode(), 1)})
    return WORK / name


def query(source, path, part="word/document.xml"):
    root = source if etree.iselement(source) else etree.fromstring(member(source, part).encode())
    return etree.XPath(path, namespaces=NAMESPACES)(root)


def redline(source, part="word/document.xml"):
    """The text with deletions as [-this-] and insertions as {+this+}, one line for each paragraph."""
    lines = []
    for block in query(source, "//w:p", part):
        line = ""
        for node in query(block, "(. | *[not(self::w:r)]//.)/w:r/*[self::w:t or self::w:delText]"):
            form = "[-%s-]" if query(node, "ancestor::w:del") else "{+%s+}" if query(node, "ancestor::w:ins") else "%s"
            line += form % node.text
        lines.append(line.replace("-][-", "").replace("+}{+", ""))
    return "\n".join(lines)


def appearance(root):
    """Each paragraph's format, and each of its characters with its format and whoever inserted or deleted it."""

    def settings(element, path):
        return [(item.tag, dict(item.attrib)) for item in query(element, path)]

    def characters(block):
        for node in query(block, ".//w:r/*[not(self::w:rPr)]"):
            owners = query(node, "ancestor::*[self::w:ins or self::w:del or self::w:hyperlink]")
            context = settings(node, "../w:rPr/*"), [(item.tag, query(item, "@w:author")) for item in owners]
            yield from ((value, context) for value in node.text or [re.sub("{.*}", "", node.tag)])

    return [
        (settings(block, "w:pPr//*[not(self::w:rPr)]"), len(query(block, "ancestor::w:tr")), list(characters(block)))
        for block in query(root, "//w:p")
    ]
