"""Builds a PowerPoint deck from a Markdown outline, in the built-in style or in a template."""

from pathlib import Path

from chital_cli import InputError, Parser, prepare_output, run


def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("output", type=Path, help="a .pptx file")
    parser.add_argument("--template", type=Path, help="a .pptx or .potx file, whose own slides are left out")
    arguments = parser.parse_args()
    prepare_output(arguments.output, ".pptx")
    if arguments.template and arguments.template.resolve() == arguments.output.resolve():
        raise InputError("the output would overwrite the template; give it another name")

    from chital_deck.build import build
    from chital_markdown import parse

    slides = build(parse(arguments.source), arguments.template, arguments.output)
    print(f"Wrote {arguments.output}, {len(slides)} slide(s)")
    if arguments.template:
        print("Layouts:", ", ".join(f"{number} {slide.slide_layout.name}" for number, slide in enumerate(slides, 1)))


if __name__ == "__main__":
    run(main)
