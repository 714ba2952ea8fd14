"""Keeps the figures that a chart saves beside its references, which previews and pasted copies show, up to date."""

from chital_workbook.dependencies import Resolver
from chital_workbook.document import Document
from chital_workbook.package import Element, add, local_name, remove_children
from chital_workbook.references import Area
from chital_workbook.sites import chart_sites
from chital_workbook.values import Stored, escape, number_text, stored_value
from chital_workbook.worksheet import Worksheet

CACHES = {"numRef": "numCache", "strRef": "strCache", "multiLvlStrRef": "multiLvlStrCache"}


def refresh_chart_caches(document: Document) -> None:
    """A chart whose cells have not changed is left as it is."""
    resolver = Resolver(document)
    for site in list(chart_sites(document)):
        reference = site.element.getparent()
        inputs = resolver.inputs(site.text, None)
        # Only Excel can work out the cells of a name such as OFFSET(...), and it does so on load.
        if local_name(reference) not in CACHES or inputs.functions or not inputs.areas:
            continue
        is_repointed = site.element in document.repointed or inputs.names & document.resized_names
        if is_repointed or any(sheet.has_changes_in(area) for sheet, area in inputs.areas):
            write_cache(document, reference, [(sheet, sheet.clip(area)) for sheet, area in inputs.areas])


def write_cache(document: Document, reference: Element, areas: list[tuple[Worksheet, Area]]) -> None:
    role = local_name(reference.getparent())
    if local_name(reference) == "multiLvlStrRef":
        write_levels(document, reference, *areas[0])
        return
    shows_hidden = reference.getroottree().find(".//{*}plotVisOnly[@val='0']") is not None
    places = [(sheet, place) for sheet, area in areas for place in area.positions()]
    places = [(sheet, place) for sheet, place in places if shows_hidden or role == "tx" or not sheet.is_hidden(*place)]
    values = [stored_value(document, sheet.find(*place)) for sheet, place in places]
    if role in ("cat", "xVal"):
        kind = "strRef" if any(isinstance(value, str) for value in values) else "numRef"
        reference.tag = reference.tag.replace(local_name(reference), kind)
    code = reference.findtext("{*}numCache/{*}formatCode")
    cache = new_cache(reference)
    if local_name(reference) == "numRef":
        values = [value if isinstance(value, float) else None for value in values]
        if not code:
            code = document.styles.number_format(places[0][0].style_at(*places[0][1])) if places else "General"
        add(cache, "formatCode").text = code
    add(cache, "ptCount", val=len(values))
    add_points(cache, values)


def write_levels(document: Document, reference: Element, sheet: Worksheet, area: Area) -> None:
    """Categories with several levels are saved from the innermost level outward."""
    rows = [[stored_value(document, sheet.find(row, column)) for column in area.columns] for row in area.rows]
    old_levels = len(reference.findall("{*}multiLvlStrCache/{*}lvl"))
    is_across = len(area.rows) == old_levels != len(area.columns) or (
        not old_levels and len(area.rows) < len(area.columns)
    )
    levels = rows if is_across else [list(column) for column in zip(*rows, strict=True)]
    cache = new_cache(reference)
    add(cache, "ptCount", val=len(levels[0]))
    for level in reversed(levels):
        add_points(add(cache, "lvl"), level)


def new_cache(reference: Element) -> Element:
    remove_children(reference, *CACHES.values())
    cache = add(reference, CACHES[local_name(reference)])
    reference.find("{*}f").addnext(cache)
    return cache


def add_points(parent: Element, values: list[Stored]) -> None:
    for index, value in enumerate(values):
        if value is not None:
            add(add(parent, "pt", idx=index), "v").text = (
                number_text(value) if isinstance(value, float) else escape(str(value))
            )
