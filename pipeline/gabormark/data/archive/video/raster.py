"""A decoded frame as a player shows it, converted only as far as it is asked for."""

from functools import cached_property
from typing import NamedTuple

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter
from av.video.stream import VideoStream

from gabormark.data.archive.stills import upright

# Their first plane is luma in bytes. It spans 16 to 235 unless the range is full, as in JPEG.
_FULL_RANGE = frozenset({"gray", "yuvj420p", "yuvj422p", "yuvj444p"})
_WITH_LUMA = _FULL_RANGE | {"yuv420p", "yuv422p", "yuv444p", "yuv411p", "nv12"}
_BLACK, _GAIN = 16, 255 / 219
# By whether the axes are swapped, and then whether x and y are reversed.
_ORIENTATIONS = (((1, 4), (2, 3)), ((5, 8), (6, 7)))


class Display(NamedTuple):
    """How a stream's stored frames are shown."""

    orientation: int  # as in EXIF
    pixel_aspect: float  # a pixel's width over its height
    reformatter: VideoReformatter

    @classmethod
    def of(cls, stream: VideoStream, frame: av.VideoFrame) -> Display:
        orientation = 1
        if matrix := frame.side_data.get("DISPLAYMATRIX"):
            # It takes (x, y) to (a x + c y, b x + d y).
            a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
            swapped = abs(b) > abs(a)
            orientation = _ORIENTATIONS[swapped][(c if swapped else a) < 0][(b if swapped else d) < 0]
        aspect = float(stream.sample_aspect_ratio or stream.cctx.sample_aspect_ratio or 1)
        is_meant = 1 / 4 <= aspect <= 4 and abs(aspect - 1) > 0.01
        return cls(orientation, aspect if is_meant else 1, VideoReformatter())

    def show(self, pixels: np.ndarray) -> np.ndarray:
        if self.pixel_aspect != 1:
            pixels = cv2.resize(pixels, (round(pixels.shape[1] * self.pixel_aspect), len(pixels)))
        return pixels if self.orientation == 1 else np.ascontiguousarray(upright(pixels, self.orientation))


class Raster:
    """A video frame's pixels, upright and square."""

    def __init__(self, frame: av.VideoFrame, display: Display) -> None:
        self._frame, self._display = frame, display

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        width, height = round(self._frame.width * self._display.pixel_aspect), self._frame.height
        return (height, width) if self._display.orientation > 4 else (width, height)

    @cached_property
    def luma(self) -> np.ndarray:
        """(height, width) uint8 in the video's own range, usually a read-only view of FFmpeg's plane."""
        frame = self._frame
        if frame.format.name not in _WITH_LUMA:
            return self._converted("gray")
        plane = frame.planes[0]
        view = np.ndarray((frame.height, frame.width), np.uint8, memoryview(plane), 0, (plane.line_size, 1))
        view.flags.writeable = False  # Later frames are decoded from it.
        return self._display.show(view)

    @cached_property
    def grey(self) -> np.ndarray:
        """(height, width) uint8 from 0 to 255."""
        name = self._frame.format.name
        if name in _FULL_RANGE or name not in _WITH_LUMA or self._frame.color_range == ColorRange.JPEG:
            return np.array(self.luma)
        return cv2.addWeighted(self.luma, _GAIN, self.luma, 0, -_BLACK * _GAIN)

    def rgb(self) -> np.ndarray:
        """(height, width, 3) uint8."""
        return self._converted("rgb24")

    def _converted(self, form: str) -> np.ndarray:
        frame = self._display.reformatter.reformat(self._frame, format=form, threads=1)
        return self._display.show(np.ascontiguousarray(frame.to_ndarray()))
