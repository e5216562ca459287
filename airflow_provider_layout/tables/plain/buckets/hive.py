"""What a rewrite does besides, for Hive's buckets: each partition has a record of its own, and empty files count."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence

from airflow_provider_layout.model.errors import LayoutError, Refused
from airflow_provider_layout.model.journal import Incoming, Swap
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
    """The footers of the files to rebucket, the files with no rows, and those whose keys are in doubt."""
    if not spec.is_hive:
        return footers, [], []
    empty = [entry.file for entry in listing.entries if entry.name in footers and not footers[entry.name].rows]
    filled = {name: footer for name, footer in footers.items() if footer.rows}
    clear, unclear = _found_alike(table, listing, filled, (*spec.bucket_by, *spec.sort_by))
    return clear, empty, unclear


def sortable(table: Table, listing: Listing, footers: Mapping[str, Footer]) -> tuple[Mapping[str, Footer], list[Note]]:
    """The footers of the files that a merge can keep in their partition's order, and a note on each of the others."""
    spec = hive_buckets.spec_of(table, listing.partition)
    return _found_alike(table, listing, footers, spec.sort_by) if spec and spec.is_hive else (footers, [])


def _found_alike(
    table: Table, listing: Listing, footers: Mapping[str, Footer], columns: Sequence[str]
) -> tuple[Mapping[str, Footer], list[Note]]:
    if (listing.partition.format or table.format) != "orc":
        return footers, []
    reasons = {name: hive_buckets.why_not_found_alike(table, columns, found.columns) for name, found in footers.items()}
    notes = [Note(f"{listing.partition.location}/{name}", reason) for name, reason in reasons.items() if reason]
    return {name: footer for name, footer in footers.items() if not reasons[name]}, notes


def surplus_empty_files(listing: Listing, spec: BucketSpec, restored: Collection[str]) -> list[File]:
    """One stays only as its bucket's only file. Trino fails even on an empty one that is out of range."""
    found = [entry.file for entry in files.data_files(listing.entries)]
    taken, surplus = {valid_id(file.name, spec) for file in found if file.size}, []
    # Hive's joins take a directory with no files, and not one with too few.
    are_too_few = not taken and not hive_buckets.has_every_bucket([file.name for file in found], spec.num_buckets)
    for file in sorted((file for file in found if not file.size), key=lambda file: file.name):
        bucket = valid_id(file.name, spec)
        if bucket is None or ((bucket in taken or are_too_few) and file.name not in restored):
            surplus.append(file)
        taken.add(bucket)
    return surplus


def with_empty_buckets(
    target: PlainTable,
    listing: Listing,
    swap: Swap,
    spec: BucketSpec | None,
    place: str | None = None,
    *,
    every: bool = False,
) -> Swap:
    """The swap with the empty files that Hive needs after it. They wait in `place`, or else in the swap's staging."""
    if not (spec and spec.is_hive and swap.moves_files):
        return swap
    store, leaving = target.store, {file.name for file in swap.outgoing}
    after = {f"{item.origin or swap.staging}/{item.file.name}": item.file for item in swap.incoming}
    after |= {f"{swap.directory}/{e.name}": e.file for e in files.data_files(listing.entries) if e.name not in leaving}
    buckets = hive_buckets.buckets_to_fill([file.name for file in after.values()], spec.num_buckets, every=every)
    file_format, directory = listing.partition.format or str(target.table.format), place or swap.staging
    sound = (at for at, file in after.items() if file.size and target.runner.row_groups(at, file_format) is not None)
    if not (buckets and (model := next(sound, None))):
        return swap
    content, ending = target.runner.without_rows(model, file_format), "".join(after[model].name.partition(".")[1:])
    names = {hive_buckets.new_name(bucket, ending) for bucket in buckets}

    def write(name: str) -> None:
        store.create(draft := f"{directory}/{name}.draft", content)
        store.move_like(draft, f"{directory}/{name}", model, after[model].mtime_ns)

    target.work.make(directory, swap.directory)
    store.each(write, names)
    if content and target.runner.row_groups(f"{directory}/{min(names)}", file_format) != 0:
        raise LayoutError(target.table.name, f"an empty file like {model} failed verification", "Run again.")
    written = {entry.name: entry.file for entry in store.scan(directory)}
    return dataclasses.replace(swap, incoming=(*swap.incoming, *(Incoming(written[n], place) for n in sorted(names))))
