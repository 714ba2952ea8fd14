"""Builds a new deck from Markdown, in the built-in template or the user's."""

from pathlib import Path
from typing import Any

from chital_cli import InputError, warn
from chital_markdown import Document, plain
from chital_runs import PERIOD

from chital_deck.built_in import blank_deck
from chital_deck.files import PresentationFile, save_new
from chital_deck.fixed_text import fixed_shapes, footer_defaults, replace_in
from chital_deck.shapes import role, text_of
from chital_deck.template import Template
from chital_deck.writer import write_slides


def open_template(path: Path | None, language: str = "en-US") -> Template:
    if path is None:
        return Template(blank_deck(language), header_colour="tx2")
    return Template(PresentationFile(path).presentation)


def build(document: Document, template_path: Path | None, output: Path) -> list[Any]:
    """Returns the slides that it wrote."""
    template = open_template(template_path, document.language)
    presentation = template.presentation
    template.clear()
    template.footer = document.meta.get("footer", template.footer)
    if template.footer is not None:
        # Slides that the user adds later get the same footer, and the old one leaves the file.
        for element in footer_defaults(presentation):
            element.get_or_add_txBody().clear_content()
            element.txBody.add_p().append_text(template.footer)
    slides = write_slides(template, document)
    presentation.core_properties.title = next(plain(b.spans) for b in document.blocks if b.level in (1, 2))[:255]
    presentation.core_properties.author = document.meta.get("author", "")[:255]

    footers = [shape.element for slide in slides for shape in slide.placeholders if role(shape) == "ftr"]
    kept, changes = fixed_shapes(presentation) + footers, document.replacements
    if changes:
        found = {old for element in kept + footer_defaults(presentation) for old in replace_in(element, changes)}
        for old in changes.keys() - found:
            texts = "; ".join(dict.fromkeys(map(text_of, kept)))
            raise InputError(f"`replace` did not find {old!r} in the template's fixed text, which is: {texts}")
    chosen = [document.meta.get("footer"), *changes.values()]
    for text in dict.fromkeys(map(text_of, kept)):
        if PERIOD.search(text) and not any(new and new in text for new in chosen):
            warn(f"the template's text {text!r} names a period; if it is out of date, use `replace` in front matter")
    save_new(presentation, output)
    return slides
