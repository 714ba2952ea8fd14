"""Chooses the layout that suits what is on a slide."""

from chital_deck.layouts import Layout
from chital_deck.outline import Outline, visual_kind
from chital_deck.template import Template
from chital_deck.text import lines_of


def is_beside(outline: Outline) -> bool:
    """Whether the text goes beside the slide's one picture or chart, rather than above it."""
    lines = lines_of(outline.text)
    is_list = len(lines) > 1 or any(line.kind == "item" for line in lines)
    return is_list and len(outline.visuals) == 1 and outline.visuals[0].kind != "table"


def choose_layout(template: Template, outline: Outline, is_first: bool) -> Layout:
    if outline.layout:
        return template.named(outline.layout)
    if outline.heading.level == 1:
        return template.opening(is_first)
    needs = [visual_kind(visual) for visual in outline.visuals] or ["body"] * len(outline.columns())
    if outline.text and outline.visuals:
        needs = ["body", *needs] if is_beside(outline) else []
    return (template.with_slots(needs) if needs else None) or template.general
