"""Makes layouts for a deck whose design is drawn on its slides, so that new slides can have that design too."""

from collections import Counter
from copy import deepcopy
from typing import Any

from pptx.opc.constants import RELATIONSHIP_TYPE

from chital_deck.colours import contrast, solid_fill
from chital_deck.layouts import TEXT_ROLES, Layout
from chital_deck.outline import SOURCE_LINE
from chital_deck.shapes import (
    FOOTERS,
    TITLES,
    Box,
    append_shape,
    artwork,
    box_of,
    drawing,
    find,
    first,
    leaves,
    outline_box,
    page_of,
    place,
    remove,
    role,
    tag,
    text_of,
)
from chital_deck.slide_list import copy_element, copy_part, dropping_unused
from chital_deck.styles import body_setting, merge, set_property, shown_style, size_of

VISIBLE = "self::*[not(self::p:sp)] | p:txBody | p:style | .//a:solidFill | .//a:gradFill | .//a:blip"


def text_shapes(slide: Any) -> list[Any]:
    shapes = [shape for shape in leaves(slide.shapes) if shape.has_text_frame and role(shape) not in FOOTERS]
    return [shape for shape in shapes if text_of(shape.element)]


def title_of(slide: Any) -> Any:
    """The title placeholder, or else the largest words. A large bare number is a figure or a chapter's number."""
    titles = [shape for shape in slide.placeholders if role(shape) in TITLES]
    worded = [shape for shape in text_shapes(slide) if sum(map(str.isalpha, text_of(shape.element))) > 1]
    if len(worded) > 3:
        worded = [shape for shape in worded if box_of(shape).top < page_of(slide.part).height * 0.18] or worded
    return titles[0] if titles else max(worded, key=lambda shape: size_of(shown_style(shape)), default=None)


def has_heading(slide: Any) -> bool:
    title = title_of(slide)
    return title is not None and box_of(title).top < page_of(slide.part).height * 0.18


def follows_layout(title: Any) -> bool:
    """Whether the title is a placeholder that stands about where its layout puts it."""
    model = Layout(title.part.slide_layout).title
    if not role(title) or model is None:
        return False
    return box_of(title).overlaps(box_of(model).middle(0.3))


def is_bare(layout: Any) -> bool:
    pages = layout, layout.slide_master
    backgrounds = [fill for page in pages for fill in find(page.element, "p:cSld/p:bg/p:bgPr")]
    return not artwork(layout) and all(find(fill, "a:solidFill/*[@val='bg1' or @val='FFFFFF']") for fill in backgrounds)


def signature(shape: Any) -> tuple[Any, ...]:
    keys = find(shape.element, ".//a:blip/@r:embed")
    pictures = [hash(shape.part.related_part(key).blob) for key in keys if key in shape.part.rels]
    return tag(shape.element), *(round(length / 3) for length in box_of(shape)), text_of(shape.element), *pictures


def drawn_shapes(slide: Any) -> list[Any]:
    shapes = [shape for shape in slide.shapes if not role(shape)]
    return [shape for shape in shapes if not find(shape.element, "descendant-or-self::p:graphicFrame")]


def frame_shapes(slide: Any) -> list[Any]:
    """The shapes around or behind the slide's content."""
    page, title = page_of(slide.part), title_of(slide)
    middle = Box(page.width * 0.15, page.height * 0.27, page.width * 0.7, page.height * 0.55)
    return [
        shape
        for shape in drawn_shapes(slide)
        if title.element not in shape.element.iter() and not SOURCE_LINE.match(text_of(shape.element))
        if not outline_box(shape).overlaps(middle) or (outline_box(shape).area > page.area * 0.85)
    ]


def layouts_from_slides(presentation: Any) -> list[Layout]:
    slides = list(presentation.slides)
    content = [slide for slide in slides if has_heading(slide) and Layout(slide.slide_layout).kind != "cover"]
    content = content or [slide for slide in slides[1:] if has_heading(slide)]
    layouts = content_layout(content) if content else []
    plain = [slide for slide in slides[:-1] or slides if slide not in content and has_own_design(slide)]
    if plain and plain[0] == slides[0]:
        layouts.append(opening_layout(plain.pop(0), "Cover from slides", "title"))
    if dividers := [slide for slide in plain if len(text_shapes(slide)) <= 3]:
        layouts.append(opening_layout(dividers[0], "Section from slides", "secHead"))
    return layouts


