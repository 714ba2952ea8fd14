"""Reads CSV files and workbooks as people save them.

A column changes type only if all its values agree. Whatever was cleaned, decided or left open is listed in
`frame.attrs["notes"]`, because a workbook's formulas see the cells as they are, not as they were read.
"""

import csv
import inspect
import io
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
from chital_cli import InputError
from chital_package import read_parts
from chital_table_cleaning import NUMBERS, Cleaner, trim
from chital_table_header import Header, column_names, find_header, parse_header
from chital_text import decode
from chital_workbook.document import Document
from chital_workbook.layout import TOTAL_LABEL
from chital_workbook.references import Area, listing
from openpyxl.utils import column_index_from_string
from python_calamine import CalamineError, CalamineWorkbook

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
# python-calamine reads both of these as empty cells, so they are looked for in the sheet's XML.
ERROR_CELL = re.compile(rb'<(?:\w+:)?c (?=[^>]*\bt="e")[^>]*?\br="(\w+)"')
UNCALCULATED_CELL = re.compile(
    rb'<c (?![^>]*\bt="str")[^>]*?\br="(\w+)"[^>]*><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
HIDDEN_ROW = re.compile(rb'<(?:\w+:)?row (?=[^>]*\bhidden="(?:1|true)")[^>]*?\br="(\d+)"')


@dataclass
class Grid:
    """A sheet's or a CSV file's cells, before any cleaning."""

    rows: list[list[Any]]
    notes: list[str] = field(default_factory=list)
    merges: list[Area] = field(default_factory=list)
    hidden_rows: set[int] = field(default_factory=set)
    # The row and the column of each cell whose font is struck through.
    struck_cells: set[tuple[int, int]] = field(default_factory=set)
    # None for a sheet.
    delimiter: str | None = None


def read_tables(path: str | Path, **options: Any) -> dict[str, pd.DataFrame]:
    """Every sheet that has data, by name. The options are `sheet`, `header`, `encoding`, `delimiter` and `decimal`.

    `header` is the row of column names, counted from 1, or rows to be joined, as in "2-3", or 0 for none.
    """
    return {name: frame for name, (frame, _) in read(Path(path), **options).items()}


def read_table(path: str | Path, **options: Any) -> pd.DataFrame:
    """The only table in the file, or the one named by `sheet`. The options are those of `read_tables`."""
    return read_one(Path(path), options)[0]


def cleaned_cells(path: str | Path, **options: Any) -> dict[str, Any]:
    """By address, the values that a sheet's cells must be given for formulas to see what `read_table` sees."""
    return read_one(Path(path), options)[1].cleaned_cells()


def read_one(path: Path, options: dict[str, Any]) -> tuple[pd.DataFrame, Cleaner]:
    tables = read(path, **options)
    if len(tables) > 1:
        raise InputError(f"{path} has several sheets; choose a sheet from: {', '.join(tables)}")
    return next(iter(tables.values()))


def read(
    path: Path,
    *,
    sheet: str | None = None,
    header: Header = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
) -> dict[str, tuple[pd.DataFrame, Cleaner]]:
    if decimal not in (None, *NUMBERS):
        raise InputError("decimal must be . or ,")
    header_rows = parse_header(header)
    if path.suffix.lower() in WORKBOOKS:
        grids = read_workbook(path, sheet)
    else:
        text, encoding = decode(path, encoding)
        rows, delimiter = split(path, text, delimiter)
        grids = {path.name: Grid(rows, [f"Read as {encoding}, delimiter {delimiter!r}."], delimiter=delimiter)}
    tables = {name: table for name, grid in grids.items() if (table := tidy(grid, header_rows, decimal))}
    if not tables:
        raise InputError(" ".join([f"{path} has no data.", *(note for grid in grids.values() for note in grid.notes)]))
    return tables


def read_workbook(path: Path, sheet: str | None) -> dict[str, Grid]:
    grids = {}
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data := path.read_bytes()))
        # This comes before any cell is read, since it refuses a file that unpacks to a huge size.
        extras = read_xml(path) if data.startswith(b"PK") and path.suffix.lower() in (".xlsx", ".xlsm") else {}
        if sheet and sheet not in book.sheet_names:
            raise InputError(f"{path} has no sheet {sheet!r}; it has: {', '.join(book.sheet_names)}")
        # Newer versions of python-calamine must be asked for merged cells, which they cannot read from an ODS file.
        takes_option = "load_merged_cells" in inspect.signature(book.get_sheet_by_name).parameters
        options = {"load_merged_cells": path.suffix.lower() != ".ods"} if takes_option else {}
        for name in [sheet] if sheet else book.sheet_names:
            cells = book.get_sheet_by_name(name, **options)
            corners = cells.merged_cell_ranges if all(options.values()) else None
            merges = [Area(*(index + 1 for index in (*first, *last))) for first, last in corners or []]
            grids[name] = replace(extras.get(name, Grid([])), rows=cells.to_python(skip_empty_area=False), merges=merges)
    except CalamineError as error:
        if "limit exceeded" in str(error):
            raise InputError(
                f"{path} has a sheet too large to read, perhaps from a stray cell far from the data; choose another sheet"
            ) from None
        raise InputError(f"{path} is damaged, has a password or is not really a workbook: {error}") from None
    return grids


