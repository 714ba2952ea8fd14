"""Small tools for WordprocessingML, which is strict about the order of elements."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

from docx.oxml import OxmlElement
from docx.oxml.ns import nsmap, qn
from lxml import etree

ORDER = {
    "pPr": "pStyle keepNext keepLines pageBreakBefore framePr widowControl numPr suppressLineNumbers pBdr shd tabs "
    "suppressAutoHyphens kinsoku wordWrap overflowPunct topLinePunct autoSpaceDE autoSpaceDN bidi adjustRightInd "
    "snapToGrid spacing ind contextualSpacing mirrorIndents suppressOverlap jc textDirection textAlignment "
    "textboxTightWrap outlineLvl divId cnfStyle rPr sectPr",
    "rPr": "rStyle rFonts b bCs i iCs caps smallCaps strike dstrike outline shadow emboss imprint noProof snapToGrid "
    "vanish webHidden color spacing w kern position sz szCs highlight u effect bdr shd fitText vertAlign rtl cs em "
    "lang eastAsianLayout specVanish oMath",
    "tblPr": "tblStyle tblpPr tblOverlap bidiVisual tblStyleRowBandSize tblStyleColBandSize tblW jc tblCellSpacing "
    "tblInd tblBorders shd tblLayout tblCellMar tblLook",
    "tcPr": "cnfStyle tcW gridSpan hMerge vMerge tcBorders shd noWrap tcMar textDirection tcFitText vAlign hideMark",
}


def element(tag: str, *children: Any, **attributes: object) -> Any:
    made = OxmlElement(f"w:{tag}", {qn(f"w:{name}"): str(value) for name, value in attributes.items()})
    made.extend(children)
    return made


def find(root: Any, path: str) -> list[Any]:
    """python-docx knows the namespace prefixes only on the elements that it has classes for."""
    return list(etree._Element.xpath(root, path, namespaces=nsmap))


def first(root: Any, path: str, default: Any = None) -> Any:
    return next(iter(find(root, path)), default)


def remove(*elements: Any) -> None:
    for one in elements:
        one.getparent().remove(one)


def name_of(node: Any) -> str:
    return str(node.tag).rpartition("}")[2]


def text_nodes(paragraph: Any) -> list[Any]:
    """The paragraph's own text, without that of text boxes which are anchored in it."""
    return [node for node in find(paragraph, ".//w:t") if next(node.iterancestors(qn("w:p"))) is paragraph]


def text_of(paragraph: Any) -> str:
    return "".join(node.text or "" for node in text_nodes(paragraph))


def set_properties(properties: Any, children: Iterable[Any]) -> None:
    """Copies each child to its place in the schema's order. Attributes that an old one has and it lacks stay."""
    order = {qn(f"w:{name}"): position for position, name in enumerate(ORDER[name_of(properties)].split())}
    for child in (deepcopy(child) for child in children if child.tag in order):
        for old in properties.findall(child.tag):
            if name_of(child) in ("spacing", "lang"):
                child.attrib.update({**old.attrib, **child.attrib})
            properties.remove(old)
        properties.insert(sum(order.get(old.tag, len(order)) < order[child.tag] for old in properties), child)


def no_indent(**indents: object) -> Any:
    """Chinese styles indent by characters, which would win over a length."""
    first_line = {} if "hanging" in indents else {"firstLine": 0}
    return element("ind", **{"leftChars": 0, "left": 0, "firstLineChars": 0, **first_line, **indents})


def field_mark(kind: str) -> Any:
    return element("r", element("fldChar", fldCharType=kind))


def field_start(instruction: str) -> list[Any]:
    code = element("instrText")
    code.text = instruction
    return [field_mark("begin"), element("r", code), field_mark("separate")]
