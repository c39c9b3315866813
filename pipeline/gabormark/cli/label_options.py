"""The options of every command that reads labels."""

from typing import Annotated

import typer

Labels = Annotated[
    str,
    typer.Argument(
        metavar="LABELS",
        help="A CSV, or an export of CVAT, Label Studio, LabelMe, COCO, YOLO, dlib, .pts or DeepLabCut.",
    ),
]
Images = Annotated[
    str | None, typer.Option(metavar="DIR", help="Where the images are. Default: beside the labels.")
]
Kind = Annotated[
    str | None, typer.Option(metavar="NAME", help="The kind of object, where the labels have several.")
]
