"""Finds a passage by its text, also when that was copied from the Markdown that `read_file` shows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

from chital_cli import InputError, warn

from .differences import NUMBER, differences
from .markup import CELL, ROW, Element, ancestor, first, select, tag
from .package import Package
from .text import live_paragraphs, text_of

LIST_NUMBER = re.compile(
    r"\s*(?:第\s*[\d〇零一二三四五六七八九十百]+\s*(?:[条條章节節款项編编]|部分)|(?:Article|Section|Chapter) [\dIVXL.]+"
    r"|[(（]?(?:\d+|[一二三四五六七八九十]+|[A-Za-z]|[ivxIVX]+)(?:[)）、．]|\.(?!\d))|\d+(?:\.\d+)*(?:\.|(?=\s))|[-•①-⑳])\s*"
)
MARKUP = re.compile(r"<del\b[^>]*>.*?</del>|</?(?:ins|u|sup|sub)\b[^>]*>|\[\^[\w-]+\]|(?<!\\)\*+|~~|^#+ ", re.DOTALL)
DOTTED_DATE = re.compile(r"(?<![\d.])(?:19|20)\d\d\.\d\d?\.\d\d?(?!\.?\d)")
PLAIN_FORMS = str.maketrans("“”‘’\u2011，：；（）", "\"\"''-,:;()")


@dataclass(frozen=True)
class Match:
    paragraph: Element
    text: str
    start: int
    end: int
    # The search text as it was matched, and what had to be dropped from it first.
    query: str
    dropped_markup: bool = False
    dropped_number: str = ""

    def adapt(self, new: str) -> str:
        """Treats a replacement as the search text was treated, and keeps the document's own quotes and spaces."""
        if self.dropped_markup:
            new = without_markup(new)
        if self.dropped_number and (number := LIST_NUMBER.match(new)):
            if number[0].strip() != self.dropped_number:
                raise InputError(f"Word computes the number {self.dropped_number}, so it cannot be replaced as text")
            new = new[number.end() :]
        actual = self.text[self.start : self.end]
        if actual == self.query:
            return new
        # Offsets in the query are carried over to the document by counting the characters that are not spaces.
        solid = [index for index, value in enumerate(actual) if not value.isspace()]

        def position(offset: int) -> int:
            count = len("".join(self.query[:offset].split()))
            if offset and self.query[offset - 1].isspace():
                return solid[count] if count < len(solid) else len(actual)
            return solid[count - 1] + 1 if count else 0

        curly = '"' in self.query and '"' not in actual
        for change in reversed(differences(self.query, new)):
            actual = actual[: position(change.start)] + change.text + actual[position(change.end) :]
        return curl(actual) if curly else actual


def curl(text: str) -> str:
    """Makes straight quotes curly. One closes a quotation if the quote before it opened one."""
    result, is_open = "", False
    for value in text:
        if value == '"':
            value = "”" if is_open else "“"
        is_open = value == "“" or (is_open and value != "”")
        result += value
    return result


def without_markup(text: str) -> str:
    text = re.sub(r"\[([^\]]*)\]\([^)\s]*\)", r"\1", MARKUP.sub("", text)).replace("<br>", "\n")
    return re.sub(r"\\([^\w\s]|_)", r"\1", text)


def is_numbered(package: Package, paragraph: Element) -> bool:
    """Whether Word puts a number or bullet before the paragraph, by its own properties or by its style's."""
    parts = package.related(package.main, "styles")
    styles = {style.get(tag("styleId")): style for part in parts for style in package.tree(part)}
    holder: Element | None = paragraph
    while holder is not None:
        if (number := first(holder, "w:pPr/w:numPr/w:numId")) is not None:
            return bool(number.get(tag("val")) != "0")
        parent = select(holder, "w:pPr/w:pStyle/@w:val | w:basedOn/@w:val")
        holder = styles.pop(parent[0], None) if parent else None
    return False


def spans_of(text: str, query: str, exact: bool) -> list[tuple[int, int]]:
    """An inexact search ignores spaces, and the forms of quotes and punctuation."""
    if exact:
        return [match.span() for match in re.finditer(re.escape(query), text)]
    pattern = r"\s*".join(map(re.escape, "".join(query.translate(PLAIN_FORMS).split())))
    return [match.span() for match in re.finditer(pattern or "(?!)", text.translate(PLAIN_FORMS))]


