"""The theme's colours, and a rough picture of a layout that tells what is behind any part of a slide."""

import colorsys
import math
from typing import Any

from chital_package import parse
from PIL import Image, ImageStat
from pptx.opc.constants import RELATIONSHIP_TYPE

from chital_deck.layers import Painter, Rgb, flatten, fraction
from chital_deck.shapes import Box, artwork, drawing, find, outline_box, page_of, tag

WHITE: Rgb = (255, 255, 255)
ACCENTS = [f"accent{number}" for number in range(1, 7)]


def theme_of(master: Any) -> Any:
    return parse(master.part.part_related_by(RELATIONSHIP_TYPE.THEME).blob)


def colour_element(colour: str, adjustment: str = "") -> str:
    """`colour` is a theme colour's name, or six hexadecimal digits in capitals."""
    kind = "schemeClr" if colour[0].islower() else "srgbClr"
    return f'<a:{kind} val="{colour}">{adjustment}</a:{kind}>'


def solid_fill(colour: str, opacity: float = 1) -> str:
    alpha = f'<a:alpha val="{round(opacity * 100000)}"/>' if opacity < 1 else ""
    return f"<a:solidFill>{colour_element(colour, alpha)}</a:solidFill>"


def contrast(one: Rgb, other: Rgb) -> float:
    """The ratio that WCAG defines, from 1 to 21, with its curve simplified to a gamma."""
    weights = 0.2126, 0.7152, 0.0722
    dark, light = sorted(sum(w * (c / 255) ** 2.2 for w, c in zip(weights, rgb, strict=True)) for rgb in (one, other))
    return float((light + 0.05) / (dark + 0.05))


class Colours:
    """The colours of one layout."""

    def __init__(self, layout: Any) -> None:
        self.layout, self.page, self.theme = layout, page_of(layout.part), theme_of(layout.slide_master)
        maps = find(layout.element, ".//a:overrideClrMapping") + find(layout.slide_master.element, "p:clrMap")
        self.names = dict(maps[0].attrib) if maps else {}
        painter = Painter(layout, self.rgb)
        self.scale, self.layers = painter.scale, painter.layers()
        self.backdrop = flatten(Image.new("RGB", painter.size), [layer for layer in self.layers if layer.is_exact])

    def rgb(self, colour: Any) -> Rgb:
        """Takes a colour element, or what `colour_element` takes."""
        element = drawing(colour_element(colour)) if isinstance(colour, str) else colour
        value = element.get("lastClr") or element.get("val", "")
        if tag(element) == "schemeClr":
            defined = find(self.theme, f".//a:clrScheme[1]/a:{self.names.get(value, value)}/*")
            base = self.rgb(defined[0]) if defined else WHITE
        elif tag(element) == "srgbClr" or element.get("lastClr"):
            base = tuple(bytes.fromhex(value))
        else:
            base = (0, 0, 0) if value in ("black", "windowText") else WHITE
        hue, light, saturation = colorsys.rgb_to_hls(*(channel / 255 for channel in base))
        light *= fraction(element, "lumMod", 1) * fraction(element, "shade", 1)
        light = 1 - (1 - light - fraction(element, "lumOff", 0)) * fraction(element, "tint", 1)
        return tuple(round(255 * channel) for channel in colorsys.hls_to_rgb(hue, min(max(light, 0), 1), saturation))

    def pixels(self, box: Box) -> tuple[int, int, int, int]:
        left, top = round(box.left * self.scale), round(box.top * self.scale)
        return left, top, max(round(box.right * self.scale), left + 1), max(round(box.bottom * self.scale), top + 1)

    def behind(self, box: Box) -> Rgb:
        return tuple(ImageStat.Stat(self.backdrop.crop(self.pixels(box))).median)

    def is_known(self, box: Box) -> bool:
        """Whether the picture shows all that is behind the middle of the box."""
        middle = self.pixels(box.middle(0.2))
        return not any(layer.alpha(middle).getbbox() for layer in self.layers if not layer.is_exact)

    def ink(self, background: Rgb, preferred: str = "tx1", enough: float = 4.5) -> str:
        """A theme colour in which text can be read on the background."""
        if contrast(self.rgb(preferred), background) >= enough:
            return preferred
        return max(("tx1", "bg1"), key=lambda name: contrast(self.rgb(name), background))

    def accents(self, box: Box) -> list[str]:
        """The colours for data, without those that would vanish in the background or pass for an earlier one."""
        background = self.behind(box)
        names: list[str] = []
        for name in (*self.brand_colour(), *ACCENTS):
            rgb = self.rgb(name)
            if contrast(rgb, background) >= 1.4 and all(math.dist(rgb, self.rgb(other)) > 24 for other in names):
                names.append(name)
        return names or [self.ink(background)]

    def brand_colour(self) -> list[str]:
        """Many templates keep Office's theme, and have the company's colour only in their artwork."""
        shapes = sorted(artwork(self.layout), key=lambda shape: -outline_box(shape).area)
        fills = [fill for shape in shapes for fill in find(shape.element, "p:spPr//a:solidFill/*")]
        if any(fill.get("val") in ACCENTS for fill in fills):
            return []
        for rgb in (self.rgb(fill) for fill in fills if tag(fill) == "srgbClr"):
            if max(rgb) - min(rgb) > 60:
                return [] if rgb in map(self.rgb, ACCENTS) else [bytes(rgb).hex().upper()]
        return []
