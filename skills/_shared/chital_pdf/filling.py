"""Fills a form's fields, and flattens them into its pages."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from chital_cli import InputError, warn

from .appearance import Appearance
from .drawing import draw
from .fields import EDITABLE, MULTIPLE, READ_ONLY, Field, on_state, read_fields, root_references
from .file import PdfFile
from .font import Font
from .geometry import box_of
from .objects import dictionaries, get, text

HIDDEN, NOT_SHOWN = 2, 32


def plain_text(value: object) -> str:
    return "" if value is None else re.sub(r"\r\n?", "\n", str(value)).replace("\t", " ")


def stored_values(field: Field, value: object) -> list[str]:
    """Checks a value, and returns it in the form that the file stores. An empty list clears the field."""
    if field.kind in ("button", "signature") or field.flags & READ_ONLY:
        raise InputError(
            f"{field.name!r} is {'read-only' if field.flags & READ_ONLY else 'a ' + field.kind}, so it cannot be filled"
        )
    options = field.options
    if field.kind in ("checkbox", "radio"):
        if value is False or value in (None, "", "Off"):
            return []
        if value is True and len(options) == 1:
            return list(options)
    values = [
        plain_text(item) for item in (value if isinstance(value, list | tuple) else [value]) if item not in (None, "")
    ]
    if len(values) > 1 and not (field.kind == "list" and field.flags & MULTIPLE):
        raise InputError(f"{field.name!r} takes one value, not {value!r}")
    if field.kind in ("text", "multiline", "comb"):
        if values and 0 < field.max_length < len(values[0]):
            raise InputError(f"{field.name!r} takes at most {field.max_length} characters, and {value!r} has more")
        if values and "\n" in values[0] and field.kind != "multiline":
            raise InputError(f"{field.name!r} has one line, so its value cannot hold a line break")
        return values
    known = {key: key for key in options} | {label: key for key, label in options.items()}
    if not set(values) <= known.keys() and not (field.kind == "dropdown" and field.flags & EDITABLE):
        others = ", True or False" if field.kind == "checkbox" else ""
        raise InputError(f"{field.name!r} cannot be {value!r}; it takes {list(options.values())}{others}")
    return [known.get(item, item) for item in values]


def fill(file: PdfFile, font: Font, values: Mapping[str, object]) -> None:
    fields = read_fields(file)
    if not fields:
        raise InputError(f"{file.path} has no form fields; use write() to put text beside its labels")
    for name in values:
        if name not in fields:
            closest = get_close_matches(str(name), fields, n=5, cutoff=0)
            raise InputError(f"there is no field {name!r}; the closest names are {closest}")
    chosen = [(field, stored_values(field, value)) for name, value in values.items() for field in fields[name]]
    # Everything is checked and drawn before the first field is changed.
    others = [field for name, group in fields.items() if name not in values for field in group]
    drawings = [item for field, stored in chosen for item in drawn(file, font, field, stored)]
    drawings += missing_drawings(file, font, others)
    for field, stored in chosen:
        store(file, field, stored)
    attach(file, drawings)
    update_form(file, [field for group in fields.values() for field in group])


def update_form(file: PdfFile, fields: list[Field]) -> None:
    form = get(file.root, "AcroForm")
    if get(form, "CO"):
        warn("the form calculates some fields with scripts, which were not run; fill in the results too")
    if get(form, "XFA") is not None:
        warn("the form's XFA copy was dropped, since Acrobat would show that instead of the values")
    # If NeedAppearances stayed, viewers would redraw the values in the form's own font, which seldom has Chinese.
    settings = {key: value for key, value in (form or {}).items() if key not in ("/XFA", "/NeedAppearances")}
    if not get(form, "Fields"):
        settings["/Fields"] = root_references([field.node for field in fields])
    if settings != dict((form or {}).items()):
        if getattr(form, "indirect_reference", None) is None:
            file.update(file.root, AcroForm=settings)
        else:
            file.update(form, XFA=None, NeedAppearances=None, Fields=settings["/Fields"])


def store(file: PdfFile, field: Field, values: list[str]) -> None:
    if field.kind in ("checkbox", "radio"):
        file.update(field.node, V=f"/{values[0]}" if values else "Off")
        for _, widget in field.widgets:
            file.update(widget, AS=f"/{values[0]}" if on_state(widget) in values else "Off")
        return
    indexes = [index for index, option in enumerate(field.options) if option in values]
    stored = [text(value) for value in values] if len(values) > 1 else text("".join(values))
    file.update(field.node, V=stored, RV=None, I=indexes if indexes and field.kind == "list" else None)


def drawn(file: PdfFile, font: Font, field: Field, values: list[str]) -> list[tuple[Any, Any]]:
    """The new appearance of each widget. Buttons keep the ones that they came with."""
    found: list[tuple[Any, Any]] = []
    for _, widget in field.widgets:
        appearance = Appearance(field, widget, get(file.root, "AcroForm"))
        if field.kind not in ("checkbox", "radio"):
            found.append((widget, appearance.xobject(appearance.text(font, values), font.resources())))
        elif get(widget, "AP", "N", on_state(widget)) is None:
            states = {on_state(widget): appearance.tick(), "Off": ""}
            found.append((widget, {state: appearance.xobject(content, {}) for state, content in states.items()}))
    return found


def missing_drawings(file: PdfFile, font: Font, fields: list[Field]) -> list[tuple[Any, Any]]:
    """Appearances for the fields that the file left to the viewer to draw."""
    is_stale = getattr(get(file.root, "AcroForm", "NeedAppearances"), "value", False)
    found = []
    for field in (field for field in fields if field.kind not in ("button", "signature")):
        is_missing = any(get(widget, "AP", "N") is None for _, widget in field.widgets)
        if (is_stale and field.values) or (is_missing and (is_stale or field.values)):
            try:
                found += drawn(file, font, field, field.values)
            except InputError as error:
                warn(f"the existing value of {field.name!r} may not show: {error}")
    return found


def attach(file: PdfFile, drawings: list[tuple[Any, Any]]) -> None:
    for widget, drawing in drawings:
        is_single = hasattr(drawing, "get_data")
        normal = file.add(drawing) if is_single else {state: file.add(item) for state, item in drawing.items()}
        file.update(widget, AP={"N": normal})
        if not is_single and get(widget, "AS") is None:
            file.update(widget, AS=get(widget, "V") or "Off")


def flatten(file: PdfFile, font: Font) -> None:
    attach(file, missing_drawings(file, font, [field for group in read_fields(file).values() for field in group]))
    for page in file.pages:
        annotations = get(page, "Annots") or []
        widgets = [item for item in dictionaries(annotations) if get(item, "Subtype") == "/Widget"]
        if widgets:
            draw(file, page, [placed for widget in widgets if (placed := placement(widget))])
            file.update(page, Annots=[item for item in annotations if get(item, "Subtype") != "/Widget"] or None)
    file.update(file.root, AcroForm=None, Perms=None)


def placement(widget: Any) -> Any:
    """A widget's current appearance, and the matrix that fits it to the widget's rectangle."""
    drawing = get(widget, "AP", "N")
    if not hasattr(drawing, "get_data"):
        drawing = get(drawing, str(get(widget, "AS"))[1:])
    if drawing is None or int(get(widget, "F") or 0) & (HIDDEN | NOT_SHOWN):
        return None
    target = box_of(get(widget, "Rect"))
    source = box_of(get(drawing, "BBox")).transformed(get(drawing, "Matrix") or (1, 0, 0, 1, 0, 0))
    if not source.width or not source.height:
        return None
    x, y = target.width / source.width, target.height / source.height
    return drawing.indirect_reference, (x, 0, 0, y, target.left - x * source.left, target.bottom - y * source.bottom)
