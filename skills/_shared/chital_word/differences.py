"""Finds the words in which two texts differ, in pieces that a reader of a redline can follow."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import accumulate

from chital_theme import WIDE, display_width

NUMBER = re.compile(r"\d+(?:[.,:]\d+)*[%％‰]?|[〇零一二两三四五六七八九十百千万亿壹贰叁肆伍陆柒捌玖拾佰仟]+")
LETTERS = r"[A-Za-z\u00c0-\u024f\u0370-\u1fff\uac00-\ud7af]+"
# Chinese has no spaces between words, so each of its characters is a token, except in the names of parties.
TOKEN = re.compile(rf"[甲乙丙丁供需买卖双]方|{NUMBER.pattern}|{LETTERS}(?:['’]{LETTERS})*|_+| +|.", re.DOTALL)


@dataclass(frozen=True)
class Difference:
    """The characters from `start` to `end` of the old text become `text`."""

    start: int
    end: int
    text: str

    @property
    def size(self) -> int:
        return max(self.end - self.start, len(self.text))


def is_coincidence(before: Difference, shared: str, after: Difference) -> bool:
    """Whether the text between two differences is too slight to be worth keeping, such as a lone 的."""
    if not shared.strip(" "):
        return True
    if not all(map(WIDE.match, shared)) or (NUMBER.fullmatch(before.text) and NUMBER.fullmatch(after.text)):
        return False
    return shared.isalpha() and display_width(shared) <= 4 and 2 * len(shared) <= min(before.size, after.size)


def is_term(text: str) -> bool:
    """A Chinese text this short is one word, such as 违约金, and reads best if it is replaced whole."""
    return len(text) <= 3 and text.isalpha() and all(map(WIDE.match, text)) and not NUMBER.search(text)


def differences(old: str, new: str) -> list[Difference]:
    if old not in new and new not in old and all(map(is_term, (old, new))):
        return [Difference(0, len(old), new)]
    old_tokens, new_tokens = TOKEN.findall(old), TOKEN.findall(new)
    offsets = [0, *accumulate(map(len, old_tokens))]
    found: list[Difference] = []
    for kind, start, end, new_start, new_end in SequenceMatcher(None, old_tokens, new_tokens, False).get_opcodes():
        if kind == "equal":
            continue
        current = Difference(offsets[start], offsets[end], "".join(new_tokens[new_start:new_end]))
        while found and is_coincidence(found[-1], shared := old[found[-1].end : current.start], current):
            previous = found.pop()
            current = Difference(previous.start, current.end, previous.text + shared + current.text)
        found.append(current)
    return found


def similarity(one: str, other: str) -> float:
    return SequenceMatcher(None, TOKEN.findall(one), TOKEN.findall(other), False).ratio()


def align(old: list[str], new: list[str], threshold: float) -> list[tuple[int | None, int | None]]:
    """Pairs the indexes of equal or similar items, in order. An item without a partner is paired with None."""
    pairs: list[tuple[int | None, int | None]] = []
    for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new, False).get_opcodes():
        while start < end and new_start < new_end:
            score = 1 if kind == "equal" else similarity(old[start], new[new_start])
            spare = (end - start) - (new_end - new_start)
            if (
                spare > 0
                and max(similarity(old[start + n], new[new_start]) for n in range(1, min(spare, 20) + 1)) > score
            ):
                pairs.append((start, None))
                start += 1
            elif (
                spare < 0
                and max(similarity(old[start], new[new_start + n]) for n in range(1, min(-spare, 20) + 1)) > score
            ):
                pairs.append((None, new_start))
                new_start += 1
            else:
                pairs += [(start, new_start)] if score >= threshold else [(start, None), (None, new_start)]
                start, new_start = start + 1, new_start + 1
        pairs += [(index, None) for index in range(start, end)]
        pairs += [(None, index) for index in range(new_start, new_end)]
    return pairs
