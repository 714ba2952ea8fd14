"""Finds a template's cover page or letterhead, and puts the new report's title, date and author on it."""

import re
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from chital_cli import InputError, warn
from chital_runs import PERIOD, joined, replace_all, splice
from chital_theme import display_width
from report_outline import Report
from report_template_styles import Styles, looks_like_heading, typed_number
from report_xml import element, find, first, remove, set_properties, text_nodes, text_of

PAGE_END = "descendant-or-self::w:p[w:pPr/w:sectPr[not(w:type/@w:val='continuous')] or .//w:br[@w:type='page']]"
CONTENTS = ".//w:instrText[starts-with(normalize-space(), 'TOC')] | .//w:docPartGallery[@w:val='Table of Contents']"
CONTENTS_HEADING = re.compile(r"\s*(目\s*[录錄]|(Table of )?Contents)\s*", re.IGNORECASE)
MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
DATE = re.compile(
    r"[\dX×〇○零一二三四五六七八九]{4}\s*年\s*[\dX×一二三四五六七八九十]{1,2}\s*月(\s*[\dX×一二三四五六七八九十]{1,3}\s*日)?"
    rf"|(?<![-A-Za-z])\d{{4}}[-/.]\d\d?([-/.]\d\d?)?|\d\d?/\d\d?/\d{{4}}|(\d\d? )?{MONTH} (\d\d?, )?\d{{4}}"
)
# What a prompt or a label calls each field. The subtitle comes first, as its names contain the title's.
FIELDS = {
    "subtitle": r"副[标標][题題]|sub-?title",
    "title": r"[标標][题題]|题目|报告名称|title",
    "date": r"日\s*期|时\s*间|date",
    "author": r"作\s*者|[编編]\s*[制写]\s*人?|[报汇][告报]人|撰写人|author|prepared by",
}
ORGANISATION = re.compile(r"(公司|集团|文件|银行|大学|研究院|委员会|局|Ltd|Inc|LLC|Group|Corporation)\.?\s*$")


def paragraphs_in(blocks: list[Any]) -> list[Any]:
    """Those with text, also in tables and text boxes."""
    return [p for block in blocks for p in find(block, "descendant-or-self::w:p") if text_of(p).strip()]


def starts_text(block: Any, styles: Styles) -> bool:
    """Whether the block belongs to the report itself or its table of contents, and so cannot be on the cover."""
    if find(block, ".//w:docPartGallery[@w:val='Cover Pages']"):
        return False
    if find(block, CONTENTS) or any(CONTENTS_HEADING.fullmatch(text_of(p)) for p in paragraphs_in([block])):
        return True
    text = text_of(block).strip() if find(block, "self::w:p") else ""
    is_heading = text and (styles.heading_level(block) or (typed_number(text) and looks_like_heading(block)))
    return bool(is_heading and styles.size_of(block) < 24) or display_width(text) > 240


def find_cover(blocks: list[Any], styles: Styles) -> tuple[list[Any], bool]:
    """The blocks of the cover page, or else of the letterhead, and whether they fill a page."""
    end = next((index for index, block in enumerate(blocks) if starts_text(block, styles)), len(blocks))
    for index, block in enumerate(blocks[: end + 1]):
        if index and find(block, "self::w:p") and starts_page(block, styles):
            return blocks[:index], True
        if index < end and find(block, PAGE_END):
            # Word puts the end of a section in a paragraph of its own, which may follow a page break.
            following = [b for b in blocks[index + 1 : index + 2] if find(b, "w:pPr/w:sectPr") and not text_of(b)]
            return blocks[: index + 1] + following, True
    title = next(iter(field_paragraphs(blocks[:end], styles).get("title", [])), None)
    if title is None:
        return [], False
    last = next(index for index, block in enumerate(blocks) if title in block.iter())
    while last + 1 < end and is_byline(blocks[last + 1], styles):
        last += 1
    return blocks[: last + 1], False


