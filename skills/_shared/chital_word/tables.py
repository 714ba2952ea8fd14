"""Changes the cells and rows of a table. Rows and columns count from 1, as `read_file` shows them."""

import math
from collections.abc import Mapping, Sequence, Sized

from chital_cli import InputError, warn

from .differences import align
from .markup import (
    CELL,
    PARAGRAPH,
    ROW,
    TABLE,
    Element,
    ancestor,
    child_at,
    first,
    make,
    mark_properties,
    remove,
    select,
    valid_text,
)
from .paragraphs import content_blocks, delete_content, delete_paragraph, insert_paragraph, new_paragraph
from .passages import set_paragraph_text
from .recorder import Recorder, clean_copy
from .resolve import CONTINUED_CELL
from .text import has_deleted_mark, is_deleted, live_paragraphs, text_of

# What `read_file` shows in the places that a merged cell covers.
MERGED_LEFT, MERGED_UP = "[merged ←]", "[merged ↑]"


def rows_of(table: Element) -> list[Element]:
    return [row for row in table.iter(ROW) if ancestor(row, TABLE) is table and not is_deleted(row)]


def cells_of(row: Element) -> list[Element]:
    return [cell for cell in row.iter(CELL) if ancestor(cell, ROW) is row]


def skipped_columns(row: Element) -> int:
    """A row may start further to the right than the table does."""
    return int([0, *select(row, "w:trPr/w:gridBefore/@w:val")][-1])


def columns_of(row: Element) -> list[Element | None]:
    """The cell that starts in each column, or None where a wide cell continues or the row has not begun."""
    widths = {cell: int([1, *select(cell, "w:tcPr/w:gridSpan/@w:val")][-1]) for cell in cells_of(row)}
    columns = [item for cell, width in widths.items() for item in [cell, *[None] * (width - 1)]]
    return [None] * skipped_columns(row) + columns


def column_texts(row: Element) -> list[str]:
    skipped = skipped_columns(row)
    return [""] * skipped + [MERGED_LEFT if cell is None else cell_text(cell) for cell in columns_of(row)[skipped:]]


def text_for_cell(value: object) -> str:
    """pandas gives NaN for a missing value."""
    return "" if isinstance(value, float) and math.isnan(value) else valid_text(value)


def paragraphs_of(cell: Element) -> list[Element]:
    paragraphs = [block for block in content_blocks(cell) if block.tag == PARAGRAPH]
    return [paragraph for paragraph in paragraphs if not is_deleted(paragraph)] or paragraphs[-1:]


def cell_text(cell: Element) -> str:
    lines = (text_of(paragraph) + ("" if has_deleted_mark(paragraph) else "\n") for paragraph in paragraphs_of(cell))
    return "".join(lines).removesuffix("\n")


def set_cell_text(recorder: Recorder, cell: Element, text: str) -> None:
    if text == cell_text(cell):
        return
    paragraphs, lines = paragraphs_of(cell), text.split("\n")
    for paragraph, line in zip(paragraphs, lines):
        set_paragraph_text(recorder, paragraph, line)
    for paragraph in paragraphs[len(lines) :]:
        delete_paragraph(recorder, paragraph)
    last = paragraphs[-1]
    for line in lines[len(paragraphs) :]:
        last = insert_paragraph(recorder, last, True, last, line)


def new_row(recorder: Recorder, model: Element, texts: Sequence[str], below: Element | None) -> Element:
    """A row shaped like the model. A cell joins a vertical merge only if the row below it continues one."""
    row = make("tr", clean_copy(first(model, "w:tblPrEx")), clean_copy(first(model, "w:trPr")))
    if below is None or not select(below, "w:trPr/w:tblHeader"):
        # The model may be the heading, which repeats on every page.
        remove(first(row, "w:trPr/w:tblHeader"))
    recorder.flag(child_at(row, "trPr", len(row)), "ins")
    lower_cells = cells_of(below) if below is not None else []
    for index, (cell, text) in enumerate(zip(cells_of(model), texts)):
        duplicate = make("tc", clean_copy(first(cell, "w:tcPr")))
        if (merge := first(duplicate, "w:tcPr/w:vMerge")) is not None:
            merge.attrib.clear()
            if text or index >= len(lower_cells) or not select(lower_cells[index], CONTINUED_CELL):
                remove(merge)
        for line in text.split("\n"):
            duplicate.append(new_paragraph(recorder, paragraphs_of(cell)[0], line))
            recorder.flag(mark_properties(duplicate[-1]), "ins")
        row.append(duplicate)
    return row


def delete_row(recorder: Recorder, row: Element) -> None:
    for paragraph in live_paragraphs(row):
        delete_content(recorder, paragraph)
        if not has_deleted_mark(paragraph):
            recorder.flag(mark_properties(paragraph), "del")
    for each in [item for item in row.iter(ROW) if not is_deleted(item)]:
        recorder.flag(child_at(each, "trPr", len(select(each, "w:tblPrEx"))), "del")


