"""Reading results as any other program would: by listing their folders."""

import pyarrow as pa
import pyarrow.parquet as pq

from gabormark.data import storage

KEYS = {
    "frames": ["source", "frame"],
    "candidates": ["source", "frame", "landmark", "rank"],
    "objects": ["source", "frame", "object"],
    "tracks": ["track"],
}


def files_of(results, dataset):
    return sorted(file.name for file in storage.list_files(f"{results}/{dataset}"))


def read_file(results, dataset, name):
    data = storage.read_bytes(f"{results}/{dataset}/{name}")
    return pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)


def read_dataset(results, dataset):
    """In key order, or None if it has no files yet. Fails on a partial file or a repeated row."""
    tables = [read_file(results, dataset, name) for name in files_of(results, dataset)]
    if not tables:
        return None
    table = pa.concat_tables(tables).sort_by([(key, "ascending") for key in KEYS[dataset]])
    assert len(table.group_by(KEYS[dataset]).aggregate([])) == len(table), f"{dataset} repeats a row"
    return table


def read_all(results):
    return {dataset: read_dataset(results, dataset) for dataset in KEYS}


def rows_of(results, dataset="frames"):
    return read_dataset(results, dataset).to_pylist()
