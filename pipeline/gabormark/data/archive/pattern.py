"""Reading a source's camera and time from its path."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

_CODES = {
    "%Y": r"\d{4}",
    "%y": r"\d\d",
    "%m": r"\d\d",
    "%d": r"\d\d",
    "%j": r"\d{3}",
    "%H": r"\d\d",
    "%M": r"\d\d",
    "%S": r"\d\d",
    "%f": r"\d{1,9}",
    "%s": r"\d{10}",
    "%z": r"Z|[+-]\d\d:?\d\d",
}
_WILDCARDS = {"**/": r"(?:[^/]+/)*?", "**": r".*?", "*": r"[^/]*?", "%%": "%"}
_TOKEN = re.compile(r"\*\*/?|\*|%.?|\{[^{}/]*\}|.", re.DOTALL)
_CLOCK = (("H", timedelta(hours=1)), ("M", timedelta(minutes=1)), ("S", timedelta(seconds=1)))
_INSTANT = timedelta(microseconds=1)


@dataclass(frozen=True, slots=True)
class Stamp:
    """What a path says. It names a period, from `time` up to `end`: a whole day if it gives only the date."""

    camera: str | None = None
    time: datetime | None = None
    end: datetime | None = None


@dataclass(frozen=True, slots=True)
class Window:
    """From `since` up to, but not including, `until`. None leaves that side open."""

    since: datetime | None = None
    until: datetime | None = None

    def __bool__(self) -> bool:
        return self.since is not None or self.until is not None

    def starts_after(self, stamp: Stamp) -> bool:
        return self.since is not None and stamp.end is not None and stamp.end <= self.since

    def excludes(self, stamp: Stamp) -> bool:
        ends_before = self.until is not None and stamp.time is not None and stamp.time >= self.until
        return ends_before or self.starts_after(stamp)


class PathPattern:
    """A path with `{camera}`, strftime codes and `*` in it, such as `{camera}/%Y-%m-%d/%H%M%S`.

    It matches the whole path below the archive's root, with or without the extension.
    Raises ValueError, with the fix, for a pattern that cannot be used.
    """

    def __init__(self, text: str, zone: tzinfo = UTC) -> None:
        self.text, self.zone = text, zone
        self._tokens = tokens = _TOKEN.findall(text.strip("/"))
        _check(tokens)
        self.has_camera = "{camera}" in tokens
        self.has_time = bool({"%Y", "%y", "%s"} & set(tokens))
        self._file = re.compile(_expression(tokens) + r"(?:\.[A-Za-z0-9]+)?", re.DOTALL)
        fixed = next((at for at, token in enumerate(tokens) if token.startswith("**")), len(tokens))
        self._folders = [re.compile(_expression(tokens[:at])) for at in range(fixed) if tokens[at] == "/"]

    @property
    def depth(self) -> int:
        """How many levels of folders the pattern describes."""
        return len(self._folders)

    def stamp(self, name: str) -> Stamp | None:
        """What a source's path says, or None if it does not fit."""
        return self._read(self._file.fullmatch(name))

    def camera(self, name: str) -> str | None:
        """A stamp's camera, without the cost of reading its time."""
        match = self._file.fullmatch(name) if self.has_camera else None
        return match["camera"] if match else None

    def folder_stamp(self, folder: str) -> Stamp | None:
        """What holds for everything below a folder, or None if nothing there can fit."""
        depth = folder.count("/")
        if depth >= self.depth:
            return Stamp() if {"**", "**/"} & set(self._tokens) else None
        return self._read(self._folders[depth].fullmatch(folder))

    def skip_to(self, name: str, window: Window) -> str | None:
        """Where a sorted listing that has reached `name` can jump to without missing the window.

        A jump stays among names that start alike and go on with the same year and a month, because beyond
        those lie other cameras' names (`gate_202512…` sorts before `gate_2025_…` and `gate_2_…`).
        """
        match = self._file.fullmatch(name)
        stamp = self._read(match)
        if match is None or stamp is None or "%Y" not in self._tokens or not window.excludes(stamp):
            return None
        sortable = self._sortable_format()
        if "%m" not in sortable or stamp.time is None:
            return None
        head, year_end = name[: match.start("Y")], name[match.start("Y") : match.start("m")] + "13"
        if window.since is not None and window.starts_after(stamp):
            # A day's margin covers any offset from UTC.
            target = head + min((window.since - timedelta(days=1)).strftime(sortable), year_end)
        elif window.until is not None and stamp.time > window.until + timedelta(days=2) and "%d" in sortable:
            target = head + year_end
        else:
            return None
        return target if target > name else None

    def _sortable_format(self) -> str:
        """The stretch of the pattern from the year on in which names sort by date, or '' if there is none."""
        start = self._tokens.index("%Y")
        if {"%y", "%m", "%d", "%j", "%s"} & set(self._tokens[:start]):
            return ""
        wanted, text = ["%Y", "%m", "%d"], ""
        for token in self._tokens[start:]:
            if not wanted or (len(token) > 1 and token != wanted.pop(0)) or token == "*":
                break
            text += token
        return text

    def _read(self, match: re.Match[str] | None) -> Stamp | None:
        if match is None:
            return None
        fields = match.groupdict()
        try:
            period = _period(fields, self.zone)
            times = [time.astimezone(UTC) for time in period] if period else []
        except ValueError, OverflowError:
            return None  # digits that are no date, such as month 13
        return Stamp(fields.get("camera"), *times)


