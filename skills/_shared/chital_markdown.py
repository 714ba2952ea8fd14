"""Markdown as the few kinds of block that reports and slides draw. Raw HTML stays text, `<br>` aside."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

from chital_cli import InputError, warn
from chital_picture import read_picture
from chital_text import FRONT_MATTER, decode, load_mapping
from chital_theme import WIDE, display_width
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node
from mdit_py_cjk_friendly import cjk_friendly
from mdit_py_plugins.footnote import footnote_plugin

NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
NUMBER = re.compile(r"[-+−~≈<>(]?[$€£¥￥]?[\d,. ]*\d\s?(%|pp|[kKMBx×]|[万亿]?元?|倍)?\)?|[-–—]?")
TABLE_CAPTION = re.compile(r"(Table|表)\s*\d*\s*[:：]\s*")
LANGUAGES = {"en": "en-US", "zh": "zh-CN", "ja": "ja-JP", "ko": "ko-KR"}


@dataclass(frozen=True)
class Span:
    text: str = ""
    bold: bool = False
    italic: bool = False
    strike: bool = False
    code: bool = False
    link: str = ""
    citation: int = 0


@dataclass
class Block:
    """`kind` is heading, paragraph, list, quote, code, table, image or rule, and decides which fields matter."""

    kind: str
    spans: list[Span] = field(default_factory=list)  # The text, or the caption of a table or image.
    level: int = 0
    start: int | None = None  # The first number of a numbered list.
    items: list[list["Block"]] = field(default_factory=list)  # A quote has one.
    rows: list[list[list[Span]]] = field(default_factory=list)
    aligns: list[str] = field(default_factory=list)
    format: str = ""  # The language of code, or the format of an image.
    path: str = ""
    pixels: tuple[int, int] = (0, 0)


@dataclass
class Document:
    meta: dict[str, str]
    language: str
    blocks: list[Block]
    references: list[list[Span]]
    replacements: dict[str, str]  # For the fixed text of a template.


def plain(spans: list[Span]) -> str:
    return "".join(span.text for span in spans)


def guess_language(text: str) -> str:
    wide = len(WIDE.findall(text))
    if wide <= len(re.findall("[A-Za-z]+", text)) / 2:
        return "en"
    for language, letters in ("ja", "[ぁ-ヺ]"), ("ko", "[가-힣]"):
        if len(re.findall(letters, text)) > wide / 10:
            return language
    return "zh"


def parse(path: Path) -> Document:
    return parse_text(decode(path)[0], path.parent, str(path))


def parse_text(text: str, folder: Path, name: str) -> Document:
    """Images are looked for in `folder`, and errors call the text `name`."""
    text, meta, replacements = NOT_IN_XML.sub("", text), {}, {}
    if match := FRONT_MATTER.match(text):
        settings = load_mapping(match[1], f"the front matter of {name}")
        replacements = settings.pop("replace", {})
        if not isinstance(replacements, dict):
            raise InputError("`replace` takes indented lines of `old text: new text`")
        for key, value in settings.items():
            meta[key] = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        text = text[match.end() :]
    if not text.strip():
        raise InputError(f"{name} has no content")
    language = meta.get("lang") or guess_language(text)
    if not re.fullmatch("[a-z]{2,3}(-[A-Z]{2})?", language):
        raise InputError(f"lang must look like en, zh or zh-TW, not {language!r}")

    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    parser.use(cjk_friendly).use(footnote_plugin, inline=False, always_match_refs=True)
    found: dict[str, dict[str, dict[str, int]]] = {}
    reader = Reader(folder, text)
    blocks = reader.blocks(Node(parser.parse(text, found)).children)
    for label, number in found.get("footnotes", {}).get("refs", {}).items():
        if number < 0:
            warn(f"[^{label[1:]}] is defined but never cited, so it is left out")
    return Document(meta, LANGUAGES.get(language, language), blocks, reader.references, replacements)


class Reader:
    def __init__(self, folder: Path, text: str) -> None:
        self.folder = folder
        self.lines = text.split("\n")
        self.references: list[list[Span]] = []

    def blocks(self, nodes: list[Node]) -> list[Block]:
        result: list[Block] = []
        for node in nodes:
            match node.type:
                case "heading":
                    result.append(Block("heading", self.spans(node), level=int(node.tag[1])))
                case "paragraph":
                    result += self.paragraph(node.children[0])
                case "bullet_list" | "ordered_list":
                    start = int(node.attrs.get("start", 1)) if node.type == "ordered_list" else None
                    result.append(Block("list", start=start, items=[self.blocks(i.children) for i in node.children]))
                case "blockquote":
                    result.append(Block("quote", items=[self.blocks(node.children)]))
                case "fence" | "code_block":
                    code = Span(node.content.rstrip("\n").expandtabs(4), code=True)
                    result.append(Block("code", [code], format=node.info.strip().partition(" ")[0]))
                case "table":
                    result.append(self.table(node, take_caption(result)))
                case "hr":
                    result.append(Block("rule"))
                case "footnote_block":
                    self.references = [self.reference(note) for note in node.children]
        return result

    def reference(self, node: Node) -> list[Span]:
        if spans := self.spans(node):
            return spans
        raise InputError(f"[^{node.meta['label']}] is cited but not defined")

    def paragraph(self, inline: Node) -> list[Block]:
        """An image becomes a block of its own, between the text before and after it."""
        result = [Block("paragraph")]
        for child in inline.children:
            if child.type == "image":
                result += [self.image(child), Block("paragraph")]
            elif result[-1].spans or child.type != "softbreak":
                result[-1].spans += self.spans(child)
        return [block for block in result if block.kind == "image" or plain(block.spans).strip()]

    def image(self, node: Node) -> Block:
        source = unquote(str(node.attrs["src"]))
        if re.match(r"(https?|data):", source):
            raise InputError(f"the image {source[:80]} is not a file: save it first, and give its path")
        # A source in outputs may use a chart in the workspace.
        path = next((path for path in (self.folder / source, Path(source)) if path.is_file()), None)
        if not path:
            raise InputError(f"the image {source} is not in {self.folder.resolve()}")
        _, kind, pixels = read_picture(path, formats=("PNG", "JPEG", "GIF"))
        caption = [span for child in node.children for span in self.spans(child)]
        return Block("image", caption, format=kind.replace("jpeg", "jpg"), path=str(path.resolve()), pixels=pixels)

    def table(self, node: Node, caption: list[Span]) -> Block:
        cells = [row.children for part in node.children for row in part.children]
        self.check_row_lengths(node, len(cells[0]))
        rows = [[self.spans(cell) for cell in row] for row in cells]
        aligns = []
        for column, head in enumerate(cells[0]):
            values = [plain([span for span in row[column] if not span.citation]) for row in rows[1:]]
            default = "right" if column and any(values) and all(map(NUMBER.fullmatch, values)) else "left"
            aligns.append(str(head.attrs.get("style", default)).removeprefix("text-align:"))
        return Block("table", caption, rows=rows, aligns=aligns)

    def check_row_lengths(self, table: Node, columns: int) -> None:
        """Markdown silently drops the cells that a row has beyond those of the heading."""
        start, end = table.map or (0, 0)
        for line in self.lines[start + 2 : end]:
            cells = re.split(r"(?<!\\)\|", line.lstrip("> \t").removeprefix("|"))
            if "".join(cells[columns:]).strip():
                raise InputError(
                    f"the table has {columns} columns, but this row has more; write a | within a cell as \\|: {line[:80]}"
                )

    def spans(self, node: Node, style: Span | None = None) -> list[Span]:
        style = style or Span()
        match node.type:
            case "text" | "text_special":
                return [replace(style, text=re.sub(r"<br\s*/?>", "\n", node.content))] if node.content else []
            case "code_inline" | "fence" | "code_block":
                return [replace(style, text=node.content, code=True)]
            case "hardbreak":
                return [replace(style, text="\n")]
            case "softbreak":
                # Chinese has no spaces between words, so a wrapped line must not gain one.
                before = plain(self.spans(node.previous_sibling)) if node.previous_sibling else ""
                return [] if WIDE.match(before[-1:]) else [replace(style, text=" ")]
            case "footnote_ref":
                return [Span(f"[{node.meta['id'] + 1}]", citation=node.meta["id"] + 1)]
            case "image":
                raise InputError("an image cannot be inside a table, heading, link or reference")
            case "strong":
                style = replace(style, bold=True)
            case "em":
                style = replace(style, italic=True)
            case "s":
                style = replace(style, strike=True)
            case "link" if re.match("https?:|mailto:", str(node.attrs["href"])):
                style = replace(style, link=str(node.attrs["href"]))
        gap = [Span(" ")] if node.type == "paragraph" and node.previous_sibling else []
        return gap + [span for child in node.children for span in self.spans(child, style)]


def take_caption(blocks: list[Block]) -> list[Span]:
    """Removes a last paragraph like `Table: Sales`, and returns what follows the colon."""
    if blocks and blocks[-1].kind == "paragraph" and (match := TABLE_CAPTION.match(blocks[-1].spans[0].text)):
        first, *rest = blocks.pop().spans
        return [replace(first, text=first.text[match.end() :]), *rest]
    return []


def column_shares(table: Block, letters: float) -> list[float]:
    """Each column's share of a table that is about `letters` wide. Long text wraps before a word or number does."""
    columns = [[plain(cell) for cell in column] for column in zip(*table.rows, strict=True)]
    wanted = [max(map(display_width, column)) + 3 for column in columns]
    words = [WIDE.sub(" ", " ".join(column)).split() for column in columns]
    least = [min(want, 24, max([8, *map(len, column)]) + 3) for want, column in zip(wanted, words, strict=True)]
    spare = min(1, max(0, letters - sum(least)) / max(1, sum(wanted) - sum(least)))
    widths = [low + (high - low) * spare for low, high in zip(least, wanted, strict=True)]
    return [width / sum(widths) for width in widths]
