"""Content keeps clear of a template's artwork, unless it is meant to lie on it."""

import contextlib
import io
import unittest

import pptx
from artwork_templates import NAVY, draw, group, logo, page_with, parchment, photograph, shape, show, template, words
from chital_deck import Deck
from chital_deck.build import build
from chital_markdown import parse
from deck_templates import move, picture, solid, style
from harness import WORK, contains, write

OUTLINE = """
# Sales review for the first quarter
Sales analysis, April

## The North sells the most, and the West is catching up fast
- Two large accounts renewed, and a third is expected to sign before the summer
- Prices held in every region

## Revenue by region
| Region | Revenue |
|---|--:|
| North | 1,580 |
| South | 990 |

Source: quarterly ledger

## The gap is closing
- The West doubled

```chart
type: bar
categories: [North, South]
series:
  March: [1580, 990]
```

## The new shop
![Opened in March](front.png)
"""
BULLETS = "## Title\n- Point"
TITLE, BODY = (48, 20, 912, 80), (48, 104, 912, 494)
WASHOUT = '<a:lum bright="70000" contrast="-70000"/>'


def setUpModule():
    write("front.png", picture("steelblue", (800, 400)).read())


def edges(item):
    return tuple(
        round(length / 12700) for length in (item.left, item.top, item.left + item.width, item.top + item.height)
    )


def on_master(*shapes):
    return lambda deck: draw(deck.slide_master, *shapes)


def picture_on_master(*arguments):
    return lambda deck: show(deck.slide_master, *arguments)


class Case(unittest.TestCase):
    def build(self, path, outline=OUTLINE, warning=""):
        output = WORK / f"on-{path.name}"
        with contextlib.redirect_stderr(io.StringIO()) as printed:
            build(parse(write("artwork.md", outline)), path, output)
        self.assertEqual(bool(printed.getvalue()), bool(warning), printed.getvalue())
        contains(printed.getvalue(), warning)
        return list(pptx.Presentation(output).slides)

    def assert_inside(self, slides, left=0, top=0, right=960, bottom=540, titles=True):
        for number, slide in enumerate(slides, 1):
            for item in list(slide.shapes)[0 if titles else 1 :]:
                found = edges(item)
                is_inside = left <= found[0] and top <= found[1] and found[2] <= right and found[3] <= bottom
                self.assertTrue(is_inside or item.name == "Slide Number", f"slide {number}: {item.name} is at {found}")

    def assert_near(self, item, expected):
        """The room that is given up must be no more than the artwork and a gap beside it."""
        for edge, wanted in zip(edges(item), expected, strict=True):
            self.assertAlmostEqual(edge, wanted, delta=20, msg=f"{edges(item)} is not {expected}")


class KeepingClear(Case):
    def test_side_band(self):
        slides = self.build(template("band", on_master(shape((0, 0, 150, 540)))))
        self.assert_inside(slides, left=150)
        self.assert_near(slides[1].shapes[0], (150, 20, 912, 80))
        self.assert_near(slides[1].shapes[1], (150, 104, 912, 494))

    def test_picture_over_a_third(self):
        slides = self.build(template("third", picture_on_master(photograph(), (620, 0, 340, 540))))
        self.assert_inside(slides, right=620)
        self.assert_near(slides[1].shapes[1], (48, 104, 620, 494))

    def test_picture_over_the_whole_second_column(self):
        self.assert_inside(self.build(template("half", picture_on_master(photograph(), (486, 0, 474, 540)))), right=486)

    def test_layout_with_only_a_title(self):
        def decorate(deck):
            show(deck.slide_layouts[0], photograph(), (0, 0, 340, 540))

        slides = self.build(template("title-only", decorate, ["Title Only"]))
        self.assert_inside(slides, left=340)
        self.assert_near(slides[1].shapes[1], (340, 112, 912, 497))

    def test_cover_made_of_an_ordinary_layout(self):
        path = template("no-cover", on_master(shape((620, 0, 340, 540))), ["Title and Content"])
        (cover,) = self.build(path, "# Title\nSubtitle")
        self.assert_inside([cover], right=620)
        self.assertGreaterEqual(edges(cover.shapes[1])[1], edges(cover.shapes[0])[3])

    def test_corner_logo(self):
        slides = self.build(template("logo", picture_on_master(logo(), (830, 400, 100, 100))), BULLETS)
        self.assert_inside(slides, right=830, titles=False)
        self.assert_near(slides[0].shapes[1], (48, 104, 830, 494))
        self.assertEqual(edges(slides[0].shapes[0]), TITLE)

    def test_mirrored_group(self):
        curve = '<a:pt x="90" y="10"/><a:pt x="100" y="100"/>'
        wave = f'<a:moveTo><a:pt x="0" y="0"/></a:moveTo><a:quadBezTo>{curve}</a:quadBezTo>'
        wave += '<a:lnTo><a:pt x="0" y="100"/></a:lnTo><a:close/>'
        members = shape((0, 20, 30, 80), form=wave), shape((22, 25, 10, 16), solid("E08A2E"), "ellipse")
        slides = self.build(template("group", on_master(group((60, 0, 900, 540), members, 'flipH="1"'))))
        self.assert_inside(slides[1:], right=672, titles=False)
        self.assert_near(slides[1].shapes[1], (48, 104, 672, 494))

    def test_artwork_inside_a_picture_of_the_whole_slide(self):
        for name, paper in ("opaque", "white"), ("transparent", (0, 0, 0, 0)):
            with self.subTest(name):
                image = page_with((600, 0, 960, 540), paper)
                slides = self.build(template(name, picture_on_master(image, (0, 0, 960, 540))), BULLETS)
                self.assert_inside(slides, right=600)
                self.assert_near(slides[0].shapes[1], (48, 104, 600, 494))

    def test_fixed_text_and_a_rule(self):
        rule = shape((48, 130, 864, 0), f"<a:ln>{NAVY}</a:ln>", "line")
        path = template("motto", on_master(rule, words((48, 440, 864, 50), "Quality first", 20, "16324F")))
        slides = self.build(path, BULLETS)
        self.assert_inside(slides, top=130, bottom=453, titles=False)
        self.assert_near(slides[0].shapes[1], (48, 130, 912, 453))

    def test_subtitle_without_a_placeholder(self):
        def decorate(deck):
            cover = deck.slide_layouts[0]
            cover.shapes._spTree.remove(cover.placeholders[1].element)
            show(cover, photograph(), (0, 276, 960, 110))

        self.assert_inside(self.build(template("strip", decorate), "# Title\nSubtitle"), top=386, titles=False)

    def test_slides_added_to_a_deck(self):
        deck = Deck(template("added", on_master(shape((620, 0, 340, 540)))))
        self.assert_inside([deck.slide(number) for number in deck.add(BULLETS)], right=620)

    def test_no_room_gives_another_layout_or_a_warning(self):
        def decorate(deck):
            draw(deck.slide_layouts[1], shape((260, 104, 440, 390), form="diamond"), shape((48, 290, 864, 20)))

        path = template("crowded", decorate)
        self.assertEqual(self.build(path, BULLETS)[0].slide_layout.name, "Title Only")
        warning = "slide 1 (A): the content covers artwork of the layout 'Title and Content', which leaves too little "
        self.build(path, "## A {layout: 2}\n- Point", warning + "room; name another with `{layout: ...}`")
        path = template("full", picture_on_master(photograph(), (200, 100, 560, 440)), ["Title Only"])
        self.build(path, "## No content\n## B\n- Point", "slide 2 (B): the content covers artwork")


