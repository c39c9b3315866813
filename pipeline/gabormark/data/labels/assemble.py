"""From a draft to a `LabelSet`: one kind of object, with everything in a fixed order."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from statistics import mode

import numpy as np

from gabormark.data.labels.annotations import PLAIN_KIND, Annotation
from gabormark.data.labels.draft import Draft
from gabormark.data.labels.images import find_images, inside
from gabormark.data.labels.records import CORNERS, LabelledImage, LabelSet, folded
from gabormark.errors import GabormarkError, UsageError

MAX_LANDMARKS = 1000
_DECIMALS = 3  # This is finer than any label, and coarse enough to undo a trip through percentages.

_Drawn = list[tuple[str, Annotation]]  # Each annotation, with its image.


def assemble(draft: Draft, location: str, kind: str | None) -> LabelSet:
    """The objects of one kind. What is wrong with single ones joins the draft's faults and notes."""
    drawn = _adopt_plain_points([(image, one) for image, each in draft.annotations.items() for one in each])
    kind = _choose_kind(drawn, draft, location, kind)
    objects = _objects_by_image([(image, one) for image, one in drawn if one.kind == kind], draft)
    spelling = _usual_spelling([one for each in objects.values() for one in each])
    landmarks = tuple(sorted(set(spelling.values()), key=_natural))
    landmarks = CORNERS if set(landmarks) == set(CORNERS) else landmarks
    if len(landmarks) > MAX_LANDMARKS:
        raise GabormarkError(f"{location} names {len(landmarks)} landmarks; the limit is {MAX_LANDMARKS}.")
    draft.faults += [*_miscounted(objects), *_misdrawn(drawn, landmarks)]
    columns = {name: landmarks.index(usual) for name, usual in spelling.items()}
    folders = [draft.images] if draft.images else [inside(draft.folder, name) for name in draft.usual_folders]
    images: dict[str, LabelledImage] = {}
    for image, (name, found) in find_images(objects, folders, given=bool(draft.images)).items():
        if found in images:
            draft.faults.append(f"{image} and another image both come to {found}. Check --images")
        points = _distinct_points(objects[image], columns, len(landmarks))
        if len(points) < len(objects[image]):
            draft.notes.append(f"{name} has the same object twice; it counts once")
        images[found] = LabelledImage(name, found, points, draft.groups.get(image, name))
    in_order = tuple(sorted(images.values(), key=lambda image: _natural(image.name)))
    return LabelSet(landmarks, in_order, tuple(draft.faults), tuple(draft.notes))


def _adopt_plain_points(drawn: _Drawn) -> _Drawn:
    """Points whose box was forgotten are of the kind that has the same landmarks, if just one has."""
    objects = [one for _, one in drawn if not one.is_outline]
    plain = {name for one in objects if one.kind == PLAIN_KIND for name in one.points}
    kinds = {one.kind for one in objects if plain & one.points.keys()} - {PLAIN_KIND}
    kind = kinds.pop() if len(kinds) == 1 else PLAIN_KIND
    return [(image, replace(one, kind=kind) if one.kind == PLAIN_KIND else one) for image, one in drawn]


def _choose_kind(drawn: _Drawn, draft: Draft, location: str, kind: str | None) -> str:
    kinds = Counter(one.kind for _, one in drawn if one.points)
    listed = ", ".join(f"'{name}' ({count})" for name, count in kinds.most_common())
    if not kinds:
        causes = [*draft.faults, *(f"{image}: {one.fault}" for image, one in drawn if one.fault)]
        raise GabormarkError(". ".join([f"{location} holds no labelled points", *causes[:1]]) + ".")
    unusable = {one.kind: one.fault for _, one in drawn if one.fault and one.kind not in kinds}
    draft.notes.extend(f"'{name}' is ignored: {fault}" for name, fault in unusable.items())
    if kind is None and len(kinds) > 1:
        raise UsageError(f"{location} has several kinds of object: {listed}. Pick one with --kind.")
    if kind is not None and kind not in kinds:
        raise UsageError(f"{location} has no object of kind '{kind}'. It has {listed}.")
    return next(iter(kinds)) if kind is None else kind


def _objects_by_image(chosen: _Drawn, draft: Draft) -> dict[str, list[Annotation]]:
    """An image whose objects all lack points is not empty and teaches nothing, so it is left out."""
    # Where objects have points of their own, an outline is only the box around one.
    use_outlines = all(one.is_outline for _, one in chosen if one.points)
    objects: dict[str, list[Annotation]] = {image: [] for image in draft.annotations}
    for image, one in chosen:
        if one.is_outline == use_outlines and one.fault:
            draft.faults.append(f"{image}: {one.fault}")
        if one.is_outline == use_outlines and one.points:
            objects[image].append(one)
    for image in dict.fromkeys(image for image, _ in chosen if not objects[image]):
        draft.notes.append(f"{image} has an object but no points; the image is left out")
        del objects[image]
    return objects


def _miscounted(objects: dict[str, list[Annotation]]) -> Iterator[str]:
    """With a point missing from an ordered list, nobody can tell which the others are."""
    counts = [(image, one.count) for image, each in objects.items() for one in each if one.count]
    usual = mode(count for _, count in counts) if counts else 0
    for image, count in counts:
        if count != usual:
            yield f"{image}: an object has {count} points in order, where most have {usual}. Give all of them"


def _misdrawn(drawn: _Drawn, landmarks: tuple[str, ...]) -> Iterator[str]:
    """A landmark that was drawn as a circle, say, must not pass for a hidden one."""
    not_kinds = set(landmarks) - {one.kind for _, one in drawn if one.points}
    for image, one in drawn:
        if one.is_outline and one.kind in not_kinds:
            yield f"{image}: '{one.kind}' is a landmark, but is not drawn as a point. Draw it again"


def _usual_spelling(objects: list[Annotation]) -> dict[str, str]:
    """`Nose` is a slip for `nose`, unless some object has both. The four corners get our own spelling."""
    counts = Counter(name for one in objects for name in one.points)
    usual = {folded(name): name for name in sorted(counts, key=lambda name: (counts[name], name))}
    if len(usual) < len(counts) and any(len({*map(folded, one.points)}) < len(one.points) for one in objects):
        return {name: name for name in counts}
    return {name: folded(name) if usual.keys() == set(CORNERS) else usual[folded(name)] for name in counts}


def _natural(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts p2 before p10."""
    pieces = re.split(r"([0-9]{1,30})", name)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name


def _distinct_points(objects: list[Annotation], columns: dict[str, int], landmarks: int) -> np.ndarray:
    """(objects, landmarks, 2), from left to right. `columns` gives each name's index among the landmarks."""
    distinct = {tuple(sorted((columns[name], at) for name, at in one.points.items())) for one in objects}
    points = np.full((len(distinct), landmarks, 2), np.nan)
    for row, positions in zip(points, sorted(distinct), strict=True):
        row[[column for column, _ in positions]] = np.round([at for _, at in positions], _DECIMALS)
    return points[np.argsort(np.nanmean(points[..., 0], axis=1), kind="stable")] if len(points) else points
