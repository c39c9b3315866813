"""The options that `train` and `tune` share."""

from typing import Annotated

import typer

from gabormark.errors import UsageError

Out = Annotated[str, typer.Option(metavar="MODEL", help="The model file to write.", show_default=False)]
Preset = Annotated[
    str | None,
    typer.Option(
        metavar="auto|paper", help="auto, the default, finds whole objects; paper is the published method."
    ),
]
Rotation = Annotated[
    float | None,
    typer.Option(metavar="DEG", help="Search this far either way, up to 180. Default: the labels' range."),
]
Scale = Annotated[
    str | None,
    typer.Option(
        metavar="MIN,MAX", help="Sizes to search, relative to the labels' median. Default: the labels' range."
    ),
]
SettingsFile = Annotated[str | None, typer.Option(metavar="FILE", help="Further settings, as YAML.")]


def parse_scale(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        least, greatest = map(float, text.split(","))
    except ValueError:
        raise UsageError(f"--scale takes two numbers, such as 0.8,1.6, not {text}.") from None
    return least, greatest
