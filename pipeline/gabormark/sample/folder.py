"""The sample as files: an archive of frames, labels for training and testing, and a catalog."""

from datetime import datetime, timedelta
from importlib.resources import files

from gabormark.data import storage
from gabormark.data.catalog.catalog import FILE_NAME as CATALOG_FILE
from gabormark.data.labels.records import CORNERS, LabelledImage, LabelSet
from gabormark.data.labels.write import labels_csv
from gabormark.errors import GabormarkError, UsageError
from gabormark.sample.render import FRAME_SIZE, SMALLEST_FRAME, render_frame
from gabormark.sample.video import RATE, encoded, planned_passes, render_video

_CAMERAS = ("north", "south")
_START, _SPAN = datetime(2026, 3, 2), timedelta(days=2)
_VIDEO_START, _FILE_SECONDS = datetime(2026, 3, 2, 8), 4


def write_sample(
    directory: storage.Location,
    *,
    frames: int = 120,
    train: int = 60,
    test: int = 40,
    passes: int = 0,
    size: tuple[int, int] = FRAME_SIZE,
    seed: int = 0,
) -> str:
    """Write frames/, train/, test/, train.csv, test.csv and data_catalog.yaml; return the folder.

    The counts are of images, and no image is in two of the sets. With `passes`, so many vehicles drive
    through video/, and passes.csv lists them.
    """
    if size[0] < SMALLEST_FRAME[0] or size[1] < SMALLEST_FRAME[1]:
        raise UsageError("A plate needs a frame of at least {} × {} pixels.".format(*SMALLEST_FRAME))
    folder = storage.absolute(directory)
    catalog = files(__package__).joinpath("catalog.yaml").read_bytes()
    _refuse_to_overwrite(folder, catalog)
    storage.write_bytes(storage.join(folder, CATALOG_FILE), catalog)
    for stream, (name, count) in enumerate({"train": train, "test": test}.items(), 1):
        _write_labelled(folder, name, count, size, (seed, stream))
    _write_archive(storage.join(folder, "frames"), frames, size, seed)
    if passes:
        _write_video(folder, passes, size, seed)
    return folder


def _refuse_to_overwrite(folder: str, catalog: bytes) -> None:
    """An earlier sample, known by its catalog, may be replaced. Anyone else's files may not."""
    existing = storage.join(folder, CATALOG_FILE)
    if storage.exists(existing) and storage.read_bytes(existing) == catalog:
        return
    for name in (CATALOG_FILE, "train.csv", "test.csv", "train", "test", "frames", "passes.csv", "video"):
        if storage.exists(storage.join(folder, name)):
            raise GabormarkError(f"{folder} already holds {name}. Write the sample to a new folder.")


def _write_labelled(folder: str, name: str, count: int, size: tuple[int, int], seed: tuple[int, int]) -> None:
    images = []
    for index in range(count):
        frame = render_frame((*seed, index), size, camera=index % len(_CAMERAS))
        image = f"{name}/{index + 1:04d}.jpg"
        storage.write_bytes(storage.join(folder, image), frame.jpeg())
        images.append(LabelledImage(image, storage.join(folder, image), frame.points.round(2), image))
    storage.write_bytes(storage.join(folder, f"{name}.csv"), labels_csv(LabelSet(CORNERS, tuple(images))))


def _write_archive(folder: str, count: int, size: tuple[int, int], seed: int) -> None:
    """Frames spread over two days (a second apart, if they do not fit), the cameras taking turns."""
    step = max(_SPAN / max(count, 1), timedelta(seconds=1))
    for index in range(count):
        time, camera = _START + index * step, index % len(_CAMERAS)
        frame = render_frame((seed, 0, index), size, camera=camera, night=not 5 <= time.hour < 22)
        storage.write_bytes(f"{folder}/{_CAMERAS[camera]}/{time:%Y-%m-%d/%H%M%S}.jpg", frame.jpeg())


def _write_video(folder: str, count: int, size: tuple[int, int], seed: int) -> None:
    """The cameras share the vehicles. The files are short, so that some vehicles are in two of them."""
    rows = ["camera,registration,moving,start"]
    for camera, name in enumerate(_CAMERAS):
        passes, seconds = planned_passes(len(range(camera, count, len(_CAMERAS))), size, (seed, 3, camera))
        for first in range(0, seconds, _FILE_SECONDS):
            frames = range(first * RATE, min(first + _FILE_SECONDS, seconds) * RATE)
            video = encoded(frame.pixels for frame in render_video(passes, frames, size, camera))
            time = _VIDEO_START + timedelta(seconds=first)
            storage.write_bytes(f"{folder}/video/{name}/{time:%Y-%m-%d/%H%M%S}.mp4", video)
        for each in passes:
            start = _VIDEO_START + timedelta(seconds=each.start or 0)
            rows.append(
                f"{name},{each.registration},{str(each.start is not None).lower()},{start.isoformat()}Z"
            )
    storage.write_bytes(storage.join(folder, "passes.csv"), "\n".join([*rows, ""]).encode())
