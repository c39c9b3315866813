"""Video from the synthetic camera, in which it is known what passes and when."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gabormark.sample.render import BOTH_LANES_WIDTH, SampleFrame, through_lens
from gabormark.sample.scene import LANES, Painting, Pinhole, empty_road
from gabormark.sample.vehicle import Vehicle, paint_vehicle

RATE = 12  # frames a second
PASS_SECONDS = 3.0  # by when a vehicle that does not wait is far off

_BELOW_VIEW, _STOP_LINE, _PARKED_AT, _HORIZON = 2.5, 11.5, 14.5, 70.0  # metres along the road
_SPEED, _ACCELERATION = 7.0, 5.0
_PLATE_HEIGHT, _NOISE = 0.62, 2.0


@dataclass(frozen=True)
class Pass:
    """A vehicle that drives off down the road from `start` seconds, and stops in view for `wait` seconds.

    With no start it is parked in the other lane. `seed` decides how it looks.
    """

    seed: tuple[int, ...]
    start: float | None
    wait: float = 0.0

    @property
    def registration(self) -> str:
        return Vehicle.with_plate_at(np.zeros(3), np.random.default_rng(self.seed)).registration

    def distance(self, seconds: float) -> float:
        if self.start is None:
            return _PARKED_AT
        past_line = seconds - self.start - (_STOP_LINE - _BELOW_VIEW) / _SPEED
        if past_line < 0:
            return _STOP_LINE + _SPEED * past_line
        past_line = max(past_line - self.wait, 0)
        return _STOP_LINE + past_line * ((0 if self.wait else _SPEED) + _ACCELERATION * past_line)


def render_video(
    passes: Sequence[Pass], frames: range, size: tuple[int, int], camera: int = 0, rate: float = RATE
) -> Iterator[SampleFrame]:
    """The points of each frame are those of all the plates on the road, whether in view or not."""
    pinhole = Pinhole(camera, *size)
    for index in frames:
        painting, plates = Painting(pinhole, empty_road(pinhole).copy()), []
        middle = painting.unproject(size[0] / 2, size[1] / 2, _PLATE_HEIGHT)[0]
        for each in sorted(passes, key=lambda each: -each.distance(index / rate)):
            lane = LANES[(camera + (each.start is None)) % 2] if size[0] >= BOTH_LANES_WIDTH else middle
            if _BELOW_VIEW <= (distance := each.distance(index / rate)) < _HORIZON:
                random = np.random.default_rng(each.seed)
                vehicle = Vehicle.with_plate_at(np.array([lane, distance, _PLATE_HEIGHT]), random)
                paint_vehicle(painting, vehicle := replace(vehicle, heading=0.0), random)
                plates.append(painting.project(vehicle.plate))
        pixels = through_lens(painting.pixels, _NOISE, np.random.default_rng((camera, index)))
        yield SampleFrame(pixels, np.array(plates).reshape(-1, 4, 2))


def planned_passes(count: int, size: tuple[int, int], seed: tuple[int, ...]) -> tuple[list[Pass], int]:
    """One after another, of which the second waits; a parked vehicle if there is room; and their seconds."""
    passes, start = [], 0.0
    for number in range(count):
        passes.append(Pass((*seed, number), start, wait=1.0 if number == 1 else 0.0))
        start += 2.0 + 2 * passes[-1].wait
    parked = [Pass((*seed, count), None)] if size[0] >= BOTH_LANES_WIDTH else []
    return passes + parked, int(start + PASS_SECONDS - 2.0)


def encoded(pictures: Iterable[np.ndarray], rate: int = RATE, **options: str) -> bytes:
    """Grey or BGR pictures as H.264 in an MP4 file. `options` are x264's. An odd row or column is cut off."""
    import av

    with av.open(buffer := io.BytesIO(), "w", "mp4") as container:
        stream = container.add_stream("libx264", rate, {"preset": "veryfast", "threads": "1", **options})
        for index, pixels in enumerate(pictures):
            height, width = (side & ~1 for side in pixels.shape[:2])
            if not index:
                stream.cctx.height, stream.cctx.width = height, width
            even = np.ascontiguousarray(pixels[:height, :width])
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(even, "bgr24" if even.ndim == 3 else "gray"))
            )
        container.mux(stream.encode(None))
    return buffer.getvalue()
