"""Builds new files from the pages of others, with their bookmarks, links and fields."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from chital_cli import InputError, warn
from pypdf import PdfWriter

from .fields import root_references
from .file import PdfFile, reporting_damage, write_file
from .objects import convert, dictionaries, get, lineage, text

Source = str | Path | tuple[str | Path, str]


def page_numbers(file: PdfFile, ranges: str | int | None) -> list[int]:
    """Reads ranges such as `1-3,7,9-`. A range may run backwards, and none at all means every page."""
    found: list[int] = []
    for part in ("1-" if ranges is None else str(ranges)).split(","):
        match = re.fullmatch(r"(\d+)(-(\d*))?", part.replace(" ", ""))
        if not match:
            raise InputError(f"{ranges!r} is not a list of pages such as 1-3,7,9-")
        start, end = int(match[1]), int((match[3] or len(file.pages)) if match[2] else match[1])
        file.page(start)
        file.page(end)
        found += range(start, end + 1) if start <= end else range(start, end - 1, -1)
    return found


def merge(sources: Sequence[Source], output: str | Path, *, bookmarks: bool = False, password: str = "") -> int:
    """Returns the number of pages. With `bookmarks`, each file gets one, which holds that file's own."""
    if not sources:
        raise InputError("there are no files to merge")
    writer: Any = PdfWriter()
    field_names: set[str] = set()
    # pypdf remembers a source by its address in memory, so each must stay open until the end.
    files: list[PdfFile] = []
    for source in sources:
        path, ranges = source if isinstance(source, tuple) else (source, None)
        file = PdfFile(Path(path), password)
        files.append(file)
        file.require("rearranging pages")
        numbers = page_numbers(file, ranges)
        with reporting_damage(file.path):
            warn_of_losses(file)
            keep_links(file, numbers)
            keep_fields(file, numbers, field_names)
            writer.append(file.reader, file.path.stem if bookmarks else None, [number - 1 for number in numbers])
            keep_form_settings(file, writer)
            keep_layers(file, writer)
            keep_attachments(file, writer, len(set(numbers)) == len(file.pages))
    if title := get(files[0].reader.trailer, "Info", "Title"):
        writer.add_metadata({"/Title": title})
    writer.pdf_header = max(file.reader.pdf_header for file in files)
    data = io.BytesIO()
    writer.write(data)
    write_file(Path(output), data.getvalue())
    return len(writer.pages)


def split(source: str | Path, folder: str | Path, ranges: Sequence[str] = (), *, password: str = "") -> list[Path]:
    """Writes one file for each range, or else for each page."""
    file = PdfFile(Path(source), password)
    for part in ranges:
        page_numbers(file, part)
    parts = ranges or [str(number).zfill(len(str(len(file.pages)))) for number in page_numbers(file, None)]
    outputs = [Path(folder) / f"{file.path.stem}-{part}.pdf" for part in parts]
    for part, output in zip(parts, outputs):
        merge([(source, part)], output, password=password)
    return outputs


def warn_of_losses(file: PdfFile) -> None:
    if file.is_signed():
        warn(f"{file.path.name} is digitally signed, and the signature is not valid in the new file")
    if file.reader.is_encrypted:
        warn(f"{file.path.name} is encrypted, and the new file is not")
    if getattr(get(file.root, "NeedsRendering"), "value", False):
        raise InputError(
            f"{file.path} is an XFA form, whose pages only Adobe's programs can draw; ask for a printed PDF"
        )


def keep_links(file: PdfFile, numbers: list[int]) -> None:
    """Makes each link name its page directly, since two files may use the same name for different places."""
    named = file.reader.named_destinations
    kept = {file.page(number).indirect_reference.idnum for number in numbers}
    for page in map(file.page, set(numbers)):
        annotations = []
        for reference in get(page, "Annots") or []:
            link = reference.get_object()
            target = get(link, "A", "D") if get(link, "A", "S") == "/GoTo" else get(link, "Dest")
            if get(link, "Subtype") == "/Link" and target is not None:
                if not isinstance(target, list):
                    target = named[target].dest_array if target in named else []
                if not target or getattr(target[0], "idnum", None) not in kept:
                    continue
                link.pop("/A", None)
                link[convert("Dest")] = convert(list(target))
            annotations.append(reference)
        if "/Annots" in page:
            page[convert("Annots")] = convert(annotations)


def keep_fields(file: PdfFile, numbers: list[int], taken: set[str]) -> None:
    """Drops the fields of pages that are left out. Fields of one name share a value, so a name in use is changed."""
    annotations = [item for number in set(numbers) for item in dictionaries(get(file.page(number), "Annots"))]
    chains = [lineage(item) for item in annotations if get(item, "Subtype") == "/Widget"]
    nodes = {id(node): node for chain in chains for node in chain}
    for node in nodes.values():
        if kids := get(node, "Kids"):
            node[convert("Kids")] = convert([kid for kid in kids if id(kid.get_object()) in nodes])
    roots = {id(chain[-1]): chain[-1] for chain in chains if get(chain[-1], "T") is not None}.values()
    own = {str(get(root, "T")) for root in roots}
    for root in roots:
        if (name := str(get(root, "T"))) in taken:
            names = (f"{name}_{number}" for number in range(2, len(taken) + len(own) + 3))
            root[convert("T")] = text(next(new for new in names if new not in taken and new not in own))
    taken |= {str(get(root, "T")) for root in roots}
    if roots:
        form = get(file.root, "AcroForm") or {}
        file.root[convert("AcroForm")] = convert(dict(form.items()) | {"/Fields": root_references(list(roots))})
    if form := get(file.root, "AcroForm"):
        # Either would carry every field, and through them every page, into the new file.
        form.pop("/XFA", None)
        form[convert("CO")] = convert([item for item in get(form, "CO") or [] if id(item.get_object()) in nodes])


def keep_form_settings(file: PdfFile, writer: Any) -> None:
    """pypdf keeps the settings of the first form only, but the fields of later ones need their fonts too."""
    source, target = get(file.root, "AcroForm"), get(writer.root_object, "AcroForm")
    if source is None or target is None:
        return
    if getattr(get(source, "NeedAppearances"), "value", False):
        target[convert("NeedAppearances")] = convert(True)
    for name, font in (get(source, "DR", "Font") or {}).items():
        resources = target.setdefault(convert("DR"), convert({})).get_object()
        resources.setdefault(convert("Font"), convert({})).get_object().setdefault(name, font.clone(writer))


def keep_layers(file: PdfFile, writer: Any) -> None:
    """pypdf drops the list of layers, and without it viewers show the hidden ones too."""
    layers = get(file.root, "OCProperties", "OCGs")
    if not layers:
        return
    settings = get(file.root, "OCProperties", "D")
    lists = {key: get(settings, key) or [] for key in ("OFF", "Order", "Locked", "RBGroups", "AS")}
    if get(settings, "BaseState") == "/OFF":
        lists["OFF"] = [layer for layer in layers if layer not in (get(settings, "ON") or [])]
    merged = writer.root_object.setdefault(convert("OCProperties"), convert({"OCGs": [], "D": {}}))
    merged["/OCGs"].extend(layer.clone(writer) for layer in layers)
    for key, items in lists.items():
        if items:
            merged["/D"].setdefault(convert(key), convert([])).extend(item.clone(writer) for item in items)


def keep_attachments(file: PdfFile, writer: Any, is_whole: bool) -> None:
    for name, versions in file.reader.attachments.items():
        if is_whole:
            for data in versions:
                writer.add_attachment(name, data)
        else:
            warn(f"the attachment {name!r} of {file.path.name} was left out, along with some pages")
