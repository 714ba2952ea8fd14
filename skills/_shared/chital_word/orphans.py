"""Removes what only deleted content referred to: notes, comments, pictures, links and halves of ranges."""

from .comments import entries, remove_comment
from .markup import ID, RANGE_MARKERS, remove, select, tag
from .package import Package

# The story that refers, the kind of reference, and the id referred to.
Reference = tuple[str, str, str]
NOTES = {tag("footnoteReference"): "footnotes", tag("endnoteReference"): "endnotes"}
COMMENT = tag("commentReference")


def references(package: Package) -> set[Reference]:
    found: set[Reference] = set()
    for story in package.stories:
        root = package.tree(story)
        found |= {(story, item.tag, item.get(ID)) for item in root.iter(*NOTES, COMMENT, *RANGE_MARKERS)}
        found |= {(story, "link", str(value)) for value in select(root, "//@r:* | //@*[local-name() = 'relid']")}
    return found


def remove_orphans(package: Package, before: set[Reference]) -> None:
    """Leaves alone whatever was already unused. A removed note may have held references itself, hence the loop."""
    while lost := before - (remaining := references(package)):
        for story, kind, key in lost:
            if kind in NOTES:
                remove(*(note for note in entries(package, NOTES[kind]) if note.get(ID) == key))
            elif kind == COMMENT:
                remove_comment(package, key)
            elif kind in RANGE_MARKERS:
                stem = kind.removesuffix("Start").removesuffix("End")
                remove(
                    *(item for item in package.tree(story).iter(f"{stem}Start", f"{stem}End") if item.get(ID) == key)
                )
            elif package.links(story).get(key, ("", ""))[0] in ("image", "hyperlink", "chart"):
                package.unlink(story, key)
        before = remaining
