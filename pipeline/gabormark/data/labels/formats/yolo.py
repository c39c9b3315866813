"""YOLO pose: data.yaml, and a text file of fractions for each image. Boxes and four corners are read too."""

import posixpath
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from gabormark.data import storage
from gabormark.data.archive.listing import files_in
from gabormark.data.archive.stills import UnreadableSource, still_size
from gabormark.data.labels.annotations import Annotation, box, from_fractions, numbered, polygon
from gabormark.data.labels.draft import Draft
from gabormark.data.labels.formats.documents import Record, at_place, read_text, validated
from gabormark.data.labels.images import StillsByStem, tidy
from gabormark.data.yaml_file import read_yaml
from gabormark.errors import GabormarkError

_READERS = 8
_PLAUSIBLE_FRACTION = 2.0


class _Dataset(Record):
    names: list[str] | dict[int, str]
    kpt_shape: tuple[int, int] | None = None
    kpt_names: dict[str, list[str]] = {}  # noqa: RUF012
    train: str | list[str] | None = None
    val: str | list[str] | None = None
    test: str | list[str] | None = None


def read_yolo(draft: Draft, location: str, *, held_out: bool, within: str = "") -> None:
    """The training split, or the validation split if `held_out`, or the label files `within` a folder."""
    dataset = validated(_Dataset, read_yaml(location), location)
    root = draft.folder = storage.parent(location)
    files = [
        file for file in files_in(root, ".txt") if re.search(r"(^|/)labels/(?!(.*/)?classes\.txt)", file)
    ]
    if within:
        files = [file for file in files if file.startswith(f"{within}/")]
    else:
        files = _in_split(files, dataset, location, held_out)
    stills = StillsByStem(draft.images or root)

    def read(file: str) -> None:
        image = stills.find(posixpath.splitext(_swap_folder(file, "labels", "images"))[0])
        if not image:
            draft.faults.append(f"{file} has no image, whose size its fractions need. Give --images")
            return
        try:
            size = still_size(storage.read_bytes(storage.join(draft.images or root, image)))
            draft.add(image, _annotations(storage.join(root, file), dataset, size))
        except UnreadableSource as error:
            draft.faults.append(f"{image}: {error}")

    with ThreadPoolExecutor(_READERS) as pool:
        list(pool.map(read, files))
    draft.faults.sort()


def _swap_folder(path: str, old: str, new: str) -> str:
    """The last folder of this name in a path, replaced."""
    return re.sub(rf"^(.*/)?{old}(?=/|$)", rf"\1{new}", path)


def _in_split(files: list[str], dataset: _Dataset, location: str, held_out: bool) -> list[str]:
    """The file's paths may start anywhere, so they are matched by their ends."""
    splits = [dataset.val, dataset.test] if held_out else [dataset.train]
    for split in filter(None, splits):
        entries = [split] if isinstance(split, str) else split
        wanted = {end for entry in entries for end in _label_paths(entry, storage.parent(location))}
        if chosen := [file for file in files if {posixpath.dirname(file), file[:-4]} & wanted]:
            return chosen
    if len(folders := sorted(set(map(posixpath.dirname, files)))) > 1:
        raise GabormarkError(
            f"{location} has no '{'val' if held_out else 'train'}' that leads to labels. "
            f"Name one of these folders instead: {', '.join(folders)}."
        )
    return files


def _label_paths(entry: str, root: str) -> list[str]:
    """Every end of the path to an entry's labels. An entry is a folder of images, or a file listing some."""
    paths = [tidy(entry)]
    if entry.endswith(".txt"):
        listing = storage.join(root, entry)
        lines = read_text(listing).splitlines() if storage.exists(listing) else []
        paths = [posixpath.splitext(tidy(line))[0] for line in lines if line.strip()]
    folders = [_swap_folder(path, "images", "labels").split("/") for path in paths]
    return ["/".join(parts[drop:]) for parts in folders for drop in range(len(parts))]


def _annotations(location: str, dataset: _Dataset, size: tuple[int, int]) -> Iterator[Annotation]:
    for number, line in enumerate(read_text(location).splitlines(), 1):
        if line.strip():
            with at_place(f"{location}, line {number}"):
                yield _annotation([float(value) for value in line.split()], dataset, size)


def _annotation(row: list[float], dataset: _Dataset, size: tuple[int, int]) -> Annotation:
    kinds = dataset.names if isinstance(dataset.names, dict) else dict(enumerate(dataset.names))
    if row[0] not in kinds:
        raise ValueError(f"class {row[0]:g} is not among the names")
    kind, values = kinds[int(row[0])], row[1:]
    if max(values[:4], default=0) > _PLAUSIBLE_FRACTION:
        raise ValueError("they must be fractions of the image's size, not pixels")
    if len(values) == 4:
        x, y, width, height = values
        corners = [from_fractions(x + side * width / 2, y + side * height / 2, size) for side in (-1, 1)]
        return box(kind, corners[0], corners[1])
    if not dataset.kpt_shape:
        vertices = zip(values[::2], values[1::2], strict=True)
        return polygon(kind, [from_fractions(x, y, size) for x, y in vertices])
    count, depth = dataset.kpt_shape
    if len(values) != 4 + count * depth or depth not in (2, 3):
        raise ValueError(f"{len(row)} values do not fit a class, a box and kpt_shape {count}, {depth}")
    keypoints = [values[at : at + depth] for at in range(4, len(values), depth)]
    points = [from_fractions(x, y, size) if _is_placed(x, y, *flag) else None for x, y, *flag in keypoints]
    return numbered(kind, points, dataset.kpt_names.get(str(int(row[0]))) or dataset.kpt_names.get(kind, ()))


def _is_placed(x: float, y: float, visibility: float | None = None) -> bool:
    return min(x, y) >= 0 and (x, y) != (0, 0) if visibility is None else visibility > 0
