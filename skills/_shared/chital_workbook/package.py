"""A workbook's parts. They are parsed on demand, and only those whose XML has changed are written anew."""

import hashlib
import itertools
import posixpath
import re
from typing import Any, TypeAlias

from chital_cli import InputError
from chital_package import CONTENT_TYPES, Parts, parse, relationships, relationships_name, serialize
from lxml import etree

Element: TypeAlias = etree._Element

MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
RELATIONSHIP = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
RELATIONSHIP_ID = f"{{{RELATIONSHIP}}}id"
NO_RELATIONSHIPS = b'<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships"/>'
OFFICE_TYPE = "application/vnd.openxmlformats-officedocument."
# Parsed XML takes about 25 times its size in memory.
MAX_PARSED_BYTES = 120_000_000

# Excel takes a file for damaged if these elements' children are in any other order.
CHILD_ORDER = {
    "workbook": """fileVersion fileSharing workbookPr workbookProtection bookViews sheets functionGroups
        externalReferences definedNames calcPr oleSize customWorkbookViews pivotCaches smartTagPr smartTagTypes
        webPublishing fileRecoveryPr webPublishObjects extLst""",
    "worksheet": """sheetPr dimension sheetViews sheetFormatPr cols sheetData sheetCalcPr sheetProtection
        protectedRanges scenarios autoFilter sortState dataConsolidate customSheetViews mergeCells phoneticPr
        conditionalFormatting dataValidations hyperlinks printOptions pageMargins pageSetup headerFooter rowBreaks
        colBreaks customProperties cellWatches ignoredErrors smartTags drawing legacyDrawing legacyDrawingHF drawingHF
        picture oleObjects controls webPublishItems tableParts extLst""",
    "sheetPr": "tabColor outlinePr pageSetUpPr",
    "sheetView": "pane selection pivotSelection extLst",
    "c": "f v is extLst",
    "tableColumn": "calculatedColumnFormula totalsRowFormula xmlColumnPr extLst",
    "styleSheet": "numFmts fonts fills borders cellStyleXfs cellXfs cellStyles dxfs tableStyles colors extLst",
    "font": "b i strike condense extend outline shadow u vertAlign sz color name family charset scheme",
    "border": "start left end right top bottom diagonal vertical horizontal",
    "xf": "alignment protection extLst",
    "ser": """idx order tx spPr invertIfNegative pictureOptions marker explosion dPt dLbls trendline errBars cat val
        xVal yVal smooth shape bubbleSize bubble3D extLst""",
}


def tag(name: str) -> str:
    return f"{{{MAIN}}}{name}"


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def is_on(value: str | None) -> bool:
    return value in ("1", "true")


def add(parent: Element, kind: str, /, **attributes: Any) -> Element:
    """Appends an element in its parent's namespace."""
    namespace = parent.tag.rpartition("}")[0]
    return etree.SubElement(parent, f"{namespace}}}{kind}", {key: str(value) for key, value in attributes.items()})


def child(parent: Element, name: str) -> Element:
    """Finds a child, or adds it where the schema wants it."""
    found = parent.find(f"{{*}}{name}")
    if found is not None:
        return found
    order = CHILD_ORDER[local_name(parent)].split()
    later = order[order.index(name) + 1 :]
    element = add(parent, name)
    for sibling in parent:
        # Form controls are wrapped in a choice between versions of Excel.
        wrapped = sibling.find("*/*") if local_name(sibling) == "AlternateContent" else None
        if local_name(sibling if wrapped is None else wrapped) in later:
            sibling.addprevious(element)
            break
    return element


def remove_children(parent: Element, *names: str) -> None:
    for element in list(parent):
        if local_name(element) in names:
            parent.remove(element)


def recount(parent: Element) -> None:
    parent.set("count", str(len(parent)))


