"""Pick varied frames of an archive, to be labelled."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from gabormark.commands.options import PickFramesOptions
from gabormark.commands.record import command
from gabormark.data import storage
from gabormark.data.archive.frames import read_frames
from gabormark.data.archive.listing import Archive, Listing
from gabormark.data.archive.source import is_video
from gabormark.data.archive.stills import UnreadableSource
from gabormark.data.catalog.catalog import open_archive
from gabormark.engine.progress import show_progress
from gabormark.errors import GabormarkError
from gabormark.report.copies import copy_name, write_copy
from gabormark.report.file_names import check_outside_archive
from gabormark.report.text import counted
from gabormark.report.varied import Sketch, most_varied, sample_sources, sketches

_LOOKS_A_PICK = 10
_VIDEOS_A_PICK = 2  # A video has to be read to its end before a frame of it can be named.
_READERS = 4


@dataclass(frozen=True)
class PickSummary:
    """`names` start from `location`. They were picked from `looked_at` frames."""

    location: str
    names: tuple[str, ...]
    looked_at: int
    unreadable: dict[str, str]

    def lines(self) -> list[str]:
        looked_at = counted(self.looked_at, "frame")
        return [
            f"Wrote the {len(self.names):,} most varied of {looked_at} to {self.location}",
            *(f"Could not read {source}: {reason}" for source, reason in self.unreadable.items()),
        ]


@command(PickFramesOptions)
def pick_frames(options: PickFramesOptions) -> PickSummary:
    archive, folder = open_archive(options.archive), storage.absolute(options.out)
    candidates, unreadable = _look(archive, options.limit)
    if not candidates:
        cause = next((f" {source}: {reason}." for source, reason in unreadable.items()), "")
        raise GabormarkError(f"{archive.location} has no still or video that shows anything.{cause}")
    chosen = defaultdict(list)
    for sketch in most_varied(archive, candidates, options.limit):
        chosen[sketch.source].append(sketch.frame)
    copies = (copy_name(source, frame) for source, frames in chosen.items() for frame in frames)
    check_outside_archive(folder, archive.root, archive.glob, copies)
    names = [
        write_copy(archive.root, source, frame, pixels, folder)
        for source, frames in chosen.items()
        for frame, pixels in read_frames(archive.location_of(source), frames, colour=True)
    ]
    return PickSummary(folder, tuple(names), len(candidates), unreadable)


def _look(archive: Archive, limit: int) -> tuple[list[Sketch], dict[str, str]]:
    """Sketches of a sample of the archive, and the reason for each source that cannot be read."""
    looks = _LOOKS_A_PICK * limit
    sample = sample_sources(archive, (source.name for source in Listing(archive)), looks)
    videos = list(filter(is_video, sample))[: _VIDEOS_A_PICK * limit]
    sources = [name for name in sample if not is_video(name)] + videos
    unreadable = {}

    def look(source: str) -> list[Sketch]:
        try:
            return sketches(archive, source, looks // max(len(videos), 1))
        except (UnreadableSource, storage.NotFound, storage.Forbidden) as error:
            unreadable[source] = str(error).removesuffix(".")
            return []

    candidates = []
    with ThreadPoolExecutor(_READERS) as threads, show_progress("Looking", len(sources)) as advance:
        for some in threads.map(look, sources):
            candidates += some
            advance(1)
    return candidates, dict(sorted(unreadable.items()))
