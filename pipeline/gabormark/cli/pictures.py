"""gabormark report | crops | export: the commands that show results beside their pictures."""

from typing import Annotated, Literal

import typer

from gabormark.cli.options import Results, Scheduler, Workers, print_outcome
from gabormark.cli.sample import parse_size

MovedArchive = Annotated[
    str | None,
    typer.Option("--archive", metavar="DIR", help="Where the archive is now, if it has moved since `score`."),
]


def report(
    results: Results,
    out: Annotated[str, typer.Option(metavar="FILE.html", help="The page to write.")] = "report.html",
    archive: MovedArchive = None,
) -> None:
    """Write one HTML page of counts, failures and galleries, that works offline.

    \b
    Example:
      gabormark report results/ --out report.html
    """
    from gabormark.commands import report as job

    print_outcome(job.report(results, out, archive=archive).lines())


def crops(
    results: Results,
    out: Annotated[str, typer.Option(metavar="DIR", help="The folder to write to.")] = "crops",
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="A crop's size in pixels. Default: as labelled.")
    ] = None,
    margin: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help="Room on each side, as a share of the longer side. Default: 0 for four corners, else 0.25.",
        ),
    ] = None,
    min_probability: Annotated[float, typer.Option(metavar="P", help="Leave out less probable objects.")] = 0,
    format: Annotated[Literal["png", "jpg"], typer.Option(help="The crops' file type.")] = "png",
    archive: MovedArchive = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Cut out each object, upright and at one size, ready for OCR or recognition.

    \b
    Example:
      gabormark crops results/ --out crops/ --size 240x64
    """
    from gabormark.commands import crops as job

    summary = job.crops(
        results,
        out,
        size=parse_size(size) if size else None,
        margin=margin,
        min_probability=min_probability,
        format=format,
        archive=archive,
        workers=workers,
        scheduler=scheduler,
    )
    print_outcome(summary.lines(), summary.unreadable)


def export(
    results: Results,
    out: Annotated[str, typer.Option(metavar="FILE.json", help="The file to write.")] = "predictions.json",
    format: Annotated[
        Literal["coco", "label-studio"], typer.Option(help="COCO keypoints, or pre-annotations.")
    ] = "coco",
    limit: Annotated[int, typer.Option(metavar="N", help="The most frames to write.")] = 10_000,
    without: Annotated[
        str | None, typer.Option(metavar="LABELS", help="Leave out the images that these labels have.")
    ] = None,
    copy_images: Annotated[
        bool, typer.Option("--copy-images", help="Copy the images to a folder beside the file.")
    ] = False,
    kind: Annotated[
        str, typer.Option(metavar="NAME", help="What the tool should call the object.")
    ] = "object",
    archive: MovedArchive = None,
) -> None:
    """Write predictions for a labelling tool to correct, least certain first.

    \b
    Example:
      gabormark export results/ --out next.json --format label-studio --limit 200
    """
    from gabormark.commands import export as job

    summary = job.export(
        results,
        out,
        format=format,
        limit=limit,
        without=without,
        copy_images=copy_images,
        kind=kind,
        archive=archive,
    )
    print_outcome(summary.lines(), summary.unreadable)
