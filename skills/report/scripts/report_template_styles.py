"""Finds the template's style for each part of a report, and adds those that it lacks in its own fonts and colours.

Styles are found by name, since Chinese Word and WPS give them ids such as `1` and `a3`. Many documents are formatted
by hand rather than by styles, so what their paragraphs have in common becomes a part of the style.
"""

import re
from collections import Counter
from typing import Any

from chital_theme import OFFICE_CODE_FONT, display_width
from docx.enum.style import WD_STYLE_TYPE
from lxml import etree
from report_xml import element, find, first, name_of, no_indent, remove, set_properties, text_of

ALIASES = {
    "Heading 1": ["标题 1", "一级标题"],
    "Heading 2": ["标题 2", "二级标题"],
    "Heading 3": ["标题 3", "三级标题"],
    "Heading 4": ["标题 4", "四级标题"],
    "Title": ["标题"],
    "Subtitle": ["副标题"],
    "Caption": ["题注", "图题"],
    "Table Caption": ["表题", "表格标题"],
    "Table Text": ["表格文字", "表格正文", "表格内容", "Table Body", "Table Contents"],
    "Table Heading": ["表头", "Table Header"],
    "Quote": ["引用", "Block Text"],
    "Code": ["Source Code", "代码"],
    "Reference": ["Bibliography", "参考文献"],
}
# Numbers that people type before headings, and the format and text of the automatic numbering that looks the same.
TYPED_NUMBERS = {
    r"第[一二三四五六七八九十]+章\s*": ("chineseCounting", "第{own}章 "),
    r"[一二三四五六七八九十]+、\s*": ("chineseCounting", "{own}、"),
    r"[（(][一二三四五六七八九十]+[）)]\s*": ("chineseCounting", "（{own}）"),
    r"\d{1,2}(\.\d{1,2})+\s+(?![%万亿倍个]|million|billion)": ("decimal", "{all} "),
    r"\d{1,2}[.．、](?!\d)\s*": ("decimal", "{own}. "),
}
PARAGRAPH_FORMAT = ("numPr", "pBdr", "shd", "snapToGrid", "spacing", "ind", "jc")
RUN_FORMAT = ("rFonts", "b", "color", "spacing", "sz", "szCs")


def direct_format(paragraph: Any) -> list[Any]:
    """The paragraph's own properties and those of its longest run."""
    runs = find(paragraph, ".//w:r[w:t]")
    run = max(runs, key=lambda run: len("".join(find(run, "w:t/text()"))), default=paragraph)
    own = [child for child in find(paragraph, "w:pPr/*") if name_of(child) in PARAGRAPH_FORMAT]
    # A font element with nothing but a hint names no font.
    fonts = "w:rPr/*[not(self::w:rFonts and count(@*) = count(@w:hint))]"
    return own + [child for child in find(run, fonts) if name_of(child) in RUN_FORMAT]


def typical(paragraphs: list[Any]) -> Any:
    """A paragraph with the style and formatting that most of them have."""
    marks = [
        (first(paragraph, "w:pPr/w:pStyle/@w:val"), *map(etree.tostring, direct_format(paragraph)))
        for paragraph in paragraphs
    ]
    return paragraphs[marks.index(Counter(marks).most_common(1)[0][0])] if paragraphs else None


