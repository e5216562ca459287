"""What a rebucket does besides, for Hive's buckets: each partition has a record of its own, and empty files count."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.journal import Swap
from airflow_provider_layout.model.reports import Note
from airflow_provider_layout.model.rewriting import Footer, Listing
from airflow_provider_layout.model.table import BucketSpec, Entry, File, Table
from airflow_provider_layout.planning import files, hive_buckets
from airflow_provider_layout.planning.rebucketing import valid_id
from airflow_provider_layout.tables.plain.table import PlainTable

_MOST_BYTES_WITHOUT_COLUMNS = 256


def require_hashable(target: PlainTable, specs: Iterable[BucketSpec | None]) -> None:
    """The old keys too, since a restore hashes them."""
    for spec in specs:
        if spec and spec.is_hive and (cause := hive_buckets.unhashable_key(target.table, spec)):
            remedy = f"A key must be {hive_buckets.KEY_TYPES}. Give into, for a new table with Spark's buckets."
            raise Refused(target.table.name, cause, remedy)


def require_one_format(target: PlainTable, listings: Sequence[Listing]) -> None:
    for partition in (listing.partition for listing in listings):
        if partition.format not in (None, target.table.format):
            cause = f"{partition.name} is {partition.format}, and the table {target.table.format}"
            raise Refused(target.table.name, cause, "Write that partition again in the table's format, or give into.")


def irregular_directories(target: PlainTable) -> tuple[str, ...]:
    """Those of the partitions whose own records differ from the table's."""
    if not ((spec := target.table.buckets) and spec.is_hive):
        return ()
    return tuple(p.location for p in target.registry.partitions() if hive_buckets.has_other_record(p, spec))


def set_records(target: PlainTable, spec: BucketSpec | None, directories: Collection[str] | None = None) -> None:
    """Give a spec to the partitions in these directories, or to all."""
    due = [
        partition.spec
        for partition in target.registry.partitions()
        if hive_buckets.has_other_record(partition, spec) and (directories is None or partition.location in directories)
    ]
    target.catalog.set_partition_buckets(target.table, due, spec)


def removes_positional_files(swaps: Iterable[Swap]) -> bool:
    """Midway, such a directory can hold as many files as there are buckets, and Trino would go by their positions."""
    return hive_buckets.is_positional(file.name for swap in swaps for file in swap.outgoing)


def without_stripes(target: PlainTable, spec: BucketSpec, directory: str, entries: Iterable[Entry]) -> list[File]:
    """Hive's ORC file for a bucket with no rows has no columns either, so its footer counts as unusable."""
    if not spec.is_hive or target.table.format != "orc":
        return []
    tiny = (entry.file for entry in entries if entry.file.size <= _MOST_BYTES_WITHOUT_COLUMNS)
    return [file for file in tiny if target.runner.row_groups(f"{directory}/{file.name}", "orc") == 0]


def sorted_out(
    table: Table, spec: BucketSpec, listing: Listing, footers: Mapping[str, Footer]
) -> tuple[Mapping[str, Footer], list[File], list[Note]]:
    """The footers of the files to rewrite, the files with no rows, and those whose keys are in doubt."""
    if not spec.is_hive:
        return footers, [], []
    filled, empty, unclear = {}, [], []
    for entry in (entry for entry in listing.entries if entry.name in footers):
        if not (footer := footers[entry.name]).rows:
            empty.append(entry.file)
        elif reason := hive_buckets.why_not_found_alike(table, spec, footer.columns):
            unclear.append(Note(f"{listing.partition.location}/{entry.name}", reason))
        else:
            filled[entry.name] = footer
    return filled, empty, unclear


def surplus_empty_files(listing: Listing, spec: BucketSpec, restored: Collection[str]) -> list[File]:
    """One stays only as its bucket's only file. Trino fails even on an empty one that is out of range."""
    found = [entry.file for entry in files.data_files(listing.entries)]
    taken, surplus = {valid_id(file.name, spec) for file in found if file.size}, []
    for file in sorted((file for file in found if not file.size), key=lambda file: file.name):
        if (bucket := valid_id(file.name, spec)) is None or (bucket in taken and file.name not in restored):
            surplus.append(file)
        taken.add(bucket)
    return surplus
