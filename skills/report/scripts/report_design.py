"""What the DOCX writer needs to know about the document that it fills, whether built in or the user's."""

from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any

from report_outline import Report


@dataclass
class TableDesign:
    """Each list holds children of `w:tblPr` or `w:tcPr`."""

    table: list[Any]
    header: list[Any]
    stripes: list[list[Any]]  # The rows of data take these in turn.
    last_row: list[Any] = field(default_factory=list)
    font_size: float = 10


@dataclass
class Design:
    document: Any
    style_ids: dict[str, str]  # By the names that the built-in style uses.
    tables: TableDesign
    is_template: bool = False
    cover: set[str] = field(default_factory=set)  # The fields that are already written, such as `title`.
    has_cover_page: bool = False
    starts_on_new_page: bool = False  # Whether the cover relies on the next paragraph to start a page.
    contents_end: Any = None  # A paragraph that ends the section of the table of contents, if it has one.


def set_document_properties(document: Any, report: Report) -> None:
    properties = document.core_properties
    properties.title, properties.author = report.title[:255], report.author[:255]
    properties.comments = properties.last_modified_by = ""
    properties.created = properties.modified = datetime.now(timezone.utc)  # noqa: UP017 - Python 3.10
