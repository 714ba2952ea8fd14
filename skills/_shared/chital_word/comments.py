"""Adds comments, replies to them and marks them as resolved."""

from dataclasses import dataclass

from chital_cli import InputError
from lxml import etree

from .markup import AUTHOR, ID, NAMESPACES, PARAGRAPH, RUN, Element, descendants, make, remove, select, tag
from .package import Package
from .recorder import Recorder, new_run
from .text import text_of

PARAGRAPH_ID, ENTRY_ID, PARENT_ID, DONE = map(tag, ("w14:paraId", "w15:paraId", "w15:paraIdParent", "w15:done"))
# The prefix, root element and relationship of each part.
PARTS = {
    "comments": ("w", "comments", f"{NAMESPACES['r']}/comments"),
    "commentsExtended": (
        "w15",
        "commentsEx",
        "http://schemas.microsoft.com/office/2011/relationships/commentsExtended",
    ),
}

etree.register_namespace("w14", NAMESPACES["w14"])


@dataclass(frozen=True)
class Comment:
    id: int
    author: str
    text: str
    passage: str
    reply_to: int | None
    resolved: bool


def entries(package: Package, kind: str) -> list[Element]:
    return [entry for name in package.related(package.main, kind) for entry in package.tree(name).iterchildren("{*}*")]


def part(package: Package, kind: str) -> Element:
    if not package.related(package.main, kind):
        prefix, name, relationship = PARTS[kind]
        root = etree.Element(tag(f"{prefix}:{name}"), nsmap={key: NAMESPACES[key] for key in ("w", "w14", "w15", "mc")})
        root.set(tag("mc:Ignorable"), "w14 w15")
        content_type = f"application/vnd.openxmlformats-officedocument.wordprocessingml.{kind}+xml"
        package.add_part(package.main, f"word/{kind}.xml", etree.tostring(root), content_type, relationship)
    return package.tree(package.related(package.main, kind)[0])


def key_of(comment: Element) -> str | None:
    """Replies and the resolved state refer to a comment by the id of its last paragraph."""
    return next((str(key) for key in select(comment, "w:p[last()]/@w14:paraId")), None)


def commented_passages(package: Package) -> dict[str, str]:
    passages: dict[str, str] = {}
    open_ids: set[str] = set()
    for root in package.roots():
        for item in descendants(root, tag("commentRangeStart"), tag("commentRangeEnd"), tag("t")):
            if item.tag == tag("t"):
                passages |= {key: passages.get(key, "") + (item.text or "") for key in open_ids}
            else:
                (open_ids.add if item.tag == tag("commentRangeStart") else open_ids.discard)(item.get(ID))
    return passages


class CommentList:
    """Numbers the comments as `read_file` does, in the order of the text. New comments renumber none of them."""

    def __init__(self, package: Package) -> None:
        self.package = package
        self.numbers: dict[str, int] = {}
        self.number_new_comments()

    def number_new_comments(self) -> None:
        references = [item for root in self.package.roots() for item in descendants(root, tag("commentReference"))]
        for item in references + entries(self.package, "comments"):
            self.numbers.setdefault(item.get(ID), len(self.numbers) + 1)

    def current(self) -> list[Comment]:
        self.number_new_comments()
        comments = {self.numbers[entry.get(ID)]: entry for entry in entries(self.package, "comments")}
        states = {entry.get(ENTRY_ID): entry.attrib for entry in entries(self.package, "commentsExtended")}
        numbers = {key: number for number, comment in comments.items() if (key := key_of(comment))}
        passages, found = commented_passages(self.package), []
        for number, comment in sorted(comments.items()):
            state, passage = states.get(key_of(comment), {}), passages.get(comment.get(ID), "")
            text = "\n".join(map(text_of, comment.iter(PARAGRAPH)))
            parent, done = numbers.get(state.get(PARENT_ID, "")), state.get(DONE) in ("1", "true")
            found.append(Comment(number, comment.get(AUTHOR, ""), text, passage, parent, done))
        return found

    def thread(self, choice: int | str) -> list[int]:
        """The ids in the file of a comment's thread, first comment first. The choice is a number or some of its words."""
        comments = self.current()
        found = [item for item in comments if (choice in item.text if isinstance(choice, str) else choice == item.id)]
        heads = {item.reply_to or item.id for item in found}
        if len(heads) != 1:
            listing = "".join(f"\n  {item.id} ({item.author}): {item.text[:60]}" for item in (found or comments)[:30])
            raise InputError(f"{choice!r} matches {len(heads)} comments; give a number, or words of one:{listing}")
        ids = {number: int(key) for key, number in self.numbers.items()}
        return [ids[number] for number in [*heads, *(item.id for item in comments if item.reply_to in heads)]]


