"""Workbooks for the tests of the excel skill, and ways to look inside them that do not use the skill's own code."""

import io
import zipfile
from datetime import date

import xlsxwriter
from harness import WORK
from lxml import etree
from PIL import Image

ORDERS = [
    (date(2025, 1, 5), "华东", 1200),
    (date(2025, 2, 5), "华南", 800),
    (date(2025, 3, 5), "华东", 500),
    (date(2025, 3, 9), "华南", 300),
]
SUMMARY, DATA, NOTES = (f"xl/worksheets/sheet{number}.xml" for number in (1, 2, 3))


def sales(name="sales.xlsx"):
    """A summary with a chart, sparklines, a shape, a picture and a note, over a table. Its saved results are right."""
    path = WORK / name
    with xlsxwriter.Workbook(path) as book:
        summary, data, notes = (book.add_worksheet(title) for title in ("汇总", "明细", "Read me"))
        bold, day = book.add_format({"bold": True, "bg_color": "#DDE6F2"}), book.add_format({"num_format": "yyyy/m/d"})
        money = book.add_format({"num_format": "#,##0.00"})

        columns = [{"header": header} for header in ("日期", "地区", "金额")]
        data.add_table("A1:D5", {"name": "订单", "columns": [*columns, {"header": "税额", "formula": "=[@金额]*税率"}]})
        for row, (when, region, amount) in enumerate(ORDERS, 1):
            data.write_datetime(row, 0, when, day)
            data.write_string(row, 1, region)
            data.write_number(row, 2, amount, money)
            data.write_formula(row, 3, "=订单[[#This Row],[金额]]*税率", money, amount / 10)
        data.set_column("A:D", 12)
        data.conditional_format("C2:C5", {"type": "formula", "criteria": "=$C2>1000", "format": bold})
        data.conditional_format("D2:D5", {"type": "data_bar", "data_bar_2010": True})
        data.data_validation("B2:B5", {"validate": "list", "source": "=汇总!$A$2:$A$3"})
        data.write_comment("C3", "含退货")
        data.freeze_panes(1, 0)

        summary.write_row("A1", ["地区", "金额", "走势"], bold)
        summary.write_column("A2", ["华东", "华南", "合计"])
        for row, amount in (2, 1700), (3, 1100):
            summary.write_formula(f"B{row}", f"=SUMIFS(明细!$C$2:$C$5,明细!$B$2:$B$5,A{row})", money, amount)
            summary.add_sparkline(f"C{row}", {"range": "明细!C2:C5"})
        summary.write_formula("B4", "=SUM(B2:B3)", money, 2800)
        summary.set_column("A:C", 12)
        chart = book.add_chart({"type": "column"})
        chart.add_series({"name": "=汇总!$B$1", "categories": "=汇总!$A$2:$A$3", "values": "=汇总!$B$2:$B$3"})
        summary.insert_chart("A6", chart)
        summary.insert_textbox("F1", "内部资料", {"height": 50})
        picture = io.BytesIO()
        Image.new("RGB", (40, 40), "orange").save(picture, "PNG")
        summary.insert_image("E2", "logo.png", {"image_data": picture})
        summary.print_area("A1:J40")

        notes.merge_range("A1:C1", "说明", bold)
        notes.write_row("A2", ["税率", 0.1])
        notes.write_url("A3", "internal:明细!C5", string="最后一笔")
        book.define_name("税率", "='Read me'!$B$2")
        if name.endswith(".xlsm"):
            book.add_vba_project(io.BytesIO(b"opaque macro bytes"), is_stream=True)
            notes.insert_button("E5", {"macro": "Refresh"})
    return path


def small(name, cells, prepare=None):
    """One sheet, `S`. A pair is a formula and its saved result."""
    path = WORK / name
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("S")
        for address, value in cells.items():
            if isinstance(value, tuple):
                sheet.write_formula(address, value[0], None, value[1])
            else:
                sheet.write(address, value)
        if prepare:
            prepare(book, sheet)
    return path


def patch(path, replacements, new_parts=None):
    """Gives a file what XlsxWriter cannot write. `replacements` maps a part to pairs of old and new text."""
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            data = old.read(name)
            for before, after in replacements.get(name, []):
                assert before.encode() in data, (name, before)
                data = data.replace(before.encode(), after.encode())
            new.writestr(name, data)
        for name, text in (new_parts or {}).items():
            new.writestr(name, text)
    return path


def relationship(identifier, kind, target):
    kind = f"http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}"
    return f'<Relationship Id="{identifier}" Type="{kind}" Target="{target}"/>'


def with_pivot(path):
    """A pivot table in E1:F3 of the first sheet, over its A1:B3."""
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    source = '<cacheSource type="worksheet"><worksheetSource ref="A1:B3" sheet="S"/></cacheSource>'
    cache = relationship("rId90", "pivotCacheDefinition", "pivotCache/definition.xml")
    table = relationship("rId1", "pivotTable", "../pivotTables/table.xml")
    parts = {
        "xl/pivotCache/definition.xml": f"<pivotCacheDefinition {main}>{source}</pivotCacheDefinition>",
        "xl/pivotTables/table.xml": f'<pivotTableDefinition {main}><location ref="E1:F3"/></pivotTableDefinition>',
        "xl/worksheets/_rels/sheet1.xml.rels": (
            f'<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">{table}</Relationships>'
        ),
    }
    return patch(path, {"xl/_rels/workbook.xml.rels": [("</Relationships>", f"{cache}</Relationships>")]}, parts)


def with_shared_formulas(name):
    """B1:B3 double A1:A3 with one shared formula, and are listed in a calculation chain, as Excel writes them."""
    path = small(name, {"A1": 1, "A2": 2, "A3": 3, "B1": ("=A1*2", 2), "B2": ("=A2*2", 4), "B3": ("=A3*2", 6)})
    shared = [("<f>A1*2</f>", '<f t="shared" ref="B1:B3" si="0">A1*2</f>')]
    shared += [(f"<f>A{row}*2</f>", '<f t="shared" si="0"/>') for row in (2, 3)]
    chain = relationship("rId90", "calcChain", "calcChain.xml")
    links = [("</Relationships>", f"{chain}</Relationships>")]
    cells = "".join(f'<c r="B{row}" i="1"/>' for row in (1, 2, 3))
    parts = {
        "xl/calcChain.xml": f'<calcChain xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main">{cells}</calcChain>'
    }
    return patch(path, {"xl/worksheets/sheet1.xml": shared, "xl/_rels/workbook.xml.rels": links}, parts)


def find(path, part, query):
    """The texts or attributes that an XPath query finds in a part, whose namespaces are ignored."""
    with zipfile.ZipFile(path) as archive:
        root = etree.fromstring(archive.read(part))
    for element in root.iter("{*}*"):
        element.tag = etree.QName(element).localname
    return [str(found) if isinstance(found, str) else found.text for found in root.xpath(query)]
