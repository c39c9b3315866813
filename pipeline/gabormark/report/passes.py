"""What a report shows of tracks: passes by camera and hour, and the latest ones' paths."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gabormark.data.results.manifest import UNDATED
from gabormark.data.results.results import Results
from gabormark.report.found import BY_KEY, KEY, FoundFrame, FoundReader, first_rows, with_pixels
from gabormark.report.overview import seconds_of
from gabormark.report.page import GalleryItem
from gabormark.report.pictures import TILE, Thumbnail
from gabormark.report.tallies import MOST_ROWS
from gabormark.report.text import camera_name, counted

_QUARTER_HOUR = 900.0  # Every zone's hours begin on one.
_LATEST = [("moving", "descending"), ("time", "descending"), *BY_KEY]
_BEST_VIEW = (TILE[0], 90)


@dataclass
class CameraPasses:
    """A pass is a track that did not stand still, so an object in a lone still is one."""

    passes: int = 0
    standing: int = 0
    by_hour: list[int] = field(default_factory=lambda: [0] * 24)  # of the day, in the archive's zone


class Passes:
    """`latest` are rows of `tracks`, with those that are known to have moved first."""

    def __init__(self, results: Results, pictures: int) -> None:
        assert results.manifest.archive
        self.zone: tzinfo = ZoneInfo(results.manifest.archive.zone)
        self.cameras: dict[str, CameraPasses] = defaultdict(CameraPasses)
        self.latest: pa.Table | None = None
        for tracks in results.stream("tracks"):
            is_pass = tracks["moving"].fill_null(True)
            self._count(tracks, is_pass)
            self.latest = first_rows(self.latest, tracks.filter(is_pass), _LATEST, pictures)

    @property
    def total(self) -> int:
        return sum(camera.passes for camera in self.cameras.values())

    def busiest(self) -> list[tuple[str, CameraPasses]]:
        """As many cameras as a table lists, by name."""
        names = sorted(self.cameras, key=lambda name: -self.cameras[name].passes)[:MOST_ROWS]
        return [(name, self.cameras[name]) for name in sorted(names)]

    def _count(self, tracks: pa.Table, is_pass: pa.ChunkedArray) -> None:
        quarter = pc.floor(pc.divide(seconds_of(tracks["first_time"]), _QUARTER_HOUR))
        keys = pa.table({"camera": tracks["camera"], "is_pass": is_pass, "quarter": quarter})
        for row in keys.group_by(keys.column_names).aggregate([([], "count_all")]).to_pylist():
            camera, count = self.cameras[camera_name(row["camera"])], row["count_all"]
            if not row["is_pass"]:
                camera.standing += count
                continue
            camera.passes += count
            if row["quarter"] is not None:
                time = datetime.fromtimestamp(row["quarter"] * _QUARTER_HOUR, self.zone)
                camera.by_hour[time.hour] += count


def draw_passes(reader: FoundReader, tracks: pa.Table | None, root: str | None) -> list[GalleryItem]:
    """Each track's best view, below its whole frame with the path that it took."""
    if not tracks:
        return []
    rows = tracks.to_pylist()
    ends = (row[name] for row in rows for name in ("first_time", "time", "last_time"))
    days = {str(time.astimezone(UTC).date()) if time else UNDATED for time in ends}
    objects, best_frames = [], []
    for part in (part for part in reader.results.parts if part.day in days):
        of_tracks = reader.results.read(part, "objects").filter(
            pc.field("track").isin([row["track"] for row in rows])
        )
        if len(of_tracks):
            objects.append(of_tracks)
            best_frames.append(reader.frames(part).join(tracks.select(KEY), KEY, join_type="left semi"))
    if not objects:
        return []  # They were pruned meanwhile.
    paths, items = pa.concat_tables(objects).sort_by([("time", "ascending"), *BY_KEY]), {}
    for frame, pixels in with_pixels(root, reader.with_points(pa.concat_tables(best_frames))):
        for at, row in enumerate(rows):
            if (row["source"], row["frame"]) == (frame.source, frame.frame):
                items[at] = _item(row, paths.filter(pc.field("track") == row["track"]), frame, pixels)
    return [items[at] for at in sorted(items)]


def _item(track: dict, path: pa.Table, frame: FoundFrame, pixels: np.ndarray | str) -> GalleryItem:
    if isinstance(pixels, str):
        return GalleryItem(frame.title, pixels, None)
    points, whole = frame.points[track["object"] - 1], Thumbnail.whole(pixels)
    centres = np.transpose([np.add(path[f"{axis}_min"], path[f"{axis}_max"]) / 2 for axis in "xy"])
    whole.path(centres)
    view = Thumbnail.around(pixels, points, _BEST_VIEW, context=1.1)
    detail = f"{counted(track['frames'], 'frame')}, probability {track['probability']:.3f}"
    return GalleryItem(frame.title, detail, np.vstack([whole.pixels, view.pixels]))
