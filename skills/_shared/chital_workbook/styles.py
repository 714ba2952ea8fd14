"""Cell formats. A changed format is added beside the old one, which other cells may be using."""

import re
from copy import deepcopy
from dataclasses import dataclass

from chital_cli import InputError
from chital_theme import MUTED
from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_REVERSE

from chital_workbook.package import Element, add, child, recount, remove_children, tag

FIRST_CUSTOM_FORMAT = 164
# Chinese, Japanese and Korean editions of Excel have built-in dates and times, whose codes a file does not spell out.
EAST_ASIAN_FORMATS = dict.fromkeys([*range(27, 37), *range(50, 59)], "yyyy-mm-dd") | dict.fromkeys(
    range(32, 36), "h:mm"
)
SIDES = ("left", "right", "top", "bottom")
CHOICES = {
    "border": ("all", "none", *SIDES),
    "align": ("left", "center", "right", "general"),
    "valign": ("top", "center", "bottom"),
}


@dataclass(frozen=True)
class Format:
    """Changes to a cell's format. None leaves a property as it is."""

    number: str | None = None
    bold: bool | None = None
    italic: bool | None = None
    size: float | None = None
    color: str | None = None
    fill: str | None = None
    border: str | None = None
    align: str | None = None
    valign: str | None = None
    indent: int | None = None
    wrap: bool | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise InputError(f"{name} must be one of: {', '.join(choices)}")
        for color in self.color, None if self.fill == "none" else self.fill:
            if color is not None and not re.fullmatch(r"#?[0-9A-Fa-f]{6}", color):
                raise InputError(f"{color!r} is not a colour such as FFF2CC")
        if self.size is not None and not 1 <= self.size <= 409:
            raise InputError("size must be from 1 to 409 points")
        if self.number is not None:
            bare = re.sub(r'"[^"]*"|\\.|\[[^\]]*\]', "", self.number)
            if not self.number or re.search(r'["\[\]{}]', bare) or bare.count(";") > 3:
                raise InputError(f"{self.number!r} is not an Excel number format such as #,##0.00 or 0.0%")


def opaque(color: str) -> str:
    return "FF" + color.lstrip("#").upper()


class Styles:
    def __init__(self, root: Element) -> None:
        self.root = root
        self.cell_formats = list(child(root, "cellXfs"))
        self.codes = {**BUILTIN_FORMATS, **EAST_ASIAN_FORMATS}
        for entry in root.iterfind("{*}numFmts/{*}numFmt"):
            self.codes[int(entry.get("numFmtId"))] = entry.get("formatCode")
        self.derived: dict[tuple[int, Format], int] = {}
        self.indexes: dict[str, dict[str, int]] = {}

    def cell_format(self, style: int) -> Element:
        return self.cell_formats[style if style < len(self.cell_formats) else 0]

    def number_format(self, style: int) -> str:
        return str(self.codes.get(int(self.cell_format(style).get("numFmtId", 0)), "General"))

    def is_locked(self, style: int) -> bool:
        protection = self.cell_format(style).find(tag("protection"))
        return protection is None or protection.get("locked") not in ("0", "false")

    def derive(self, style: int, changes: Format) -> int:
        """The index of the format that is `style` with these changes."""
        if (style, changes) not in self.derived:
            record = deepcopy(self.cell_format(style))
            if changes.number is not None:
                record.attrib.update({"numFmtId": str(self.number_format_id(changes.number)), "applyNumberFormat": "1"})
            self.change_font(record, changes)
            self.change_fill(record, changes.fill)
            self.change_border(record, changes.border)
            wrap = None if changes.wrap is None else int(changes.wrap)
            alignment = {
                "horizontal": changes.align,
                "vertical": changes.valign,
                "indent": changes.indent,
                "wrapText": wrap,
            }
            for name, value in alignment.items():
                if value is not None:
                    child(record, "alignment").set(name, str(value))
                    record.set("applyAlignment", "1")
            index = self.derived[style, changes] = self.index_of("cellXfs", record)
            if index == len(self.cell_formats):
                self.cell_formats.append(record)
        return self.derived[style, changes]

    def index_of(self, collection: str, element: Element) -> int:
        """Adds the element to the collection, unless an equal one is there already."""
        parent = child(self.root, collection)
        if collection not in self.indexes:
            self.indexes[collection] = {fingerprint(entry): index for index, entry in enumerate(parent)}
        index = self.indexes[collection].setdefault(fingerprint(element), len(parent))
        if index == len(parent):
            parent.append(element)
            recount(parent)
        return index

    def number_format_id(self, code: str) -> int:
        # Built-in dates and currencies look different in each edition of Excel, so only plain ones are reused.
        if BUILTIN_FORMATS_REVERSE.get(code) in (0, 1, 2, 3, 4, 9, 10, 11, 49):
            return int(BUILTIN_FORMATS_REVERSE[code])
        for identifier, known in self.codes.items():
            if known == code and identifier >= FIRST_CUSTOM_FORMAT:
                return int(identifier)
        # Conditional formats number their codes in the same series.
        taken = [int(entry.get("numFmtId")) for entry in self.root.iter(tag("numFmt"))]
        identifier = max([FIRST_CUSTOM_FORMAT - 1, *taken]) + 1
        recount(add(child(self.root, "numFmts"), "numFmt", numFmtId=identifier, formatCode=code).getparent())
        self.codes[identifier] = code
        return identifier

    def change_font(self, record: Element, changes: Format) -> None:
        if (changes.bold, changes.italic, changes.size, changes.color) == (None,) * 4:
            return
        font = deepcopy(child(self.root, "fonts")[int(record.get("fontId", 0))])
        for name, wanted in ("b", changes.bold), ("i", changes.italic):
            if wanted is not None:
                remove_children(font, name)
            if wanted:
                child(font, name)
        if changes.size:
            child(font, "sz").set("val", str(changes.size))
        if changes.color:
            remove_children(font, "color")
            child(font, "color").set("rgb", opaque(changes.color))
        record.attrib.update({"fontId": str(self.index_of("fonts", font)), "applyFont": "1"})

    def change_fill(self, record: Element, color: str | None) -> None:
        if color is None:
            return
        fill = self.root.makeelement(tag("fill"))
        pattern = add(fill, "patternFill", patternType="none" if color == "none" else "solid")
        if color != "none":
            add(pattern, "fgColor", rgb=opaque(color))
        record.attrib.update({"fillId": str(self.index_of("fills", fill)), "applyFill": "1"})

    def change_border(self, record: Element, sides: str | None) -> None:
        if sides is None:
            return
        border = deepcopy(child(self.root, "borders")[int(record.get("borderId", 0))])
        for side in SIDES if sides in ("all", "none") else [sides]:
            line = child(border, side)
            line.clear()
            if sides != "none":
                line.set("style", "thin")
                add(line, "color", rgb=opaque(MUTED))
        record.attrib.update({"borderId": str(self.index_of("borders", border)), "applyBorder": "1"})


def fingerprint(element: Element) -> str:
    return repr([(node.tag, sorted(node.attrib.items())) for node in element.iter()])
