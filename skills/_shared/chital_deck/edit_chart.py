"""Reads and changes a chart's data, and keeps its formatting."""

from copy import deepcopy
from datetime import date, timedelta
from typing import Any

from chital_cli import InputError, warn
from pptx.chart.xmlwriter import _CategorySeriesXmlWriter

from chital_deck.charts import chart_data
from chital_deck.colours import ACCENTS, colour_element
from chital_deck.shapes import drawing, find, first, remove

SERIES = "c:chart/c:plotArea/*/c:ser"


def points(source: Any) -> list[Any]:
    """The cached values of a series' name, categories or values, with None for a gap."""
    if source is None:
        return []
    holder = first(source, ".//c:lvl[1]", source)
    values = {int(point.get("idx")): first(point, "c:v/text()", "") for point in find(holder, ".//c:pt")}
    count = int(first(source, ".//c:ptCount/@val", len(values)))
    return [values.get(index) for index in range(min(count, 100_000))] or find(source, "c:v/text()")


def read_chart(space: Any) -> tuple[list[Any], list[tuple[str, list[Any]]]]:
    """The categories, and each series' name and values."""
    series = find(space, SERIES)
    categories = points(first(space, f"{SERIES}/*[self::c:cat or self::c:xVal]"))
    if find(space, ".//c:dateAx") and all(str(day).isdigit() for day in categories):
        epoch = date(1904, 1, 1) if space.date_1904 else date(1899, 12, 30)
        categories = [str(epoch + timedelta(int(day))) for day in categories]
    names = [" ".join(filter(None, points(first(one, "c:tx")))) for one in series]
    values = [points(first(one, "c:val | c:yVal")) for one in series]
    return categories, list(zip(names, values, strict=True))


def set_chart(chart: Any, categories: list[Any], series: dict[str, list[Any]], address: str) -> None:
    space = chart._chartSpace
    old = find(space, SERIES)
    if not old or find(space, ".//c:scatterChart | .//c:bubbleChart"):
        raise InputError("only a chart with categories can take new data; replace a scatter or bubble chart's slide")
    if len(series) != len(old) and len({one.getparent() for one in old}) > 1:
        raise InputError(f"the chart combines several types, so it must keep its {len(old)} series, in their order")
    if find(space, ".//c:dateAx") and find(space, f"{SERIES}/c:cat/c:numRef"):
        try:
            categories = [date.fromisoformat(str(day)[:10]) for day in categories]
        except ValueError:
            raise InputError("the chart has a date axis, so its categories must be dates like 2025-07-01") from None
    data = chart_data({"categories": categories, "series": series})
    old_count = len(read_chart(space)[0])

    remove(*old[len(data) :])
    while len(old) < len(data):
        old.append(new_series(old))
    for element, values in zip(old, data, strict=False):
        number_format = first(element, "c:val//c:formatCode/text()", "General")
        writer = _CategorySeriesXmlWriter(values, space.date_1904)
        remove(*find(element, "c:tx | c:cat | c:val"))
        element._insert_tx(writer.tx)
        element._insert_cat(writer.cat)
        element._insert_val(writer.val)
        # The workbook's cells get the format too, since PowerPoint takes it from there when the data is edited.
        first(element, "c:val//c:formatCode").text = values._number_format = str(number_format)
        fit_points(element, old_count, len(categories))
    release_axes(space, address)
    embed_workbook(chart, data, address)


def recolour(fills: list[Any], index: int) -> None:
    for fill in fills:
        fill[:] = [drawing(colour_element(ACCENTS[index % len(ACCENTS)]))]


def new_series(others: list[Any]) -> Any:
    """A copy of the last series, in a theme colour that no other has."""
    copy = deepcopy(others[-1])
    remove(*find(copy, "c:dPt | c:dLbls/c:dLbl | c:trendline | c:errBars | c:extLst"))
    for name in "idx", "order":
        highest = max(int(first(other, f"c:{name}/@val", 0)) for other in others)
        first(copy, f"c:{name}").set("val", str(highest + 1))
    taken = {name for other in others for name in find(other, "c:spPr//a:schemeClr/@val")}
    free = [index for index in range(len(others), len(others) + 6) if ACCENTS[index % 6] not in taken]
    recolour(find(copy, "(c:spPr | c:marker/c:spPr)//a:solidFill"), (free or [len(others)])[0])
    others[-1].addnext(copy)
    return copy


def fit_points(series: Any, before: int, count: int) -> None:
    """Keeps the formatting of single points in step with the number of categories."""
    for path in "c:dPt", "c:dLbls/c:dLbl":
        own = find(series, path)
        if len(own) == 1 and first(own[0], "c:idx/@val") == str(before - 1):
            # A highlight on the last point marks the latest period, so it moves to the new last point.
            first(own[0], "c:idx").set("val", str(count - 1))
        remove(*find(series, f"{path}[c:idx/@val >= {count}]"))
    slices = find(series, "c:dPt")
    if len(slices) == before > 1 and find(series, "../c:varyColors[not(@val='0')]"):
        for index in range(before, count):
            slices.append(deepcopy(slices[-1]))
            slices[-2].addnext(slices[-1])
            first(slices[-1], "c:idx").set("val", str(index))
            remove(*find(slices[-1], "c:extLst"))
            recolour(find(slices[-1], "c:spPr/a:solidFill"), index)


def release_axes(space: Any, address: str) -> None:
    """An axis that was fixed for the old figures would cut off new ones that lie beyond it."""
    for axis in find(space, ".//c:valAx"):
        plots = find(space, f".//c:plotArea/*[c:axId/@val='{first(axis, 'c:axId/@val')}']")
        values: list[float] = []
        for plot in plots:
            rows = [[float(value or 0) for value in points(source)] for source in find(plot, "c:ser/c:val")]
            grouping = first(plot, "c:grouping/@val")
            if grouping != "percentStacked":
                values += map(float, find(plot, "c:ser/c:val//c:v/text()"))
            if grouping == "stacked":
                values += [sum(column) for column in zip(*rows, strict=True)]
        for limit in find(axis, "c:scaling/c:max | c:scaling/c:min") if values else []:
            bound = float(limit.get("val"))
            if max(values) > bound if limit.tag.endswith("max") else min(values) < bound:
                remove(limit, *find(axis, "c:majorUnit"))
                warn(f"{address}: the axis was fixed at {bound:g}, which the new data passes, so it is automatic now")


def embed_workbook(chart: Any, data: Any, address: str) -> None:
    for link in find(chart._chartSpace, "c:externalData"):
        relation = chart.part.rels.get(link.rId)
        if relation is None or relation.is_external or not relation.target_part.partname.endswith(".xlsx"):
            remove(link)
            if relation is not None and chart.part.rels.pop(link.rId).is_external:
                warn(f"{address}: the chart was linked to a workbook outside the deck, and now has its own")
    chart.part.chart_workbook.update_from_xlsx_blob(data.xlsx_blob)
