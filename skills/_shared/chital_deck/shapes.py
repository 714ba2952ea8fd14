"""Where a shape is, and what it inherits from its layout and master. Lengths are in points."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from lxml import etree
from pptx.oxml import parse_xml
from pptx.oxml.ns import namespaces, nsdecls
from pptx.util import Pt

EMU = 12700
NAMESPACES = namespaces("a", "c", "p", "r")
TITLES, FOOTERS = ("title", "ctrTitle"), ("dt", "ftr", "sldNum")


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height

    @property
    def area(self) -> float:
        return self.width * self.height

    def emu(self) -> list[Any]:
        return [Pt(length) for length in self]

    def columns(self, share: float = 0.5) -> tuple["Box", "Box"]:
        gutter = self.width * 0.0425
        first = (self.width - gutter) * share
        second = self._replace(left=self.left + first + gutter, width=self.width - first - gutter)
        return self._replace(width=first), second

    def below(self, height: float) -> "Box":
        return self._replace(top=self.top + height, height=self.height - height)

    def inset(self, left: float, top: float, right: float, bottom: float) -> "Box":
        return Box(self.left + left, self.top + top, self.width - left - right, self.height - top - bottom)

    def middle(self, share: float) -> "Box":
        across, down = self.width * (1 - share) / 2, self.height * (1 - share) / 2
        return self.inset(across, down, across, down)

    def shares_columns(self, other: "Box") -> bool:
        return self.left < other.right - 1 and other.left < self.right - 1

    def overlaps(self, other: "Box") -> bool:
        return self.shares_columns(other) and self.top < other.bottom - 1 and other.top < self.bottom - 1

    def holds(self, other: "Box") -> bool:
        across = self.left <= other.left and other.right <= self.right
        return across and self.top <= other.top and other.bottom <= self.bottom


@lru_cache(maxsize=1024)
def compiled(path: str) -> Any:
    return etree.XPath(path, namespaces=NAMESPACES, regexp=False)


def find(element: Any, path: str) -> list[Any]:
    """python-pptx knows the namespace prefixes only on the elements that it has classes for."""
    return list(compiled(path)(element))


def first(element: Any, path: str, default: Any = None) -> Any:
    return next(iter(find(element, path)), default)


def remove(*elements: Any) -> None:
    for element in elements:
        element.getparent().remove(element)


def tag(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


def drawing(xml: str) -> Any:
    used = [prefix for prefix in NAMESPACES if re.search(rf"[< ]{prefix}:", xml)]
    return parse_xml(re.sub(r"^<[\w:]+", rf"\g<0> {nsdecls(*used)}", xml))


def text_of(element: Any) -> str:
    """The text as typed, without fields such as the slide number."""
    lines = [find(paragraph, "a:r/a:t | a:br") for paragraph in find(element, "descendant-or-self::a:p")]
    return "\n".join("".join("\n" if tag(n) == "br" else n.text or "" for n in line) for line in lines).strip()


def role(shape: Any) -> str:
    """A placeholder's type, such as `title` or `obj`, or nothing for any other shape."""
    mark = first(shape.element, "*/p:nvPr/p:ph")
    return "" if mark is None else str(mark.get("type", "obj"))


def master_of(part: Any) -> Any:
    return part.slide_layout.slide_master if hasattr(part, "slide") else part.slide_master


def lineage(shape: Any) -> list[Any]:
    """The shape's element, then those of the placeholders that it inherits from."""
    elements, kind = [shape.element], role(shape)
    if not kind:
        return elements
    if hasattr(shape.part, "slide"):
        index, others = placeholder_marks(shape.element)[1], placeholders_of(shape.part.slide_layout)
        matches = [other for other in others if placeholder_marks(other)[1] == index]
        alike = [other for other in others if placeholder_marks(other)[0] == kind]
        # LibreOffice gives placeholders no index, so that only their type tells them apart.
        elements += ([one for one in matches if one in alike] or matches or alike)[:1]
    general = "title" if kind in TITLES else kind if kind in FOOTERS else "body"
    return (
        elements + [one for one in placeholders_of(master_of(shape.part)) if placeholder_marks(one)[0] == general][:1]
    )


def placeholders_of(page: Any) -> list[Any]:
    """The elements of a page's placeholders. Going through python-pptx's shapes takes many times as long."""
    return find(page.element, "p:cSld/p:spTree/*[*/p:nvPr/p:ph]")


def placeholder_marks(element: Any) -> tuple[str, str]:
    """A placeholder's type and index."""
    mark = first(element, "*/p:nvPr/p:ph")
    return mark.get("type", "obj"), mark.get("idx", "0")


def box_of(shape: Any) -> Box:
    frames = [frame for element in lineage(shape) for frame in find(element, "(*/a:xfrm | p:xfrm)[a:off and a:ext]")]
    if not frames:
        return Box(0, 0, 0, 0)
    box = frame_box(frames[0], "off", "ext")
    for group in reversed(find(shape.element, "ancestor::p:grpSp/p:grpSpPr/a:xfrm[a:chOff and a:chExt]")):
        outer, inner = frame_box(group, "off", "ext"), frame_box(group, "chOff", "chExt")
        across, down = outer.width / (inner.width or 1), outer.height / (inner.height or 1)
        left, top = outer.left + (box.left - inner.left) * across, outer.top + (box.top - inner.top) * down
        box = Box(left, top, box.width * across, box.height * down)
    return box


def outline_box(shape: Any) -> Box:
    """The part of the slide that a shape takes, which differs from its box if it is turned on its side."""
    box = box_of(shape)
    if 45 < int(first(shape.element, "*/a:xfrm/@rot", 0)) / 60000 % 180 < 135:
        shift = (box.width - box.height) / 2
        return Box(box.left + shift, box.top - shift, box.height, box.width)
    return box


def frame_box(frame: Any, offset: str, extent: str) -> Box:
    paths = f"a:{offset}/@x", f"a:{offset}/@y", f"a:{extent}/@cx", f"a:{extent}/@cy"
    return Box(*(float(first(frame, path)) / EMU for path in paths))


def page_of(part: Any) -> Box:
    presentation = part.package.presentation_part.presentation
    return Box(0, 0, (presentation.slide_width or Pt(720)) / EMU, (presentation.slide_height or Pt(540)) / EMU)


def place(shape: Any, box: Box) -> None:
    shape.left, shape.top, shape.width, shape.height = box.emu()


def leaves(shapes: Any) -> Iterator[Any]:
    """The shapes, with each group replaced by its members."""
    for shape in shapes:
        yield from leaves(shape.shapes) if tag(shape.element) == "grpSp" else [shape]


def artwork(layout: Any) -> list[Any]:
    """The logos, bands and fixed text that show on every slide of a layout, from back to front."""
    pages = [layout] if layout.element.get("showMasterSp") in ("0", "false") else [layout.slide_master, layout]
    shapes = [shape for page in pages for shape in leaves(page.shapes) if not role(shape)]
    hidden = "(. | ancestor::p:grpSp)/*/p:cNvPr[@hidden='1' or @hidden='true']"
    return [shape for shape in shapes if not find(shape.element, hidden)]


def append_shape(page: Any, element: Any) -> Any:
    """Adds the element to a slide or layout under new ids, and returns it as a shape."""
    tree = page.shapes._spTree
    last = max(map(int, find(tree, ".//p:cNvPr/@id")))
    for number, properties in enumerate(find(element, ".//p:cNvPr"), last + 1):
        properties.set("id", str(number))
    tree.insert_element_before(element, "p:extLst")
    return page.shapes[len(page.shapes) - 1]
