"""Describes each table in a CSV file or workbook: how it was read, its columns and its first rows."""

from pathlib import Path
from typing import Any

from chital_cli import Parser, run
from chital_table_options import add_table_options, table_options


def short(value: object) -> str:
    text = " ".join(str(value).split()).removesuffix(" 00:00:00")
    return text if len(text) <= 40 else text[:39] + "…"


def describe(column: Any) -> str:
    values = column.dropna()
    counts = f"{len(column) - len(values)} missing, {values.nunique()} distinct"
    if values.empty:
        return "empty"
    if column.dtype.kind in "iuf":
        figures = values.astype(float).agg(["min", "median", "mean", "max", "sum"])
        return f"number; {counts}; " + ", ".join(f"{name} {value:.12g}" for name, value in figures.items())
    if column.dtype.kind == "M":
        return f"date; {counts}; {short(values.min())} to {short(values.max())}"
    common = ", ".join(f"{short(value)} ({count})" for value, count in values.value_counts().head(5).items())
    return f"text; {counts}; {common}{near_duplicates(values)}"


def near_duplicates(values: Any) -> str:
    """These are not cleaned, since they may really differ, and they fall into separate groups."""
    distinct = values.astype(str).drop_duplicates()
    keys = distinct.str.normalize("NFKC").str.casefold().map(lambda text: "".join(text.split()))
    if not (repeats := keys[keys.duplicated()]).size:
        return ""
    sample = " and ".join(map(repr, distinct[keys == repeats.iloc[0]].head(2)))
    return f"; {len(repeats)} differ only in case, width or inner spaces, such as {sample}"


def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--xlsx", type=Path, help="also save the tables, as read, in a tidy workbook")
    add_table_options(parser)
    arguments = parser.parse_args()

    from chital_tables import read_tables
    from chital_xlsx import write_xlsx

    tables = read_tables(arguments.file, **table_options(arguments))
    for name, frame in tables.items():
        print(f"## {name}: {len(frame)} rows, {frame.shape[1]} columns, {frame.duplicated().sum()} duplicate rows")
        for note in frame.attrs["notes"]:
            print(f"Note: {note}")
        for label, column in frame.items():
            print(f"- {label}: {describe(column)}")
        print("First rows:\n" + frame.head(5).map(short, na_action="ignore").to_csv(index=False))
    if arguments.xlsx:
        write_xlsx(arguments.xlsx, tables)
        print(f"Wrote {arguments.xlsx}")


if __name__ == "__main__":
    run(main)
