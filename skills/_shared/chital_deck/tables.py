"""Native tables, formatted like a table of the template if it has one, and otherwise in its theme's colours."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

from chital_markdown import Block, Span, column_shares
from pptx.enum.text import MSO_ANCHOR, PP_ALIGN
from pptx.util import Pt

from chital_deck.colours import colour_element, solid_fill
from chital_deck.fitting import Text
from chital_deck.look import Look
from chital_deck.shapes import Box, drawing, find, first, remove
from chital_deck.styles import set_property
from chital_deck.template import Template
from chital_deck.text import add_runs, format_runs

NO_STYLE = "{2D5ABB26-0587-4C30-8999-92F81FD0307C}"


def add_table(slide: Any, block: Block, box: Box, look: Look, template: Template) -> tuple[Any, float]:
    """Returns the table's frame, and the share of the box's height that it needs."""
    frame = slide.shapes.add_table(len(block.rows), len(block.aligns), *box.emu())
    table = frame.table
    for number, row in enumerate(table.rows):
        for cell, spans, align in zip(row.cells, block.rows[number], block.aligns, strict=True):
            paragraph = cell.text_frame.paragraphs[0]
            paragraph.alignment = PP_ALIGN[align.upper()]
            # An empty cell would keep the default size, and stretch its row.
            shown = [replace(span, bold=span.bold or not number) for span in spans or [Span(" ")]]
            add_runs(paragraph, shown, look.language)
    format_runs(table._tbl, *look.fonts, size=18 * look.unit)
    if template.table is not None:
        copy_format(table._tbl, template.table)
    elif style := template.table_style():
        first(table._tbl, "a:tblPr/a:tableStyleId").text = style
    else:
        paint(table._tbl, look, template.header_colour or look.accents[0])

    texts = [[Text(frame, cell._tc) for cell in row.cells] for row in table.rows]
    for step in 18, 16, 14, 12, 11:
        size, scale = step * look.unit, step / 18
        widths = [box.width * share for share in column_shares(block, box.width / size * 1.8)]
        heights = [
            size * 0.9 + max(text.height(width - size * 1.2, scale) for text, width in zip(row, widths, strict=True))
            for row in texts
        ]
        # A narrow table looks better in smaller type than with every other cell broken over lines.
        if sum(heights) <= box.height and (step <= 14 or sum(heights) < len(heights) * size * 2.5):
            break
    format_runs(table._tbl, size=size)
    spare = min(max(box.height - sum(heights), 0) / len(heights), size)
    for column, width in zip(table.columns, widths, strict=True):
        column.width = Pt(width)
    for row, height in zip(table.rows, heights, strict=True):
        row.height = Pt(height + spare)
        for cell in row.cells:
            cell.vertical_anchor = MSO_ANCHOR.MIDDLE
            cell.margin_left = cell.margin_right = Pt(size * 0.6)
    return frame, sum(heights) / box.height


def paint(table: Any, look: Look, header: str) -> None:
    """Stripes are the text's colour made faint, which suits dark and light slides alike."""
    first(table, "a:tblPr/a:tableStyleId").text = NO_STYLE
    header_ink = look.colours.ink(look.colours.rgb(header), "bg1", enough=3)
    is_dark = sum(look.colours.rgb(look.ink)) > 384
    shade = '<a:lumMod val="75000"/><a:lumOff val="25000"/>' if is_dark else '<a:lumMod val="85000"/>'
    paper = colour_element("bg1" if look.ink == "tx1" else "tx1", shade)
    rule = f'<a:lnB w="6350"><a:solidFill>{paper}</a:solidFill></a:lnB>'
    for number, row in enumerate(find(table, "a:tr")):
        format_runs(row, solid_fill(look.ink if number else header_ink))
        stripe = "<a:noFill/>" if number % 2 else solid_fill(look.ink, 0.06)
        for cell in find(row, "a:tc"):
            cell.get_or_add_tcPr().extend([drawing(rule), drawing(stripe if number else solid_fill(header))])


def usual_cell(row: Any) -> Any:
    """A cell with the colours that most in the row have, rather than a row's heading or a highlighted value."""
    cells = find(row, "a:tc")[1:] + find(row, "a:tc")[:1]
    colours = [find(cell, "(a:tcPr | (.//a:r)[1]/a:rPr)/a:solidFill//@val") for cell in cells]
    return cells[colours.index(max(colours, key=colours.count))]


def copy_format(table: Any, model: Any) -> None:
    """Takes the model's style, its header, and in turn its first two rows of data, unless the second is its total."""
    table.replace(table.tblPr, deepcopy(first(model, "a:tblPr", table.tblPr)))
    for flag in "lastRow", "lastCol":
        table.tblPr.attrib.pop(flag, None)
    header, *body = find(model, "a:tr")
    stripes = body[:2] if len(body) > 2 else body[:1]
    for number, row in enumerate(find(table, "a:tr")):
        source = usual_cell(stripes[(number - 1) % len(stripes)] if number else header)
        for cell in find(row, "a:tc"):
            remove(*find(cell, "a:tcPr"))
            cell.extend(map(deepcopy, find(source, "a:tcPr")))
            for child in find(source, "(.//a:r)[1]/a:rPr/*[self::a:solidFill or self::a:latin or self::a:ea]"):
                for properties in find(cell, ".//a:rPr"):
                    set_property(properties, deepcopy(child))
