"""What labelling tools draw on an image: objects of named or numbered points, boxes and polygons."""

import cmath
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from gabormark.data.labels.records import CORNERS

type Point = tuple[float, float]
Tool = Literal["points", "box", "polygon", "other"]

# The kind of an object whose format has no kinds, or whose points belong to no box.
PLAIN_KIND = "points"

_TAKE_BOXES = "or take its upright box with `gabormark labels convert --boxes`"


@dataclass(frozen=True)
class Annotation:
    """One object as it was drawn. Hidden points are left out, and `fault` says why it cannot be used.

    `count` is how many points there are, hidden ones too, if they are known only by their order.
    `around` are points that span an outline, even one that cannot be used. `note` tells of a guess.
    """

    kind: str
    points: dict[str, Point] = field(default_factory=dict)
    tool: Tool = "points"
    fault: str = ""
    count: int = 0
    around: tuple[Point, ...] = ()
    note: str = ""

    @property
    def is_outline(self) -> bool:
        return self.tool != "points"

    def surrounds(self, other: Annotation) -> bool:
        """Whether the middle of another's points lies in this outline's upright box."""
        return is_among(tuple(np.mean(list(other.points.values()), axis=0)), self.around)

    def moved(self, move: Callable[[Point], Point], *, turned: bool) -> Annotation:
        """The same object at other coordinates, where another of its sides may be the top."""
        points = {name: move(position) for name, position in self.points.items()}
        if points and (self.tool == "polygon" or (self.tool == "box" and turned)):
            points = polygon(self.kind, points.values()).points
        return replace(self, points=points, around=tuple(map(move, self.around)))

    def boxed(self) -> Annotation:
        """An outline's upright box."""
        if not self.around:
            return self
        return box(self.kind, point(*np.min(self.around, axis=0)), point(*np.max(self.around, axis=0)))


class Keypoint(NamedTuple):
    """A point that was drawn alone. Its position is None if it is hidden."""

    landmark: str
    position: Point | None


Drawing = Annotation | Keypoint


def is_among(position: Point, others: Sequence[Point], margin: float = 0.0) -> bool:
    """Whether a position lies in the upright box of some others, widened by a share of its diagonal."""
    if not others:
        return False
    low, high = np.min(others, axis=0), np.max(others, axis=0)
    reach = margin * math.dist(low, high)
    return bool(np.all((low - reach <= position) & (position <= high + reach)))


def point(x: Any, y: Any) -> Point:
    """A point from two values of a file. Raises ValueError or TypeError unless both are finite numbers."""
    position = float(x), float(y)
    if not all(map(math.isfinite, position)):
        raise ValueError(f"{x}, {y} is not a position")
    return position


def from_corner(x: Any, y: Any) -> Point:
    """Most tools count from the image's corner. Our 0,0 is the first pixel's centre, half a pixel inside."""
    return point(float(x) - 0.5, float(y) - 0.5)


def named(kind: str, keypoints: Iterable[tuple[str, Point | None]]) -> Annotation:
    """An object from its points by name, with None for a hidden one."""
    points: dict[str, Point] = {}
    for name, position in keypoints:
        if position and not name.strip():
            return Annotation(kind, points, fault="a point has no name. Give it its landmark's")
        if position and points.setdefault(name.strip(), position) != position:
            fault = f"an object has two points named '{name}'. Group each object's points, or box them"
            return Annotation(kind, points, fault=fault)
    return Annotation(kind, points)


def numbered(kind: str, points: Sequence[Point | None], names: Sequence[str] = ()) -> Annotation:
    """An object from points known by their order: p01, p02 and so on, unless the file has names."""
    if names and len(names) != len(points):
        return Annotation(kind, fault=f"an object has {len(points)} points, but {len(names)} are named")
    names = names or [f"p{number:02d}" for number in range(1, len(points) + 1)]
    return replace(named(kind, zip(names, points, strict=True)), count=len(points))


def without_points(kind: str) -> Annotation:
    """An object that a file says is there, such as a crowd, but does not place."""
    return Annotation(kind, tool="other")


def unusable(kind: str, shape: str, around: Iterable[Point] = ()) -> Annotation:
    """An object drawn in a shape that gives no landmarks, such as a circle or a mask."""
    around, fault = tuple(around), f"the shape '{shape}' cannot be used. Draw points, a box or four corners"
    return Annotation(kind, tool="other", fault=f"{fault}, {_TAKE_BOXES}" if around else fault, around=around)


def box(kind: str, first: Point, last: Point, turn: float = 0.0, pivot: Point | None = None) -> Annotation:
    """From two opposite corners, turned clockwise on screen by `turn` degrees about `pivot` or its middle."""
    (left, right), (top, bottom) = map(sorted, zip(first, last, strict=True))
    if left == right or top == bottom:
        return Annotation(kind, tool="box", fault="a box has no area. Remove it")
    corners = [complex(left, top), complex(right, top), complex(right, bottom), complex(left, bottom)]
    if turn:
        centre = complex(*pivot) if pivot else sum(corners) / 4
        corners = [centre + (corner - centre) * cmath.rect(1, math.radians(turn)) for corner in corners]
    return _outline(kind, corners, "box")


def polygon(kind: str, vertices: Iterable[Sequence[float]]) -> Annotation:
    """The four corners of a polygon, whichever vertex it starts from and whichever way it runs."""
    distinct = sorted({point(*vertex) for vertex in vertices})  # Tools may repeat the first vertex.
    if len(distinct) != 4:
        fault = f"a polygon has {len(distinct)} corners. Draw four, {_TAKE_BOXES}"
        return Annotation(kind, tool="polygon", fault=fault, around=tuple(distinct))
    corners = [complex(*vertex) for vertex in distinct]
    centre = sum(corners) / 4
    corners.sort(key=lambda corner: cmath.phase(corner - centre))  # clockwise on screen
    # The top is the side that, with its opposite, points most nearly to the right.
    orders = (corners[start:] + corners[:start] for start in range(4))
    best = min(orders, key=lambda order: abs(cmath.phase((order[1] - order[0]) + (order[2] - order[3]))))
    return _outline(kind, best, "polygon")


def _outline(kind: str, corners: list[complex], tool: Tool) -> Annotation:
    """`corners` run clockwise from the top left."""
    vertices = tuple(point(corner.real, corner.imag) for corner in corners)
    return Annotation(kind, dict(zip(CORNERS, vertices, strict=True)), tool, around=vertices)
