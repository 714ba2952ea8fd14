"""The interface for editing a Word file."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from chital_cli import InputError, prepare_output, warn

from . import comments, graphics, paragraphs
from .changes import Change, ChangeList
from .comments import Comment
from .markup import RUN, TABLE, Element, ancestor, descendants, select, valid_text
from .orphans import references, remove_orphans
from .package import Package
from .passages import cut, replace_passage
from .recorder import Recorder
from .resolve import resolve
from .search import Match, describe, find_all, find_one, warn_of_near_matches
from .tables import Table, delete_row, rows_of
from .text import characters, live_runs


def check_protection(package: Package, track: bool) -> None:
    enforced = "w:documentProtection[@w:enforcement = '1' or @w:enforcement = 'true' or @w:enforcement = 'on']/@w:edit"
    for settings in package.related(package.main, "settings"):
        for allowed in select(package.tree(settings), enforced):
            if allowed != "none" and not (track and allowed == "trackedChanges"):
                remedy = "track=True" if allowed == "trackedChanges" else "ignore_protection=True if the user agrees"
                raise InputError(f"{package.path} is locked: its author restricted editing ({allowed}); pass {remedy}")


class Document:
    """An open DOCX or DOCM file. Nothing is written until `save`, and a call that is refused changes nothing."""

    def __init__(
        self,
        path: str | Path,
        *,
        track: bool = True,
        author: str = "Chital",
        date: datetime | None = None,
        ignore_protection: bool = False,
    ) -> None:
        self.package = Package(Path(path))
        if not ignore_protection:
            check_protection(self.package, track)
        # Word reads the date of a change as local time, in spite of its Z.
        self.recorder = Recorder(self.package, track, valid_text(author), date or datetime.now().astimezone())
        self.change_list = ChangeList(self.package)
        self.comment_list = comments.CommentList(self.package)
        self.references = references(self.package)

    def find(self, text: str, *, within: str | None = None) -> list[str]:
        """Each occurrence with its surroundings, in the order that `occurrence` counts."""
        return [describe(self.package, match) for match in find_all(self.package, text, within)]

    def replace(
        self,
        old: str,
        new: str,
        *,
        comment: str | None = None,
        occurrence: int | None = None,
        within: str | None = None,
        all: bool = False,
    ) -> int:
        """Returns the number of replacements. With `all`, the comment goes on the first."""
        matches = find_all(self.package, old, within) if all else [find_one(self.package, old, occurrence, within)]
        replacements = [match.adapt(valid_text(new)) for match in matches]
        note = self.check_comment(matches[0].paragraph, comment)
        if all:
            warn_of_near_matches(self.package, matches, within)
        with self.recorder.edit():
            for match, text in reversed(list(zip(matches, replacements))):
                self.replace_match(match, text, note if match is matches[0] else "")
        return len(matches)

    def insert_paragraphs(
        self,
        text: str | Sequence[str],
        *,
        after: str | None = None,
        before: str | None = None,
        like: str | None = None,
        comment: str | None = None,
        occurrence: int | None = None,
        within: str | None = None,
    ) -> None:
        if (after is None) == (before is None):
            raise InputError("pass either after= or before=, with some text of the neighbouring paragraph")
        beside = find_one(self.package, after or before or "", occurrence, within).paragraph
        model = beside if like is None else find_one(self.package, like).paragraph
        if like is None and after is not None:
            model = paragraphs.continuation_of(model)
        lines = valid_text(text if isinstance(text, str) else "\n".join(text)).split("\n")
        note = self.check_comment(beside, comment)
        added: list[Element] = []
        with self.recorder.edit():
            for line in lines:
                line = paragraphs.without_list_number(self.package, model, line)
                neighbour, is_after = (added[-1], True) if added else (beside, after is not None)
                added.append(paragraphs.insert_paragraph(self.recorder, neighbour, is_after, model, line))
            self.comment_on_runs([run for paragraph in added for run in live_runs(paragraph)], note)

    def delete_paragraphs(
        self,
        text: str,
        *,
        through: str | None = None,
        comment: str | None = None,
        occurrence: int | None = None,
        within: str | None = None,
    ) -> None:
        start = find_one(self.package, text, occurrence, within).paragraph
        end = start if through is None else find_one(self.package, through).paragraph
        blocks, note = paragraphs.blocks_between(start, end), self.check_comment(start, comment)
        with self.recorder.edit():
            self.comment_on_runs(live_runs(start) + live_runs(end), note)
            for block in blocks:
                if block.tag == TABLE:
                    for row in rows_of(block):
                        delete_row(self.recorder, row)
                else:
                    paragraphs.delete_paragraph(self.recorder, block)

    def tables(self) -> list[Table]:
        found = (table for root in self.package.roots() for table in descendants(root, TABLE))
        return [Table(self.recorder, table) for table in found if rows_of(table)]

    def table(self, choice: int | str) -> Table:
        """A table by its number, or by some text in it."""
        tables = self.tables()
        if isinstance(choice, str):
            holders = {ancestor(match.paragraph, TABLE) for match in find_all(self.package, choice)}
            found = [table for table in tables if table.element in holders]
        else:
            found = tables[choice - 1 : choice] if choice > 0 else []
        if len(found) != 1:
            listing = "".join(f"\n  {n}. {' | '.join(table.data[0])[:80]}" for n, table in enumerate(tables, 1))
            raise InputError(
                f"{choice!r} names {len(found)} tables; give a number from 1:{listing or ' there are none'}"
            )
        return found[0]

    def replace_picture(self, number: int, path: str | Path, *, description: str | None = None) -> None:
        with self.recorder.edit():
            graphics.replace_picture(self.recorder, number, Path(path), description and valid_text(description))

    def set_chart_data(
        self, number: int, categories: Sequence[Any], series: Mapping[str, Sequence[float | None]]
    ) -> None:
        graphics.set_chart_data(self.package, number, categories, series)
        if self.recorder.track:
            warn(f"Word cannot track a chart's data, so tell the user that chart {number} was changed")

    def comments(self) -> list[Comment]:
        return self.comment_list.current()

    def comment(self, passage: str, text: str, *, occurrence: int | None = None, within: str | None = None) -> None:
        match = find_one(self.package, passage, occurrence, within)
        if not (note := self.check_comment(match.paragraph, text)):
            raise InputError("the comment is empty")
        found = cut(self.recorder, match.paragraph, match.start, match.end)
        self.comment_on_runs([found[match.start].run, found[match.end - 1].run], note)

    def reply(self, comment: int | str, text: str) -> None:
        comments.add_reply(self.recorder, self.comment_list.thread(comment), valid_text(text))

    def resolve(self, comment: int | str) -> None:
        comments.mark_resolved(self.package, self.comment_list.thread(comment))

    def changes(self) -> list[Change]:
        return self.change_list.current()

    def accept(self, *ids: int, author: str | None = None) -> int:
        """Accepts the given changes, those of one author, or else all. Returns how many they were."""
        return self.decide(ids, author, accept=True)

    def reject(self, *ids: int, author: str | None = None) -> int:
        return self.decide(ids, author, accept=False)

    def save(self, path: str | Path) -> None:
        suffix = self.package.path.suffix.lower()
        prepare_output(Path(path), suffix if suffix in (".docm", ".dotx", ".dotm") else ".docx")
        if any(name.startswith("_xmlsignatures/") for name in self.package.parts):
            warn("the document has a digital signature, which is not valid for the edited copy")
        self.tidy()
        self.package.save(Path(path))

    def tidy(self) -> None:
        self.package.update_fallbacks()
        remove_orphans(self.package, self.references)
        self.references = references(self.package)

    def decide(self, ids: Sequence[int], author: str | None, accept: bool) -> int:
        changes = self.changes()
        chosen = [item for item in changes if (not ids or item.id in ids) and author in (None, item.author)]
        if set(ids) - {item.id for item in chosen} or (author and not chosen):
            listing = "".join(f"\n  {item}" for item in changes[:30]) or " none"
            raise InputError(f"there is no such change. The document has:{listing}")
        self.tidy()
        resolve([mark for change in chosen for mark in change.marks], accept)
        self.tidy()
        return len(chosen)

    def check_comment(self, paragraph: Element, text: str | None) -> str:
        if text and not comments.can_hold_comment(self.package, paragraph):
            raise InputError("Word allows no comment in a header or footer; put it on a passage of the body")
        return valid_text(text)

    def comment_on_runs(self, runs: list[Element], text: str) -> None:
        if text and runs:
            comments.add_comment(self.recorder, runs[0], runs[-1], text)

    def replace_match(self, match: Match, text: str, note: str) -> None:
        """The comment covers both the old and the new text."""
        paragraph, start, end = match.paragraph, match.start, match.end
        old = cut(self.recorder, paragraph, start, end)[start:end] if note else []
        replace_passage(self.recorder, paragraph, start, end, text)
        if note:
            runs = {character.run for character in old + characters(paragraph)[start : start + len(text)]}
            self.comment_on_runs([run for run in paragraph.iter(RUN) if run in runs], note)
