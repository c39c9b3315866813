"""Finding the files of results that were deleted or damaged, and marking their sources to be scored again."""

from collections.abc import Collection
from dataclasses import replace

from gabormark.data import storage
from gabormark.data.results.journal import in_threads
from gabormark.data.results.lease import Lease
from gabormark.data.results.manifest import EMPTY_PART, Linked, Part, Table, part_location
from gabormark.data.results.parts import Build, build_parts, publication
from gabormark.data.results.rows import SCHEMAS
from gabormark.data.results.tables import TABLES, DamagedPart, read_part, stage_empty_parts, stage_tables


def repair(lease: Lease, suspects: Collection[str] = ()) -> list[str]:
    """Make every file readable, and return the locations of those that were not.

    Only the parts among the `suspects`, and those with a file of the wrong size, are read.
    """
    results = lease.results
    sizes = dict(zip(TABLES, in_threads(lambda table: _file_sizes(results, table), TABLES), strict=True))
    if not all(sizes[dataset].get(EMPTY_PART) for dataset in SCHEMAS):  # also in new results, and format 1
        lease.commit(steps=(stage_empty_parts(results, lease.staging),))
    locations = []
    for part in lease.manifest.parts:
        found = {table: sizes[table].get(part.name) for table in part.rows}
        doubtful = [
            table
            for table, size in found.items()
            if (part.name in suspects and part.rows[table])
            or not size
            or size != part.file_bytes.get(table, size)
        ]
        if lost := [table for table in doubtful if not (found[table] and _is_whole(results, part, table))]:
            _give_up(lease, part, lost)
            locations += [part_location(results, table, part.name) for table in lost]
    return locations


def _file_sizes(results: str, table: Table) -> dict[str, int]:
    files = storage.list_folder(storage.parent(part_location(results, table, EMPTY_PART)))[1]
    return {file.name.removesuffix(".parquet"): file.size for file in files}


def _is_whole(results: str, part: Part, table: Table) -> bool:
    try:
        return len(read_part(results, part, table)) == part.rows[table] > 0
    except DamagedPart:
        return False


def _give_up(lease: Lease, part: Part, lost: list[Table]) -> None:
    if part.linked:
        empty = {table: TABLES[table].empty_table() for table in lost}
        built = stage_tables(lease.results, lease.staging, part, empty)
        built = replace(built, part=built.part.model_copy(update={"linked": Linked()}))
    else:
        [built] = build_parts([Build(part.name, part, lost)], lease.results, lease.staging)
    sweep = lease.manifest.sweep and lease.manifest.sweep.model_copy(update={"last": None})
    lease.commit(sweep=sweep, **publication(lease.manifest.parts, [built]))
