"""Boxes and turns. A PDF's own coordinates ignore rotation and cropping; a user means the page as it is shown."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from .objects import get

Matrix = tuple[float, float, float, float, float, float]


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.top - self.bottom

    def corners(self) -> list[tuple[float, float]]:
        """In the order that viewers expect of a highlight."""
        return [(self.left, self.top), (self.right, self.top), (self.left, self.bottom), (self.right, self.bottom)]

    def transformed(self, matrix: Matrix) -> "Box":
        return enclosing(apply(matrix, *corner) for corner in self.corners())

    def shares_line(self, other: "Box") -> bool:
        return min(self.top, other.top) - max(self.bottom, other.bottom) > min(self.height, other.height) / 2


LETTER = Box(0, 0, 612, 792)


def enclosing(points: Iterable[tuple[float, float]]) -> Box:
    xs, ys = zip(*points)
    return Box(min(xs), min(ys), max(xs), max(ys))


def union(boxes: Iterable[Box]) -> Box:
    return enclosing(corner for box in boxes for corner in box.corners())


def box_of(rectangle: Any) -> Box:
    values = [float(value.get_object()) for value in rectangle or []] + [0.0] * 4
    return enclosing([(values[0], values[1]), (values[2], values[3])])


def apply(matrix: Matrix, x: float, y: float) -> tuple[float, float]:
    a, b, c, d, e, f = matrix
    return a * x + c * y + e, b * x + d * y + f


def turn(degrees: int) -> Matrix:
    """A rotation anticlockwise, by a multiple of 90 degrees."""
    cosine, sine = [(1, 0), (0, 1), (-1, 0), (0, -1)][degrees // 90 % 4]
    return cosine, sine, -sine, cosine, 0, 0


class View:
    """A page as it is shown. Its origin is the top left corner, and y grows upwards, so it is negative on the page."""

    def __init__(self, page: Any) -> None:
        self.rotation = int(get(page, "Rotate") or 0)
        media = box_of(get(page, "MediaBox")) if get(page, "MediaBox") else LETTER
        crop = box_of(get(page, "CropBox")) if get(page, "CropBox") else media
        self.visible = Box(*map(max, media[:2], crop[:2]), *map(min, media[2:], crop[2:]))
        shown = self.visible.transformed(turn(-self.rotation))
        self.width, self.height = shown.width, shown.height
        self.from_page: Matrix = (*turn(-self.rotation)[:4], -shown.left, -shown.top)
        self.to_page: Matrix = (*turn(self.rotation)[:4], *apply(turn(self.rotation), shown.left, shown.top))
