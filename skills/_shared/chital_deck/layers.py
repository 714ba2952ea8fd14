"""Draws a layout's background and each piece of its artwork as a small picture."""

import io
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from chital_theme import display_width
from PIL import Image, ImageChops, ImageDraw, ImageOps

from chital_deck.geometry import SQUARE, Point, on_page, outlines
from chital_deck.shapes import EMU, artwork, box_of, find, first, page_of, tag, text_of
from chital_deck.styles import body_setting, insets, shown_style, size_of

Rgb = tuple[int, ...]
Kind = Literal["shape", "picture", "text"]
PAGE_PIXELS = 480
# This colour stands for what cannot be drawn, such as an EMF picture. It stands out on any background.
UNKNOWN: Rgb = (255, 0, 255, 255)
FILLS = "*[self::a:noFill or self::a:solidFill or self::a:gradFill or self::a:pattFill or self::a:blipFill]"


@dataclass
class Layer:
    kind: Kind
    image: Image.Image
    corner: tuple[int, int]
    is_exact: bool = True  # Otherwise the picture only shows how much room the artwork takes.

    def alpha(self, area: tuple[int, int, int, int]) -> Image.Image:
        """How opaque the layer is in an area of the page."""
        (left, top, right, bottom), (x, y) = area, self.corner
        return self.image.getchannel("A").crop((left - x, top - y, right - x, bottom - y))


def flatten(canvas: Image.Image, layers: list[Layer]) -> Image.Image:
    """A copy of the canvas with the layers on it."""
    canvas = canvas.copy()
    for layer in layers:
        canvas.paste(layer.image, layer.corner, layer.image)
    return canvas


