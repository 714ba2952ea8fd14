"""Sets text in Noto Sans CJK, and embeds the glyphs that were used."""

import hashlib
import re
from typing import Any

from chital_cli import InputError
from chital_font import chinese_font
from chital_theme import WIDE
from fontTools import subset
from fontTools.ttLib import TTFont

from .file import PdfFile
from .objects import numbers, stream, text

# As shares of the font's size. Ideographs fill exactly the space between these two lines.
ASCENT, DESCENT, LEADING = 0.88, 0.12, 1.25
# A line may end after any of these pieces. Punctuation stays with its word, so that no line starts with a full stop.
PIECE = re.compile(rf"[（《“‘「【]*(?:{WIDE.pattern}|(?:(?!{WIDE.pattern})\S)+|\s)[，。、；：！？）》”’」】]* *")


class Font:
    def __init__(self, file: PdfFile) -> None:
        self.file = file
        self.face = TTFont(chinese_font())
        self.glyphs = self.face.getBestCmap()
        self.codes: dict[str, int] = {}
        self.reference: Any = None

    def glyph(self, character: str) -> str:
        if ord(character) not in self.glyphs:
            raise InputError(f"the font has no {character!r} (U+{ord(character):04X}); write the text without it")
        return str(self.glyphs[ord(character)])

    def width(self, line: str) -> float:
        """At size 1."""
        return float(sum(self.face["hmtx"][self.glyph(character)][0] for character in line) / 1000)

    def wrap(self, content: str, size: float, width: float) -> list[str]:
        lines = []
        for paragraph in content.split("\n"):
            line = ""
            for piece in PIECE.findall(paragraph):
                for part in piece if self.width(piece.rstrip()) * size > width else [piece]:
                    if line and self.width((line + part).rstrip()) * size > width:
                        lines.append(line.rstrip())
                        line = ""
                    line += part
            lines.append(line.rstrip())
        return lines

    def show(self, line: str, x: float, baseline: float, size: float) -> str:
        # The font is keyed by character ids, which are in its glyphs' names and are the same in any subset.
        self.codes |= {character: int(self.glyph(character).removeprefix("cid")) for character in line}
        codes = "".join(f"{self.codes[character]:04X}" for character in line)
        return f"BT /Noto {numbers(size)} Tf {numbers(x, baseline)} Td <{codes}> Tj ET\n"

    def resources(self) -> dict[str, Any]:
        if not self.codes:
            return {}
        if self.reference is None:
            self.reference = self.file.add({"Type": "Font", "Subtype": "Type0", "Encoding": "Identity-H"})
        return {"Font": {"Noto": self.reference}}

    def embed(self) -> None:
        if self.reference is None:
            return
        digest = hashlib.sha256("".join(sorted(self.codes)).encode()).digest()
        name = "".join(chr(ord("A") + byte % 26) for byte in digest[:6]) + "+NotoSansCJKjp-Regular"
        descriptor = {
            "Type": "FontDescriptor",
            "FontName": name,
            "Flags": 4,
            "FontBBox": [getattr(self.face["head"], edge) for edge in ("xMin", "yMin", "xMax", "yMax")],
            "ItalicAngle": 0,
            "Ascent": round(ASCENT * 1000),
            "Descent": round(-DESCENT * 1000),
            "CapHeight": 733,
            "StemV": 80,
            "FontFile3": self.file.add(stream(self.subset_program(), Subtype="CIDFontType0C")),
        }
        characters = {code: character for character, code in self.codes.items()}
        descendant = {
            "Type": "Font",
            "Subtype": "CIDFontType0",
            "BaseFont": name,
            "CIDSystemInfo": {"Registry": text("Adobe"), "Ordering": text("Identity"), "Supplement": 0},
            "FontDescriptor": self.file.add(descriptor),
            "W": [item for code in sorted(characters) for item in (code, [round(self.width(characters[code]) * 1000)])],
        }
        self.file.update(
            self.reference.get_object(),
            BaseFont=name,
            DescendantFonts=[self.file.add(descendant)],
            ToUnicode=self.file.add(stream(unicode_map(characters))),
        )

    def subset_program(self) -> bytes:
        face = TTFont(chinese_font(), recalcBBoxes=False)
        for table in set(face.keys()) - {"GlyphOrder", "CFF ", "head", "maxp"}:
            del face[table]
        subsetter = subset.Subsetter(subset.Options(desubroutinize=True, notdef_outline=True))
        subsetter.populate(glyphs=[self.glyph(character) for character in self.codes])
        subsetter.subset(face)
        return bytes(face["CFF "].compile(face))


def unicode_map(characters: dict[int, str]) -> bytes:
    """Lets viewers search and copy the text. A block may have at most 100 entries."""
    entries = [
        f"<{code:04X}> <{character.encode('utf-16-be').hex()}>\n" for code, character in sorted(characters.items())
    ]
    blocks = [entries[start : start + 100] for start in range(0, len(entries), 100)]
    return (
        "/CIDInit /ProcSet findresource begin 12 dict begin begincmap\n"
        "/CIDSystemInfo << /Registry (Adobe) /Ordering (UCS) /Supplement 0 >> def\n"
        "/CMapName /Adobe-Identity-UCS def /CMapType 2 def\n1 begincodespacerange <0000> <FFFF> endcodespacerange\n"
        + "".join(f"{len(block)} beginbfchar\n{''.join(block)}endbfchar\n" for block in blocks)
        + "endcmap CMapName currentdict /CMap defineresource pop end end"
    ).encode()
