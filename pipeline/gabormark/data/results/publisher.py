"""Choosing the part that each staged piece goes into, and committing the parts once they are built."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from gabormark.data import storage
from gabormark.data.results.journal import in_threads
from gabormark.data.results.lease import Lease
from gabormark.data.results.manifest import staging_location
from gabormark.data.results.parts import Build, Built, Piece, build_part, new_part_name, publication

PART_ROWS = 500_000  # a part takes no new sources once its tables have this many rows together


class Publisher:
    """Gathers whole sources' pieces. `plan` and then `commit` publish all that it has gathered."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._pieces: list[Piece] = []
        self._refilled: Counter[str] = Counter()
        self._planned: list[Piece] = []

    def __bool__(self) -> bool:
        return bool(self._pieces)

    def add(self, pieces: Iterable[Piece]) -> None:
        self._pieces += pieces

    def plan(self) -> list[Callable[[], Built]]:
        """A call that builds each changed part. Do not plan again before they are committed."""
        builds = {part.name: Build(part.name, part) for part in self._lease.manifest.parts}
        by_day: dict[str, list[Build]] = {}
        for build in builds.values():
            if build.base and build.base.is_open:
                by_day.setdefault(build.base.day, []).append(build)
        for piece in sorted(self._pieces, key=lambda piece: piece.staged):
            of_day = by_day.setdefault(piece.day, [])
            if (target := self._target(piece, of_day)) is None:
                target = Build(new_part_name(piece.day))
                builds[target.name] = target
                of_day.append(target)
            target.pieces.append(piece)
            for home in piece.homes:
                builds[home].without += piece.replaces
        self._planned, self._pieces = self._pieces, []
        changed = (build for build in builds.values() if build.pieces or build.without)
        return [partial(build_part, build, self._lease.results, self._lease.staging) for build in changed]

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

    def commit(self, built: Sequence[Built]) -> None:
        self._lease.commit(**publication(self._lease.manifest.parts, built))
        used = (staging_location(self._lease.results, piece.staged) for piece in self._planned)
        in_threads(storage.delete, used)
