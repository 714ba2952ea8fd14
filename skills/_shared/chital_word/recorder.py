"""Records insertions and deletions as tracked changes.

Every edit is made as a tracked change. An untracked edit is one that is accepted at once, so the two cannot disagree.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from datetime import datetime

from .markup import AUTHOR, DELETIONS, ID, INSERTIONS, REVISIONS, Element, ancestor, make, remove, select, tag
from .package import Package
from .resolve import resolve
from .text import RUN_PROPERTIES, TEXT

DELETED_FORMS = {TEXT: tag("delText"), tag("instrText"): tag("delInstrText")}


def set_text(node: Element, text: str) -> None:
    node.text = text
    node.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")


def clean_copy(properties: Element | None) -> Element | None:
    """A copy of formatting for new content, without the section break and tracked changes of the original."""
    if properties is None:
        return None
    duplicate = deepcopy(properties)
    remove(*duplicate.iter(*REVISIONS, tag("sectPr")))
    return duplicate


def new_run(text: str, properties: Element | None = None) -> Element:
    run = make("r", clean_copy(properties))
    for piece in filter(None, re.split(r"([\t\n])", text)):
        run.append(make({"\t": "tab", "\n": "br"}.get(piece, "t")))
        if run[-1].tag == TEXT:
            set_text(run[-1], piece)
    return run


class Recorder:
    def __init__(self, package: Package, track: bool, author: str, date: datetime) -> None:
        self.package, self.track, self.author = package, track, author
        self.date = date.strftime("%Y-%m-%dT%H:%M:%SZ")
        self.to_accept: list[Element] = []

    @contextmanager
    def edit(self) -> Iterator[None]:
        try:
            yield
        finally:
            resolve(self.to_accept, accept=True)
            self.to_accept.clear()

    def mark(self, name: str, *children: Element | None, undoes: Element | None = None) -> Element:
        """A new revision. As in Word, deleting one's own insertion leaves no trace."""
        mark = make(name, *children, id=self.package.new_id(), author=self.author, date=self.date)
        if not self.track or (undoes is not None and undoes.get(AUTHOR) == self.author):
            self.to_accept.append(mark)
        return mark

    def split_before(self, node: Element) -> None:
        """Makes the node the first in its parent, by moving what precedes it to a copy of the parent."""
        parent = node.getparent()
        earlier = [item for item in node.itersiblings(preceding=True) if item.tag != RUN_PROPERTIES]
        if not earlier:
            return
        head = parent.makeelement(parent.tag, parent.attrib)
        if head.get(ID) is not None:
            parent.set(ID, self.package.new_id())
        if (properties := parent.find(RUN_PROPERTIES)) is not None:
            head.append(self.package.copy(properties))
        parent.addprevious(head)
        head.extend(reversed(earlier))

    def isolate(self, node: Element) -> Element:
        """Leaves the node alone in its parent, and returns that parent."""
        self.split_before(node)
        if node.getnext() is not None:
            self.split_before(node.getnext())
        return node.getparent()

    def place(self, element: Element, beside: Element, after: bool) -> None:
        """Puts an element next to a run, but outside any tracked change, which is split in two if need be."""
        while beside.getparent().tag in INSERTIONS + DELETIONS:
            boundary = beside.getnext() if after else beside
            if boundary is not None:
                self.split_before(boundary)
            beside = beside.getparent()
        (beside.addnext if after else beside.addprevious)(element)

    def delete_run(self, run: Element) -> None:
        previous, insertion = run.getprevious(), ancestor(run, tag("ins"))
        if previous is not None and previous.tag == tag("del") and self.is_current(previous):
            deletion = previous
        else:
            deletion = self.mark("del", undoes=insertion)
            run.addprevious(deletion)
        deletion.append(run)
        for node in run:
            node.tag = DELETED_FORMS.get(node.tag, node.tag)

    def is_current(self, mark: Element) -> bool:
        if not self.track:
            return mark in self.to_accept
        return bool(mark.get(AUTHOR) == self.author and mark.get(tag("date")) == self.date)

    def flag(self, properties: Element, name: str) -> None:
        """Records, in the properties of a paragraph's mark or of a row, that it is inserted or deleted."""
        insertion = properties.find(tag("ins"))
        mark = self.mark(name, undoes=insertion)
        if insertion is not None:
            insertion.addnext(mark)
        elif properties.tag == RUN_PROPERTIES:
            properties.insert(0, mark)
        else:
            properties.insert(len(properties) - len(select(properties, "w:trPrChange")), mark)