def has_own_design(slide: Any) -> bool:
    title = title_of(slide)
    if title is None or find(slide.element, ".//p:graphicFrame"):
        return False
    is_drawn = is_bare(slide.slide_layout) and any(not text_of(shape.element) for shape in drawn_shapes(slide))
    return bool(is_drawn or not follows_layout(title) or find(slide.element, "p:cSld/p:bg"))


def content_layout(slides: list[Any]) -> list[Layout]:
    frames = [frame_shapes(slide) for slide in slides]
    counts = Counter(mark for shapes in frames for mark in set(map(signature, shapes)))
    repeated = [[shape for shape in shapes if counts[signature(shape)] > len(slides) * 0.6] for shapes in frames]
    slide, shapes = max(zip(slides, repeated, strict=True), key=lambda pair: len(pair[1]))
    title, page = title_of(slide), page_of(slide.part)
    if len(slides) == 1:
        # With nothing to compare, only a bare layout shows that the shapes are the design, and only footers are fixed.
        shapes = [shape for shape in shapes if not text_of(shape.element) or box_of(shape).top > page.height * 0.9]
        shapes = shapes if is_bare(slide.slide_layout) else []
    backgrounds = sum(bool(find(other.element, "p:cSld/p:bg")) for other in slides)
    titled = sum(follows_layout(title_of(other)) for other in slides)
    if not shapes and backgrounds <= len(slides) * 0.6 and titled >= len(slides) * 0.4:
        return []

    # The title may have been typed in a coloured band.
    band = [] if role(title) else [title]
    layout = new_layout(slide, [s for s in slide.shapes if s in shapes + band], band, "Content from slides", "obj")
    box = box_of(title)
    if not role(title):
        # A text box is only as wide as the words that were in it.
        is_centred = shown_style(title).get("algn") == "ctr"
        margin = min(box.left, page.width * 0.12) if is_centred else page.width * 0.05
        left = margin if is_centred else box.left
        box = box._replace(left=left, width=max(page.width - margin - left, box.width))
    add_placeholder(layout, 'type="title"', box, title)
    bodies = [box_of(shape) for shape in slide.placeholders if role(shape) in ("body", "obj")]
    room = bodies[0] if len(bodies) == 1 and bodies[0].area > page.area * 0.3 else Layout(layout).room
    kept = {signature(shape) for shape in shapes}
    texts = [s for other in slides for s in text_shapes(other) if s != title_of(other) and signature(s) not in kept]
    prose = [shape for shape in texts if box_of(shape).overlaps(room.middle(0.8))]
    body = add_placeholder(layout, 'idx="1"', room, None)
    style_body(body, max(prose, key=lambda shape: len(text_of(shape.element)), default=None), Layout(layout))
    return [Layout(layout)]


def style_body(body: Any, model: Any, layout: Layout) -> None:
    """Takes the font and colour of the deck's prose if it has any, and leaves bullets to the master."""
    unit, background = layout.page.height / 540, layout.colours.behind(layout.room)
    run = drawing('<a:defRPr sz="2000"/>' if model is None else "<a:defRPr/>")
    if model is not None:
        run = merge("defRPr", find(shown_style(model), "a:defRPr"))
        for name in "b", "i", "u":
            run.attrib.pop(name, None)
    size = min(max(int(run.get("sz")) / 100, 20 * unit), 22 * unit)
    colour = first(run, "a:solidFill/*")
    if colour is None or contrast(layout.colours.rgb(colour), background) < 3:
        set_property(run, drawing(solid_fill(layout.colours.ink(background))))
    for level in range(5):
        name = f"a:lvl{level + 1}pPr"
        style = drawing(f'<{name}><a:spcBef><a:spcPts val="{round(size * 60)}"/></a:spcBef></{name}>')
        run.set("sz", str(round(size - 2 * unit * bool(level)) * 100))
        style.append(deepcopy(run))
        first(body.element, ".//a:lstStyle").append(style)


