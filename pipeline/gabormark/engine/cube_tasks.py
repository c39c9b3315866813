"""In the isolated process: learn the size of each source's frames, and later write their cubes."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from gabormark.data import storage
from gabormark.data.archive.frames import Frame, plan_video, still_frame, video_frames
from gabormark.data.archive.listing import Archive
from gabormark.data.archive.source import Source
from gabormark.data.archive.stills import UnreadableSource, check_size, still_size
from gabormark.data.cubes.reader import CubeRow
from gabormark.data.cubes.writer import ResponseWriter
from gabormark.data.results.manifest import Holder
from gabormark.engine.isolation import Fatal, watched
from gabormark.engine.scoring.reader import not_shared, patience
from gabormark.method.gabor.cube import Sampling, compute_cube

if TYPE_CHECKING:
    from gabormark.data.archive.video import Span


@dataclass(frozen=True)
class Piece:
    """A still, or a span of a video. It has a size if any of its frames can be read."""

    source: Source
    span: "Span | None" = None
    size: tuple[int, int] | None = None
    error: str | None = None
    rows: dict[int, CubeRow] = field(default_factory=dict)

    def frame_numbers(self) -> range:
        return self.span.wanted() if self.span else range(1)


@dataclass(frozen=True)
class Order:
    """What every task of one run needs."""

    archive: Archive
    every: int
    timeout: float
    sampling: Sampling
    location: str
    run: Holder | None

    def watch(self, step: str, source: Source) -> AbstractContextManager[None]:
        return watched(f"{step} {source.name}", patience(source, self.archive, self.timeout))


def survey(batch: list[Piece], order: Order) -> list[tuple[str, list[Piece]]]:
    """Each source's pieces, with their sizes."""
    surveyed = []
    for source in (piece.source for piece in batch):
        try:
            with order.watch("survey", source):
                surveyed.append((source.name, list(_pieces(source, order))))
        except (UnreadableSource, Fatal) as error:
            surveyed.append((source.name, [Piece(source, error=str(error))]))
        except storage.NotFound:
            if not storage.exists(order.archive.root):  # else it was only deleted since it was listed
                raise not_shared(order.archive.root) from None
    return surveyed


def fill(batch: list[Piece], order: Order) -> tuple[list[CubeRow], list[tuple[str, str]]]:
    """Write a cube or NaN to each reserved row. Returns the rows, and each failure's source and reason."""
    rows, failures = [], []
    with ResponseWriter(order.location, order.run) as writer:
        for piece in batch:
            for frame, response in _responses(piece, order):
                if frame.error:
                    failures.append((piece.source.name, frame.error))
                if row := piece.rows.get(frame.index):
                    writer.write(row, response)
                    row = row._replace(offset_seconds=frame.offset_seconds, time=frame.time)
                    rows.append(row._replace(camera=frame.camera, error=frame.error))
    return rows, failures


def _pieces(source: Source, order: Order) -> Iterator[Piece]:
    if not source.is_video:
        size = still_size(storage.read_bytes(order.archive.location_of(source.name)))
        check_size(*size)
        yield Piece(source, size=size)
        return
    for span in plan_video(order.archive, source.name, every=order.every):
        piece = Piece(source, span)
        for frame in _frames(piece, order.archive):
            piece = Piece(source, span, _size_of(frame), frame.error)
            if piece.size:
                break
        yield piece


def _responses(piece: Piece, order: Order) -> Iterator[tuple[Frame, np.ndarray | None]]:
    """A frame for every reserved row, with its responses or else an error."""
    frames, missing = _frames(piece, order.archive), set(piece.rows)
    reason = "the file was changed or deleted during the run"
    try:
        for step in count():
            with order.watch(f"fill {piece.frame_numbers().start} {step}", piece.source):
                if (frame := next(frames, None)) is None:
                    break
                if not frame.error and (frame.index not in missing or _size_of(frame) != piece.size):
                    frame = replace(frame, pixels=None, error="the frame is not as the file's header says")
                response = (
                    None if frame.pixels is None else compute_cube(frame.pixels, order.sampling).response
                )
            missing.discard(frame.index)
            yield frame, response
    except Fatal as error:
        reason = str(error)
    except (storage.NotFound, UnreadableSource):
        pass
    yield from ((Frame(index, None, None, None, error=reason), None) for index in sorted(missing))


def _frames(piece: Piece, archive: Archive) -> Iterator[Frame]:
    name = piece.source.name
    if piece.span:
        yield from video_frames(archive, name, piece.span)
    else:
        yield still_frame(archive, name, storage.read_bytes(archive.location_of(name)))


def _size_of(frame: Frame) -> tuple[int, int] | None:
    return None if frame.pixels is None else (frame.pixels.shape[1], frame.pixels.shape[0])
