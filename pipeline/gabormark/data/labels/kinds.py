"""Which of a file's kinds of object are the object, and which of the others look like it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np

from gabormark.data.labels.annotations import PLAIN_KIND, Annotation
from gabormark.data.labels.draft import Draft
from gabormark.data.labels.records import folded
from gabormark.errors import GabormarkError, UsageError

_LISTED = 20
# Another kind looks like the object if its size and its proportions are within these factors of their range.
_ALIKE = np.array([1.5, 1.3])


def adopt_plain_points(draft: Draft) -> None:
    """Points whose box was forgotten are of the kind that has the same landmarks, if just one has."""
    objects = [one for each in draft.annotations.values() for one in each if not one.is_outline]
    plain = {name for one in objects if one.kind == PLAIN_KIND for name in one.points}
    kinds = {one.kind for one in objects if plain & one.points.keys()} - {PLAIN_KIND}
    if len(kinds) == 1:
        (kind,) = kinds
        for each in draft.annotations.values():
            each[:] = [replace(one, kind=kind) if one.kind == PLAIN_KIND else one for one in each]


def choose_kinds(draft: Draft, location: str, asked: str | Sequence[str] | None) -> set[str]:
    """`asked` are names, or one text with commas between them. In a name, * stands for any text."""
    drawn = [(image, one) for image, each in draft.annotations.items() for one in each]
    usable, kinds = Counter(one.kind for _, one in drawn if one.points), {one.kind for _, one in drawn}
    listed = ", ".join(f"'{name}' ({count})" for name, count in usable.most_common(_LISTED))
    listed += f" and {len(usable) - _LISTED:,} more" if len(usable) > _LISTED else ""
    if not asked and len(usable) > 1:
        raise UsageError(
            f"{location} has several kinds of object: {listed}. Pick one with --kind. "
            "If several are the same object, give --kind A,B or --kind '*'."
        )
    if isinstance(asked, str):
        asked = [asked] if asked in kinds else [name.strip() for name in asked.split(",") if name.strip()]
    chosen = set() if asked else set(usable or kinds)
    for name in asked or ():
        pattern = folded(name).replace("[", "[[]").replace("?", "[?]")
        matches = {name} if name in kinds else {kind for kind in kinds if fnmatchcase(folded(kind), pattern)}
        if usable and not matches:
            raise UsageError(f"{location} has no object of kind '{name}'. It has {listed}.")
        chosen |= matches
    if not chosen & usable.keys():
        faults = [f"{image}: {one.fault}" for image, one in drawn if one.fault and one.kind in chosen]
        raise nothing_labelled(location, [*draft.faults, *faults])
    for _, one in drawn:
        if one.fault and one.kind not in chosen and one.kind not in usable:
            draft.note(f"'{one.kind}' is ignored: {one.fault}")
    return chosen


def nothing_labelled(location: str, causes: Sequence[str]) -> GabormarkError:
    return GabormarkError(". ".join([f"{location} holds no labelled points", *causes[:1]]) + ".")


def resemblance(objects: Sequence[Annotation]) -> Callable[[Annotation], bool]:
    """A test of whether an annotation is drawn as these objects are, and has their size and proportions."""
    known = np.array([_size_and_aspect(one) for one in objects])
    least, most = known.min(axis=0) / _ALIKE, known.max(axis=0) * _ALIKE
    landmarks, are_outlines = {name for one in objects for name in one.points}, objects[0].is_outline

    def resembles(other: Annotation) -> bool:
        if not (other.around if are_outlines else landmarks & other.points.keys()):
            return False
        theirs = _size_and_aspect(other)
        return bool(np.all((least <= theirs) & (theirs <= most)))

    return resembles


def _size_and_aspect(annotation: Annotation) -> np.ndarray:
    """The diagonal of its upright box, and that box's width over its height."""
    width, height = np.ptp(annotation.around or list(annotation.points.values()), axis=0) + 1
    return np.array([np.hypot(width, height), width / height])
