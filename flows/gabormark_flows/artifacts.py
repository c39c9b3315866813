"""What a run leaves in Prefect for people to look at."""

import base64
import re
import textwrap
from collections.abc import Iterable

from prefect import runtime
from prefect.artifacts import create_image_artifact, create_markdown_artifact


def publish_lines(stage: str, lines: Iterable[str]) -> None:
    # An indented block is code in Markdown, so no file or landmark name can become a link or a picture.
    text = "\n".join("\n".join(lines).splitlines())
    create_markdown_artifact(textwrap.indent(text, "    "), key=_key(stage))


def publish_gallery(jpeg: bytes) -> None:
    create_image_artifact(f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}", key=_key("gallery"))


def _key(stage: str) -> str:
    """Prefect keeps a history for each key, so each job has its own."""
    owner = runtime.deployment.name or runtime.flow_run.flow_name
    return re.sub("[^a-z0-9]+", "-", f"{owner}-{stage}".lower()).strip("-")
