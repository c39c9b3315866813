"""What `train` and `tune` share: the labels' stills and fingerprint, and a workspace on Dask and Zarr."""

import hashlib
import json
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from gabormark.data import storage
from gabormark.data.archive.stills import UnreadableSource, decode_still
from gabormark.data.catalog.catalog import resolve
from gabormark.data.labels.pixels import by_file, read_images
from gabormark.data.labels.records import LabelSet, split_frame
from gabormark.data.model_file.container import is_model, write_model
from gabormark.data.storage import Location
from gabormark.data.training.shelf import ZarrShelf
from gabormark.engine.cluster import Cluster
from gabormark.errors import GabormarkError, UsageError
from gabormark.method.models.model import Model
from gabormark.method.models.workspace import ReadGrey

_DIGEST_BATCH = 200
_ADVICE = "`gabormark labels check` lists every such image. Is --images right?"


@dataclass(frozen=True)
class ClusterWorkspace:
    shelf: ZarrShelf
    read_grey: ReadGrey
    map: Callable[..., Iterator[Any]]
    share: Callable[[Any], Any]

    def reading(self, read_grey: ReadGrey) -> ClusterWorkspace:
        return replace(self, read_grey=read_grey)


def model_target(out: Location) -> str:
    """Where to write the model. It may replace a model, and nothing else."""
    location = resolve(out, "models")
    if storage.exists(location) and not is_model(location):
        raise UsageError(f"--out {location} is there already, and is not a model. Name another file.")
    return location


@contextmanager
def with_stills(labels: LabelSet, cluster: Cluster, *, beside: str | None) -> Iterator[LabelSet]:
    """The labels, with a temporary still for each frame of a video: training reads every image many times.

    The stills are `beside` a model if workers may be remote.
    """
    videos = by_file(image.location for image in labels.images if split_frame(image.location)[1] is not None)
    with ExitStack() as stack:
        stills: dict[str, str] = {}
        if videos:
            folder = _temporary(stack, beside, "frames")
            for written in cluster.map(_write_stills, videos, folder, description="Reading videos"):
                stills |= written
        images = (
            replace(image, location=stills.get(image.location, image.location)) for image in labels.images
        )
        yield replace(labels, images=tuple(images))


def save_model(model: Model, fingerprint: str, location: str) -> Model:
    """Returns the model with its identity. One that learned nothing replaces no other."""
    if model.accuracy and model.accuracy.learned_nothing:
        raise GabormarkError(
            f"Training learned nothing, so no model was written: {model.accuracy}. Most likely the labels do "
            "not lie on the objects, as when the images were resized, turned or renamed after labelling. "
            "`gabormark labels check` draws them."
        )
    return write_model(replace(model, fingerprint=fingerprint), location)


def read_grey(location: str) -> np.ndarray:
    try:
        return decode_still(_read_image(location))
    except UnreadableSource as error:
        raise GabormarkError(f"Cannot read the labelled image {location}: {error}. {_ADVICE}") from None


def fingerprint(labels: LabelSet, cluster: Cluster) -> str:
    """A hash of the labels and of their images' bytes, wherever those are kept and whatever their names."""
    digest = hashlib.sha256(json.dumps(labels.landmarks).encode())
    _, groups = np.unique([image.group for image in labels.images], return_inverse=True)
    for image, group in zip(labels.images, groups.tolist(), strict=True):
        digest.update(json.dumps([group, image.points.round(3).tolist()]).encode())
    locations = [image.location for image in labels.images]
    batches = [locations[start : start + _DIGEST_BATCH] for start in range(0, len(locations), _DIGEST_BATCH)]
    for digests in cluster.map(_digests, batches, description="Checking images"):
        digest.update(digests)
    return digest.hexdigest()[:16]


@contextmanager
def open_workspace(
    cluster: Cluster, *, beside: str | None, keep: str | None = None
) -> Iterator[ClusterWorkspace]:
    """The shelf is kept at `keep`. Else it is temporary, and `beside` a model if workers may be remote."""
    with ExitStack() as stack:
        location = keep or _temporary(stack, beside, "zarr")
        shelf = ZarrShelf.create(location)
        if not all(cluster.map_unordered(ZarrShelf.exists, [shelf] * cluster.workers)):
            raise GabormarkError(
                f"The workers cannot see {location}. Put --out, or --keep-cubes, on S3 or on a shared disk."
            )
        yield ClusterWorkspace(shelf, read_grey, cluster.map, cluster.share)


def _temporary(stack: ExitStack, beside: str | None, suffix: str) -> str:
    if not beside:
        return stack.enter_context(tempfile.TemporaryDirectory(prefix="gabormark-"))
    location = f"{beside}.training-{uuid.uuid4().hex[:8]}.{suffix}"
    stack.callback(storage.delete_folder, location)
    return location


def _write_stills(frames: Sequence[str], folder: str) -> dict[str, str]:
    stills = {}
    for frame, grey in read_images(frames):
        if isinstance(grey, GabormarkError):
            raise GabormarkError(
                f"Cannot read the labelled frame {frame}: {str(grey).rstrip('.')}. {_ADVICE}"
            )
        stills[frame] = storage.join(folder, f"{uuid.uuid4().hex}.png")
        storage.write_bytes(stills[frame], cv2.imencode(".png", grey)[1].tobytes())
    return stills


def _digests(locations: Sequence[str]) -> bytes:
    return b"".join(hashlib.sha256(_read_image(location)).digest() for location in locations)


def _read_image(location: str) -> bytes:
    try:
        return storage.read_bytes(location)
    except storage.NotFound:
        raise GabormarkError(f"The labelled image {location} is missing. {_ADVICE}") from None
