"""The job of `cubes`: compute each frame's cube, and stage it as a chunk."""

import os
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gabormark.data import storage
from gabormark.data.archive.frames import Frame
from gabormark.data.archive.pattern import Stamp
from gabormark.data.archive.source import Source
from gabormark.data.archive.stills import UnreadableSource, check_size, still_size
from gabormark.data.cubes.reader import REPLACED, CubeRow, CubeStore, Move, StagedCube, is_cubes
from gabormark.data.results.content import Content
from gabormark.data.results.ledger import MOST_LOOKALIKES
from gabormark.data.results.manifest import staging_location
from gabormark.engine.runner.job import Glance, Job, Outcome, Pending, Step, Stepped, Stretch, not_shared
from gabormark.engine.runner.reader import MAX_STILL_BYTES
from gabormark.method.gabor.cube import Sampling, compute_cube

WRITES_AT_ONCE = 3  # while the next cubes are computed


class _StoredAs(NamedTuple):
    listed: str
    content: str = ""


_MIXED = _StoredAs("")  # of a source whose rows are not all of one file


@dataclass(frozen=True, kw_only=True)
class Storing(Job):
    sampling: Sampling

    def select(self, sources: list[Source], camera: str | None) -> tuple[list[Pending], int]:
        stored, _ = self.remembered(self._read_sources)
        wanted = [Pending(each) for each in sources if stored.get(each.name, _MIXED).listed != each.version]
        return wanted, len(sources) - len(wanted)

    def admit(
        self, pending: Pending, content: Content, glance: Callable[[], Glance], outcome: Outcome
    ) -> Pending | None:
        """Its filing is the version that its rows get."""
        name, version = pending.source.name, _StoredAs(pending.source.version, f"{content.whole:x}")
        if not (old := self._stored_as(name, version)):
            return pending._replace(filing=" ".join(version))
        outcome.staged.append(Move(old, name, " ".join(version)))
        outcome.skipped += 1
        return None

    def _stored_as(self, name: str, version: _StoredAs) -> str | None:
        """The source whose rows show these bytes: this one, or one that has left the archive."""
        stored, names = self.remembered(self._read_sources)
        if name in stored:
            return name if stored[name].content == version.content else None
        # A camera with no signal writes the same bytes again and again.
        same = names.get(version.content, [])
        likely = names.get(_likeness(name, version), []) + (same if len(same) <= MOST_LOOKALIKES else [])
        for old in likely:
            is_same_frame = self.archive.stamp(name) in (self.archive.stamp(old), Stamp())
            if is_same_frame and not storage.exists(self.archive.location_of(old)):
                return old
        return None

    def _read_sources(self) -> tuple[dict[str, _StoredAs], dict[str, list[str]]]:
        """The version of each source's rows, and the sources of each content and each likeness."""
        self.prepare()
        stored, names = {}, defaultdict(list)
        for name, rows in CubeStore.open(self.out).rows().items():
            text, *others = {row.version for row in rows}
            version = _MIXED if others else _StoredAs(*text.split(" "))
            if any(row.error not in (None, REPLACED) for row in rows):  # a touch asks for another try
                version = _StoredAs(version.listed)
            stored[name] = version
            for key in _likeness(name, version), version.content:
                names[key].append(name)
        return stored, names

    def prepare(self) -> None:
        if not is_cubes(self.out):
            raise not_shared(self.out)

    def step(self, pending: Pending, camera: str | None) -> Step:
        return self

    def add(self, frame: Frame) -> list[Stepped]:
        return [Stepped.of(frame, compute_cube(frame.pixels, self.sampling))]

    def finish(self) -> list[Stepped]:
        return []

    def stage(self, stretches: Iterator[Stretch], label: str, outcome: Outcome) -> None:
        writing: deque[Future[None]] = deque()
        with ThreadPoolExecutor(WRITES_AT_ONCE) as behind:
            for (source, version, *_), [frame] in stretches:
                cube = frame.value
                outcome.count(source.name, frame)
                chunk = cube and staging_location(self.out, self.staging, uuid.uuid4().hex)
                if cube:
                    if len(writing) == WRITES_AT_ONCE:
                        writing.popleft().result()
                    writing.append(behind.submit(_write_chunk, chunk, cube.response))
                width, height = cube.frame_size if cube else self._size_in_header(source)
                origin = frame.offset_seconds, frame.camera, frame.time
                row = CubeRow("", 0, width, height, source.name, frame.frame, version, *origin, frame.error)
                outcome.staged.append(StagedCube(row, chunk))
        for write in writing:
            write.result()

    def _size_in_header(self, source: Source) -> tuple[int, int]:
        """Of a still that failed, or zeros."""
        if not source.is_video and source.size <= MAX_STILL_BYTES:
            with suppress(UnreadableSource, storage.StorageError):
                check_size(*(size := still_size(storage.read_bytes(self.archive.location_of(source.name)))))
                return size
        return 0, 0


def _likeness(name: str, version: _StoredAs) -> str:
    """What a move to another folder keeps."""
    return f"{name.rpartition('/')[2]}/{version.listed}"


def _write_chunk(location: str, response: np.ndarray) -> None:
    """Zarr's uncompressed chunk is the array's little-endian bytes. `tobytes` would copy them."""
    data: Any = np.ascontiguousarray(response, "<c8").reshape(-1).view(np.uint8).data
    storage.write_bytes(location, data)
    if hasattr(os, "posix_fadvise") and not storage.is_url(location):
        # The next chunk then gets these pages, which is quicker, and the system keeps its cache.
        with storage.open_file(location) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
