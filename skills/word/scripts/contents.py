"""Lists a Word file's tables, pictures, charts, comments and tracked changes, with the numbers that edits take."""

from pathlib import Path

from chital_cli import Parser, run


def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument("file", type=Path)
    path = parser.parse_args().file

    from chital_word import Document
    from chital_word.graphics import summaries

    document = Document(path, ignore_protection=True)
    lines = [f"Table {n}, {len(table.data)} rows: {table.data[0]}" for n, table in enumerate(document.tables(), 1)]
    lines += [f"Picture {summary}" for summary in summaries(document.package, "pic:pic")]
    lines += [f"Chart {summary}" for summary in summaries(document.package, "c:chart")]
    lines += map(str, [*document.comments(), *document.changes()])
    print("\n".join(lines) or "The document has no tables, pictures, charts, comments or tracked changes.")


if __name__ == "__main__":
    run(main)
