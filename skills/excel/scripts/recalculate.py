"""Calculates a workbook's formulas and saves their results, in the cells and the charts. Nothing else changes."""

from pathlib import Path

from chital_cli import Parser, run


def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("out", type=Path, nargs="?", help="where to save it; by default, over the file")
    arguments = parser.parse_args()

    from chital_workbook import Workbook

    book = Workbook(arguments.file)
    target = book.check_target(arguments.out)
    book.calculate()
    if book.calculator.failure:
        raise book.calculator.failure
    book.save(target)
    changed = sum(len(sheet.recalculated) for sheet in book.document.sheets)
    print(f"Wrote {target}: {len(book.calculator.formulas)} formula(s), {changed} saved result(s) changed.")


if __name__ == "__main__":
    run(main)