def read_xml(path: Path) -> dict[str, Grid]:
    """For each sheet, a grid without rows that holds what python-calamine does not report."""
    parts = read_parts(path)
    try:
        document = Document(parts, str(path))
    except InputError:
        return {}  # python-calamine also reads kinds of workbook that cannot be edited, such as Strict Open XML.
    styles, grids = struck_styles(document), {}
    for sheet in document.sheets:
        xml = parts[sheet.part]
        hidden_rows = set(map(int, HIDDEN_ROW.findall(xml))) if b"hidden=" in xml else set()
        grids[sheet.name] = Grid([], unread_cells(xml), hidden_rows=hidden_rows, struck_cells=cells_with(styles, xml))
    return grids


def unread_cells(xml: bytes) -> list[str]:
    """Notes on the cells that are read as empty although they are not."""
    notes = []
    for pattern, what, meaning in (
        (ERROR_CELL, "hold an error value", "A SUM over them gives the error."),
        (UNCALCULATED_CELL, "have a formula with no saved result", "Run the excel skill's recalculate.py first."),
    ):
        if cells := [cell.decode() for cell in pattern.findall(xml)]:
            notes.append(f"{len(cells)} cell(s) {what} ({listing(cells)}), read as empty. {meaning}")
    return notes


def struck_styles(document: Document) -> list[int]:
    """The indexes of the cell styles whose font is struck through."""
    part = next(iter(document.package.related(document.part, "styles")), None)
    if part is None:
        return []
    root = document.package.tree(part)
    strikes = (font.find("{*}strike") for font in root.iterfind("{*}fonts/{*}font"))
    fonts = {str(index) for index, it in enumerate(strikes) if it is not None and it.get("val") not in ("0", "false")}
    return [index for index, style in enumerate(root.iterfind("{*}cellXfs/{*}xf")) if style.get("fontId") in fonts]


def cells_with(styles: list[int], xml: bytes) -> set[tuple[int, int]]:
    """The row and the column of each cell that has one of the styles."""
    if not styles:
        return set()
    indexes = "|".join(map(str, styles)).encode()
    cells = re.findall(rb'<(?:\w+:)?c (?=[^>]*\bs="(?:%b)")[^>]*?\br="([A-Z]{1,3})(\d+)"' % indexes, xml)
    return {(int(row), column_index_from_string(letters.decode())) for letters, row in cells}


def split(path: Path, text: str, delimiter: str | None) -> tuple[list[list[Any]], str]:
    if declared := re.match(r"sep=(.)\n", text):
        delimiter, text = delimiter or declared[1], text[declared.end() - 1 :]

    def agreement(candidate: str) -> tuple[int, int]:
        # csv.Sniffer gives up on title rows, and takes decimal commas for delimiters.
        rows = islice(csv.reader(io.StringIO(text[:100_000]), delimiter=candidate), 200)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    delimiter = (delimiter or max(",;\t|", key=agreement)).replace("\\t", "\t")
    if len(delimiter) != 1:
        raise InputError("the delimiter must be one character")
    csv.field_size_limit(2**31 - 1)
    rows: list[list[Any]] = []
    # Spaces are left for the cleaning to count, unless they would keep a quoted field from being recognised.
    is_padded = bool(re.search(f'(?m)(^|{re.escape(delimiter)}) +"', text))
    try:
        rows.extend(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=is_padded, strict=True))
    except csv.Error as error:
        raise InputError(
            f"{path}, row {len(rows) + 1}, is not valid CSV, often from an unbalanced quote: {error}"
        ) from None
    return rows, delimiter