def state_of(package: Package, number: int) -> Element:
    """The comment's entry among the states, which files from older programs lack."""
    comment = next(entry for entry in entries(package, "comments") if int(entry.get(ID)) == number)
    if not key_of(comment):
        roots = [*package.roots(), comment.getparent()]
        taken = {key.upper() for root in roots for key in select(root, "//@w14:paraId")}
        key = next(key for value in range(0x10000000 + number, 0x7FFFFFFF) if (key := f"{value:08X}") not in taken)
        if not select(comment, "w:p"):
            comment.append(make("p"))
        select(comment, "w:p")[-1].set(PARAGRAPH_ID, key)
    states = part(package, "commentsExtended")
    entry = next((entry for entry in states if entry.get(ENTRY_ID) == key_of(comment)), None)
    if entry is None:
        entry = etree.SubElement(states, tag("w15:commentEx"), {ENTRY_ID: key_of(comment), DONE: "0"})
    return entry


def style(package: Package, holder: str, name: str, style_name: str) -> Element | None:
    style_id = package.style_id(style_name)
    return make(holder, make(name, val=style_id)) if style_id else None


def create(recorder: Recorder, text: str) -> tuple[Element, Element, Element]:
    """Stores a comment, and returns the start, end and reference that anchor it."""
    package = recorder.package
    number = package.new_id()
    comment = make("comment", id=number, author=recorder.author, date=recorder.date, initials=recorder.author[:1])
    for line in text.split("\n"):
        comment.append(make("p", style(package, "pPr", "pStyle", "annotation text"), new_run(line)))
    label, reference = (make("r", style(package, "rPr", "rStyle", "annotation reference")) for _ in range(2))
    label.append(make("annotationRef"))
    reference.append(make("commentReference", id=number))
    comment[0][-1].addprevious(label)
    part(package, "comments").append(comment)
    return make("commentRangeStart", id=number), make("commentRangeEnd", id=number), reference


def can_hold_comment(package: Package, paragraph: Element) -> bool:
    return package.stories[package.story_of(paragraph)] not in ("header", "footer")


def add_comment(recorder: Recorder, start: Element, end: Element, text: str) -> None:
    """Comments on the runs from `start` to `end`. A comment on a text box goes on the run that holds the box."""
    start, end = ([run, *run.iterancestors(RUN)][-1] for run in (start, end))
    # A content control for plain text cannot hold a comment.
    start, end = ((select(run, "ancestor::w:sdt[w:sdtPr/w:text][ancestor::w:p]") or [run])[0] for run in (start, end))
    opening, closing, reference = create(recorder, text)
    recorder.place(opening, start, after=False)
    recorder.place(closing, end, after=True)
    closing.addnext(reference)


def add_reply(recorder: Recorder, thread: list[int], text: str) -> None:
    package = recorder.package
    condition = " or ".join(f"@w:id = {number}" for number in thread)
    starts, references = (
        [
            item
            for root in package.roots()
            for item in select(root, f"//w:{name}[{condition}][not(ancestor::mc:Fallback)]")
        ]
        for name in ("commentRangeStart", "commentReference")
    )
    if not references:
        raise InputError("that comment is attached to no text, so a reply would not show; add a new comment")
    opening, closing, reference = create(recorder, text)
    recorder.place(reference, references[-1].getparent(), after=True)
    if starts:
        starts[-1].addnext(opening)
        reference.addprevious(closing)
    parent = state_of(package, thread[0]).get(ENTRY_ID)
    state_of(package, int(opening.get(ID))).set(PARENT_ID, parent)


def mark_resolved(package: Package, thread: list[int]) -> None:
    for number in thread:
        state_of(package, number).set(DONE, "1")


def remove_comment(package: Package, number: str) -> None:
    for comment in [entry for entry in entries(package, "comments") if entry.get(ID) == number]:
        for kind in ("commentsExtended", "commentsIds"):
            remove(*(entry for entry in entries(package, kind) if key_of(comment) in entry.values()))
        remove(comment)
    for root in package.roots():
        markers = root.iter(tag("commentRangeStart"), tag("commentRangeEnd"))
        remove(*(marker for marker in markers if marker.get(ID) == number))
