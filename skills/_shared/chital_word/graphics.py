"""Replaces pictures, and the data of charts."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from chital_cli import InputError, warn
from chital_package import serialize
from chital_picture import read_picture
from lxml import etree

from .markup import DELETIONS, NAMESPACES, RUN, Element, ancestor, descendants, first, remove, select, tag
from .package import Package
from .recorder import Recorder

WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


def graphics(package: Package, name: str) -> list[Element]:
    found = (item for root in package.roots() for item in descendants(root, tag(name)))
    return [item for item in found if ancestor(item, *DELETIONS) is None and ancestor(item, tag("drawing")) is not None]


def summaries(package: Package, name: str) -> list[str]:
    lines = []
    for number, item in enumerate(graphics(package, name), 1):
        labels = select(ancestor(item, tag("drawing")), "*/wp:docPr/@name | */wp:docPr/@descr")
        lines.append(f"{number} ({package.stories[package.story_of(item)]}): {', '.join(labels)[:80]}")
    return lines


def choose(package: Package, name: str, number: int, what: str) -> Element:
    found = graphics(package, name)
    if not isinstance(number, int) or not 1 <= number <= len(found):
        raise InputError(
            f"there is no {what} {number!r}; the document has {'; '.join(summaries(package, name)) or 'none'}"
        )
    return found[number - 1]


def replace_picture(recorder: Recorder, number: int, path: Path, description: str | None) -> None:
    """The new picture keeps its proportions, and fits into the space of the old one."""
    package = recorder.package
    picture = choose(package, "pic:pic", number, "picture")
    if picture.getparent().tag != tag("a:graphicData") or first(picture, "pic:blipFill/a:blip") is None:
        raise InputError(f"picture {number} is part of a group of shapes, which only Word can change")
    data, kind, (width, height) = read_picture(path)
    story = package.story_of(picture)
    link = package.add_part(story, f"word/media/image.{kind}", data, f"image/{kind}", f"{NAMESPACES['r']}/image")
    drawing = ancestor(picture, tag("drawing"))
    old = recorder.isolate(next(item for item in picture.iterancestors() if item.getparent().tag == RUN))
    new = package.copy(old)
    remove(*select(new, ".//a:srcRect | .//a:blip/a:extLst | w:rPr/w:rPrChange"))
    for blip in select(new, ".//pic:blipFill/a:blip"):
        blip.attrib.clear()
        blip.set(tag("r:embed"), link)
    box = select(drawing, "*/wp:extent")[0]
    scale = min(int(box.get("cx")) / width, int(box.get("cy")) / height)
    for extent in select(new, ".//wp:extent | .//a:xfrm/a:ext"):
        extent.attrib.update({"cx": str(round(width * scale)), "cy": str(round(height * scale))})
    for properties in select(new, ".//wp:docPr"):
        used = [int(value) for root in package.roots() for value in select(root, "//wp:docPr/@id")]
        properties.set("id", str(max(used) + 1))
        if description is not None:
            properties.set("descr", description)
    recorder.place(recorder.mark("ins", new), old, after=True)
    recorder.delete_run(old)


def set_chart_data(
    package: Package, number: int, categories: Sequence[Any], series: Mapping[str, Sequence[float | None]]
) -> None:
    """Charts are the same in Word and PowerPoint, so python-pptx rewrites the series and their workbook."""
    from pptx.chart.data import CategoryChartData
    from pptx.chart.xmlwriter import SeriesXmlRewriterFactory
    from pptx.enum.chart import XL_CHART_TYPE
    from pptx.oxml import parse_xml

    reference = choose(package, "c:chart", number, "chart")
    _, name = package.links(package.story_of(reference))[reference.get(tag("r:id"))]
    root: Any = parse_xml(package.parts[name])
    old = etree.fromstring(serialize(root))
    if select(old, "//c:scatterChart | //c:bubbleChart") or not select(old, "//c:ser"):
        raise InputError(f"chart {number} is a scatter, bubble or empty chart, whose data only Word can change")
    if not len(categories) or not series:
        raise InputError("a chart needs at least one category and one series")
    data: Any = CategoryChartData()
    data.categories = list(categories)
    formats = [item.findtext("c:val//c:formatCode", "General", NAMESPACES) for item in select(old, "//c:ser")]
    for index, (label, values) in enumerate(series.items()):
        data.add_series(label, chart_numbers(label, values, len(categories)), formats[min(index, len(formats) - 1)])
    # All charts with categories share one rewriter, which keeps each series' own kind and formatting.
    SeriesXmlRewriterFactory(XL_CHART_TYPE.LINE, data).replace_series_data(root)
    for link in select(old, "c:externalData/@r:id"):
        if link in package.links(name):
            if package.links(name)[link][1] not in package.parts:
                warn(f"chart {number} was linked to a workbook elsewhere, and now holds its own data")
            package.unlink(name, link)
    link = package.add_part(name, "word/embeddings/chart.xlsx", data.xlsx_blob, WORKBOOK, f"{NAMESPACES['r']}/package")
    root.get_or_add_externalData().rId = link
    package.parts[name] = serialize(root)
    if select(old, "//c:valAx/c:scaling/*[self::c:max or self::c:min]"):
        warn(f"the axis of chart {number} has fixed limits; look at whether the new values fit")


def chart_numbers(label: str, values: Sequence[float | None], count: int) -> list[float | None]:
    try:
        numbers = [math.nan if value is None else float(value) for value in values]
    except (TypeError, ValueError) as error:
        raise InputError(f"the series {label!r} must hold numbers or None ({error})") from None
    if len(numbers) != count:
        raise InputError(f"the series {label!r} has {len(numbers)} values for {count} categories")
    return [number if math.isfinite(number) else None for number in numbers]
