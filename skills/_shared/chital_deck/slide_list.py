"""Adds, copies, moves and deletes slides, and keeps sections, links and related parts in step."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from chital_package import parse, serialize
from lxml import etree
from pptx.enum.shapes import PP_PLACEHOLDER
from pptx.opc.constants import RELATIONSHIP_TYPE
from pptx.opc.package import _Relationship
from pptx.parts.slide import SlidePart

from chital_deck.shapes import NAMESPACES, drawing, find, first, remove, tag

# A copy of a slide shares these with the original. It gets its own copy of anything else, such as a chart.
SHARED = ("slideLayout", "slideMaster", "notesMaster", "slide", "image", "media", "video", "audio", "hdphoto")
SECTIONS = "p:extLst//*[local-name()='section']/*[local-name()='sldIdLst']"
RELATION_IDS = f"descendant-or-self::*/@*[namespace-uri()='{NAMESPACES['r']}']"


def kind_of(relation: Any) -> str:
    return str(relation.reltype).rpartition("/")[2]


@contextmanager
def edited_xml(part: Any) -> Iterator[Any]:
    """The part's root element, whether or not python-pptx has a class for the part."""
    if hasattr(part, "_element"):
        yield part._element
        return
    root = parse(part.blob)
    before = serialize(root)
    yield root
    if serialize(root) != before:
        part._blob = serialize(root)


def new_slide(presentation: Any, layout: Any) -> Any:
    package = presentation.part.package
    part = SlidePart.new(package.next_partname("/ppt/slides/slide%d.xml"), package, layout.part)
    part.slide.shapes.clone_layout_placeholders(layout)
    return list_slide(presentation, part)


def list_slide(presentation: Any, part: Any) -> Any:
    before = list(presentation.slides)[-1:]
    presentation.element.get_or_add_sldIdLst().add_sldId(presentation.part.relate_to(part, RELATIONSHIP_TYPE.SLIDE))
    move_slide(presentation, part.slide, before[0] if before else None)
    return part.slide


def entry_of(presentation: Any, slide: Any) -> Any:
    return first(presentation.element, f"p:sldIdLst/p:sldId[@id='{slide.slide_id}']")


def move_slide(presentation: Any, slide: Any, after: Any) -> None:
    """Puts the slide behind `after` and in its section, or first if `after` is None."""
    entry, root = entry_of(presentation, slide), presentation.element
    if after is None:
        entry.getparent().insert(0, entry)
    else:
        entry_of(presentation, after).addnext(entry)
    if sections := find(root, SECTIONS):
        remove(*find(root, f"{SECTIONS}/*[@id='{slide.slide_id}']"))
        member = etree.Element(sections[0].tag.removesuffix("Lst"), id=str(slide.slide_id))
        if after is not None and (neighbours := find(root, f"{SECTIONS}/*[@id='{after.slide_id}']")):
            neighbours[0].addnext(member)
        else:
            sections[0].insert(0, member)


def duplicate_slide(presentation: Any, slide: Any) -> Any:
    copy = list_slide(presentation, copy_part(slide.part, {}))
    remove(*find(copy.element, ".//p:ext[*[local-name()='creationId' or local-name()='commentRel']]"))
    move_slide(presentation, copy, slide)
    return copy


def copy_part(part: Any, copies: dict[Any, Any]) -> Any:
    """Relationships keep their ids, so the copied XML needs no change."""
    name = part.package.next_partname(re.sub(r"\d*(\.\w+)$", r"%d\1", part.partname.replace("%", "%%")))
    copy = copies[part] = type(part).load(name, part.content_type, part.package, part.blob)
    for key, relation in part.rels.items():
        target = relation._target
        if kind_of(relation) == "comments":
            continue
        if not relation.is_external and (target in copies or kind_of(relation) not in SHARED):
            target = copies[target] if target in copies else copy_part(target, copies)
        copy.rels._rels[key] = _Relationship(name.baseURI, key, relation.reltype, relation._target_mode, target)
    return copy


def copy_element(element: Any, source: Any, target: Any) -> Any:
    """A copy of an element of the part `source`, whose pictures and links work in the part `target`."""
    copy = deepcopy(element)
    remove(*find(copy, ".//p:custDataLst"))
    for value in find(copy, RELATION_IDS):
        if value in source.rels:
            relation = source.rels[value]
            key = target.relate_to(relation._target, relation.reltype, relation.is_external)
            value.getparent().set(value.attrname, key)
    return copy


def delete_slides(presentation: Any, slides: list[Any]) -> None:
    """Also removes links to the slides, any one of which would keep a slide's content in the file."""
    doomed = {slide.part for slide in slides}
    for slide in slides:
        remove(*find(presentation.element, f"{SECTIONS}/*[@id='{slide.slide_id}']"))
    for part in list(presentation.part.package.iter_parts()):
        keys = [key for key, link in part.rels.items() if not link.is_external and link.target_part in doomed]
        if keys and part not in doomed:
            with edited_xml(part) as root:
                remove(*(value.getparent() for value in find(root, RELATION_IDS) if value in keys))
            for key in keys:
                part.rels.pop(key)


@contextmanager
def dropping_unused(part: Any) -> Iterator[None]:
    """Drops the pictures, charts and links that the part stops using, which would otherwise stay in the file."""
    before = set(map(str, find(part._element, RELATION_IDS)))
    yield
    for key in before - set(map(str, find(part._element, RELATION_IDS))):
        if key in part.rels:
            part.rels.pop(key)


def remove_shape(slide: Any, shape: Any) -> None:
    """An animation of a shape that is gone makes PowerPoint repair the file."""
    with dropping_unused(slide.part):
        drop_animations(slide, f"[@spid='{shape.shape_id}']")
        parent = shape.element.getparent()
        remove(shape.element)
        if tag(parent) == "grpSp" and len(find(parent, ".//p:cNvPr")) == 1:
            remove(parent)


def drop_animations(slide: Any, condition: str) -> None:
    remove(*find(slide.element, f"*[descendant-or-self::p:timing][.//p:spTgt{condition}]"))


def set_notes(presentation: Any, slide: Any, text: str) -> None:
    notes = slide.notes_slide
    if notes.notes_text_frame is None:
        notes.shapes._spTree.add_placeholder(
            notes.shapes._next_shape_id, "Notes", PP_PLACEHOLDER.BODY, "horz", "full", 1
        )
    notes.notes_text_frame.text = text
    # python-pptx adds the notes master without listing it, which strict readers may refuse.
    if not find(presentation.element, "p:notesMasterIdLst"):
        relation = presentation.part.relate_to(presentation.notes_master.part, RELATIONSHIP_TYPE.NOTES_MASTER)
        entry = drawing(f'<p:notesMasterIdLst><p:notesMasterId r:id="{relation}"/></p:notesMasterIdLst>')
        presentation.element.sldMasterIdLst.addnext(entry)
