"""What a reader collects, before a kind of object is chosen and the images are looked for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from gabormark.data.labels.annotations import Annotation
from gabormark.data.labels.images import tidy


@dataclass
class Draft:
    """`annotations` is by image; an image with none is labelled as empty.

    `images` is the folder that the user gave, if any. `usual_folders` are where this format's tools
    put images, relative to `folder`. `groups` is by image, for cross-validation.
    """

    folder: str
    images: str | None
    usual_folders: Sequence[str] = (".",)
    annotations: dict[str, list[Annotation]] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, image: str, annotations: Iterable[Annotation] = ()) -> None:
        self.annotations.setdefault(tidy(image), []).extend(annotations)
