"""gabormark labels check | convert"""

from typing import Annotated

import typer

from gabormark.cli.label_options import Images, Kind, Labels

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)


@app.callback()
def _about() -> None:
    """Check labels, or convert them to our CSV.

    \b
    Example:
      gabormark labels check export.json --images photos/
    """


@app.command()
def check(
    labels: Labels,
    images: Images = None,
    kind: Kind = None,
    sheet: Annotated[
        str, typer.Option(metavar="FILE", help="Where to draw the contact sheet, as .jpg or .png.")
    ] = "contact-sheet.jpg",
) -> None:
    """Count the labels, name the doubtful ones, and draw a contact sheet.

    The exit status is 1 if anything must be fixed before training, such as a missing image.

    \b
    Example:
      gabormark labels check export.json --images photos/
    """
    from gabormark.commands.check_labels import check_labels

    outcome = check_labels(labels, images=images, kind=kind, sheet=sheet)
    typer.echo("\n".join(outcome.lines()))
    if outcome.faults:
        raise typer.Exit(1)


@app.command()
def convert(
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Labels in any format.")],
    target: Annotated[str, typer.Argument(metavar="TARGET.csv", help="The file to write.")],
    images: Images = None,
    kind: Kind = None,
    replace: Annotated[bool, typer.Option("--replace", help="Write over the target if it is there.")] = False,
) -> None:
    """Write labels of any format as our CSV, which then needs neither --images nor --kind.

    Several sources are merged. Where they share an image, the last one's labels count.

    \b
    Example:
      gabormark labels convert annotations.xml labels.csv --kind plate
    """
    from gabormark.commands.convert_labels import convert_labels

    conversion = convert_labels(sources, target, images=images, kind=kind, replace_target=replace)
    typer.echo("\n".join(conversion.lines()))
