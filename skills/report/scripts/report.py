"""Typesets one Markdown file as DOCX, PDF or both, in the built-in style or in a template."""

import tempfile
from pathlib import Path

from chital_cli import InputError, Parser, prepare_output, run


def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("outputs", type=Path, nargs="+", metavar="output", help="a .docx or .pdf file")
    parser.add_argument("--template", type=Path, help="a .docx or .dotx file, whose own text is left out")
    arguments = parser.parse_args()
    for output in arguments.outputs:
        prepare_output(output, ".docx", ".pdf")
        if arguments.template and arguments.template.resolve() == output.resolve():
            raise InputError("the output would overwrite the template; give it another name")
    if arguments.template:
        write_in_template(arguments.source, arguments.template, arguments.outputs)
    else:
        write_built_in(arguments.source, arguments.outputs)


def write_built_in(source: Path, outputs: list[Path]) -> None:
    from report_docx import write_docx
    from report_docx_styles import built_in_design
    from report_outline import read_report
    from report_pdf import write_pdf

    report = read_report(source)
    for output in outputs:
        if output.suffix.lower() == ".pdf":
            print(f"Wrote {output}, {write_pdf(report, output)} page(s)")
        else:
            write_docx(report, built_in_design(report), output)
            print(f"Wrote {output}")


def write_in_template(source: Path, template: Path, outputs: list[Path]) -> None:
    from chital_package import read_parts, write_parts
    from chital_soffice import convert
    from report_docx import write_docx
    from report_outline import read_report
    from report_template import template_design

    report = read_report(source)
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder) / "report.docx"
        write_docx(report, template_design(template, report), draft)
        # The DOCX comes first, so that it is there even if LibreOffice is not.
        for output in sorted(outputs, key=lambda output: output.suffix.lower()):
            if output.suffix.lower() == ".pdf":
                convert(draft, output)
            else:
                write_parts(output, read_parts(draft))
            print(f"Wrote {output}")


if __name__ == "__main__":
    run(main)