def _check(tokens: list[str]) -> None:
    for token in tokens:
        if token[0] in "%{}" and token not in (*_CODES, "%%", "{camera}"):
            raise ValueError(f"{token} is not known; use {{camera}}, *, ** or {' '.join(_CODES)}")
    codes = set(tokens) & set(_CODES)
    has_day = "%s" in codes or (codes & {"%Y", "%y"} and ("%j" in codes or {"%m", "%d"} <= codes))
    if codes - {"%Y", "%y", "%m"} and not has_day:
        raise ValueError("it needs the whole date: %Y, %m and %d (%m is the month, %M the minute)")
    if not codes and "{camera}" not in tokens:
        raise ValueError("it names neither a camera nor a time; write it like {camera}/%Y-%m-%d/%H%M%S")


def _expression(tokens: list[str]) -> str:
    """A regular expression in which a field that comes twice must read the same both times."""
    parts, seen = [], set()
    for token in tokens:
        if token in _CODES or token == "{camera}":
            field = token.strip("%{}")
            parts.append(f"(?P={field})" if field in seen else f"(?P<{field}>{_CODES.get(token, '[^/]+?')})")
            seen.add(field)
        else:
            parts.append(_WILDCARDS.get(token) or re.escape(token))
    return "".join(parts)


def _period(fields: dict[str, str], zone: tzinfo) -> tuple[datetime, datetime] | None:
    """The start and end of the period that the fields name, going as fine as they go without a gap."""
    if "s" in fields:
        start, length = datetime.fromtimestamp(int(fields["s"]), UTC), timedelta(seconds=1)
    elif "Y" in fields or "y" in fields:
        year = int(fields.get("Y") or "20" + fields["y"])
        zone = datetime.strptime(fields["z"], "%z").tzinfo or zone if "z" in fields else zone
        if "j" in fields:
            start = datetime.strptime(f"{year} {fields['j']}", "%Y %j").replace(tzinfo=zone)
        elif "m" not in fields:
            return datetime(year, 1, 1, tzinfo=zone), datetime(year + 1, 1, 1, tzinfo=zone)
        else:
            start = datetime(year, int(fields["m"]), int(fields.get("d", 1)), tzinfo=zone)
            if "d" not in fields:
                return start, (start + timedelta(days=31)).replace(day=1)
        clock, length = [], timedelta(days=1)
        for field, unit in _CLOCK:
            if field not in fields:
                break
            clock.append(int(fields[field]))
            length = unit
        start = datetime(start.year, start.month, start.day, *clock, tzinfo=zone)  # type: ignore[misc,arg-type]
    else:
        return None
    if "f" in fields and length == timedelta(seconds=1):
        start, length = start.replace(microsecond=int(fields["f"][:6].ljust(6, "0"))), _INSTANT
    return start, start + length
