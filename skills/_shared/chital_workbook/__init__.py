"""Edits XLSX and XLSM workbooks by patching their XML, so that whatever an edit does not touch keeps its bytes.

`Workbook` and `Sheet` are the interface. They call one module per operation, and those work on a `Document`, which
is the workbook's parts with their parsed XML.
"""

from chital_workbook.formulas import Formula
from chital_workbook.workbook import Workbook

__all__ = ["Formula", "Workbook"]
