"""The built-in template, an empty 16:9 deck. Its look is in its master and layouts, so added slides match."""

import re
from datetime import datetime, timezone
from typing import Any

import pptx
from chital_theme import ACCENT, INK, MUTED, NAVY, OFFICE_FONT, PALETTE, TINT, east_asian
from pptx.enum.dml import MSO_THEME_COLOR
from pptx.opc.constants import RELATIONSHIP_TYPE
from pptx.util import Pt

from chital_deck.shapes import Box, drawing, place, remove, role
from chital_deck.slide_designs import add_placeholder

INDENT = 22
TITLE, BODY, SOURCE = Box(56, 26, 848, 74), Box(56, 132, 848, 358), Box(56, 496, 780, 30)
COVER_TITLE, COVER_TEXT = Box(80, 120, 800, 160), Box(80, 316, 800, 140)
TITLE_SIZE, COVER_SIZE, BODY_SIZE = 28, 42, 24
# The space above a paragraph, as a multiple of the type size.
PARAGRAPH_GAP = 0.7
LAYOUTS = ["Title Slide", "Section Header", "Title and Content", "Two Content", "Content with Caption", "Title Only"]


def level_style(level: int, size: int, colour: str, *, title: bool = False, bullet: str = "") -> Any:
    indent = f'marL="{Pt(INDENT * level)}" indent="{-Pt(INDENT)}"' if bullet else 'marL="0" indent="0"'
    marker = f'<a:buClr><a:schemeClr val="accent1"/></a:buClr><a:buFont typeface="Arial"/><a:buChar char="{bullet}"/>'
    font = "mj" if title else "mn"
    return drawing(
        f'<a:lvl{level}pPr {indent} algn="l" eaLnBrk="1" hangingPunct="1">'
        f'<a:spcBef><a:spcPts val="{0 if title else round(size * PARAGRAPH_GAP * 100)}"/></a:spcBef>'
        f"{marker if bullet else '<a:buNone/>'}"
        f'<a:defRPr sz="{size * 100}" b="{int(title)}"><a:solidFill><a:schemeClr val="{colour}"/></a:solidFill>'
        f'<a:latin typeface="+{font}-lt"/><a:ea typeface="+{font}-ea"/></a:defRPr></a:lvl{level}pPr>'
    )


def restyle(shape: Any, box: Box, anchor: str, *levels: Any) -> None:
    place(shape, box)
    shape.text_frame.margin_left = shape.text_frame.margin_right = 0
    shape.text_frame.margin_top = shape.text_frame.margin_bottom = 0
    shape.element.xpath(".//a:bodyPr")[0].set("anchor", anchor)
    shape.element.xpath(".//a:lstStyle")[0][:] = levels


def add_bar(layout: Any, box: Box, colour: str) -> None:
    left, top, width, height = box.emu()
    layout.shapes._spTree.insert(
        2,
        drawing(
            '<p:sp><p:nvSpPr><p:cNvPr id="99" name="Accent"/><p:cNvSpPr/><p:nvPr userDrawn="1"/></p:nvSpPr><p:spPr>'
            f'<a:xfrm><a:off x="{left}" y="{top}"/><a:ext cx="{width}" cy="{height}"/></a:xfrm>'
            f'<a:prstGeom prst="rect"><a:avLst/></a:prstGeom><a:solidFill><a:schemeClr val="{colour}"/></a:solidFill>'
            "</p:spPr></p:sp>"
        ),
    )


def add_source_line(layout: Any) -> None:
    """It takes the place of the date and the footer."""
    remove(*(shape.element for shape in layout.placeholders if role(shape) in ("dt", "ftr")))
    shape = add_placeholder(layout, 'type="body" idx="20"', SOURCE, None)
    style = level_style(1, 11, "tx1")
    style.find(".//{*}schemeClr").extend([drawing('<a:lumMod val="65000"/>'), drawing('<a:lumOff val="35000"/>')])
    restyle(shape, SOURCE, "ctr", style)


def set_theme(master: Any, language: str) -> None:
    # python-pptx has no interface to the theme, and keeps it as bytes.
    part = master.part.part_related_by(RELATIONSHIP_TYPE.THEME)
    accents = {f"accent{number}": colour for number, colour in enumerate(PALETTE[:6], 1)}
    colours = {"dk1": INK, "lt1": "FFFFFF", "dk2": NAVY, "lt2": TINT, **accents, "hlink": ACCENT, "folHlink": MUTED}
    scheme = "".join(f'<a:{name}><a:srgbClr val="{value}"/></a:{name}>' for name, value in colours.items())
    fonts = f'<a:latin typeface="{OFFICE_FONT}"/><a:ea typeface="{east_asian(language)[1]}"/><a:cs typeface=""/>'
    xml = part.blob.decode()
    for tag, content in {
        "clrScheme": scheme,
        "majorFont": fonts,
        "minorFont": fonts,
        "effectStyle": "<a:effectLst/>",
    }.items():
        xml = re.sub(rf"(<a:{tag}\b[^>]*>).*?(</a:{tag}>)", rf"\1{content}\2", xml, flags=re.DOTALL)
    part._blob = xml.encode()


def blank_deck(language: str) -> Any:
    deck: Any = pptx.Presentation()
    deck.slide_width, deck.slide_height = Pt(960), Pt(540)
    deck.element.sldSz.attrib.pop("type", None)
    properties = deck.core_properties
    properties.comments = properties.last_modified_by = ""
    properties.created = properties.modified = datetime.now(timezone.utc)  # noqa: UP017 - Python 3.10

    master = deck.slide_master
    set_theme(master, language)
    master.element.xpath("//p:titleStyle")[0][:] = [level_style(1, TITLE_SIZE, "tx2", title=True)]
    master.element.xpath("//p:bodyStyle")[0][:] = [
        level_style(level, BODY_SIZE - 2 * (level > 1), "tx1", bullet="–•"[level % 2]) for level in range(1, 6)
    ]
    title, body, date, footer, number = master.placeholders
    restyle(title, TITLE, "b")
    restyle(body, BODY, "t")
    place(date, Box(56, 500, 160, 22))
    place(footer, Box(280, 500, 400, 22))
    place(number, Box(850, 500, 61, 22))

    for layout in list(deck.slide_layouts):
        if layout.name not in LAYOUTS:
            deck.slide_layouts.remove(layout)
            continue
        first, second, third, *_ = layout.placeholders
        if layout.name in LAYOUTS[:2]:
            dark = layout.name == "Title Slide"
            layout.background.fill.solid()
            layout.background.fill.fore_color.theme_color = (
                MSO_THEME_COLOR.TEXT_2 if dark else MSO_THEME_COLOR.BACKGROUND_2
            )
            restyle(first, COVER_TITLE, "b", level_style(1, COVER_SIZE, "bg1" if dark else "tx2", title=True))
            restyle(second, COVER_TEXT, "t", level_style(1, BODY_SIZE, "bg2" if dark else "tx1"))
            add_bar(layout, Box(80, 294, 72, 4), "accent2")
        else:
            add_bar(layout, Box(56, 106, 48, 3), "accent2")
        if layout.name == "Two Content":
            for shape, box in zip((second, third), BODY.columns(), strict=True):
                restyle(shape, box, "t")
        if layout.name == "Content with Caption":
            layout.name = "Text and Figure"
            restyle(first, TITLE, "b")
            restyle(third, BODY.columns(0.38)[0], "ctr")
            restyle(second, BODY.columns(0.38)[1], "t")
        if layout.name not in LAYOUTS[:2]:
            add_source_line(layout)
    return deck
