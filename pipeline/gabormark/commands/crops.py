"""Cut each object out of its frame, in the standard pose."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from gabormark.commands.options import CropsOptions
from gabormark.commands.record import command
from gabormark.data import storage
from gabormark.data.archive.source import is_video
from gabormark.data.archive.stills import MAX_PIXELS
from gabormark.data.archive.times import parse_moment
from gabormark.data.results.lease import hold_lease
from gabormark.data.results.manifest import UNDATED
from gabormark.data.results.results import Results, open_results
from gabormark.engine.cluster import open_cluster
from gabormark.errors import GabormarkError, UsageError
from gabormark.report.crop_folder import INDEX, SCHEMA, CropFolder, own_folder
from gabormark.report.file_names import check_picture_folder
from gabormark.report.found import BY_KEY, KEY, FoundFrame, FoundReader, needed_root, with_pixels
from gabormark.report.pictures import encode
from gabormark.report.rectify import Rectifier
from gabormark.report.text import counted, unreadable_lines
from gabormark.report.views import best_views, day_digests, read_views, stand_ins, with_files, with_new_names

_STILLS_A_BATCH, _VIDEO_FRAMES_A_BATCH = 32, 1024  # Each batch of a video must find its keyframes again.
_FRAMES_AT_ONCE = 20_000
_SECONDS_BETWEEN_SAVES = 60
_JPEG_QUALITY = 95

type _Rows = list[dict[str, Any]]  # of the index
type _Batch = tuple[list[FoundFrame], dict[tuple[str, int], _Rows]]  # Frames, and the crops to cut from each.


@dataclass(frozen=True)
class CropsSummary:
    """`kept` were there already. `unreadable` has the reason for each source that could not be cut."""

    location: str
    written: int
    kept: int
    size: tuple[int, int]
    unreadable: dict[str, str]

    def lines(self) -> list[str]:
        width, height = self.size
        return [
            f"Wrote {counted(self.written, 'crop')} of {width}×{height} pixels to {self.location}",
            f"{INDEX} there lists them" + (f", and {self.kept:,} from before." if self.kept else "."),
            *unreadable_lines(self.unreadable),
        ]


@dataclass(frozen=True)
class _Cutter:
    root: str
    folder: str
    rectify: Rectifier


@command(CropsOptions)
def crops(options: CropsOptions) -> CropsSummary:
    """Each is written as SOURCE_FRAME_OBJECT.png, and listed in crops.parquet."""
    if options.size and not (min(options.size) >= 1 and options.size[0] * options.size[1] <= MAX_PIXELS):
        raise UsageError(f"--size must be from 1 pixel to {MAX_PIXELS // 10**6} megapixels.")
    results, location = open_results(options.results), storage.absolute(options.out)
    if location != own_folder(results.location):
        return _update(CropFolder.open(location), results, options, is_own=False)
    with hold_lease(results.location) as lease:  # Or else a `prune` could miss crops that are being cut.
        results = replace(results, manifest=lease.manifest)
        return _update(CropFolder.open(location), results, options, is_own=True)


def _update(folder: CropFolder, results: Results, options: CropsOptions, *, is_own: bool) -> CropsSummary:
    """In the results' own folder, only the days that have changed are read. Any other is checked whole."""
    # A retrained model may have another default size, but the folder keeps its own.
    asked = str((options.size, options.margin))
    size = tuple(folder.notes["size"]) if folder.notes.get("asked") == asked else options.size
    cutter = _Cutter(
        needed_root(results, options.archive), folder.location, _rectifier(results, size, options.margin)
    )
    look = cutter.rectify.size, options.margin, options.format
    days = day_digests(results, (look, options.best, options.min_probability, cutter.root))
    settled = {
        day for day, number in folder.notes.get("days", {}).items() if is_own and days.get(day) == number
    }
    views, read_whole = _wanted(folder, results, options, look, settled)
    if not is_own:
        folder.index = folder.index.filter(pc.field("file").isin(folder.files()))
    views = with_files(views, folder.index)
    kept = views.filter(pc.field("file").is_valid())
    new = with_new_names(views.filter(pc.field("file").is_null()), kept["file"], options.format)
    check_picture_folder(folder.location, results, new["file"].to_pylist())

    before = folder.index
    folder.notes = {"asked": asked, "size": cutter.rectify.size, "days": {day: days[day] for day in settled}}
    written, unreadable = _cut(new, kept, folder, FoundReader(results), cutter, options)
    index = pa.concat_tables([kept, written])
    if unreadable and not len(index) + len(before):
        raise GabormarkError(" ".join([*unreadable_lines(unreadable), f"They were sought in {cutter.root}."]))
    folder.notes["days"] |= {day: days[day] for day in read_whole}
    folder.save(pa.concat_tables([index, stand_ins(before, index, new, list(unreadable))]))
    if is_own:
        folder.delete_unlisted(among=before["file"])
    return CropsSummary(
        folder.location, len(written), len(folder.index) - len(written), cutter.rectify.size, unreadable
    )


