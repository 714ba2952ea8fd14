"""Converts between Python's values and a cell's XML."""

import math
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from chital_cli import InputError
from lxml import etree
from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.utils.datetime import from_excel, from_ISO8601, to_excel
from openpyxl.utils.escape import unescape

from chital_workbook.document import Document, text_of
from chital_workbook.formulas import Formula
from chital_workbook.package import Element, child, tag
from chital_workbook.styles import Format
from chital_workbook.worksheet import FORMULA

MAX_TEXT = 32_767
VALUE, INLINE, TEXT = tag("v"), tag("is"), tag("t")
PRESERVE_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
# XML cannot hold control characters, so a file spells them `_x0001_`, and escapes text that looks like that.
NEEDS_ESCAPE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


class ErrorValue(str):
    """A value such as #DIV/0!, as opposed to text that reads the same."""

    __slots__ = ()


Stored = float | bool | str | None
Content = Stored | date | time | timedelta | Formula


def escape(text: str) -> str:
    return NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def content_of(value: Any) -> Content:
    """Reduces the types of pandas and NumPy to those that a cell can hold."""
    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    elif isinstance(value, np.timedelta64):
        value = pd.Timedelta(value)
    elif isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        if len(value) > MAX_TEXT:
            raise InputError(f"a cell can hold only {MAX_TEXT} characters, and {value[:20]}… has {len(value)}")
        return str(value)
    if isinstance(value, bool | Formula):
        return value
    if pd.api.types.is_list_like(value):
        raise InputError(f"a cell cannot hold a {type(value).__name__}; write rows with `write`")
    if pd.isna(value):
        return None
    if isinstance(value, Integral):
        # Excel keeps 15 digits, so a longer integer is written as text.
        return int(value) if abs(int(value)) < 10**15 else str(value)
    if isinstance(value, Real | Decimal) and math.isfinite(value):
        return float(value)
    if isinstance(value, date) and value.year < 1900:
        return value.isoformat()
    if isinstance(value, datetime | time):
        return value.replace(tzinfo=None)
    return value if isinstance(value, date | timedelta) else str(value)


def stored_value(document: Document, cell: Element | None) -> Stored:
    """A cell's value or its formula's saved result. A date is its serial number."""
    if cell is None:
        return None
    kind, text = cell.get("t", "n"), cell.findtext(VALUE)
    if kind == "inlineStr":
        return text_of(cell)
    if kind == "str":
        return None if text is None else str(unescape(text))
    if not text:
        return None
    try:
        if kind == "s":
            return document.strings[int(text)]
        if kind == "d":
            return float(to_excel(from_ISO8601(text), document.epoch))
        return ErrorValue(text) if kind == "e" else text in ("1", "true") if kind == "b" else float(text)
    except (ValueError, IndexError) as error:
        raise InputError(f"{document.package.name} is damaged: a cell {cell.get('r')} holds {text!r}") from error


def python_value(document: Document, cell: Element | None) -> Any:
    value = stored_value(document, cell)
    if cell is None or not isinstance(value, float):
        return value
    code = document.styles.number_format(int(cell.get("s", 0)))
    if is_date_format(code) and 0 <= value < 2_958_466:
        return from_excel(value, document.epoch, timedelta=is_timedelta_format(code))
    return int(value) if value.is_integer() else value


def number_text(value: float) -> str:
    return repr(value).removesuffix(".0")


def store_result(cell: Element, value: Stored) -> None:
    """Replaces the saved result and leaves the formula. None removes the result."""
    for element in list(cell.iterchildren(VALUE, INLINE)):
        cell.remove(element)
    cell.attrib.pop("t", None)
    if value is None:
        return
    element = child(cell, "v") if len(cell) and cell[-1].tag != FORMULA else etree.SubElement(cell, VALUE)
    if isinstance(value, str):
        cell.set("t", "e" if isinstance(value, ErrorValue) else "str")
        element.text = escape(value)
        if value != value.strip():
            element.set(PRESERVE_SPACE, "preserve")
    elif isinstance(value, bool):
        cell.set("t", "b")
        element.text = str(int(value))
    else:
        element.text = number_text(value)


def store(document: Document, cell: Element, content: Content) -> None:
    """Replaces what a cell holds. A formula must be in its stored form."""
    del cell[:]
    for name in "t", "cm", "vm":
        cell.attrib.pop(name, None)
    if content is None:
        return
    if isinstance(content, str):
        # Text is written in the cell itself, so the workbook's table of shared strings stays as it is.
        cell.set("t", "inlineStr")
        text = etree.SubElement(etree.SubElement(cell, INLINE), TEXT)
        text.text = escape(content)
        if content != content.strip():
            text.set(PRESERVE_SPACE, "preserve")
        return
    style = int(cell.get("s", 0))
    code = document.styles.number_format(style)
    # In a cell that is formatted as text, a number would turn into text as soon as someone edited it.
    wanted = "General" if code == "@" else code
    if isinstance(content, Formula):
        array = {"t": "array", "ref": cell.get("r")} if content.array else {}
        etree.SubElement(cell, FORMULA, array).text = content.text
    elif isinstance(content, date | time | timedelta):
        store_result(cell, float(to_excel(content, document.epoch)))
        wanted = code if is_date_format(code) else date_format(content)
    else:
        store_result(cell, content)
    if wanted != code:
        cell.set("s", str(document.styles.derive(style, Format(number=wanted))))


def date_format(value: date | time | timedelta) -> str:
    if isinstance(value, date):
        return "yyyy-mm-dd hh:mm:ss" if isinstance(value, datetime) and value.time() != time.min else "yyyy-mm-dd"
    return "hh:mm:ss" if isinstance(value, time) else "[h]:mm:ss"
