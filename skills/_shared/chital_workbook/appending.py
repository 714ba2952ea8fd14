"""Adds rows to the end of a list, and lengthens what covered the list: tables, filters, rules, formulas and charts."""

import re
from collections.abc import Sequence
from copy import deepcopy
from functools import partial

from chital_cli import InputError

from chital_workbook import sheet_ranges
from chital_workbook.document import Document
from chital_workbook.formatting import add_merges, copy_row_format
from chital_workbook.lists import find_list
from chital_workbook.package import local_name
from chital_workbook.pivots import pivot_sources
from chital_workbook.references import (
    MAX_ROWS,
    Area,
    Token,
    area_of,
    corners_of,
    listing,
    parse_area,
    replace_group,
    respell,
    rewrite,
    translate,
)
from chital_workbook.shift import Shift
from chital_workbook.shifting import shift_sheet
from chital_workbook.sites import Kind, Site, mark_resized, outside_cells, sites_of_references
from chital_workbook.tables import Table
from chital_workbook.values import Content, stored_value
from chital_workbook.worksheet import Worksheet, is_filled
from chital_workbook.writing import Contents, filled, formula_in, with_stored_formulas, write_cells


def append_rows(
    document: Document,
    sheet: Worksheet,
    names: list[str] | None,
    rows: list[list[Content]],
    after: int | None,
    extend: bool,
) -> Area:
    """`names` are the headings that the values go under. Without them, the values fill the list from its left."""
    document.require_unprotected(sheet)
    table = choose_table(sheet, after)
    body = table.body._replace(bottom=after or table.body.bottom) if table else find_list(document, sheet, after)
    columns = columns_named(document, sheet, body, names) if names else range(body.left, body.right + 1)
    if (widest := max(map(len, rows))) > len(columns):
        raise InputError(f"a row has {widest} values, but the list in {sheet.label(body)} has {len(columns)} columns")
    new = body._replace(top=body.bottom + 1, bottom=body.bottom + len(rows))
    if new.bottom > MAX_ROWS:
        raise InputError(f"the data does not fit in a sheet's {MAX_ROWS} rows")
    merges = {
        area for column in body.columns if (area := sheet.merged.get((body.bottom, column))) and len(area.rows) == 1
    }
    given: Contents = {
        (row, column): value
        for row, values in zip(new.rows, rows, strict=True)
        for column, value in zip(columns, values, strict=False)
        if value is not None
    }
    for area in merges:
        if any(area.left < column <= area.right for _, column in given):
            raise InputError(f"each row merges cells as {sheet.label(area)} does; give None for all but the first")
    given = with_stored_formulas(document, sheet, given)

    if is_occupied(sheet, new) or (table and table.area.bottom > body.bottom):
        shift_sheet(document, sheet, Shift(True, new.top, inserted=len(rows)))
    copy_row_format(sheet, body.bottom, new.rows, body.columns)
    add_merges(sheet, [area._replace(top=row, bottom=row) for row in new.rows for area in sorted(merges)])
    extend_features(document, sheet, table, body, new)
    RangeExtension(document, sheet, body, new.bottom, extend).apply()
    contents: Contents = {}
    for column in body.columns:
        if formula := formula_in(sheet, body.bottom, column):
            contents |= filled(formula, (body.bottom, column), new._replace(left=column, right=column))
    write_cells(document, sheet, contents | given)
    return new


def choose_table(sheet: Worksheet, after: int | None) -> Table | None:
    tables = [table for table in sheet.tables if after is None or after in table.body.rows]
    if len(tables) > 1:
        found = ", ".join(f"{table.name} in {table.area}" for table in tables)
        raise InputError(f"{sheet.name} has several tables ({found}); choose one with after=ROW, or use insert_rows")
    return tables[0] if tables else None


def columns_named(document: Document, sheet: Worksheet, body: Area, names: list[str]) -> Sequence[int]:
    """Looks upward from the data, so that each name may be in any row of a header of several."""
    headings: dict[str, list[int]] = {}
    for row in range(body.top, max(0, body.top - 10), -1):
        found: dict[str, list[int]] = {}
        for column in body.columns if row < body.top or len(body.rows) == 1 else []:
            if (value := stored_value(document, sheet.find(row, column))) is not None:
                found.setdefault(re.sub(r"\s|\.0$", "", str(value)), []).append(column)
        headings = found | headings
    keys = [re.sub(r"\s", "", name) for name in names]
    if unclear := [name for name, key in zip(names, keys, strict=True) if len(headings.get(key, [])) != 1]:
        raise InputError(
            f"{sheet.name} does not have exactly one column headed {listing(unclear)}; its headings are "
            f"{listing(list(headings), 30)}. Rename the data's columns, or append lists of values"
        )
    return [headings[key][0] for key in keys]


