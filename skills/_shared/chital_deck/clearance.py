"""Finds the part of a box in which content does not cover a layout's artwork.

Content may lie on its ground, which is the background or a panel behind most of the box, and on pale artwork such as
a watermark. Artwork is whatever differs from the ground, so it is also found inside a background picture.
"""

import math
import re
from functools import reduce
from typing import NamedTuple

from PIL import Image, ImageChops, ImageFilter, ImageStat

from chital_deck.colours import Colours, contrast
from chital_deck.layers import Layer, Rgb, flatten
from chital_deck.shapes import Box

# These are differences from the ground in any one of red, green and blue, out of 255.
VISIBLE, PLAIN, STRONG = 6, 24, 70
# A box lies on a plain panel that is behind most of it, and on other artwork that is behind nearly all of it.
MOST, NEARLY_ALL = 2 / 3, 0.9
# These are shares of the page's height: the space that is left beside artwork, and an overlap too small to matter.
GAP, TOLERANCE = 0.026, 0.008


class Area(NamedTuple):
    box: Box
    is_clear: bool = True


class Clearance:
    def __init__(self, colours: Colours, footers: list[Box]) -> None:
        self.colours, self.layers, self.page, self.footers = colours, colours.layers, colours.page, footers
        self.blank = Image.new("RGB", colours.backdrop.size)

    def free_area(self, box: Box) -> Area:
        """The largest clear part of a box that the script chose, or the whole box if no clear part is of use."""
        return self.search(box, self.difference(box, self.layers, is_placeholder=False), kept_from_pale=0.6)

    def placeholder_area(self, box: Box) -> Area:
        """The same for a placeholder, which stays where it is if its designer put it on artwork."""
        difference = self.difference(box, self.layers, is_placeholder=True)
        if share(above(difference, STRONG).crop(self.colours.pixels(box))) >= NEARLY_ALL:
            return Area(box)
        return self.search(box, difference, kept_from_pale=0.85)

    def line_box(self, box: Box) -> Box:
        """Narrows the box of a title or label if a logo, a picture or a side band stands in one end of it."""
        area = self.colours.pixels(box.inset(0, box.height * 0.1, 0, box.height * 0.1))
        ground = self.ground(box, self.layers, is_placeholder=True)
        layers = [one for index, one in enumerate(self.layers) if index <= ground or not underlies_line(one, area)]
        mask = above(self.difference(box, layers, is_placeholder=True), STRONG).crop(area)
        if not mask.crop((2, 0, max(mask.width - 2, 2), mask.height)).getbbox():
            return box
        columns = self.widened(mask).getprojection()[0]
        start, end = longest_gap(bytes(columns))
        if end - start < mask.width * 0.45:
            return box
        return box.inset(start / self.colours.scale, 0, (mask.width - end) / self.colours.scale, 0)

    def band_box(self, box: Box, ink: Rgb) -> Box:
        """Narrows the box of a title or label to a band on which its colour can be read, if there is one."""
        strip = self.colours.backdrop.crop(
            self.colours.pixels(box.middle(0.5)._replace(left=box.left, width=box.width))
        )
        row = strip.resize((strip.width, 1), Image.Resampling.BOX).tobytes()
        start, end = longest_gap(bytes(contrast(ink, tuple(row[x : x + 3])) < 3 for x in range(0, len(row), 3)))
        if end - start < strip.width / 4:
            return box
        return box.inset(start / self.colours.scale, 0, (strip.width - end) / self.colours.scale, 0)

    def search(self, box: Box, difference: Image.Image, kept_from_pale: float) -> Area:
        """Pale artwork is avoided too, if at least the share `kept_from_pale` of the room is left."""
        free = self.largest_part(box, above(difference, STRONG))
        if free is None:
            return Area(box, is_clear=False)
        bare = self.largest_part(free, above(difference, VISIBLE))
        return Area(bare if bare and bare.area >= free.area * kept_from_pale else free)

    def ground(self, box: Box, layers: list[Layer], is_placeholder: bool) -> int:
        """The index of the topmost layer that content in the box is meant to lie on."""
        area = self.colours.pixels(box)
        for index, layer in reversed(list(enumerate(layers))):
            covered = share(above(layer.alpha(area), VISIBLE))
            if layer.kind == "text" or covered < MOST:
                continue
            if layer.kind == "shape" or (layer.is_exact and plain_share(layer.image) > 0.9):
                return index
            # The script itself puts content on a photograph only if that is the slide's background.
            is_background = math.prod(layer.image.size) > math.prod(self.blank.size) * 0.7
            if covered >= NEARLY_ALL and (is_placeholder or is_background):
                return index
        return 0

    def difference(self, box: Box, layers: list[Layer], is_placeholder: bool) -> Image.Image:
        """How far each pixel of the page differs from the ground of the box."""
        index, area = self.ground(box, layers, is_placeholder), self.colours.pixels(box)
        under = flatten(self.blank, layers[: index + 1])
        shown = flatten(under, layers[index + 1 :])
        bare = median_fill(under.crop(area), under.size)
        inside = above(layers[index].alpha((0, 0, under.width, under.height)), VISIBLE)
        if has_plain_ground(under.crop(area)):
            # What stands out in a plain picture is artwork, but its grain, specks and shading are not.
            marks = distance(under, bare)
            grain = ImageStat.Stat(marks.crop(area)).median[0]
            if grain > VISIBLE:
                marks = marks.filter(ImageFilter.BoxBlur(3))
            inside = ImageChops.subtract(inside, above(marks, min(STRONG + 3 * grain, 255)))
        bare.paste(under, mask=inside)
        return distance(shown, bare)

    def widened(self, mask: Image.Image) -> Image.Image:
        radius = max(round(self.page.height * GAP * self.colours.scale), 1)
        # Blurring one way at a time keeps single pixels from being rounded away.
        across = above(mask.filter(ImageFilter.BoxBlur((radius, 0))), 0)
        return above(across.filter(ImageFilter.BoxBlur((0, radius))), 0)

    def largest_part(self, box: Box, artwork: Image.Image) -> Box | None:
        """The largest part of the box that keeps a gap from the mask and from the footers, unless it is a sliver."""
        pixels, scale = self.colours.pixels, self.colours.scale
        inner = box.inset(*[self.page.height * TOLERANCE] * 4)
        for footer in self.footers:
            if footer.overlaps(inner):
                artwork.paste(255, pixels(footer))
        if not artwork.crop(pixels(inner)).getbbox():
            return box
        mask = self.widened(artwork).crop(pixels(box))
        least = min(box.width / 2, self.page.width / 4) * scale, min(box.height * 0.4, self.page.height / 4) * scale
        if not (found := largest_rectangle(mask, *least)):
            return None
        left, top, right, bottom = found
        part = box.inset(left / scale, top / scale, (mask.width - right) / scale, (mask.height - bottom) / scale)
        return part if part.area >= box.area / 4 else None


