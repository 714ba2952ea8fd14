"""Adds, copies and renames sheets."""

import itertools
import posixpath
import re

from chital_cli import InputError
from chital_package import relationships_name

from chital_workbook.document import Document
from chital_workbook.package import MAIN, OFFICE_TYPE, RELATIONSHIP, RELATIONSHIP_ID, Package, add
from chital_workbook.pivots import source_elements
from chital_workbook.references import TOKEN, Token, is_external, listing, quote, replace_group, rewrite, sheet_of
from chital_workbook.sites import all_sites, mark_resized, rewrite_sites, sheet_sites
from chital_workbook.worksheet import Worksheet

WORKSHEET_TYPE = f"{OFFICE_TYPE}spreadsheetml.worksheet+xml"
EMPTY_SHEET = (
    f'<worksheet xmlns="{MAIN}" xmlns:r="{RELATIONSHIP}"><dimension ref="A1"/><sheetData/></worksheet>'.encode()
)
# A copy gets its own parts of these kinds, and shares pictures and links with the original.
COPIED = {
    *("drawing", "vmlDrawing", "comments", "table", "ctrlProp", "printerSettings", "customProperty"),
    *("chart", "chartEx", "chartStyle", "chartColorStyle", "chartUserShapes", "themeOverride"),
    *("diagramData", "diagramLayout", "diagramQuickStyle", "diagramColors", "diagramDrawing"),
}
SHARED = {"image", "hdphoto", "hyperlink"}


def check_name(document: Document, name: str, renamed: Worksheet | None = None) -> None:
    document.require_unlocked_structure()
    if not re.fullmatch(r"(?!')[^\[\]:*?/\\\x00-\x1f]{1,31}(?<!')", name) or name.casefold() == "history":
        raise InputError(
            f"{name!r} cannot name a sheet: use 1 to 31 characters, without [ ] : * ? / \\ or outer quotes"
        )
    taken = [other for other in document.sheet_names if not renamed or other != renamed.name]
    if name.casefold() in map(str.casefold, taken):
        raise InputError(f"the workbook already has a sheet {name!r}")


def add_sheet(document: Document, name: str, index: int | None = None) -> Worksheet:
    check_name(document, name)
    part = document.package.add_part("xl/worksheets/sheet.xml", WORKSHEET_TYPE, EMPTY_SHEET)
    return list_sheet(document, name, part, index)


def list_sheet(document: Document, name: str, part: str, index: int | None) -> Worksheet:
    entries = document.sheet_entries
    identifier = max(int(entry.get("sheetId")) for entry in entries) + 1
    entry = add(entries, "sheet", name=name, sheetId=identifier)
    entry.set(RELATIONSHIP_ID, document.package.relate(document.part, "worksheet", part))
    if index is not None:
        entries.insert(index, entry)
    # Local names and the active tab know their sheet by its place among the tabs.
    place = entries.index(entry)
    for element in document.defined_names:
        if int(element.get("localSheetId", -1)) >= place:
            element.set("localSheetId", str(int(element.get("localSheetId")) + 1))
    for view in document.root.iter("{*}workbookView"):
        if int(view.get("activeTab", 0)) >= place:
            view.set("activeTab", str(int(view.get("activeTab", 0)) + 1))
    document.sheets.append(Worksheet(document.package, name, part))
    return document.sheets[-1]


def with_sheet_renamed(token: Token, old: str, new: str) -> str | None:
    names = (sheet_of(token) or "").split(":")
    if is_external(token) or old.casefold() not in map(str.casefold, names):
        return None
    return replace_group(
        token, "sheet", quote(":".join(new if name.casefold() == old.casefold() else name for name in names))
    )


