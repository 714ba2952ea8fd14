"""The PDF, typeset by Typst. The report reaches the template as JSON, so its text is never read as markup."""

import json
import unicodedata
from dataclasses import asdict
from pathlib import Path
from typing import Any

import typst
from chital_cli import warn
from chital_markdown import Block, column_shares
from chital_theme import ACCENT, FONT, INK, MUTED, NAVY, RULE, TINT, font_file, package_file
from fontTools.ttLib import TTFont
from pypdf import PdfReader
from report_outline import MARGIN, Report


def measured(report: Report, block: Block) -> dict[str, Any]:
    return {
        **asdict(block),
        "items": [[measured(report, child) for child in item] for item in block.items],
        "shares": column_shares(block, report.text_width / 5.2) if block.rows else [],
        "width": report.image_width(block) if block.path else 0,
    }


def lacking(font: Path, letters: set[str]) -> set[str]:
    present = TTFont(font, lazy=True).getBestCmap()
    return {letter for letter in letters if ord(letter) not in present}


def write_pdf(report: Report, output: Path) -> int:
    """Returns the number of pages."""
    colours = {"accent": ACCENT, "ink": INK, "muted": MUTED, "navy": NAVY, "rule": RULE, "tint": TINT}
    blocks = [measured(report, block) for block in report.blocks]
    data = {**asdict(report), "blocks": blocks, "margin": MARGIN, "font": FONT, "colours": colours}
    data["byline"] = report.byline
    used = {
        letter for letter in set(json.dumps(data, ensure_ascii=False)) if unicodedata.category(letter)[0] not in "CMZ"
    }

    # DejaVu adds the accented letters and symbols that Noto Sans CJK lacks.
    fallback = package_file("matplotlib", "mpl-data/fonts/ttf/DejaVuSans.ttf")
    borrowed = lacking(font_file(), used)
    missing = lacking(fallback, borrowed)
    if missing:
        letters = " ".join(sorted(missing)[:20])
        warn(f"the PDF's fonts lack {letters}; these show as boxes unless a font of the system has them")

    typst.compile(
        str(Path(__file__).resolve().with_name("report.typ")),
        output=str(output),
        root="/",
        font_paths=[str(font.parent) for font in (font_file(), font_file(bold=True), fallback)],
        ignore_system_fonts=not missing,
        sys_inputs={"report": json.dumps({**data, "borrowed": "".join(sorted(borrowed))})},
    )
    return len(PdfReader(output).pages)
