"""Where a YOLO data set keeps its classes, its splits and its label files."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gabormark.data import storage
from gabormark.data.archive.listing import files_in
from gabormark.data.labels.formats.documents import Parsed, read_text, validated
from gabormark.data.labels.images import STILL_SUFFIXES, inside, path_ends, stands_alone, stem_of, tidy
from gabormark.data.labels.splits import of_split
from gabormark.data.yaml_file import read_yaml
from gabormark.errors import GabormarkError

_CLASS_FILES = re.compile(r"(classes|labels|labelmap)\.txt|.*\.names|_darknet\.labels")
_NOT_LABELS = re.compile(
    rf"(?i){_CLASS_FILES.pattern}|(readme|licen[cs]e).*|(train|val|valid|validation|test)\.txt"
)
_ROW = re.compile(rb"\W*\d+(\.0*)?([ \t]+[-+.,\de]+){4}")

_Entries = str | list[str] | None


class DataYaml(Parsed):
    """What data.yaml says. With no names, any class is known by its number."""

    names: list[str] | dict[int, str] = []  # noqa: RUF012
    kpt_shape: tuple[int, int] | None = None
    kpt_names: dict[str, list[str]] = {}  # noqa: RUF012
    path: str | None = None
    train: _Entries = None
    val: _Entries = None
    validation: _Entries = None
    test: _Entries = None

    def kind(self, number: float) -> str:
        kinds = self.names if isinstance(self.names, dict) else dict(enumerate(self.names))
        if not number.is_integer() or (kinds and number not in kinds):
            raise ValueError(f"class {number:g} is not among the names")
        return kinds.get(int(number), f"class_{number:g}")


@dataclass(frozen=True)
class YoloSplit:
    """The locations of one split's label files and stills. Images' names start from `root`."""

    dataset: DataYaml
    root: str
    files: list[str]
    stills: list[str]


def is_dataset(document: Any) -> bool:
    return isinstance(document, dict) and bool(document.keys() & {"names", "nc", "kpt_shape"})


def is_row(location: str) -> bool:
    """Whether a text file starts with a class and four numbers."""
    with storage.open_file(location) as file:
        return bool(_ROW.match(file.read(200)))


def swap_folder(path: str, old: str, new: str) -> str:
    """The last folder of this name in a path, replaced."""
    return re.sub(rf"^(.*/)?{old}(?=/|$)", rf"\1{new}", path, flags=re.DOTALL)


def declared_split(location: str, document: Any, *, held_out: bool) -> YoloSplit:
    """The training split of a data.yaml, or its validation split if `held_out`."""
    dataset, home = validated(DataYaml, document, location), storage.parent(location)
    # Ultralytics starts a relative `path` at its own folder of data sets, often ../datasets.
    root = _resolved(dataset.path or ".", [home, inside(home, "../datasets")]) or home
    splits = [dataset.val or dataset.validation, dataset.test] if held_out else [dataset.train]
    for split in filter(None, splits):
        entries = [split] if isinstance(split, str) else split
        listed = [_entry(entry, [root, home]) for entry in entries]
        if lost := [entry for entry, (files, _) in zip(entries, listed, strict=True) if not files]:
            if len(lost) == len(entries):
                continue
            raise GabormarkError(
                f"{location} lists {lost[0]}, which leads to no labels. Correct or remove it."
            )
        files, stills = (sorted({path for pair in listed for path in pair[at]}) for at in (0, 1))
        return YoloSplit(dataset, root, files, stills)
    files, stills = _tree(root)
    if len(folders := sorted(set(map(posixpath.dirname, files)))) > 1:
        raise GabormarkError(
            f"{location} has no '{'val' if held_out else 'train'}' that leads to labels. "
            f"Name one of these folders instead: {', '.join(folders[:10])}."
        )
    return YoloSplit(dataset, root, files, stills)


def folder_split(folder: str, *, held_out: bool) -> YoloSplit | None:
    """None unless the folder has YOLO's label files. Their classes may be named in it, or above it."""
    files, stills = _tree(folder)
    if not any(map(is_row, files)):
        return None
    nearby = list(dict.fromkeys([folder, storage.parent(folder), storage.parent(storage.parent(folder))]))
    chosen = of_split([path.removeprefix(folder) for path in (*files, *stills)], held_out=held_out)
    files = [path for path in files if path.removeprefix(folder) in chosen]
    stills = [path for path in stills if path.removeprefix(folder) in chosen]
    for home in nearby:
        if declared := _dataset_file(home):
            if home == folder:
                return declared_split(*declared, held_out=held_out)
            return YoloSplit(validated(DataYaml, declared[1], declared[0]), home, files, stills)
    classes = next(_classes([*map(posixpath.dirname, files[:1]), *nearby]), [])
    root = re.sub(r"/(labels|images)(/[^/]*)?$", "", folder) or "/"
    return YoloSplit(DataYaml(names=classes), root, files, stills)


