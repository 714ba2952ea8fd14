"""The command-line options of `chital_tables.read_tables`."""

from argparse import ArgumentParser, Namespace
from typing import Any


def add_table_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("when the file is misread")
    group.add_argument("--sheet")
    group.add_argument("--header", metavar="ROWS", help="the row of column names, from 1; 2-3 to join rows; 0 for none")
    group.add_argument("--encoding")
    group.add_argument("--delimiter")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help=". or ,")


def table_options(arguments: Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ("sheet", "header", "encoding", "delimiter", "decimal")}
