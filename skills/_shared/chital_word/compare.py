"""Turns the differences in wording between two versions into tracked changes on the older one."""

from pathlib import Path

from chital_cli import InputError, warn

from .differences import align
from .document import Document
from .markup import PARAGRAPH, TABLE, Element, descendants, make, select, signature, tag
from .package import Package
from .paragraphs import content_blocks, delete_paragraph, insert_paragraph, paragraph_format
from .passages import set_paragraph_text
from .recorder import Recorder, clean_copy
from .tables import cell_text, cells_of, delete_row, new_row, rows_of
from .text import live_paragraphs, text_of


def compare(old: str | Path, new: str | Path, *, author: str = "Chital") -> Document:
    """Checks its own result, and refuses rather than return a redline that hides a difference in wording."""
    redline, revised = Document(old, author=author), Document(new, ignore_protection=True)
    for document in (redline, revised):
        if document.changes():
            raise InputError(f"{document.package.path} has tracked changes; accept or reject them in a copy first")
    ours, theirs = containers(redline.package), containers(revised.package)
    with redline.recorder.edit():
        for kind in ours:
            for before, after in align(list(map(wording, ours[kind])), list(map(wording, theirs[kind])), 0):
                if before is not None and after is not None:
                    compare_blocks(redline.recorder, ours[kind][before], theirs[kind][after])
    result = containers(redline.package)
    for kind in theirs:
        got, wanted = ("\n".join(filter(None, map(wording, found[kind]))) for found in (result, theirs))
        if got != wanted:
            line = next(iter(sorted(set(got.split("\n")) ^ set(wanted.split("\n")))), "")
            raise InputError(
                f"the versions differ in structure ({kind}, near {line[:40]!r}), as by a new note, header or text box; "
                "Word's own Compare can show that"
            )
    if media(redline.package) != media(revised.package):
        warn("the pictures or charts differ too, which the redline does not show")
    return redline


def media(package: Package) -> set[bytes]:
    return {data for name, data in package.parts.items() if "/media/" in name or "/embeddings/" in name}


def containers(package: Package) -> dict[str, list[Element]]:
    kinds = {"text box": "txbxContent", "body": "body", "header": "hdr", "footer": "ftr"}
    kinds |= {"footnote": "footnote", "endnote": "endnote"}
    return {
        kind: [item for root in package.roots() for item in descendants(root, tag(name)) if live_paragraphs(item)]
        for kind, name in kinds.items()
    }


def wording(element: Element) -> str:
    texts = []
    for block in content_blocks(element):
        if block.tag == TABLE:
            texts += [wording(cell) for row in rows_of(block) for cell in cells_of(row)]
        else:
            texts.append(text_of(block))
    return "\n".join(filter(None, texts))


def alignment_key(block: Element) -> str:
    """Tables of the same width are paired by their places, since all their figures may have changed."""
    return chr(0xE000 + len(select(block, "w:tblGrid/*"))) if block.tag == TABLE else text_of(block)


def text_row(recorder: Recorder, row: Element) -> Element:
    return new_row(recorder, row, [cell_text(cell) for cell in cells_of(row)], below=row)


def insert_table(recorder: Recorder, beside: Element, after: bool, model: Element) -> Element:
    table = make("tbl", *map(clean_copy, select(model, "w:tblPr | w:tblGrid")))
    table.extend(text_row(recorder, row) for row in rows_of(model))
    (beside.addnext if after else beside.addprevious)(table)
    return table


def compare_blocks(recorder: Recorder, old_parent: Element, new_parent: Element) -> None:
    old, new = content_blocks(old_parent), content_blocks(new_parent)
    if len(old) == len(new) == 1 and old[0].tag == new[0].tag == PARAGRAPH:
        set_paragraph_text(recorder, old[0], text_of(new[0]))
        return
    models = {repr(signature(paragraph_format(block))): block for block in old if block.tag == PARAGRAPH}
    previous: Element | None = None
    deleted = []
    for index, new_index in align(list(map(alignment_key, old)), list(map(alignment_key, new)), threshold=0.4):
        before = None if index is None else old[index]
        after = None if new_index is None else new[new_index]
        if before is not None:
            previous = before
            if after is None or after.tag != before.tag:
                deleted.append(before)
            elif before.tag == TABLE:
                compare_rows(recorder, before, after)
            else:
                set_paragraph_text(recorder, before, text_of(after))
        if after is None or (before is not None and before.tag == after.tag):
            continue
        beside = old[0] if previous is None else previous
        if after.tag == TABLE:
            previous = insert_table(recorder, beside, previous is not None, after)
        else:
            model = models.get(repr(signature(paragraph_format(after))), next(beside.iter(PARAGRAPH)))
            previous = insert_paragraph(recorder, beside, previous is not None, model, text_of(after))
    # Deletions come last, so that a deleted paragraph can still serve as the model for a new one.
    for block in deleted:
        if block.tag == PARAGRAPH:
            delete_paragraph(recorder, block)
        for row in rows_of(block):
            delete_row(recorder, row)


def compare_rows(recorder: Recorder, old_table: Element, new_table: Element) -> None:
    old, new = rows_of(old_table), rows_of(new_table)
    previous: Element | None = None
    for index, new_index in align(list(map(wording, old)), list(map(wording, new)), threshold=0):
        if index is not None:
            previous = old[index]
            if new_index is None:
                delete_row(recorder, previous)
            else:
                for before, after in zip(cells_of(previous), cells_of(new[new_index])):
                    compare_blocks(recorder, before, after)
        elif new_index is not None:
            row = text_row(recorder, new[new_index])
            (old[0].addprevious if previous is None else previous.addnext)(row)
            previous = row
