"""Figures and tables as text."""

from collections.abc import Sequence


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def units(error: float | None) -> str:
    return "-" if error is None else f"{error:.4f}"


def unit_sentence(unit: tuple[str, str] | float) -> str:
    if isinstance(unit, tuple):
        return "One unit is the distance from {} to {}.".format(*unit)
    return f"One unit is {unit:.0f} pixels, the size that the model takes the object to have."


def camera_name(camera: str | None) -> str:
    return camera or "(unknown)"


def rate(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1}f}"


def duration(seconds: int) -> str:
    """In the largest unit that divides it."""
    sizes = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
    unit = next(unit for unit, size in sizes.items() if seconds % size == 0)
    return counted(seconds // sizes[unit], unit)


def counted(count: int, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count:,} {thing}s"


def unreadable_lines(reasons: dict[str, str]) -> list[str]:
    """One line about sources that were scored, but cannot be read now; none if there are none."""
    if not reasons:
        return []
    source, reason = next(iter(reasons.items()))
    sources = counted(len(reasons), "source")
    return [
        f"{sources} could not be read, such as {source}: {reason}. If the archive has moved, give --archive."
    ]


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Lines with the first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return [
        "  ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:], strict=True)])
        for first, *others in (header, *rows)
    ]
