"""Replaces text inside a paragraph, keeping the formatting, links, fields and anchors around it."""

from chital_cli import warn
from chital_theme import WIDE

from .differences import Difference, differences
from .markup import RUN, Element, child_at, first, make, remove, select, tag
from .recorder import Recorder, new_run, set_text
from .text import RUN_PROPERTIES, Character, Span, characters, live_runs, text_of

CONTENT_CONTROL = tag("sdt")


def cut(recorder: Recorder, paragraph: Element, *offsets: int) -> list[Character]:
    """Splits runs so that none crosses any of the offsets, and returns the paragraph's characters."""
    found = characters(paragraph)
    for offset in sorted(set(offsets), reverse=True):
        if offset < len(found) and (character := found[offset]).offset:
            text, tail = character.node.text, make("t")
            set_text(character.node, text[: character.offset])
            set_text(tail, text[character.offset :])
            character.node.addnext(tail)
            recorder.split_before(tail)
        elif offset < len(found):
            recorder.split_before(character.node)
    return characters(paragraph)


def replace_passage(recorder: Recorder, paragraph: Element, start: int, end: int, new: str) -> None:
    old = characters(paragraph)[start:end]
    changes = differences("".join(character.value for character in old), new)
    if changes and old and select(old[0].node, "ancestor::w:sdt[1]/w:sdtPr/w:showingPlcHdr"):
        changes = [Difference(0, len(old), new)]
    for change in reversed(changes):
        found = cut(recorder, paragraph, start + change.start, start + change.end)
        if change.end > change.start:
            overwrite(recorder, paragraph, found, found[start + change.start : start + change.end], change.text)
        elif found:
            # Later differences have been applied, so the passage has a following character if it had one at first.
            passage = found[start : start + change.start + (change.start < len(old))]
            insert(recorder, found, passage or found[:1], start + change.start, change.text)
        else:
            run = new_run(change.text, first(paragraph, "w:pPr/w:rPr"))
            paragraph.append(recorder.mark("ins", run))


def set_paragraph_text(recorder: Recorder, paragraph: Element, text: str) -> None:
    replace_passage(recorder, paragraph, 0, len(text_of(paragraph)), text)


def overwrite(recorder: Recorder, paragraph: Element, found: list[Character], old: list[Character], text: str) -> None:
    """The new text looks like the first old character that is outside links and fields, if any is."""
    model = min(old, key=lambda character: len(character.spans))
    last = next(character for character in reversed(old) if character.spans == model.spans)
    runs = [recorder.isolate(node) for node in dict.fromkeys(character.node for character in old)]
    if text:
        recorder.place(recorder.mark("ins", run_like(model, text)), last.run, after=True)
    # A field whose result is deleted must go as well, or Word would bring the text back.
    deleted = set(old)
    surviving = {span for character in found if character not in deleted for span in character.spans}
    for span in dict.fromkeys(span for character in old for span in character.spans):
        if span not in surviving and not (text and span in model.spans):
            runs += field_runs(recorder, paragraph, span)
    for run in live_runs(paragraph):
        if run in runs:
            release_controls(run)
            recorder.delete_run(run)


def field_runs(recorder: Recorder, paragraph: Element, span: Span) -> list[Element]:
    if span.end is None or span.end is span.start:
        return []
    start, end = recorder.isolate(span.start), recorder.isolate(span.end)
    runs = live_runs(paragraph)
    return runs[runs.index(start) : runs.index(end) + 1]


def insert(recorder: Recorder, found: list[Character], passage: list[Character], offset: int, text: str) -> None:
    """The new text continues the word before it, or else starts the word after it."""
    before = found[offset - 1] if offset and found[offset - 1] in passage else None
    following = found[offset] if offset < len(found) and found[offset] in passage else None
    neighbours = [before, following] if before and before.value.isalnum() else [following, before]
    model = min(filter(None, neighbours), key=lambda character: len(character.spans))
    after, beside = model is before, recorder.isolate(model.node)
    # Text added at the edge of a link or field stays outside it, unless the whole passage lies inside.
    outermost = min(reversed(passage) if after else passage, key=lambda character: len(character.spans))
    if len(outermost.spans) < len(model.spans):
        span = model.spans[len(outermost.spans)]
        across = offset if after else offset - 1
        at_edge = not 0 <= across < len(found) or span not in found[across].spans
        if at_edge and span.end is not None and span.start.tag != CONTENT_CONTROL:
            edge = span.end if after else span.start
            model, beside = outermost, recorder.isolate(edge) if edge.getparent().tag == RUN else edge
    recorder.place(recorder.mark("ins", run_like(model, text)), beside, after)
    release_controls(beside)


def run_like(model: Character, text: str) -> Element:
    for span in model.spans:
        if (name := "".join(span.instruction.split()[:1]).upper()) not in ("", "HYPERLINK", "FORMTEXT"):
            warn(f"{text!r} is in a {name} field, which Word recomputes when fields are updated; change its source too")
    properties = model.run.find(RUN_PROPERTIES)
    for control in select(model.run, "ancestor::w:sdt[1]/w:sdtPr[w:showingPlcHdr]"):
        properties = control.find(RUN_PROPERTIES)
    run = new_run(text, properties)
    # Without this hint, Word draws the quotation marks of Chinese text in the Latin font.
    if WIDE.search(text) and set(text) & set("“”‘’—…·"):
        properties = child_at(run, "rPr", 0)
        child_at(properties, "rFonts", len(select(properties, "w:rStyle"))).set(tag("hint"), "eastAsia")
    return run


def release_controls(element: Element) -> None:
    """Word would overwrite the new text of a content control that is bound to data, or take it for a placeholder."""
    remove(*select(element, "ancestor::w:sdt/w:sdtPr/*[self::w:showingPlcHdr or local-name() = 'dataBinding']"))