def rename_sheet(document: Document, sheet: Worksheet, name: str) -> None:
    check_name(document, name, sheet)
    old, sites = sheet.name, list(all_sites(document))
    in_text = re.compile(rf"(?i)(^|[#']){re.escape(old)}'?!")
    indirect = [site for site in sites if "INDIRECT(" in site.text.upper()]
    if fixed := [
        site for site in indirect if any(in_text.search(token["text"] or "") for token in TOKEN.finditer(site.text))
    ]:
        raise InputError(f"cannot rename {old}: INDIRECT has its name as text in {listing(list(map(str, fixed)))}")
    sources = source_elements(document)

    def rename(token: Token) -> str | None:
        # HYPERLINK("#Sheet!A1") is the usual way to make a table of contents.
        if (token["text"] or "").startswith("#") and in_text.search(token["text"]):
            target = rewrite(token["text"][1:], lambda inner: with_sheet_renamed(inner, old, name))
            return replace_group(token, "text", f"#{target}")
        return with_sheet_renamed(token, old, name)

    rewrite_sites(sites, rename)
    for source in sources:
        if source.get("sheet", "").casefold() == old.casefold():
            source.set("sheet", name)
    for part in document.chart_parts():
        # A pivot chart names its pivot table as `[file]sheet!table`.
        for element in document.package.tree(part).iterfind("{*}pivotSource/{*}name"):
            element.text = element.text.replace(f"]{old}!", f"]{name}!")
    document.sheet_entries[document.sheet_names.index(old)].set("name", name)
    sheet.name = name
    document.warn_of_macros()
    for site in indirect:
        mark_resized(document, site)
    document.is_calculated = False


def copy_sheet(document: Document, source: Worksheet, name: str, index: int | None) -> Worksheet:
    check_name(document, name)
    if kinds := uncopyable_kinds(document.package, source.part):
        raise InputError(f"cannot copy {source.name}, since the copy would lose its {listing(kinds)}")
    copy = list_sheet(document, name, copy_part(document.package, source.part), index)
    # These would make the copy a second selected tab, a second owner of the macros, or the same sheet to a co-author.
    for element in copy.root, *copy.root.iterfind("{*}sheetPr"), *copy.root.iterfind("{*}sheetViews/{*}sheetView"):
        for attribute in list(element.attrib):
            if attribute in ("tabSelected", "codeName") or attribute.endswith("}uid"):
                del element.attrib[attribute]
    tables = rename_copied_tables(document, copy)

    def redirect(token: Token) -> str | None:
        group = "table" if token["table"] else "name"
        if new := tables.get((token[group] or "").casefold()):
            return replace_group(token, group, new)
        return None if ":" in (token["sheet"] or "") else with_sheet_renamed(token, source.name, name)

    rewrite_sites(sheet_sites(document, copy), redirect)
    # As in Excel, the copy gets its own version of each name that refers to the original.
    definitions = {
        element.get("name").casefold(): element for element in document.defined_names if not element.get("localSheetId")
    }
    local = {
        element.get("name").casefold(): element
        for element in document.defined_names
        if document.scope_of(element) is source
    }
    for key, element in (definitions | local).items():
        text = rewrite(element.text or "", redirect)
        if key in local or text != (element.text or ""):
            new = document.define_name(element.get("name"), copy, text)
            new.attrib.update({"hidden": "1"} if element.get("hidden") else {})
    document.is_calculated = False
    return copy


def uncopyable_kinds(package: Package, part: str) -> list[str]:
    kinds = []
    for kind, target in package.relationships(part).values():
        if kind in COPIED:
            kinds += uncopyable_kinds(package, target)
        elif kind not in SHARED:
            kinds.append(kind)
    return kinds


def copy_part(package: Package, part: str) -> str:
    copy = package.add_part(part, package.content_type(part), package.current(part))
    if targets := package.relationships(part):
        package.parts[relationships_name(copy)] = package.current(relationships_name(part))
        for entry in package.tree(relationships_name(copy)):
            kind, target = targets[entry.get("Id")]
            if kind in COPIED:
                entry.set("Target", posixpath.relpath(f"/{copy_part(package, target)}", posixpath.dirname(f"/{copy}")))
    return copy


def rename_copied_tables(document: Document, copy: Worksheet) -> dict[str, str]:
    """A table's name and id must be unique in the workbook. Returns the new names by the old, in folded case."""
    names = {}
    for table in copy.tables:
        others = [other for _, other in document.tables]
        taken = {other.name.casefold() for other in others} | {
            name.get("name").casefold() for name in document.defined_names
        }
        candidates = (f"{table.name}_{number}" for number in itertools.count(2))
        new = names[table.name.casefold()] = next(name for name in candidates if name.casefold() not in taken)
        identifier = max(int(other.root.get("id")) for other in others) + 1
        table.root.attrib.update({"id": str(identifier), "name": new, "displayName": new})
    return names
