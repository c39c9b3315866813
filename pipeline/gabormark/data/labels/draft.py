"""What the readers of all formats fill in."""

import posixpath
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gabormark.data import storage
from gabormark.data.labels.annotations import Annotation
from gabormark.data.labels.images import Found, ImageFinder, inside, is_foreign, stem_of, tidy

_NAMED_IN_A_NOTE = 5


class Canvas(NamedTuple):
    """What an image's coordinates refer to: a size that the file states, or the image's own."""

    size: tuple[float, float] | None = None
    in_fractions: bool = False
    y_upward: bool = False


@dataclass
class Draft:
    """`annotations` is by image; an image with none is labelled as empty.

    `images` is the folder that the user gave, if any. `usual_folders` are where this format's tools
    put images, relative to `folder`. `groups` and `canvases` are by image. `notes` has, for each
    note, the images that it is about.
    """

    folder: str
    images: str | None
    usual_folders: Sequence[str] = (".",)
    annotations: dict[str, list[Annotation]] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    canvases: dict[str, Canvas] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    notes: dict[str, dict[str, None]] = field(default_factory=dict)
    finder: ImageFinder = field(default_factory=ImageFinder)

    def add(self, written: str, annotations: Iterable[Annotation] = (), canvas: Canvas | None = None) -> str:
        """Returns the name under which the image is kept."""
        image = written if written in self.annotations else self.spelling(written)
        self.annotations.setdefault(image, []).extend(annotations)
        if canvas and self.canvases.setdefault(image, canvas) != canvas:
            self.faults.append(f"{image} is listed with two sizes. If these are two images, rename one")
        return image

    def note(self, text: str, *images: str) -> None:
        self.notes.setdefault(text, {}).update(dict.fromkeys(images))

    def worded_notes(self) -> tuple[str, ...]:
        lines = []
        for text, (*images,) in self.notes.items():
            names = ", ".join(images[:_NAMED_IN_A_NOTE]) + (", ..." if images[_NAMED_IN_A_NOTE:] else "")
            count = f"{len(images):,} images: " if images[1:] else ""
            lines.append(f"{text} ({count}{names})" if images else text)
        return tuple(lines)

    def spelling(self, written: str) -> str:
        """Backslashes part folders, and outer spaces are slips, unless a file really has such a name."""
        name, literal = tidy(written), posixpath.normpath(written)
        if name == literal or "://" in name:
            return name
        # Some S3 servers answer for a/b when asked for a\b.
        on_s3 = storage.is_url(self.images or self.folder)
        return literal if self.has_image(literal) and not (on_s3 and self.has_image(name)) else name

    def find_images(self, names: Iterable[str]) -> dict[str, Found]:
        folders = [self.images] if self.images else [inside(self.folder, name) for name in self.usual_folders]
        return self.finder.find(names, folders, given=bool(self.images))

    def has_image(self, name: str) -> bool:
        return self.find_images([name])[name].exists

    def image_of(self, file: str, written: str) -> str:
        """The image of a label file that has just one. `file` starts from the folder, and `written` from it.

        Renaming or copying the pair leaves the old name in the file, so the file's own name comes first.
        """
        own, name = posixpath.splitext(file)[0], tidy(written)
        if stem_of(own).casefold() != stem_of(name).casefold() and self.has_image(own):
            if written:
                text = "a label file names another image, so the one that shares its own name is taken"
                self.note(text, self.find_images([own])[own].name)
            return own
        if not written:
            return own
        return name if is_foreign(name) else posixpath.join(posixpath.dirname(file), written)


def stated(width: Any, height: Any) -> Canvas | None:
    """Tools that do not know an image's size leave it out, or write 0."""
    with suppress(TypeError, ValueError):
        if 0 < float(width) < 1e9 and 0 < float(height) < 1e9:
            return Canvas((float(width), float(height)))
    return None
