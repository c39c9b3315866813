"""SLEAP's .slp, through sleap-io. It counts from the first pixel's centre, as we do."""

import tempfile
from typing import Any

import numpy as np

from gabormark.data import storage
from gabormark.data.archive.source import is_video
from gabormark.data.labels.annotations import PLAIN_KIND, Annotation, named, point
from gabormark.data.labels.draft import Draft, stated
from gabormark.data.labels.records import frame_name
from gabormark.errors import GabormarkError


def read_sleap(draft: Draft, location: str) -> None:
    """Predicted instances are no labels. A frame with none of a user's is left out, unless it is negative."""
    draft.usual_folders = (".", "videos", "..")
    for frame in _load(location).labeled_frames:
        if not frame.user_instances and not frame.is_negative:
            continue
        video, canvas = frame.video.original_video or frame.video, None
        if video is not frame.video:
            draft.note("the frames inside a SLEAP package are not read, so its videos must be at hand")
        if isinstance(video.filename, list):
            image = video.filename[frame.frame_idx]
        elif is_video(image := str(video.filename)):
            _, height, width, *_ = frame.video.backend_metadata.get("shape") or (None,) * 3
            image, canvas = frame_name(image, int(frame.frame_idx)), stated(width, height)
        elif frame.frame_idx or image.lower().endswith((".slp", ".h5", ".hdf5")):
            raise GabormarkError(
                f"{location} labels frames of {image}, which is not a video file. "
                "Write them out with `sio convert --to ultralytics`."
            )
        draft.add(image, map(_annotation, frame.user_instances), canvas)


def _load(location: str) -> Any:
    try:
        import sleap_io
    except ImportError:
        raise GabormarkError(
            f"{location} is SLEAP's, which takes `pip install '.[sleap]'` in gabormark's checkout."
        ) from None
    with tempfile.NamedTemporaryFile(suffix=".slp") as copy:
        if storage.is_url(location):
            copy.write(storage.read_bytes(location))
            copy.flush()
        try:
            return sleap_io.load_slp(copy.name if storage.is_url(location) else location, open_videos=False)
        except (OSError, KeyError, ValueError, IndexError) as error:
            raise GabormarkError(f"{location} cannot be read as SLEAP's labels: {error}.") from None


def _annotation(instance: Any) -> Annotation:
    points = [point(*position) if np.isfinite(position).all() else None for position in instance.numpy()]
    return named(instance.skeleton.name or PLAIN_KIND, zip(instance.skeleton.node_names, points, strict=True))
