"""From a draft to a `LabelSet`: one kind of object, with everything in a fixed order."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from statistics import mode

import numpy as np

from gabormark.data.labels.draft import PLAIN_KIND, Draft, Shape
from gabormark.data.labels.images import find_images, inside, tidy
from gabormark.data.labels.records import CORNERS, LabelledImage, LabelSet, folded
from gabormark.errors import GabormarkError, UsageError

MAX_LANDMARKS = 1000
_DECIMALS = 3  # finer than any label, and coarse enough to undo a trip through percentages


def assemble(draft: Draft, location: str, *, images: str | None, kind: str | None) -> LabelSet:
    """What is wrong with single objects is added to the draft's faults and notes."""
    _adopt_loose_points(draft)
    objects = _one_spelling(_objects_by_image(draft, _choose_kind(draft, location, kind)))
    draft.faults.extend(_miscounted(objects))
    landmarks = _in_order({name for shapes in objects.values() for shape in shapes for name in shape.points})
    draft.faults.extend(_misdrawn(draft, landmarks))
    if len(landmarks) > MAX_LANDMARKS:
        raise GabormarkError(f"{location} names {len(landmarks)} landmarks; the limit is {MAX_LANDMARKS}.")
    folders = [images] if images else [inside(draft.folder, folder) for folder in draft.folders]
    groups = {tidy(image): group for image, group in draft.groups.items()}
    labelled: dict[str, LabelledImage] = {}
    for spelt, (name, place) in find_images(objects, folders, given=bool(images)).items():
        if place in labelled:
            draft.faults.append(f"{spelt} and another image both come to {place}. Check --images")
        points = _points(objects[spelt], landmarks)
        if len(points) < len(objects[spelt]):
            draft.notes.append(f"{name} has the same object twice; it counts once")
        labelled[place] = LabelledImage(name, place, points, groups.get(spelt, name))
    return LabelSet(landmarks, tuple(sorted(labelled.values(), key=lambda image: _natural(image.name))))


def _adopt_loose_points(draft: Draft) -> None:
    """Points whose box was forgotten are of the kind that has the same landmarks, if just one has."""
    landmarks: dict[str, set[str]] = defaultdict(set)
    for shape in chain.from_iterable(draft.shapes.values()):
        if not shape.is_outline:
            landmarks[shape.kind].update(shape.points)
    loose = landmarks.pop(PLAIN_KIND, set())
    kinds = [kind for kind, names in landmarks.items() if names & loose]
    if len(kinds) == 1:
        for shapes in draft.shapes.values():
            shapes[:] = [
                replace(shape, kind=kinds[0]) if shape.kind == PLAIN_KIND else shape for shape in shapes
            ]


def _choose_kind(draft: Draft, location: str, kind: str | None) -> str:
    shapes = [(image, shape) for image, shapes in draft.shapes.items() for shape in shapes]
    kinds = Counter(shape.kind for _, shape in shapes if shape.points)
    listed = ", ".join(f"'{name}' ({count})" for name, count in kinds.most_common())
    if not kinds:
        faults = [*draft.faults, *(f"{image}: {shape.fault}" for image, shape in shapes if shape.fault)]
        raise GabormarkError(
            f"{location} holds no labelled points. {faults[0] + '.' if faults else ''}".strip()
        )
    unusable = {shape.kind: shape.fault for _, shape in shapes if shape.fault and shape.kind not in kinds}
    draft.notes.extend(f"'{name}' is ignored: {fault}" for name, fault in unusable.items())
    if kind is None and len(kinds) > 1:
        raise UsageError(f"{location} has several kinds of object: {listed}. Pick one with --kind.")
    if kind is not None and kind not in kinds:
        raise UsageError(f"{location} has no object of kind '{kind}'. It has {listed}.")
    return next(iter(kinds)) if kind is None else kind


def _objects_by_image(draft: Draft, kind: str) -> dict[str, list[Shape]]:
    """An image whose objects all lack points is not empty and teaches nothing, so it is left out."""
    drawn: dict[str, list[Shape]] = defaultdict(list)
    for image, shapes in draft.shapes.items():
        drawn[tidy(image)].extend(shape for shape in shapes if shape.kind == kind)
    # Where objects have points of their own, an outline is only the box around one.
    outlines = not any(shape.points and not shape.is_outline for shapes in drawn.values() for shape in shapes)
    objects = {}
    for image, shapes in drawn.items():
        wanted = [shape for shape in shapes if shape.is_outline == outlines]
        draft.faults.extend(f"{image}: {shape.fault}" for shape in wanted if shape.fault)
        usable = [shape for shape in wanted if shape.points]
        if usable or not shapes:
            objects[image] = usable
        else:
            draft.notes.append(f"{image} has an object but no points; the image is left out")
    return objects


def _miscounted(objects: dict[str, list[Shape]]) -> Iterator[str]:
    """With a point missing from an ordered list, nobody can tell which the others are."""
    counted = [(image, shape.count) for image, shapes in objects.items() for shape in shapes if shape.count]
    usual = mode(count for _, count in counted) if counted else 0
    for image, count in counted:
        if count != usual:
            yield f"{image}: an object has {count} points in order, where most have {usual}. Give all of them"


def _misdrawn(draft: Draft, landmarks: tuple[str, ...]) -> Iterator[str]:
    """A landmark that was drawn as a circle, say, must not pass for a hidden one."""
    with_points = {shape.kind for shapes in draft.shapes.values() for shape in shapes if shape.points}
    for image, shapes in draft.shapes.items():
        for shape in shapes:
            if shape.is_outline and shape.kind in landmarks and shape.kind not in with_points:
                yield f"{image}: '{shape.kind}' is a landmark, but is not drawn as a point. Draw it again"


def _one_spelling(objects: dict[str, list[Shape]]) -> dict[str, list[Shape]]:
    """`Nose` is a slip for `nose`, unless some object has both. The four corners get our own spelling."""
    shapes = [shape for shapes in objects.values() for shape in shapes]
    counts = Counter(name for shape in shapes for name in shape.points)
    usual = {folded(name): name for name in sorted(counts, key=lambda name: (counts[name], name))}
    if usual.keys() == set(CORNERS):
        usual = dict(zip(CORNERS, CORNERS, strict=True))
    if set(usual.values()) == counts.keys() or any(
        len(set(map(folded, s.points))) < len(s.points) for s in shapes
    ):
        return objects

    def respelt(shape: Shape) -> Shape:
        return replace(shape, points={usual[folded(name)]: place for name, place in shape.points.items()})

    return {image: list(map(respelt, shapes)) for image, shapes in objects.items()}


def _in_order(landmarks: set[str]) -> tuple[str, ...]:
    return CORNERS if landmarks == set(CORNERS) else tuple(sorted(landmarks, key=_natural))


def _natural(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts p2 before p10."""
    pieces = re.split(r"([0-9]{1,30})", name)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name


def _points(shapes: Iterable[Shape], landmarks: tuple[str, ...]) -> np.ndarray:
    """The distinct objects, from left to right."""
    distinct = {tuple(sorted(shape.points.items())): shape.points for shape in shapes}
    rows = [
        [points.get(name, (np.nan, np.nan)) for name in landmarks] for _, points in sorted(distinct.items())
    ]
    points = np.array(rows, float).reshape(len(rows), len(landmarks), 2).round(_DECIMALS)
    return points[np.argsort(np.nanmean(points[..., 0], axis=1), kind="stable")] if len(rows) > 1 else points
