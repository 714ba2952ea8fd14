"""The text formatting that a shape ends up with, after its master, its layout and the shape have each had a say."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

from chital_deck.shapes import EMU, FOOTERS, TITLES, drawing, find, first, lineage, master_of, remove, role, tag

# The children of paragraph and run properties in the schema's order. Those in one group exclude each other.
GROUPS = [
    *("lnSpc", "spcBef", "spcAft", "buClrTx buClr", "buSzTx buSzPct buSzPts", "buFontTx buFont"),
    *("buNone buAutoNum buChar buBlip", "tabLst", "defRPr"),
    *("ln", "noFill solidFill gradFill blipFill pattFill grpFill", "effectLst effectDag", "highlight"),
    *("uLnTx uLn", "uFillTx uFill", "latin", "ea", "cs", "sym", "hlinkClick", "hlinkMouseOver", "rtl"),
]
ORDER = {name: position for position, group in enumerate(GROUPS) for name in group.split()}


def set_property(properties: Any, child: Any) -> None:
    """Puts a child in paragraph or run properties, in its place in the schema and instead of its alternatives."""
    position = ORDER[tag(child)]
    remove(*(old for old in properties if ORDER.get(tag(old)) == position))
    properties.insert(sum(ORDER.get(tag(old), len(ORDER)) < position for old in properties), child)


def merge(name: str, layers: Iterable[Any]) -> Any:
    """Properties in which each layer overrides those before it."""
    result = drawing(f"<a:{name}/>")
    for layer in layers:
        result.attrib.update(layer.attrib)
        for child in layer:
            if tag(child) == "defRPr":
                set_property(result, merge("defRPr", [*find(result, "a:defRPr"), child]))
            elif tag(child) in ORDER:
                set_property(result, deepcopy(child))
    return result


def level_style(shape: Any, level: int) -> Any:
    """The `a:lvlNpPr` in force for the shape's paragraphs of a level, which counts from 0."""
    name, kind = f"lvl{level + 1}pPr", role(shape)
    layers = [drawing(f'<a:{name}><a:defRPr sz="1800"/></a:{name}>')]
    if kind and kind not in FOOTERS:
        style = "titleStyle" if kind in TITLES else "bodyStyle"
        layers += find(master_of(shape.part).element, f"p:txStyles/p:{style}/a:{name}")
    else:
        layers += find(shape.part.package.presentation_part.presentation.element, f"p:defaultTextStyle/a:{name}")
    for colour in find(shape.element, "p:style/a:fontRef/*"):
        layers.append(drawing(f"<a:{name}><a:defRPr><a:solidFill/></a:defRPr></a:{name}>"))
        layers[-1][0][0].append(deepcopy(colour))
    for element in reversed(lineage(shape)):
        layers += find(element, f"p:txBody/a:lstStyle/a:{name}")
    return merge(name, layers)


def shown_style(shape: Any) -> Any:
    """The style of the shape's first line of text, with its direct formatting, as an `a:lvl1pPr`."""
    paragraph = first(shape.element, "p:txBody/a:p[a:r]", first(shape.element, "p:txBody/a:p"))
    if paragraph is None:
        return level_style(shape, 0)
    style = merge("lvl1pPr", [level_style(shape, int(first(paragraph, "a:pPr/@lvl", 0))), *find(paragraph, "a:pPr")])
    own = find(main_run(paragraph), "a:rPr") if find(paragraph, "a:r") else find(paragraph, "a:endParaRPr")
    run = merge("defRPr", [*find(style, "a:defRPr"), *own])
    remove(*find(run, "a:hlinkClick | a:hlinkMouseOver"))
    set_property(style, run)
    style.attrib.pop("lvl", None)
    return style


def main_run(paragraph: Any) -> Any:
    """The run with the most text, since the first is often a bold lead-in."""
    return max(find(paragraph, "a:r"), key=lambda run: len(first(run, "a:t/text()", "")), default=None)


def size_of(style: Any) -> float:
    return int(first(style, "a:defRPr/@sz")) / 100


def has_bullet(style: Any) -> bool:
    return bool(find(style, "a:buChar | a:buAutoNum | a:buBlip"))


def body_setting(shape: Any, path: str, default: Any = None) -> Any:
    """The nearest attribute or child of `a:bodyPr` that the path matches."""
    found = (match for element in lineage(shape) for match in find(element, f"p:txBody/a:bodyPr/{path}"))
    return next(found, default)


def insets(shape: Any) -> list[float]:
    defaults = {"lIns": 91440, "tIns": 45720, "rIns": 91440, "bIns": 45720}
    return [int(body_setting(shape, f"@{side}", default)) / EMU for side, default in defaults.items()]