def occurrences(text: str, query: str, exact: bool) -> Iterator[tuple[int, int]]:
    """Never a piece of a longer number, so that replacing 30 leaves 2030 alone. A date is three numbers."""
    for span in spans_of(text, query, exact):
        found = NUMBER.finditer(DOTTED_DATE.sub(lambda date: date[0].replace(".", " "), text))
        numbers = [(number.start(), number.start() + len(number[0].rstrip("%％‰"))) for number in found]
        if not any(start < edge < end for start, end in numbers for edge in span):
            yield span


def searched_texts(package: Package, within: str | None) -> dict[Element, str]:
    texts = {paragraph: text_of(paragraph) for root in package.roots() for paragraph in live_paragraphs(root)}
    if not within:
        return texts
    places = {match.paragraph for match in find_all(package, within)}
    rows = {ancestor(paragraph, ROW) for paragraph in places} - {None}
    return {key: text for key, text in texts.items() if key in places or ancestor(key, ROW) in rows}


def warn_of_near_matches(package: Package, matches: list[Match], within: str | None) -> None:
    """Only a reader can tell whether 张三一次付清 holds a name or a number, so the caller is told what was left."""
    query, taken = matches[0].query, {(match.paragraph, match.start, match.end) for match in matches}
    left = [
        describe(package, Match(paragraph, text, start, end, query))
        for paragraph, text in searched_texts(package, within).items()
        for start, end in spans_of(text, query, exact=False)
        if not any(other is paragraph and low < end and start < high for other, low, high in taken)
    ]
    if left and not matches[0].dropped_number:
        warn(
            f"{query!r} was left in {len(left)} place(s), where it is written otherwise or may be part of a longer "
            f"number; quote more of any that should change: {'; '.join(left[:10])}"
        )


def find_all(package: Package, query: str, within: str | None = None) -> list[Match]:
    """Tries the text as given, then without Markdown, then without a list number, and stops at the first success."""
    if not query:
        raise InputError("the text to find is empty; to fill an empty cell use set_cell, or else insert_paragraphs")
    texts = searched_texts(package, within)
    plain = without_markup(query)
    attempts = [(query, ""), (plain, "")]
    if number := LIST_NUMBER.match(plain):
        attempts.append((plain[number.end() :], number[0].strip()))
    for wanted, dropped in attempts:
        for exact in (True, False) if wanted else ():
            matches = [
                Match(paragraph, text, start, end, wanted, wanted != query and plain != query, dropped)
                for paragraph, text in texts.items()
                for start, end in occurrences(text, wanted, exact)
                if not dropped or (not text[:start].strip() and is_numbered(package, paragraph))
            ]
            if matches:
                return matches
    raise InputError(not_found(package, plain, texts))


def not_found(package: Package, query: str, texts: dict[Element, str]) -> str:
    message = f"{query!r} was not found (deleted text, list numbers and pieces of a longer number do not count)."
    if "\n" in query.strip():
        message += " A passage must lie within one paragraph; make one call for each."
    pairs = {query[index : index + 2] for index in range(len(query))}
    scores = {paragraph: sum(pair in text for pair in pairs) for paragraph, text in texts.items()}
    lines = []
    for paragraph in sorted((key for key in scores if scores[key]), key=lambda key: -scores[key])[:3]:
        text = texts[paragraph]
        common = SequenceMatcher(None, text, query, False).find_longest_match()
        start = max(0, common.a - common.b - 15)
        lines.append(f"\n  {place_of(package, paragraph)}: {text[start : start + len(query) + 30]}")
    return message + (" The closest passages:" + "".join(lines) if lines else "")


def place_of(package: Package, paragraph: Element) -> str:
    if ancestor(paragraph, tag("txbxContent")) is not None:
        return "text box"
    story = package.stories[package.story_of(paragraph)]
    return "table" if story == "body" and ancestor(paragraph, CELL) is not None else story


def describe(package: Package, match: Match) -> str:
    before, after = match.text[max(0, match.start - 25) : match.start], match.text[match.end : match.end + 25]
    return f"{place_of(package, match.paragraph)}: {before}«{match.text[match.start : match.end]}»{after}"


def find_one(package: Package, query: str, occurrence: int | None = None, within: str | None = None) -> Match:
    matches = find_all(package, query, within)
    if occurrence is None and len(matches) == 1:
        return matches[0]
    if occurrence is not None and 1 <= occurrence <= len(matches):
        return matches[occurrence - 1]
    listing = "".join(f"\n  {number}. {describe(package, match)}" for number, match in enumerate(matches[:20], 1))
    raise InputError(
        f"{query!r} occurs {len(matches)} time(s). Quote more of it, or pass occurrence=N (from 1), "
        f"within='other text of its paragraph or row' or, to replace each, all=True:{listing}"
    )
