"""Cut each object out of its frame, in the standard pose."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from io import BytesIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gabormark.commands.options import CropsOptions
from gabormark.commands.record import command
from gabormark.data import storage
from gabormark.data.archive.source import is_video
from gabormark.data.archive.stills import MAX_PIXELS
from gabormark.data.results.results import Results, open_results
from gabormark.data.results.rows import SCHEMAS
from gabormark.engine.cluster import open_cluster
from gabormark.errors import GabormarkError, UsageError
from gabormark.report.file_names import check_picture_folder, safe_path
from gabormark.report.found import BY_KEY, KEY, FoundFrame, FoundReader, needed_root, with_pixels
from gabormark.report.pictures import encode
from gabormark.report.rectify import Rectifier
from gabormark.report.text import unreadable_lines

INDEX = "crops.parquet"
_INDEX_SCHEMA = pa.schema(
    [("file", pa.string()), *map(SCHEMAS["objects"].field, (*KEY, "object", "probability", "camera", "time"))]
)
_STILLS_A_BATCH, _VIDEO_FRAMES_A_BATCH = 32, 1024  # each batch of a video must find its keyframes again
_FRAMES_AT_ONCE = 20_000
_JPEG_QUALITY = 95


@dataclass(frozen=True)
class CropsSummary:
    """`unreadable` gives the reason for each source that some crops could not be cut from."""

    location: str
    written: int
    size: tuple[int, int]
    unreadable: dict[str, str]

    def lines(self) -> list[str]:
        return [
            f"Wrote {self.written:,} crops of {self.size[0]}×{self.size[1]} pixels to {self.location}",
            f"{INDEX} there lists them.",
            *unreadable_lines(self.unreadable),
        ]


@dataclass(frozen=True)
class _Cropping:
    root: str
    folder: str
    rectify: Rectifier
    options: CropsOptions


@command(CropsOptions)
def crops(options: CropsOptions) -> CropsSummary:
    """Each is written as SOURCE_FRAME_OBJECT.png, and listed in crops.parquet."""
    if options.size and not (min(options.size) >= 1 and options.size[0] * options.size[1] <= MAX_PIXELS):
        raise UsageError(f"--size must be from 1 pixel to {MAX_PIXELS // 10**6} megapixels.")
    reader = FoundReader(open_results(options.results))
    rectifier = _rectifier(reader.results, options.size, options.margin)
    cropping = _Cropping(
        needed_root(reader.results, options.archive), storage.absolute(options.out), rectifier, options
    )
    check_picture_folder(cropping.folder, reader.results)
    index, unreadable, written = BytesIO(), dict[str, str](), 0
    with (
        open_cluster(options.workers, options.scheduler) as cluster,
        pq.ParquetWriter(index, _INDEX_SCHEMA) as writer,
    ):
        rows: list[dict[str, object]] = []
        batches = _batches(reader, options.min_probability)
        for done, reasons in cluster.map(_crop_batch, batches, cropping, description="Cropping"):
            rows += done
            written += len(done)
            unreadable |= reasons
            if len(rows) >= _FRAMES_AT_ONCE:
                writer.write_table(pa.Table.from_pylist(rows, _INDEX_SCHEMA))
                rows.clear()
        writer.write_table(pa.Table.from_pylist(rows, _INDEX_SCHEMA))
    if unreadable and not written:
        raise GabormarkError(
            " ".join([*unreadable_lines(unreadable), f"They were sought in {cropping.root}."])
        )
    storage.write_bytes(storage.join(cropping.folder, INDEX), index.getvalue())
    return CropsSummary(cropping.folder, written, rectifier.size, unreadable)


def _rectifier(results: Results, size: tuple[int, int] | None, margin: float | None) -> Rectifier:
    model = results.model()
    if model.settings.preset == "paper":
        raise GabormarkError(
            f"{results.location} was scored with --preset paper, which reports no objects to crop. "
            "Train with the default preset."
        )
    if len(model.landmarks) == 1:
        return Rectifier.around_point(model.lone_size, size, margin)
    shape = model.shape[[model.landmarks.index(name) for name in results.landmarks]]
    return replace(Rectifier.of(results.landmarks, shape, size, margin), may_mirror=model.two_handed)


def _batches(reader: FoundReader, min_probability: float) -> Iterator[list[FoundFrame]]:
    for part in reader.results.parts:
        frames = reader.frames(part).filter(pc.field("highest") >= min_probability)
        frames = frames.sort_by(BY_KEY)
        for start in range(0, len(frames), _FRAMES_AT_ONCE):
            batch: list[FoundFrame] = []
            for frame in reader.with_points(frames[start : start + _FRAMES_AT_ONCE]):
                same_video = batch and is_video(frame.source) and batch[-1].source == frame.source
                if len(batch) >= (_VIDEO_FRAMES_A_BATCH if same_video else _STILLS_A_BATCH):
                    yield batch
                    batch = []
                batch.append(frame)
            yield batch


def _crop_batch(
    frames: list[FoundFrame], cropping: _Cropping
) -> tuple[list[dict[str, object]], dict[str, str]]:
    """The index's rows, and the reason for each source that could not be read."""
    rows, unreadable = [], {}
    for frame, pixels in with_pixels(cropping.root, frames):
        if isinstance(pixels, str):
            unreadable[frame.source] = pixels
            continue
        about = {name: getattr(frame, name) for name in (*KEY, "camera", "time")}
        for number, probability in enumerate(frame.probabilities, 1):
            if probability >= cropping.options.min_probability:
                file = f"{safe_path(frame.source)}_{frame.frame}_{number}.{cropping.options.format}"
                crop = encode(
                    cropping.rectify(pixels, frame.points[number - 1]),
                    f".{cropping.options.format}",
                    _JPEG_QUALITY,
                )
                storage.write_bytes(storage.join(cropping.folder, file), crop)
                rows.append({"file": file, "object": number, "probability": probability, **about})
    return rows, unreadable
