"""Lists tracked changes as a reviewer sees them: neighbouring marks by one author are one change."""

import itertools
from dataclasses import dataclass, field

from .markup import (
    AUTHOR,
    DELETIONS,
    ID,
    INSERTIONS,
    PARAGRAPH,
    REVISIONS,
    RUN,
    Element,
    ancestor,
    descendants,
    select,
    tag,
    tags,
)
from .package import Package
from .resolve import kind_of
from .text import text_of

MOVE_STARTS, MOVE_ENDS = tags("moveFromRangeStart moveToRangeStart"), tags("moveFromRangeEnd moveToRangeEnd")


@dataclass
class Change:
    id: int
    author: str
    date: str
    kind: str
    paragraph: str
    deleted: str = ""
    inserted: str = ""
    marks: list[Element] = field(default_factory=list, repr=False)

    def add(self, mark: Element) -> None:
        self.marks.append(mark)
        kind = kind_of(mark)
        text = "".join(select(mark, ".//w:t/text() | .//w:delText/text()")) if kind == "text" else ""
        if mark.tag in DELETIONS:
            self.deleted += "¶" if kind == "paragraph" else text
        elif mark.tag in INSERTIONS:
            self.inserted += "¶" if kind == "paragraph" else text


def reading_order(element: Element) -> list[Element]:
    """Runs and revisions as they are read. A paragraph's mark is stored first, but comes last."""
    found = []
    children = sorted(element, key=lambda child: element.tag == PARAGRAPH and child.tag == tag("pPr"))
    for child in children:
        if child.tag in (RUN, *REVISIONS, *MOVE_STARTS, *MOVE_ENDS):
            found.append(child)
        if len(child) and child.tag != tag("mc:Fallback") and not str(child.tag).endswith("Change"):
            found += reading_order(child)
    if element.tag == PARAGRAPH and not select(element, "w:pPr/w:rPr/*[@w:author]"):
        found.append(element)
    return found


class ChangeList:
    """Numbers the changes when the file is opened, so that accepting one does not renumber the others."""

    def __init__(self, package: Package) -> None:
        self.package = package
        self.numbers: dict[Element, int] = {}
        self.counter = itertools.count(1)
        self.current()

    def current(self) -> list[Change]:
        roots = [root for root in self.package.roots() if next(descendants(root, *REVISIONS), None) is not None]
        return [change for root in roots for change in self.read(root)]

    def start(self, mark: Element, kind: str) -> Change:
        if mark not in self.numbers:
            self.numbers[mark] = next(self.counter)
        paragraph = ancestor(mark, PARAGRAPH)
        context = "" if paragraph is None else text_of(paragraph)[:40]
        return Change(self.numbers[mark], mark.get(AUTHOR, ""), mark.get(tag("date"), ""), kind, context)

    def read(self, root: Element) -> list[Change]:
        changes: list[Change] = []
        # Both halves of a move are one change. They share a name, and each is a range with an id.
        moves: dict[str, Change] = {}
        open_moves: dict[str, Change] = {}
        last: Change | None = None
        for item in reading_order(root):
            if item.tag in (RUN, PARAGRAPH):
                is_marked = ancestor(item, *INSERTIONS, *DELETIONS) is not None or select(item, "w:rPr/w:rPrChange")
                last = last if item.tag == RUN and (is_marked or not select(item, "w:t")) else None
            elif item.tag in MOVE_STARTS:
                if (name := item.get(tag("name"))) not in moves:
                    moves[name] = self.start(item, "move")
                    changes.append(moves[name])
                open_moves[item.get(ID)] = moves[name]
                moves[name].add(item)
            elif item.tag in MOVE_ENDS:
                if move := open_moves.pop(item.get(ID), None):
                    move.add(item)
            elif open_moves and item.tag in tags("moveFrom moveTo"):
                list(open_moves.values())[-1].add(item)
            else:
                kind = "text" if kind_of(item) == "paragraph" else kind_of(item)
                in_row = last and last.kind == "row" and last.marks[0].getparent().getparent() in item.iterancestors()
                if (
                    not last
                    or item.get(AUTHOR, last.author) != last.author
                    or not (in_row or last.kind == kind != "row")
                ):
                    last = self.start(item, kind)
                    changes.append(last)
                last.add(item)
        return changes
