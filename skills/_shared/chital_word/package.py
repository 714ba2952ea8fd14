"""The parts of an open Word file. Only those that were changed are written anew."""

import itertools
import posixpath
import tempfile
from copy import deepcopy
from pathlib import Path

from chital_cli import InputError
from chital_package import (
    CONTENT_TYPES,
    Parts,
    parse,
    read_parts,
    relationships,
    relationships_name,
    serialize,
    write_parts,
)
from lxml import etree

from .markup import ID, NAMESPACES, REVISIONS, Element, remove, select, tag

MAX_FILE_BYTES, MAX_XML_BYTES = 500_000_000, 100_000_000
STORY_KINDS = ("header", "footer", "footnotes", "endnotes")
NO_RELATIONSHIPS = b'<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships"/>'


def read_word_parts(path: Path) -> Parts:
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than 500 MB, which is the limit")
    if path.suffix.lower() not in (".doc", ".wps", ".rtf", ".odt"):
        return read_parts(path)
    from chital_soffice import convert

    with tempfile.TemporaryDirectory() as folder:
        converted = Path(folder) / "converted.docx"
        convert(path, converted)
        return read_parts(converted)


class Package:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.original = read_word_parts(path)
        self.parts = dict(self.original)
        self.trees: dict[str, Element] = {}
        self.main = next(iter(self.related("", "officeDocument")), "")
        if not self.main or self.tree(self.main).tag != tag("document"):
            raise InputError(
                f"{path} is not a Word document, or is in the Strict format; have it saved as a plain DOCX"
            )
        # A story is a part with text of its own. Each is listed with its kind.
        self.stories = {self.main: "body"} | {
            name: kind for kind in STORY_KINDS for name in self.related(self.main, kind)
        }
        roots = [self.tree(name) for name in [*self.stories, *self.related(self.main, "comments")]]
        used = [int(value) for root in roots for value in select(root, "//@w:id") if value.isdecimal()]
        self.ids = itertools.count(max(used, default=0) + 1)
        self.text_boxes = {box: etree.tostring(box) for root in roots for box in select(root, "//mc:Choice")}

    def tree(self, name: str) -> Element:
        if name not in self.trees:
            if len(self.parts[name]) > MAX_XML_BYTES:
                raise InputError(f"{self.path} is too large to edit: {name} has more than 100 MB of XML")
            try:
                self.trees[name] = parse(self.parts[name])
            except etree.XMLSyntaxError as error:
                raise InputError(f"{self.path} is damaged: {name} is not valid XML ({error})") from None
        return self.trees[name]

    def roots(self) -> list[Element]:
        return [self.tree(name) for name in self.stories]

    def story_of(self, element: Element) -> str:
        root = element.getroottree().getroot()
        return next(name for name in self.stories if self.tree(name) is root)

    def new_id(self) -> str:
        return str(next(self.ids))

    def copy(self, element: Element) -> Element:
        """A copy whose tracked changes have ids of their own."""
        duplicate = deepcopy(element)
        for revision in duplicate.iter(*REVISIONS):
            revision.set(ID, self.new_id())
        return duplicate

    def links(self, part: str) -> dict[str, tuple[str, str]]:
        try:
            return relationships(self.parts, part)
        except etree.XMLSyntaxError as error:
            raise InputError(f"{self.path} is damaged: {relationships_name(part)} is not valid XML ({error})") from None

    def related(self, part: str, kind: str) -> list[str]:
        return [target for found, target in self.links(part).values() if found == kind and target in self.parts]

    def add_part(self, source: str, name: str, data: bytes, content_type: str, relationship: str) -> str:
        """Adds a part, with a number in its name if that is taken, and returns the id that `source` knows it by."""
        stem, suffix = posixpath.splitext(name)
        names = itertools.chain([name], (f"{stem}{number}{suffix}" for number in itertools.count(1)))
        name = next(candidate for candidate in names if candidate not in self.parts)
        self.parts[name] = data
        types = self.tree(CONTENT_TYPES)
        etree.SubElement(types, etree.QName(types, "Override"), PartName=f"/{name}", ContentType=content_type)
        links = parse(self.parts.get(relationships_name(source), NO_RELATIONSHIPS))
        taken = {link.get("Id") for link in links}
        link_id = next(f"rId{number}" for number in itertools.count(1) if f"rId{number}" not in taken)
        target = posixpath.relpath(f"/{name}", f"/{posixpath.dirname(source)}")
        etree.SubElement(links, etree.QName(links, "Relationship"), Id=link_id, Type=relationship, Target=target)
        self.parts[relationships_name(source)] = serialize(links)
        return link_id

    def unlink(self, source: str, link_id: str) -> None:
        """Removes a relationship, and its target too unless something else uses that."""
        _, target = self.links(source)[link_id]
        links = parse(self.parts[relationships_name(source)])
        remove(*(link for link in links if link.get("Id") == link_id))
        self.parts[relationships_name(source)] = serialize(links)
        if target in self.parts and not any(
            target == used for part in self.parts for _, used in self.links(part).values()
        ):
            for inner in self.links(target):
                self.unlink(target, inner)
            for name in (target, relationships_name(target)):
                self.parts.pop(name, None)
                self.trees.pop(name, None)
            remove(*(entry for entry in self.tree(CONTENT_TYPES) if entry.get("PartName") == f"/{target}"))

    def style_id(self, name: str) -> str | None:
        """Ids depend on the language of the Word that wrote the file, but the names of built-in styles do not."""
        styles = (style for part in self.related(self.main, "styles") for style in self.tree(part))
        named = (style for style in styles if style.xpath("w:name/@w:val = $name", name=name, namespaces=NAMESPACES))
        return next((str(style.get(tag("styleId"))) for style in named), None)

    def update_fallbacks(self) -> None:
        """Word stores each text box twice. Edits go to the first copy, and are carried to the second here."""
        for choice, before in self.text_boxes.items():
            if etree.tostring(choice) != before:
                spares = select(choice, "../mc:Fallback//w:txbxContent")
                for content, spare in zip(select(choice, ".//w:txbxContent"), spares):
                    spare[:] = list(self.copy(content))
                self.text_boxes[choice] = etree.tostring(choice)

    def save(self, path: Path) -> None:
        parts = dict(self.parts)
        for name, root in self.trees.items():
            if (data := serialize(root)) != serialize(parse(parts[name])):
                parts[name] = data
        write_parts(path, parts)
