"""Writes an outline as slides, each in the template's layout that suits what is on it."""

import io
from pathlib import Path
from typing import Any

from chital_cli import InputError, warn
from chital_markdown import Block, Document, Span, plain
from chital_picture import read_picture
from chital_theme import display_width
from pptx.enum.text import MSO_ANCHOR, PP_ALIGN
from pptx.util import Pt

from chital_deck.charts import add_chart
from chital_deck.clearance import Area
from chital_deck.colours import contrast, solid_fill
from chital_deck.fitting import Text, loosen
from chital_deck.footers import add_footers
from chital_deck.layout_choice import choose_layout, is_beside
from chital_deck.layouts import Layout
from chital_deck.look import Look, look_of
from chital_deck.outline import Outline, split, visual_kind
from chital_deck.pictures import crop_to_fill, largest_inside
from chital_deck.shapes import TITLES, Box, box_of, drawing, find, first, place, remove, role, text_of
from chital_deck.slide_list import new_slide, set_notes
from chital_deck.styles import body_setting, insets, level_style, merge, set_property
from chital_deck.tables import add_table
from chital_deck.template import Template, assign
from chital_deck.text import Line, add_runs, format_runs, keep_links_readable, keep_readable, lines_of, write_body

SMALLEST_TEXT, SMALLEST_TITLE = 14, 18


def write_slides(template: Template, document: Document) -> list[Any]:
    """Adds the slides at the end of the template's presentation, and returns them."""
    slides, sections = [], 0
    for outline in split(document):
        number = len(template.presentation.slides) + 1
        name = f"slide {number} ({plain(outline.heading.spans)[:40]})"
        sections += outline.heading.level == 1 and number > 1
        try:
            layout = choose_layout(template, outline, is_first=number == 1)
            slides.append(SlideWriter(template, layout, document.language, name).write(outline, sections))
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    return slides


