"""Listing keys that obstore cannot address: one with `//`, `/./` or a control character fails its page."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from gabormark.data.storage.records import File, StorageError

_ODD = re.compile(r"(^|/)\.{0,2}(/|$)|[\x00-\x1f\x7f]")


def is_odd(key: str) -> bool:
    return bool(_ODD.search(key))


@lru_cache(maxsize=4)
def _client(endpoint: str | None, *credentials: str | None) -> Any:
    """`credentials` is part of the cache's key, so that a change takes effect."""
    import botocore.session
    from botocore.config import Config

    is_unsigned = os.environ.get("AWS_SKIP_SIGNATURE", "").lower() in ("1", "true", "yes", "on")
    config = Config(
        signature_version=botocore.UNSIGNED if is_unsigned else None,
        s3={"addressing_style": "path"},
        retries={"mode": "standard", "max_attempts": 10},
    )
    region = os.environ.get("AWS_REGION")
    # Like obstore, it must not read ~/.aws, which may name another account or server.
    unread = (None, None, os.devnull, None)
    files = {"config_file": unread, "credentials_file": unread, "profile": (None, None, None, None)}
    return botocore.session.Session(files).create_client("s3", region, endpoint_url=endpoint, config=config)


def list_pages(
    endpoint: str | None, bucket: str, prefix: str, *, after: str = "", delimiter: str = ""
) -> Iterator[tuple[list[str], list[File]]]:
    """Each page's folders and files, named from `prefix` on. botocore is slower, but takes any key."""
    from botocore.exceptions import BotoCoreError, ClientError

    limits = {"Prefix": prefix, "StartAfter": after and prefix + after, "Delimiter": delimiter}
    try:
        client = _client(endpoint, *map(os.environ.get, ("AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN")))
        given = {name: value for name, value in limits.items() if value}
        pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, **given)
        for page in pages:
            folders = [folder["Prefix"][len(prefix) : -1] for folder in page.get("CommonPrefixes", ())]
            files = [
                File(item["Key"][len(prefix) :], item["Size"], item["LastModified"].timestamp(), item["ETag"])
                for item in page.get("Contents", ())
                if not item["Key"].endswith("/")
            ]
            yield folders, files
    except (BotoCoreError, ClientError) as error:
        cause = error.response["Error"]["Code"] if isinstance(error, ClientError) else type(error).__name__
        raise StorageError(f"Cannot list s3://{bucket}/{prefix}: {cause}.") from None
