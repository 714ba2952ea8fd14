"""The colours, fonts and scale that make a chart, table or caption belong on a layout."""

from dataclasses import dataclass
from typing import Any
from xml.sax.saxutils import quoteattr

from chital_deck.colours import Colours
from chital_deck.layouts import Layout
from chital_deck.shapes import Box, first
from chital_deck.styles import level_style


@dataclass
class Look:
    colours: Colours
    ink: str
    accents: list[str]
    emphasis: str  # An accent in which text can be read.
    fonts: list[str]  # The `a:latin` and `a:ea` elements of body text.
    language: str
    unit: float  # Type sizes are meant for a slide 540 points high, and are multiplied by this.


def look_of(layout: Layout, box: Box, body: Any, language: str) -> Look:
    """`body` is a placeholder for body text, if the template has one."""
    colours = layout.colours
    background, accents = colours.behind(box), colours.accents(box)
    fonts = []
    for script, default in {"latin": "+mn-lt", "ea": "+mn-ea"}.items():
        name = None if body is None else first(level_style(body, 0), f"a:defRPr/a:{script}/@typeface")
        fonts.append(f"<a:{script} typeface={quoteattr(name or default)}/>")
    emphasis = colours.ink(background, accents[0], enough=3)
    return Look(colours, colours.ink(background), accents, emphasis, fonts, language, layout.page.height / 540)
