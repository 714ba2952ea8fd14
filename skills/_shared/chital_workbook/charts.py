"""Adds native charts, and points existing ones at other cells."""

import io
from copy import deepcopy
from typing import Any, NamedTuple

import xlsxwriter
from chital_cli import InputError
from chital_package import parse, read_parts
from chital_theme import INK, MUTED, PALETTE, RULE

from chital_workbook.document import Document
from chital_workbook.package import OFFICE_TYPE, RELATIONSHIP_ID, Element, add, child, local_name, remove_children
from chital_workbook.references import TOKEN, Area, area_of, sheet_of
from chital_workbook.worksheet import Worksheet

KINDS = ("column", "bar", "line", "area", "pie", "doughnut", "scatter")
MAX_SERIES = 255
DRAWING = "http://schemas.openxmlformats.org/drawingml/2006/spreadsheetDrawing"


class Series(NamedTuple):
    """References, such as `Sales!$B$2:$B$9`."""

    name: str
    categories: str
    values: str


def find_range(document: Document, home: Worksheet, text: str) -> tuple[Worksheet, Area]:
    token = TOKEN.fullmatch(text.strip().removeprefix("="))
    if not token or not (area := area_of(token)):
        raise InputError(f"{text!r} is not a range such as A1:C9 or 'Sheet 2'!A1:C9")
    name = sheet_of(token)
    sheet = document.sheet(name) if name else home
    return sheet, sheet.clip(area)


def series_in(document: Document, home: Worksheet, data: str | list[str], by_rows: bool) -> list[Series]:
    """The first column holds the categories, and each other column a series under its name. `by_rows` turns that."""
    lines = []
    for text in [data] if isinstance(data, str) else data:
        sheet, area = find_range(document, home, text)
        for line in area.rows if by_rows else area.columns:
            if by_rows:
                name, rest = Area(line, area.left, line, area.left), Area(line, area.left + 1, line, area.right)
            else:
                name, rest = Area(area.top, line, area.top, line), Area(area.top + 1, line, area.bottom, line)
            lines.append((sheet.name, name, rest))
    shapes = {rest.shape for _, _, rest in lines}
    if not 2 <= len(lines) <= MAX_SERIES + 1 or len(shapes) > 1 or 0 in shapes.pop():
        raise InputError(f"{data} must have a header, categories and 1 to {MAX_SERIES} series, all of one length")
    categories = lines[0][2].absolute(lines[0][0])
    return [Series(name.absolute(sheet), categories, rest.absolute(sheet)) for sheet, name, rest in lines[1:]]


class Chart:
    def __init__(self, document: Document, sheet: Worksheet, part: str) -> None:
        self.document, self.sheet, self.root = document, sheet, document.package.tree(part)

    def __repr__(self) -> str:
        return f"Chart({self.title!r}, {self.series})"

    @property
    def title(self) -> str:
        pieces = self.root.xpath(
            "*[local-name()='chart']/*[local-name()='title']//*[local-name()='t' or local-name()='v']"
        )
        return "".join(piece.text or "" for piece in pieces)

    @property
    def series(self) -> list[Series]:
        return [
            Series(*(element.findtext(f"{{*}}{role}/*/{{*}}f", "") for role in roles_of(element)))
            for element in self.series_elements
        ]

    @property
    def series_elements(self) -> list[Element]:
        return list(self.root.iterfind("{*}chart/{*}plotArea/*/{*}ser"))

    def set_range(self, data: str | list[str], by_rows: bool = False) -> None:
        """Takes `data` as `add_chart` does. Existing series keep their look, and any beyond the new range are removed."""
        self.document.require_unprotected(self.sheet)
        wanted, elements = series_in(self.document, self.sheet, data, by_rows), self.series_elements
        if not elements or any(self.root.find(path) is not None for path in ("{*}pivotSource", ".//{*}bubbleChart")):
            raise InputError(
                "the range of a pivot chart, a bubble chart or a newer kind such as a waterfall cannot be set"
            )
        if len(wanted) != len(elements) and len({element.getparent() for element in elements}) > 1:
            raise InputError(f"this chart combines several kinds, so the range must have its {len(elements)} series")
        for element in elements[len(wanted) :]:
            element.getparent().remove(element)
        while len(elements) < len(wanted):
            elements.append(self.add_series(elements[-1]))
        for element, series in zip(elements, wanted, strict=False):
            for role, text in zip(roles_of(element), series, strict=True):
                source = child(element, role)
                del source[:]
                add(add(source, "strRef" if role == "tx" else "numRef"), "f").text = text
                self.document.repointed.add(source[0][0])

    def add_series(self, model: Element) -> Element:
        element = deepcopy(model)
        remove_children(element, "dPt", "trendline", "errBars", "extLst")
        for name in "idx", "order":
            number = max(int(found.get("val")) for found in self.root.iterfind(f".//{{*}}ser/{{*}}{name}")) + 1
            child(element, name).set("val", str(number))
        used = {color.get("val") for color in self.root.iterfind(".//{*}ser//{*}srgbClr")}
        color = next((color for color in PALETTE if color not in used), PALETTE[number % len(PALETTE)])
        for fill in element.findall("{*}spPr//{*}solidFill") + element.findall("{*}marker//{*}solidFill"):
            del fill[:]
            add(fill, "srgbClr", val=color)
        model.addnext(element)
        return element


def roles_of(series: Element) -> tuple[str, str, str]:
    is_xy = local_name(series.getparent()) in ("scatterChart", "bubbleChart")
    return ("tx", "xVal", "yVal") if is_xy else ("tx", "cat", "val")