class SlideWriter:
    def __init__(self, template: Template, layout: Layout, language: str, name: str) -> None:
        self.template, self.layout, self.language, self.name = template, layout, language, name
        self.slide = new_slide(template.presentation, layout.source)
        models = [shape.element for shape in layout.source.iter_cloneable_placeholders()]
        self.placeholders = dict(zip(models, self.slide.shapes, strict=True))
        self.unit = layout.page.height / 540
        general = template.general
        bodies = [slot for slot in layout.slots + general.slots if role(slot) in ("body", "obj")]
        bodies += [shape for shape in layout.source.slide_master.placeholders if role(shape) == "body"]
        self.body_model = bodies[0] if bodies else None
        self.floor = layout.page.height  # Content ends above this, which leaves room for a source line.
        self.covers_artwork = False
        self.subtitle_box: Box | None = None  # Set if an ordinary layout serves as a cover or divider.

    def write(self, outline: Outline, section: int) -> Any:
        is_improvised = outline.heading.level == 1 and self.layout.kind in ("content", "title only")
        if is_improvised and not outline.layout:
            self.large_title(outline.heading.spans)
        else:
            self.title(outline.heading.spans)
        if outline.sources:
            self.source([span for block in outline.sources for span in (*block.spans, Span("  "))][:-1])
        if outline.heading.level == 1 or self.layout.kind in ("cover", "section"):
            self.opening(outline, section)
        else:
            self.content(outline)
        if self.covers_artwork:
            warn(
                f"{self.name}: the content covers artwork of the layout {self.layout.name!r}, which leaves too little "
                "room; name another with `{layout: ...}` after the heading, or look at the slide and tell the user"
            )
        # An empty placeholder shows its prompt to whoever edits the deck.
        remove(*find(self.slide.element, ".//p:sp[.//p:ph][not(.//a:t[normalize-space()])]"))
        keep_links_readable(self.slide, self.layout.colours)
        if self.layout.kind != "cover":
            add_footers(self.slide, self.template, self.language)
        if outline.notes:
            set_notes(self.template.presentation, self.slide, "\n".join(outline.notes))
        return self.slide

    def look(self, box: Box) -> Look:
        return look_of(self.layout, box, self.body_model, self.language)

    def use(self, area: Area) -> Box:
        """The area's box, for content to be put in it."""
        self.covers_artwork |= not area.is_clear
        return area.box

    def placeholder(self, model: Any, box: Box | None = None) -> Any:
        """The slide's counterpart of a placeholder of the layout. It keeps following the layout unless it is moved."""
        shape = self.placeholders[model.element]
        # Without an index, programs disagree about which of the layout's placeholders a shape follows.
        is_ambiguous = role(model) not in TITLES and not model.placeholder_format.idx
        if is_ambiguous or (box or box_of(model)) != box_of(shape):
            place(shape, box or box_of(model))
        return shape

    def text_box(self, box: Box) -> Any:
        """A stand-in for a placeholder that the layout lacks, with the levels and bullets of body text."""
        shape = self.slide.shapes.add_textbox(*box.emu())
        shape.text_frame.word_wrap = True
        colours, ink = self.layout.colours, self.look(box).ink
        for level in range(9) if self.body_model is not None else []:
            style = level_style(self.body_model, level)
            remove(*find(style, "a:buBlip"))
            colour = first(style, "a:defRPr/a:solidFill/*")
            if colour is None or contrast(colours.rgb(colour), colours.behind(box)) < 3:
                set_property(first(style, "a:defRPr"), drawing(solid_fill(ink)))
            first(shape.element, ".//a:lstStyle").append(style)
        if self.body_model is not None:
            for side, length in zip(("lIns", "tIns", "rIns", "bIns"), insets(self.body_model), strict=True):
                first(shape.element, ".//a:bodyPr").set(side, str(Pt(length)))
        return shape

    def fit(self, shapes: list[Any], what: str, smallest: float, largest: float | None = None) -> None:
        """Shrinks the shapes' text by the same ratio, until all of it fits."""
        texts = [Text(shape) for shape in shapes]
        limit = largest * self.unit if largest else None
        scale = min(text.fitting_size(min(smallest * self.unit, text.size * 0.85), limit) / text.size for text in texts)
        for text in texts:
            self.check(what, text.load(text.size * scale))
            text.set_size(text.size * scale)

    def check(self, what: str, load: float) -> None:
        if load > 1.01:
            warn(f"{self.name}: the {what} would overflow, needing {load:.0%} of its room; cut or split it")

    def title(self, spans: list[Span]) -> None:
        if self.layout.title is None:
            room = self.use(self.layout.shared_area)
            shape = self.text_box(room._replace(height=64 * self.unit))
            write_body(shape, [Line(spans, "heading")], self.language, self.look(room).emphasis)
        else:
            shape = self.placeholder(self.layout.title, self.layout.line_box(self.layout.title))
            add_runs(shape.text_frame.paragraphs[0], spans, self.language)
            for run in find(shape.element, ".//a:r"):
                run.replace(run.rPr, merge("rPr", [*self.template.title_format(self.layout), run.rPr]))
            keep_readable(shape, self.layout.colours)
        if body_setting(shape, "@wrap") == "none":
            shape.text_frame.word_wrap = True
        self.fit([shape], "title", SMALLEST_TITLE)

    def large_title(self, spans: list[Span]) -> None:
        """Makes a cover or divider of an ordinary layout, in a template that has neither."""
        room = self.use(self.layout.shared_area)
        box = room.inset(0, room.height * 0.1, 0, room.height * 0.5)
        shape = self.placeholder(self.layout.title, box)
        add_runs(shape.text_frame.paragraphs[0], spans, self.language)
        format_runs(shape.element, solid_fill(self.look(box).emphasis), size=40 * self.unit)
        shape.text_frame.vertical_anchor = MSO_ANCHOR.BOTTOM
        self.fit([shape], "title", SMALLEST_TITLE)
        self.subtitle_box = room.below(room.height * 0.52)

    def label(self, model: Any, lines: list[Line], what: str, box: Box | None = None) -> None:
        shape = self.placeholder(model, box or self.layout.line_box(model))
        write_body(shape, lines, self.language, self.look(box_of(shape)).emphasis)
        keep_readable(shape, self.layout.colours)
        self.fit([shape], what, 12)

    def opening(self, outline: Outline, section: int) -> None:
        layout, lines = self.layout, lines_of(outline.text)
        frames = [slot for slot in layout.slots if role(slot) == "pic"]
        if len(outline.visuals) > len(frames) or any(visual.kind != "image" for visual in outline.visuals):
            raise InputError("a `#` slide takes only text; use `##` for an image, table or chart")
        for visual, frame in zip(outline.visuals, frames, strict=False):
            self.visual(visual, box_of(frame), frame)
        numbers = [shape for shape in layout.texts if text_of(shape.element).isdigit()]
        for shape in numbers[:1] if section else []:
            self.label(shape, [Line([Span(str(section).zfill(len(text_of(shape.element))))])], "number")
        models = sorted((s for s in layout.texts if s not in numbers), key=lambda shape: role(shape) != "subTitle")
        if self.subtitle_box:
            # The large title has taken the top of the room, so all the lines share what is left.
            models = [shape for shape in models if shape in layout.slots][:1]
        # The last lines, such as the speaker and the date, each get a placeholder if there are enough.
        extra = max(len(lines) - len(models), 0) + 1
        for model, group in zip(models, [lines[:extra], *([line] for line in lines[extra:])], strict=False):
            if group:
                self.label(model, group, "text", self.subtitle_box)
        if lines and not models:
            shape = self.text_box(self.subtitle_box or self.use(self.area_under_title()))
            write_body(shape, lines, self.language, self.look(box_of(shape)).emphasis)
            if layout.title is not None:
                for properties in find(shape.element, ".//a:p/a:pPr"):
                    properties.set("algn", level_style(layout.title, 0).get("algn", "l"))
            self.fit([shape], "text", 12, 20)

    def area_under_title(self) -> Area:
        """The first clear place for a subtitle, in a layout that has no placeholder for one."""
        title, height = box_of(self.slide.shapes[0]), 110 * self.unit
        top, end = title.bottom + 8 * self.unit, self.layout.page.height * 0.92
        tops = [top + step * height / 2 for step in range(max(int((end - top) / height * 2), 1))]
        boxes = [title._replace(top=start, height=min(height, end - start)) for start in tops]
        areas = map(self.layout.clearance.free_area, boxes)
        return next((area for area in areas if area.is_clear), Area(boxes[0], is_clear=False))

    def content(self, outline: Outline) -> None:
        slots, visuals, columns = self.layout.slots, outline.visuals, outline.columns()
        kinds = [visual_kind(visual) for visual in visuals]
        for texts in columns, [outline.text] if outline.text else []:
            chosen = assign(slots, ["body"] * len(texts) + kinds)
            if chosen and (len(chosen) > 1 or visuals or len(columns) != 2):
                self.fill_slots(texts, visuals, chosen)
                return
        if len(visuals) > 2:
            raise InputError("there is room for two images, tables or charts at most")
        self.divide_room(outline)

    def above_floor(self, box: Box) -> Box:
        return box._replace(height=self.floor - box.top) if box.bottom > self.floor else box

    def fill_slots(self, texts: list[list[Block]], visuals: list[Block], slots: list[Any]) -> None:
        areas = [self.layout.area_in(slot, is_text=index < len(texts)) for index, slot in enumerate(slots)]
        boxes = [self.above_floor(self.use(area)) for area in areas]
        shapes = []
        for blocks, slot, box in zip(texts, slots, boxes, strict=False):
            if blocks := self.lead(blocks, slot):
                shapes.append(self.placeholder(slot, box))
                write_body(shapes[-1], lines_of(blocks), self.language, self.look(box).emphasis)
                keep_readable(shapes[-1], self.layout.colours)
        if shapes:
            self.fit(shapes, "text", SMALLEST_TEXT, 20 if visuals else None)
            loosen(shapes)
        if len(shapes) == len(visuals) == 1 and self.layout.label_above(slots[0]) is None:
            shapes[0].text_frame.vertical_anchor = MSO_ANCHOR.MIDDLE
        for visual, slot, box in zip(visuals, slots[len(texts) :], boxes[len(texts) :], strict=True):
            self.visual(visual, box, slot)

    def lead(self, blocks: list[Block], slot: Any, has_more: bool = False) -> list[Block]:
        """Moves a heading or a short first sentence to the slot's label, if it has one. Returns the other blocks."""
        label = self.layout.label_above(slot)
        if label is None or not blocks or text_of(self.placeholders[label.element].element):
            return blocks
        is_lead = blocks[0].kind == "paragraph" and (has_more or len(blocks) > 1)
        if blocks[0].kind != "heading" and not (is_lead and display_width(plain(blocks[0].spans)) <= 90):
            return blocks
        self.label(label, [Line(blocks[0].spans)], "subheading")
        return blocks[1:]

    def divide_room(self, outline: Outline) -> None:
        """Shares out the layout's whole content area, when its placeholders do not match the content."""
        visuals, columns = outline.visuals, outline.columns()
        if not (visuals or columns):
            return
        room = self.above_floor(self.use(self.layout.shared_area))
        if self.layout.title is None:
            room = room.below(72 * self.unit)
        slot = next((slot for slot in self.layout.slots if role(slot) in ("body", "obj")), None)
        blocks = outline.text if slot is None or len(columns) == 2 else self.lead(outline.text, slot, bool(visuals))
        largest = None
        if not visuals and len(columns) == 2:
            areas = list(zip(columns, room.columns(), strict=True))
        elif blocks and is_beside(outline):
            areas, room, largest = [(blocks, room.columns(0.38)[0])], room.columns(0.38)[1], 20
        else:
            areas, largest = [(blocks, room)] if blocks else [], 18 if visuals else None
        shapes: list[Any] = []
        for part, box in areas:
            shapes.append(self.text_box(box) if shapes or slot is None else self.placeholder(slot, box))
            write_body(shapes[-1], lines_of(part), self.language, self.look(box).emphasis)
        if shapes and visuals and is_beside(outline):
            shapes[0].text_frame.vertical_anchor = MSO_ANCHOR.MIDDLE
        elif shapes and visuals:
            text, padding = Text(shapes[0]), insets(shapes[0])
            needed = text.height(room.inset(*padding).width, min(18 * self.unit / text.size, 1)) + sum(padding[1::2])
            place(shapes[0], room._replace(height=min(needed + 2, room.height * 0.4)))
            room = room.below(box_of(shapes[0]).height + 14 * self.unit)
        if shapes and slot is not None:
            keep_readable(shapes[0], self.layout.colours)
        if shapes:
            self.fit(shapes, "text", SMALLEST_TEXT, largest or (None if slot is not None else 24))
            loosen(shapes)
        for visual, box in zip(visuals, room.columns() if len(visuals) == 2 else [room], strict=False):
            self.visual(visual, box, None)

    def visual(self, block: Block, box: Box, slot: Any) -> None:
        look = self.look(box)
        if block.kind == "table":
            # The table's edges line up with the text around it.
            padding = [0.0] if self.body_model is None else insets(self.body_model)
            box = box.inset(padding[0], 0, padding[0], 0)
            if block.spans:
                self.small_print(block.spans, box._replace(height=24 * self.unit), 14)
                box = box.below(28 * self.unit)
            shape, load = add_table(self.slide, block, box, look, self.template)
            self.check("table", load)
        elif block.kind == "image":
            shape = self.image(block, box, fills=slot is not None and role(slot) == "pic")
        else:
            shape = add_chart(self.slide, plain(block.spans), box, look)
        if slot is not None:
            empty = self.placeholder(slot).element
            first(shape.element, "*/p:nvPr").insert(0, first(empty, ".//p:ph"))
            # The visual takes the placeholder's turn too, so that it does not hide a title that lies over it.
            empty.getparent().replace(empty, shape.element)

    def image(self, block: Block, box: Box, fills: bool) -> Any:
        caption = 34 * self.unit if block.spans and not fills else 0
        frame = box if fills else largest_inside(box.inset(0, 0, 0, caption), block.pixels)
        picture = self.slide.shapes.add_picture(io.BytesIO(read_picture(Path(block.path)).data), *frame.emu())
        first(picture.element, ".//p:cNvPr").set("descr", plain(block.spans))
        if fills:
            crop_to_fill(picture, block.pixels)
            remove(*find(picture.element, "p:spPr/a:prstGeom"))
        if caption:
            self.small_print(block.spans, box._replace(top=frame.bottom, height=caption), 13, PP_ALIGN.CENTER)
        return picture

    def source(self, spans: list[Span]) -> None:
        if (label := self.layout.label_below()) is not None:
            self.label(label, [Line(spans)], "source")
            return
        room, height = self.use(self.layout.shared_area), 22 * self.unit
        indent = 0 if self.body_model is None else insets(self.body_model)[0]
        self.small_print(spans, Box(room.left + indent, room.bottom - height, room.width - indent, height), 11)
        self.floor = room.bottom - height - 2

    def small_print(self, spans: list[Span], box: Box, size: int, align: Any = PP_ALIGN.LEFT) -> None:
        shape, look = self.slide.shapes.add_textbox(*box.emu()), self.look(box)
        frame = shape.text_frame
        frame.word_wrap, frame.vertical_anchor = True, MSO_ANCHOR.MIDDLE
        frame.margin_left = frame.margin_right = frame.margin_top = frame.margin_bottom = 0
        frame.paragraphs[0].alignment = align
        add_runs(frame.paragraphs[0], spans, self.language)
        format_runs(shape.element, solid_fill(look.ink, 0.72), *look.fonts, size=size * self.unit)
        self.fit([shape], "source or caption", 9)
