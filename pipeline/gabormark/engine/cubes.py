"""The job of `cubes`: compute each frame's cube, and stage it as a chunk."""

import os
import uuid
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from gabormark.data import storage
from gabormark.data.archive.frames import Frame
from gabormark.data.archive.source import Source
from gabormark.data.archive.stills import UnreadableSource, check_size, still_size
from gabormark.data.cubes.reader import CubeRow, CubeStore, Move, StagedCube, is_cubes
from gabormark.data.results.content import Content
from gabormark.data.results.manifest import staging_location
from gabormark.engine.runner.job import Glance, Job, Outcome, Pending, Step, Stepped, Stretch, not_shared
from gabormark.engine.runner.reader import MAX_STILL_BYTES
from gabormark.method.gabor.cube import Sampling, compute_cube

WRITES_AT_ONCE = 3  # while the next cubes are computed


@dataclass(frozen=True, kw_only=True)
class Storing(Job):
    sampling: Sampling

    def select(self, sources: list[Source], camera: str | None) -> tuple[list[Pending], int]:
        versions, _ = self.remembered(self._read_sources)
        wanted = [Pending(source) for source in sources if versions.get(source.name) != {source.version}]
        return wanted, len(sources) - len(wanted)

    def admit(
        self, pending: Pending, content: Content, glance: Callable[[], Glance], outcome: Outcome
    ) -> Pending | None:
        """A new source that has the likeness of one that is gone takes over its rows."""
        (versions, names), (name, _, _, version, _) = self.remembered(self._read_sources), pending.source
        for old in names.get(self._likeness(name, version), ()) if name not in versions else ():
            if not storage.exists(self.archive.location_of(old)):
                outcome.staged.append(Move(old, name))
                outcome.skipped += 1
                return None
        return pending

    def _likeness(self, name: str, version: str) -> int:
        """What a move to another folder keeps."""
        stamp = self.archive.stamp(name)
        return hash((name.rpartition("/")[2], version, stamp.camera, stamp.time))

    def _read_sources(self) -> tuple[dict[str, set[str]], dict[int, list[str]]]:
        """The versions of each source's rows, and the sources of each likeness."""
        self.prepare()
        rows, names = CubeStore.open(self.out).rows(), defaultdict(list)
        versions = {name: {row.version for row in own} for name, own in rows.items()}
        for name, (version, *others) in versions.items():
            if not others:
                names[self._likeness(name, version)].append(name)
        return versions, names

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
            for (source, *_), [frame] in stretches:
                cube = frame.value
                outcome.count(source.name, frame)
                chunk = cube and staging_location(self.out, self.staging, uuid.uuid4().hex)
                if cube:
                    if len(writing) == WRITES_AT_ONCE:
                        writing.popleft().result()
                    writing.append(behind.submit(_write_chunk, chunk, cube.response))
                width, height = cube.frame_size if cube else self._size_in_header(source)
                origin = frame.offset_seconds, frame.camera, frame.time
                row = CubeRow(
                    "", 0, width, height, source.name, frame.frame, source.version, *origin, frame.error
                )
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


def _write_chunk(location: str, response: np.ndarray) -> None:
    """Zarr's uncompressed chunk is the array's little-endian bytes. `tobytes` would copy them."""
    data: Any = np.ascontiguousarray(response, "<c8").reshape(-1).view(np.uint8).data
    storage.write_bytes(location, data)
    if hasattr(os, "posix_fadvise") and not storage.is_url(location):
        # The next chunk then gets these pages, which is quicker, and the system keeps its cache.
        with storage.open_file(location) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