def add_chart(
    document: Document, sheet: Worksheet, kind: str, series: list[Series], place: Area, title: str, stacked: bool
) -> Chart:
    if kind not in KINDS:
        raise InputError(f"a chart's kind must be one of: {', '.join(KINDS)}")
    if stacked and kind not in ("column", "bar", "area"):
        raise InputError("only a column, bar or area chart can be stacked")
    if kind == "pie" and len(series) > 1:
        raise InputError("a pie shows one series; give the categories and one column, as in ['A1:A5', 'C1:C5']")
    package = document.package
    points = max(find_range(document, sheet, series[0].values)[1].shape)
    generated = generate(document.sheet_names, kind, series, points, title, stacked)
    if not package.related(sheet.part, "drawing"):
        empty = f'<xdr:wsDr xmlns:xdr="{DRAWING}"/>'.encode()
        drawing = package.add_part("xl/drawings/drawing.xml", f"{OFFICE_TYPE}drawing+xml", empty)
        child(sheet.root, "drawing").set(RELATIONSHIP_ID, package.relate(sheet.part, "drawing", drawing))
    drawing = package.related(sheet.part, "drawing")[0]
    part = package.add_part(
        "xl/charts/chart.xml", f"{OFFICE_TYPE}drawingml.chart+xml", generated["xl/charts/chart1.xml"]
    )

    anchor = parse(generated["xl/drawings/drawing1.xml"])[0]
    anchor.find(".//{*}chart").set(RELATIONSHIP_ID, package.relate(drawing, "chart", part))
    number = max((int(shape.get("id")) for shape in package.tree(drawing).iter("{*}cNvPr")), default=1) + 1
    anchor.find(".//{*}cNvPr").attrib.update({"id": str(number), "name": f"Chart {number}", "descr": title})
    position_anchor(anchor, place)
    package.tree(drawing).append(anchor)
    chart = Chart(document, sheet, part)
    for reference in list(chart.root.iter("{*}f")):
        remove_children(reference.getparent(), "numCache", "strCache")
        document.repointed.add(reference)
    return chart


def position_anchor(anchor: Element, place: Area) -> None:
    """A chart fills a range of cells. At a single cell, it is 16 by 9 centimetres, whatever the columns' widths."""
    for name, row, column in ("from", place.top - 1, place.left - 1), ("to", place.bottom, place.right):
        for element, value in zip(anchor.find(f"{{*}}{name}"), (column, 0, row, 0), strict=True):
            element.text = str(value)
    anchor.set("editAs", "oneCell")
    if place.shape == (1, 1):
        anchor.tag = f"{{{DRAWING}}}oneCellAnchor"
        anchor.attrib.clear()
        anchor.replace(anchor.find("{*}to"), add(anchor, "ext", cx=5_760_000, cy=3_240_000))


def generate(
    sheets: list[str], kind: str, series: list[Series], points: int, title: str, stacked: bool
) -> dict[str, bytes]:
    """Has XlsxWriter draw the chart in an empty workbook with the same sheets, and returns that workbook's parts."""
    output = io.BytesIO()
    with xlsxwriter.Workbook(output, {"in_memory": True}) as book:
        first, *_ = [book.add_worksheet(name) for name in sheets]
        chart = book.add_chart({"type": kind} | ({"subtype": "stacked"} if stacked else {}))
        for index, references in enumerate(series):
            options = {role: f"={text}" for role, text in references._asdict().items()}
            chart.add_series(options | series_look(kind, f"#{PALETTE[index % len(PALETTE)]}", points, stacked))
        font, is_round = {"size": 9, "color": f"#{MUTED}"}, kind in ("pie", "doughnut")
        chart.set_title({"name": title, "name_font": {"size": 13, "color": f"#{INK}"}} if title else {"none": True})
        chart.set_legend({"position": "bottom", "font": font} if len(series) > 1 or is_round else {"none": True})
        chart.set_chartarea({"border": {"color": f"#{RULE}"}})
        if not is_round:
            grid = {"visible": True, "line": {"color": f"#{RULE}"}}
            categories = {
                "num_font": font,
                "line": {"color": f"#{RULE}"},
                "major_tick_mark": "none",
                "label_position": "low",
            }
            values = {"num_font": font, "line": {"none": True}, "major_tick_mark": "none", "major_gridlines": grid}
            if kind == "bar":
                # Bars read from the top down, like the rows that they come from.
                categories, values = values | {"label_position": "high"}, categories | {"reverse": True}
            chart.set_x_axis(categories)
            chart.set_y_axis(values)
        first.insert_chart("A1", chart)
    return read_parts(output.getvalue())


def series_look(kind: str, color: str, points: int, stacked: bool) -> dict[str, Any]:
    if kind in ("pie", "doughnut"):
        slices = [
            {"fill": {"color": f"#{PALETTE[index % len(PALETTE)]}"}, "border": {"color": "white"}}
            for index in range(points)
        ]
        labels = {"position": "outside_end"} if kind == "pie" else {"font": {"color": "white"}}
        return {"points": slices, "data_labels": {"percentage": True, **labels}}
    if kind == "line":
        return {"line": {"color": color, "width": 2.25}}
    if kind == "scatter":
        return {"marker": {"type": "circle", "size": 6, "fill": {"color": color}, "border": {"color": color}}}
    return {"fill": {"color": color, "transparency": 35 if kind == "area" and not stacked else 0}, "gap": 70}
