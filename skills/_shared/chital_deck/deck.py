"""Updates an existing deck. A slide keeps the number that it had when the deck was opened, wherever it is moved."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from chital_cli import InputError, prepare_output
from chital_markdown import parse_text
from chital_package import parse
from chital_runs import PERIOD, joined, search_pattern

from chital_deck import edit_chart, edit_table, edit_text, pictures, slide_list
from chital_deck.files import PresentationFile
from chital_deck.fixed_text import fixed_shapes, footer_defaults, replace_in
from chital_deck.listing import chart_lines, describe_slide, kind, notes_of, shapes_by_key, text_parts
from chital_deck.shapes import find, page_of, text_of
from chital_deck.slide_designs import title_of
from chital_deck.stale import Changes, mention
from chital_deck.template import Template, usual_footer
from chital_deck.writer import write_slides


class Deck:
    """An address such as `3:5` names shape 5 of slide 3, and `3:title` its title. Only `save` writes a file."""

    def __init__(self, path: str | Path) -> None:
        self._file = PresentationFile(Path(path))
        self.presentation = self._file.presentation
        self._slides = dict(enumerate(self.presentation.slides, 1))
        self._last_number = len(self._slides)
        self._changes = Changes()
        self._template: Template | None = None

    def describe(self, *numbers: int) -> str:
        """What is on the given slides, or on all of them."""
        page = page_of(self.presentation.part)
        lines = [f"{len(self._slides)} slide(s) of {page.width:.0f}x{page.height:.0f} points"]
        for number in numbers or self._order():
            lines += describe_slide(number, self.slide(number))
        lines += [f"On a layout: {text_of(element)}" for element in fixed_shapes(self.presentation)]
        return "\n".join(lines)

    def slide(self, number: int) -> Any:
        """The slide as python-pptx has it."""
        if number not in self._slides:
            raise InputError(f"there is no slide {number!r}; the slides are {', '.join(map(str, self._order()))}")
        return self._slides[number]

    def shape(self, address: str, *kinds: str) -> Any:
        """The shape as python-pptx has it. It must be of one of the kinds, if any are given."""
        number, _, key = str(address).partition(":")
        if not number.isdigit() or not key:
            raise InputError(f'{address!r} is not an address; one looks like "3:5" or "3:title"')
        slide = self.slide(int(number))
        shapes = shapes_by_key(slide)
        shape = title_of(slide) if key == "title" else shapes.get(key)
        if shape is None or (kinds and kind(shape) not in kinds):
            others = [f"{number}:{key} ({kind(one)})" for key, one in shapes.items() if kind(one) in kinds or not kinds]
            wanted = kinds[0] if kinds else "shape"
            raise InputError(f"there is no {wanted} at {address}; slide {number} has {', '.join(others) or 'none'}")
        return shape

    def replace(self, old: str | Mapping[str, str], new: str | None = None, *, where: int | str | None = None) -> int:
        """Replaces one text, or several at once, in the deck or only in a slide or shape. Returns how many times."""
        changes: Any = dict(old) if isinstance(old, Mapping) else {old: new}
        pattern, shapes, elements = search_pattern(changes), self._shapes(where), self._other_text(where)
        roots = [shape.element for _, shape in shapes] + elements
        roots += [parse(part.blob) for _, shape in shapes for part in text_parts(shape)]
        lines = [joined(line) for root in roots for p in find(root, ".//a:p") for line in edit_text.lines_in(p)]
        found = {match for line in lines for match in pattern.findall(line)}
        for missing in (text for text in changes if text not in found):
            raise InputError(self._not_found(missing, lines, shapes))

        count = 0
        for address, shape in shapes:
            texts = [joined(line) for p in find(shape.element, ".//a:p") for line in edit_text.lines_in(p)]
            replaced = []
            if any(map(pattern.search, texts)):
                with self._fitting(shape, address):
                    replaced = replace_in(shape.element, changes)
            for part in text_parts(shape):
                with slide_list.edited_xml(part) as root:
                    replaced += replace_in(root, changes)
            count += self._record(shape.element, [changes[text] for text in replaced])
        for element in elements:
            count += self._record(element, [changes[text] for text in replace_in(element, changes)])
        if where is None and "docProps/core.xml" in self._file.original:
            properties = self.presentation.core_properties
            if pattern.search(properties.title):
                properties.title = pattern.sub(lambda match: changes[match[0]], properties.title)[:255]
        return count

    def set_text(self, address: str, text: str | Sequence[str]) -> None:
        """Takes lines, as a list or in one string. `- ` starts a bullet, and `**` marks bold."""
        shape = self.shape(address, "text")
        text = text if isinstance(text, str) else "\n".join(map(str, text))
        body = shape.text_frame._txBody
        if text.count("\n") + 1 < len(find(body, "a:p")):
            slide_list.drop_animations(shape.part.slide, f"[@spid='{shape.shape_id}'][p:txEl]")
        with self._fitting(shape, address):
            edit_text.set_text(shape, body, text)
        self._changes.rewritten.add(shape.element)

    def set_table(self, address: str, rows: Iterable[Sequence[object]]) -> None:
        """Takes every row, the header first."""
        shape = self.shape(address, "table")
        with self._fitting(shape, address):
            edit_table.set_table(shape, list(rows))
        self._changes.rewritten.add(shape.element)

    def set_cell(self, address: str, row: int, column: int, value: object) -> None:
        """Rows and columns count from 1, the header included."""
        shape = self.shape(address, "table")
        cells = edit_table.cells_of(shape.table._tbl)
        if not (1 <= row <= len(cells) and 1 <= column <= len(cells[row - 1])):
            raise InputError(f"the table at {address} has rows 1 to {len(cells)} and columns 1 to {len(cells[0])}")
        with self._fitting(shape, address):
            edit_table.set_cell(shape, cells[row - 1][column - 1], value)
        self._changes.rewritten.add(cells[row - 1][column - 1])

    def set_chart(self, address: str, categories: Iterable[object], series: Mapping[str, Iterable[object]]) -> None:
        """Series take the formatting of the old ones in order. None is a gap."""
        shape = self.shape(address, "chart")
        if not isinstance(series, Mapping):
            raise InputError('a chart takes its series as {"name": [values]}')
        values = {name: list(numbers) for name, numbers in series.items()}
        edit_chart.set_chart(shape.chart, list(categories), values, address)
        self._changes.rewritten.add(shape.element)

    def set_picture(self, address: str, path: str | Path, *, crop: bool = False) -> None:
        """The new picture fits inside the old one's frame, or with `crop` fills it."""
        shape = self.shape(address, "picture")
        pictures.replace_picture(shape, Path(path), crop)
        self._changes.rewritten.add(shape.element)

    def set_notes(self, number: int, text: str) -> None:
        slide_list.set_notes(self.presentation, self.slide(number), text)
        self._changes.rewritten.update(notes_of(self.slide(number)))

    def delete(self, target: int | str) -> None:
        """Deletes a slide by its number, or a shape by its address."""
        if isinstance(target, str):
            shape = self.shape(target)
            slide_list.remove_shape(shape.part.slide, shape)
        else:
            slide_list.delete_slides(self.presentation, [self.slide(target)])
            del self._slides[target]

    def duplicate(self, number: int) -> int:
        """Puts a copy behind the slide, and returns the copy's number. Its shapes have the same ids."""
        copy = slide_list.duplicate_slide(self.presentation, self.slide(number))
        self._changes.copy(self.slide(number).element, copy.element)
        return self._number(copy)

    def move(self, number: int, *, after: int) -> None:
        """`after=0` makes it the first slide."""
        if number == after:
            raise InputError(f"slide {number} cannot be moved behind itself")
        slide_list.move_slide(self.presentation, self.slide(number), self.slide(after) if after else None)

    def add(self, markdown: str, *, after: int | None = None) -> list[int]:
        """Adds slides written as for `slides.py`, at the end unless `after` is given. Returns their numbers."""
        if after:
            self.slide(after)
        document = parse_text(markdown, Path(), "the Markdown")
        self._template = self._template or Template(self.presentation)
        self._template.footer = usual_footer(list(self.presentation.slides))
        try:
            slides = write_slides(self._template, document)
        except InputError:
            unfinished = [slide for slide in self.presentation.slides if slide not in self._slides.values()]
            slide_list.delete_slides(self.presentation, unfinished)
            raise
        numbers = [self._number(slide) for slide in slides]
        self._changes.rewritten.update(slide.element for slide in slides)
        for number in reversed(numbers):
            if after is not None:
                self.move(number, after=after)
        return numbers

    def untouched(self) -> list[str]:
        """The figures, dates, charts and pictures that no change has reached."""
        lines = [line for number in self._order() for line in self._changes.untouched(number, self.slide(number))]
        for element in fixed_shapes(self.presentation):
            if periods := list(filter(PERIOD.match, self._changes.old_figures(text_of(element), element))):
                lines.append(f"layout {mention(text_of(element), periods)}")
        return lines

    def save(self, path: str | Path) -> None:
        """Writes the deck, and prints what may be stale."""
        prepare_output(Path(path), ".pptx")
        if find(self.presentation.element, "p:modifyVerifier"):
            raise InputError("the deck needs a password to be changed; ask for a copy without one")
        self._file.save(Path(path))
        print(f"Wrote {path}, {len(self._slides)} slide(s)")
        if (order := self._order()) != list(range(1, len(order) + 1)):
            print(f"In the new file, slides {', '.join(map(str, order))} are numbered from 1 in that order.")
        if lines := self.untouched():
            print("Not changed; check that these still hold:", *lines, sep="\n  ")

    def _order(self) -> list[int]:
        numbers = {slide.part: number for number, slide in self._slides.items()}
        return [numbers[slide.part] for slide in self.presentation.slides]

    def _number(self, slide: Any) -> int:
        self._last_number += 1
        self._slides[self._last_number] = slide
        return self._last_number

    def _shapes(self, where: int | str | None) -> list[tuple[str, Any]]:
        if isinstance(where, str):
            return [(where, self.shape(where))]
        numbers = self._order() if where is None else [where]
        return [(f"{n}:{key}", shape) for n in numbers for key, shape in shapes_by_key(self.slide(n)).items()]

    def _other_text(self, where: int | str | None) -> list[Any]:
        """The notes, and for the whole deck the text of its layouts too."""
        if where is not None:
            return [] if isinstance(where, str) else notes_of(self.slide(where))
        notes = [element for slide in self._slides.values() for element in notes_of(slide)]
        return notes + fixed_shapes(self.presentation) + footer_defaults(self.presentation)

    def _record(self, element: Any, inserted: list[str]) -> int:
        if inserted:
            self._changes.inserted.setdefault(element, []).extend(inserted)
        return len(inserted)

    def _not_found(self, text: str, lines: list[str], shapes: list[tuple[str, Any]]) -> str:
        for address, shape in shapes:
            if kind(shape) == "chart" and text in " ".join(chart_lines(shape)):
                return f"{text!r} is only in the data of the chart at {address}; change that with set_chart"
        close = [line for line in lines if text in line] or get_close_matches(text, lines, 1, 0.4)
        return f"{text!r} was not found, so nothing was replaced" + (f"; the closest is {close[0]!r}" if close else "")

    @contextmanager
    def _fitting(self, shape: Any, address: str) -> Iterator[None]:
        is_table = kind(shape) == "table"
        with slide_list.dropping_unused(shape.part), nullcontext() if is_table else edit_text.refitting(shape, address):
            yield
        if is_table:
            edit_table.fit_table(shape, address)
