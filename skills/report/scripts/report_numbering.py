"""Automatic numbers for lists and headings."""

from typing import Any

from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.parts.numbering import NumberingPart
from report_xml import element, find, first


def numbering_of(document: Any) -> Any:
    """A document that never had a list has no part for numbering, and python-docx cannot make one."""
    part = document.part
    if not any(relation.reltype == RELATIONSHIP_TYPE.NUMBERING for relation in part.rels.values()):
        name = PackURI("/word/numbering.xml")
        made = NumberingPart(name, CONTENT_TYPE.WML_NUMBERING, element("numbering"), part.package)
        part.relate_to(made, RELATIONSHIP_TYPE.NUMBERING)
    return part.numbering_part.element


def level(index: int, start: int, kind: str, text: str, *, style: str = "", indent: Any = None) -> Any:
    """A level without an indent is that of a heading, whose text follows the number directly."""
    children = [element("start", val=start), element("numFmt", val=kind)]
    children += [element("pStyle", val=style)] if style else []
    children += [element("isLgl")] if kind == "decimal" and text.count("%") > 1 else []
    children += [element("suff", val="nothing")] if indent is None else []
    children += [element("lvlText", val=text), element("lvlJc", val="left")]
    return element("lvl", *children, *([] if indent is None else [element("pPr", indent)]), ilvl=index)


def add_numbering(document: Any, levels: list[Any]) -> int:
    """Returns the id that paragraphs refer to."""
    numbering = numbering_of(document)
    identifier = 1 + max(map(int, find(numbering, "w:abstractNum/@w:abstractNumId")), default=0)
    definition = element("abstractNum", *levels, abstractNumId=identifier)
    numbering.insert(len(find(numbering, "w:numPicBullet | w:abstractNum")), definition)
    return int(numbering.add_num(identifier).numId)


def restart_numbering(document: Any, number: str, start: int) -> int | None:
    """The id of a list that looks like the list `number`, but counts anew."""
    numbering = numbering_of(document)
    identifier = first(numbering, f"w:num[@w:numId='{number}']/w:abstractNumId/@w:val")
    if identifier is None:
        return None
    copy = numbering.add_num(int(identifier))
    copy.add_lvlOverride(0).add_startOverride(start)
    return int(copy.numId)


def level_of(document: Any, number: str, index: int) -> Any:
    """The definition of a level that shows a number, or None."""
    numbering = numbering_of(document)
    identifier = first(numbering, f"w:num[@w:numId='{number}']/w:abstractNumId/@w:val")
    path = f"w:abstractNum[@w:abstractNumId='{identifier}']/w:lvl[@w:ilvl='{index}']"
    return first(numbering, f"{path}[contains(w:lvlText/@w:val, '%')]")


def link_style(definition: Any, style: str) -> None:
    """Word takes a style's level from this link, and not from the style."""
    if not find(definition, "w:pStyle"):
        definition.insert(len(find(definition, "w:start | w:numFmt | w:lvlRestart")), element("pStyle", val=style))


def number_properties(number: int | str, index: int) -> Any:
    return element("numPr", element("ilvl", val=index), element("numId", val=number))