def starts_page(paragraph: Any, styles: Styles) -> bool:
    mark = first(paragraph, "w:pPr/w:pageBreakBefore")
    mark = styles.inherited(styles.of(paragraph), "w:pPr/w:pageBreakBefore") if mark is None else mark
    return mark is not None and bool(mark.val)


def is_byline(block: Any, styles: Styles) -> bool:
    if not find(block, "self::w:p") or display_width(text_of(block)) > 80:
        return False
    text = text_of(block).strip()
    return not text or bool(field_of(block, styles)) or first(block, "w:pPr/w:jc/@w:val") in ("center", "right")


def field_of(paragraph: Any, styles: Styles) -> str:
    """The field that a paragraph declares itself to be: by a content control, by its style or by a prompt."""
    control = "(ancestor::w:sdt[1] | w:sdt)/w:sdtPr"
    names = [*find(paragraph, f"{control}/w:alias/@w:val | {control}/w:tag/@w:val"), str(styles.of(paragraph).name_val)]
    text = text_of(paragraph).strip()
    for field, words in FIELDS.items():
        if any(re.fullmatch(rf"(封面|cover ?|document |publish )?({words})", name, re.IGNORECASE) for name in names):
            return field
        prompt = rf"[\[【<《{{]*\s*(请?在?此?处?[输键]入|文档|报告|(document|report) )*({words})( here)?\s*[\]】>》}}]*"
        label = rf"({words})\s*[:：].*"
        # A label may have a cell to itself, with its value in the next.
        is_label_cell = find(paragraph, "parent::w:tc/following-sibling::w:tc")
        if re.fullmatch(prompt, text, re.IGNORECASE) or re.fullmatch(label, text, re.IGNORECASE):
            return "" if is_label_cell and not re.search(r"[:：]\s*\S|[\]】>》}]$", text) else field
    label = "".join(find(paragraph, "parent::w:tc/preceding-sibling::w:tc[1]//w:t/text()")).strip(" :：")
    named = next((field for field, words in FIELDS.items() if re.fullmatch(words, label, re.IGNORECASE)), "")
    is_date = (
        not re.search(r"编号|文号|版本|期间|No\.", text)
        and DATE.search(text)
        and len(DATE.sub("", text)) <= 20
        and styles.size_of(paragraph) < 20
    )
    return named or ("date" if is_date else "")


def field_paragraphs(blocks: list[Any], styles: Styles) -> dict[str, list[Any]]:
    paragraphs, fields = paragraphs_in(blocks), dict[str, list[Any]]()
    for paragraph in paragraphs:
        fields.setdefault(field_of(paragraph, styles), []).append(paragraph)
    others = [p for p in fields.pop("", []) if not ORGANISATION.search(text_of(p))]
    largest = max(map(styles.size_of, others), default=0)
    if "title" not in fields and largest >= 16:
        fields["title"] = [p for p in others if styles.size_of(p) == largest]
    return fields


def set_field(paragraph: Any, field: str, value: str) -> None:
    """Keeps a label such as `Date:`, and the words around a date."""
    nodes = text_nodes(paragraph)
    text = joined(nodes)
    start, end = 0, len(text)
    if label := re.match(rf"\s*({FIELDS[field]})\s*[:：]\s*", text, re.IGNORECASE):
        start = label.end()
    elif field == "date" and (date := DATE.search(text)):
        start, end = date.span()
    splice(nodes, start, end, value)
    release_controls(paragraph)


def release_controls(paragraph: Any) -> None:
    """Word would fill a bound content control again from the file's properties, and grey out one with a prompt."""
    control = "(ancestor::w:sdt[1] | w:sdt)/w:sdtPr"
    if find(paragraph, f"{control}/w:showingPlcHdr"):
        remove(*find(paragraph, ".//w:rPr/w:rStyle"))
    remove(*find(paragraph, f"{control}/w:dataBinding | {control}/w:showingPlcHdr"))


