"""Changes text that Office has split into runs, so that each word keeps the formatting that it had.

The functions take the text elements of one paragraph: `a:t` in a deck, or `w:t` in a Word document.
"""

import re
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

from chital_cli import InputError

TOKEN = re.compile(r"\d+(?:[.,]\d+)*|[A-Za-z]+|.", re.DOTALL)
# Words that tie a text to one reporting period.
PERIOD = re.compile(
    r"(?<!\d)20\d\d(?!\d)|(?<![A-Za-z])(?:Q[1-4]|H[12]|FY ?\d+)(?!\d)|第?[一二三四1-4] ?季度?|[上下]半年"
    r"|(?:\d+ ?|[一二三四五六七八九十]+)月|(?i:first|second|third|fourth)[- ](?i:quarter|half)"
    r"|\b(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?"
    r"|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\b"
)


def joined(nodes: Sequence[Any]) -> str:
    return "".join(node.text or "" for node in nodes)


def splice(nodes: Sequence[Any], start: int, end: int, new: str) -> None:
    """Puts `new` in the run where the old text starts. A pure insertion joins the run before it."""
    offset, placed = 0, False
    for node in nodes:
        text = node.text or ""
        low, high = max(start - offset, 0), max(end - offset, 0)
        offset += len(text)
        if start < offset or (start == end == offset):
            node.text = text[:low] + ("" if placed else new) + text[high:]
            placed = True
            if "wordprocessingml" in node.tag:
                node.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
            if end <= offset:
                return


def similarity(old: str, new: str) -> float:
    """From 0 to 1. All figures count as the same word."""
    first, second = (TOKEN.findall(re.sub(r"\d+(?:[.,]\d+)*", "0", text)) for text in (old, new))
    return SequenceMatcher(None, first, second, autojunk=False).ratio()


def rewrite(nodes: Sequence[Any], start: int, end: int, new: str) -> None:
    """Changes only the words that differ, so that a red figure in a black sentence stays red."""
    old = joined(nodes)[start:end]
    if similarity(old, new) < 0.5:
        splice(nodes, start, end, new)
        return
    before, after = TOKEN.findall(old), TOKEN.findall(new)
    for kind, low, high, first, last in reversed(SequenceMatcher(None, before, after, autojunk=False).get_opcodes()):
        if kind != "equal":
            left, right = (start + len("".join(before[:count])) for count in (low, high))
            splice(nodes, left, right, "".join(after[first:last]))


def search_pattern(changes: Mapping[str, str]) -> re.Pattern[str]:
    """Matches any of the old texts, the longest first, but never a part of a number: `12%` is not in `112%`."""
    if not changes or not all(old and isinstance(old, str) and isinstance(new, str) for old, new in changes.items()):
        raise InputError("a replacement needs an old text that is not empty, and a new text, both as strings")
    if any(re.search(r"[\x00-\x1f]", old + new) for old, new in changes.items()):
        raise InputError("a replacement works within one line, so it cannot hold line breaks or control characters")
    choices = []
    for old in sorted(changes, key=len, reverse=True):
        before = r"(?<!\d)(?<!\d[.,])" if old[0].isdigit() else ""
        after = r"(?![.,]?\d)" if old[-1].isdigit() else ""
        # A year may start a date such as 2024.06, and a quarter may be followed by anything but a digit.
        choices.append(before + re.escape(old) + (r"(?!\d)" if after and PERIOD.fullmatch(old) else after))
    return re.compile("|".join(choices))


def replace_all(nodes: Sequence[Any], changes: Mapping[str, str]) -> list[str]:
    """Makes all changes at once, so that one never applies to another's result. Returns the old texts found."""
    matches = list(search_pattern(changes).finditer(joined(nodes)))
    for match in reversed(matches):
        rewrite(nodes, match.start(), match.end(), changes[match[0]])
    return [match[0] for match in matches]
