"""Objects from points that were drawn one at a time, as LabelMe, Label Studio and CVAT allow."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import cv2
import numpy as np

from gabormark.data.labels.annotations import (
    PLAIN_KIND,
    Annotation,
    Drawing,
    Keypoint,
    Point,
    named,
    numbered,
)

_FEWEST_IN_ORDER = 3  # Two points with one name are likelier two objects, or a slip.


def grouped(drawings: Iterable[tuple[Drawing, object]]) -> list[Annotation]:
    """One image's drawings, each with the id that ties it to others or None, as whole objects.

    Points take the kind of the outline that they are tied to, or else lie in.
    """
    annotations, kinds, keypoints_by_tie = [], {}, defaultdict(list)
    for drawing, tie in drawings:
        if isinstance(drawing, Keypoint):
            keypoints_by_tie[tie].append(drawing)
        else:
            annotations.append(drawing)
            kinds[tie] = drawing.kind
    outlines = [annotation for annotation in annotations if annotation.is_outline and annotation.points]
    for tie, keypoints in keypoints_by_tie.items():
        if tie is not None and tie in kinds:
            annotations.append(_object(kinds[tie], keypoints))
        elif tie is None and outlines and named("", keypoints).fault:
            annotations.extend(_by_outline(keypoints, outlines))
        else:
            annotations.append(_object(_kind_around(keypoints, outlines), keypoints))
    return annotations


def _object(kind: str, keypoints: list[Keypoint]) -> Annotation:
    """Points that all have one label are known by the order in which they were drawn."""
    labels, positions = zip(*keypoints, strict=True)
    if len(set(labels)) > 1 or len(set(positions)) < _FEWEST_IN_ORDER:
        return named(kind, keypoints)
    note = f"points that are all named '{labels[0]}' are taken as one object's, in the order of drawing"
    return replace(numbered(kind, positions), note=note)


def _kind_around(keypoints: list[Keypoint], outlines: list[Annotation]) -> str:
    shown = [position for _, position in keypoints if position]
    around = {one.kind for one in outlines if shown and _depth(one, tuple(np.mean(shown, axis=0))) >= 0}
    return around.pop() if len(around) == 1 else PLAIN_KIND


def _by_outline(keypoints: list[Keypoint], outlines: list[Annotation]) -> list[Annotation]:
    """Several objects' points, each given to its nearest outline."""
    members = defaultdict(list)
    for name, position in keypoints:
        depths = np.array([_depth(outline, position) for outline in outlines] if position else [0])
        if (depths > 0).sum() > 1:
            fault = f"'{name}' lies in two boxes. Group each object's points"
            return [Annotation(outlines[depths.argmax()].kind, named("", keypoints).points, fault=fault)]
        members[depths.argmax()].append(Keypoint(name, position))
    return [_object(outlines[index].kind, inside) for index, inside in members.items()]


def _depth(outline: Annotation, position: Point) -> float:
    """How far inside the outline a position is; negative outside."""
    return cv2.pointPolygonTest(np.array(list(outline.points.values()), np.float32), position, True)
