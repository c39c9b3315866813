"""Objects from points that were drawn one at a time, as LabelMe, Label Studio and CVAT allow."""

from collections import defaultdict
from dataclasses import dataclass, field

import cv2
import numpy as np

from gabormark.data.labels.draft import PLAIN_KIND, Point, Shape, named

_Mark = tuple[str, Point | None]


@dataclass
class Sketch:
    """One image's drawings. A `group` is whatever the tool uses to tie them together, or None."""

    _shapes: list[tuple[Shape, object]] = field(default_factory=list)
    _marks: dict[object, list[_Mark]] = field(default_factory=lambda: defaultdict(list))

    def add_shape(self, shape: Shape, group: object = None) -> None:
        self._shapes.append((shape, group))

    def add_point(self, name: str, place: Point | None, group: object = None) -> None:
        self._marks[group].append((name, place))

    def shapes(self) -> list[Shape]:
        """Points take the kind of the outline that they are grouped with, or else lie in."""
        kinds = {group: shape.kind for shape, group in self._shapes if group is not None}
        shapes = [shape for shape, _ in self._shapes]
        outlines = [shape for shape in shapes if shape.is_outline and shape.points]
        for group, marks in self._marks.items():
            if group in kinds:
                shapes.append(named(kinds[group], marks))
            elif group is None and outlines and named("", marks).fault:
                shapes.extend(_by_outline(marks, outlines))
            else:
                shapes.append(named(_kind_around(marks, outlines), marks))
        return shapes


def _kind_around(marks: list[_Mark], outlines: list[Shape]) -> str:
    places = [place for _, place in marks if place]
    around = {
        shape.kind for shape in outlines if places and _depth(shape, tuple(np.mean(places, axis=0))) >= 0
    }
    return around.pop() if len(around) == 1 else PLAIN_KIND


def _by_outline(marks: list[_Mark], outlines: list[Shape]) -> list[Shape]:
    """Several objects' points, each given to its nearest outline."""
    members = defaultdict(list)
    for name, place in marks:
        depths = np.array([_depth(shape, place) for shape in outlines] if place else [0])
        if (depths > 0).sum() > 1:
            fault = f"'{name}' lies in two boxes. Group each object's points"
            return [Shape(outlines[depths.argmax()].kind, named("", marks).points, fault=fault)]
        members[depths.argmax()].append((name, place))
    return [named(outlines[index].kind, marks) for index, marks in members.items()]


def _depth(outline: Shape, place: Point) -> float:
    """How far inside the outline a place is; negative outside."""
    return cv2.pointPolygonTest(np.array(list(outline.points.values()), np.float32), place, True)
