"""Decks in the built-in style."""

import io
import unittest

import openpyxl
import pptx
from harness import SAMPLES, WORK, call, contains, deliver, member, refuse, succeed, write
from PIL import Image

SLIDES = "slides/scripts/slides.py"


def setUpModule():
    for language in "en", "zh":
        write(f"slides-{language}.md", (SAMPLES / f"slides-{language}.md").read_bytes())
        if not (WORK / f"line-{language}.png").exists():
            Image.new("RGB", (1600, 900), "steelblue").save(WORK / f"line-{language}.png")


class Slides(unittest.TestCase):
    def build(self, language):
        path = WORK / f"slides-{language}.pptx"
        succeed(SLIDES, f"slides-{language}.md", path)
        deck = pptx.Presentation(path)
        self.assertEqual(deck.slide_width * 9, deck.slide_height * 16)
        contains(member(path, "ppt/theme/theme1.xml"), '<a:ea typeface="Microsoft YaHei"/>')
        for slide in deck.slides:
            self.assertTrue(
                slide.shapes.title.text and all(box.text for box in slide.placeholders if box.has_text_frame)
            )
            for shape in slide.shapes:
                self.assertLessEqual(shape.top + shape.height, deck.slide_height)
        return list(deck.slides)

    def test_english(self):
        slides = self.build("en")
        contains(slides[1].placeholders[1].text, "<R&D>")
        contains(slides[6].placeholders[2].text, "Add stock")
        chart = next(shape.chart for shape in slides[3].shapes if shape.has_chart)
        self.assertEqual(chart.series[1].values, (1580, 990, 910))
        cell = openpyxl.load_workbook(io.BytesIO(chart.part.chart_workbook.xlsx_part.blob)).active["A4"]
        self.assertEqual((cell.value, cell.data_type), ("=West", "s"))
        deliver(WORK / "slides-en.pptx", "deck.pptx")

    def test_chinese(self):
        slides = self.build("zh")
        self.assertEqual(slides[0].shapes.title.text, "第一季度销售回顾")
        self.assertEqual(slides[1].notes_slide.notes_text_frame.text, "先讲总量，再讲结构。")
        self.assertEqual(next(shape.table for shape in slides[3].shapes if shape.has_table).cell(3, 3).text, "新店开业")

    def test_overflow_is_reported(self):
        outline = write("long.md", "## 太长\n" + "- 这一条要点写得很长\n" * 20)
        contains(call(SLIDES, outline, "long.pptx").stderr, "Warning: slide 1 (太长)", "overflow")

    def test_bad_input(self):
        outline = write("bad.md", "## A\n```chart\ncategories: [a, b]\nseries:\n  s: [1]\n```")
        refuse("slide 1 (A): the series 's' needs 2 values", SLIDES, outline, "x.pptx")
