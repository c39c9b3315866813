"""What a reader collects from a file, before a kind of object is chosen and the images are looked for."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gabormark.data.labels.records import CORNERS

Point = tuple[float, float]

# The kind of an object whose format has no kinds, or whose points belong to no box.
PLAIN_KIND = "points"


@dataclass(frozen=True)
class Shape:
    """One object as it was drawn. Hidden points are left out, and `fault` says why it cannot be used.

    `count` is how many points there are, hidden ones too, if they are known only by their order.
    """

    kind: str
    points: dict[str, Point]
    is_outline: bool = False
    fault: str = ""
    count: int = 0


@dataclass
class Draft:
    """`shapes` is by image, as the file spells it; an image with none is labelled as empty.

    `folders` are where this format's tools put images, relative to `folder`. A fault stops
    training, and a note does not; `labels check` shows both.
    """

    folder: str
    folders: Sequence[str] = (".",)
    shapes: dict[str, list[Shape]] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, image: str, shapes: Iterable[Shape] = ()) -> None:
        self.shapes.setdefault(image, []).extend(shapes)


def point(x: object, y: object) -> Point:
    """A point from two values of a file. Raises ValueError or TypeError unless both are finite numbers."""
    place = float(x), float(y)  # type: ignore[arg-type]
    if not all(map(math.isfinite, place)):
        raise ValueError(f"{x}, {y} is not a position")
    return place


def from_fractions(x: float, y: float, size: Sequence[float]) -> Point:
    """Fractions run from edge to edge of the image, and 0,0 is half a pixel inside its corner."""
    return point(x * size[0] - 0.5, y * size[1] - 0.5)


def named(kind: str, points: Iterable[tuple[str, Point | None]]) -> Shape:
    """An object from its points by name, with None for a hidden one."""
    placed: dict[str, Point] = {}
    for name, place in points:
        if place is not None and not name.strip():
            return Shape(kind, placed, fault="a point has no name. Give it its landmark's")
        if place is not None and placed.setdefault(name.strip(), place) != place:
            fault = f"an object has two points named '{name}'. Group each object's points, or box them"
            return Shape(kind, placed, fault=fault)
    return Shape(kind, placed)


def numbered(kind: str, points: Sequence[Point | None], names: Sequence[str] = ()) -> Shape:
    """An object from points known by their order: p01, p02 and so on, unless the file has names."""
    if names and len(names) != len(points):
        return Shape(kind, {}, fault=f"an object has {len(points)} points, but {len(names)} are named")
    names = names or [f"p{number:02d}" for number in range(1, len(points) + 1)]
    return replace(named(kind, zip(names, points, strict=True)), count=len(points))


def unusable(kind: str, tool: str) -> Shape:
    """An object drawn with a tool that gives no landmarks, such as a circle or a brush."""
    return Shape(
        kind, {}, is_outline=True, fault=f"a {tool} cannot be used. Draw points, a box or four corners"
    )


def box(kind: str, first: Point, opposite: Point, turn: float = 0.0, pivot: Point | None = None) -> Shape:
    """`turn` is in degrees, clockwise on screen, about the box's middle unless there is a `pivot`."""
    (left, right), (top, bottom) = map(sorted, zip(first, opposite, strict=True))
    if left == right or top == bottom:
        return Shape(kind, {}, is_outline=True, fault="a box has no area. Remove it")
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)]) @ (1, 1j)
    if turn:
        centre = complex(*pivot) if pivot else corners.mean()
        corners = centre + (corners - centre) * np.exp(1j * math.radians(turn))
    return Shape(
        kind, dict(zip(CORNERS, map(point, corners.real, corners.imag), strict=True)), is_outline=True
    )


def outline(kind: str, vertices: Iterable[Sequence[float]]) -> Shape:
    """The four corners of a polygon, whichever vertex it starts from and whichever way it runs."""
    distinct = sorted({point(*vertex) for vertex in vertices})  # tools may repeat the first vertex
    if len(distinct) != 4:
        fault = f"a polygon has {len(distinct)} corners. Only polygons with four can be used"
        return Shape(kind, {}, is_outline=True, fault=fault)
    corners = np.array(distinct) @ (1, 1j)
    clockwise = np.argsort(np.angle(corners - corners.mean()), kind="stable")
    sides = np.roll(corners[clockwise], -1) - corners[clockwise]
    # The top is the side that, with its opposite, points most nearly to the right.
    top = int(np.argmin(np.abs(np.angle(sides - np.roll(sides, 2)))))
    ordered = [distinct[index] for index in np.roll(clockwise, -top)]
    return Shape(kind, dict(zip(CORNERS, ordered, strict=True)), is_outline=True)
