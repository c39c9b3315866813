"""Write labels of any format as our CSV."""

import posixpath
from dataclasses import dataclass, replace

from gabormark.commands.options import ConvertLabelsOptions
from gabormark.commands.record import command
from gabormark.data import storage
from gabormark.data.catalog.catalog import open_labels, resolve
from gabormark.data.labels.records import LabelledImage, LabelSet, default_group
from gabormark.data.labels.write import labels_csv
from gabormark.errors import GabormarkError, UsageError
from gabormark.report.text import counted


@dataclass(frozen=True)
class Conversion:
    location: str
    labels: LabelSet

    def lines(self) -> list[str]:
        objects, images = len(self.labels.points), len(self.labels.images)
        return [f"Wrote {counted(objects, 'object')} in {counted(images, 'image')} to {self.location}"]


@command(ConvertLabelsOptions)
def convert_labels(options: ConvertLabelsOptions) -> Conversion:
    location = resolve(options.target, "labels")
    entries = [open_labels(source, images=options.images, kind=options.kind) for source in options.sources]
    if not location.lower().endswith(".csv"):
        raise UsageError(f"The last argument is the file to write, and must end in .csv, not {location}.")
    sets = [entry.read(boxes=options.boxes) for entry in entries]
    for entry, labels in zip(entries, sets, strict=True):
        if labels.landmarks != sets[0].landmarks:
            raise GabormarkError(
                f"{entry.path} labels {', '.join(labels.landmarks)}, but {entries[0].path} labels "
                f"{', '.join(sets[0].landmarks)}. Only labels with the same landmarks can be merged."
            )
    by_location = {image.location: image for labels in sets for image in labels.images}
    renamed = (_named_from(storage.parent(location), image) for image in by_location.values())
    merged = LabelSet(sets[0].landmarks, tuple(renamed))
    data = labels_csv(merged)
    # A merge whose target was forgotten would otherwise lose its last source.
    if not options.replace and storage.exists(location) and storage.read_bytes(location) != data:
        raise UsageError(f"{location} is there already. Name a new file, or give --replace.")
    storage.write_bytes(location, data)
    return Conversion(location, merged)


def _named_from(folder: str, image: LabelledImage) -> LabelledImage:
    """By a relative path, unless the two share no top folder or bucket."""
    name = image.location
    if _top(folder) == _top(name):
        name = posixpath.relpath(f"/{name}", f"/{folder}")
    group = default_group(name) if image.group == default_group(image.name) else image.group
    return replace(image, name=name, group=group)


def _top(location: str) -> list[str]:
    return location.split("/")[: 3 if storage.is_url(location) else 2]
