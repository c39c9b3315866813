"""Locations as text: a path, or an `s3://bucket/key` URL."""

import os
import posixpath
from pathlib import Path

from gabormark.errors import UsageError

S3_SCHEME = "s3://"

Location = str | os.PathLike[str]


def is_url(location: str) -> bool:
    if location.startswith(S3_SCHEME):
        return True
    scheme, separator, _ = location.partition("://")
    if separator and scheme.isalnum():
        raise UsageError(f"Cannot use a {scheme}:// location. Give a path or an s3://bucket/key URL.")
    return False


def absolute(location: Location) -> str:
    """The location without `~`, `..` or a trailing slash, usable from any working folder."""
    location = os.fspath(location)
    if not is_url(location):
        return os.path.normpath(Path(location).expanduser().absolute())
    bucket, key = split_url(location)
    if ":" in bucket or "@" in bucket:
        raise UsageError(
            "An s3:// URL holds only a bucket and a key. Put the server in AWS_ENDPOINT_URL, "
            "and credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    if not bucket:
        raise UsageError("An s3:// URL needs a bucket: s3://bucket/key.")
    return (S3_SCHEME + bucket + posixpath.normpath("/" + key)).rstrip("/")


def join(location: str, *parts: str) -> str:
    return "/".join([location.rstrip("/"), *filter(None, parts)]) or "/"


def parent(location: str) -> str:
    """A bucket is its own parent, as / is."""
    location = absolute(location)
    return location if is_url(location) and not split_url(location)[1] else posixpath.dirname(location)


def split_url(url: str) -> tuple[str, str]:
    """The bucket and the key."""
    bucket, _, key = url.removeprefix(S3_SCHEME).partition("/")
    return bucket, key.strip("/")
