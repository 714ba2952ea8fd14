"""Reads the fields of a form."""

from dataclasses import dataclass, field
from typing import Any

from chital_cli import InputError

from .file import PdfFile
from .geometry import Box, View, box_of
from .names import readable_name
from .objects import dictionaries, get, inherited, lineage
from .page_text import PageText

READ_ONLY, REQUIRED, MULTILINE, PASSWORD = 1, 2, 1 << 12, 1 << 13
RADIO, PUSH_BUTTON, COMBO, EDITABLE, MULTIPLE, COMB = 1 << 15, 1 << 16, 1 << 17, 1 << 18, 1 << 21, 1 << 24


@dataclass
class Field:
    name: str
    node: Any
    # The places where the field shows, each with the number of its page.
    widgets: list[tuple[int, Any]] = field(default_factory=list)

    @property
    def flags(self) -> int:
        return int(inherited(self.node, "Ff") or 0)

    @property
    def max_length(self) -> int:
        return int(inherited(self.node, "MaxLen") or 0)

    @property
    def kind(self) -> str:
        kind = inherited(self.node, "FT")
        if kind == "/Btn":
            return "button" if self.flags & PUSH_BUTTON else "radio" if self.flags & RADIO else "checkbox"
        if kind == "/Ch":
            return "dropdown" if self.flags & COMBO else "list"
        if kind == "/Sig":
            return "signature"
        return "multiline" if self.flags & MULTILINE else "comb" if self.flags & COMB and self.max_length else "text"

    @property
    def options(self) -> dict[str, str]:
        """Maps each value that may be stored to the text that stands for it."""
        listed = [item.get_object() for item in inherited(self.node, "Opt") or []]
        if self.kind not in ("checkbox", "radio"):
            pairs = [item if isinstance(item, list) else [item] for item in listed]
            return {readable(pair[0]): readable(pair[-1]) for pair in pairs if pair}
        states = [on_state(widget) for _, widget in self.widgets]
        labels = {str(index): readable(label) for index, label in enumerate(listed)}
        return {state: labels.get(state, readable_name(state)) for state in states}

    @property
    def values(self) -> list[str]:
        value = inherited(self.node, "V")
        if value is None or self.kind == "signature":
            return [] if value is None else ["signed"]
        found = [readable(item) for item in (value if isinstance(value, list) else [value])]
        if self.kind in ("checkbox", "radio"):
            return [item.removeprefix("/") for item in found if item not in ("", "/Off", "Off")]
        return list(filter(None, found))


def readable(value: Any) -> str:
    value = value.get_object()
    value = value.get_data() if hasattr(value, "get_data") else value
    if isinstance(value, bytes):
        return value.decode("utf-16" if value.startswith(b"\xfe\xff") else "gb18030", "replace")
    return str(value)


def on_state(widget: Any) -> str:
    """The name, without its slash, of the state in which a check box or radio button is on."""
    states = get(widget, "AP", "N")
    names = [] if states is None or hasattr(states, "get_data") else list(states)
    return next((str(name)[1:] for name in names if name != "/Off"), "Yes")


def read_fields(file: PdfFile) -> dict[str, list[Field]]:
    """Starts from the pages, since many files list their fields badly. Several fields may have the same name."""
    found: dict[int, Field] = {}
    for number, page in enumerate(file.pages, 1):
        for widget in dictionaries(get(page, "Annots")):
            named = [node for node in lineage(widget) if get(node, "T") is not None]
            if get(widget, "Subtype") == "/Widget" and named:
                name = ".".join(readable(get(node, "T")) for node in reversed(named))
                found.setdefault(id(named[0]), Field(name, named[0])).widgets.append((number, widget))
    is_dynamic = getattr(get(file.root, "NeedsRendering"), "value", False)
    if get(file.root, "AcroForm", "XFA") is not None and (is_dynamic or not found):
        raise InputError(
            f"{file.path} is an XFA form, which only Adobe's programs can fill; "
            "ask the user to print it to PDF from Acrobat Reader, and write on that copy"
        )
    by_name: dict[str, list[Field]] = {}
    for item in found.values():
        by_name.setdefault(item.name, []).append(item)
    return by_name


def root_references(nodes: list[Any]) -> list[Any]:
    """The form's list of fields, for files that lost it when another program took their pages."""
    roots = {id(root): root for root in (lineage(node)[-1] for node in nodes)}
    return [getattr(root, "indirect_reference", None) or root for root in roots.values()]


def nearby_labels(box: Box, phrases: list[tuple[str, Box]], is_button: bool) -> dict[str, str]:
    """The closest text on each side of a widget. A button's label usually follows it."""
    sides: dict[str, list[tuple[float, str]]] = {"left": [], "above": [], "right": []}
    for text, other in phrases:
        if other.shares_line(box) and other.left < box.left - 1:
            sides["left"].append((max(0, box.left - other.right), text[-60:]))
        elif other.shares_line(box) and is_button:
            sides["right"].append((other.left - box.right, text[:60]))
        elif other.right > box.left and other.left < box.right and -other.height <= other.bottom - box.top < 18:
            sides["above"].append((other.bottom - box.top, text[:60]))
    return {side: min(found)[1] for side, found in sides.items() if found and min(found)[0] < 200}


def describe(item: Field, file: PdfFile, text: PageText) -> dict[str, Any]:
    is_button = item.kind in ("checkbox", "radio")
    labels = {}
    for number, widget in item.widgets if is_button else item.widgets[:1]:
        box = box_of(get(widget, "Rect")).transformed(View(file.page(number)).from_page)
        labels[item.options.get(on_state(widget), "")] = nearby_labels(box, text.phrases(number), is_button)
    values = [item.options.get(value, readable_name(value)) for value in item.values]
    tooltip = inherited(item.node, "TU")
    description = {
        "name": item.name,
        "page": item.widgets[0][0],
        "type": item.kind,
        "value": values[0] if len(values) == 1 else values,
        "options": list(item.options.values()),
        "tooltip": tooltip and readable(tooltip),
        "labels": labels if len(labels) > 1 else next(iter(labels.values())),
        "max_length": item.max_length,
        "multiple": item.kind == "list" and bool(item.flags & MULTIPLE),
        "required": bool(item.flags & REQUIRED),
        "read_only": bool(item.flags & READ_ONLY),
    }
    return {key: value for key, value in description.items() if value}
