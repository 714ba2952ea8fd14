"""How tables look in a template: like its first table, or else in its own table style, or else in its colours."""

from copy import deepcopy
from typing import Any

from docx.enum.style import WD_STYLE_TYPE
from report_design import TableDesign
from report_template_styles import Styles
from report_xml import element, find, first

CELL_FORMAT = "w:tcPr/*[self::w:tcBorders or self::w:shd or self::w:tcMar or self::w:vAlign]"
TABLE_FORMAT = (
    "w:tblPr/*[not(self::w:tblW or self::w:tblpPr or self::w:tblLayout or self::w:tblInd or self::w:tblLook)]"
)
OWN_STYLE = "w:style[@w:type='table'][@w:customStyle='1'][w:tblStylePr or w:tblPr/w:tblBorders]"


def table_design(styles: Styles, model: Any) -> TableDesign:
    if model is not None:
        header, *body = find(model, "w:tr")
        # With two rows of data, the second may be a total rather than a stripe.
        stripes = body[:2] if len(body) > 2 else body[:1]
        cells = [[deepcopy(child) for child in find(row, f"w:tc[1]/{CELL_FORMAT}")] for row in (header, *stripes)]
        closing = find(body[-1], "w:tc[1]/w:tcPr/w:tcBorders")
        look = element("tblLook", val="0420", firstRow=1, lastRow=0, firstColumn=0, lastColumn=0, noHBand=0, noVBand=1)
        return TableDesign([*find(model, TABLE_FORMAT), look], cells[0], cells[1:], closing)
    default = first(styles.document.settings.element, "w:defaultTableStyle/@w:val")
    own = default if default in styles.by_id else first(styles.root, f"{OWN_STYLE}/@w:styleId")
    if own:
        return TableDesign([element("tblStyle", val=own)], [], [[]])

    colour = accent(styles)
    style = styles.named("Report Table", "table")
    if style is None:
        style = styles.document.styles.add_style("Report Table", WD_STYLE_TYPE.TABLE).element
        rules = [element(side, val="single", sz=size, color=colour) for side, size in (("top", 10), ("bottom", 10))]
        rules.append(element("insideH", val="single", sz=4, color="D9D9D9"))
        margins = element("tblCellMar", *(element(side, w=108, type="dxa") for side in ("left", "right")))
        style.append(element("tblPr", element("tblBorders", *rules), margins))
    tint = bytes(round(255 - (255 - channel) * 0.12) for channel in bytes.fromhex(colour)).hex().upper()
    underline = element("tcBorders", element("bottom", val="single", sz=6, color=colour))
    header = [underline, element("shd", val="clear", color="auto", fill=tint)]
    return TableDesign([element("tblStyle", val=style.styleId)], header, [[]])


def accent(styles: Styles) -> str:
    """The colour of the headings. Where they are black, the document is meant to be plain."""
    colour = styles.inherited(styles.by_id[styles.ids["Heading 1"]], "w:rPr/w:color/@w:val", "auto")
    return "000000" if colour == "auto" else str(colour)
