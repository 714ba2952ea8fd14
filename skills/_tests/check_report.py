"""Reports in the built-in style."""

import unittest

import docx
from harness import SAMPLES, WORK, call, contains, deliver, member, refuse, succeed, write
from PIL import ExifTags, Image
from pypdf import PdfReader

REPORT, CHART = "report/scripts/report.py", "charts/scripts/chart.py"


def setUpModule():
    for sample in (SAMPLES).glob("*-??.*"):
        write(sample.name, sample.read_bytes())
    succeed(CHART, "line", "sales-en.csv", "line-en.png", "--x", "date", "--y", "revenue", "--by", "region")
    succeed(CHART, "line", "sales-zh.csv", "line-zh.png", "--x", "日期", "--y", "销售额", "--by", "地区")


class Report(unittest.TestCase):
    def check(self, language, *texts):
        word, pdf = WORK / f"report-{language}.docx", WORK / f"report-{language}.pdf"
        succeed(REPORT, f"report-{language}.md", word, pdf)
        document, pages = docx.Document(word), PdfReader(pdf).pages
        cells = [cell.text for row in document.tables[0].rows for cell in row.cells]
        contains(" ".join([part.text for part in document.paragraphs] + cells), *texts)
        contains(" ".join(page.extract_text() for page in pages), *texts, f"1 / {len(pages)}")
        self.assertEqual((len(document.inline_shapes), sum(len(page.images) for page in pages)), (1, 1))
        contains(member(word, "word/styles.xml"), 'w:eastAsia="Microsoft YaHei"')
        contains(member(word, "word/footer1.xml"), "PAGE")
        contains(member(word, "word/_rels/document.xml.rels"), "https://example.com/method")

        fonts = [font.get_object() for page in pages for font in page["/Resources"]["/Font"].values()]
        for font in fonts:
            descriptor = font["/DescendantFonts"][0].get_object()["/FontDescriptor"]
            self.assertTrue({"/FontFile2", "/FontFile3"} & descriptor.keys())
        contains(" ".join(font["/BaseFont"] for font in fonts), "+NotoSansCJKjp-Regular", "+NotoSansCJKjp-Bold")
        self.assertLess(pdf.stat().st_size, 600_000, "the fonts should be subsets")
        return document

    def test_english(self):
        literal = "<b>R&D</b> #let x = 1; $5 to $10, @ref, a_b // c."
        self.check("en", literal, "Figure 1", "Table 1", "4,130.5", "Łódź", "[2][1]", "[1] Quarterly ledger")

    def test_chinese(self):
        document = self.check("zh", "华东领先", "图 1", "表 1", "新店开业", "喆、堃", "参考资料", "[1]《季度台账》")
        self.assertIn("结论：", [run.text for part in document.paragraphs for run in part.runs if run.bold])
        self.assertTrue(any("较低，但增速" in part.text for part in document.paragraphs))
        deliver(WORK / "report-zh.pdf", "report.pdf")

    def test_photographs_from_phones_and_scanners(self):
        turned = Image.Exif()
        turned[ExifTags.Base.Orientation] = 6
        Image.new("RGB", (200, 100)).save(WORK / "phone.jpg", exif=turned)
        Image.new("CMYK", (200, 100)).save(WORK / "scan.jpg")
        succeed(REPORT, write("photographs.md", "![](phone.jpg)\n\n![](scan.jpg)"), "photographs.docx")
        shapes = docx.Document(WORK / "photographs.docx").inline_shapes
        self.assertEqual([(shape.width.pt, shape.height.pt) for shape in shapes], [(75, 150), (150, 75)])

    def test_missing_glyph_is_reported(self):
        contains(call(REPORT, write("emoji.md", "Launch 🚀"), "emoji.pdf").stderr, "Warning:", "🚀")

    def test_bad_input(self):
        refuse("No such file", REPORT, "absent.md", "x.pdf")
        refuse(".docx or .pdf", REPORT, "report-en.md", "x.txt")
        refuse("gone.png", REPORT, write("bad.md", "![a](gone.png)"), "x.pdf")
        table = "> | a | b |\n> |---|---|\n> | 1 | x \\| y |\n> | 2 | x | y |"
        refuse("this row has more; write a | within a cell as \\|: > | 2", REPORT, write("bad.md", table), "x.pdf")
        refuse("[^a] is cited but not defined", REPORT, write("bad.md", "Claim.[^a]"), "x.pdf")
