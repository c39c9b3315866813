"""The plates through the chained flow with its defaults, judged by what DuckDB reads from the results."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import pandas

from benchmarks.common import Row, at_least, data_folder, finish

# The unit is each plate's labelled diagonal. A corner with no candidate is a miss.
SHARE_WITHIN = """
with labels as (from read_csv($labels)),
units as (
    select image, sqrt((a.x - b.x) ^ 2 + (a.y - b.y) ^ 2) as unit
    from labels a join labels b using (image)
    where a.landmark = 'top_left' and b.landmark = 'bottom_right'
)
select count(*), count_if(sqrt((found.x - labels.x) ^ 2 + (found.y - labels.y) ^ 2) <= 0.05 * unit) / count(*)
from labels join units using (image)
left join read_parquet($candidates) found
    on 'test/' || found.source = image and found.landmark = labels.landmark and found.rank = 1
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=int, default=200, help="how many of the training images to use")
    options = parser.parse_args()
    plates = data_folder("plates")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        labels = pandas.read_csv(plates / "train.csv")
        labels[labels.image.isin(labels.image.unique()[: options.train])].to_csv(
            folder / "train.csv", index=False
        )
        line = [Path(sys.executable).with_name("gabormark-flows"), "run", "train-and-score"]
        line += ["train.csv", plates / "test", "--images", plates, "--model", "a.model", "--out", "results"]
        own = {key: value for key, value in os.environ.items() if not key.startswith("PREFECT_")}
        started = time.perf_counter()
        subprocess.run(line, cwd=folder, env=own | {"PREFECT_HOME": name}, stdout=sys.stderr, check=True)
        seconds = time.perf_counter() - started
        files = {"labels": str(plates / "test.csv"), "candidates": f"{folder}/results/candidates/*.parquet"}
        ((corners, share),) = duckdb.execute(SHARE_WITHIN, files).fetchall()
    finish(
        [
            Row("the flow, with its embedded server", f"{seconds:.0f} s"),
            at_least(f"of {corners:,} test corners, within 0.05 at rank 1", share, 0.55, "{:.1%}"),
        ]
    )


if __name__ == "__main__":
    main()
