"""Frames of an archive's sources, with their camera and time.

A fault in a file's content becomes a frame with an `error`. A fault in storage is raised, since it may pass.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from gabormark.data import storage
from gabormark.data.archive.listing import Archive
from gabormark.data.archive.pattern import Stamp
from gabormark.data.archive.source import is_video
from gabormark.data.archive.stills import UnreadableSource, decode_still, exif_time

if TYPE_CHECKING:
    from gabormark.data.archive.video import Span
    from gabormark.data.archive.video.raster import Raster

_HOUR = timedelta(hours=1)
_LONG_SPAN = 5000  # frames; each span opens the file anew

# PyAV is imported where a video is met, so that runs on stills start sooner.


@dataclass(frozen=True, slots=True)
class Frame:
    """One picture of a source, or the reason why there is none."""

    index: int
    offset_seconds: float | None
    camera: str | None
    time: datetime | None
    picture: np.ndarray | Raster | None = None
    error: str | None = None

    @property
    def pixels(self) -> np.ndarray:
        """(height, width) grey from 0 to 255. A video's frame is converted when first asked for."""
        assert self.picture is not None
        return self.picture if isinstance(self.picture, np.ndarray) else self.picture.grey

    @property
    def luma(self) -> np.ndarray:
        """Like `pixels` at no cost: for a video it may be read-only, with padded rows, and span 16 to 235."""
        assert self.picture is not None
        return self.picture if isinstance(self.picture, np.ndarray) else self.picture.luma

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        assert self.picture is not None
        picture = self.picture
        return (picture.shape[1], picture.shape[0]) if isinstance(picture, np.ndarray) else picture.size


def still_frame(archive: Archive, name: str, data: bytes) -> Frame:
    """The one frame of a still, from the file's bytes."""
    stamp = archive.stamp(name)
    is_settled = _is_exact(stamp) and _repeat_of(stamp, archive.zone) is None
    time = _best_time(stamp, None if is_settled else exif_time(data, archive.zone), archive.zone)
    try:
        return Frame(0, None, stamp.camera, time, decode_still(data))
    except UnreadableSource as error:
        return Frame(0, None, stamp.camera, time, error=str(error))


def plan_video(archive: Archive, name: str, *, every: int = 1, frames: int | None = None) -> list[Span]:
    """Split a video into spans that workers can decode apart. It reads the whole file, so run it on a worker.

    A video that cannot be opened gives one span, whose only frame holds the error.
    """
    from gabormark.data.archive.video import SPAN_FRAMES, Span, split_video

    with storage.open_file(archive.location_of(name)) as file:
        try:
            return split_video(file, every=every, frames=frames or SPAN_FRAMES)
        except UnreadableSource as error:
            return [Span(0, 0, every, None, damage=str(error))]


def video_frames(archive: Archive, name: str, *spans: Span) -> Iterator[Frame]:
    """The frames of some spans, in order."""
    from gabormark.data.archive.video import decode_span

    stamp = archive.stamp(name)
    with storage.open_file(archive.location_of(name)) as file:
        for span in spans:
            recorded = span.recorded and span.recorded.replace(tzinfo=span.recorded.tzinfo or archive.zone)
            start = _best_time(stamp, recorded and recorded.astimezone(UTC), archive.zone)
            for index, offset_seconds, picture, error in decode_span(file, span):
                time = start and start + timedelta(seconds=offset_seconds or 0)
                yield Frame(index, offset_seconds, stamp.camera, time, picture, error)


def frames_of(location: str, *, every: int = 1) -> Iterator[Frame]:
    """The frames of one still or video outside any archive, in order."""
    folder, _, name = storage.absolute(location).rpartition("/")
    archive = Archive(location, folder or "/")
    if is_video(name):
        yield from video_frames(archive, name, *plan_video(archive, name, every=every, frames=_LONG_SPAN))
    else:
        yield still_frame(archive, name, storage.read_bytes(archive.location_of(name)))


def read_frames(
    location: str, indices: list[int], *, colour: bool = False
) -> Iterator[tuple[int, np.ndarray]]:
    """Chosen frames of one still or video with their numbers, in rising order. Lost ones are left out."""
    if not is_video(location):
        if 0 in indices:
            yield 0, decode_still(storage.read_bytes(location), colour=colour)
        return
    from gabormark.data.archive.video import decode_span, split_video

    chosen = set(indices)
    with storage.open_file(location) as file:
        for span in split_video(file, frames=1, holding=chosen):
            count = max(chosen.intersection(span.wanted())) + 1 - span.first
            for index, _, picture, _ in islice(decode_span(file, span, colour=colour), count):
                if picture and index in chosen:
                    yield index, picture.rgb() if colour else picture.grey


def read_frame(location: str, index: int = 0, *, colour: bool = False) -> np.ndarray:
    """One frame of a still or a video. For several of one video, `read_frames` is quicker."""
    for _, pixels in read_frames(location, [index], colour=colour):
        return pixels
    raise UnreadableSource(f"frame {index} is missing or damaged")


def _is_exact(stamp: Stamp) -> bool:
    return stamp.time is not None and stamp.end is not None and stamp.end - stamp.time <= timedelta(seconds=1)


def _repeat_of(stamp: Stamp, zone: tzinfo) -> datetime | None:
    """When the path's time came again, if it lies in the hour that repeats as clocks go back."""
    again = stamp.time and stamp.time.astimezone(zone).replace(fold=1).astimezone(UTC)
    return None if again == stamp.time else again


def _best_time(stamp: Stamp, recorded: datetime | None, zone: tzinfo) -> datetime | None:
    """The path's time, unless the file records a finer one that agrees with it."""
    if stamp.time is None or stamp.end is None or recorded is None:
        return stamp.time or recorded
    again = _repeat_of(stamp, zone)
    if again and abs(recorded - again) < (again - stamp.time) / 2:
        stamp = replace(stamp, time=again, end=max(stamp.end, again + (stamp.end - stamp.time) % _HOUR))
    assert stamp.time and stamp.end
    return recorded if not _is_exact(stamp) and stamp.time <= recorded < stamp.end else stamp.time
