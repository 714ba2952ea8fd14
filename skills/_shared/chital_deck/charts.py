"""Native charts, whose data can be edited in PowerPoint."""

import math
from datetime import date
from typing import Any

from chital_cli import InputError
from chital_text import load_mapping
from pptx.chart.data import CategoryChartData
from pptx.chart.xlsx import CategoryWorkbookWriter
from pptx.enum.chart import (
    XL_CHART_TYPE,
    XL_LABEL_POSITION,
    XL_LEGEND_POSITION,
    XL_MARKER_STYLE,
    XL_TICK_LABEL_POSITION,
    XL_TICK_MARK,
)
from pptx.util import Pt

from chital_deck.colours import solid_fill
from chital_deck.look import Look
from chital_deck.shapes import Box, drawing, find
from chital_deck.styles import set_property

TYPES = {
    "bar": XL_CHART_TYPE.COLUMN_CLUSTERED,
    "barh": XL_CHART_TYPE.BAR_CLUSTERED,
    "stacked": XL_CHART_TYPE.COLUMN_STACKED,
    "line": XL_CHART_TYPE.LINE_MARKERS,
    "pie": XL_CHART_TYPE.PIE,
}
KEYS = ["type", "title", "format", "categories", "series"]


def write_literally(writer: Any, book: Any, sheet: Any) -> None:
    """Keeps a label like `=A1` from becoming a formula in the chart's workbook."""
    sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
    CategoryWorkbookWriter._populate_worksheet(writer, book, sheet)


def number(value: Any) -> float | None:
    if value is None or (isinstance(value, str) and value in ("", "null", "~")):
        return None
    try:
        if math.isfinite(float(value)):
            return float(value)
    except (TypeError, ValueError):
        pass
    raise InputError(f"the chart's value {value!r} is not a plain number")


def chart_data(spec: dict[str, Any]) -> Any:
    categories, series = spec.get("categories"), spec.get("series")
    if not (categories and series and isinstance(categories, list) and isinstance(series, dict)):
        raise InputError("a chart needs `categories: [...]`, and `series:` with a line `name: [...]` for each")
    if any(letter in spec.get("format", "") for letter in "<>&"):
        raise InputError("a chart's format cannot contain <, > or &")
    kind: Any = CategoryChartData
    data = kind(spec.get("format", "General"))
    data.categories = categories if all(isinstance(one, date) for one in categories) else list(map(str, categories))
    for name, values in series.items():
        if not isinstance(values, list) or len(values) != len(categories):
            raise InputError(f"the series {name!r} needs {len(categories)} values, one for each category")
        data.add_series(str(name), [number(value) for value in values])
    writer = data._workbook_writer
    writer._populate_worksheet = lambda book, sheet: write_literally(writer, book, sheet)
    return data


def add_chart(slide: Any, source: str, box: Box, look: Look) -> Any:
    spec = load_mapping(source, "the chart")
    if unknown := [key for key in spec if key not in KEYS]:
        raise InputError(f"a chart has no {unknown[0]!r}; it takes {', '.join(KEYS)}")
    kind = str(spec.get("type", "bar"))
    if kind not in TYPES:
        raise InputError(f"the chart's type must be one of {', '.join(TYPES)}, not {kind!r}")
    data = chart_data(spec)
    if kind == "pie" and (len(data) > 1 or any(value is not None and value < 0 for value in data[0].values)):
        raise InputError("a pie takes one series, without negative values")
    frame = slide.shapes.add_chart(TYPES[kind], *box.emu(), data)
    chart, size = frame.chart, round(look.unit * (14 if box.width > 380 * look.unit else 12))
    chart.font.size = Pt(size)
    chart.has_title = bool(spec.get("title"))
    if chart.has_title:
        chart.chart_title.text_frame.text = str(spec["title"])
        font = chart.chart_title.text_frame.paragraphs[0].runs[0].font
        font.size, font.bold = Pt(size + 1), False
        chart.chart_title.include_in_layout = False
    chart.has_legend = kind == "pie" or len(data) > 1
    if chart.has_legend:
        chart.legend.position, chart.legend.include_in_layout = XL_LEGEND_POSITION.BOTTOM, False

    plot = chart.plots[0]
    plot.vary_by_categories = kind == "pie"
    labelled = kind == "pie" or (kind in ("bar", "barh") and len(data) * len(data.categories) <= 16)
    for series in plot.series:
        if labelled:
            labels = series.data_labels
            labels.show_value, labels.show_percentage = kind != "pie", kind == "pie"
            labels.number_format = "0%" if kind == "pie" else data.number_format
            labels.position, labels.font.size = XL_LABEL_POSITION.OUTSIDE_END, Pt(size)
        if kind == "line":
            series.smooth, series.marker.style, series.marker.size = False, XL_MARKER_STYLE.CIRCLE, 7
    if kind in ("bar", "barh", "stacked"):
        plot.gap_width = 60
        # PowerPoint would otherwise choose an axis that starts above zero, which distorts bars.
        if all(value is None or value >= 0 for series in data for value in series.values):
            chart.value_axis.minimum_scale = 0
    if kind != "pie":
        style_axes(chart, labelled, horizontal=kind == "barh", ink=look.ink)
    colour_series(chart, kind, look)
    for properties in find(chart._chartSpace, ".//a:defRPr | .//a:rPr"):
        for child in solid_fill(look.ink), *look.fonts:
            set_property(properties, drawing(child))
    for properties in find(chart._chartSpace, ".//a:rPr | .//a:endParaRPr"):
        properties.set("lang", look.language)
    # Without these, PowerPoint rounds the chart's corners and may give it a background of its own.
    space = chart._chartSpace
    space.insert(len(find(space, "c:date1904")), drawing('<c:roundedCorners val="0"/>'))
    space.chart.addnext(drawing("<c:spPr><a:noFill/><a:ln><a:noFill/></a:ln></c:spPr>"))
    return frame


def series_fill(accents: list[str], index: int) -> str:
    """When the colours run out, they come round again paler."""
    return solid_fill(accents[index % len(accents)], 0.6 ** (index // len(accents)))


def colour_series(chart: Any, kind: str, look: Look) -> None:
    series = list(chart.plots[0].series)
    for index, item in enumerate(series[0].points if kind == "pie" else series):
        fill = series_fill(look.accents, index)
        if kind == "line":
            set_outline(item.format, fill, 2.25)
            set_outline(item.marker.format, fill, 0.75)
        properties = (item.marker if kind == "line" else item).format._element.get_or_add_spPr()
        properties.insert(0, drawing(fill))
        if kind in ("bar", "barh", "stacked"):
            item.invert_if_negative = False


def set_outline(chart_format: Any, fill: str, width: float) -> None:
    chart_format.line.width = Pt(width)
    chart_format._element.spPr.ln.insert(0, drawing(fill))


def style_axes(chart: Any, labelled: bool, horizontal: bool, ink: str) -> None:
    categories, values = chart.category_axis, chart.value_axis
    categories.major_tick_mark = values.major_tick_mark = XL_TICK_MARK.NONE
    categories.tick_label_position, categories.reverse_order = XL_TICK_LABEL_POSITION.LOW, horizontal
    set_outline(categories.format, solid_fill(ink, 0.3), 0.75)
    values.format.line.fill.background()
    values.visible = values.has_major_gridlines = not labelled
    if not labelled:
        set_outline(values.major_gridlines.format, solid_fill(ink, 0.15), 0.75)
