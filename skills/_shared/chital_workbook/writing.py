"""Writes values and formulas into cells, after checking that none of them would harm the workbook."""

from chital_cli import InputError

from chital_workbook.document import PROTECTION_ADVICE, Document
from chital_workbook.formulas import Formula, stored_form
from chital_workbook.references import MAX_COLUMNS, MAX_ROWS, Area, Position, Token, address, parse_area, translate
from chital_workbook.sites import all_sites, rewrite_sites
from chital_workbook.tables import Table
from chital_workbook.values import Content, escape, number_text, store
from chital_workbook.worksheet import FORMULA, Worksheet

Contents = dict[Position, Content]

# `{row}` is replaced by this row while a formula is checked, so that a whole column of it is checked only once.
PLACEHOLDER_ROW = "1048573"


def table_at(sheet: Worksheet, row: int, column: int) -> str | None:
    return next((table.name for table in sheet.tables if table.area.contains(row, column)), None)


def with_stored_formulas(document: Document, sheet: Worksheet, contents: Contents) -> Contents:
    checked: dict[tuple[str, str | None], str] = {}
    stored, names = dict(contents), document.sheet_names
    for (row, column), content in contents.items():
        if isinstance(content, Formula):
            key = content.text, table_at(sheet, row, column)
            if key not in checked:
                try:
                    checked[key] = stored_form(content.text.replace("{row}", PLACEHOLDER_ROW), names, key[1])
                except InputError as error:
                    cause = str(error).replace(PLACEHOLDER_ROW, "{row}")
                    raise InputError(f"{sheet.label(address(row, column))}: {cause}") from None
            text = checked[key].replace(PLACEHOLDER_ROW, str(row)) if "{row}" in content.text else checked[key]
            stored[row, column] = Formula(text, content.array)
    return stored


def filled(formula: Formula, origin: Position, area: Area) -> Contents:
    """The formula at `origin`, copied to each cell of an area."""
    top, left = origin
    return {
        (row, column): Formula(translate(formula.text, row - top, column - left), formula.array)
        for row, column in area.positions()
    }


def formula_in(sheet: Worksheet, row: int, column: int) -> Formula | None:
    """A cell's formula, if it is one that can be copied."""
    text, array = sheet.formula_at(row, column), sheet.arrays.get((row, column))
    return Formula(text, bool(array)) if text and (not array or array.shape == (1, 1)) else None


def write_cells(document: Document, sheet: Worksheet, contents: Contents) -> None:
    """Formulas must be in their stored form. Nothing is written if any cell is refused."""
    check_cells(document, sheet, contents)
    for table in sheet.tables:
        check_table(sheet, table, contents)
    had_formulas = False
    for place, content in contents.items():
        if content is None and sheet.find(*place) is None:
            continue
        cell = sheet.cell(*place)
        if (formula := cell.find(FORMULA)) is not None:
            had_formulas = True
            if formula.get("t") == "shared":
                sheet.unshare_formulas()
        sheet.arrays.pop(place, None)
        if isinstance(content, Formula) and content.array:
            sheet.arrays[place] = Area(*place, *place)
        store(document, cell, content)
        sheet.edited.add(cell)
    if had_formulas:
        document.drop_calculation_chain()
    for table in sheet.tables:
        update_table(document, sheet, table, contents)
    document.is_calculated = False


def check_cells(document: Document, sheet: Worksheet, contents: Contents) -> None:
    is_protected = document.is_protected(sheet)
    pivots = [parse_area(location.get("ref")) for location in sheet.pivot_locations]
    arrays = set()
    for place, content in contents.items():
        if place[0] > MAX_ROWS or place[1] > MAX_COLUMNS:
            raise InputError(f"the data does not fit in a sheet's {MAX_ROWS} rows and {MAX_COLUMNS} columns")
        merged, cause = sheet.merged.get(place), None
        if merged and content is not None and place != merged[:2]:
            cause = f"is hidden in the merged cells {merged}; write to {address(merged.top, merged.left)}"
        elif merged and isinstance(content, Formula) and content.array:
            cause = "is merged, so it cannot hold an array formula"
        elif any(pivot.contains(*place) for pivot in pivots):
            cause = "is part of a pivot table; change its source data instead"
        elif is_protected and document.styles.is_locked(sheet.style_at(*place)):
            cause = f"is locked, on a protected sheet; {PROTECTION_ADVICE}"
        if cause:
            raise InputError(f"{sheet.label(address(*place))} {cause}")
        if place in sheet.arrays:
            arrays.add(sheet.arrays[place])
    for array in arrays:
        if not all(place in contents for place in array.positions()):
            raise InputError(f"{sheet.label(array)} is one array formula; replace or clear all its cells at once")


def header_area(sheet: Worksheet, table: Table, contents: Contents) -> Area | None:
    """A table's header, with the new names to its right. As in Excel, those become columns of the table."""
    area = table.area
    if area.top == table.body.top:
        return None
    while isinstance(contents.get((area.top, area.right + 1)), str) and not table.is_linked:
        strip = area._replace(left=area.right + 1, right=area.right + 1)
        others = [other.area for other in sheet.tables] + [*sheet.merged.values(), *sheet.arrays.values()]
        if any(strip.overlaps(other) for other in others):
            break
        area = area._replace(right=strip.right)
    return area._replace(bottom=area.top)


def check_table(sheet: Worksheet, table: Table, contents: Contents) -> None:
    """Also turns numbers in the header and totals rows into text, which is all that Excel allows there."""
    header = header_area(sheet, table, contents)
    totals = table.area._replace(top=table.body.bottom + 1)
    for place in [*(header.positions() if header else []), *totals.positions()]:
        if isinstance(number := contents.get(place), int | float):
            contents[place] = number_text(number)
    if not header:
        return
    old_names = dict(enumerate(table.column_names))
    names = [contents.get(place, old_names.get(index)) for index, place in enumerate(header.positions())]
    texts = {name.casefold() for name in names if isinstance(name, str) and 0 < len(name) <= 255}
    if len(texts) < len(names):
        raise InputError(f"{sheet.label(header)} is the header of the table {table.name}, so it needs distinct texts")


def update_table(document: Document, sheet: Worksheet, table: Table, contents: Contents) -> None:
    header = header_area(sheet, table, contents)
    while header and table.area.right < header.right:
        table.widen()
    renamed = {}
    for index, (column, old) in enumerate(zip(table.area.columns, table.column_names, strict=True)):
        if header and isinstance(new := contents.get((header.top, column)), str) and new != old:
            table.columns[index].set("name", escape(new).replace("\n", "_x000a_"))
            renamed[old] = new
        if table.body.bottom < table.area.bottom and (table.area.bottom, column) in contents:
            total = contents[table.area.bottom, column]
            label, formula = (
                total if isinstance(total, str) else None,
                total.text if isinstance(total, Formula) else None,
            )
            table.set_total(index, label, formula)

    def rename(token: Token) -> str | None:
        return table.with_columns_renamed(token, renamed)

    if renamed:
        rewrite_sites(all_sites(document), rename)
