#!/usr/bin/env python3
"""Measures how long an agent waits to read a long PDF, to read a scanned page, and to see a deck.

Usage: scripts/bench_documents.py [BINARY]

It needs LibreOffice, Poppler and Tesseract. docs/performance.md has the figures.
"""

from __future__ import annotations

import json
import random
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from bench import ROUNDS, Call, Figures, report, run, scratch

PAGES, SLIDES = 100, 20
CHINESE = ["华东", "收入", "本季度", "增长", "客户", "合同", "已经", "完成", "主要", "原因", "成本", "下降", "订单", "交付"]
ENGLISH = ["revenue", "rose", "in", "the", "quarter", "while", "costs", "of", "delivery", "fell", "by", "1,200", "orders"]
NAMESPACES = " ".join(
    f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for prefix, name in [("office", "office"), ("text", "text"), ("draw", "drawing"), ("svg", "svg-compatible")]
)
CALLS: dict[str, Call] = {
    # A notebook needs no program, so its time is that of starting the sandbox and the converter.
    "start_ms": ("read_file", {"path": "/mnt/in/empty.ipynb"}),
    "pdf_ms": ("read_file", {"path": "/mnt/in/long.pdf"}),
    "ocr_ms": ("read_file", {"path": "/mnt/in/scan.png"}),
    "deck_ms": ("view_image", {"image_path": "/mnt/in/deck.pptx"}),
}


def paragraph(seed: int, words: int) -> str:
    """Paragraphs are in Chinese and in English by turns."""
    chosen = random.Random(seed).choices(ENGLISH if seed % 2 else CHINESE, k=words)
    return f"<text:p>{(' ' if seed % 2 else '').join(chosen)}</text:p>"


def convert(source: Path, kind: str, body: str, extension: str) -> None:
    media_type = f"application/vnd.oasis.opendocument.{kind}"
    content = f"<office:body><office:{kind}>{body}</office:{kind}></office:body>"
    root = f'<office:document {NAMESPACES} office:version="1.2" office:mimetype="{media_type}">'
    source.write_text(f'<?xml version="1.0" encoding="UTF-8"?>{root}{content}</office:document>', encoding="utf-8")
    profile = f"-env:UserInstallation={(source.parent / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", extension, source.name]
    subprocess.run(command, cwd=source.parent, check=True, capture_output=True)


def make_files(folder: Path) -> None:
    first_pages = json.dumps({"PageRange": {"type": "string", "value": f"1-{PAGES}"}})
    text = "".join(paragraph(seed, 80) for seed in range(12 * PAGES))
    convert(folder / "long.fodt", "text", text, f"pdf:writer_pdf_Export:{first_pages}")
    subprocess.run(["pdftoppm", "-png", "-gray", "-r", "250", "-singlefile", "long.pdf", "scan"], cwd=folder, check=True)
    frame = '<draw:frame svg:x="2cm" svg:y="2cm" svg:width="22cm" svg:height="12cm"><draw:text-box>'
    lines = ("".join(paragraph(slide + line, 10) for line in range(6)) for slide in range(SLIDES))
    slides = "".join(f"<draw:page>{frame}{text}</draw:text-box></draw:frame></draw:page>" for text in lines)
    convert(folder / "deck.fodp", "presentation", slides, "pptx")
    (folder / "empty.ipynb").write_text('{"cells": []}')


def documents(folder: Path) -> Figures:
    calls = list(CALLS.values())
    with scratch(lambda step: calls[step] if step < len(calls) else None) as (model, home):
        settings = json.loads((home / "chital.json").read_text())
        settings["models"][0]["supports_vision"] = True
        (home / "chital.json").write_text(json.dumps(settings))
        run(home, 0, "run", "Look.", "--no-memory", "--thread", "t", "--mount", f"{folder}:/mnt/in")
        converted = [file for file in home.glob("threads/*/converted/*") if file.is_file()]
        assert any(f"[Page {PAGES}]".encode() in file.read_bytes() for file in converted), "the PDF was not read"
        assert any(file.read_bytes().startswith(b"\x89PNG") for file in converted), "the deck was not drawn"
        return dict(zip(CALLS, model.gaps_ms()))


def pdftotext(folder: Path) -> Figures:
    started = time.perf_counter()
    subprocess.run(["pdftotext", "long.pdf", "long.txt"], cwd=folder, check=True)
    return {"pdf_ms": (time.perf_counter() - started) * 1000}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as inputs:
        make_files(Path(inputs))
        report({"Chital": partial(documents, Path(inputs)), "pdftotext": partial(pdftotext, Path(inputs))}, ROUNDS)
