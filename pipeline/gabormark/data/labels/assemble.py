"""From a draft to a `LabelSet`: one kind of object, with everything in a fixed order."""

import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import mode

import numpy as np

from gabormark.data.archive.source import is_video
from gabormark.data.labels.annotations import Annotation
from gabormark.data.labels.canvas import fit_to_images
from gabormark.data.labels.draft import Draft
from gabormark.data.labels.images import Found, stem_of
from gabormark.data.labels.kinds import adopt_plain_points, choose_kinds, nothing_labelled, resemblance
from gabormark.data.labels.records import CORNERS, LabelledImage, LabelSet, default_group, folded
from gabormark.errors import GabormarkError

MAX_LANDMARKS = 1000
_DECIMALS = 3  # This is finer than any label, and coarse enough to undo a trip through percentages.

type _Objects = dict[str, list[Annotation]]  # by image


def assemble(draft: Draft, location: str, kind: str | Sequence[str] | None) -> LabelSet:
    """The objects of the chosen kinds. What is wrong with single ones joins the draft's faults and notes."""
    adopt_plain_points(draft)
    kinds = choose_kinds(draft, location, kind)
    found = draft.find_images(draft.annotations)
    fit_to_images(draft, found)
    objects = _objects_by_image(draft, kinds)
    drawn = [one for each in objects.values() for one in each]
    if not drawn:
        raise nothing_labelled(location, draft.faults)
    _leave_out_lookalikes(draft, kinds, objects, drawn)
    spelling = _usual_spelling(drawn)
    landmarks = tuple(sorted(set(spelling.values()), key=_natural))
    landmarks = CORNERS if set(landmarks) == set(CORNERS) else landmarks
    if len(landmarks) > MAX_LANDMARKS:
        raise GabormarkError(f"{location} names {len(landmarks)} landmarks; the limit is {MAX_LANDMARKS}.")
    draft.faults += [*_miscounted(objects), *_misdrawn(draft, landmarks), *_fractions(drawn)]
    if {one.tool for one in drawn} == {"box", "polygon"}:
        boxed = (image for image, each in objects.items() if any(one.tool == "box" for one in each))
        draft.note("some objects are boxes and others polygons, whose corners lie elsewhere on them", *boxed)
    columns = {name: landmarks.index(usual) for name, usual in spelling.items()}
    images: dict[str, LabelledImage] = {}
    for image, each in objects.items():
        name, place, _ = found[image]
        _check_file(draft, image, found[image], is_taken=place in images)
        points = _distinct_points(each, columns, len(landmarks))
        if len(points) < len(each):
            draft.note("the same object is there twice, and counts once", name)
        images[place] = LabelledImage(name, place, points, draft.groups.get(image) or default_group(name))
    in_order = tuple(sorted(images.values(), key=lambda image: _natural(image.name)))
    return LabelSet(landmarks, in_order, tuple(draft.faults), draft.worded_notes())


def _objects_by_image(draft: Draft, kinds: set[str]) -> _Objects:
    """An image whose objects all lack points is not empty and teaches nothing, so it is left out."""
    chosen = [(image, one) for image, each in draft.annotations.items() for one in each if one.kind in kinds]
    # Where objects have points of their own, an outline is only the box around one.
    use_outlines = all(one.is_outline for _, one in chosen if one.points)
    objects: _Objects = {image: [] for image in draft.annotations}
    for image, one in chosen:
        if one.is_outline == use_outlines and one.fault:
            draft.faults.append(f"{image}: {one.fault}")
        if one.is_outline == use_outlines and one.points:
            objects[image].append(one)
            if one.note:
                draft.note(one.note, image)
    for image in dict.fromkeys(image for image, _ in chosen if not objects[image]):
        draft.note("an image with an object but no points is left out", image)
        del objects[image]
    for image, one in chosen:
        is_bare = one.is_outline and not one.fault and not (use_outlines and one.points)
        if is_bare and image in objects and not any(map(one.surrounds, objects[image])):
            draft.note("an object with no points is taught as background", image)
    return objects


def _leave_out_lookalikes(draft: Draft, kinds: set[str], objects: _Objects, drawn: list[Annotation]) -> None:
    """Labels such as a plate's own text are kinds in name only. Their images must not pass for empty."""
    others = {image: [one for one in draft.annotations[image] if one.kind not in kinds] for image in objects}
    if not any(others.values()):
        return
    resembles = resemblance(drawn)
    alike = {image: one.kind for image, each in others.items() for one in each if resembles(one)}
    for image in alike:
        fate = "it is taught as background" if objects[image] else "an image with nothing else is left out"
        example = next(iter(alike.values()))
        draft.note(
            f"another kind, such as '{example}', looks like the object, and {fate}. "
            "If it is the object, add it to --kind",
            image,
        )
        if not objects[image]:
            del objects[image]


def _check_file(draft: Draft, image: str, found: Found, *, is_taken: bool) -> None:
    if is_taken:
        draft.faults.append(f"{image} and another image both come to {found.location}. Check --images")
    if is_video(image):
        draft.faults.append(f"{image} is a video, so its labels must name a frame, as a 'frame' column does")
    written, actual = (posixpath.splitext(name)[1].lower() for name in (image, found.name))
    if written != actual and stem_of(image) != posixpath.basename(image):
        draft.note(f"no {written} file has the name, so the {actual} file is taken", found.name)


def _miscounted(objects: _Objects) -> Iterator[str]:
    """With a point missing from an ordered list, nobody can tell which the others are."""
    drawn = [(image, one) for image, each in objects.items() for one in each]
    if counts := [one.count for _, one in drawn if one.count]:
        usual, is_guessed = mode(counts), any(one.note for _, one in drawn)
        advice = "Give all of them" + (", or group each object's points" if is_guessed else "")
        for image, one in drawn:
            if (count := one.count or (len(one.points) if is_guessed else usual)) != usual:
                yield f"{image}: an object has {count} points in order, where most have {usual}. {advice}"


def _fractions(drawn: list[Annotation]) -> Iterator[str]:
    if all(max(map(abs, position)) <= 1 for one in drawn for position in one.points.values()):
        yield "every point lies in the first pixel, so these may be fractions of the image. Give pixels"


def _misdrawn(draft: Draft, landmarks: tuple[str, ...]) -> Iterator[str]:
    """A landmark that was drawn as a circle, say, must not pass for a hidden one."""
    drawn = [(image, one) for image, each in draft.annotations.items() for one in each]
    not_kinds = set(landmarks) - {one.kind for _, one in drawn if one.points}
    for image, one in drawn:
        if one.is_outline and one.kind in not_kinds:
            yield f"{image}: '{one.kind}' is a landmark, but is not drawn as a point. Draw it again"


def _usual_spelling(objects: list[Annotation]) -> dict[str, str]:
    """`Nose` is a slip for `nose`, unless some object has both. The four corners get our own spelling."""
    counts = Counter(name for one in objects for name in one.points)
    by_use = sorted(counts, key=lambda name: (counts[name], name.isascii(), -len(name), name))
    usual = {folded(name): unicodedata.normalize("NFC", name) for name in by_use}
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
    return (
        points[np.argsort(np.nanmean(points[..., 0], axis=1), kind="stable")] if len(points) > 1 else points
    )
