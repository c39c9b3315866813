"""gabormark sample"""

import re
from typing import Annotated

import typer

from gabormark.errors import UsageError


def sample(
    directory: Annotated[str, typer.Argument(metavar="DIR", help="A new folder: a path or an s3:// URL.")],
    frames: Annotated[int, typer.Option(min=0, metavar="N", help="Frames in the archive.")] = 120,
    train: Annotated[int, typer.Option(min=1, metavar="N", help="Labelled images for training.")] = 60,
    test: Annotated[int, typer.Option(min=1, metavar="N", help="Labelled images for evaluation.")] = 40,
    size: Annotated[str, typer.Option(metavar="WxH", help="The size of a frame in pixels.")] = "960x540",
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Another seed gives other traffic.")] = 0,
) -> None:
    """Render a synthetic traffic camera: frames, labels and a catalog.

    \b
    Example:
      gabormark sample demo
    """
    from gabormark.sample import write_sample

    folder = write_sample(directory, frames=frames, train=train, test=test, size=parse_size(size), seed=seed)
    typer.echo(f"Wrote {frames} frames, and {train} + {test} labelled images, to {folder}")
    typer.echo("Next, in that folder: gabormark train @train --out @plates")


def parse_size(text: str) -> tuple[int, int]:
    if not (size := re.fullmatch(r"\s*([1-9]\d{0,3})\s*[x×,]\s*([1-9]\d{0,3})\s*", text.lower())):
        raise UsageError(f"--size takes a width and a height below 10000, such as 320x240, not '{text}'.")
    return int(size[1]), int(size[2])
