"""Cleans a table's cells and gives each column its type. Every change is reported with the cells that it touched."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any

import pandas as pd
from chital_workbook.references import address

MISSING = {"", "-", "--", "—", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan"}
NUMBERS = {
    ".": r"[-+]?(?:(?:[1-9]\d{0,2}(?:[, ']\d{3})+|\d+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?",
    ",": r"[-+]?(?:[1-9]\d{0,2}(?:[. ']\d{3})+|\d+)(?:,\d+)?",
}
# Leading zeros and a sixteenth digit would be lost in a number.
IDENTIFIER = r"0\d+|\d{16,}"
YEAR_FIRST = r"\d{4}[-/.年]\d{1,2}[-/.月]\d{1,2}日?(?:[ T]\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?)?"
NAMED_MONTH = r"\d{1,2}[- ][A-Za-z]{3,9}[- ]\d{4}|[A-Za-z]{3,9} \d{1,2}, \d{4}"
# As numbers, 2024.1 and 2024.10 would be the same month.
MONTH = r"(?:19|20)\d\d\.(?:0?[1-9]|1[0-2])"
INVISIBLE = "\u200b\u200c\u200d\u200e\u200f\u202a\u202c\u202d\u2060\ufeff"
SPACES = "".join(character for character in map(chr, range(0x3001)) if character.isspace()) + INVISIBLE
# Full-width digits and punctuation, no-break spaces and the typographic minus, as their ASCII forms.
ASCII_FORMS = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans("\u00a0\u202f\u3000−", "   -")
LISTED_CELLS = 8


def trim(value: Any) -> Any:
    if isinstance(value, str):
        return value.strip(SPACES) or None
    # A workbook stores every number as a float.
    return int(value) if isinstance(value, float) and value.is_integer() else value


def is_number(value: Any) -> bool:
    """Also true of text that reads as a number."""
    if isinstance(value, str):
        return any(re.fullmatch(pattern, value.removesuffix("%")) for pattern in NUMBERS.values())
    return isinstance(value, int | float)


def places(rows: Sequence[int], column: int) -> str:
    """The addresses of some cells of a column. Neighbours are joined into ranges."""
    runs: list[list[int]] = []
    for row in rows:
        if runs and runs[-1][1] == row - 1:
            runs[-1][1] = row
        else:
            runs.append([row, row])
    names = [":".join(dict.fromkeys(address(row, column) for row in run)) for run in runs[:LISTED_CELLS]]
    return ", ".join(names) + (", …" if len(runs) > LISTED_CELLS else "")


def examples(cells: pd.Series) -> str:
    """`repr` spells out the spaces that cannot be seen."""
    return ", ".join(repr(value)[:40] for value in cells.drop_duplicates().head(3))


class Cleaner:
    """Its methods take columns that are named by their number in the file, and indexed by their rows' numbers."""

    def __init__(self, decimal: str | None, delimiter: str | None, notes: list[str]) -> None:
        self.decimal, self.delimiter, self.notes = decimal, delimiter, notes
        self.is_sheet = delimiter is None
        self.changes: list[pd.Series] = []

    def cleaned_cells(self) -> dict[str, Any]:
        changes = ((row, cells.name, value) for cells in self.changes for row, value in cells.items())
        return {address(row, column): value for row, column, value in changes}

    def report(self, name: str, cells: pd.Series, what: str, meaning: str) -> None:
        if len(cells):
            found = (
                f"{name}: {len(cells)} cell(s) {what} ({places(cells.index, cells.name)}; such as {examples(cells)})."
            )
            self.notes.append(f"{found} {meaning}" if self.is_sheet else found)

    def report_spaces(self, raw: pd.DataFrame, header: range, names: list[str]) -> None:
        for (_, column), name in zip(raw.items(), names, strict=True):
            cells = column[[isinstance(value, str) and value != value.strip(SPACES) for value in column]]
            headings, cells = cells.loc[: header.stop - 1], cells.loc[header.stop :]
            meaning = "MATCH and a table's formulas need the heading exactly as it is."
            self.report(name, headings, "of the header had stray spaces removed", meaning)
            meaning = (
                "The workbook still has them, so SUMIFS, COUNTIF, lookups and pivot tables do not match these cells."
            )
            self.report(name, cells, "had stray spaces removed", meaning)
            self.changes.append(pd.Series(list(map(trim, cells)), cells.index, dtype=object, name=column.name))

    def convert(self, column: pd.Series, name: str) -> pd.Series:
        marks = column[column.isin(MISSING)]
        values = column.dropna().drop(marks.index)
        texts = values[[isinstance(value, str) for value in values]]
        typed = values.drop(texts.index)
        # Most columns repeat their values, and matching is the slow part.
        distinct = pd.Series({text: text.translate(ASCII_FORMS) for text in texts.unique()}, dtype=object)
        if values.empty or self.is_code(name, distinct, typed):
            return column.infer_objects() if values.empty else column.astype("string")
        kinds = set(map(type, typed))
        if kinds <= {int, float} and (numbers := self.parse_numbers(name, distinct, typed)) is not None:
            converted = texts.map(numbers)
            result = pd.to_numeric(pd.concat([typed, converted.astype(object)]))
            what = f"are numbers stored as text, which add up to {converted.sum():.15g}"
            meaning = "They were read as numbers, but SUM, SUMIFS and AVERAGE skip them, and lookups do not match them."
        elif all(issubclass(kind, date) for kind in kinds) and (dates := parse_dates(distinct)).notna().all():
            converted = texts.map(dates) if len(texts) else texts
            result = pd.to_datetime(pd.concat([typed, converted.astype(object)]))
            what = "are dates stored as text"
            meaning = "They were read as dates, but SUMIFS, COUNTIFS and filters on a range of dates leave them out."
        else:
            self.explain_text(name, texts, distinct, typed)
            return column.infer_objects()
        # In a CSV file every value is text, so there is nothing to tell.
        if self.is_sheet:
            self.report(name, texts, what, meaning)
            self.changes.append(converted)
        self.report(name, marks, "were read as missing", "They are text in the workbook, so arithmetic gives #VALUE!.")
        return result.reindex(column.index)

    def is_code(self, name: str, distinct: pd.Series, typed: pd.Series) -> bool:
        if not (distinct.str.fullmatch(IDENTIFIER).any() and distinct.str.fullmatch(r"\w+").all()):
            return False
        self.notes.append(f"{name} looks like codes, and stays text.")
        self.report(name, typed, "are not text, but were read as text", "A lookup of the text does not find them.")
        return True

    def parse_numbers(self, name: str, distinct: pd.Series, typed: pd.Series) -> pd.Series | None:
        if typed.empty and distinct.str.fullmatch(MONTH).all():
            self.notes.append(f"{name} looks like years and months, and stays text.")
            return None
        marks = [self.decimal] if self.decimal else list(NUMBERS)
        fits = [mark for mark in marks if distinct.str.fullmatch(NUMBERS[mark]).all()]
        if len(fits) == 2 and (marked := distinct[distinct.str.contains("[.,]")]).size:
            sample = marked.iloc[0]
            if self.delimiter == ";":
                self.notes.append(f"{name} stays text: {sample} can be read two ways. Set decimal to . or ,")
                return None
            if "," in sample:
                self.notes.append(f"{name}: the comma in {sample} was read as thousands. If not, set decimal to ,")
        if not fits:
            return None
        digits = distinct.str.replace("[, ']" if fits[0] == "." else "[. ']", "", regex=True)
        return pd.to_numeric(digits.str.replace(",", "."))

    def explain_text(self, name: str, texts: pd.Series, distinct: pd.Series, typed: pd.Series) -> None:
        """Says why a column that looks like numbers or dates was left as it is."""
        if texts.empty:
            return
        is_date, is_plain = parse_dates(distinct).notna(), distinct.str.fullmatch(NUMBERS[self.decimal or "."])
        is_numeric = distinct.str.fullmatch(r"[-+(]?[$€£¥￥]? ?-?\d[\d,. ]*[%元万亿€)-]*")
        is_unclear_date = distinct.str.match(r"\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}\b")

        def cells(chosen: pd.Series) -> pd.Series:
            return texts[texts.isin(distinct.index[chosen])]

        if is_unclear_date.mean() > 0.5:
            self.notes.append(f"{name} stays text: parse dates like {distinct.iloc[0]} with an explicit format.")
            unconverted = is_unclear_date | is_date
        elif any(isinstance(value, date) for value in typed) or distinct.str.fullmatch(YEAR_FIRST).mean() > 0.5:
            self.report(
                name, cells(~is_date), "are not dates, so the column stays text", "Date functions fail on them."
            )
            unconverted = is_date
        elif len(typed) > len(texts) or is_numeric.mean() >= 0.5:
            self.report(name, cells(~is_plain), "are not plain numbers, so the column stays text", "SUM skips them.")
            unconverted = is_plain
        else:
            return
        if self.is_sheet:
            meaning = "Sums and ranges of dates in the workbook leave them out, even if you convert them in pandas."
            self.report(name, cells(unconverted), "are numbers or dates stored as text, and were left so", meaning)


def parse_dates(distinct: pd.Series) -> pd.Series:
    """Only dates that begin with the year or name the month, since the order of day and month is otherwise a guess."""
    dates = distinct.where(distinct.str.fullmatch(f"{YEAR_FIRST}|{NAMED_MONTH}").astype(bool), "")
    iso = dates.str.replace(r"^(\d{4})\D(\d+)\D(\d+)日?", r"\1-\2-\3", regex=True)
    return pd.to_datetime(iso, format="mixed", yearfirst=True, errors="coerce")
