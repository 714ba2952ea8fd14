"""Brings saved results up to date. LibreOffice calculates a copy, and nothing but the results is taken from it."""

import io
import math
import re
import tempfile
from collections import defaultdict
from collections.abc import Container, Iterable
from pathlib import Path

from chital_cli import InputError
from chital_package import read_parts, write_parts
from chital_soffice import convert
from lxml import etree

from chital_workbook.dependencies import Cell, Dependencies, Inputs, Resolver, cells_of
from chital_workbook.document import Document
from chital_workbook.formulas import ADVICE, DYNAMIC, PREFIXED, Formula, functions_in, plain_name
from chital_workbook.package import child, is_on, remove_children, tag
from chital_workbook.references import listing
from chital_workbook.sheet_list import add_sheet
from chital_workbook.values import ErrorValue, Stored, store, store_result, stored_value
from chital_workbook.worksheet import CELL, ROW, Worksheet, position

Results = dict[Cell, Stored]

# LibreOffice has these, but would answer for the copy, or for its own idea of a pivot table.
NOT_FOR_A_COPY = {"CELL", "GETPIVOTDATA", "INFO", "WEBSERVICE"}
# The copy does without these parts, which is faster, and keeps LibreOffice from laying pivot tables out anew.
NOT_COPIED = re.compile(r"xl/(charts|drawings|media|embeddings|pivotTables|pivotCache)/|xl/vbaProject")
VOLATILE = {"NOW", "RAND", "RANDBETWEEN", "TODAY"}
PROBE_SHEET = "chital function probe"


def labels(cells: Iterable[Cell]) -> str:
    ordered = sorted(cells, key=lambda cell: (cell[0].name, position(cell[1])))
    return listing([sheet.label(cell.get("r")) for sheet, cell in ordered])


def is_same(old: Stored, new: Stored) -> bool:
    """LibreOffice writes 15 digits where Excel writes 17, and writes TRUE as 1 in a cell with a number format."""
    if isinstance(old, float | bool) and isinstance(new, float):
        return math.isclose(old, new, rel_tol=1e-13)
    return type(old) is type(new) and old == new


