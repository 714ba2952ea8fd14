"""What the DOCX and the PDF have in common: the title, the numbered captions and the list of references."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from chital_cli import InputError, warn
from chital_markdown import Block, Span, parse, plain

WORDS = {
    "en": {"image": "Figure", "table": "Table", "contents": "Contents", "references": "References"},
    "zh": {"image": "图", "table": "表", "contents": "目录", "references": "参考资料"},
    "zh-TW": {"image": "圖", "table": "表", "contents": "目錄", "references": "參考資料"},
    "ja": {"image": "図", "table": "表", "contents": "目次", "references": "参考文献"},
    "ko": {"image": "그림", "table": "표", "contents": "목차", "references": "참고 문헌"},
}
PAPERS = {"a4": (595.3, 841.9), "letter": (612.0, 792.0)}
MARGIN = 68.0
TYPED_NUMBER = re.compile(r"^(Figure|Fig\.|[图圖図])\s*\d+(\s*[.:：]\s*|\s+)")


@dataclass
class Report:
    """Lengths are in points."""

    title: str
    subtitle: str
    date: str
    author: str
    language: str
    contents: str  # The heading of the table of contents, if there is one.
    contents_heading: str
    contents_wanted: bool | None  # None leaves it to the template.
    page: tuple[float, float]
    text_width: float
    blocks: list[Block]
    references: list[list[Span]]
    replacements: dict[str, str]

    @property
    def byline(self) -> str:
        return "  ·  ".join(filter(None, (self.author, self.date)))

    def image_width(self, image: Block) -> float:
        """No wider than the text, no taller than half a page, and not blown up past 96 pixels an inch."""
        width, height = image.pixels
        return min(self.text_width, self.page[1] / 2 * width / height, width * 0.75)


def walk(blocks: list[Block]) -> Iterator[Block]:
    for block in blocks:
        yield block
        for item in block.items:
            yield from walk(item)


def read_report(path: Path) -> Report:
    document = parse(path)
    meta, blocks = document.meta, document.blocks
    words = WORDS.get(document.language) or WORDS.get(document.language.partition("-")[0], WORDS["en"])
    paper = meta.get("paper", "a4").lower()
    if paper not in PAPERS:
        raise InputError(f"paper must be a4 or letter, not {paper!r}")

    title = meta.get("title", "")
    if blocks and blocks[0].level == 1 and title in ("", plain(blocks[0].spans)):
        title = plain(blocks.pop(0).spans)
    headings = [block for block in walk(blocks) if block.kind == "heading"]
    top = min((heading.level for heading in headings), default=1)
    for heading in headings:
        heading.level = min(heading.level - top + 1, 4)

    counts: Counter[str] = Counter()
    for block in walk(blocks):
        if len(block.aligns) > 9:
            warn(f"a table of {len(block.aligns)} columns may not fit the page; split it, or turn it round")
        if block.kind in ("image", "table") and block.spans:
            counts[block.kind] += 1
            first = replace(block.spans[0], text=TYPED_NUMBER.sub("", block.spans[0].text))
            block.spans[:1] = [Span(f"{words[block.kind]} {counts[block.kind]}\u2002", bold=True), first]
    # A closing heading is the author's own name for the references.
    if document.references and not (blocks and blocks[-1].kind == "heading"):
        blocks.append(Block("heading", [Span(words["references"])], level=1))

    wants_contents = meta["toc"].lower() in ("true", "yes") if "toc" in meta else None
    return Report(
        title=title,
        subtitle=meta.get("subtitle", ""),
        date=meta.get("date", ""),
        author=meta.get("author", ""),
        language=document.language,
        contents=words["contents"] if headings and wants_contents else "",
        contents_heading=words["contents"],
        contents_wanted=wants_contents,
        page=PAPERS[paper],
        text_width=PAPERS[paper][0] - 2 * MARGIN,
        blocks=blocks,
        references=document.references,
        replacements=document.replacements,
    )
