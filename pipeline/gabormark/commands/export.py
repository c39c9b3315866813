"""Write predictions for a labelling tool, least certain first."""

import json
import posixpath
from dataclasses import dataclass

from gabormark.commands.options import ExportOptions
from gabormark.commands.outputs import output_file
from gabormark.commands.record import command
from gabormark.data import storage
from gabormark.data.archive.source import is_video
from gabormark.data.catalog.catalog import open_labels
from gabormark.data.labels.predictions import (
    PredictedImage,
    Predictions,
    as_coco,
    as_label_studio,
    is_untouched,
    label_studio_config,
    sealed,
)
from gabormark.data.results.results import open_results
from gabormark.data.storage import Location
from gabormark.errors import GabormarkError, UsageError
from gabormark.report.copies import IMAGES_SUFFIX, LabelledFrames, copy_name, write_copy
from gabormark.report.file_names import check_picture_folder
from gabormark.report.found import FoundFrame, FoundReader, changed_sources, needed_root, with_pixels
from gabormark.report.text import counted, unreadable_lines
from gabormark.report.uncertain import least_certain

type _Names = dict[tuple[str, int], str]  # for each source and frame, its image's name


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
    root = folder = needed_root(reader.results, options.archive)
    stem, extension = posixpath.splitext(storage.absolute(options.out))
    if extension.lower() != ".json":
        raise UsageError(f"--out takes a file whose name ends in .json, not {stem}{extension}.")
    location = output_file(options.out, "--out", "an export as it was written", is_untouched)
    config = None
    if options.format == "label-studio":
        config = output_file(
            f"{stem}-interface.xml", "--out's", "an interface as it was written", is_untouched
        )
    rows, available = least_certain(reader, options.limit, _labelled(options.without, root))
    if not rows:
        left = " that --without leaves" if options.without else ""
        raise GabormarkError(f"{reader.results.location} has no scored frame to export{left}.")
    frames = reader.with_points(rows)
    names = {(frame.source, frame.frame): frame.source for frame in frames}
    if options.copy_images or any(is_video(frame.source) for frame in frames):
        folder = stem + IMAGES_SUFFIX
    document_root = storage.absolute(options.document_root).rstrip("/")
    if config and not storage.is_url(folder) and not folder.startswith(f"{document_root}/"):
        raise UsageError(
            f"Label Studio serves only folders below --document-root, and the images are in {folder}."
        )
    if folder != root:
        check_picture_folder(folder, reader.results, (copy_name(*frame) for frame in names))
        names, unreadable = _copy_images(frames, root, folder)
    else:
        unreadable = changed_sources(root, frames)
        names = {frame: source for frame, source in names.items() if source not in unreadable}
    if not names:
        raise GabormarkError(" ".join([*unreadable_lines(unreadable), f"They were sought in {root}."]))
    images = [
        _predicted(frame, names[frame.source, frame.frame], certainty)
        for frame, certainty in zip(frames, rows["certainty"].to_pylist(), strict=True)
        if (frame.source, frame.frame) in names
    ]
    predictions = Predictions(reader.results.landmarks, options.kind, folder, images)
    if config:
        storage.write_bytes(config, sealed(label_studio_config(predictions)))
    model = reader.results.model().identity
    document = as_label_studio(predictions, model, document_root) if config else as_coco(predictions)
    storage.write_bytes(location, sealed(json.dumps(document, allow_nan=False).encode()))
    objects = sum(len(image.points) for image in images)
    return ExportSummary(location, len(images), available, objects, folder, config, unreadable)


def _labelled(labels: Location | None, root: str) -> LabelledFrames:
    if not labels:
        return LabelledFrames((), root)
    entry = open_labels(labels, kind=open_labels(labels).kind or "*")
    return LabelledFrames(entry.read(strict=False).images, root)


def _copy_images(frames: list[FoundFrame], root: str, folder: str) -> tuple[_Names, dict[str, str]]:
    """The copies' names, and the reason for each source that could not be read."""
    names, unreadable = {}, {}
    for frame, pixels in with_pixels(root, frames):
        if isinstance(pixels, str):
            unreadable[frame.source] = pixels
        else:
            names[frame.source, frame.frame] = write_copy(root, frame.source, frame.frame, pixels, folder)
    return names, unreadable


def _predicted(frame: FoundFrame, name: str, certainty: float) -> PredictedImage:
    scores = frame.probabilities or [certainty] * len(frame.points)
    return PredictedImage(name, (frame.width, frame.height), frame.points, frame.visible, scores, certainty)
