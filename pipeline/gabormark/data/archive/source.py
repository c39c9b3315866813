"""A file in an archive."""

import os
from typing import NamedTuple

from gabormark.data import storage

STILL_EXTENSIONS = frozenset(
    {"jpg", "jpeg", "jpe", "jfif", "png", "tif", "tiff", "webp", "bmp", "pgm", "ppm"}
)
VIDEO_EXTENSIONS = frozenset(
    {"mp4", "m4v", "mov", "3gp", "mkv", "webm", "avi", "flv", "asf", "wmv", "dav"}
    | {"ts", "mts", "m2ts", "m2t", "mpg", "mpeg", "vob"}
    | {"h264", "264", "avc", "h265", "265", "hevc", "m2v", "mjpg", "mjpeg"}
)
_MEDIA_EXTENSIONS = STILL_EXTENSIONS | VIDEO_EXTENSIONS


class Source(NamedTuple):
    """A still or a video, as it was when listed."""

    name: str  # the path below the archive's root, with forward slashes
    size: int
    modified: float  # seconds since 1970
    version: str  # changes when the file does
    arrived: float = 0.0  # on a disk, when it came or last changed: a copy keeps `modified`, but not this

    @property
    def is_video(self) -> bool:
        return is_video(self.name)


def disk_version(status: os.stat_result) -> str:
    return f"{status.st_size}-{status.st_mtime_ns}"


def object_version(file: storage.File) -> str:
    return file.etag.strip('"') or f"{file.size}-{file.modified}"


def is_video(name: str) -> bool:
    return name.rpartition(".")[2].lower() in VIDEO_EXTENSIONS


def is_media(name: str) -> bool:
    return name.rpartition(".")[2].lower() in _MEDIA_EXTENSIONS and not is_hidden(name)


def is_hidden(name: str) -> bool:
    """Copying tools keep unfinished files under dotted names, and disks keep thumbnails and waste."""
    path = f"/{name}/"
    return "/." in path or "/@eaDir/" in path or "/lost+found/" in path or "/__MACOSX/" in path
