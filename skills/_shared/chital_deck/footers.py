"""The footer, date and slide number of a new slide."""

from copy import deepcopy
from typing import Any

from chital_markdown import Span

from chital_deck.shapes import append_shape, drawing, find, first, role
from chital_deck.template import Template
from chital_deck.text import add_runs

FOOTER_NAMES = {"ftr": "Footer", "dt": "Date", "sldNum": "Slide Number"}


def add_footers(slide: Any, template: Template, language: str) -> None:
    """A slide shows a footer, date or number only if it has its own copy of the placeholder."""
    for model in slide.slide_layout.placeholders:
        kind = role(model)
        text = template.footer_text(model) if kind == "ftr" else ""
        if not (text or kind == "sldNum" or (kind == "dt" and template.shows_date)):
            continue
        element = drawing(
            f'<p:sp><p:nvSpPr><p:cNvPr id="0" name="{FOOTER_NAMES[kind]}"/><p:cNvSpPr><a:spLocks noGrp="1"/>'
            "</p:cNvSpPr><p:nvPr/></p:nvSpPr><p:spPr/><p:txBody><a:bodyPr/><a:lstStyle/></p:txBody></p:sp>"
        )
        first(element, ".//p:nvPr").append(deepcopy(first(model.element, ".//p:ph")))
        element.txBody.extend([drawing("<a:p/>")] if text else map(deepcopy, find(model.element, ".//a:p")))
        if text or find(element, ".//a:fld"):
            shape = append_shape(slide, element)
            add_runs(shape.text_frame.paragraphs[0], [Span(text)] if text else [], language)
            for number in find(element, ".//a:fld[@type='slidenum']/a:t"):
                number.text = str(len(template.presentation.slides))
