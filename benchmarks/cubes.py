"""How fast `cubes` writes, against Zarr alone writing the same cubes from memory to the same disk.

Both end by syncing the disk, use as many writers as there are workers, and take turns.
"""

import argparse
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import zarr

from benchmarks.common import Row, at_least, data_folder, finish
from benchmarks.pipeline import link_archive
from gabormark.commands.cubes import cubes
from gabormark.commands.train import train
from gabormark.data.archive.stills import decode_still
from gabormark.data.model_file.container import read_model
from tests.servers import dask_cluster


def write_with_zarr(out: Path, response: np.ndarray, frames: int, writers: int) -> None:
    array = zarr.create_array(
        out,
        shape=(frames, *response.shape),
        chunks=(1, *response.shape),
        dtype=response.dtype,
        compressors=None,
        chunk_key_encoding={"name": "default", "separator": "."},
        config={"write_empty_chunks": True},
    )
    with ThreadPoolExecutor(writers) as threads:
        list(threads.map(lambda row: array.__setitem__(slice(row, row + 1), response[None]), range(frames)))


def timed(write: Callable[[Path], object], out: Path) -> float:
    """Seconds until the disk has the data."""
    os.sync()
    started = time.perf_counter()
    write(out)
    os.sync()
    seconds = time.perf_counter() - started
    shutil.rmtree(out)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=4, help="the size of each store")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--folder", help="a folder on the disk to measure")
    parser.add_argument("--model", type=Path, help="by default, one trained on the plates")
    options = parser.parse_args()
    plates = data_folder("plates")
    images = sorted(plates.glob("test/*.jpg"))
    with tempfile.TemporaryDirectory(dir=options.folder) as name, dask_cluster(options.workers) as scheduler:
        folder = Path(name)
        model, out = options.model or folder / "plates.model", folder / "cubes.zarr"
        if not options.model:
            train(plates / "train.csv", model, settings={"folds": 0}, scheduler=scheduler)
        response = read_model(str(model)).cube(decode_still(images[0].read_bytes())).response
        frames = max(1, round(options.gigabytes * 1e9 / response.nbytes))
        names = (f"{number:06}.jpg" for number in range(frames))
        archive = link_archive(folder / "archive", names, [image.read_bytes() for image in images])
        ways = (
            lambda out: cubes(model, archive, out, scheduler=scheduler),
            lambda out: write_with_zarr(out, response, frames, options.workers),
        )
        turns = [[timed(way, out) for way in ways] for _ in range(options.turns)]
    ours, alone = frames * response.nbytes / 1e6 / np.median(turns, axis=0)
    finish(
        [
            Row("cubes written", f"{frames:,} of {response.nbytes / 1e6:.1f} MB"),
            Row("`cubes`", f"{ours:.0f} MB/s"),
            Row("Zarr alone", f"{alone:.0f} MB/s"),
            at_least("`cubes` against Zarr alone", ours / alone, 0.5, "{:.0%}"),
        ]
    )


if __name__ == "__main__":
    main()
