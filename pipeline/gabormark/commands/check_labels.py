"""Count labels, and name what is wrong or doubtful in them."""

import hashlib
import posixpath
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gabormark.commands.options import CheckLabelsOptions
from gabormark.commands.outputs import output_file
from gabormark.commands.record import command
from gabormark.data import storage
from gabormark.data.catalog.catalog import open_labels
from gabormark.data.labels.doubts import outside, shape_doubts
from gabormark.data.labels.pixels import by_file, read_images
from gabormark.data.labels.records import LabelledImage, LabelSet
from gabormark.engine.progress import show_progress
from gabormark.errors import GabormarkError, UsageError
from gabormark.method.models.measure import farthest_pair
from gabormark.method.shapes.alignment import fit_poses, flipped, mean_shape, shape_size
from gabormark.method.shapes.symmetry import other_hand
from gabormark.report.contact_sheet import contact_sheet, is_contact_sheet
from gabormark.report.pictures import encode
from gabormark.report.text import counted, table

_READERS = 4
_LISTED = 200


@dataclass(frozen=True)
class LabelCheck:
    """`faults` must be fixed before training, and `doubts` are worth a look.

    `sizes` (the pixels between the `unit`'s landmarks) and `angles` are for each object with two points.
    """

    labels: LabelSet
    unit: tuple[str, str]
    sizes: np.ndarray
    angles: np.ndarray
    faults: tuple[str, ...]
    doubts: tuple[str, ...]
    sheet: str | None

    def lines(self) -> list[str]:
        images, points = self.labels.images, self.labels.points
        empty, groups = sum(not len(image.points) for image in images), {image.group for image in images}
        shown = (~np.isnan(points[..., 0])).sum(axis=0)
        counts = zip(self.labels.landmarks, map(str, shown), map(str, len(points) - shown), strict=True)
        return [
            f"{counted(len(images), 'image')} ({empty:,} empty) in {counted(len(groups), 'group')}, "
            f"{counted(len(points), 'object')}, {counted(len(shown), 'landmark')}.",
            "",
            *table(["landmark", "shown", "hidden"], list(counts)),
            *self._poses(),
            *_listed("To fix", self.faults),
            *_listed("To look at", self.doubts),
            "",
            *([] if self.faults else ["Nothing to fix."]),
            f"Contact sheet: {self.sheet or 'none, as no image with an object can be read'}",
        ]

    def _poses(self) -> list[str]:
        if not len(self.sizes):
            return []
        rows = [
            [name, *(str(round(value)) for value in np.percentile(values, (0, 5, 50, 95, 100)))]
            for name, values in (("size in pixels", self.sizes), ("angle in degrees", self.angles))
        ]
        note = "Size is from {} to {}. Angle is anticlockwise from the objects' mean.".format(*self.unit)
        return ["", *table(["", "least", "5%", "median", "95%", "most"], rows), note]


class _Readable(NamedTuple):
    size: tuple[int, int]
    digest: bytes


@command(CheckLabelsOptions)
def check_labels(options: CheckLabelsOptions) -> LabelCheck:
    sheet = storage.absolute(options.sheet)
    extension = posixpath.splitext(sheet)[1].lower()
    if extension not in (".jpg", ".jpeg", ".png"):
        raise UsageError(f"--sheet takes a file whose name ends in .jpg or .png, not {sheet}.")
    labelled = open_labels(options.labels, images=options.images, kind=options.kind).read(strict=False)
    points = labelled.points
    if any(image.location == sheet for image in labelled.images):
        raise UsageError(f"--sheet {sheet} is one of the labelled images. Name another file.")
    output_file(sheet, "--sheet", "a contact sheet", is_contact_sheet)
    files, unreadable = _read_images(labelled.images)
    other = other_hand(points)
    points = flipped(points, other)
    shape = mean_shape(points)
    objects = [(image, index) for image in labelled.images for index in range(len(image.points))]
    doubts = sorted([*_off_image(objects, files, labelled), *shape_doubts(points, shape, labelled.landmarks)])
    doubtful = {at for at, _ in doubts}
    tiles = [(*one, at in doubtful) for at, one in enumerate(objects) if one[0].location in files]
    if tiles:
        storage.write_bytes(sheet, encode(contact_sheet(tiles, labelled.landmarks), extension))
    poses = fit_poses(points[(~np.isnan(points[..., 0])).sum(axis=1) > 1], shape)
    first, second = farthest_pair(shape)
    return LabelCheck(
        labels=labelled,
        unit=(labelled.landmarks[first], labelled.landmarks[second]),
        sizes=poses.scale * shape_size(shape),
        angles=poses.rotation,
        faults=(*labelled.faults, *unreadable),
        doubts=(
            *(f"{_object_name(*objects[at])}: {doubt}" for at, doubt in doubts),
            *_duplicates(labelled.images, files, shape_size(shape)),
            *labelled.notes,
            *_mirror_images(other),
            *_mostly_empty(labelled.images),
        ),
        sheet=sheet if tiles else None,
    )