def index_of(choice: int | str, labels: list[list[str]], what: str) -> int:
    """Finds a row or column by its number, or by the whole text of one of its cells."""
    if isinstance(choice, str):
        found = [index for index, texts in enumerate(labels) if choice.strip() in map(str.strip, texts)]
    else:
        found = [index for index in range(len(labels)) if index + 1 == choice]
    if len(found) != 1:
        listing = "; ".join(f"{number}: {' | '.join(texts)[:40]}" for number, texts in enumerate(labels[:40], 1))
        raise InputError(f"{choice!r} names {len(found)} {what}s, so give a number from 1. The {what}s are {listing}")
    return found[0]


def row_texts(row: Element, values: Sequence[object]) -> list[str]:
    """One text for each cell. The values may include the columns that merged cells cover, or leave them out."""
    cells, columns = cells_of(row), columns_of(row)
    if isinstance(values, str | Mapping) or len(values) not in (len(cells), len(columns)):
        raise InputError(f"the row has {len(cells)} cells, so it needs a list of that length, not {values!r}")
    texts = ["" if text in (MERGED_LEFT, MERGED_UP) else text for text in map(text_for_cell, values)]
    if len(texts) == len(cells):
        return texts
    for cell, text in zip(columns, texts):
        check_visible(cell, text)
    return [text for cell, text in zip(columns, texts) if cell is not None]


def check_visible(cell: Element | None, text: str) -> None:
    if text and (cell is None or select(cell, CONTINUED_CELL)):
        raise InputError(f"{text!r} would be hidden by a merged cell; put it in the first row and column of that cell")


class Table:
    def __init__(self, recorder: Recorder, element: Element) -> None:
        self.recorder, self.element = recorder, element

    @property
    def data(self) -> list[list[str]]:
        return [column_texts(row) for row in rows_of(self.element)]

    def row(self, choice: int | str) -> Element:
        return rows_of(self.element)[index_of(choice, self.data, "row")]

    def set_cell(self, row: int | str, column: int | str, value: object) -> None:
        columns, text, data = columns_of(self.row(row)), text_for_cell(value), self.data
        # Headings may take up several rows, so a column is known by any of its cells.
        labels = [[texts[index] for texts in data if index < len(texts)] for index in range(len(columns))]
        cell = columns[index_of(column, labels, "column")]
        check_visible(cell, text)
        with self.recorder.edit():
            if cell is not None:
                set_cell_text(self.recorder, cell, text)

    def insert_row(
        self, values: Sequence[object], *, after: int | str | None = None, like: int | str | None = None
    ) -> None:
        rows = rows_of(self.element)
        above = rows[-1] if after is None else self.row(after)
        below = next(iter(rows[rows.index(above) + 1 :]), None)
        model = self.row(like) if like is not None else below if above is rows[0] and below is not None else above
        texts = row_texts(model, values)
        with self.recorder.edit():
            above.addnext(new_row(self.recorder, model, texts, below))

    def delete_row(self, row: int | str) -> None:
        element = self.row(row)
        for text in filter(None, map(cell_text, select(element, "w:tc[w:tcPr/w:vMerge/@w:val = 'restart']"))):
            warn(
                f"{text!r} goes with this row, though its cell is merged with those below; set it again if they need it"
            )
        with self.recorder.edit():
            delete_row(self.recorder, element)

    def set_data(self, data: Sequence[Sequence[object]], *, first_row: int = 2) -> None:
        """Rows are paired by their first cells, so that a row of totals keeps its look when others come and go."""
        rows = rows_of(self.element)
        if any(isinstance(values, str) or not isinstance(values, Sized) for values in data):
            raise InputError("give a list of rows, each a list of values; for a data frame, frame.values.tolist()")
        if not 1 <= first_row <= len(rows) + 1:
            raise InputError(f"first_row must be from 1 to {len(rows) + 1}")
        old, above = rows[first_row - 1 :], rows[first_row - 2] if first_row > 1 else None
        labels = [cell_text(cells_of(row)[0]) for row in old]
        pairs = align(labels, [valid_text(next(iter(values), "")) for values in data], threshold=0)
        # All rows are checked before the first one is changed.
        steps: list[tuple[Element, list[str] | None, bool]] = []
        model = old[0] if old else rows[-1]
        for index, new_index in pairs:
            if index is not None and (index < len(old) - 1 or len(old) == 1):
                model = old[index]
            row = model if index is None else old[index]
            texts = None if new_index is None else row_texts(row, data[new_index])
            if texts and index is not None:
                for cell, text in zip(cells_of(row), texts):
                    check_visible(cell, text)
            steps.append((row, texts, index is None))
        with self.recorder.edit():
            for row, texts, is_new in steps:
                if texts is None:
                    delete_row(self.recorder, row)
                elif is_new:
                    below = rows[0] if above is None else next(above.itersiblings(ROW), None)
                    row = new_row(self.recorder, row, texts, below)
                    (rows[0].addprevious if above is None else above.addnext)(row)
                else:
                    for cell, text in zip(cells_of(row), texts):
                        set_cell_text(self.recorder, cell, text)
                above = row