def fill_cover(cover: list[Any], margins: list[Any], report: Report, styles: Styles) -> set[str]:
    """`margins` are the headers and footers. Returns the names of the fields that the cover has a place for."""
    fields = field_paragraphs(cover, styles)
    values = {"title": report.title, "subtitle": report.subtitle, "date": report.date, "author": report.author}
    everything = paragraphs_in(cover + margins)
    before = {paragraph: text_of(paragraph).strip() for paragraph in everything}
    replaced = replace_texts(everything, report.replacements)
    renamed, filled = {}, set()
    for field, paragraphs in fields.items():
        paragraphs = [paragraph for paragraph in paragraphs if paragraph not in replaced]
        # Word stores a text box twice, so each holder of paragraphs gets the value once.
        for holder in dict.fromkeys(paragraph.getparent() for paragraph in paragraphs):
            own, *rest = [paragraph for paragraph in paragraphs if paragraph.getparent() is holder]
            if values[field] or field == "subtitle" or re.match(r"[\[【<{]", before[own]):
                for paragraph in rest if field == "title" else []:
                    set_field(paragraph, field, "")
                set_field(own, field, values[field])
                filled.add(own)
                if field in ("title", "subtitle") and len(before[own]) > 3 and values[field]:
                    renamed[" ".join(before[own].split())] = values[field]
    for paragraph in paragraphs_in(margins):
        if renamed and replace_all(text_nodes(paragraph), renamed):
            release_controls(paragraph)
    report_kept([before[p] for p in everything if text_of(p).strip() == before[p] and p not in filled])
    return set(fields)


def add_missing_fields(title: Any, placed: set[str], report: Report, styles: Styles) -> None:
    """Writes under the title what the cover has no place for, in the title's font, colour and alignment."""
    byline = [value for field, value in (("author", report.author), ("date", report.date)) if field not in placed]
    subtitle = "" if "subtitle" in placed else report.subtitle
    lines = [(subtitle, max(styles.size_of(title) * 0.55, 13)), ("  ·  ".join(filter(None, byline)), 12)]
    following = first(title, "following-sibling::w:p[1]")
    last = following if following is not None and "subtitle" in placed and byline else title
    for text, size in (line for line in lines if line[0]):
        paragraph = element("p", *map(deepcopy, find(last, "w:pPr")))
        gap = first(last, "w:pPr/w:spacing/@w:after") or styles.inherited(
            styles.of(last), "w:pPr/w:spacing/@w:after", 0
        )
        set_properties(paragraph.get_or_add_pPr(), [element("spacing", before=120, beforeLines=0, after=gap)])
        run = paragraph.add_r()
        look = [*find(last, "(.//w:r[w:t])[1]/w:rPr/*"), element("sz", val=round(size * 2)), element("b", val=0)]
        set_properties(run.get_or_add_rPr(), look)
        run.text = text
        # The new line takes over whatever ended the old one: the space below it, or the end of its page.
        set_properties(last.get_or_add_pPr(), [element("spacing", after=0)])
        remove(*find(last, "w:pPr/w:sectPr"))
        run.extend(find(last, "w:r/w:br[@w:type='page']"))
        last.addnext(paragraph)
        last = paragraph


def replace_texts(paragraphs: list[Any], changes: Mapping[str, str]) -> set[Any]:
    """Returns the paragraphs that it changed."""
    texts = list(dict.fromkeys(text_of(paragraph).strip() for paragraph in paragraphs))
    found = {paragraph: replace_all(text_nodes(paragraph), changes) for paragraph in paragraphs if changes}
    for old in changes.keys() - {old for olds in found.values() for old in olds}:
        raise InputError(f"`replace` did not find {old!r} on the cover or in a header or footer: {'; '.join(texts)}")
    changed = {paragraph for paragraph, olds in found.items() if olds}
    for paragraph in changed:
        release_controls(paragraph)
    return changed


def report_kept(texts: list[str]) -> None:
    texts = [text for text in dict.fromkeys(texts) if any(map(str.isalpha, text)) or DATE.search(text)]
    if texts:
        print("Kept from the template:", "; ".join(texts))
    for text in texts:
        if PERIOD.search(text) or re.search(r"\[.+\]|【.+】|\{\{|XX|××", text):
            warn(
                f"the template's text {text!r} may be out of date or a prompt; change it with `replace` in front matter"
            )
