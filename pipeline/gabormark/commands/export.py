"""Write predictions for a labelling tool, least certain first."""

import json
import posixpath
from dataclasses import dataclass

from gabormark.commands.options import ExportOptions
from gabormark.commands.record import command
from gabormark.data import storage
from gabormark.data.archive.source import is_video
from gabormark.data.catalog.catalog import Location, open_labels
from gabormark.data.labels.predictions import (
    PredictedImage,
    Predictions,
    as_coco,
    as_label_studio,
    is_export,
    label_studio_config,
)
from gabormark.data.labels.read import read_labels
from gabormark.data.results.results import open_results
from gabormark.errors import GabormarkError, UsageError
from gabormark.report.file_names import check_picture_folder, safe_path
from gabormark.report.found import FoundFrame, FoundReader, needed_root, with_pixels
from gabormark.report.pictures import encode
from gabormark.report.text import counted, unreadable_lines
from gabormark.report.uncertain import least_certain

_Names = dict[tuple[str, int], str]  # for each source and frame, its image's name


@dataclass(frozen=True)
class ExportSummary:
    """`frames` were written, of the `available` ones. `config` is Label Studio's labelling interface."""

    location: str
    frames: int
    available: int
    objects: int
    images: str
    config: str | None
    unreadable: dict[str, str]

    def lines(self) -> list[str]:
        return [
            f"Wrote {self.frames:,} of {counted(self.available, 'frame')}, least certain first, "
            f"with {counted(self.objects, 'object')}, to {self.location}",
            f"The images are in {self.images}",
            *([f"Label Studio's labelling interface is {self.config}"] if self.config else []),
            *unreadable_lines(self.unreadable),
        ]


@command(ExportOptions)
def export(options: ExportOptions) -> ExportSummary:
    """If any frame is from a video, the images are always written to a folder beside the file."""
    reader = FoundReader(open_results(options.results))
    location, folder = storage.absolute(options.out), needed_root(reader.results, options.archive)
    stem, extension = posixpath.splitext(location)
    if extension.lower() != ".json":
        raise UsageError(f"--out takes a file whose name ends in .json, not {location}.")
    if storage.exists(location) and not is_export(storage.read_bytes(location)):
        raise UsageError(
            f"{location} is there already, and is not an export of predictions. Name another file."
        )
    rows, available = least_certain(
        reader, options.limit, _labelled_sources(options.without, folder) if options.without else ()
    )
    if not rows:
        raise GabormarkError(f"{reader.results.location} has no scored frame to export.")
    frames, unreadable = reader.with_points(rows), dict[str, str]()
    names = {(frame.source, frame.frame): frame.source for frame in frames}
    if options.copy_images or any(is_video(frame.source) for frame in frames):
        root, folder = folder, f"{stem}-images"
        copies = (f"{source}_{frame}.png" if is_video(source) else source for source, frame in names)
        check_picture_folder(folder, reader.results, copies)
        names, unreadable = _copy_images(frames, root, folder)
    images = [
        _predicted(frame, names[frame.source, frame.frame], certainty)
        for frame, certainty in zip(frames, rows["certainty"].to_pylist(), strict=True)
        if (frame.source, frame.frame) in names
    ]
    predictions = Predictions(reader.results.landmarks, options.kind, folder, images)
    config = None if options.format == "coco" else f"{stem}-interface.xml"
    if config:
        storage.write_bytes(config, label_studio_config(predictions))
    document = (
        as_label_studio(predictions, reader.results.model().identity) if config else as_coco(predictions)
    )
    storage.write_bytes(location, json.dumps(document, allow_nan=False).encode())
    objects = sum(len(image.points) for image in images)
    return ExportSummary(location, len(images), available, objects, folder, config, unreadable)


def _labelled_sources(labels: Location, root: str) -> set[str]:
    """An image may be in the archive, or be a copy under the same path in another folder."""
    entry = open_labels(labels)
    images = read_labels(entry.path, images=entry.images, kind=entry.kind).images
    return {name for image in images for name in (image.name, image.location.removeprefix(f"{root}/"))}


def _copy_images(frames: list[FoundFrame], root: str, folder: str) -> tuple[_Names, dict[str, str]]:
    """The copies' names, and the reason for each source that could not be read."""
    names, unreadable = {}, {}
    for frame, pixels in with_pixels(root, frames):
        if isinstance(pixels, str):
            unreadable[frame.source] = pixels
            continue
        if is_video(frame.source):
            name, data = f"{safe_path(frame.source)}_{frame.frame}.png", encode(pixels, ".png")
        else:
            name, data = safe_path(frame.source), storage.read_bytes(storage.join(root, frame.source))
        storage.write_bytes(storage.join(folder, name), data)
        names[frame.source, frame.frame] = name
    if not names:
        raise GabormarkError(" ".join([*unreadable_lines(unreadable), f"They were sought in {root}."]))
    return names, unreadable


def _predicted(frame: FoundFrame, name: str, certainty: float) -> PredictedImage:
    scores = frame.probabilities or [certainty] * len(frame.points)
    return PredictedImage(name, (frame.width, frame.height), frame.points, frame.visible, scores, certainty)
