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
    is_among,
    named,
    numbered,
)

_FEWEST_IN_ORDER = 3  # Two points with one name are likelier two objects, or a slip.
_STRAY_MARGIN = 0.25  # of an object's diagonal: how far outside it a point that it lacks may lie


def grouped(drawings: Iterable[tuple[Drawing, object]]) -> list[Annotation]:
    """One image's drawings, each with the id that ties it to others or None, as whole objects.

    Points take the kind of the outline that they are tied to, or else lie in.
    """
    annotations, tied, keypoints_by_tie = [], {}, defaultdict(list)
    for drawing, tie in drawings:
        if isinstance(drawing, Keypoint):
            keypoints_by_tie[tie].append(drawing)
        else:
            annotations.append(drawing)
            tied[tie] = drawing
    outlines = [annotation for annotation in annotations if annotation.is_outline and annotation.points]
    loose, objects = keypoints_by_tie.pop(None, []), []
    for tie, keypoints in keypoints_by_tie.items():
        kind = tied[tie].kind if tie in tied else _kind_around(keypoints, outlines)
        objects.append((_object(kind, keypoints), tied[tie].around if tie in tied else ()))
    whole, loose = _with_strays(objects, loose)
    if outlines and named("", loose).fault:
        whole += _by_outline(loose, outlines)
    elif loose:
        whole.append(_object(_kind_around(loose, outlines), loose))
    return annotations + whole


def _with_strays(
    objects: list[tuple[Annotation, tuple[Point, ...]]], loose: list[Keypoint]
) -> tuple[list[Annotation], list[Keypoint]]:
    """A point that is deleted and drawn again loses its tie. It returns to the one object that lacks it.

    Each object comes with its outline's corners. Returns the objects, and the points that are still loose.
    """
    whole, left = [one for one, _ in objects], []
    for name, position in loose:
        lacking = [
            at
            for at, (one, around) in enumerate(objects)
            if position
            and not one.count
            and name not in whole[at].points
            and is_among(position, [*one.points.values(), *around], _STRAY_MARGIN)
        ]
        if position and name.strip() and len(lacking) == 1:
            one, note = whole[lacking[0]], "a point with no group joins the object around it that lacks it"
            whole[lacking[0]] = replace(one, points=one.points | {name: position}, note=note)
        else:
            left.append(Keypoint(name, position))
    return whole, left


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