def opening_layout(slide: Any, name: str, kind: str) -> Layout:
    """A cover or a section divider: all of the slide's drawing, with placeholders where its text was."""
    page, title = page_of(slide.part), title_of(slide)
    layout = new_layout(slide, drawn_shapes(slide), drawn_shapes(slide), name, kind)
    empty = [shape for shape in slide.placeholders if role(shape) in TEXT_ROLES and not text_of(shape.element)]
    others = sorted((s for s in text_shapes(slide) + empty if s != title), key=lambda shape: box_of(shape).top)
    below = [shape for shape in others if box_of(shape).top > box_of(title).top or text_of(shape.element).isdigit()]
    for shape in others:
        if shape not in below and not role(shape) and kind == "title":
            # Above a cover's title stands the company's name.
            append_shape(layout, copy_element(shape.element, slide.part, layout.part))
    for index, shape in enumerate([title, *below]):
        box = box_of(shape)
        if body_setting(shape, "@wrap") == "none" and not text_of(shape.element).isdigit():
            spare = max(min(box.left, page.width - box.right) - page.width * 0.06, 0)
            is_centred = shown_style(shape).get("algn") == "ctr"
            box = box.inset(-spare, 0, -spare, 0) if is_centred else box.inset(0, 0, -spare, 0)
        placeholder = add_placeholder(
            layout, f'type="body" idx="{index + 20}"' if index else 'type="title"', box, shape
        )
        if text_of(shape.element).isdigit():
            placeholder.text_frame.text = "01"
    return Layout(layout)


def new_layout(slide: Any, shapes: list[Any], wordless: list[Any], name: str, kind: str) -> Any:
    """A copy of the slide's layout with the slide's background and the shapes, and no placeholders but footers.

    Those of the shapes that are also in `wordless` lose their text.
    """
    part, master = copy_part(slide.slide_layout.part, {}), slide.slide_layout.slide_master
    layout = part.slide_layout
    layout.name = name
    layout.element.attrib.update({"type": kind, "userDrawn": "1"})
    with dropping_unused(part):
        remove(*(shape.element for shape in layout.placeholders if role(shape) not in FOOTERS))
        remove(*find(layout.element, "p:timing"))
        if slide.element.get("showMasterSp") in ("0", "false"):
            layout.element.set("showMasterSp", "0")
            remove(*(shape.element for shape in layout.shapes if not role(shape)))
        for background in find(slide.element, "p:cSld/p:bg"):
            remove(*find(layout.element, "p:cSld/p:bg"))
            layout.element.cSld.insert(0, copy_element(background, slide.part, part))
    for shape in shapes:
        element = copy_element(shape.element, slide.part, part)
        if shape in wordless:
            remove(*find(element, ".//p:txBody"))
        if find(element, VISIBLE):
            append_shape(layout, element)

    # Masters and layouts share one range of ids.
    presentation = part.package.presentation_part.presentation
    roots = [presentation.element, *(other.element for other in presentation.slide_masters)]
    used = [int(value) for root in roots for value in find(root, ".//p:sldMasterId/@id | .//p:sldLayoutId/@id")]
    relation = master.part.relate_to(part, RELATIONSHIP_TYPE.SLIDE_LAYOUT)
    entry = drawing(f'<p:sldLayoutId id="{max([*used, 2**31]) + 1}" r:id="{relation}"/>')
    master.element.get_or_add_sldLayoutIdLst().append(entry)
    return layout


def add_placeholder(layout: Any, attributes: str, box: Box, model: Any) -> Any:
    """A placeholder in which text looks as it does in `model`."""
    label = "Title" if "title" in attributes else "Text"
    element = drawing(
        f'<p:sp><p:nvSpPr><p:cNvPr id="0" name="{label}"/><p:cNvSpPr><a:spLocks noGrp="1"/></p:cNvSpPr>'
        f"<p:nvPr><p:ph {attributes}/></p:nvPr></p:nvSpPr><p:spPr/>"
        f"<p:txBody><a:bodyPr/><a:lstStyle/><a:p><a:r><a:t>{label}</a:t></a:r></a:p></p:txBody></p:sp>"
    )
    shape = append_shape(layout, element)
    place(shape, box)
    if model is not None:
        body, style = first(element, ".//a:bodyPr"), shown_style(model)
        for name, default in {"anchor": "t", "lIns": 91440, "tIns": 45720, "rIns": 91440, "bIns": 45720}.items():
            body.set(name, str(body_setting(model, f"@{name}", default)))
        # What a text box leaves unsaid must not come from the master's title or bullets.
        plain = drawing(
            '<a:lvl1pPr marL="0" indent="0" algn="l"><a:spcBef><a:spcPts val="0"/></a:spcBef><a:buNone/>'
            '<a:defRPr b="0"/></a:lvl1pPr>'
        )
        first(element, ".//a:lstStyle").append(merge("lvl1pPr", [plain, style]))
    return shape
