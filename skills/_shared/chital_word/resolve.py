"""Accepts or rejects tracked changes."""

from collections.abc import Sequence

from .markup import (
    CELL,
    DELETIONS,
    INSERTIONS,
    PARAGRAPH,
    PROPERTY_CHANGES,
    RANGE_MARKERS,
    ROW,
    RUN,
    TABLE,
    Element,
    ancestor,
    first,
    mark_properties,
    remove,
    select,
    tag,
    tags,
    unwrap,
)

CONTINUED_CELL = "w:tcPr/w:vMerge[not(@w:val = 'restart')]"
RESTORED_FORMS = {tag("delText"): tag("t"), tag("delInstrText"): tag("instrText")}
# A record of earlier formatting never holds these, which come before and after the formatting itself.
LEADING = tags("headerReference footerReference")
TRAILING = tags("rPr sectPr cellIns cellDel cellMerge")


def kind_of(mark: Element) -> str:
    if mark.tag in tags("cellIns cellDel"):
        return "cell"
    if mark.tag not in INSERTIONS + DELETIONS:
        return "format"
    owners = {tag("rPr"): "paragraph", tag("trPr"): "row", tag("numPr"): "numbering"}
    return owners.get(mark.getparent().tag, "text")


def resolve(marks: Sequence[Element], accept: bool) -> None:
    """Text goes first, since how two paragraphs are joined depends on whether anything is left in them."""
    kinds = [(kind_of(mark), mark) for mark in marks if mark.getparent() is not None]
    for stage in ("format", "numbering", "text", "row", "cell", "paragraph"):
        for mark in (mark for kind, mark in kinds if kind == stage and mark.getparent() is not None):
            stays = accept == (mark.tag in (*INSERTIONS, tag("cellIns")))
            if stage == "format":
                resolve_format(mark, accept)
            elif stage == "text":
                resolve_text(mark, stays)
            elif stays:
                remove_mark(mark)
            elif stage == "numbering":
                remove(mark.getparent())
            elif stage == "paragraph":
                paragraph = ancestor(mark, PARAGRAPH)
                remove_mark(mark)
                if paragraph is not None:
                    join_with_next(paragraph)
            else:
                remove_from_table(ancestor(mark, ROW if stage == "row" else CELL))


def remove_mark(mark: Element) -> None:
    """Also removes the properties that were there only to hold the mark."""
    parent = mark.getparent()
    remove(mark)
    if parent is not None and not len(parent) and parent.tag in tags("rPr pPr trPr"):
        remove_mark(parent)


def resolve_format(mark: Element, accept: bool) -> None:
    properties = mark.getparent()
    if accept or mark.tag not in PROPERTY_CHANGES:
        remove_mark(mark)
        return
    flags = INSERTIONS + DELETIONS
    leading, trailing = (flags, ()) if properties.tag == tag("rPr") else (LEADING, TRAILING + flags)
    earlier = [item for record in mark for item in record if item.tag not in leading + trailing]
    before, after = ([item for item in properties if item.tag in names] for names in (leading, trailing))
    properties[:] = before + earlier + after


def resolve_text(mark: Element, stays: bool) -> None:
    parent = mark.getparent()
    if stays:
        for node in mark.iter(*RESTORED_FORMS):
            if ancestor(node, *DELETIONS) is mark:
                node.tag = RESTORED_FORMS[node.tag]
        unwrap(mark)
        return
    for marker in list(mark.iter(*RANGE_MARKERS)):
        if ancestor(marker, PARAGRAPH) is ancestor(mark, PARAGRAPH):
            mark.addprevious(marker)
    remove(mark)
    while parent.tag in INSERTIONS + tags("hyperlink fldSimple") and parent.find(f".//{RUN}") is None:
        emptied, parent = parent, parent.getparent()
        if parent is None:
            break
        unwrap(emptied)


def is_empty(paragraph: Element) -> bool:
    return not select(paragraph, ".//w:r[not(w:commentReference)] | .//m:oMath")


def join_with_next(paragraph: Element) -> None:
    """The joined paragraph has the format of the second, unless that has no text."""
    blocks = tags("p tbl sdt")
    following = next(paragraph.itersiblings(*blocks), None)
    if following is None or following.tag != PARAGRAPH:
        previous = next(paragraph.itersiblings(*blocks, preceding=True), None)
        separates_tables = previous is not None and previous.tag == TABLE
        if following is not None and is_empty(paragraph) and not (separates_tables and following.tag == TABLE):
            for heir in select(following, "(.//w:p)[1]"):
                move_content(paragraph, heir)
        return
    if is_empty(following) and not is_empty(paragraph):
        mark = mark_properties(paragraph)
        remove(*mark.iterchildren(*INSERTIONS, *DELETIONS), first(paragraph, "w:pPr/w:sectPr"))
        mark[:0] = select(following, "w:pPr/w:rPr/*[self::w:ins or self::w:del or self::w:moveFrom or self::w:moveTo]")
        for section in select(following, "w:pPr/w:sectPr"):
            mark.addnext(section)
        if not len(mark):
            remove_mark(mark)
        paragraph.extend(select(following, "*[not(self::w:pPr)]"))
        remove(following)
    else:
        move_content(paragraph, following)


def move_content(paragraph: Element, heir: Element) -> None:
    start = len(select(heir, "w:pPr"))
    heir[start:start] = select(paragraph, "*[not(self::w:pPr or self::w:sdt[not(.//w:r)])]")
    remove(paragraph)


def remove_from_table(element: Element) -> None:
    table, row = ancestor(element, TABLE), ancestor(element, ROW)
    if element.tag == ROW and (below := next(element.itersiblings(ROW), None)) is not None:
        # A vertical merge that started in this row now starts in the next.
        for cell, lower in zip(element.iterchildren(CELL), below.iterchildren(CELL)):
            if select(cell, "w:tcPr/w:vMerge[@w:val = 'restart']"):
                for merge in select(lower, CONTINUED_CELL):
                    merge.set(tag("val"), "restart")
    remove(element)
    if element.tag == CELL and row is not None and row.find(f".//{CELL}") is None:
        remove(row)
    if table is not None and table.find(f".//{ROW}") is None:
        remove(table)
