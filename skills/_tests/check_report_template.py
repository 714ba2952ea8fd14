"""Reports in the user's template."""

import shutil
import unittest
import zipfile

import docx
import report_templates
from deck_templates import picture, rewrite
from harness import SAMPLES, WORK, call, changed_parts, contains, deliver, member, refuse, succeed, write
from pypdf import PdfReader
from skill_examples import examples, run_commands

REPORT = "report/scripts/report.py"


def setUpModule():
    report_templates.last_report()
    write("revenue.png", picture("steelblue", (1600, 900)).read())


def source(language, settings):
    text = (SAMPLES / f"report-{language}.md").read_text(encoding="utf-8")
    text = (
        text.replace(f"line-{language}.png", "revenue.png").replace("toc: true\n", "").replace("## 结果", "## 二、结果")
    )
    return write("source.md", text.replace("---\n", f"---\n{settings}", 1))


def paragraph_with(document, text):
    return next(paragraph for paragraph in reversed(document.paragraphs) if paragraph.text.startswith(text))


class InTemplate(unittest.TestCase):
    def test_last_quarters_report(self):
        template, output = WORK / "last-report.docx", WORK / "in-last-report.docx"
        succeed(REPORT, source("zh", examples("report", "yaml")[0]), output, "--template", template)
        document = docx.Document(output)
        cover = " ".join(paragraph.text for paragraph in document.paragraphs[:8])
        contains(
            cover,
            "示例集团有限公司 华东领先，直营门店增长最快 2025 年第一季度",
            "JY-2025-01 编制：销售分析 2025 年 4 月 8 日",
        )
        self.assertEqual(
            [paragraph_with(document, text)._p.style for text in ("结果", "建议", "结论")], ["1", "2", "a3"]
        )
        contains(document.tables[0]._tbl.xml, 'w:val="a7"', 'w:fill="9E1B22"')
        self.assertEqual([section.page_width.pt for section in document.sections], [595] * 3)
        self.assertEqual(document.sections[-1].header.paragraphs[0].text, "示例集团 | 华东领先，直营门店增长最快")
        with zipfile.ZipFile(output) as archive:
            self.assertEqual(sum("/media/" in name for name in archive.namelist()), 2)
            for name in archive.namelist():
                self.assertNotIn("旧".encode(), b"" if "/media/" in name else archive.read(name), name)
        self.assertFalse([name for name in changed_parts(template, output) if "theme" in name or "footer" in name])
        if shutil.which("soffice"):
            self.assertEqual(paragraph_with(document, "1 摘要").text, "1 摘要\t1")
        deliver(output, "report-in-template.docx")

    def test_a_figure_that_begins_a_heading_is_no_number(self):
        text = "## 交付\n\n### 1.1 现状\n\n### 3.5 天完成交付\n"
        call(REPORT, write("days.md", text), "days.docx", "--template", "last-report.docx")
        headings = [paragraph.text for paragraph in docx.Document(WORK / "days.docx").paragraphs[-2:]]
        self.assertEqual(headings, ["现状", "3.5 天完成交付"])

    def test_notice_formatted_by_hand(self):
        output = WORK / "in-notice.docx"
        result = call(REPORT, source("zh", ""), output, "--template", report_templates.official_notice())
        contains(result.stderr, "Warning:", "示发〔2024〕7号")
        document = docx.Document(output)
        self.assertEqual(document.paragraphs[2].text, "华东领先，直营门店增长最快")
        for text, font in ("结果", "黑体"), ("建议", "楷体"), ("结论", "仿宋"):
            contains(paragraph_with(document, text).style.element.xml, f'w:eastAsia="{font}"', 'w:firstLine="640"')
        contains(member(output, "word/numbering.xml"), "chineseCounting", "（%2）")
        image = next(paragraph for paragraph in document.paragraphs if "w:drawing" in paragraph._p.xml)
        self.assertEqual(image.paragraph_format.line_spacing, 1)

    @unittest.skipUnless(shutil.which("soffice"), "a PDF in a template needs LibreOffice")
    def test_dotx_with_content_controls(self):
        word, pdf = WORK / "in-letter.docx", WORK / "in-letter.pdf"
        succeed(REPORT, source("en", ""), word, pdf, "--template", report_templates.letter_template())
        cover, first, *_ = (page.extract_text() for page in PdfReader(pdf).pages)
        contains(cover, "The North leads", "First quarter of 2025", "2025-04-08", "Sales analysis")
        contains(first, "Summary", "Confidential")
        self.assertEqual(docx.Document(word).tables[0].style.name, "Company Table")
        for gone in "dataBinding", "showingPlcHdr", "guidance", "[Date]":
            self.assertNotIn(gone, member(word, "word/document.xml"))

    def test_examples(self):
        write("report.md", examples("report", "markdown")[0].replace("toc: true", "toc: false"))
        shutil.copy(WORK / "last-report.docx", WORK / "company.docx")
        contains(run_commands("report")[0], "report.pdf, 1 page(s)", "Kept from the template: 示例集团有限公司")

    def test_bad_input_harms_nothing(self):
        good, output = WORK / "last-report.docx", write("kept.docx", "an earlier result")
        text = write("short.md", "---\nreplace:\n  absent: new\n---\n# Title\nText")
        for cause, template in [
            ("is damaged", write("cut.docx", good.read_bytes()[:5000])),
            ("is damaged", rewrite(good, WORK / "xml.docx", {"word/styles.xml": lambda xml: xml[:99]})),
            ("needs a password", write("locked.docx", b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"))),
            ("did not find 'absent'", good),
            ("overwrite the template", output),
        ]:
            refuse(cause, REPORT, text, output, "--template", template)
        self.assertEqual(output.read_text(), "an earlier result")
