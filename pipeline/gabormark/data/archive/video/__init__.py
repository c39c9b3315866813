"""Video: one scan of the packets numbers the frames and cuts spans, which are then decoded apart."""

from gabormark.data.archive.video.decoding import decode_span
from gabormark.data.archive.video.spans import SPAN_FRAMES, Span, split_video

__all__ = ["SPAN_FRAMES", "Span", "decode_span", "split_video"]
