"""Changes a table's data. New rows and columns are copies of the table's own."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from chital_cli import InputError, warn
from lxml import etree

from chital_deck.edit_text import set_text
from chital_deck.fitting import Text, free_height
from chital_deck.shapes import EMU, find, page_of, remove, text_of

COVERED = "self::*[@hMerge='1' or @vMerge='1' or @hMerge='true' or @vMerge='true']"


def cells_of(table: Any) -> list[list[Any]]:
    return [find(row, "a:tc") for row in find(table, "a:tr")]


def set_cell(frame: Any, cell: Any, value: object) -> None:
    if find(cell, COVERED) and value != "":
        raise InputError(f'{value!r} falls in a cell that is merged into another; give "" for such a cell')
    if str(value) != text_of(cell):
        set_text(frame, cell.get_or_add_txBody(), str(value))


def set_table(frame: Any, rows: Sequence[Sequence[object]]) -> None:
    if not rows or any(isinstance(row, str) or not len(row) or len(row) != len(rows[0]) for row in rows):
        raise InputError("a table takes a list of rows, the header first, each a list of the same number of cells")
    # The changes go to a copy, so that an error leaves the table as it was.
    table = deepcopy(frame.table._tbl)
    set_column_count(table, len(rows[0]))
    set_row_count(table, len(rows))
    for cells, values in zip(cells_of(table), rows, strict=True):
        for cell, value in zip(cells, values, strict=True):
            set_cell(frame, cell, "" if value is None else value)
    frame.table._tbl.getparent().replace(frame.table._tbl, table)


def fresh_copy(element: Any) -> Any:
    """Rows and columns carry ids in an extension, which must not repeat."""
    copy = deepcopy(element)
    remove(*find(copy, "a:extLst"))
    return copy


def appearance(row: Any) -> list[Any]:
    marks = find(row, "a:tc[1]/a:tcPr/*[contains(local-name(), 'Fill')] | (a:tc[1]//a:r)[1]/a:rPr/a:solidFill")
    return [etree.tostring(mark, method="c14n") for mark in marks] + find(row, "(a:tc[1]//a:r)[1]/a:rPr/@b[.='1']")


def set_row_count(table: Any, count: int) -> None:
    rows = find(table, "a:tr")
    if count == len(rows):
        return
    headers = max(map(int, find(rows[0], "a:tc/@rowSpan")), default=1)
    body = rows[headers:] or rows[-1:]
    if count < headers or any(find(row, "a:tc[@rowSpan > 1]") for row in body):
        raise InputError(f"the table has cells merged across rows, so it must keep its {len(rows)} rows")
    # A last row that looks like no other is a total, and stays last. Of two rows, the second may just be a stripe.
    is_distinct = appearance(body[-1]) not in map(appearance, body[:-1])
    is_total = len(body) > 1 and is_distinct and (len(body) > 2 or "1" in appearance(body[-1]))
    if len(body) > 1 and count > headers + 1 and (is_total or find(table, "a:tblPr[@lastRow='1']")):
        body, count = body[:-1], count - 1
    wanted = count - headers
    remove(*body[wanted:] if len(rows) > headers else [])
    have = len(body) if len(rows) > headers else 0
    is_striped = len(body) > 1 and appearance(body[0]) != appearance(body[1])
    for index in range(have, wanted):
        body.append(fresh_copy(body[-2] if is_striped and index > 1 else body[-1]))
        body[-2].addnext(body[-1])


def set_column_count(table: Any, count: int) -> None:
    """Columns are added or removed at the right, and the table keeps its width."""
    columns = find(table, "a:tblGrid/a:gridCol")
    if count == len(columns):
        return
    if find(table, "a:tr/a:tc[@gridSpan > 1]"):
        raise InputError(f"the table has cells merged across columns, so it must keep its {len(columns)} columns")
    width = sum(column.w for column in columns)
    for members in [columns, *cells_of(table)]:
        remove(*members[count:])
        for _ in range(count - len(members)):
            members[-1].addnext(fresh_copy(members[-1]))
    columns = find(table, "a:tblGrid/a:gridCol")
    total = sum(column.w for column in columns)
    for column in columns:
        column.w = column.w * width // total


def fit_table(frame: Any, address: str) -> None:
    """Lowers the rows, and then shrinks the text, if the table would run into what is below it."""
    table, room = frame.table._tbl, free_height(frame)
    rows, widths = find(table, "a:tr"), [int(width) / EMU for width in find(table, "a:tblGrid/a:gridCol/@w")]
    texts = {cell: Text(frame, cell) for cell in find(table, "a:tr/a:tc") if not find(cell, COVERED)}

    def least_height(row: Any, scale: float) -> float:
        heights = [0.0]
        for column, cell in enumerate(find(row, "a:tc")):
            if cell in texts and cell.rowSpan == 1:
                width = sum(widths[column : column + cell.gridSpan]) - (cell.marL + cell.marR) / EMU
                heights.append(texts[cell].height(width, scale) + (cell.marT + cell.marB) / EMU)
        return max(heights)

    size = max(text.size for text in texts.values())
    smallest = min(size, 10 * page_of(frame.part).height / 540)
    for step in range(int(size - smallest) + 1):
        scale = (size - step) / size
        least = [least_height(row, scale) for row in rows]
        if sum(least) <= room + 1:
            break
    else:
        warn(f"{address}: the table would overflow, needing {sum(least) / room:.0%} of its room; split it")
    for text in texts.values():
        text.resize(scale)
    spare = [max(row.h / EMU - low, 0) for row, low in zip(rows, least, strict=True)]
    share = min(max(room - sum(least), 0) / (sum(spare) or 1), 1)
    for row, low, extra in zip(rows, least, spare, strict=True):
        if share < 0.999 or not extra:
            row.h = round((low + extra * share) * EMU)
    frame.height = sum(row.h for row in rows)
