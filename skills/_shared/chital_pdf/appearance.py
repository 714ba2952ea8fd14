"""Draws the values of fields, so that no viewer has to, and none needs a Chinese font of its own."""

import re
from typing import Any

from chital_cli import InputError

from .fields import PASSWORD, Field
from .font import ASCENT, DESCENT, LEADING, Font
from .geometry import Box, box_of, turn
from .objects import form_xobject, get, inherited, numbers

PADDING, SMALLEST_SIZE, AUTOMATIC_SIZE = 2, 4, 11
COLOUR_OPERATORS = {1: "g", 3: "rg", 4: "k"}


class Appearance:
    """The drawing of one widget, upright even if the widget is rotated."""

    def __init__(self, field: Field, widget: Any, form: Any) -> None:
        self.field, self.widget = field, widget
        self.matrix = turn(int(get(widget, "MK", "R") or 0))
        box = box_of(get(widget, "Rect")).transformed(self.matrix)
        self.width, self.height = box.width, box.height
        self.alignment = int(
            next((value for value in (inherited(widget, "Q"), get(form, "Q")) if value is not None), 0)
        )
        default = str(inherited(widget, "DA") or get(form, "DA") or "")
        size = re.search(r"(\d*\.?\d+)\s+Tf", default)
        colour = re.search(r"(?:\d*\.?\d+\s+){3}rg|(?:\d*\.?\d+\s+){4}k|\d*\.?\d+\s+g\b", default)
        self.size = (float(size[1]) if size else 0) or AUTOMATIC_SIZE
        self.colour = colour[0] if colour else "0 g"

    def xobject(self, content: str, resources: Any) -> Any:
        return form_xobject(self.frame() + content, Box(0, 0, self.width, self.height), resources, Matrix=self.matrix)

    def frame(self) -> str:
        content = ""
        background, border = (get(self.widget, "MK", key) or [] for key in ("BG", "BC"))
        if len(background) in COLOUR_OPERATORS:
            content += f"{numbers(*background)} {COLOUR_OPERATORS[len(background)]} "
            content += f"0 0 {numbers(self.width, self.height)} re f\n"
        thickness = get(self.widget, "BS", "W")
        line = 1 if thickness is None else float(thickness)
        if len(border) in COLOUR_OPERATORS and line:
            content += f"{numbers(*border)} {COLOUR_OPERATORS[len(border)].upper()} {numbers(line)} w "
            if get(self.widget, "BS", "S") == "/U":
                content += f"0 {numbers(line / 2)} m {numbers(self.width, line / 2)} l S\n"
            else:
                content += f"{numbers(line / 2, line / 2, self.width - line, self.height - line)} re S\n"
            for cell in range(1, self.field.max_length if self.field.kind == "comb" else 0):
                x = self.width * cell / self.field.max_length
                content += f"{numbers(x)} 0 m {numbers(x, self.height)} l S\n"
        return content

    def tick(self) -> str:
        side = min(self.width, self.height)
        left, bottom = (self.width - side) / 2, (self.height - side) / 2
        a, b, c = (numbers(left + x * side, bottom + y * side) for x, y in [(0.2, 0.5), (0.42, 0.25), (0.8, 0.78)])
        return f"0 G {numbers(side / 9)} w {a} m {b} l {c} l S"

    def text(self, font: Font, values: list[str]) -> str:
        value = self.field.options.get(values[0], values[0]) if values else ""
        value = "*" * len(value) if self.field.flags & PASSWORD else value
        if not self.width or not self.height:
            content = ""
        elif self.field.kind == "list":
            content = self.list_box(font, values)
        elif self.field.kind == "comb":
            content = self.comb(font, value)
        else:
            content = self.lines(font, value) if value else ""
        return f"/Tx BMC q {self.colour}\n{content}Q EMC"

    def middle(self, size: float) -> float:
        return (self.height - size) / 2 + DESCENT * size

    def lines(self, font: Font, value: str) -> str:
        """The text shrinks until all of it shows."""
        room, is_multiline = self.width - 2 * PADDING, self.field.kind == "multiline"
        size = min(self.size, max(self.height - 1, 1))
        while True:
            lines = font.wrap(value, size, room) if is_multiline else [value.replace("\n", " ")]
            height = size * (1 + LEADING * (len(lines) - 1))
            if max(map(font.width, lines)) * size <= room and (len(lines) == 1 or height <= self.height - 2 * PADDING):
                break
            size -= 0.25
            if size < SMALLEST_SIZE:
                raise InputError(
                    f"{value[:30]!r} does not fit the field {self.field.name!r} even in small type; shorten it"
                )
        top = max(self.height - PADDING - ASCENT * size, self.middle(size)) if is_multiline else self.middle(size)
        return "".join(
            font.show(
                line, PADDING + (room - font.width(line) * size) * self.alignment / 2, top - row * LEADING * size, size
            )
            for row, line in enumerate(lines)
        )

    def comb(self, font: Font, value: str) -> str:
        cell = self.width / self.field.max_length
        size = min(self.size, self.height, *(cell / (font.width(character) or 1) for character in value))
        start = (self.field.max_length - len(value)) * self.alignment // 2
        return "".join(
            font.show(character, (index + 0.5) * cell - font.width(character) * size / 2, self.middle(size), size)
            for index, character in enumerate(value, start)
        )

    def list_box(self, font: Font, values: list[str]) -> str:
        """The list is scrolled so that the first chosen option shows."""
        options, step = list(self.field.options.items()), self.size * LEADING
        first = next((index for index, (value, _) in enumerate(options) if value in values), 0)
        rows = max(1, int((self.height - 2) / step))
        content = ""
        for row, (value, label) in enumerate(options[0 if first < rows else first :][: rows + 1], 1):
            bottom = self.height - 1 - row * step
            if value in values:
                content += f"q 0.6 0.75 0.85 rg {numbers(1, bottom, self.width - 2, step)} re f Q\n"
            content += font.show(label, PADDING, bottom + (step - self.size) / 2 + DESCENT * self.size, self.size)
        return content
