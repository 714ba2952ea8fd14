"""Reads and writes the parts of a DOCX, PPTX or XLSX file, so that an edit leaves all other parts as they were."""

import io
import os
import posixpath
import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

from chital_cli import InputError
from lxml import etree

MAX_UNPACKED_BYTES = 1_000_000_000
COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
CONTENT_TYPES = "[Content_Types].xml"
PARSER = etree.XMLParser(resolve_entities=False, huge_tree=True)

Parts = dict[str, bytes]


def read_parts(source: Path | bytes) -> Parts:
    """Returns each part's bytes by its name, in the order of the file."""
    data = source.read_bytes() if isinstance(source, Path) else source
    name = source if isinstance(source, Path) else "the file"
    if data.startswith(COMPOUND_FILE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise InputError(f"{name} needs a password; ask for a copy that opens without one")
        raise InputError(f"{name} is in an old binary format; convert it first, as in `soffice --convert-to docx FILE`")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{name} unpacks to more than 1 GB, which is the limit")
            parts = {member.filename: archive.read(member) for member in archive.infolist() if not member.is_dir()}
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{name} is damaged, or is not an Office file ({error})") from error
    if CONTENT_TYPES not in parts:
        raise InputError(f"{name} is not a DOCX, PPTX or XLSX file")
    return parts


def write_parts(path: Path, parts: Mapping[str, bytes], original: Mapping[str, bytes] | None = None) -> None:
    """Replaces the file in one step. A part that says the same as in `original` gets its original bytes back."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        draft = Path(folder) / "draft"
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in parts.items():
                before = (original or {}).get(name)
                archive.writestr(name, before if before is not None and says_the_same(name, before, data) else data)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        os.replace(draft, path)


def says_the_same(name: str, one: bytes, other: bytes) -> bool:
    """Libraries write every XML part anew, with other quotes, other white space and their lists in another order."""
    if one == other or not name.endswith((".xml", ".rels")):
        return one == other
    parser = etree.XMLParser(resolve_entities=False, huge_tree=True, remove_blank_text=True)
    roots = [etree.fromstring(data, parser) for data in (one, other)]
    if name.endswith(".rels") or name == CONTENT_TYPES:
        first, second = (sorted(sorted(entry.attrib.items()) for entry in root) for root in roots)
        return bool(first == second)
    return bool(etree.tostring(roots[0], method="c14n") == etree.tostring(roots[1], method="c14n"))


def parse(data: bytes) -> etree._Element:
    return etree.fromstring(data, PARSER)


def serialize(root: etree._Element) -> bytes:
    return bytes(etree.tostring(root, xml_declaration=True, encoding="UTF-8", standalone=True))


def relationships_name(part: str) -> str:
    """The part that lists the relationships of `part`, or of the whole package if `part` is empty."""
    folder, name = posixpath.split(part)
    return posixpath.join(folder, "_rels", f"{name}.rels")


def relationships(parts: Mapping[str, bytes], part: str) -> dict[str, tuple[str, str]]:
    """Maps each id to its kind, such as `worksheet`, and to a part's name or an outside address."""
    found = {}
    for entry in parse(parts.get(relationships_name(part), b"<none/>")):
        target = entry.get("Target", "")
        if entry.get("TargetMode") != "External":
            target = posixpath.normpath(posixpath.join("/", posixpath.dirname(part), unquote(target))).lstrip("/")
        found[entry.get("Id", "")] = (entry.get("Type", "").rsplit("/", 1)[-1], target)
    return found