class Styles:
    def __init__(self, document: Any) -> None:
        self.document, self.root = document, document.styles.element
        self.by_id = {style.styleId: style for style in find(self.root, "w:style")}
        self.ids: dict[str, str] = {}  # By the names of the built-in style.
        self.default = first(self.root, "w:style[@w:type='paragraph'][@w:default='1' or @w:default='true']")
        if self.default is None:
            self.default = self.named("Normal") if self.named("Normal") is not None else self.add("Normal", None)

    def named(self, name: str, kind: str = "paragraph") -> Any:
        styles = {str(style.name_val).casefold(): style for style in find(self.root, f"w:style[@w:type='{kind}']")}
        return next((styles[n.casefold()] for n in (name, *ALIASES.get(name, [])) if n.casefold() in styles), None)

    def of(self, paragraph: Any) -> Any:
        return self.by_id.get(first(paragraph, "w:pPr/w:pStyle/@w:val"), self.default)

    def inherited(self, style: Any, path: str, default: Any = None) -> Any:
        for _ in range(20):  # A damaged file may have styles that are based on each other.
            if style is not None and (found := find(style, path)):
                return found[0]
            style = None if style is None else self.by_id.get(style.basedOn_val)
        return first(self.root, f"w:docDefaults/*/{path}", default)

    def size_of(self, paragraph: Any) -> float:
        sizes = find(paragraph, "(w:r | w:sdt/*/w:r)[w:t]/w:rPr/w:sz/@w:val")
        return max(map(float, sizes or [self.inherited(self.of(paragraph), "w:rPr/w:sz/@w:val", 20)])) / 2

    def heading_level(self, paragraph: Any) -> int:
        """From 1, or 0 if the paragraph's style and outline level do not make it a heading."""
        style = self.of(paragraph)
        if match := re.fullmatch(r"heading ([1-9])", str(style.name_val).lower()):
            return int(match[1])
        if str(style.name_val).lower() in ("title", "subtitle", "toc heading"):
            return 0
        level = first(paragraph, "w:pPr/w:outlineLvl/@w:val") or self.inherited(style, "w:pPr/w:outlineLvl/@w:val", 9)
        return (int(level) + 1) % 10

    def add(self, name: str, base: Any, paragraph: list[Any] | None = None, run: list[Any] | None = None) -> Any:
        is_word_style = bool(re.fullmatch(r"Normal|Title|Subtitle|Caption|Quote|TOC Heading|(Heading|toc) \d", name))
        while self.named(name) is not None and not is_word_style:
            name += " 2"
        style = self.document.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH, is_word_style).element
        while style.styleId in self.by_id:
            style.styleId += "1"
        self.by_id[style.styleId], style.basedOn_val = style, None if base is None else base.styleId
        set_properties(style.get_or_add_pPr(), paragraph or [])
        set_properties(style.get_or_add_rPr(), run or [])
        return style

    def absorb(self, style: Any, model: Any) -> None:
        """Moves a paragraph's direct formatting into the style."""
        children = direct_format(model)
        set_properties(style.get_or_add_pPr(), [child for child in children if name_of(child.getparent()) == "pPr"])
        set_properties(style.get_or_add_rPr(), [child for child in children if name_of(child.getparent()) == "rPr"])

    def like(self, name: str, model: Any) -> Any:
        """A style in which text looks as it does in the paragraph."""
        if not direct_format(model):
            return self.of(model)
        style = self.add(name, self.of(model))
        self.absorb(style, model)
        return style

    def choose(self, paragraphs: list[Any], table: Any) -> None:
        """`paragraphs` are those of the template's own text, and `table` its first table with data, if any."""
        headings = self.sample_headings(paragraphs)
        others = [p for p in paragraphs if not any(p in group for group in headings.values())]
        prose = [p for p in others if display_width(text_of(p)) > 50 and not find(p, "w:pPr/w:numPr")]
        prose = [p for p in prose if self.inherited(self.of(p), "w:pPr/w:numPr") is None]
        body = self.like("Report Body", typical(prose)) if prose else self.default
        if not prose and self.inherited(body, "w:pPr/w:spacing") is None and self.named("Body Text") is not None:
            body = self.named("Body Text")
        self.ids["Normal"] = body.styleId
        size = float(self.inherited(body, "w:rPr/w:sz/@w:val", 20)) / 2
        for level in range(1, 5):
            self.choose_heading(level, typical(headings.get(level, [])), body, size)
        if table is not None:
            for name, rows in ("Table Heading", "w:tr[1]"), ("Table Text", "w:tr[position() > 1]"):
                if (model := typical(find(table, f"{rows}/w:tc/w:p[.//w:t]"))) is not None:
                    self.ids[name] = self.like(f"Report {name}", model).styleId
        for name, label in ("Caption", "图|圖|Figure"), ("Table Caption", "表|Table"):
            captions = [p for p in others if re.match(rf"({label})\s*[\d-]+(\s|[.:：])", text_of(p))]
            if captions:
                self.ids[name] = self.like(f"Report {name}", typical(captions)).styleId
        self.complete(body, size)

    def sample_headings(self, paragraphs: list[Any]) -> dict[int, list[Any]]:
        levels: dict[int, list[Any]] = {}
        for paragraph in paragraphs:
            if level := self.heading_level(paragraph):
                levels.setdefault(level, []).append(paragraph)
        if levels:
            return levels
        patterns: dict[str, list[Any]] = {}
        for paragraph in paragraphs:
            if (pattern := typed_number(text_of(paragraph))) and looks_like_heading(paragraph):
                patterns.setdefault(pattern, []).append(paragraph)
        return dict(enumerate(patterns.values(), 1))

    def choose_heading(self, level: int, model: Any, body: Any, size: float) -> None:
        name = f"Heading {level}"
        has_own_style = model is not None and self.inherited(self.of(model), "w:pPr/w:outlineLvl") is not None
        style = self.of(model) if has_own_style else self.named(name)
        if style is None:
            space = element("spacing", before=300 - level * 50, after=100)
            larger = element("sz", val=round(2 * size * max(1, 1.55 - level * 0.2)))
            style = self.add(name, body, [space, no_indent()], [element("b"), larger])
        if model is not None:
            if self.of(model) is not style:
                # The author did not use this style, so only the heading's own look counts.
                remove(*find(style, "w:pPr | w:rPr"))
                style.basedOn_val = self.of(model).styleId
            self.absorb(style, model)
        set_properties(style.get_or_add_pPr(), [element("keepNext"), element("outlineLvl", val=level - 1)])
        self.ids[name] = style.styleId

    def complete(self, body: Any, size: float) -> None:
        """Adds the styles that are still missing."""

        def sized(points: float) -> Any:
            return element("sz", val=round(points * 2))

        def spaced(before: int, after: int) -> Any:
            return element("spacing", before=before * 20, after=after * 20, line=240, lineRule="auto")

        small, centre, left = (
            sized(min(max(size - 1.5, 9), 10.5)),
            element("jc", val="center"),
            element("jc", val="left"),
        )
        plain, keep, bold = [no_indent(), element("snapToGrid", val=0)], element("keepNext"), element("b")
        heading = self.by_id[self.ids["Heading 1"]]
        fonts = [self.inherited(heading, f"w:rPr/w:{name}") for name in ("rFonts", "color")]
        display = [child for child in fonts if child is not None]
        code = element("rFonts", ascii=OFFICE_CODE_FONT, hAnsi=OFFICE_CODE_FONT)
        shade = element("shd", val="clear", color="auto", fill="F2F2F2")
        made = {
            "Title": ([*plain, spaced(0, 10), centre], [*display, bold, sized(22)]),
            "Subtitle": ([*plain, spaced(0, 6), centre], [sized(size + 2)]),
            "Byline": ([*plain, spaced(0, 14)], [small]),
            "TOC Heading": ([*plain, spaced(12, 10), keep], [*display, bold, sized(16)]),
            "toc 1": ([*plain, spaced(4, 3)], []),
            "toc 2": ([*plain, spaced(0, 3), no_indent(left=360)], []),
            "List Item": ([no_indent()], []),
            "Quote": ([no_indent(left=420, right=420)], [element("color", val="595959")]),
            "Code": ([*plain, spaced(6, 8), left, shade], [code, sized(9)]),
            "Caption": ([*plain, spaced(4, 10), centre], [small]),
            "Table Text": ([*plain, spaced(3, 3)], [small]),
            "Table Heading": ([*plain, spaced(3, 3)], [small, bold]),
            "Reference": ([spaced(0, 4), left, no_indent(left=520, hanging=520)], [small]),
        }
        for name, (paragraph, run) in made.items():
            if name not in self.ids:
                style = self.named(name)
                self.ids[name] = (self.add(name, body, paragraph, run) if style is None else style).styleId
        if "Table Caption" not in self.ids:
            own = self.named("Table Caption")
            base = self.by_id[self.ids["Caption"]]
            self.ids["Table Caption"] = (
                self.add("Table Caption", base, [spaced(8, 4)]) if own is None else own
            ).styleId
        for name in "List Bullet", "List Number":
            if (style := self.named(name)) is not None and self.inherited(style, "w:pPr/w:numPr") is not None:
                self.ids[name] = style.styleId
        link = [element("color", val="0563C1", themeColor="hyperlink"), element("u", val="single")]
        for name, run in {"Hyperlink": link, "Inline Code": [code]}.items():
            if (style := self.named(name, "character")) is None:
                style = self.document.styles.add_style(name, WD_STYLE_TYPE.CHARACTER, name == "Hyperlink").element
                set_properties(style.get_or_add_rPr(), run)
            self.ids[name] = style.styleId


def typed_number(text: str) -> str:
    """The key of TYPED_NUMBERS that the text starts with, if any."""
    return next((pattern for pattern in TYPED_NUMBERS if re.match(pattern, text)), "")


def looks_like_heading(paragraph: Any) -> bool:
    """Whether a numbered paragraph is short, is no sentence, and is not a line of a table of contents."""
    text = text_of(paragraph).strip()
    is_entry = find(paragraph, ".//w:hyperlink[@w:anchor] | .//w:instrText[contains(., 'PAGEREF')]")
    return display_width(text) <= 60 and not text.endswith(("。", "；", ";", ".")) and not is_entry
