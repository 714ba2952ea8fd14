"""Where rows or columns end up when some are inserted or deleted."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field

from chital_workbook.references import MAX_COLUMNS, MAX_ROWS, Area


@dataclass(frozen=True)
class Shift:
    """Either `inserted` lines before the line `start`, or the sorted `deleted` lines. A line is a row or a column."""

    in_rows: bool
    start: int
    inserted: int = 0
    deleted: list[int] = field(default_factory=list)

    @property
    def limit(self) -> int:
        return MAX_ROWS if self.in_rows else MAX_COLUMNS

    @property
    def new_lines(self) -> range:
        return range(self.start, self.start + self.inserted)

    def nearest(self, line: int) -> int:
        """The new number of a line, or of the one that takes its place."""
        return line - bisect_left(self.deleted, line) + (self.inserted if line >= self.start else 0)

    def span(self, first: int, last: int) -> tuple[int, int] | None:
        """None if nothing is left of the lines."""
        if (first, last) == (1, self.limit):
            return first, last
        end = last - bisect_right(self.deleted, last) + (self.inserted if last >= self.start else 0)
        end = self.limit if last == self.limit and first < last else min(end, self.limit)
        return (self.nearest(first), end) if self.nearest(first) <= end else None

    def line(self, line: int) -> int | None:
        span = self.span(line, line)
        return span[0] if span else None

    def lines_of(self, area: Area) -> range:
        return area.rows if self.in_rows else area.columns

    def area(self, area: Area) -> Area | None:
        lines = self.lines_of(area)
        span = self.span(lines[0], lines[-1])
        if not span:
            return None
        return (
            Area(span[0], area.left, span[1], area.right)
            if self.in_rows
            else Area(area.top, span[0], area.bottom, span[1])
        )

    def resizes(self, area: Area) -> bool:
        moved = self.area(area)
        return not moved or moved.shape != area.shape

    def reaches_into(self, area: Area) -> bool:
        """Unlike `resizes`, this is also true of whole rows and columns, whose address never changes."""
        return self.resizes(area) or len(self.lines_of(area)) == self.limit
