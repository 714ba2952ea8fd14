"""Lists the fields of a PDF form, or with --layout the place of all text on one page."""

import json
from pathlib import Path

from chital_cli import Parser, run


def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--layout", type=int, metavar="PAGE")
    parser.add_argument("--password", default="")
    arguments = parser.parse_args()

    from chital_pdf import Pdf

    pdf = Pdf(arguments.file, password=arguments.password)
    if arguments.layout is not None:
        print("\n".join(pdf.layout(arguments.layout)))
    else:
        lines = [json.dumps(field, ensure_ascii=False) for field in pdf.fields()]
        print("\n".join(lines) or "The file has no form fields. Put text on it with write(); see --layout for places.")


if __name__ == "__main__":
    run(main)
