"""Edits Word files as an agent would, and looks inside the results. Start it with run.sh."""

import io
import random
import unittest
from contextlib import redirect_stderr

import docx
import openpyxl
import pandas as pd
import word_samples as samples
from chital_cli import InputError
from chital_package import COMPOUND_FILE, read_parts
from chital_word import Document, compare
from chital_word.markup import make
from harness import WORK, changed_parts, contains, deliver, member, refuse, write
from skill_examples import EXAMPLE_OUT, run_examples
from word_samples import BOLD, THEIRS, altered, appearance, paragraph, plain, query, redline, run

CONTRACT, REPORT, RESULT = samples.contract(), samples.report(), WORK / "result.docx"
BODY = "word/document.xml"


def saved(document):
    document.save(RESULT)
    ids = query(RESULT, "//*[@w:author]/@w:id")
    assert len(ids) == len(set(ids)), ids
    assert not query(RESULT, "//w:del//w:t | //w:delText[not(ancestor::w:del)] | //w:tc[not(w:p)] | //w:ins/w:ins")
    return RESULT


def body(document):
    return appearance(document.package.tree(BODY))


class Examples(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.output, cls.warnings = run_examples("word")

    def test_redline(self):
        result = EXAMPLE_OUT / "contract-redline.docx"
        contains(
            redline(result),
            "验收后[-30-]{+15个工作+}日内支付",
            "的[-0.5%-]{+0.1%且不超过总价的5%+}向[-供方-]{+乙方+}支付",
            "{+保密：双方对本合同内容负有保密义务。+} [-甲方可随时解除本合同。-]",
        )
        self.assertEqual(query(result, "//w:p[w:pPr/w:rPr/w:ins]//w:r[w:rPr/w:b]/w:t/text()"), ["保密："])
        self.assertEqual(query(result, "//w:p[w:pPr/w:rPr/w:ins]//w:pStyle/@w:val"), ["ListNumber"])
        self.assertEqual(len(list(docx.Document(result).comments)), 5)
        comments = {comment.text: comment for comment in Document(result).comments()}
        question, answer = comments["能否延长？"], comments["同意延长至24个月。"]
        self.assertEqual((answer.reply_to, answer.passage, question.resolved), (question.id, "质保期为12个月。", True))
        self.assertEqual(comments["缩短账期。"].passage, "验收后15个工作日内支付")
        deliver(result)

    def test_report(self):
        result = EXAMPLE_OUT / "report-q2.docx"
        document = docx.Document(result)
        rows = [[cell.text for cell in row.cells] for row in document.tables[0].rows[1:]]
        self.assertEqual(rows, [["华东", "1,320"], ["华南", "985"], ["华北", "405"], ["合计", "2,710"]])
        self.assertEqual(query(result, "//w:tr[position() > 1]//w:r[w:rPr/w:b]/w:t/text()"), ["合计", "2,710"])
        self.assertEqual(query(result, "//*[@w:author]"), [])
        self.assertEqual(document.sections[0].footer.paragraphs[0].text, "第二季度")
        self.assertEqual(document.inline_shapes[0].width, document.inline_shapes[0].height)
        parts = read_parts(result)
        self.assertEqual([data for name, data in parts.items() if "media" in name], [(WORK / "trend.png").read_bytes()])
        chart = query(result, "//c:val//c:v/text() | //c:val//c:formatCode/text()", "word/charts/chart1.xml")
        self.assertEqual(chart, ["#,##0", "860.0", "900.0", "950.0"])
        self.assertEqual(
            openpyxl.load_workbook(io.BytesIO(parts["word/embeddings/chart.xlsx"])).active["B4"].value, 950
        )

    def test_review_and_comparison(self):
        contains(redline(WORK / "clean.docx"), "未付金额的0.5%向供方")
        contains(redline(EXAMPLE_OUT / "comparison.docx"), "第[-一-]{+二+}季度", "[-900-]{+985+} {+华北+} {+405+} 合计")
        contains(self.output, "Table 1, 4 rows", "Picture 1", "Chart 1", "deleted='0.5%'")
        self.assertEqual(self.warnings, "Warning: the pictures or charts differ too, which the redline does not show\n")


class Text(unittest.TestCase):
    def test_only_the_words_that_change_are_marked(self):
        for old, new, expected in [
            ("人民币1,200,000元", "人民币1,250,000元", "人民币[-1,200,000-]{+1,250,000+}元"),
            ("违约金", "赔偿金", "[-违约金-]{+赔偿金+}"),
            ("三十日内", "六十日内", "[-三十-]{+六十+}日内"),
            ("2024年3月", "2025年4月", "[-2024-]{+2025+}年[-3-]{+4+}月"),
            ("承担全部的损失", "承担直接的费用", "承担[-全部的损失-]{+直接的费用+}"),
            ("The Seller shall not pay", "The Sellers may pay", "The [-Seller shall not-]{+Sellers may+} pay"),
            ("a < b", "a < b & <w:p/>", "a < b{+ & <w:p/>+}"),
        ]:
            document = Document(plain("one.docx", paragraph(run(old.replace("<", "&lt;")))))
            document.replace(old, new)
            self.assertEqual(redline(saved(document)), expected)

    def test_all_else_stays_as_it_was(self):
        document = Document(CONTRACT)
        self.assertEqual(changed_parts(CONTRACT, saved(document)), [])
        document.replace("HT-2025", "HT-2026")
        self.assertEqual(changed_parts(CONTRACT, saved(document)), ["word/header1.xml"])
        before = body(document)
        document.replace("30日内支付人民币1,200,000元", "45日内支付人民币900,000元")
        self.assertEqual(changed_parts(CONTRACT, saved(document)), [BODY, "word/header1.xml"])
        self.assertEqual(sum(old != new for old, new in zip(before, body(document), strict=True)), 1)
        self.assertEqual(query(RESULT, "//w:ins/w:r[w:rPr/w:b]/w:t/text()"), ["900,000"])
        self.assertEqual(len(query(RESULT, "//w:bookmarkStart | //w:bookmarkEnd")), 2)

    def test_text_boxes_notes_and_content_controls(self):
        document = Document(CONTRACT, track=False)
        document.replace("内部草案", "签署版")
        document.replace("书面通知", "邮件通知")
        document.replace("点击输入名称", "示例公司名称")
        self.assertEqual(query(saved(document), "//w:txbxContent//w:t/text()"), ["签署版"] * 2)
        self.assertEqual(redline(RESULT, "word/footnotes.xml"), "以邮件通知为准。")
        self.assertEqual(query(RESULT, "//w:sdt//w:t/text()"), ["示例公司名称"])
        self.assertEqual(query(RESULT, "//w:sdt//w:i | //w:showingPlcHdr | //w:dataBinding"), [])

    def test_links_and_fields(self):
        document = Document(CONTRACT, track=False)
        document.replace("详见通用条款", "详见专用条款第2条")
        self.assertEqual(query(saved(document), "string(//w:hyperlink)"), "专用条款")
        document.replace("专用条款第2条及付款期限的", "附件的")
        self.assertEqual(query(saved(document), "//w:hyperlink | //w:fldChar | //w:instrText"), [])
        self.assertNotIn("example.com", member(RESULT, "word/_rels/document.xml.rels"))

    def test_passages_copied_from_markdown(self):
        for old, new, expected in [
            ('简称"价款")', '简称"合同价款"或"总价")', "简称“{+合同+}价款”{+或“总价”+}）"),
            ("第一条 **付款：**甲方应于", "第一条 **付款：**甲方须于", "甲方[-应-]{+须+}于"),
            ('金额的<del by="甲方">0.5%</del><ins by="甲方">0.1%', "金额的0.2%", "[-0.5%0.1%-]{+0.2%且"),
            ("验收后 30 日内", "验收后 60 日内", "验收后[-30-]{+60+}日内"),
        ]:
            document = Document(CONTRACT)
            document.replace(old, new)
            self.assertIn(expected, redline(saved(document)))
        document.insert_paragraphs("第五条 通知以书面为准。", after="争议由")
        contains(redline(saved(document)), "{+通知以书面为准。+}")

    def test_choosing_among_matches(self):
        document = Document(CONTRACT)
        with self.assertRaisesRegex(InputError, r"(?s)2 time.*occurrence.*1\. body: .*验收后«30».*2\. table"):
            document.replace("30", "31")
        with self.assertRaisesRegex(InputError, "(?s)not found.*closest.*随时解除本合同"):
            document.replace("甲方可以随时解除", "")
        with self.assertRaisesRegex(InputError, "control character"):
            document.replace("交换机", "\x00")
        with self.assertRaisesRegex(InputError, "header"):
            document.replace("HT", "CG", comment="编号")
        self.assertEqual(changed_parts(CONTRACT, saved(document)), [])
        document.replace("30", "31", within="服务器")
        document.replace("甲方", "买方", occurrence=2)
        contains(redline(saved(document)), "甲方应于验收后30日", "[-30-]{+31+}", "[-甲方-]{+买方+}可随时")

    def test_replacing_all_names_what_it_leaves(self):
        text = "张三签字，张三一次付清。2024年至2024.12.31，计2024.50元。张 三"
        document = Document(plain("all.docx", paragraph(run(text))), track=False)
        with redirect_stderr(io.StringIO()) as warnings:
            document.replace("张三", "王强", all=True)
            document.replace("2024", "2025", all=True)
        self.assertEqual(redline(saved(document)), "王强签字，张三一次付清。2025年至2025.12.31，计2024.50元。张 三")
        contains(warnings.getvalue(), "left in 2 place", "«张三»一次", "。«张 三»", "left in 1 place", "«2024».50")


class Changes(unittest.TestCase):
    def test_editing_inside_the_other_sides_insertion(self):
        document = Document(CONTRACT, author="乙方")
        document.replace("总价的5%", "合同总价的20%")
        self.assertEqual(query(saved(document), "//w:ins[@w:author='甲方']/w:del[@w:author='乙方']//text()"), ["5%"])
        document.replace("20%", "15%")
        self.assertNotIn("20%", redline(saved(document)))
        document.reject(author="乙方")
        self.assertEqual(body(document), body(Document(CONTRACT)))

    def test_a_paragraph_after_a_page_break_stays_on_that_page(self):
        source = docx.Document()
        source.add_paragraph("附件一").paragraph_format.page_break_before = True
        source.save(WORK / "annex.docx")
        document = Document(WORK / "annex.docx")
        document.insert_paragraphs(["设备清单", "价格"], after="附件一")
        breaks = [part.paragraph_format.page_break_before for part in docx.Document(saved(document)).paragraphs]
        self.assertEqual(breaks, [True, None, None])

    def test_comments_keep_the_numbers_that_they_had_in_the_text(self):
        document = Document(CONTRACT)
        document.comment("设备采购合同", "标题")
        document.reply(1, "可以。")
        document = Document(saved(document))
        found = [(comment.id, comment.text, comment.reply_to) for comment in document.comments()]
        self.assertEqual(found, [(1, "标题", None), (2, "能否延长？", None), (3, "可以。", 2)])

    def test_moves_and_formatting(self):
        def moved(kind, number):
            start = f'<w:{kind}RangeStart w:id="{number}" w:name="m" {THEIRS}/>'
            return f'{start}<w:{kind} w:id="{number + 1}" {THEIRS}>{run("甲")}</w:{kind}><w:{kind}RangeEnd w:id="{number}"/>'

        bolded = run("丙", f'{BOLD}<w:rPrChange w:id="9" {THEIRS}><w:rPr><w:i/></w:rPr></w:rPrChange>')
        source = plain("moves.docx", paragraph(moved("moveFrom", 1), run("乙"), moved("moveTo", 3), bolded))
        for decide, text, look in [(Document.accept, "乙甲丙", "b"), (Document.reject, "甲乙丙", "i")]:
            document = Document(source)
            self.assertEqual([change.kind for change in document.changes()], ["move", "format"])
            decide(document, 1)
            decide(document, 2)
            self.assertEqual((redline(saved(document)), len(query(RESULT, f"//w:{look}"))), (text, 1))
            self.assertNotIn("move", member(RESULT, BODY))
        with self.assertRaisesRegex(InputError, "no such change"):
            document.accept(author="丙方")

    def test_deleting_a_range_takes_its_notes_and_tables(self):
        document = Document(CONTRACT, track=False)
        document.delete_paragraphs("甲方可随时", through="This Agreement")
        self.assertTrue(redline(saved(document)).rstrip().endswith("支付违约金。"))
        self.assertEqual(query(RESULT, "//w:tbl") + query(RESULT, "//w:footnote", "word/footnotes.xml"), [])

    def test_a_tracked_picture_can_be_rejected(self):
        document = Document(REPORT)
        document.replace_picture(1, WORK / "trend.png")
        self.assertEqual(len(set(query(saved(document), "//w:del//@r:embed | //w:ins//@r:embed"))), 2)
        document.reject()
        self.assertEqual(read_parts(saved(document)).keys(), read_parts(REPORT).keys())

    def test_rejecting_restores_and_accepting_equals_the_untracked_edit(self):
        # Filling a placeholder ends it for good, so this copy has ordinary text in its content control.
        source = altered(CONTRACT, "random.docx", BODY, "<w:showingPlcHdr/>", "")
        original = body(Document(source))
        for seed in range(40):
            chance = random.Random(seed)
            tracked, untracked = Document(source, author="乙方"), Document(source, track=False)
            with self.subTest(seed=seed), redirect_stderr(io.StringIO()):
                for _ in range(5):
                    edit = random_edit(chance, untracked)
                    edit(tracked)
                    edit(untracked)
                accepted = Document(saved(tracked))
                if any(change.author == "乙方" for change in tracked.changes()):
                    accepted.accept(author="乙方")
                    tracked.reject(author="乙方")
                self.assertEqual(body(accepted), body(Document(saved(untracked))))
                self.assertEqual(body(Document(saved(tracked))), original)

    def test_comparison(self):
        clauses = ["第一段不变。", "价款为100元。", "此段将被删除。", "结尾不变。"]
        revised = ["新的开头。", "第一段不变。", "价款为120元。", "结尾不变。", "另加附则。"]
        old, new = (plain(f"{len(texts)}.docx", *map(paragraph, map(run, texts))) for texts in (clauses, revised))
        self.assertEqual(
            redline(saved(compare(old, new))).split("\n"),
            [
                "{+新的开头。+}",
                "第一段不变。",
                "价款为[-100-]{+120+}元。",
                "[-此段将被删除。-]",
                "结尾不变。",
                "{+另加附则。+}",
            ],
        )
        with_table = docx.Document(old)
        with_table.paragraphs[0]._p.addnext(samples.add_table(with_table, [["设备"], ["服务器"]])._tbl)
        with_table.save(WORK / "table.docx")
        contains(redline(saved(compare(old, WORK / "table.docx"))), "第一段不变。 {+设备+} {+服务器+} 价款")
        with self.assertRaisesRegex(InputError, "differ in structure"):
            compare(old, REPORT)
        with self.assertRaisesRegex(InputError, "has tracked changes"):
            compare(CONTRACT, new)


def random_edit(chance, document):
    """An edit that is possible in the document as it stands."""
    root = document.package.tree(BODY)
    texts = [
        "".join(query(block, ".//w:t/text()")) for block in query(root, "//w:p[not(.//w:p or ancestor::mc:Fallback)]")
    ]
    text = chance.choice([text for text in texts if text.strip()])
    words = "".join(chance.choices(["乙方", "应当", "25", "，", " new ", "的"], k=chance.randint(1, 3)))
    start, end = sorted(chance.choices(range(len(text) + 1), k=2))
    new = text[:start] + chance.choice([words, ""]) + text[end:]
    rows = document.table(1).data
    row = chance.randint(1, len(rows))

    def replace(target):
        target.replace(text, new, occurrence=1)
        assert not new.strip() or target.find(new)

    return chance.choice(
        [replace] * 4
        + [
            lambda target: target.insert_paragraphs([words, "另一段"], after=text, occurrence=1),
            lambda target: target.insert_paragraphs(words, before=text, occurrence=1),
            lambda target: target.delete_paragraphs(text, occurrence=1),
            lambda target: target.table(1).insert_row([words, "1"], after=row),
            lambda target: target.table(1).set_cell(row, 2, f"{words}\n2"),
            lambda target: target.table(1).delete_row(row) if len(rows) > 1 else None,
        ]
    )


class Tables(unittest.TestCase):
    def test_merged_cells(self):
        source = docx.Document()
        grid = samples.add_table(
            source, [["地区", "产品", "收入"], ["华东", "甲", "1"], ["", "乙", "2"], ["合计", "", "3"]]
        )
        grid.cell(1, 0).merge(grid.cell(2, 0))
        grid.cell(3, 0).merge(grid.cell(3, 1))
        source.save(WORK / "merged.docx")
        document = Document(WORK / "merged.docx", track=False)
        table = document.table(1)
        with self.assertRaisesRegex(InputError, "hidden by a merged cell"):
            table.set_cell("乙", "地区", "华南")
        table.set_cell("合计", "收入", 6)
        table.insert_row(["[merged ↑]", "丙", 4], after="甲")
        with redirect_stderr(io.StringIO()) as warnings:
            table.delete_row("甲")
        self.assertIn("华东", warnings.getvalue())
        self.assertEqual(table.data[1:], [["", "丙", "4"], ["", "乙", "2"], ["合计", "[merged ←]", "6"]])
        self.assertEqual([merge.values() for merge in query(saved(document), "//w:vMerge")], [["restart"], []])

    def test_a_row_that_starts_in_the_second_column(self):
        source = docx.Document()
        row = samples.add_table(source, [["地区", "一月", "二月"], ["", "1", "2"]]).rows[1]._tr
        row.remove(row.tc_lst[0])
        row.get_or_add_trPr().append(make("gridBefore", val="1"))
        source.save(WORK / "indented.docx")
        table = Document(WORK / "indented.docx").table(1)
        table.set_cell(2, "一月", 9)
        self.assertEqual(table.data[1], ["", "9", "2"])

    def test_filling_a_table_that_has_only_its_heading(self):
        source = docx.Document()
        samples.add_table(source, [["地区", "收入"]]).rows[0]._tr.get_or_add_trPr().append(make("tblHeader"))
        source.save(WORK / "heading.docx")
        document, frame = Document(WORK / "heading.docx"), pd.DataFrame({"地区": ["华东", "华南"], "收入": [1.5, None]})
        table = document.table(1)
        with self.assertRaisesRegex(InputError, "tolist"):
            table.set_data(frame)
        with self.assertRaisesRegex(InputError, "needs a list"):
            table.insert_row({"地区": "华北", "收入": 2})
        table.set_data(frame.values.tolist())
        table.set_cell(frame["收入"].argmax() + 2, 1, "东部")
        self.assertEqual(table.data[1:], [["东部", "1.5"], ["华南", ""]])
        self.assertEqual(len(query(saved(document), "//w:tblHeader")), 1)


class BadFiles(unittest.TestCase):
    def test_damaged_locked_and_huge(self):
        huge = write("huge.docx", b"")
        with huge.open("wb") as file:
            file.truncate(600_000_000)
        lock = '<w:documentProtection w:edit="readOnly" w:enforcement="1"/><w:defaultTabStop'
        for cause, path in [
            ("damaged", write("cut.docx", CONTRACT.read_bytes()[:9000])),
            ("not valid XML", altered(CONTRACT, "broken.docx", BODY, "</w:body>", "")),
            ("password", write("secret.docx", COMPOUND_FILE + "EncryptedPackage".encode("utf-16-le"))),
            ("locked", altered(CONTRACT, "locked.docx", "word/settings.xml", "<w:defaultTabStop", lock)),
            ("500 MB", huge),
        ]:
            with self.assertRaisesRegex(InputError, cause):
                Document(path)
        refuse("damaged", "word/scripts/contents.py", "cut.docx")

    def test_macros_stay_in_a_macro_file(self):
        source = write("macros.docm", CONTRACT.read_bytes())
        with self.assertRaisesRegex(InputError, r"must end in \.docm"):
            Document(source).save(WORK / "macros.docx")

    def test_bad_table_data_changes_nothing(self):
        document = Document(REPORT)
        with self.assertRaisesRegex(InputError, "has 2 cells"):
            document.table(1).set_data([["华东", "1"], ["华南"]])
        with self.assertRaisesRegex(InputError, "1: 地区"):
            document.table(1).set_cell(0, 1, "x")
        with self.assertRaisesRegex(InputError, "1 values for 2 categories"):
            document.set_chart_data(1, ["a", "b"], {"收入": [1]})
        self.assertEqual(changed_parts(REPORT, saved(document)), [])
