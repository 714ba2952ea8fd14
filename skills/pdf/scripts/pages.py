"""Merges, extracts, reorders, splits and rotates the pages of PDF files. Pages are given as in 1-3,7,9-."""

import re
from pathlib import Path

from chital_cli import Parser, run


def source(argument: str) -> str | tuple[str, str]:
    match = re.fullmatch(r"(.+):([\d, -]+)", argument)
    return (match[1], match[2]) if match else argument


def main() -> None:
    parser = Parser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    merging = commands.add_parser("merge", help="also extracts and reorders")
    merging.add_argument("output", type=Path)
    merging.add_argument("sources", type=source, nargs="+", metavar="file[:pages]")
    merging.add_argument("--bookmarks", action="store_true", help="add a bookmark for each file")
    splitting = commands.add_parser("split")
    splitting.add_argument("folder", type=Path)
    splitting.add_argument("file", type=Path)
    splitting.add_argument("ranges", nargs="*", help="the pages of each new file; otherwise one file for each page")
    rotating = commands.add_parser("rotate")
    rotating.add_argument("output", type=Path)
    rotating.add_argument("source", type=source, metavar="file[:pages]")
    rotating.add_argument("degrees", type=int, help="clockwise")
    for command in (merging, splitting, rotating):
        command.add_argument("--password", default="")
    arguments = parser.parse_args()

    from chital_pdf import Pdf, merge, split

    if arguments.command == "merge":
        if arguments.output.exists():
            # A forgotten output would make the first of the user's files the one that is overwritten.
            parser.error(f"the output {arguments.output} exists already; name a new file, or delete it first")
        count = merge(arguments.sources, arguments.output, bookmarks=arguments.bookmarks, password=arguments.password)
        print(f"Wrote {arguments.output}, {count} page(s)")
    elif arguments.command == "split":
        for output in split(arguments.file, arguments.folder, arguments.ranges, password=arguments.password):
            print(f"Wrote {output}")
    else:
        path, pages = arguments.source if isinstance(arguments.source, tuple) else (arguments.source, None)
        pdf = Pdf(path, password=arguments.password)
        pdf.rotate(arguments.degrees, pages)
        pdf.save(arguments.output)
        print(f"Wrote {arguments.output}")


if __name__ == "__main__":
    run(main)
