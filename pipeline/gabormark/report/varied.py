"""Choosing frames of an archive that differ from each other, with no model."""

import hashlib
import heapq
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import cv2
import numpy as np

from gabormark.data.archive.frames import plan_video, read_frames
from gabormark.data.archive.listing import Archive
from gabormark.data.archive.source import is_video
from gabormark.data.archive.stills import UnreadableSource

_SKETCH = (48, 27)
_BLANK = 2  # grey levels of deviation, below which a frame shows nothing
_PLAIN_CHANGE = 24  # grey levels. A larger difference counts no more, so that glare does not outweigh a car.


class Sketch(NamedTuple):
    """A frame, with its pixels reduced to one short row."""

    source: str
    frame: int
    pixels: np.ndarray


def sample_sources(archive: Archive, names: Iterable[str], count: int) -> list[str]:
    """Up to `count`, spread over cameras and hours of the day. The listing's order does not matter."""
    strata: dict[tuple, list[tuple[bytes, str]]] = defaultdict(list)
    for name in names:
        stamp = archive.stamp(name)
        kept = strata[stamp.camera or "", stamp.time.hour if stamp.time else 0]
        heapq.heappush(kept, (_shuffled(name), name))
        if len(kept) > max(count // len(strata), 1):
            heapq.heappop(kept)
    share = max(count // max(len(strata), 1), 1)
    hours = defaultdict(list)
    for key in sorted(strata, key=lambda key: _shuffled(str(key))):
        hours[key[0]].append([name for _, name in heapq.nlargest(share, strata[key])])
    return list(islice(_in_turn(map(_in_turn, hours.values())), count))


def sketches(archive: Archive, source: str, count: int) -> list[Sketch]:
    """Of a still, or of `count` frames evenly through a video. Raises UnreadableSource if there are none."""
    length = plan_video(archive, source)[-1].stop if is_video(source) else 1
    indices = sorted({int((at + 0.5) * length / count) for at in range(count)})
    frames = read_frames(archive.location_of(source), indices)
    small = [Sketch(source, frame, _reduced(grey)) for frame, grey in frames]
    if not small:
        raise UnreadableSource("no frame of it can be decoded")
    return [sketch for sketch in small if sketch.pixels.std() > _BLANK]


def most_varied(archive: Archive, candidates: Iterable[Sketch], count: int) -> list[Sketch]:
    """The viewpoints take turns. Each is a camera, or else a video or a folder of stills."""
    viewpoints = defaultdict(list)
    for sketch in candidates:
        fallback = sketch.source if is_video(sketch.source) else posixpath.dirname(sketch.source)
        viewpoints[archive.stamp(sketch.source).camera or fallback].append(sketch)
    return list(islice(_in_turn(map(_farthest_first, viewpoints.values())), count))


def _reduced(grey: np.ndarray) -> np.ndarray:
    return cv2.resize(grey, _SKETCH, interpolation=cv2.INTER_AREA).ravel().astype(np.float32)


def _farthest_first(candidates: Sequence[Sketch]) -> Iterator[Sketch]:
    """Each is the least like those before it and like the usual picture, so traffic comes first."""
    pixels = np.array([sketch.pixels for sketch in candidates])

    def distances(other: np.ndarray) -> np.ndarray:
        return np.minimum(np.abs(pixels - other), _PLAIN_CHANGE).mean(axis=1)

    nearest = distances(np.median(pixels, axis=0)) + 1e-6
    while nearest.max() > 0:  # Only repeats are then left.
        index = int(nearest.argmax())
        yield candidates[index]
        nearest = np.minimum(nearest, distances(pixels[index]))


def _in_turn[T](queues: Iterable[Iterable[T]]) -> Iterator[T]:
    return (item for item in chain.from_iterable(zip_longest(*queues)) if item is not None)


def _shuffled(name: str) -> bytes:
    return hashlib.blake2b(name.encode(), digest_size=8).digest()
