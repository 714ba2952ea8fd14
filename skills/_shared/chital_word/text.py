"""The text of a paragraph as it reads with all changes accepted, and where each of its characters is stored."""

from dataclasses import dataclass, field

from .markup import DELETIONS, PARAGRAPH, ROW, RUN, Element, ancestor, descendants, first, tag, tags

TEXT, FIELD_CHARACTER, INSTRUCTION, RUN_PROPERTIES = tags("t fldChar instrText rPr")
SYMBOLS = {tag("tab"): "\t", tag("br"): "\n", tag("cr"): "\n", tag("noBreakHyphen"): "\u2011"}
CONTAINERS = tags("hyperlink fldSimple sdt")
NOT_TEXT = DELETIONS + tags("pPr sdtPr mc:Fallback")


@dataclass(eq=False)
class Span:
    """A hyperlink, field or content control. A complex field runs from one `fldChar` element to another."""

    start: Element
    end: Element | None = None
    instruction: str = ""
    in_instruction: bool = False


@dataclass(frozen=True)
class Character:
    value: str
    node: Element
    offset: int
    spans: tuple[Span, ...]

    @property
    def run(self) -> Element:
        return self.node.getparent()


@dataclass
class ParagraphReader:
    # The text of each node, with the spans that are open there.
    pieces: list[tuple[str, Element, tuple[Span, ...]]] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)

    def read(self, parent: Element) -> None:
        for child in parent:
            if child.tag == RUN:
                for node in child.iterchildren(TEXT, FIELD_CHARACTER, INSTRUCTION, *SYMBOLS):
                    self.read_node(node)
            elif child.tag in CONTAINERS:
                span = Span(child, child, child.get(tag("instr"), ""))
                self.spans.append(span)
                self.read(child)
                self.spans.remove(span)
            elif child.tag not in NOT_TEXT:
                self.read(child)

    def read_node(self, node: Element) -> None:
        current = next((span for span in reversed(self.spans) if span.end is None), None)
        kind = node.get(tag("fldCharType")) if node.tag == FIELD_CHARACTER else None
        if kind == "begin":
            self.spans.append(Span(node, in_instruction=True))
        elif current and kind == "separate":
            current.in_instruction = False
        elif current and kind == "end":
            current.end = node
            self.spans.remove(current)
        elif current and node.tag == INSTRUCTION:
            current.instruction += node.text or ""
        elif not any(span.in_instruction for span in self.spans) and node.get(tag("type")) not in ("page", "column"):
            text = (node.text or "") if node.tag == TEXT else SYMBOLS.get(node.tag, "")
            self.pieces.append((text, node, tuple(self.spans)))


def characters(paragraph: Element) -> list[Character]:
    reader = ParagraphReader()
    reader.read(paragraph)
    return [
        Character(value, node, offset, spans)
        for text, node, spans in reader.pieces
        for offset, value in enumerate(text)
    ]


def text_of(paragraph: Element) -> str:
    reader = ParagraphReader()
    reader.read(paragraph)
    return "".join(text for text, _, _ in reader.pieces)


def live_runs(paragraph: Element) -> list[Element]:
    """The runs that are not deleted, without those in the paragraph's text boxes."""
    found: list[Element] = []
    for child in paragraph:
        if child.tag == RUN:
            found.append(child)
        elif child.tag not in NOT_TEXT:
            found += live_runs(child)
    return found


def has_deleted_mark(paragraph: Element) -> bool:
    return any(first(paragraph, f"w:pPr/w:rPr/w:{name}") is not None for name in ("del", "moveFrom"))


def is_deleted(element: Element) -> bool:
    """Whether a paragraph or row would be gone if all changes were accepted."""
    rows = [element] if element.tag == ROW else []
    if any(first(row, "w:trPr/w:del") is not None for row in [*rows, *element.iterancestors(ROW)]):
        return True
    if ancestor(element, *DELETIONS) is not None:
        return True
    return element.tag == PARAGRAPH and has_deleted_mark(element) and not characters(element)


def live_paragraphs(root: Element) -> list[Element]:
    return [paragraph for paragraph in descendants(root, PARAGRAPH) if not is_deleted(paragraph)]