def tidy(grid: Grid, header: range | None, decimal: str | None) -> tuple[pd.DataFrame, Cleaner] | None:
    """Until the end, rows and columns are labelled with their numbers in the file. None if there is no data."""
    width, notes = max(map(len, grid.rows), default=0), grid.notes
    padded = [row + [None] * (width - len(row)) for row in grid.rows]
    raw = pd.DataFrame(padded, index=range(1, len(padded) + 1), columns=range(1, width + 1), dtype=object)
    frame = pd.DataFrame([list(map(trim, row)) for row in padded], raw.index, raw.columns, dtype=object)
    frame = frame.dropna(how="all").dropna(how="all", axis=1)
    if frame.empty:
        return None
    if empty := frame.index[-1] - len(frame):
        notes.append(f"Dropped {empty} empty row(s).")
    header = find_header(frame, grid.merges) if header is None else header
    if header and header[0] not in frame.index:
        raise InputError(f"row {header[0]} is empty, so it cannot be the header")
    for row, cells in frame.loc[: header.start - 1].iterrows():
        notes.append(f"Skipped row {row}, above the header: {' '.join(map(str, cells.dropna()))[:120]}")
    frame = frame.loc[header.start :].dropna(how="all", axis=1)
    names = column_names(frame, header, grid.merges, notes)
    cleaner = Cleaner(decimal, grid.delimiter, notes)
    cleaner.report_spaces(raw.loc[header.start :, frame.columns], header, names)
    frame = frame.loc[header.stop :]
    note_odd_rows(frame, names, notes)
    note_struck_and_hidden_rows(frame, grid)
    if merges := [str(area) for area in grid.merges if area.top >= header.stop]:
        notes.append(
            f"{len(merges)} merged range(s) among the data ({listing(merges)}) have a value only in their first cell. "
            "Both groupby and SUMIFS take the others for empty."
        )
    columns = {name: cleaner.convert(frame[number], name) for number, name in zip(frame.columns, names, strict=True)}
    frame = pd.DataFrame(columns).reset_index(drop=True)
    frame.attrs["notes"] = notes
    return frame, cleaner


def note_odd_rows(frame: pd.DataFrame, names: list[str], notes: list[str]) -> None:
    texts = frame.where(frame.notna(), "").astype(str)
    repeats = (texts == names).all(axis=1)
    totals = texts.iloc[:, :2].apply(lambda column: column.str.fullmatch(TOTAL_LABEL)).any(axis=1)
    remarks = (frame.notna().sum(axis=1) == 1) & (len(names) > 2)
    for rows, what in (repeats, "repeat the header"), (totals, "look like totals"), (remarks, "have only one cell"):
        if rows.any():
            notes.append(f"Row(s) {', '.join(map(str, rows.index[rows][:10]))} of the file {what}, and are still in.")


def note_struck_and_hidden_rows(frame: pd.DataFrame, grid: Grid) -> None:
    # An empty cell may keep the font of a value that it once had.
    rows, columns = (set(frame.index), set(frame.columns)) if grid.struck_cells or grid.hidden_rows else (set(), set())
    cells = ((row, column) for row, column in grid.struck_cells if row in rows and column in columns)
    struck = {row for row, column in cells if trim(grid.rows[row - 1][column - 1]) is not None}
    for found, what, meaning in (
        (struck, "have cells that are struck through", "They may be cancelled."),
        (grid.hidden_rows & rows, "are hidden or filtered out", "SUM counts them too."),
    ):
        if found:
            numbers = listing([str(row) for row in sorted(found)], limit=20)
            grid.notes.append(f"Row(s) {numbers} of the file {what}, and are still in. {meaning}")