class Package:
    def __init__(self, parts: Parts, name: str) -> None:
        self.parts, self.name = parts, name
        self.trees: dict[str, Element] = {}
        self.digests: dict[str, bytes] = {}

    def data(self, part: str) -> bytes:
        if part not in self.parts:
            raise InputError(f"{self.name} is damaged: its part {part} is missing")
        return self.parts[part]

    def tree(self, part: str) -> Element:
        if part not in self.trees:
            if sum(len(self.data(name)) for name in [part, *self.trees]) > MAX_PARSED_BYTES:
                raise InputError(
                    f"{self.name} is too large to edit or recalculate: the limit is {MAX_PARSED_BYTES // 10**6} MB of "
                    "XML, about 3 million cells. Read it with `read_table`, and put the results in a new workbook"
                )
            try:
                # Excel leaves the line breaks in a button's caption unclosed, as in HTML.
                data = self.data(part)
                self.trees[part] = parse(data.replace(b"<br>", b"<br/>") if part.endswith(".vml") else data)
            except etree.XMLSyntaxError as error:
                raise InputError(f"{self.name} is damaged: {part} is not valid XML ({error})") from error
            self.digests[part] = hashlib.sha256(serialize(self.trees[part])).digest()
        return self.trees[part]

    def may_contain(self, part: str, *names: str) -> bool:
        """Spares the parsing of a large sheet that has none of these elements."""
        pattern = rf"[<:](?:{'|'.join(names)})[\s/>]".encode()
        return part in self.trees or bool(re.search(pattern, self.data(part)))

    def current(self, part: str) -> bytes:
        if part in self.trees:
            data = serialize(self.trees[part])
            if hashlib.sha256(data).digest() != self.digests[part]:
                return data
        return self.data(part)

    def current_parts(self) -> Parts:
        return {part: self.current(part) for part in self.parts}

    def relationships(self, part: str) -> dict[str, tuple[str, str]]:
        name = relationships_name(part)
        if name not in self.parts:
            return {}
        return relationships({name: serialize(self.tree(name))}, part)

    def related(self, part: str, *kinds: str) -> list[str]:
        return [target for kind, target in self.relationships(part).values() if kind in kinds and target in self.parts]

    def relate(self, part: str, kind: str, target: str) -> str:
        """Returns the id of the new relationship."""
        self.parts.setdefault(relationships_name(part), NO_RELATIONSHIPS)
        taken = self.relationships(part)
        identifier = next(f"rId{number}" for number in itertools.count(1) if f"rId{number}" not in taken)
        path = posixpath.relpath(f"/{target}", posixpath.dirname(f"/{part}"))
        root = self.tree(relationships_name(part))
        add(root, "Relationship", Id=identifier, Type=f"{RELATIONSHIP}/{kind}", Target=path)
        return identifier

    def content_type(self, part: str) -> str | None:
        """None for a part whose type follows from its extension."""
        entries = self.tree(CONTENT_TYPES)
        return next((entry.get("ContentType") for entry in entries if entry.get("PartName") == f"/{part}"), None)

    def add_part(self, like: str, content_type: str | None, data: bytes) -> str:
        """Names the part as `like`, with the first number that is free."""
        stem, extension = posixpath.splitext(like)
        taken = {name.lower() for name in self.parts}
        names = (f"{stem.rstrip('0123456789')}{number}{extension}" for number in itertools.count(1))
        part = next(name for name in names if name.lower() not in taken)
        self.parts[part] = data
        if content_type:
            add(self.tree(CONTENT_TYPES), "Override", PartName=f"/{part}", ContentType=content_type)
        return part

    def remove_related(self, part: str, kind: str) -> None:
        for identifier, (found, target) in self.relationships(part).items():
            if found == kind:
                self.parts.pop(target, None)
                for name, key, value in (
                    (relationships_name(part), "Id", identifier),
                    (CONTENT_TYPES, "PartName", f"/{target}"),
                ):
                    root = self.tree(name)
                    root[:] = [entry for entry in root if entry.get(key) != value]
