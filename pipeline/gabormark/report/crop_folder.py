"""A folder of crops, and the index that says what each one shows."""

import json
import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gabormark.data import storage
from gabormark.data.results.manifest import UNDATED
from gabormark.data.results.results import Results
from gabormark.data.results.rows import SCHEMAS
from gabormark.errors import UsageError
from gabormark.report.file_names import safe_path

INDEX = "crops.parquet"
OF_OBJECT = ["source", "frame", "object", "probability", "camera", "time", "track", "quality"]
SCHEMA = pa.schema(
    [
        ("file", pa.string()),
        *map(SCHEMAS["objects"].field, OF_OBJECT),
        ("part", pa.string()),  # of the results, that holds the object
        ("digest", pa.int64()),  # of all that decides the crop's pixels, but not of the source's name
    ]
)

_NOTES = b"gabormark"
_CROP_NAME = re.compile(r"_\d+_\d+(~[0-9a-f]+)?\.(png|jpg)$")


def own_folder(results: str) -> str:
    """The crops here follow the results' rows, and go when those do. Elsewhere, nothing is ever deleted."""
    return storage.join(results, "crops")


def file_name(view: dict[str, Any], extension: str, *, is_taken: bool = False) -> str:
    """A name is taken if a recorder has reused the source's, and the earlier recording has a crop by it."""
    mark = f"~{view['digest']:x}" if is_taken else ""
    return f"{safe_path(view['source'])}_{view['frame']}_{view['object']}{mark}.{extension}"


@dataclass
class CropFolder:
    """`notes` are what the next run needs to know, and are stored with the index."""

    location: str
    index: pa.Table
    notes: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def open(cls, location: str) -> CropFolder:
        """An index without notes is the first release's. It does not say what its crops were cut from."""
        try:
            index = pq.read_table(pa.BufferReader(storage.read_bytes(storage.join(location, INDEX))))
        except storage.NotFound:
            return cls(location, SCHEMA.empty_table())
        except pa.ArrowException:
            index = pa.table({})
        if notes := (index.schema.metadata or {}).get(_NOTES):
            return cls(location, index.replace_schema_metadata(), json.loads(notes))
        if index.column_names != SCHEMA.names[:7]:
            raise UsageError(f"{location} has a {INDEX} that `crops` did not write. Choose another --out.")
        return cls(location, SCHEMA.empty_table())

    def files(self) -> pa.Array:
        return pa.array(
            filter(_CROP_NAME.search, (file.name for file in storage.list_files(self.location))), pa.string()
        )

    def save(self, index: pa.Table) -> None:
        self.index, buffer = index, pa.BufferOutputStream()
        pq.write_table(index.replace_schema_metadata({_NOTES: json.dumps(self.notes)}), buffer)
        storage.write_bytes(storage.join(self.location, INDEX), buffer.getvalue().to_pybytes())

    def delete_unlisted(self, among: pa.Array | pa.ChunkedArray) -> int:
        unlisted = among.filter(pc.invert(pc.is_in(among, self.index["file"]))).to_pylist()
        for name in unlisted:
            if _CROP_NAME.search(name) and ".." not in name.split("/"):  # The index may have been edited.
                storage.delete(storage.join(self.location, name))
        return len(unlisted)


def prune_crops(results: Results, before: datetime) -> int:
    """Delete the results' own crops of the rows that were pruned. Returns how many. Hold the lease."""
    folder = CropFolder.open(own_folder(results.location))
    if not folder.notes:
        return 0
    undated = [results.read(part, "objects", ["source"]) for part in results.parts if part.day == UNDATED]
    sources = pa.array(
        {name for table in undated for name in table["source"].unique().to_pylist()}, pa.string()
    )
    stays = pc.coalesce(pc.field("time") >= before, pc.field("source").isin(sources))
    folder.save(folder.index.filter(stays))
    return folder.delete_unlisted(among=folder.files())  # A run that was killed leaves some unlisted.
