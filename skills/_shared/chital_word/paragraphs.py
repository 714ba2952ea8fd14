"""Inserts and deletes whole paragraphs."""

import copy
import re
from collections import Counter

from chital_cli import InputError, warn

from .markup import (
    DELETIONS,
    INSERTIONS,
    PARAGRAPH,
    TABLE,
    Element,
    child_at,
    first,
    make,
    mark_properties,
    remove,
    select,
    signature,
    tag,
)
from .package import Package
from .recorder import Recorder, clean_copy, new_run
from .search import LIST_NUMBER, is_numbered
from .text import RUN_PROPERTIES, characters, has_deleted_mark, live_runs, text_of

BLOCKS = (PARAGRAPH, TABLE, tag("sdt"))
LEAD_IN = re.compile(r"[^：:。.]{1,40}[：:。.]")


def is_last(block: Element) -> bool:
    return next(block.itersiblings(*BLOCKS), None) is None


def without_list_number(package: Package, model: Element, text: str) -> str:
    """A number typed before an automatically numbered paragraph would show twice."""
    number = LIST_NUMBER.match(text)
    if not number or not is_numbered(package, model) or LIST_NUMBER.match(text_of(model)):
        return text
    label = number[0].strip()
    if label[-1].isdigit():
        warn(f"Word numbers this paragraph itself; if {label} is meant as its number, leave that out")
    elif number[0][-1].isspace() or label[-1] in "）、．":
        return text[number.end() :]
    return text


def runs_like(model: Element, text: str) -> list[Element]:
    """Takes the model's commonest formatting, and that of its lead-in, such as a bold `Term:`, if both have one."""
    found = [character for character in characters(model) if not character.spans] or characters(model)
    if not found:
        return [new_run(text, first(model, "w:pPr/w:rPr"))]
    looks = {run: repr(signature(run.find(RUN_PROPERTIES))) for run in {character.run for character in found}}
    old, new = LEAD_IN.match("".join(character.value for character in found)), LEAD_IN.match(text)
    body = (found[old.end() :] if old else found) or found
    commonest = Counter(looks[character.run] for character in body).most_common(1)[0][0]
    properties = next(item.run for item in body if looks[item.run] == commonest).find(RUN_PROPERTIES)
    if old and new and old[0][-1] == new[0][-1] and new.end() < len(text) and looks[found[0].run] != commonest:
        return [new_run(new[0], found[0].run.find(RUN_PROPERTIES)), new_run(text[new.end() :], properties)]
    return [new_run(text, properties)]


def new_paragraph(recorder: Recorder, model: Element, text: str) -> Element:
    content = recorder.mark("ins", *runs_like(model, text)) if text else None
    return make("p", clean_copy(first(model, "w:pPr")), content)


def continuation_of(paragraph: Element) -> Element:
    """A model for paragraphs that follow this one on its page."""
    model = copy.deepcopy(paragraph)
    remove(first(model, "w:pPr/w:pageBreakBefore"))
    return model


def insert_paragraph(recorder: Recorder, beside: Element, after: bool, model: Element, text: str) -> Element:
    paragraph = new_paragraph(recorder, model, text)
    (beside.addnext if after else beside.addprevious)(paragraph)
    section = first(beside, "w:pPr/w:sectPr")
    if after and beside.tag == PARAGRAPH and (is_last(paragraph) or section is not None or has_deleted_mark(beside)):
        # The old mark has to stay at the end, so the new mark is the one between the two paragraphs.
        old_mark, new_mark = mark_properties(beside), mark_properties(paragraph)
        new_mark[:0] = list(old_mark.iterchildren(*INSERTIONS, *DELETIONS))
        if section is not None:
            new_mark.addnext(section)
        before, now = paragraph_format(beside), paragraph_format(paragraph)
        if signature(before) != signature(now):
            new_mark.getparent().append(recorder.mark("pPrChange", before))
        recorder.flag(old_mark, "ins")
    else:
        recorder.flag(mark_properties(paragraph), "ins")
    return paragraph


def paragraph_format(paragraph: Element) -> Element:
    properties = child_at(make("p", clean_copy(first(paragraph, "w:pPr"))), "pPr", 0)
    remove(first(properties, "w:rPr"))
    return properties


def delete_content(recorder: Recorder, paragraph: Element) -> None:
    """Comments stay, since they are often the reason for the deletion."""
    for run in live_runs(paragraph):
        if not select(run, "w:commentReference | w:footnoteRef | w:endnoteRef"):
            recorder.delete_run(run)
    for equation in select(paragraph, "m:oMath | m:oMathPara"):
        recorder.delete_run(equation)


def delete_mark(recorder: Recorder, paragraph: Element) -> None:
    """A section break stays. So does the last mark of a cell or story, and the one before it is deleted instead."""
    candidates = list(paragraph.itersiblings(*BLOCKS, preceding=True)) if is_last(paragraph) else [paragraph]
    target = next((block for block in candidates if not has_deleted_mark(block)), None)
    if target is not None and target.tag == PARAGRAPH and first(target, "w:pPr/w:sectPr") is None:
        recorder.flag(mark_properties(target), "del")


def delete_paragraph(recorder: Recorder, paragraph: Element) -> None:
    delete_content(recorder, paragraph)
    delete_mark(recorder, paragraph)


def blocks_between(start: Element, end: Element) -> list[Element]:
    """The paragraphs and tables from one paragraph to another."""
    blocks = [start, *start.itersiblings(*BLOCKS)]
    if end not in blocks:
        raise InputError("`through` must be in a later paragraph of the same cell, text box or body text")
    blocks = [inner for block in blocks[: blocks.index(end) + 1] for inner in content_blocks(block)]
    fields = [kind for block in blocks for kind in select(block, ".//w:fldChar[not(ancestor::w:del)]/@w:fldCharType")]
    if fields.count("begin") != fields.count("end"):
        raise InputError("this holds one end of a field, such as a table of contents; delete all of it or none")
    return blocks


def content_blocks(element: Element) -> list[Element]:
    """The outermost paragraphs and tables in an element, looking inside content controls."""
    if element.tag in (PARAGRAPH, TABLE):
        return [element]
    return [block for child in element for block in content_blocks(child)]
