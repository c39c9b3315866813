"""Objects on S3 or a compatible server, configured by the usual AWS_* environment variables."""

import multiprocessing
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import lru_cache
from typing import Any, BinaryIO
from urllib.parse import urlsplit

from fsspec.spec import AbstractBufferedFile
from obstore import exceptions
from obstore.store import S3Store

from gabormark.data.storage import s3_odd_keys
from gabormark.data.storage.locations import join, parent, split_url
from gabormark.data.storage.records import File, Forbidden, NotFound, StorageError

PAGE = 1000  # the most keys that S3 lists or deletes in one request
READ_AHEAD_BYTES = 4 << 20
RETRY: Any = {
    "max_retries": 600,  # so many that it is the time that runs out
    "retry_timeout": timedelta(minutes=2),
    "backoff": {"init_backoff": timedelta(seconds=0.2), "max_backoff": timedelta(seconds=5), "base": 2},
}
FIRST_CONTACT = {"max_retries": 5, "retry_timeout": timedelta(seconds=5)}
CREDENTIAL_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_SKIP_SIGNATURE",
)
ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
# S3 refuses these with the status that it gives to wrong credentials.
ADVICE = {
    "InvalidObjectState": "The object is in cold storage, such as Glacier. Restore it first.",
    "RequestTimeTooSkewed": "This machine's clock is wrong.",
}


