"""Converts between Python's values and pypdf's objects."""

from typing import Any

from pypdf import generic


def convert(value: Any) -> Any:
    """A plain string becomes a name. The user's text must go through `text`, so that it is never taken for one."""
    if isinstance(value, generic.PdfObject):
        return value
    if isinstance(value, dict):
        return generic.DictionaryObject({convert(key): convert(item) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return generic.ArrayObject(map(convert, value))
    if isinstance(value, str):
        return generic.NameObject("/" + value.removeprefix("/"))
    if isinstance(value, bool):
        return generic.BooleanObject(value)
    return generic.NumberObject(value) if isinstance(value, int) else generic.FloatObject(round(value, 4))


def text(value: str) -> Any:
    return generic.TextStringObject(value)


def stream(data: bytes, **entries: Any) -> Any:
    result = generic.DecodedStreamObject()
    result.set_data(data)
    result.update(convert(entries))
    return result.flate_encode()


def form_xobject(content: str, box: Any, resources: Any, **entries: Any) -> Any:
    return stream(content.encode(), Type="XObject", Subtype="Form", BBox=list(box), Resources=resources, **entries)


def get(owner: Any, *keys: str) -> Any:
    """Follows the keys through references. The result is None if any of them is missing or null."""
    for key in keys:
        owner = None if owner is None else owner.get_object()
        owner = owner.get(f"/{key}") if isinstance(owner, dict) else None
    owner = None if owner is None else owner.get_object()
    return None if isinstance(owner, generic.NullObject) else owner


def lineage(node: Any) -> list[Any]:
    """A field or page, followed by its ancestors."""
    nodes: list[Any] = []
    while node is not None and not any(node is seen for seen in nodes):
        nodes.append(node)
        node = get(node, "Parent")
    return nodes


def inherited(node: Any, key: str) -> Any:
    return next((value for item in lineage(node) if (value := get(item, key)) is not None), None)


def dictionaries(array: Any) -> list[Any]:
    items = array if isinstance(array, list) else []
    return [item.get_object() for item in items if isinstance(item.get_object(), dict)]


def numbers(*values: float) -> str:
    """Operands for a content stream."""
    return " ".join(f"{value:.4f}".rstrip("0").rstrip(".") for value in values)
