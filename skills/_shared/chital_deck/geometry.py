"""The outline of a shape on its page, with its own turns and flips and those of its groups."""

import math
from itertools import pairwise
from typing import Any

from chital_deck.shapes import find, first, frame_box, tag

Point = tuple[float, float]
STEPS = [step / 24 for step in range(25)]
SQUARE: list[Point] = [(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]
# Outlines are given as shares of the shape's width and height.
PRESETS: dict[str, list[Point]] = {
    "rect": SQUARE,
    "roundRect": SQUARE,
    "line": [(0, 0), (1, 1)],
    "straightConnector1": [(0, 0), (1, 1)],
    "rtTriangle": [(0, 0), (1, 1), (0, 1), (0, 0)],
    "diamond": [(0.5, 0), (1, 0.5), (0.5, 1), (0, 0.5), (0.5, 0)],
    "ellipse": [((1 + math.cos(step * math.tau)) / 2, (1 + math.sin(step * math.tau)) / 2) for step in STEPS],
}


def outlines(element: Any) -> list[list[Point]]:
    """The shape's paths as shares of its width and height, or nothing if its form is not known."""
    if paths := find(element, "p:spPr/a:custGeom/a:pathLst/a:path"):
        try:
            return [line for path in paths for line in freeform(path)]
        except (ValueError, IndexError, ZeroDivisionError):
            return []  # The path is made of formulas, or has no size of its own.
    name = first(element, "p:spPr/a:prstGeom/@prst", "rect")
    if name == "triangle":
        apex = first(element, "p:spPr/a:prstGeom/a:avLst/a:gd/@fmla", "").removeprefix("val ")
        return [[(0, 1), (int(apex) / 100000 if apex.isdigit() else 0.5, 0), (1, 1), (0, 1)]]
    return [PRESETS[name]] if name in PRESETS else []


def freeform(path: Any) -> list[list[Point]]:
    lines: list[list[Point]] = []
    for command in path:
        points = [(float(point.get("x")), float(point.get("y"))) for point in command]
        if tag(command) == "moveTo":
            lines.append(points)
        elif tag(command) == "close":
            lines[-1].append(lines[-1][0])
        elif tag(command) == "arcTo":
            lines[-1] += arc(lines[-1][-1], command)
        else:
            lines[-1] += [on_curve([lines[-1][-1], *points], step) for step in STEPS[4::4]]
    width, height = float(path.get("w", 0)), float(path.get("h", 0))
    return [[(x / width, y / height) for x, y in line] for line in lines if len(line) > 1]


def on_curve(points: list[Point], share: float) -> Point:
    """A point on a Bézier curve of any degree, by de Casteljau's algorithm."""
    while len(points) > 1:
        points = [(a[0] + (b[0] - a[0]) * share, a[1] + (b[1] - a[1]) * share) for a, b in pairwise(points)]
    return points[0]


def arc(start: Point, command: Any) -> list[Point]:
    across, down = float(command.get("wR")), float(command.get("hR"))
    begin, sweep = (math.radians(float(command.get(name)) / 60000) for name in ("stAng", "swAng"))
    x, y = start[0] - across * math.cos(begin), start[1] - down * math.sin(begin)
    return [(x + across * math.cos(begin + sweep * step), y + down * math.sin(begin + sweep * step)) for step in STEPS]


def on_page(element: Any, shares: list[Point]) -> list[Point]:
    """Turns shares of a shape's width and height into points on its page. A shape without a place gives none."""
    frame = first(element, "(p:spPr/a:xfrm | p:xfrm)[a:off and a:ext]")
    if frame is None:
        return []
    points = placed(frame, shares)
    for group in reversed(find(element, "ancestor::p:grpSp/p:grpSpPr/a:xfrm[a:chOff and a:chExt]")):
        left, top, width, height = frame_box(group, "chOff", "chExt")
        points = placed(group, [((x - left) / (width or 1), (y - top) / (height or 1)) for x, y in points])
    return points


def placed(frame: Any, shares: list[Point]) -> list[Point]:
    box, angle = frame_box(frame, "off", "ext"), math.radians(int(frame.get("rot", 0)) / 60000)
    width = -box.width if frame.get("flipH") in ("1", "true") else box.width
    height = -box.height if frame.get("flipV") in ("1", "true") else box.height
    middle, turn = (
        complex(box.left + box.width / 2, box.top + box.height / 2),
        complex(math.cos(angle), math.sin(angle)),
    )
    points = [middle + complex((x - 0.5) * width, (y - 0.5) * height) * turn for x, y in shares]
    return [(point.real, point.imag) for point in points]
