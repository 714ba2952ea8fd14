"""Opens a workbook, hands out its sheets, and saves it with its formulas calculated."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from chital_cli import InputError, prepare_output, warn
from chital_package import read_parts, write_parts

from chital_workbook import layout, sheet_list
from chital_workbook.calculation import Calculator
from chital_workbook.chart_caches import refresh_chart_caches
from chital_workbook.document import Document
from chital_workbook.pivots import refresh_changed_pivots
from chital_workbook.sheet import Sheet

MAX_FILE_BYTES = 200_000_000


class Workbook:
    """An XLSX or XLSM file. Nothing on disk changes until `save`."""

    def __init__(self, path: str | Path, ignore_protection: bool = False) -> None:
        self.path = Path(path)
        if not self.path.is_file():
            raise InputError(f"{path} is not a file; to make a new workbook, use `chital_xlsx.write_xlsx`")
        if self.path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is too large to edit: the limit is {MAX_FILE_BYTES // 10**6} MB")
        if self.path.suffix.lower() not in (".xlsx", ".xlsm"):
            raise InputError(
                f"{path} is not an XLSX or XLSM file; convert a copy with `chital_soffice.convert(Path(old), Path(new))`, "
                "and tell the user that its look may differ"
            )
        self.document = Document(read_parts(self.path), str(path), ignore_protection)
        self.calculator = Calculator(self.document)
        self.computed_columns: list[layout.ComputedColumn] = []

    @property
    def sheet_names(self) -> list[str]:
        return self.document.sheet_names

    def __getitem__(self, name: str) -> Sheet:
        return Sheet(self.document, self.document.sheet(name), self.calculate_and_warn)

    def add_sheet(
        self,
        name: str,
        data: pd.DataFrame | None = None,
        formats: Mapping[str, str] | None = None,
        index: int | None = None,
    ) -> Sheet:
        """A data frame is laid out as by `write_xlsx`. `index` is the place among the tabs, from 0; the default is last."""
        columns = [] if data is None else layout.plan_columns(data, formats or {})
        layout.check_columns(columns, [*self.sheet_names, name])
        sheet = sheet_list.add_sheet(self.document, name, index)
        if columns:
            layout.write_values(self.document, sheet, columns)
            self.add_formulas(name, columns)
        return self[name]

    def add_formulas(self, name: str, columns: list[layout.Column]) -> None:
        """Completes a tidy sheet whose values have been written."""
        self.computed_columns += layout.write_formulas(self.document, self.document.sheet(name), columns)

    def copy_sheet(self, source: str, name: str, index: int | None = None) -> Sheet:
        sheet_list.copy_sheet(self.document, self.document.sheet(source), name, index)
        return self[name]

    def calculate(self) -> None:
        if not self.document.is_calculated:
            self.calculator.calculate()
            while self.computed_columns:
                self.computed_columns.pop().fit(self.document)

    def calculate_and_warn(self) -> None:
        """For a caller who reads results, and may never save."""
        if not self.document.is_calculated:
            self.calculate()
            for message in self.calculator.warnings:
                warn(message)

    def save(self, path: str | Path | None = None) -> list[str]:
        """Calculates, and writes the file in one step. Prints and returns what the caller must know."""
        document, target = self.document, self.check_target(path)
        self.calculate()
        for sheet in document.sheets:
            sheet.update_dimension()
        refresh_chart_caches(document)
        if document.has_edited_data:
            refresh_changed_pivots(document)
            self.calculator.request_calculation_on_load()
        parts = document.package.current_parts()
        if any(part.startswith("_xmlsignatures/") for part in parts):
            document.notify("The workbook is digitally signed, and any change makes the signature invalid.")
        write_parts(target, parts)
        messages, document.notices = [*self.calculator.warnings, *document.notices], []
        for message in messages:
            warn(message)
        return messages

    def check_target(self, path: str | Path | None) -> Path:
        target = Path(path or self.path)
        # Excel does not open a file whose extension disagrees with its content about macros.
        prepare_output(target, self.path.suffix.lower())
        for lock in f"~${target.name}", f".~lock.{target.name}#":
            if target.exists() and target.with_name(lock).exists():
                raise InputError(
                    f"{target} is open in a spreadsheet program ({lock} is beside it); save under another name"
                )
        is_read_only = target.exists() and not target.stat().st_mode & stat.S_IWUSR
        if is_read_only or not os.access(target.parent, os.W_OK):
            raise InputError(f"{target} is read-only; save under another name or in another folder")
        return target