def is_occupied(sheet: Worksheet, area: Area) -> bool:
    others = [table.area for table in sheet.tables] + [parse_area(pivot.get("ref")) for pivot in sheet.pivot_locations]
    return any(map(area.overlaps, others)) or any(
        is_filled(sheet.find(*place)) or place in sheet.merged for place in area.positions()
    )


def extend_features(document: Document, sheet: Worksheet, table: Table | None, body: Area, new: Area) -> None:
    def ends_with_list(area: Area) -> bool:
        return body.bottom <= area.bottom < new.bottom and area.overlaps(body)

    if table and table.area.bottom == body.bottom:
        table.root.set("ref", str(table.area._replace(bottom=new.bottom)))
        document.resized_names.add(table.name.casefold())
    sheet_ranges.extend_filter(table.root if table else sheet.root, body.bottom, new.bottom)
    for element in outside_cells(sheet):
        owner, attribute, areas = sheet_ranges.covered_areas(element)
        if not any(map(ends_with_list, areas)):
            continue
        if local_name(owner) in sheet_ranges.FORMAT_RULES:
            longer = [area._replace(bottom=new.bottom) if ends_with_list(area) else area for area in areas]
            sheet_ranges.set_areas(element, attribute, longer)
        elif local_name(owner) == "sparkline":
            for row in new.rows:
                sparkline = deepcopy(owner)
                for part in sparkline:
                    part.text = translate(part.text or "", row - body.bottom, 0)
                owner.getparent().append(sparkline)
    for source in pivot_sources(document):
        if source.sheet is sheet and source.element.get("ref") and ends_with_list(source.area):
            source.point_at(document, source.area._replace(bottom=new.bottom), is_resized=True)


class RangeExtension:
    """Lengthens the references that cover the whole list, and reports them and those that end with it but stay."""

    def __init__(self, document: Document, sheet: Worksheet, body: Area, bottom: int, is_wanted: bool) -> None:
        self.document, self.sheet, self.body, self.bottom, self.is_wanted = document, sheet, body, bottom, is_wanted
        self.extended: list[str] = []
        self.left_short: list[str] = []

    def apply(self) -> None:
        for site in sites_of_references(self.document, self.sheet):
            could_be_range = ":" in site.text or site.kind is Kind.CHART
            if could_be_range and (text := rewrite(site.text, partial(self.extend, site))) != site.text:
                site.text = text
        if self.extended:
            self.document.notify(
                f"The rows appended to {self.sheet.name} are now included in {listing(self.extended)}."
            )
        if self.left_short:
            self.document.notify(f"The rows appended to {self.sheet.name} are left out of {listing(self.left_short)}.")

    def extend(self, site: Site, token: Token) -> str | None:
        area, body = area_of(token), self.body
        if not area or not body.bottom <= area.bottom < self.bottom:
            return None
        if not area.overlaps(body) or not site.refers_to(token, self.sheet):
            return None
        is_one_row_list = (
            len(body.rows) == 1 and area.shape == (1, 1) and (":" in token["area"] or site.kind is Kind.CHART)
        )
        if site.kind is Kind.LINK or (len(area.rows) == 1 and not is_one_row_list):
            return None
        # Within the list, a range with a relative end is a running total or a moving average.
        is_inside = site.home is self.sheet and (site.kind is Kind.TABLE or any(map(body.overlaps, site.cells)))
        if is_inside and not corners_of(token["area"])[-1][2]:
            return None
        is_setting = site.kind is Kind.NAME and site.element.get("name").startswith("_xlnm.")
        if not is_setting and (area.top > body.top or not self.is_wanted):
            self.left_short.append(str(site))
            return None
        mark_resized(self.document, site)
        if not is_setting:
            self.extended.append(str(site))
        return replace_group(token, "area", respell(token["area"], area._replace(bottom=self.bottom)))
