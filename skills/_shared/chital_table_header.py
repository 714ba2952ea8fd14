"""Finds a table's header, and joins one of several rows into a name for each column.

The frames here are labelled with the numbers of the rows and columns in the file, counted from 1.
"""

import re
from collections.abc import Sequence
from datetime import date
from itertools import pairwise
from typing import Any

import pandas as pd
from chital_cli import InputError
from chital_table_cleaning import MISSING, is_number
from chital_workbook.references import Area

Header = int | str | Sequence[int] | None

MAX_FOUND_ROWS = 5


def parse_header(header: Header) -> range | None:
    """The header's rows: none for 0, and None if they are to be found."""
    if header is None:
        return None
    text = str(header) if isinstance(header, int | str) else ",".join(map(str, header))
    rows = [int(row) for row in re.findall(r"\d+", text)] if re.fullmatch(r"\d+( ?[-,:] ?\d+)*", text) else []
    if not rows or rows != sorted(rows) or (rows[0] == 0 and len(rows) > 1):
        raise InputError(f"the header must be a row, rows such as 2-3, or 0 for none, not {text}")
    return range(rows[0], rows[-1] + 1) if rows[0] else range(1, 1)


def find_header(frame: pd.DataFrame, merges: list[Area]) -> range:
    # A title or a remark fills few cells of its row. A header may lack only the corner.
    filled = frame.head(200).notna().sum(axis=1)
    usual = filled.quantile(0.75, interpolation="higher")
    top = bottom = int(filled.index[filled >= min(usual, max(2, usual * 0.6))][0])
    head = frame.loc[: top + 50]
    head = head.loc[:, head.loc[top:].notna().any()]
    while bottom - top + 1 < MAX_FOUND_ROWS:
        if continues_above(head, range(top, bottom + 1), merges):
            top -= 1
        elif continues_below(head, range(top, bottom + 1), merges):
            bottom += 1
        else:
            break
    return range(top, bottom + 1)


def is_label(value: Any) -> bool:
    """A year or a date may head a column, but no other number does."""
    return not is_number(value) or bool(re.fullmatch(r"(19|20)\d\d", str(value)))


def is_incomplete(frame: pd.DataFrame, rows: range, merges: list[Area]) -> bool:
    """Whether these rows leave a column without a name, or two columns with the same."""
    names = joined_names(frame, rows, merges)
    return "" in names or len(set(names)) < len(names)


def continues_above(frame: pd.DataFrame, rows: range, merges: list[Area]) -> bool:
    row = rows.start - 1
    if any(area.top <= row < area.bottom and area.right - area.left + 1 < frame.shape[1] for area in merges):
        return True
    cells = frame.loc[row].dropna() if row in frame.index else pd.Series()
    # A title is alone at the left of its row, and a remark reads like "Unit: USD".
    is_title = list(cells.index) == list(frame.columns[:1])
    if cells.empty or is_title or any(not is_label(cell) or re.search("[:：]", str(cell)) for cell in cells):
        return False
    if any(area.top == row and area.left < area.right for area in merges):
        return True
    completes = not is_incomplete(frame, range(row, rows.stop), merges)
    return is_incomplete(frame, rows, merges) and (completes or len(cells) > 1)


def continues_below(frame: pd.DataFrame, rows: range, merges: list[Area]) -> bool:
    row = rows.stop
    if row not in frame.index[:-1]:
        return False
    if any(area.top in rows and area.bottom >= row for area in merges):
        return True
    cells = frame.loc[row].dropna()
    if not all(map(is_label, cells)):
        return False

    def heads_figures(column: int) -> bool:
        cell, below = cells[column], frame.loc[row + 1 :, column].dropna()
        if is_number(cell):
            return len(below) > 0 and not any(map(is_label, below))
        figures = [is_number(value) or isinstance(value, date) for value in below]
        return isinstance(cell, str) and cell not in MISSING and sum(figures) > len(figures) / 2

    is_under_group = any(area.bottom == row - 1 and area.left < area.right for area in merges)
    is_wanted = is_incomplete(frame, rows, merges) or frame.columns[0] not in cells.index
    return is_wanted and sum(map(heads_figures, cells.index)) >= (1 if is_under_group else 2)


def joined_names(frame: pd.DataFrame, rows: range, merges: list[Area]) -> list[str]:
    cells = frame.reindex(rows).astype(object)
    spans = [area for area in merges if area.top in rows and area.left in cells.columns]
    for area in spans:
        cells.loc[area.top : area.bottom, area.left : area.right] = cells.at[area.top, area.left]
    columns = [[label_of(cell) for cell in column] for _, column in cells.items()]
    if not spans:
        # Without merges, a group's name stands over the first of its columns, and the others have a gap.
        for left, column in pairwise(columns):
            for level in range(len(rows) - 1):
                is_in_group = column[:level] == left[:level] and any(column[level + 1 :]) and any(left[level + 1 :])
                if not column[level] and is_in_group:
                    column[level] = left[level]
    return [" ".join(dict.fromkeys(filter(None, column))) for column in columns]


def label_of(cell: Any) -> str:
    return "" if pd.isna(cell) else " ".join(str(cell).split())


def column_names(frame: pd.DataFrame, rows: range, merges: list[Area], notes: list[str]) -> list[str]:
    if len(rows) > 1:
        notes.append(f"Joined rows {rows[0]}-{rows[-1]} into one header; the data begins in row {rows.stop}.")
    names: list[str] = []
    for position, label in enumerate(joined_names(frame, rows, merges), 1):
        name = label or f"column_{position}"
        while name in names:
            name += f"_{position}"
        if rows and name != label:
            notes.append(f"{name} has no name of its own. If the header has several rows, set header, as in 2-3.")
        names.append(name)
    return names