def _wanted(
    folder: CropFolder, results: Results, options: CropsOptions, look: object, settled: set[str]
) -> tuple[pa.Table, set[str]]:
    """What the index should list, and the days that were read whole for it.

    The rows of settled days, and of those before `since`, come from the index and have their files.
    """
    assert results.manifest.archive
    parts, in_time = [part for part in results.parts if part.day not in settled], pc.scalar(True)
    if options.since:
        since = parse_moment(options.since, ZoneInfo(results.manifest.archive.zone))
        in_time = pc.coalesce(pc.field("time") >= since, False)
        parts = [part for part in parts if str(since.date()) <= part.day != UNDATED]
    unchanged = pa.array([part.name for part in results.parts if part.day in settled], pa.string())
    where = in_time & (pc.field("probability") >= options.min_probability)
    views = [
        folder.index.filter(pc.field("part").isin(unchanged) | ~in_time),
        *(read_views(results, part, where, options.best, look) for part in parts),
    ]
    days = {part.day for part in parts} - ({str(since.date())} if options.since else set())
    return best_views(pa.concat_tables(views), options.best), days


def _rectifier(results: Results, size: Any, margin: float | None) -> Rectifier:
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


def _cut(
    new: pa.Table,
    kept: pa.Table,
    folder: CropFolder,
    reader: FoundReader,
    cutter: _Cutter,
    options: CropsOptions,
) -> tuple[pa.Table, dict[str, str]]:
    """The new views that were cut, and why some sources could not be read. A killed run loses a minute."""
    tables, unreadable, saved_at = [SCHEMA.empty_table()], dict[str, str](), time.monotonic()
    if len(new):
        folder.save(kept)  # A file is unlisted before it is written over.
        with open_cluster(options.workers, options.scheduler) as cluster:
            for rows, reasons in cluster.map(
                _cut_batch, _batches(reader, new), cutter, description="Cropping"
            ):
                tables.append(pa.Table.from_pylist(rows, SCHEMA))
                unreadable |= reasons
                if time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
                    tables, saved_at = [pa.concat_tables(tables).combine_chunks()], time.monotonic()
                    folder.save(pa.concat_tables([kept, *tables]))
    return pa.concat_tables(tables), unreadable


def _batches(reader: FoundReader, views: pa.Table) -> Iterator[_Batch]:
    names = set(views["part"].unique().to_pylist())
    for part in (part for part in reader.results.parts if part.name in names):
        of_part, wanted = views.filter(pc.field("part") == part.name), defaultdict(list)
        for row in of_part.to_pylist():
            wanted[row["source"], row["frame"]].append(row)
        frames = reader.frames(part).join(of_part.select(KEY), KEY, join_type="left semi").sort_by(BY_KEY)
        for start in range(0, len(frames), _FRAMES_AT_ONCE):
            for batch in _split(reader.with_points(frames[start : start + _FRAMES_AT_ONCE])):
                yield batch, {key: wanted[key] for key in ((frame.source, frame.frame) for frame in batch)}


def _split(frames: list[FoundFrame]) -> Iterator[list[FoundFrame]]:
    batch: list[FoundFrame] = []
    for frame in frames:
        same_video = batch and is_video(frame.source) and batch[-1].source == frame.source
        if len(batch) >= (_VIDEO_FRAMES_A_BATCH if same_video else _STILLS_A_BATCH):
            yield batch
            batch = []
        batch.append(frame)
    yield batch


def _cut_batch(batch: _Batch, cutter: _Cutter) -> tuple[_Rows, dict[str, str]]:
    """The rows whose crops were written, and the reason for each source that could not be read."""
    (frames, wanted), written, unreadable = batch, [], {}
    for frame, pixels in with_pixels(cutter.root, frames):
        if isinstance(pixels, str):
            unreadable[frame.source] = pixels
            continue
        for row in wanted[frame.source, frame.frame]:
            crop = cutter.rectify(pixels, frame.points[row["object"] - 1])
            extension = "." + row["file"].rpartition(".")[2]
            storage.write_bytes(
                storage.join(cutter.folder, row["file"]), encode(crop, extension, _JPEG_QUALITY)
            )
            written.append(row)
    return written, unreadable
