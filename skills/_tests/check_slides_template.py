"""Decks in the user's template."""

import contextlib
import io
import shutil
import unittest
import zipfile

import deck_templates
import pptx
from chital_deck.build import build
from chital_markdown import parse
from harness import SAMPLES, WORK, contains, deliver, member, refuse, write
from pptx.util import Pt
from skill_examples import examples, run_commands

SLIDES = "slides/scripts/slides.py"


def setUpModule():
    deck_templates.last_quarter()
    for language in "en", "zh":
        outline = (SAMPLES / f"slides-{language}.md").read_text(encoding="utf-8")
        write(f"{language}.md", outline.replace(f"line-{language}.png", "shop.png"))
    write("shop.png", deck_templates.picture("steelblue", (1600, 900)).read())


def everything_in(path):
    with zipfile.ZipFile(path) as archive:
        return "".join(archive.read(name).decode(errors="ignore") for name in archive.namelist())


def layout_names(slides):
    return [slide.slide_layout.name for slide in slides]


class InTemplate(unittest.TestCase):
    def build(self, template, source, warning=""):
        self.output = WORK / f"in-{template.stem}.pptx"
        with contextlib.redirect_stderr(io.StringIO()) as printed:
            build(parse(WORK / source), template, self.output)
        self.assertEqual(bool(printed.getvalue()), bool(warning), printed.getvalue())
        contains(printed.getvalue(), warning)
        slides = list(pptx.Presentation(self.output).slides)
        for slide in slides:
            self.assertTrue(slide.shapes.title.text)
            self.assertTrue(all(shape.text for shape in slide.placeholders if shape.has_text_frame))
            self.assertEqual(len({shape.shape_id for shape in slide.shapes}), len(slide.shapes))
        return slides

    def test_last_quarters_deck(self):
        template = WORK / "last-quarter.pptx"
        slides = self.build(template, "zh.md")
        self.assertEqual(
            layout_names(slides), ["标题幻灯片", "标题和内容", "两栏内容", "标题和内容", "两栏内容", "两栏内容"]
        )
        for trace in "旧", "2024", "3,860", "thumbnail":
            self.assertNotIn(trace, everything_in(self.output))
        with zipfile.ZipFile(self.output) as archive:
            self.assertEqual(sum(name.startswith("ppt/media") for name in archive.namelist()), 2)
        self.assertEqual(member(self.output, "ppt/theme/theme1.xml"), member(template, "ppt/theme/theme1.xml"))
        for number, slide in enumerate(slides[1:], 2):
            self.assertEqual(
                (slide.placeholders[11].text, slide.placeholders[12].text), ("示例集团 · 内部资料", str(number))
            )
            self.assertLessEqual(slide.shapes.title.left + slide.shapes.title.width, Pt(deck_templates.LOGO[0]))
        chart = slides[2].placeholders[1].chart.part.blob.decode()
        contains(chart, 'schemeClr val="accent1"', 'typeface="+mn-ea"')
        self.assertNotIn("srgbClr", chart)
        self.assertEqual(str(slides[3].placeholders[1].table.cell(0, 0).fill.fore_color.rgb), "4A5560")
        deliver(self.output, "deck-in-template.pptx")

    def test_dark_potx_with_two_layouts(self):
        slides = self.build(deck_templates.dark_template(), "en.md")
        contains(member(self.output, "[Content_Types].xml"), "presentation.main")
        self.assertEqual(layout_names(slides)[2], "Title Slide")
        contains(" ".join(shape.text for shape in slides[6].shapes), "Review prices", "Add stock", "Confidential")
        chart = next(shape.chart for shape in slides[3].shapes if shape.has_chart)
        self.assertNotIn("accent1", chart.part.blob.decode(), "the first accent is as dark as the background")

    def test_band_in_a_background_picture(self):
        for slide in self.build(deck_templates.picture_template(), "zh.md"):
            for shape in slide.shapes:
                if shape.name != "Slide Number":
                    self.assertLessEqual(shape.top + shape.height, Pt(deck_templates.BAKED_BAND_TOP))

    def test_design_on_the_slides(self):
        template = deck_templates.drawn_deck()
        slides = self.build(template, "zh.md", warning="'示例科技 2024 Q2' names a period")
        contains(slides[0].slide_layout.element.xml, "5B2A86")
        contains(slides[1].slide_layout.element.xml, "5B2A86", "<p:pic>")
        contains(next(shape for shape in slides[3].shapes if shape.has_table).element.xml, "5B2A86")
        self.assertNotIn("旧", everything_in(self.output))
        self.build(template, write("new.md", "---\nreplace:\n  2024 Q2: 2025 Q1\n---\n## 标题\n- 要点"))
        self.assertNotIn("2024 Q2", everything_in(self.output))

    def test_placeholders_without_indexes(self):
        changes = {
            "ppt/slideLayouts/slideLayout4.xml": lambda xml: xml.replace(b' idx="1"', b"").replace(b' idx="2"', b"")
        }
        template = deck_templates.rewrite(WORK / "last-quarter.pptx", WORK / "no-indexes.pptx", changes)
        shapes = list(self.build(template, write("two.md", "## 对比\n### 甲\n一\n### 乙\n二"))[0].shapes)[:3]
        self.assertEqual([shape.text for shape in shapes], ["对比", "甲\n一", "乙\n二"])
        self.assertLess(shapes[1].left, shapes[2].left)

    def test_titles_that_were_moved_by_hand(self):
        deck = pptx.Presentation(WORK / "last-quarter.pptx")
        for slide in list(deck.slides)[1:]:
            deck_templates.move(slide.shapes.title, 48, 0, 300, 36)
        deck.save(WORK / "moved.pptx")
        title = self.build(WORK / "moved.pptx", write("one.md", "## 标题\n- 要点"))[0].shapes.title
        self.assertEqual((title.top, title.width), (0, Pt(300)))

    def test_named_layout_and_footer(self):
        outline = "---\nfooter: 第三季度\n---\n## 对比 {layout: 比较}\n### 华东\n- 续约\n### 华南\n- 持平"
        slide = self.build(WORK / "last-quarter.pptx", write("named.md", outline), warning="")[0]
        self.assertEqual(
            [shape.text for shape in slide.placeholders], ["对比", "华东", "续约", "华南", "持平", "第三季度", "1"]
        )

    def test_text_is_fitted_with_explicit_sizes(self):
        template, bullet = WORK / "last-quarter.pptx", "- 这一条要点写得很长\n"
        body = self.build(template, write("full.md", "## 很满\n" + bullet * 15))[0].placeholders[1]
        self.assertLess(body.text_frame.paragraphs[0].runs[0].font.size, Pt(22))
        contains(body.element.xml, "<a:noAutofit/>")
        self.build(
            template, write("full.md", "## 太满\n" + bullet * 30), warning="slide 1 (太满): the text would overflow"
        )

    def test_examples(self):
        write("deck.md", examples("slides", "markdown")[0])
        shutil.copy(WORK / "last-quarter.pptx", WORK / "company.pptx")
        contains(run_commands("slides")[0], "Layouts: 1 标题幻灯片, 2 两栏内容", "3. 节标题 (section)", "4:3 barChart")

    def test_bad_input_harms_nothing(self):
        good, output = WORK / "last-quarter.pptx", write("kept.pptx", "an earlier result")
        locked = b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le")
        broken = deck_templates.rewrite(good, WORK / "xml.pptx", {"ppt/slides/slide2.xml": lambda xml: xml[:99]})
        for cause, template in [
            ("is damaged", write("cut.pptx", good.read_bytes()[:5000])),
            ("is damaged", broken),
            ("needs a password", write("locked.pptx", locked)),
            ("overwrite the template", output),
        ]:
            refuse(cause, SLIDES, "zh.md", output, "--template", template)
        refuse("there are: 标题幻灯片", SLIDES, write("bad.md", "## A {layout: B}"), output, "--template", good)
        self.assertEqual(output.read_text(), "an earlier result")