class Painter:
    def __init__(self, layout: Any, rgb: Callable[[Any], Rgb]) -> None:
        """`rgb` resolves a colour element in the layout's theme."""
        self.layout, self.rgb, page = layout, rgb, page_of(layout.part)
        self.scale = PAGE_PIXELS / page.width
        self.size = PAGE_PIXELS, max(round(page.height * self.scale), 1)

    def layers(self) -> list[Layer]:
        """The background, which covers the page, and then the artwork from back to front."""
        shapes = [layer for shape in artwork(self.layout) for layer in self.shape_layers(shape)]
        return [self.background(), *(layer for layer in shapes if layer is not None)]

    def background(self) -> Layer:
        paper = Image.new("RGBA", self.size, self.rgb("bg1"))
        page = self.layout if find(self.layout.element, "p:cSld/p:bg") else self.layout.slide_master
        for fill in find(page.element, f"p:cSld/p:bg/p:bgPr/{FILLS} | p:cSld/p:bg/p:bgRef"):
            if tag(fill) != "blipFill":
                paper.alpha_composite(Image.new("RGBA", self.size, self.colour(fill)))
            elif picture := self.picture(page.part, fill):
                paper.alpha_composite(picture.resize(self.size, Image.Resampling.BOX))
                return Layer("picture", paper, (0, 0))
        return Layer("shape", paper, (0, 0))

    def shape_layers(self, shape: Any) -> Iterator[Layer | None]:
        element, known = shape.element, outlines(shape.element)
        paths = [self.pixels(element, path) for path in known or [SQUARE]]
        if not paths[0]:
            return
        fill = fill_of(element)
        if tag(element) == "graphicFrame":
            yield self.layer("picture", paths, UNKNOWN, is_exact=False)
        elif fill is not None and tag(fill) == "blipFill":
            picture = self.picture(shape.part, fill)
            paint = self.stretched(picture, element) if picture else UNKNOWN
            yield self.layer("picture", paths, paint, is_exact=bool(known and picture))
        elif fill is not None:
            yield self.layer("shape", paths, self.colour(fill), is_exact=bool(known))
        line = first(element, f"p:spPr/a:ln/{FILLS}", first(element, "p:style/a:lnRef[@idx!='0']"))
        if line is not None:
            width = int(first(element, "p:spPr/a:ln/@w", EMU)) / EMU * self.scale
            yield self.layer("shape", paths, self.colour(line), line_width=max(round(width), 1))
        if tag(element) == "sp" and text_of(element):
            ink = first(shown_style(shape), f"a:defRPr/{FILLS}")
            colour = (*self.rgb("tx1"), 255) if ink is None else self.colour(ink)
            yield self.layer("text", [self.pixels(element, text_outline(shape))], colour, is_exact=False)

    def pixels(self, element: Any, shares: list[Point]) -> list[Point]:
        return [(x * self.scale, y * self.scale) for x, y in on_page(element, shares)]

    def layer(
        self, kind: Kind, paths: list[list[Point]], paint: Rgb | Image.Image, is_exact: bool = True, line_width: int = 0
    ) -> Layer | None:
        """Fills the paths, or draws along them if a line width is given. What does not show gives no layer."""
        mask = Image.new("L", self.size)
        pen = ImageDraw.Draw(mask)
        for path in paths:
            if line_width:
                pen.line(path, 255, line_width)
            else:
                pen.polygon(path, 255)
        if not (area := mask.getbbox()):
            return None
        mask = mask.crop(area)
        image = paint.crop(area) if isinstance(paint, Image.Image) else Image.new("RGBA", mask.size, paint)
        image.putalpha(ImageChops.multiply(mask, image.getchannel("A")))
        return Layer(kind, image, area[:2], is_exact) if image.getbbox() else None

    def colour(self, fill: Any) -> Rgb:
        """The mean of the fill's colours, with its opacity as a fourth channel."""
        colours = find(fill, ".//*[contains(local-name(), 'Clr')][not(self::a:fgClr or self::a:bgClr)]")
        stops = [(*self.rgb(colour), round(255 * fraction(colour, "alpha", 1))) for colour in colours]
        return tuple(sum(channel) // len(stops) for channel in zip(*stops, strict=True)) or (0, 0, 0, 0)

    def picture(self, part: Any, fill: Any) -> Image.Image | None:
        """The picture of a fill, cropped and faded as it is shown, or nothing if Pillow cannot read it."""
        try:
            image = thumbnail(part.related_part(first(fill, "a:blip/@r:embed")).blob)
        except (OSError, KeyError, ValueError, Image.DecompressionBombError):
            return None
        left, top, right, bottom = (min(max(share_of(fill, f"a:srcRect/@{side}"), -2), 1) for side in "ltrb")
        x, y = round(left * image.width), round(top * image.height)
        image = image.crop((x, y, max((1 - right) * image.width, x + 1), max((1 - bottom) * image.height, y + 1)))
        opacity = share_of(fill, "a:blip/a:alphaModFix/@amt", 1)
        alpha, shown = image.getchannel("A").point(lambda level: level * opacity), image.convert("RGB")
        if len(tones := find(fill, "a:blip/a:duotone/*")) == 2:
            shown = ImageOps.colorize(shown.convert("L"), self.rgb(tones[0]), self.rgb(tones[1]))
        # Office's "washout" is more brightness with less contrast, and half of the brightness is added first.
        lift, gain = share_of(fill, "a:blip/a:lum/@bright") * 128, 1 + share_of(fill, "a:blip/a:lum/@contrast")
        shown = shown.point(lambda level: min(max((level + lift - 128) * gain + 128 + lift, 0), 255))
        shown.putalpha(alpha)
        return shown

    def stretched(self, picture: Image.Image, element: Any) -> Image.Image:
        """A transparent page with the picture in the shape's place."""
        (x, y), right, below = self.pixels(element, [(0, 0), (1, 0), (0, 1)])
        across, down = (right[0] - x, right[1] - y), (below[0] - x, below[1] - y)
        if not (area := across[0] * down[1] - across[1] * down[0]):
            return Image.new("RGBA", self.size)
        width, height = (min(math.ceil(math.hypot(*side)), PAGE_PIXELS) for side in (across, down))
        # Pillow wants the inverse mapping, from the page to the picture.
        a, b = down[1] * width / area, -down[0] * width / area
        d, e = -across[1] * height / area, across[0] * height / area
        picture = picture.resize((width, height), Image.Resampling.BOX)
        return picture.transform(self.size, Image.Transform.AFFINE, (a, b, -a * x - b * y, d, e, -d * x - e * y))


@lru_cache(maxsize=32)
def thumbnail(data: bytes) -> Image.Image:
    """It is cached because every layout of a master shows the master's pictures."""
    with Image.open(io.BytesIO(data)) as image:
        size = min(image.width, PAGE_PIXELS), min(image.height, PAGE_PIXELS)
        return image.convert("RGBA").resize(size, Image.Resampling.BOX)


def fill_of(element: Any) -> Any:
    """The element that says how a shape is filled, if any does."""
    if tag(element) == "cxnSp" or element.get("useBgFill") in ("1", "true"):
        return None
    if find(element, "p:spPr/a:grpFill"):
        return first(element, f"ancestor::p:grpSp[p:grpSpPr/{FILLS}][1]/p:grpSpPr/{FILLS}")
    return first(element, f"p:blipFill | p:spPr/{FILLS} | p:style/a:fillRef[@idx!='0']")


def text_outline(shape: Any) -> list[Point]:
    """An estimate of the part of a shape that its text takes, as shares of its width and height."""
    box, style = box_of(shape), shown_style(shape)
    if not box.area or body_setting(shape, "@vert", "horz") != "horz":
        return SQUARE
    size, room = size_of(style), box._replace(left=0, top=0).inset(*insets(shape))
    lengths = [display_width(line) * size * 0.6 for line in text_of(shape.element).splitlines()]
    width = max(lengths) if body_setting(shape, "@wrap") == "none" else min(max(lengths), max(room.width, size))
    height = sum(math.ceil(length / (width or 1)) or 1 for length in lengths) * size * 1.2
    left = room.left + (room.width - width) * {"ctr": 0.5, "r": 1}.get(style.get("algn"), 0)
    top = room.top + (room.height - height) * {"ctr": 0.5, "b": 1}.get(body_setting(shape, "@anchor"), 0)
    return [((left + x * width) / box.width, (top + y * height) / box.height) for x, y in SQUARE]


def share_of(element: Any, path: str, default: float = 0) -> float:
    """Reads a percentage, which is written either in thousandths or with its sign."""
    value = first(element, path)
    if value is None:
        return default
    return float(value[:-1]) / 100 if value.endswith("%") else float(value) / 100000


def fraction(colour: Any, adjustment: str, default: float) -> float:
    return share_of(colour, f"a:{adjustment}/@val", default)