def _mirror_images(other: np.ndarray) -> Iterator[str]:
    if other.any():
        yield (
            f"{other.sum():,} objects are mirror images of the rest, so `train` will learn both forms. "
            "If they should not be, their left and right are swapped"
        )


def _read_images(images: Sequence[LabelledImage]) -> tuple[dict[str, _Readable], list[str]]:
    """The readable files by location, and a fault for each other one."""
    outcomes: dict[str, _Readable | str] = {}
    with ThreadPoolExecutor(_READERS) as threads, show_progress("Reading images", len(images)) as advance:
        for some in threads.map(_read_file, by_file(image.location for image in images)):
            advance(len(some))
            outcomes |= some
    files = {location: outcome for location, outcome in outcomes.items() if isinstance(outcome, _Readable)}
    faults = [f"{image.name}: {outcomes[image.location]}" for image in images if image.location not in files]
    if not files:
        return files, ["no image can be read. Is --images right?", *faults[:3]]
    return files, faults


def _read_file(locations: list[str]) -> dict[str, _Readable | str]:
    outcomes: dict[str, _Readable | str] = {}
    for location, grey in read_images(locations):
        if isinstance(grey, storage.NotFound):
            outcomes[location] = f"the image is missing; it was looked for at {location}"
        elif isinstance(grey, GabormarkError):
            outcomes[location] = str(grey)
        else:
            digest = hashlib.sha256(np.ascontiguousarray(grey).data).digest()
            outcomes[location] = _Readable((grey.shape[1], grey.shape[0]), digest)
    return outcomes


def _off_image(
    objects: list[tuple[LabelledImage, int]], files: dict[str, _Readable], labels: LabelSet
) -> Iterator[tuple[int, str]]:
    for at, (image, index) in enumerate(objects):
        if (file := files.get(image.location)) and (off := outside(image.points[index], file.size)).any():
            names = ", ".join(np.array(labels.landmarks)[off])
            yield at, "outside the image of {}×{}: {}".format(*file.size, names)


def _duplicates(images: Sequence[LabelledImage], files: dict[str, _Readable], size: float) -> Iterator[str]:
    first_names: dict[bytes, str] = {}
    for image in images:
        file = files.get(image.location)
        if file and (first := first_names.setdefault(file.digest, image.name)) != image.name:
            yield f"{image.name} is a duplicate of the file {first}"
        for index, points in enumerate(image.points[:-1]):
            gaps = np.ma.masked_invalid(np.linalg.norm(image.points[index + 1 :] - points, axis=-1))
            if (gaps.mean(axis=1).filled(np.inf) < 0.05 * size).any():
                yield f"{_object_name(image, index)}: another object nearly covers it, and may be a duplicate"


def _mostly_empty(images: Sequence[LabelledImage]) -> Iterator[str]:
    if 2 * sum(not len(image.points) for image in images) > len(images):
        yield "most images count as empty. If they are only not labelled yet, leave them out of the export"


def _object_name(image: LabelledImage, index: int) -> str:
    return f"{image.name}, object {index + 1} from the left" if len(image.points) > 1 else image.name


def _listed(heading: str, items: Sequence[str]) -> list[str]:
    lines = ["", f"{heading} ({len(items):,}):", *(f"  {item}" for item in items[:_LISTED])]
    if len(items) > _LISTED:
        lines.append(f"  and {len(items) - _LISTED:,} more")
    return lines if items else []
