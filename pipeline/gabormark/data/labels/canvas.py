"""Bringing annotations from the canvas that a tool drew on to the image as a viewer shows it."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from gabormark.data import storage
from gabormark.data.archive.source import is_video
from gabormark.data.archive.stills import UnreadableSource, still_orientation, still_size
from gabormark.data.labels.annotations import Annotation, Point
from gabormark.data.labels.draft import Canvas, Draft
from gabormark.data.labels.images import READERS, Found
from gabormark.data.labels.pixels import read_image
from gabormark.data.labels.records import split_frame

type Size = tuple[float, float]

_UPRIGHT, _FLIPPED_IN_Y = 1, 4
# For each EXIF orientation, the way from stored to shown: whether x and y trade places, and then
# whether x, and y, run backward.
_ORIENTATIONS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}
_OVERHANG = 1.1  # An object may be drawn a little past the edge of its canvas.
_ADVICE = "Use the image as it was labelled, or correct the size in the labels"


class _Shown(NamedTuple):
    size: Size
    orientation: int
    is_video: bool


def fit_to_images(draft: Draft, found: Mapping[str, Found]) -> None:
    """Move the draft's annotations in place. An image whose points cannot be placed is a fault, and goes."""
    canvases = {image: canvas for image, canvas in draft.canvases.items() if draft.annotations[image]}
    shown = _read_sizes({image: found[image].location for image in canvases})
    verdicts = {_drawn_as_stored(canvases[image], one) for image, one in shown.items()} - {None}
    for image, canvas in canvases.items():
        try:
            if image in shown:
                size, orientation = _placement(draft, image, shown[image], verdicts)
                turned = orientation != _UPRIGHT
                if turned or size != shown[image].size:
                    move = partial(_moved, canvas=size, orientation=orientation, shown=shown[image].size)
                    draft.annotations[image] = [
                        one.moved(move, turned=turned) for one in draft.annotations[image]
                    ]
            elif not canvas.size:
                sought = found[image].location
                raise ValueError(
                    f"its labels need its size, but no image can be read at {sought}. Give --images"
                )
        except ValueError as error:
            draft.faults.append(f"{image}: {error}")
            del draft.annotations[image]


def _read_sizes(locations: dict[str, str]) -> dict[str, _Shown]:
    """By image, without those that cannot be read. One frame stands for its video."""
    one_of_file = {split_frame(location)[0]: location for location in reversed(locations.values())}
    with ThreadPoolExecutor(READERS) as threads:
        files = dict(zip(one_of_file, threads.map(_read_size, one_of_file.values()), strict=True))
    return {image: one for image, location in locations.items() if (one := files[split_frame(location)[0]])}


def _read_size(location: str) -> _Shown | None:
    try:
        if is_video(split_frame(location)[0]):
            height, width = read_image(location).shape
            return _Shown((width, height), _UPRIGHT, is_video=True)
        data = storage.read_bytes(location)
        return _Shown(still_size(data), still_orientation(data), is_video=False)
    except UnreadableSource, storage.NotFound, storage.Forbidden:
        return None


def _drawn_as_stored(canvas: Canvas, shown: _Shown) -> bool | None:
    """Whether the tool ignored the EXIF orientation. Only a quarter turn of an oblong image can tell."""
    if not canvas.size or not _ORIENTATIONS[shown.orientation][0]:
        return None
    as_shown, as_stored = _is_alike(canvas.size, shown.size), _is_alike(canvas.size[::-1], shown.size)
    return as_stored if as_shown != as_stored else None


def _placement(draft: Draft, image: str, shown: _Shown, verdicts: set[bool | None]) -> tuple[Size, int]:
    """The canvas's size, and the orientation that takes it to the image. Raises ValueError if in doubt.

    `verdicts` are those of all images. They decide for an image that cannot tell for itself.
    """
    canvas = draft.canvases[image]
    if not canvas.size:
        return (1, 1) if canvas.in_fractions else shown.size, _FLIPPED_IN_Y if canvas.y_upward else _UPRIGHT
    as_stored = _drawn_as_stored(canvas, shown)
    if as_stored is None and shown.orientation != _UPRIGHT:
        if len(verdicts) > 1:
            raise ValueError(
                "its EXIF turns it, and only some such images were labelled turned, so this one is in doubt. "
                "Export those of each tool apart"
            )
        as_stored = True in verdicts
    orientation = shown.orientation if as_stored else _UPRIGHT
    size = canvas.size[::-1] if _ORIENTATIONS[orientation][0] else canvas.size
    sizes = "labelled at {:g}×{:g}, but the image is {}×{}".format(*canvas.size, *shown.size)
    has_oblong_pixels = shown.is_video and (size[0] == shown.size[0] or size[1] == shown.size[1])
    if not _is_alike(size, shown.size) and not has_oblong_pixels:
        raise ValueError(f"{sizes}, so it may have been cropped, stretched or turned since. {_ADVICE}")
    if canvas.size != shown.size and _overhangs(draft.annotations[image], canvas.size):
        raise ValueError(f"{sizes}, and its points lie outside the first size. {_ADVICE}")
    if as_stored:
        draft.note("labelled without the turn that EXIF gives, so the points are turned to match", image)
    if size != shown.size:
        draft.note(f"{sizes}, so the points are scaled to match", image)
    return canvas.size, orientation


def _is_alike(first: Size, second: Size) -> bool:
    """Whether one is the other, scaled and then rounded to whole pixels."""
    return abs(first[0] * second[1] - first[1] * second[0]) <= max(*first, *second)


def _overhangs(annotations: list[Annotation], size: Size) -> bool:
    positions = (position for one in annotations for position in one.points.values())
    return any(x > _OVERHANG * size[0] or y > _OVERHANG * size[1] for x, y in positions)


def _moved(position: Point, canvas: Size, orientation: int, shown: Size) -> Point:
    traded, backward_x, backward_y = _ORIENTATIONS[orientation]
    x, y = (position[0] + 0.5) / canvas[0], (position[1] + 0.5) / canvas[1]  # fractions, from edge to edge
    x, y = (y, x) if traded else (x, y)
    return (1 - x if backward_x else x) * shown[0] - 0.5, (1 - y if backward_y else y) * shown[1] - 0.5