def underlies_line(layer: Layer, area: tuple[int, int, int, int]) -> bool:
    """Whether the layer is a band behind the start of a line of text, or a rule under it."""
    (left, top, right, bottom), (width, height) = area, layer.image.size
    is_flat = layer.kind == "shape" or (layer.kind == "picture" and width > height * 5)
    return is_flat and height < min((bottom - top) * 3, width / 2) and layer.corner[0] < (left + right) / 2


def has_plain_ground(image: Image.Image) -> bool:
    """Whether a background is one colour with artwork on it, rather than a photograph or a gradient."""
    if plain_share(image) >= 0.5:
        return True
    middle = image.crop((image.width * 0.3, image.height * 0.3, image.width * 0.7 + 1, image.height * 0.7 + 1))
    is_calm = not above(distance(middle, median_fill(middle, middle.size)), STRONG * 2 // 3).getbbox()
    return is_calm and bool(above(distance(image, image.filter(ImageFilter.BoxBlur(2))), PLAIN).getbbox())


def plain_share(image: Image.Image) -> float:
    """The share of the picture that has about its usual colour."""
    image = image.convert("RGB")
    return 1 - share(above(distance(image, median_fill(image, image.size)), PLAIN))


def median_fill(sample: Image.Image, size: tuple[int, int]) -> Image.Image:
    return Image.new("RGB", size, tuple(ImageStat.Stat(sample).median))


def distance(one: Image.Image, other: Image.Image) -> Image.Image:
    return reduce(ImageChops.lighter, ImageChops.difference(one, other).split())


def above(image: Image.Image, level: int) -> Image.Image:
    return image.point([0] * (level + 1) + [255] * (255 - level))


def share(mask: Image.Image) -> float:
    return float(mask.histogram()[255] / (mask.width * mask.height))


def longest_gap(row: bytes) -> tuple[int, int]:
    """The start and end of the longest run of zeros."""
    return max((run.span() for run in re.finditer(b"\0+", row)), key=lambda span: span[1] - span[0], default=(0, 0))


def largest_rectangle(mask: Image.Image, least_width: float, least_height: float) -> tuple[int, int, int, int] | None:
    """The left, top, right and bottom of the largest black rectangle of the mask."""
    data, (width, height) = mask.tobytes(), mask.size
    rows = [int.from_bytes(data[start : start + width], "big") for start in range(0, len(data), width)]
    # A largest rectangle starts and ends where a row differs from the one before it.
    edges = [0, *(y for y in range(1, height) if rows[y] != rows[y - 1]), height]
    best, best_area = None, 0
    for position, top in enumerate(edges):
        taken = 0
        for bottom in edges[position + 1 :]:
            taken |= rows[bottom - 1]
            left, right = longest_gap(taken.to_bytes(width, "big"))
            if right - left < least_width or (right - left) * (height - top) <= best_area:
                break
            if bottom - top >= least_height and (area := (right - left) * (bottom - top)) > best_area:
                best, best_area = (left, top, right, bottom), area
    return best