@lru_cache(maxsize=32)
def _connect(bucket: str, prefix: str | None, *settings: str | None) -> S3Store:
    """One connection pool a bucket. `settings` is part of the cache's key, so that a change takes effect."""
    # obstore would ask the instance metadata service even where this variable forbids it.
    if os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true" and not any(
        map(os.environ.get, CREDENTIAL_VARIABLES)
    ):
        raise Forbidden(f"No credentials for s3://{bucket}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
    plain = any(os.environ.get(name, "").startswith("http://") for name in ENDPOINT_VARIABLES)
    options: Any = {"allow_http": plain, "timeout": "10m", "read_timeout": "30s"}
    # A worker that starts during an outage must wait for it like the others.
    if _endpoint() and prefix is None and not multiprocessing.parent_process():
        _check_endpoint(S3Store(bucket, client_options=options, retry_config=RETRY | FIRST_CONTACT))
    return S3Store(bucket, prefix=prefix, client_options=options, retry_config=RETRY)


def _check_endpoint(store: S3Store) -> None:
    """A server that has never answered is likelier mistyped than away. Any answer will do."""
    try:
        store.head("gabormark")
    except (exceptions.BaseError, OSError) as error:
        if "error sending request" in str(error):
            host = urlsplit(_endpoint() or "").netloc.rpartition("@")[2]
            raise ConnectionError(f"no S3 server answers at {host}. Check AWS_ENDPOINT_URL") from None


def _store(bucket: str, prefix: str | None = None) -> S3Store:
    settings = (*ENDPOINT_VARIABLES, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
    return _connect(bucket, prefix, *map(os.environ.get, settings))


def _endpoint() -> str | None:
    return next(filter(None, map(os.environ.get, ENDPOINT_VARIABLES)), None)


def _cause(error: Exception) -> str:
    """The server's error code if there is one. Its reply can quote the access key, and its URL a password."""
    if code := re.search(r"<Code>(\w+)</Code>", str(error)):
        return code[1]
    return re.sub(r"://[^/\s]*@", "://", re.split(r"\n|<\?xml|<Error>", str(error))[0])


@contextmanager
def explained(action: str, url: str) -> Iterator[tuple[S3Store, str]]:
    bucket, key = split_url(url)
    try:
        yield _store(bucket), key
    except FileNotFoundError as error:
        missing = "bucket" if _cause(error) == "NoSuchBucket" else "object"
        raise NotFound(f"Cannot {action} {url}: no such {missing}.") from None
    except (exceptions.PermissionDeniedError, exceptions.UnauthenticatedError) as error:
        advice = ADVICE.get(_cause(error), "Check the AWS_* credentials.")
        raise Forbidden(f"Cannot {action} {url}: {_cause(error)}. {advice}") from None
    except (exceptions.BaseError, OSError, ValueError) as error:
        raise StorageError(f"Cannot {action} {url}: {_cause(error)}.") from None


def read_bytes(url: str) -> bytes:
    with explained("read", url) as (store, key):
        return store.get(key).bytes().to_bytes()


class _RangeReader(AbstractBufferedFile):
    @property
    def name(self) -> str:
        return self.path

    def _fetch_range(self, start: int, end: int) -> bytes:
        with explained("read", self.path) as (store, key):
            return store.get_range(key, start=start, end=end).to_bytes()


def open_file(url: str) -> BinaryIO:
    return _RangeReader(None, url, block_size=READ_AHEAD_BYTES, size=describe(url).size)


def write_bytes(url: str, data: bytes) -> None:
    with explained("write", url) as (store, key):
        store.put(key, data, use_multipart=False)  # a killed multipart upload leaves hidden, billed parts


def create(url: str, data: bytes) -> bool:
    _check_conditional_writes(parent(url), _endpoint())
    return _create(url, data)


def _create(url: str, data: bytes) -> bool:
    """Only the object itself tells who won.

    S3 answers 409 while another request for the key is under way, and that may be an earlier try of this one.
    """
    deadline = time.monotonic() + RETRY["retry_timeout"].total_seconds()
    while True:
        try:
            if _put_if_absent(url, data):
                return True
            fault = StorageError(f"Cannot write {url}: the server keeps reporting a conflict.")
        except Forbidden, NotFound:
            raise
        except StorageError as error:  # obstore does not repeat a conditional write that was cut off.
            fault = error
        if time.monotonic() > deadline:
            raise fault
        with suppress(NotFound):
            return read_bytes(url) == data
        time.sleep(RETRY["backoff"]["init_backoff"].total_seconds())


def _put_if_absent(url: str, data: bytes) -> bool:
    with explained("write", url) as (store, key):
        try:
            store.put(key, data, mode="create")
        except exceptions.AlreadyExistsError, exceptions.PreconditionError:
            return False
    return True


@lru_cache
def _check_conditional_writes(folder: str, endpoint: str | None) -> None:
    probe = join(folder, f".{os.urandom(8).hex()}.tmp")
    write_bytes(probe, b"first")
    is_ignored = _create(probe, b"second")
    delete(probe)
    if is_ignored:
        raise StorageError(
            f"Cannot write {folder}: the server ignores If-None-Match, so two runs could write at once. "
            "Use a server with conditional writes, or a disk."
        )


def move(source: str, target: str) -> None:
    try:
        with explained("move", source) as (store, key):
            store.rename(key, split_url(target)[1])
    except StorageError:
        describe(source)  # servers differ in how they refuse to copy a missing object
        raise


def delete(url: str) -> None:
    with suppress(NotFound), explained("delete", url) as (store, key):
        store.delete(key)


def delete_folder(url: str) -> None:
    with explained("delete", url) as (store, key):
        for page in store.list(key, chunk_size=PAGE):
            store.delete([item["path"] for item in page])


def exists(url: str) -> bool:
    with suppress(NotFound):
        describe(url)
        return True
    return any(list_files(url))


def _file(item: Any, start: int) -> File:
    return File(item["path"][start:], item["size"], item["last_modified"].timestamp(), item["e_tag"] or "")


def describe(url: str) -> File:
    with explained("read", url) as (store, key):
        if not key:
            raise FileNotFoundError
        return _file(store.head(key), key.rfind("/") + 1)


def _meets_odd_key(error: Exception) -> bool:
    return bool(re.search("empty path segment|illegal character sequence", str(error)))


def list_folder(url: str) -> tuple[list[str], list[File]]:
    with explained("list", url) as (store, key):
        prefix = key and f"{key}/"
        try:
            listing = store.list_with_delimiter(key or None)
        except (exceptions.BaseError, ValueError) as error:
            if not _meets_odd_key(error):
                raise
            pages = list(s3_odd_keys.list_pages(_endpoint(), split_url(url)[0], prefix, delimiter="/"))
            folders = sorted(name for names, _ in pages for name in names)
            return folders, [file for _, listed in pages for file in listed]
    files = (_file(item, len(prefix)) for item in listing["objects"] if item["path"] != key)
    return sorted(folder[len(prefix) :] for folder in listing["common_prefixes"]), sorted(files)


def list_files(url: str, after: str = "") -> Iterator[File]:
    with explained("list", url) as (store, key):
        prefix = key and f"{key}/"
        try:
            for page in store.list(key or None, offset=prefix + after if after else None, chunk_size=PAGE):
                yield from (_file(item, len(prefix)) for item in page if item["path"] != key)
                after = page[-1]["path"][len(prefix) :]
        except (exceptions.BaseError, ValueError) as error:
            if not _meets_odd_key(error):
                raise
            for _, files in s3_odd_keys.list_pages(_endpoint(), split_url(url)[0], prefix, after=after):
                yield from files


def zarr_store(url: str) -> Any:
    from zarr.storage import ObjectStore

    bucket, key = split_url(url)
    return ObjectStore(_store(bucket, key or None))