def _dataset_file(folder: str) -> tuple[str, Any] | None:
    """Its location and its content. It may have any name, but data.yaml comes first."""
    names = [name for name in _file_names(folder) if name.endswith((".yaml", ".yml"))]
    found = []
    for name in [name for name in names if name.startswith(("data.", "dataset."))][:1] or names:
        location = storage.join(folder, name)
        if re.search(rb"(?m)^\W*(names|nc)\W*:", storage.read_bytes(location)):
            found.append(location)
    if len(found) > 1:
        raise GabormarkError(f"{folder} holds several YOLO data sets: {', '.join(found[:10])}. Name one.")
    return (found[0], read_yaml(found[0])) if found else None


def _classes(folders: Sequence[str]) -> Iterator[list[str]]:
    """The lists of classes that Darknet, CVAT, labelImg and Label Studio keep instead."""
    for folder in folders:
        for name in filter(_CLASS_FILES.fullmatch, _file_names(folder)):
            yield [line.strip() for line in read_text(storage.join(folder, name)).strip().splitlines()]


def _file_names(folder: str) -> list[str]:
    try:
        return [file.name for file in storage.list_folder(folder)[1]]
    except storage.Forbidden:
        return []


def _entry(entry: str, bases: list[str]) -> tuple[list[str], list[str]]:
    """The label files and stills of a split's entry: a folder of images, or a file that lists some."""
    if not (location := _resolved(entry, bases)):
        return [], []
    if not entry.endswith(".txt"):
        return _tree(location)
    stems, files, stills = defaultdict(set), list[str](), list[str]()
    for line in filter(str.strip, read_text(location).splitlines()):
        stems[posixpath.dirname(tidy(line))].add(stem_of(tidy(line)))
    for parent, wanted in stems.items():
        if folder := _resolved(parent, [storage.parent(location), *bases]):
            homes = (folder, swap_folder(folder, "images", "labels"))
            listed = {storage.join(home, stem) for home in homes for stem in wanted}
            for kept, paths in zip((files, stills), _tree(folder), strict=True):
                kept += [path for path in paths if posixpath.splitext(path)[0] in listed]
    return files, stills


def _resolved(path: str, bases: list[str]) -> str | None:
    """A path of the file may start anywhere, even on another machine, so leading folders are dropped."""
    path = tidy(path)
    candidates = [path] if stands_alone(path) else []
    for location in (inside(base, end) for end in (*candidates, *path_ends(path)) for base in bases):
        if storage.exists(location) or storage.exists(swap_folder(location, "images", "labels")):
            return location
    return None


def _tree(folder: str) -> tuple[list[str], list[str]]:
    """The label files and the stills in a folder and in its twin, which has `labels` for `images`."""
    folders = {folder, swap_folder(folder, "images", "labels")}
    if re.search(r"/labels(/[^/]*)?$", folder):
        folders = {folder, swap_folder(folder, "labels", "images")}
    paths = sorted(
        storage.join(one, name) for one in folders for name in files_in(one, ".txt", *STILL_SUFFIXES)
    )
    stills = [path for path in paths if not path.lower().endswith(".txt")]
    stems = {posixpath.splitext(swap_folder(still, "images", "labels"))[0] for still in stills}
    files = [
        path
        for path in paths
        if path.lower().endswith(".txt")
        and (path[:-4] in stems or not _NOT_LABELS.fullmatch(posixpath.basename(path)))
    ]
    # Where there is a folder of labels, text files outside it are something else.
    return [file for file in files if "/labels/" in file.removeprefix(folder)] or files, stills
