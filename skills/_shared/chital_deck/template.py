"""A presentation as a source of layouts, footers and table formatting for new slides."""

from collections import Counter
from copy import deepcopy
from datetime import datetime, timezone
from functools import cached_property
from itertools import chain, combinations
from typing import Any

from chital_cli import InputError
from chital_package import parse
from lxml import etree

from chital_deck.layouts import TEXT_ROLES, Layout
from chital_deck.shapes import FOOTERS, artwork, box_of, find, first, lineage, remove, role, text_of
from chital_deck.slide_designs import layouts_from_slides
from chital_deck.slide_list import delete_slides, edited_xml, kind_of
from chital_deck.styles import merge

# The prompts of footers that nobody has filled in.
FOOTER_PROMPTS = (
    "footer",
    "<footer>",
    "add a footer",
    "页脚",
    "添加页脚",
    "頁尾",
    "presentation title",
    "演示文稿标题",
)
# Parts that tell of the old slides: their picture, their reviewers and their history.
HISTORY = ("thumbnail", "commentAuthors", "authors", "changesInfo", "revisionInfo", "origin")


class Template:
    def __init__(self, presentation: Any, header_colour: str = "") -> None:
        """`header_colour` is for the first row of tables, if that is not to be the first accent."""
        self.presentation, self.header_colour = presentation, header_colour
        slides = list(presentation.slides)
        self.uses = Counter(slide.slide_layout.part for slide in slides)
        own = [Layout(layout) for master in presentation.slide_masters for layout in master.slide_layouts]
        if not own:
            raise InputError("the template has no layouts")
        # Layouts made on an earlier occasion are already among the deck's own.
        made_before = [layout for layout in own if layout.name.endswith(" from slides")]
        self.drawn = made_before or layouts_from_slides(presentation)
        self.layouts = own if made_before else own + self.drawn
        footers = [shape for slide in slides[1:] or slides for shape in slide.placeholders if role(shape) in FOOTERS]
        self.footer = usual_footer(slides)
        self.shows_date = any(role(shape) == "dt" and find(shape.element, ".//a:fld") for shape in footers)
        self.table = self.model_table(slides)
        self.title_formats: dict[tuple[Any, str], list[Any]] = {}
        for layout in own:
            titles = [slide.shapes.title for slide in slides if slide.slide_layout == layout.source]
            runs = [first(title.element, ".//a:r") for title in titles if title is not None]
            formats = [merge("rPr", find(run, "a:rPr")) for run in runs if run is not None]
            self.title_formats.setdefault(family(layout), []).extend(formats)

    def title_format(self, layout: Layout) -> list[Any]:
        """The run properties that most of the deck's titles of this kind were given by hand, if any."""
        if layout in self.drawn:
            return []
        formats = self.title_formats.get(family(layout), [])
        if not formats and not find(layout.source.slide_master.element, "p:txStyles/p:titleStyle/*"):
            # LibreOffice writes the look of titles only on the master's prompt.
            prompts = [merge("rPr", find(one, "(.//a:r)[1]/a:rPr")) for one in lineage(layout.title)]
            formats = [prompt for prompt in prompts if len(prompt)][-1:]
        for properties in formats:
            remove(*find(properties, "a:hlinkClick | a:hlinkMouseOver"))
            for name in set(properties.attrib) - {"sz", "b", "i", "cap", "spc"}:
                del properties.attrib[name]
        looks = [etree.tostring(properties, method="c14n") for properties in formats]
        return [one for one, look in zip(formats, looks, strict=True) if looks.count(look) > len(looks) * 0.6][:1]

    def model_table(self, slides: list[Any]) -> Any:
        """A copy of the first table with a header and data."""
        for slide in slides:
            for table in find(slide.element, ".//a:tbl[a:tr[3]][a:tblGrid/a:gridCol[2]][not(.//a:blip)]"):
                return deepcopy(table)
        return None

    def table_style(self) -> str:
        """The id of the default table style, if the template defines one that is not among Office's own."""
        for relation in self.presentation.part.rels.values():
            if kind_of(relation) == "tableStyles":
                styles = parse(relation.target_part.blob)
                default = styles.get("def", "")
                if "5C22544A" not in default and default in find(styles, "a:tblStyle/@styleId"):
                    return str(default)
        return ""

    def named(self, name: str) -> Layout:
        for number, layout in enumerate(self.layouts, 1):
            if name.casefold() in (layout.name.casefold(), str(number)):
                return layout
        raise InputError(f"there is no layout {name!r}; there are: {', '.join(one.name for one in self.layouts)}")

    def best(self, layouts: list[Layout]) -> Layout | None:
        """Prefers the design that the template's slides have, then free room, then the fewest unused placeholders."""
        masters = Counter(part.slide_master.part for part in self.uses.elements())
        return min(
            layouts,
            key=lambda layout: (
                layout not in self.drawn,
                layout.source.part not in self.uses,
                -masters[layout.source.slide_master.part],
                layout.kind != "content" and any(role(slot) == "pic" for slot in layout.slots),
                -self.uses[layout.source.part],
                layout.kind == "content" and layout.is_cramped,
                len(layout.labels) * (layout.kind in ("content", "title only")),
            ),
            default=None,
        )

    def of_kind(self, kind: str) -> list[Layout]:
        return [layout for layout in self.layouts if layout.kind == kind]

    def opening(self, is_cover: bool) -> Layout:
        kinds = ("cover", "section") if is_cover else ("section", "cover")
        drawn = [layout for kind in kinds for layout in self.drawn if layout.kind == kind]
        if drawn and (drawn[0].kind == kinds[0] or not any(artwork(one.source) for one in self.of_kind(kinds[0]))):
            return drawn[0]
        return self.best(self.of_kind(kinds[0])) or self.best(self.of_kind(kinds[1])) or self.general

    @cached_property
    def general(self) -> Layout:
        """The layout with one wide area, which can be divided for any content."""
        single = [
            one for one in self.of_kind("content") if len(one.slots) == 1 and role(one.slots[0]) in ("obj", "body")
        ]
        wide = [layout for layout in single if box_of(layout.slots[0]).width > layout.page.width * 0.6]
        choices = [wide, self.of_kind("title only"), single, self.of_kind("content")]
        clear = (list(filter(self.has_room, layouts)) for layouts in choices[:3])
        for layouts in chain(clear, choices):
            if layout := self.best(layouts):
                return layout
        return min(self.layouts, key=lambda layout: len(layout.texts) + (layout.title is not None))

    def has_room(self, layout: Layout) -> bool:
        """Whether artwork leaves the layout room for content, and not far less than a layout with only a title has."""
        if not layout.is_clear or layout.room.height < layout.page.height / 3:
            return False
        others = self.of_kind("title only") if layout.is_cramped else []
        return not any(one.is_clear and one.room.area > layout.room.area * 1.5 for one in others)

    def with_slots(self, needs: list[str]) -> Layout | None:
        """A layout with one placeholder for each need, which is `body`, `pic`, `chart` or `tbl`."""
        general = self.general
        if general in self.drawn:
            return None
        layouts = [
            layout
            for layout in self.of_kind("content")
            if layout.source.slide_master == general.source.slide_master and len(layout.slots) == len(needs)
            # A picture placeholder crops, which suits a photograph but not a diagram, so an outline has to name it.
            if all(role(slot) != "pic" for slot in layout.slots) and assign(layout.slots, needs)
            if all(box_of(slot).top >= box_of(layout.title).bottom - 12 for slot in layout.slots)
            if len(needs) > 3 or not any(box_of(a).shares_columns(box_of(b)) for a, b in combinations(layout.slots, 2))
            if layout.is_clear and layout.extent.area > general.extent.area * 0.7
            # Artwork that cramps the general layout was added without regard to placeholders, so it may be under these.
            if not general.is_cramped or general.room.middle(1.05).holds(layout.extent)
        ]
        if len(set(needs)) > 1:
            special = [layout for layout in layouts if any(role(slot) != "obj" for slot in layout.slots)]
            return self.best(special or layouts)
        typed = [layout for layout in layouts if role(layout.slots[0]) == needs[0] != "body"]
        return self.best(typed if len(needs) == 1 else layouts)

    def footer_text(self, placeholder: Any) -> str:
        if self.footer is not None:
            return self.footer
        on_master = first(placeholder.part.slide_master.element, ".//p:sp[.//p:ph[@type='ftr']]")
        text = text_of(placeholder.element) or ("" if on_master is None else text_of(on_master))
        return "" if text.casefold() in FOOTER_PROMPTS else text

    def describe(self) -> str:
        return "\n".join(f"{number}. {layout.describe()}" for number, layout in enumerate(self.layouts, 1))

    def clear(self) -> None:
        """Removes the slides, and all that the file says about them."""
        presentation, package = self.presentation, self.presentation.part.package
        delete_slides(presentation, list(presentation.slides))
        sections = "p:extLst/p:ext[*[local-name()='sectionLst']]"
        remove(*find(presentation.element, f"p:custShowLst | p:modifyVerifier | {sections}"))
        for relations in package._rels, presentation.part.rels:
            for key, relation in list(relations.items()):
                if kind_of(relation) in (*HISTORY, "core-properties", "extended-properties"):
                    relations.pop(key)
                elif kind_of(relation) == "presProps":
                    with edited_xml(relation.target_part) as root:
                        remove(*find(root, "p:showPr/p:custShow | p:showPr/p:sldRg"))
        properties = presentation.core_properties
        properties.last_modified_by = ""
        properties.created = properties.modified = datetime.now(timezone.utc)  # noqa: UP017 - Python 3.10


def family(layout: Layout) -> tuple[Any, str]:
    """Layouts of one family have titles that look alike."""
    return layout.source.slide_master.part, layout.kind.replace("title only", "content")


def usual_footer(slides: list[Any]) -> str | None:
    texts = Counter(text_of(one.element) for slide in slides for one in slide.placeholders if role(one) == "ftr")
    return texts.most_common(1)[0][0] if texts else None


def assign(slots: list[Any], needs: list[str]) -> list[Any]:
    """A slot for each need, or nothing if they do not suit."""
    if set(needs) == {"body"}:
        texts = [slot for slot in slots if role(slot) in TEXT_ROLES]
        return texts[: len(needs)] if len(texts) >= len(needs) else []
    free, chosen = list(slots), {}
    for exact in True, False:
        for index, need in enumerate(needs):
            suited = [slot for slot in free if role(slot) == (need if exact else "obj")]
            if suited and index not in chosen:
                chosen[index] = suited[0]
                free.remove(suited[0])
    return [chosen[index] for index in range(len(needs))] if len(chosen) == len(needs) else []