class Calculator:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.original_errors: Results | None = None
        self.formulas: dict[Cell, str] = {}
        self.saved: Results = {}
        self.warnings: list[str] = []
        # Why LibreOffice could not be used, if so.
        self.failure: InputError | None = None

    def calculate(self) -> None:
        document = self.document
        self.formulas = {(sheet, cell): text for sheet in document.sheets for cell, text in sheet.formulas()}
        self.saved = {cell: stored_value(document, cell[1]) for key in self.formulas for cell in cells_of(*key)}
        if self.original_errors is None:
            self.original_errors = {cell: value for cell, value in self.saved.items() if isinstance(value, ErrorValue)}
        self.warnings, self.failure = [], None
        results = self.results() if self.formulas else {}
        self.report_unexplained_changes(results)
        for (sheet, cell), value in results.items():
            if not is_same(self.saved[sheet, cell], value):
                store_result(cell, value)
                sheet.recalculated.add(cell)
        self.report_errors(results)
        document.is_calculated = True

    def results(self) -> Results:
        trusted = self.trusted_results()
        texts = {*self.formulas.values(), *(name.text or "" for name in self.document.defined_names)}
        functions = sorted({function for text in texts for function in functions_in(text)})
        if bare := [name for name in functions if PREFIXED.fullmatch(name.upper()) or DYNAMIC.fullmatch(name.upper())]:
            self.warnings.append(
                f"Excel shows #NAME? for {listing(bare)}, because the file lacks the prefix `_xlfn.` before them. "
                "Write those formulas with `set_formula`, which adds it."
            )
        try:
            results, missing = self.run_libreoffice(functions, frozen=[])
            return self.without_unsupported(results, trusted, missing)
        except InputError as error:
            self.failure = error
        inputs = self.inputs()
        stale = Dependencies(inputs).affected_by(self.edits(inputs))
        results = {cell: None if cell in stale else value for cell, value in trusted.items()}
        if unknown := [cell for cell, value in results.items() if value is None]:
            self.warnings.append(
                f"Nothing was calculated: {self.failure}. {len(unknown)} formula(s) have no saved result, and look "
                f"empty until Excel opens the file: {labels(unknown)}. Work their figures out in pandas, and tell the user."
            )
        return results

    def trusted_results(self) -> Results:
        """XlsxWriter saves 0 for every formula, and asks Excel to calculate on load. Those zeros are not results."""
        settings = self.document.root.find(tag("calcPr"))
        asks_for_calculation = settings is not None and is_on(settings.get("fullCalcOnLoad"))
        return dict.fromkeys(self.saved) if asks_for_calculation and not any(self.saved.values()) else self.saved

    def inputs(self) -> dict[Cell, Inputs]:
        resolver = Resolver(self.document)
        return {cell: resolver.inputs(text, cell[0], position(cell[1])[0]) for cell, text in self.formulas.items()}

    def edits(self, inputs: dict[Cell, Inputs]) -> list[Cell]:
        edited = [(sheet, cell) for sheet in self.document.sheets for cell in sheet.edited]
        return edited + [cell for cell, used in inputs.items() if used.names & self.document.resized_names]

    def without_unsupported(self, results: Results, trusted: Results, missing: set[str]) -> Results:
        """A formula that LibreOffice cannot calculate keeps its saved result, unless its inputs have changed."""
        if not missing and not any(isinstance(value, ErrorValue) for value in results.values()):
            return results
        inputs = self.inputs()
        causes: dict[Cell, list[str]] = {}
        for cell, used in inputs.items():
            if used.functions & missing:
                causes[cell] = sorted(map(plain_name, used.functions & missing))
            elif isinstance(results[cell], ErrorValue) and used.is_external:
                causes[cell] = ["links to other files"]
        dependencies = Dependencies(inputs)
        after_unsupported = dependencies.affected_by(causes)
        after_edits = dependencies.affected_by(self.edits(inputs))
        for cell in inputs.keys() - after_unsupported:
            if isinstance(trusted[cell], ErrorValue | None):
                continue
            if results[cell] == "#NAME?":
                causes[cell] = ["some names"]
            elif results[cell] == "#VALUE!" and cell not in after_edits:
                causes[cell] = ["with some text that Excel takes for a number, such as ¥1,200"]
        if not causes:
            return results

        frozen = [cell for key in causes for cell in cells_of(*key)]
        kept = [cell for cell in frozen if trusted[cell] is not None]
        if kept:
            # The formulas that use these cells must be calculated from the saved results, not from #NAME?.
            results = self.run_libreoffice([], frozen=kept)[0] | {cell: trusted[cell] for cell in kept}
        unknown = dependencies.affected_by(cell for cell in frozen if trusted[cell] is None)
        changed = [
            cell
            for cell in results.keys() - unknown
            if not (trusted[cell] is None or is_same(trusted[cell], results[cell]))
        ]
        stale = dependencies.affected_by([*self.edits(inputs), *changed])
        unknown |= dependencies.affected_by(stale.intersection(frozen))

        names = listing([name for found in causes.values() for name in found])
        message = f"This LibreOffice cannot calculate {names}."
        if intact := set(frozen) - unknown:
            message += f" The saved results of {labels(intact)} were kept."
        if unknown:
            message += (
                f" {len(unknown)} cell(s) have no saved result, since they are new or their inputs have changed, and "
                f"look empty until Excel opens the file: {labels(unknown)}. Check the spelling, or {ADVICE}."
            )
        self.warnings.append(message)
        return results | dict.fromkeys(unknown)

    def run_libreoffice(self, functions: list[str], frozen: list[Cell]) -> tuple[Results, set[str]]:
        """Returns the results, and those of the functions that are missing. Frozen cells count as constants."""
        name = self.document.package.name
        copy = Document(self.document.package.current_parts(), name, ignore_protection=True)
        for sheet in {sheet for sheet, _ in frozen}:
            copy.sheet(sheet.name).unshare_formulas()
        for sheet, cell in frozen:
            remove_children(copy.sheet(sheet.name).cell(*position(cell)), "f")
        # IFERROR can hide a missing function, so each is also called on its own, where it gives #NAME? if missing.
        probe = add_sheet(copy, PROBE_SHEET)
        for row, function in enumerate(functions, 1):
            store(copy, probe.cell(row, 1), Formula(f"{function}()"))
        parts = {part: data for part, data in copy.package.current_parts().items() if not NOT_COPIED.match(part)}
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder, Path(name).name), Path(folder, "calculated", "results.xlsx")
            write_parts(source, parts)
            convert(source, target)
            calculated = Document(read_parts(target), name)

        wanted: dict[Worksheet, dict[str, Cell]] = defaultdict(dict)
        for cell in self.saved:
            wanted[cell[0]][cell[1].get("r")] = cell
        results: Results = dict.fromkeys(self.saved)
        for sheet, cells in wanted.items():
            results |= {cells[place]: value for place, value in read_values(calculated, sheet.name, cells).items()}
        for cell, text in self.formulas.items():
            # In Excel, a double minus turns TRUE into 1.
            if text.startswith("--") and isinstance(result := results[cell], bool):
                results[cell] = float(result)
        answers = read_values(calculated, PROBE_SHEET, {f"A{row}" for row in range(1, len(functions) + 1)})
        missing = {function for row, function in enumerate(functions, 1) if answers.get(f"A{row}") == "#NAME?"}
        return results, missing | {function for function in functions if plain_name(function) in NOT_FOR_A_COPY}

    def report_unexplained_changes(self, results: Results) -> None:
        trusted = self.trusted_results()
        known = (cell for cell, value in results.items() if value is not None and trusted[cell] is not None)
        changed = {cell for cell in known if not is_same(trusted[cell], results[cell])}
        if not changed or not self.document.has_edited_data:
            return
        inputs = self.inputs()
        volatile = [cell for cell, used in inputs.items() if used.functions & VOLATILE]
        if unexplained := changed - Dependencies(inputs).affected_by([*self.edits(inputs), *volatile]):
            # If LibreOffice is the one that is wrong, Excel then puts it right.
            child(self.document.root, "calcPr").set("fullCalcOnLoad", "1")
            self.warnings.append(
                f"The results of {labels(unexplained)} changed although no edit affects them. They were stale, or "
                "LibreOffice calculates them differently from Excel. Compare them with the original, and tell the user."
            )

    def report_errors(self, results: Results) -> None:
        new: dict[str, list[Cell]] = defaultdict(list)
        old: list[Cell] = []
        for cell, value in results.items():
            if isinstance(value, ErrorValue):
                (old if (self.original_errors or {}).get(cell) == value else new[value]).append(cell)
        for error, cells in new.items():
            hint = " A circular reference also gives this value here." if error == "#VALUE!" else ""
            self.warnings.append(f"New {error} in {len(cells)} cell(s): {labels(cells)}. Mend them first.{hint}")
        if old:
            self.warnings.append(f"{len(old)} cell(s) already had error values, and still do: {labels(old)}.")

    def request_calculation_on_load(self) -> None:
        """Excel may otherwise leave a formula without a result as it is."""
        if any(stored_value(self.document, cell) is None for _, cell in self.formulas):
            child(self.document.root, "calcPr").set("fullCalcOnLoad", "1")


def read_values(document: Document, sheet: str, addresses: Container[str]) -> dict[str, Stored]:
    """Reads a row at a time, so that a large sheet is not in memory twice."""
    values = {}
    data = io.BytesIO(document.package.data(document.sheet(sheet).part))
    for _, row in etree.iterparse(data, tag=ROW, huge_tree=True):
        for cell in row.iterchildren(CELL):
            if (place := cell.get("r")) in addresses:
                values[place] = stored_value(document, cell)
        row.clear()
    return values
