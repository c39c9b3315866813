"""Choosing the part that each staged piece goes into, and committing parts and tracks once they are built."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from gabormark.data import storage
from gabormark.data.archive.source import is_video
from gabormark.data.results.changes import Amendment
from gabormark.data.results.journal import in_threads
from gabormark.data.results.lease import Lease
from gabormark.data.results.ledger import Key, keys_of
from gabormark.data.results.linking import link_day, unlinked_days
from gabormark.data.results.manifest import Part, Surveyed, staging_location, widest
from gabormark.data.results.parts import Build, Piece, build_parts, publication
from gabormark.data.results.tables import Built, new_part_name

PART_ROWS = 500_000  # a part takes no new sources once its tables have this many rows together
LINK_SECONDS = 300.0  # while rows keep coming, since linking writes their objects again
UPGRADES_A_WORKER = 8  # parts of format 1, in one commit

type Call = Callable[[], list[Built]]


class Publisher:
    """Gathers pieces and amendments. `plan` and `commit` take one step, and it is true while any is left."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._pieces: list[Piece] = []
        self._amendments: dict[Key, Amendment] = {}
        self._vacated: dict[Key, Key | None] = {}  # names whose rows have gone, or are now under another
        self._replaced_videos: set[str] = set()
        self._refilled: Counter[str] = Counter()
        self._planned: list[Piece] = []
        self._surveyed = dict(lease.manifest.surveyed)
        self._link_at = time.monotonic() + LINK_SECONDS

    def __bool__(self) -> bool:
        return bool(
            self._pieces or self._amendments or self._of_format_1() or unlinked_days(self._lease.manifest)
        )

    def add(self, staged: Iterable[Piece | Amendment | Surveyed]) -> None:
        for each in staged:
            if isinstance(each, Piece):
                self._pieces.append(each)
            elif isinstance(each, Surveyed):
                camera = each.camera or ""
                self._surveyed[camera] = widest(each.sizes, self._surveyed.get(camera)) or each.sizes
            else:
                self._amend(each)

    def plan(self, workers: int = 1) -> list[Call]:
        """Calls that build the changed parts. Do not plan again before they are committed."""
        places = self._lease.results, self._lease.staging
        has_rows = self._pieces or self._amendments
        if not has_rows or time.monotonic() > self._link_at:
            self._link_at = time.monotonic() + LINK_SECONDS
            # All but the first may have to be linked again, but their workers would be idle otherwise.
            if days := unlinked_days(self._lease.manifest)[:workers]:
                return [partial(link_day, day, *places) for day in days]
        builds = self._builds() or [
            Build(part.name, part) for part in self._of_format_1()[: UPGRADES_A_WORKER * workers]
        ]
        return [partial(build_parts, [build], *places) for build in builds]

    def commit(self, prepared: Sequence[list[Built]]) -> None:
        built = [each for some in prepared for each in some]
        self._lease.commit(surveyed=dict(self._surveyed), **publication(self._lease.manifest.parts, built))
        used, self._planned = self._planned, []
        in_threads(storage.delete, (staging_location(self._lease.results, piece.staged) for piece in used))

    def finish(self) -> None:
        """Take all the steps that are left, in this process."""
        while self:
            self.commit([call() for call in self.plan()])

    def _of_format_1(self) -> list[Part]:
        return [part for part in self._lease.manifest.parts if part.is_format_1]

    def _amend(self, amendment: Amendment) -> None:
        """Workers decide apart, so two files may both claim to be a source, or a claim may come too late.

        Such a claim is dropped, and the next pass over the archive finds the file as new.
        """
        key, event = amendment.key, amendment.event
        if key in self._vacated:
            if event != "moved" or not (retired := self._vacated[key]):
                return
            self._vacated[key] = None
            if key not in self._amendments:  # its retirement has been planned
                amendment = amendment._replace(key=retired)
        elif event == "retired":
            self._vacated[key] = keys_of([amendment.name or ""])[0]
        elif event in ("moved", "replaced"):
            self._vacated[key] = None
        if event != "replaced":
            self._amendments[amendment.key] = amendment

    def _builds(self) -> list[Build]:
        builds = {part.name: Build(part.name, part) for part in self._lease.manifest.parts}
        by_day: dict[str, list[Build]] = {}
        for build in builds.values():
            if build.base and build.base.is_open:
                by_day.setdefault(build.base.day, []).append(build)
        for amendment in self._amendments.values():
            for home in amendment.homes & builds.keys():
                builds[home].amendments.append(amendment)
        for piece in sorted(self._pieces, key=lambda piece: piece.staged):
            if not self._replaced_videos.isdisjoint(piece.replaces):  # the rows there now are this run's
                piece = replace(piece, homes=(), replaces=())
            of_day = by_day.setdefault(piece.day, [])
            if (target := self._target(piece, of_day)) is None:
                target = Build(new_part_name(piece.day))
                builds[target.name] = target
                of_day.append(target)
            target.pieces.append(piece)
            for home in piece.homes & builds.keys():
                builds[home].without += piece.replaces
        # A piece holds one video, or only stills.
        firsts = (name for piece in self._pieces for name in piece.replaces[:1])
        self._replaced_videos.update(filter(is_video, firsts))
        self._planned, self._pieces, self._amendments = self._pieces, [], {}
        return [build for build in builds.values() if build.pieces or build.without or build.amendments]

    def _target(self, piece: Piece, of_day: list[Build]) -> Build | None:
        """New sources top up any part. Changed ones go back to their own, or else into a new one.

        In any other, a reader that had read their own part just before would meet them twice.
        """
        for build in of_day:
            if piece.homes == (build.name,) and self._refilled[build.name] < 2 * PART_ROWS:
                self._refilled[build.name] += piece.size
                return build
        allowed = [build for build in of_day if not (piece.homes and build.base) and build.size < PART_ROWS]
        return min(allowed, key=lambda build: build.size, default=None)
