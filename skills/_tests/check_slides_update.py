"""Updating an existing deck."""

import contextlib
import io
import unittest
import zipfile
from unittest import mock

import deck_templates
import openpyxl
import pptx
from chital_cli import InputError
from chital_deck import Deck
from harness import WORK, changed_parts, contains, deliver, member, write
from PIL import ExifTags, Image
from pptx.util import Pt
from skill_examples import EXAMPLE_OUT, run_example

SOURCE, RESULT = WORK / "last-quarter.pptx", WORK / "updated.pptx"


def setUpModule():
    deck_templates.last_quarter()
    write("shop.png", deck_templates.picture("steelblue", (300, 300)).read())


def fills(table):
    return [str(row.cells[0].fill.fore_color.rgb) for row in table.rows]


class Update(unittest.TestCase):
    def setUp(self):
        self.deck = Deck(SOURCE)
        self.printed = io.StringIO()
        for redirect in contextlib.redirect_stdout(self.printed), contextlib.redirect_stderr(self.printed):
            redirect.__enter__()
            self.addCleanup(redirect.__exit__, None, None, None)

    def save(self):
        self.deck.save(RESULT)
        return list(pptx.Presentation(RESULT).slides)

    def test_listing(self):
        contains(self.deck.describe(), "2:2 title", "- 华东贡献 41%", '["合计", "3,860", "+12%"]', "Q2 的旧备注")
        contains(self.deck.describe(4), '"旧收入": [3200, 3450, 3860]')

    def test_untouched_parts_keep_their_bytes(self):
        self.deck.describe()
        self.save()
        self.assertEqual(changed_parts(SOURCE, RESULT), [])
        self.deck.replace("41%", "44%")
        self.deck.set_chart("4:3", ["Q3"], {"收入": [1]})
        self.deck.move(5, after=1)
        self.save()
        changed = [name.rpartition("/")[2].rstrip("0123456789.xmls") for name in changed_parts(SOURCE, RESULT)]
        self.assertEqual(changed, ["chart", "Microsoft_Excel_Sheet", "presentation", "slide"])

    def test_replace_keeps_formatting_across_runs(self):
        self.deck.replace({"Q2 收入 3,860": "Q3 收入 4,130", "Q1": "Q2", "12%": "7%"})
        slide = self.save()[1]
        first, second, _ = slide.placeholders[1].text_frame.paragraphs
        self.assertEqual((first.text, second.text), ("Q3 收入 4,130 万元，高于 Q2", "完成率 112%，旧口径"))
        self.assertEqual([run.text for run in first.runs if run.font.bold], ["4,130"])
        self.assertEqual(slide.shapes.title.text, "二季度收入增长 7%")

    def test_set_text(self):
        self.deck.set_text("2:3", ["概述", "- **<华东>** & 华南", "  - 续约"])
        paragraphs = self.save()[1].placeholders[1].text_frame.paragraphs
        self.assertEqual([(p.text, p.level) for p in paragraphs], [("概述", 0), ("<华东> & 华南", 0), ("续约", 1)])
        self.assertEqual(["buNone" in paragraph._p.xml for paragraph in paragraphs], [True, False, False])
        self.assertEqual([run.text for run in paragraphs[1].runs if run.font.bold], ["<华东>"])

    def test_long_text_shrinks_and_then_warns(self):
        self.deck.set_text("2:3", ["- 要点"] * 16)
        self.assertLess(self.deck.shape("2:3").text_frame.paragraphs[0].runs[0].font.size, Pt(22))
        self.assertEqual(self.printed.getvalue(), "")
        self.deck.set_text("2:3", ["- 要点"] * 40)
        contains(self.printed.getvalue(), "2:3: the text would overflow")

    def test_table_keeps_its_stripes_and_total(self):
        self.deck.set_table("3:3", [[f"{row}-{column}" for column in range(4)] for row in range(11)])
        frame = self.save()[2].shapes[1]
        self.assertEqual(fills(frame.table), ["4A5560", *["FFFFFF", "F7F1EE"] * 4, "FFFFFF", "F6DFA8"])
        self.assertEqual(frame.table.cell(10, 3).text, "10-3")
        self.assertLessEqual(frame.top + frame.height, Pt(508), "the footer starts there")
        self.deck.set_table("3:3", [["区域", "收入"], ["华东", 1], ["合计", 1]])
        self.assertEqual(fills(self.save()[2].shapes[1].table), ["4A5560", "FFFFFF", "F6DFA8"])

    def test_chart_of_a_copy_is_its_own(self):
        copy = self.deck.duplicate(4)
        self.deck.set_chart(f"{copy}:3", ["Q4", "Q1", "Q2", "=Q3"], {"收入": [1, 2, None, 4130], "成本": [1, 1, 1, 1]})
        old, new = (slide.shapes[1].chart for slide in self.save()[3:5])
        self.assertEqual((old.series[0].values, new.series[0].values), ((3200, 3450, 3860), (1, 2, None, 4130)))
        self.assertEqual((new.plots[0].gap_width, new.value_axis.maximum_scale), (77, None))
        self.assertEqual(str(new.series[0].points[3].format.fill.fore_color.rgb), "B5121B")
        sheet = openpyxl.load_workbook(io.BytesIO(new.part.chart_workbook.xlsx_part.blob)).active
        self.assertEqual((sheet["A5"].data_type, sheet["B5"].value, sheet["B5"].number_format), ("s", 4130, "#,##0"))

    def test_picture_keeps_its_proportions(self):
        self.deck.set_picture("5:3", WORK / "shop.png")
        picture = self.save()[4].shapes[1]
        self.assertEqual((picture.image.size, picture.width, picture.height), ((300, 300), Pt(300), Pt(300)))
        self.assertEqual(sum("/media/" in name for name in changed_parts(SOURCE, RESULT)), 2)

    def test_a_photograph_from_a_phone_stands_upright(self):
        turned = Image.Exif()
        turned[ExifTags.Base.Orientation] = 6
        Image.new("RGB", (200, 100)).save(WORK / "phone.jpg", exif=turned)
        self.deck.set_picture("5:3", WORK / "phone.jpg")
        self.deck.add(f"## 门店\n![]({WORK}/phone.jpg)")
        shapes = [shape for slide in self.save()[4:] for shape in slide.shapes if hasattr(shape, "image")]
        self.assertEqual([(shape.image.size, shape.width < shape.height) for shape in shapes], [((100, 200), True)] * 2)

    def test_numbers_are_stable_and_deleted_slides_are_gone(self):
        self.deck.delete(4)
        (added,) = self.deck.add("## 下一步\n- 复核定价", after=1)
        self.deck.move(5, after=added)
        self.deck.set_notes(3, "新备注")
        slides = self.save()
        self.assertEqual(
            [slide.shapes.title.text[:3] for slide in slides], ["202", "下一步", "新开门", "二季度", "各区域"]
        )
        self.assertEqual(slides[4].notes_slide.notes_text_frame.text, "新备注")
        self.assertEqual(slides[1].placeholders[11].text, "示例集团 · 内部资料")
        in_sections = pptx.Presentation(RESULT).element.xpath("p:extLst//*[local-name()='sldId']/@id")
        self.assertEqual(in_sections, [str(slide.slide_id) for slide in slides])
        with zipfile.ZipFile(RESULT) as archive:
            self.assertFalse([name for name in archive.namelist() if "chart" in name or "embeddings" in name])
        self.assertNotIn("chart", member(RESULT, "[Content_Types].xml"))

    def test_stale_figures_are_reported(self):
        self.deck.replace({"Q2": "Q3", "41%": "44%"})
        self.deck.set_table("3:3", [["区域", "收入", "同比"], ["华东", "1,820", "+15%"]])
        self.save()
        contains(self.printed.getvalue(), "1:2 2024, 第二季度 in", "2:3 3,860, Q1 in", "4:3 chart data", "5:3 picture")
        for fresh in "44%", "3:3", "notes":
            self.assertNotIn(fresh, self.printed.getvalue())

    def test_a_failed_change_changes_nothing(self):
        for cause, change in {
            "'Q9' was not found": lambda: self.deck.replace({"Q2": "Q3", "Q9": "Q4"}),
            "only in the data of the chart at 4:3": lambda: self.deck.replace("旧收入", "收入"),
            "slide 3 has 3:3": lambda: self.deck.set_table("3:2", [["a"]]),
            "same number of cells": lambda: self.deck.set_table("3:3", [["a", "b"], ["c"]]),
            "needs 2 values": lambda: self.deck.set_chart("4:3", ["a", "b"], {"s": [1]}),
            "no slide 9": lambda: self.deck.delete(9),
            "not a complete PNG": lambda: self.deck.set_picture("5:3", write("cut.png", "x")),
            "no layout": lambda: self.deck.add("## A\n## B {layout: C}"),
        }.items():
            with self.subTest(cause), self.assertRaisesRegex(InputError, cause):
                change()
        self.save()
        self.assertEqual(changed_parts(SOURCE, RESULT), [])

    def test_locked_and_huge_decks(self):
        lock = {"ppt/presentation.xml": lambda xml: xml.replace(b"<p:extLst", b"<p:modifyVerifier/><p:extLst")}
        with self.assertRaisesRegex(InputError, "needs a password"):
            Deck(deck_templates.rewrite(SOURCE, WORK / "read-only.pptx", lock)).save(WORK / "never.pptx")
        self.assertFalse((WORK / "never.pptx").exists())
        with mock.patch("chital_package.MAX_UNPACKED_BYTES", 1000), self.assertRaisesRegex(InputError, "limit"):
            Deck(SOURCE)

    def test_example(self):
        run_example("slides", 0)
        result = EXAMPLE_OUT / "this-quarter.pptx"
        contains(Deck(result).describe(), "6 slide(s)", '"Orders": [410, 455]', "+16%", "Next steps")
        deliver(result, "updated-deck.pptx")
