"""Opens and saves a presentation, so that every part that an edit did not change keeps its name and its bytes."""

import io
import zipfile
from pathlib import Path
from typing import Any

import pptx
from chital_cli import InputError
from chital_package import CONTENT_TYPES, Parts, parse, read_parts, relationships_name, serialize, write_parts
from lxml import etree
from pptx.opc.packuri import PackURI

PRESENTATION = b"presentationml.presentation.main+xml"


class PresentationFile:
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"there is no file {path}")
        self.original = read_parts(path)
        types = self.original[CONTENT_TYPES]
        for kind in b"template", b"slideshow":
            types = types.replace(b"presentationml." + kind + b".main+xml", PRESENTATION)
        if b"macroEnabled.main" in types and b"ms-powerpoint" in types:
            raise InputError(f"{path} has macros; ask for a copy saved as PPTX or POTX")
        if PRESENTATION not in types:
            raise InputError(f"{path} is not a PowerPoint file (PPTX or POTX)")
        self.original[CONTENT_TYPES] = types
        try:
            self.presentation = load(self.original)
        except (KeyError, ValueError, AttributeError, etree.XMLSyntaxError) as error:
            raise InputError(f"{path} is damaged ({error}); ask for a copy saved again in PowerPoint") from error
        self.as_opened = current_parts(self.presentation)

    def save(self, path: Path) -> None:
        now = current_parts(self.presentation)
        # Parts that nothing refers to are unknown to python-pptx, and stay.
        parts = {name: data for name, data in self.original.items() if name in now or name not in self.as_opened}
        parts |= {name: data for name, data in now.items() if data != self.as_opened.get(name)}
        if parts.keys() != self.original.keys():
            parts[CONTENT_TYPES] = self.content_types(parts)
        write_parts(path, parts)

    def content_types(self, parts: Parts) -> bytes:
        root = parse(self.original[CONTENT_TYPES])
        new = [part for part in self.presentation.part.package.iter_parts() if part.partname[1:] not in self.as_opened]
        for entry in list(root):
            name = entry.get("PartName", "")
            if name and (name[1:] in self.original.keys() - parts.keys() or any(p.partname == name for p in new)):
                root.remove(entry)
        for part in new:
            override = root.tag.replace("}Types", "}Override")
            etree.SubElement(root, override, PartName=part.partname, ContentType=part.content_type)
        return serialize(root)


def load(parts: Parts) -> Any:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in parts.items():
            archive.writestr(name, data)
    presentation: Any = pptx.Presentation(packed)
    # python-pptx would rename the slides' parts after their order, and with that change every part that names one.
    presentation.part.rename_slide_parts = lambda relations: None
    for slide in presentation.slides:
        if not slide.slide_layout.slide_master.slide_layouts:
            raise ValueError("a slide's master has no layouts")
    # A new part must not take the name of one that was deleted, or it would inherit that one's content type.
    package, taken = presentation.part.package, {f"/{name}" for name in parts}
    package.next_partname = lambda pattern: unused_name(package, pattern, taken)
    return presentation


def unused_name(package: Any, pattern: str, taken: set[str]) -> Any:
    taken.update(part.partname for part in package.iter_parts())
    name = next(pattern % number for number in range(1, len(taken) + 2) if pattern % number not in taken)
    taken.add(name)
    return PackURI(name)


def current_parts(presentation: Any) -> Parts:
    package = presentation.part.package
    parts = {relationships_name(""): package._rels.xml}
    for part in package.iter_parts():
        parts[part.partname[1:]] = part.blob
        if len(part.rels):
            parts[relationships_name(part.partname[1:])] = part.rels.xml
    return parts


def save_new(presentation: Any, path: Path) -> None:
    """Writes only the parts that are in use, and replaces the file in one step."""
    draft, packed = io.BytesIO(), io.BytesIO()
    presentation.save(draft)
    # Opened in the ordinary way, the slides' parts are named after their order again.
    reopened = pptx.Presentation(draft)
    reopened.part.rename_slide_parts([entry.rId for entry in reopened.element.get_or_add_sldIdLst()])
    reopened.save(packed)
    write_parts(path, read_parts(packed.getvalue()))
