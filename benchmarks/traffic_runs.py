"""What the parts of traffic.py share: the clips, runs of `score` that are made once, and cutting video."""

import json
import shutil
from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import av
import pyarrow.parquet as pq

from benchmarks.common import data_folder
from benchmarks.pipeline import GABORMARK, Measured, measure


@dataclass(frozen=True)
class Run:
    results: Path
    measured: Measured

    def rows(self, dataset: str) -> list[dict]:
        return pq.read_table(self.results / dataset).to_pylist()


@dataclass(frozen=True)
class Runs:
    folder: Path
    model: Path
    options: Namespace

    @cached_property
    def clips(self) -> Path:
        """A folder of the chosen ones."""
        (folder := self.folder / "clips").mkdir(exist_ok=True)
        for path in (data_folder("traffic") / "clips").iterdir():
            if path.stem in (self.options.clips or [path.stem]) and not (folder / path.name).exists():
                shutil.copyfile(path, folder / path.name)
        return folder

    @property
    def tracked(self) -> Run:
        return self.score("tracked", self.clips)

    @property
    def each_frame(self) -> Run:
        return self.score("each_frame", self.clips, "--each-frame")

    def score(self, name: str, archive: Path, *options: object) -> Run:
        """With one worker, unless the options say otherwise."""
        results = self.folder / "results" / name
        line = *GABORMARK, "score", self.model, archive, "--out", results, "--workers", 1, *options
        return Run(results, self.once(name, *line))

    def once(self, name: str, *line: object, **options) -> Measured:
        """Measure a command, unless that was done under this name."""
        if not (record := self.folder / f"{name}.json").exists():
            record.write_text(json.dumps(asdict(measure(*line, **options))))
        return Measured(**json.loads(record.read_text()))

    def archive(self, name: str, video: bytes, times: int = 1) -> Path:
        """A folder with one file, which plays the video so many times."""
        (folder := self.folder / name).mkdir(exist_ok=True)
        (once := self.folder / "once.mp4").write_bytes(video)
        copy_packets(once, folder / f"{name}.mp4", times=times)
        return folder


def copy_packets(source: Path, target: Path, packets: slice = slice(None), times: int = 1) -> None:
    """Without encoding them again. The first must be a keyframe."""
    with av.open(source) as reader, av.open(target, "w") as writer:
        stream = writer.add_stream_from_template(reader.streams.video[0])
        chosen = [packet for packet in reader.demux(video=0) if packet.size][packets]
        first = chosen[0].pts
        length = max(packet.pts + packet.duration for packet in chosen) - first
        for turn in range(times):
            for packet in chosen:
                copy = av.Packet(bytes(packet))
                copy.pts, copy.dts = (stamp - first + turn * length for stamp in (packet.pts, packet.dts))
                copy.time_base = packet.time_base
                copy.duration = packet.duration
                copy.is_keyframe = packet.is_keyframe
                copy.stream = stream
                writer.mux(copy)


def cut_at_keyframes(path: Path, seconds: float) -> Iterator[tuple[float, slice]]:
    """Pieces of at least so many seconds, but for the last: each one's start, and its packets."""
    starts = [(0.0, 0)]
    with av.open(path) as reader:
        for index, packet in enumerate(reader.demux(video=0)):
            if (
                packet.is_keyframe
                and (time := float(packet.pts * packet.time_base)) >= starts[-1][0] + seconds
            ):
                starts.append((time, index))
    for (time, first), (_, stop) in pairwise([*starts, (0.0, None)]):
        yield time, slice(first, stop)


def decoded(paths: Iterable[Path]) -> Iterator[av.VideoFrame]:
    for path in paths:
        with av.open(path) as reader:
            reader.streams.video[0].cctx.thread_count = 1
            yield from reader.decode(video=0)
