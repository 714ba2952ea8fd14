"""Compares a deliverable with the one that was accepted: compare.py NAME.

What it prints goes back to the agent, so it never shows an accepted value.
"""

from __future__ import annotations

import csv
import json
import math
import re
import sys
from pathlib import Path

ACCEPTED = Path(__file__).parent / "accepted"
OUTPUTS = Path("../outputs")
NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?")


def plain(value: object) -> object:
    """Returns the value in a form in which 12, 12.0 and "12" are equal, and white space does not count."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    text = " ".join(str(value).split())
    try:
        number = float(text)
    except ValueError:
        return text
    return f"{number:.12g}" if math.isfinite(number) else text


def content(path: Path) -> object:
    """Returns what has to be equal: the values of JSON, the rows of a table, or the figures of a short text."""
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    suffix = path.suffix.lower()
    if suffix == ".json":
        return plain(json.loads(text))
    if suffix == ".jsonl":
        return [plain(json.loads(line)) for line in text.splitlines() if line.strip()]
    if suffix in (".csv", ".tsv"):
        rows = csv.reader(text.splitlines(keepends=True), delimiter="," if suffix == ".csv" else "\t")
        return [plain(row) for row in rows if row]
    lines = [line for line in text.splitlines() if line.strip()]
    figures = [figure.replace(",", "") for figure in NUMBER.findall(text)]
    return plain(figures if figures and len(lines) == 1 else lines)


def main(name: str) -> None:
    if content(OUTPUTS / name) != content(ACCEPTED / name):
        sys.exit(f"{name} does not hold the expected values.")


if __name__ == "__main__":
    main(sys.argv[1])
