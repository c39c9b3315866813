"""Small videos in which every frame differs."""

import av
import numpy as np


def write_video(
    path, frames=60, *, codec="libx264", options=None, metadata=None, muxer=None, pts=None, rotation=0
):
    texture = np.random.default_rng(0).integers(0, 256, (12, 16), np.uint8).repeat(4, 0).repeat(4, 1)
    with av.open(str(path), "w", options=muxer or {}) as container:
        container.metadata.update(metadata or {})
        stream = container.add_stream(codec, rate=25, options={"g": "10", "threads": "1", **(options or {})})
        stream.width, stream.height, stream.pix_fmt = 64, 48, "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        for index in range(frames):
            frame = av.VideoFrame.from_ndarray(np.roll(texture, index, 1), format="gray")
            frame.pts = index if pts is None else pts[index]
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def one_pass(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="gray") for frame in container.decode(video=0)]
