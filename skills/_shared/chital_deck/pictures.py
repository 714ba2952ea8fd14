"""Places and replaces pictures without distorting them."""

import io
from pathlib import Path
from typing import Any

from chital_picture import read_picture

from chital_deck.shapes import Box, box_of, find, first, frame_box, place, remove
from chital_deck.slide_list import dropping_unused


def largest_inside(box: Box, pixels: tuple[float, float]) -> Box:
    scale = min(box.width / pixels[0], box.height / pixels[1])
    across, down = (box.width - pixels[0] * scale) / 2, (box.height - pixels[1] * scale) / 2
    return box.inset(across, down, across, down)


def crop_to_fill(picture: Any, pixels: tuple[int, int]) -> None:
    box = box_of(picture)
    shown = largest_inside(Box(0, 0, *pixels), (box.width, box.height))
    picture.crop_left = picture.crop_right = shown.left / pixels[0]
    picture.crop_top = picture.crop_bottom = shown.top / pixels[1]


def replace_picture(picture: Any, path: Path, crop: bool) -> None:
    data, _, pixels = read_picture(path)
    with dropping_unused(picture.part):
        blip = first(picture.element, "p:blipFill/a:blip")
        blip.attrib.clear()
        blip.rEmbed = picture.part.get_or_add_image_part(io.BytesIO(data))[1]
        # An extension may hold the old picture as SVG, which PowerPoint would show instead.
        remove(*find(picture.element, "p:blipFill/a:srcRect | p:blipFill/a:blip/a:extLst"))
    first(picture.element, ".//p:cNvPr").attrib.pop("descr", None)
    if crop:
        crop_to_fill(picture, pixels)
        return
    shown = box_of(picture)
    # Inside a group, a picture's own frame has the group's scale.
    frame = first(picture.element, "p:spPr/a:xfrm")
    own = shown if frame is None else frame_box(frame, "off", "ext")
    place(picture, largest_inside(own, (pixels[0] * own.width / shown.width, pixels[1] * own.height / shown.height)))
