"""Finds text on the pages. PDFium gives the box of each character, which Chinese needs, having no spaces."""

import math
import re
import unicodedata
from dataclasses import dataclass
from difflib import SequenceMatcher

import pypdfium2
from chital_cli import InputError

from .file import PdfFile
from .geometry import Box, View, turn, union

PLAIN_FORMS = str.maketrans("“”‘’‐–", "\"\"''--")


@dataclass(frozen=True)
class Character:
    value: str
    box: Box
    # The direction of writing, in degrees anticlockwise.
    angle: int


@dataclass(frozen=True)
class Passage:
    page: int
    characters: list[Character]
    context: str


def fold(text: str) -> str:
    """Ignores spaces, hyphens at line ends, ligatures, full-width forms and the kind of quotes."""
    return re.sub(r"[\s\x02\xad\ufffe-]", "", unicodedata.normalize("NFKC", text).translate(PLAIN_FORMS))


def lines_of(characters: list[Character], gap: float) -> list[list[Character]]:
    """Splits at the end of each line, and at spaces wider than `gap` times the height of the text."""
    lines: list[list[Character]] = []
    for character in characters:
        if character.value.isspace() and lines:
            lines[-1].append(Character(" ", lines[-1][-1].box, lines[-1][-1].angle))
        elif not character.value.isspace():
            if not lines or not continues(lines[-1][-1], character, gap):
                lines.append([])
            lines[-1].append(character)
    return lines


def continues(previous: Character, character: Character, gap: float) -> bool:
    before, box = (item.box.transformed(turn(-character.angle)) for item in (previous, character))
    is_near = -2 * box.height < box.left - before.right < gap * box.height
    return previous.angle == character.angle and box.shares_line(before) and is_near


class PageText:
    def __init__(self, file: PdfFile) -> None:
        self.file = file
        self.pages: dict[int, list[Character]] = {}
        try:
            self.document = pypdfium2.PdfDocument(file.data, password=file.password or None)
        except pypdfium2.PdfiumError as error:
            problem = "needs a password" if file.reader.is_encrypted else "is damaged"
            raise InputError(f"{file.path} {problem} ({error}); ask for another copy") from None

    def characters(self, number: int) -> list[Character]:
        visible = View(self.file.page(number)).visible
        if number not in self.pages:
            page = self.document[number - 1]
            text, matrix, found = page.get_textpage(), pypdfium2.raw.FS_MATRIX(), []
            for index in range(text.count_chars()):
                value = chr(pypdfium2.raw.FPDFText_GetUnicode(text, index))
                box = Box(*text.get_charbox(index, loose=True))
                pypdfium2.raw.FPDFText_GetMatrix(text, index, matrix)
                is_across = box.right > visible.left and box.left < visible.right
                if value.isspace() or (is_across and box.top > visible.bottom and box.bottom < visible.top):
                    found.append(Character(value, box, 90 * round(math.atan2(matrix.b, matrix.a) / (math.pi / 2))))
            page.close()
            self.pages[number] = found
        return self.pages[number]

    def phrases(self, number: int) -> list[tuple[str, Box]]:
        """The stretches of text on a page, with their boxes as the page is shown."""
        view = View(self.file.page(number))
        return [
            (printable(line).strip(), union(item.box for item in line).transformed(view.from_page))
            for line in lines_of(self.characters(number), gap=0.9)
        ]

    def find(self, text: str, page: int | None) -> list[Passage]:
        """A passage may run over several lines of one page."""
        wanted, found, page_texts = fold(text), [], {}
        if not wanted:
            raise InputError("the text to find is empty")
        for number in range(1, len(self.file.pages) + 1) if page is None else [page]:
            characters = self.characters(number)
            pieces = [(piece, index) for index, item in enumerate(characters) for piece in fold(item.value)]
            page_texts[number] = "".join(piece for piece, _ in pieces)
            for match in re.finditer(re.escape(wanted), page_texts[number]):
                start, end = pieces[match.start()][1], pieces[match.end() - 1][1] + 1
                if not any(cuts_number(characters, edge) for edge in (start, end)):
                    before, after = characters[max(0, start - 20) : start], characters[end : end + 20]
                    context = (
                        f"page {number}: {printable(before)}«{printable(characters[start:end])}»{printable(after)}"
                    )
                    found.append(Passage(number, characters[start:end], context))
        if not found:
            raise InputError(not_found(text, page_texts))
        return found

    def choose(self, text: str, page: int | None, occurrence: int | None) -> Passage:
        found = self.find(text, page)
        if occurrence is None and len(found) == 1:
            return found[0]
        if occurrence is not None and 1 <= occurrence <= len(found):
            return found[occurrence - 1]
        listing = "".join(f"\n  {number}. {item.context}" for number, item in enumerate(found[:20], 1))
        raise InputError(f"{text!r} occurs {len(found)} time(s). Quote more, or pass page=N or occurrence=N:{listing}")


def cuts_number(characters: list[Character], edge: int) -> bool:
    return 0 < edge < len(characters) and (characters[edge - 1].value + characters[edge].value).isdecimal()


def printable(characters: list[Character]) -> str:
    return re.sub(r"\s+", " ", "".join(item.value if item.value.isprintable() else " " for item in characters))


def not_found(text: str, page_texts: dict[int, str]) -> str:
    if not any(page_texts.values()):
        return f"{text!r} was not found: the pages have no text, as in a scan. Give a place with at=(x, y) instead"
    wanted = fold(text)
    pairs = {wanted[index : index + 2] for index in range(len(wanted))}
    number = max(page_texts, key=lambda key: sum(pair in page_texts[key] for pair in pairs))
    common = SequenceMatcher(None, page_texts[number], wanted, False).find_longest_match()
    start = max(0, common.a - common.b - 10)
    closest = page_texts[number][start : start + len(wanted) + 20]
    return (
        f"{text!r} was not found; it must lie on one page. The closest, without spaces, is on page {number}: {closest}"
    )
