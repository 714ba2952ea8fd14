"""Splits a Markdown document into slides."""

import re
from dataclasses import dataclass, field, replace

from chital_cli import InputError
from chital_markdown import Block, Document, plain

SOURCE_LINE = re.compile(r"(Sources?|(数据|资料|資料)?[来來]源)[:：]")
LAYOUT_NAME = re.compile(r"\s*\{layout[:：]\s*(.+?)\s*\}$")


@dataclass
class Outline:
    """What is on one slide."""

    heading: Block
    layout: str = ""
    text: list[Block] = field(default_factory=list)
    visuals: list[Block] = field(default_factory=list)
    sources: list[Block] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def columns(self) -> list[list[Block]]:
        """The text under each `###` heading, if it starts with one. Otherwise all of the text, as one column."""
        starts = [position for position, block in enumerate(self.text) if block.kind == "heading"]
        if starts[:1] != [0]:
            return [self.text] if self.text else []
        return [self.text[start:end] for start, end in zip(starts, [*starts[1:], len(self.text)], strict=True)]


def visual_kind(block: Block) -> str:
    """The type of placeholder that is made for the block."""
    return {"image": "pic", "table": "tbl"}.get(block.kind, "chart")


def start_slide(heading: Block) -> Outline:
    if heading.spans and (match := LAYOUT_NAME.search(heading.spans[-1].text)):
        heading.spans[-1] = replace(heading.spans[-1], text=heading.spans[-1].text[: match.start()])
        return Outline(heading, match[1])
    return Outline(heading)


def split(document: Document) -> list[Outline]:
    if document.references:
        raise InputError("slides do not take [^citations]; put a line `Source: ...` on the slide")
    slides: list[Outline] = []
    for block in document.blocks:
        if block.level in (1, 2):
            slides.append(start_slide(block))
        elif block.kind == "rule":
            continue
        elif not slides:
            raise InputError("the outline must start with `# Deck title` or `## Slide title`")
        elif block.format == "notes":
            slides[-1].notes.append(plain(block.spans))
        elif block.kind in ("image", "table") or block.format == "chart":
            slides[-1].visuals.append(block)
        elif block.kind == "paragraph" and SOURCE_LINE.match(plain(block.spans)) and slides[-1].heading.level == 2:
            slides[-1].sources.append(block)
        else:
            slides[-1].text.append(block)
    if not slides:
        raise InputError("the outline has no headings, so no slides")
    return slides