class MeantToBeThere(Case):
    def test_backgrounds_and_watermarks(self):
        frame = shape((20, 10, 920, 520), f"<a:noFill/><a:ln>{NAVY}</a:ln>")
        for name, decorate in {
            "photograph": picture_on_master(photograph(110, 255), (0, 0, 960, 540)),
            "parchment": picture_on_master(parchment(), (0, 0, 960, 540)),
            "washout": picture_on_master(logo(), (330, 150, 300, 300), WASHOUT),
            "faded": picture_on_master(logo(), (330, 150, 300, 300), '<a:alphaModFix amt="15000"/>'),
            "draft": on_master(words((130, 220, 700, 120), "CONFIDENTIAL", 72, "D9D9D9", 'rot="-1500000"')),
            "frame": on_master(frame),
            "painted-over": on_master(shape((800, 400, 100, 80)), shape((790, 390, 120, 100), solid("bg1"))),
        }.items():
            with self.subTest(name):
                slide = self.build(template(name, decorate, ["Title and Content"]), BULLETS)[0]
                self.assertEqual([edges(item) for item in slide.shapes][:2], [TITLE, BODY])

    def test_band_behind_the_title(self):
        # A white title has to end with its band, but a dark one can run on.
        for width, colour, ink, end in (
            (960, "16324F", "bg1", 912),
            (400, "16324F", "bg1", 400),
            (400, "F2B84B", "tx1", 912),
        ):

            def decorate(deck, width=width, colour=colour, ink=ink):
                draw(deck.slide_master, shape((0, 10, width, 80), solid(colour)))
                style(deck.slide_layouts[0].placeholders[0], 28, ink)

            with self.subTest(width=width, colour=colour):
                slide = self.build(template(f"title-{width}-{ink}", decorate, ["Title and Content"]), BULLETS)[0]
                self.assert_near(slide.shapes[0], (48, 20, end, 80))
                self.assertEqual(edges(slide.shapes[1]), BODY)
                self.assertNotIn("solidFill", slide.shapes[0].element.xml, "the title keeps the layout's colour")

    def test_placeholders_on_a_picture_and_on_cards(self):
        def decorate(deck):
            _, content, two, _ = deck.slide_layouts
            show(content, photograph(110, 255), (280, 96, 680, 404))
            move(content.placeholders[1], 300, 104, 612, 390)
            draw(two, *(shape((left, 98, 432, 402), solid("F2B84B"), "roundRect") for left in (42, 486)))

        one, two = self.build(template("cards", decorate), BULLETS + "\n## Two\n### A\nOne\n### B\nTwo")
        self.assertEqual(edges(one.shapes[1]), (300, 104, 912, 494))
        self.assertEqual([edges(item) for item in two.shapes][1:3], [(48, 104, 468, 494), (492, 104, 912, 494)])

    def test_content_stays_on_a_panel(self):
        path = template(
            "panel", on_master(shape((0, 0, 960, 540)), shape((30, 10, 720, 490), solid("bg1"))), ["Title Only"]
        )
        slides = self.build(path, BULLETS)
        self.assert_inside(slides, right=750)
        self.assert_near(slides[0].shapes[1], (48, 112, 750, 497))
