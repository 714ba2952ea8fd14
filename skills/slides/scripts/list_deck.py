"""Lists what is on a deck's slides, with the addresses that `Deck` takes, or lists its layouts."""

from pathlib import Path

from chital_cli import Parser, run


def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument("deck", type=Path, help="a .pptx or .potx file")
    parser.add_argument("slides", type=int, nargs="*", metavar="slide", help="only these slides")
    parser.add_argument("--layouts", action="store_true", help="list the layouts instead")
    arguments = parser.parse_args()

    from chital_deck import Deck
    from chital_deck.build import open_template

    if arguments.layouts:
        print(open_template(arguments.deck).describe())
    else:
        print(Deck(arguments.deck).describe(*arguments.slides))


if __name__ == "__main__":
    run(main)
