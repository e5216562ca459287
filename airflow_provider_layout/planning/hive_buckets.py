"""What the names of files and the records of partitions mean in a table with Hive's buckets.

Trino takes each file's bucket from its name. If one name in a directory has no bucket, it goes by the files' positions
in order of name, and fails unless there are as many as buckets. Hive on MapReduce always goes by position.
"""

from __future__ import annotations

import re
import secrets
from collections.abc import Iterable, Sequence

from airflow_provider_layout.model.journal import HIVE_FENCE_START
from airflow_provider_layout.model.reports import plural
from airflow_provider_layout.model.table import FOREIGN, REBUCKETING, BucketSpec, Entry, Partition, Table

# As Hive, Trino and Spark name them, as Presto and Athena do, and as Hive does in a table that was transactional.
_NAMES = re.compile(
    r"\d{8}_\d{6}_\d{5}_[a-z0-9]{5}_bucket-(\d+)(?:[-_.].*)?|(\d+)_\d+.*|bucket_(\d+)(?:_\d+)?", re.ASCII
)
_KEY_TYPES = re.compile(r"boolean|(tiny|small|big)?int|string|varchar\(\d+\)|date")
KEY_TYPES = "boolean, an integer, string, varchar or date"
# Hive counts its own copies up from 1, and parses the number as an int.
_COPIES = range(10**8, 2**31)


def is_hashed_by_hive(table: Table) -> bool:
    """Also while a rebucket has removed the spec, since it takes no other SerDe table."""
    return table.buckets.is_hive if table.buckets else table.hive_serde and REBUCKETING in table.properties


def obstacle(table: Table) -> str | None:
    """Why none of its files may be given a new name."""
    if table.buckets and table.buckets.hashing == FOREIGN:
        return (
            "the metastore gives it Hive's buckets, but it is a data source table, or its bucketing_version or"
            " bucketing_format is not one of Hive's"
        )
    if is_hashed_by_hive(table) and table.format not in ("parquet", "orc"):
        return f"it has Hive-hashed buckets, and its format is {table.format}"
    return None


def unhashable_key(table: Table, spec: BucketSpec) -> str | None:
    """The others are those that Trino does not hash, or on whose hash or values the engines do not all agree."""
    types = {column.name.lower(): column.type for column in table.columns}
    for name in spec.bucket_by:
        if not _KEY_TYPES.fullmatch(kind := types.get(name.lower(), "unknown")):
            return f"its key {name} is of type {kind}, for which Hive's hash is not supported"
    return None


def bucket_in_name(name: str) -> int | None:
    match = _NAMES.fullmatch(name)
    return int(match[match.lastindex or 0]) if match else None


def new_name(bucket: int, ending: str) -> str:
    """As Hive names a further file of a bucket. Older releases take all before `_copy_` for the bucket."""
    return f"{bucket:06d}_0_copy_{secrets.choice(_COPIES)}{ending}"


def is_new_name(name: str) -> bool:
    return bool(re.match(r"\d{6}_0_copy_\d{9,10}(\.|$)", name))


def fences(names: Iterable[str], table: Table, partition: Partition) -> tuple[str, ...]:
    """The names of a swap's fences, as a directory with Hive's buckets needs them."""
    start = HIVE_FENCE_START if partition.buckets or is_hashed_by_hive(table) else ""
    return tuple(name if name.startswith("part-") else start + name for name in names)


def is_positional(names: Iterable[str]) -> bool:
    return any(bucket_in_name(name) is None for name in names)


def buckets_of(names: Sequence[str], count: int) -> dict[str, int]:
    """The bucket that Trino takes each of a directory's files for. It fails on those that are left out."""
    if is_positional(names) and len(names) == count:
        return {name: position for position, name in enumerate(sorted(names))}
    return {name: bucket for name in names if (bucket := bucket_in_name(name)) is not None and bucket < count}


def is_empty_bucket(entry: Entry, spec: BucketSpec | None) -> bool:
    """Hive writes an empty file for a bucket that has no rows."""
    return bool(spec and spec.is_hive) and not (entry.file.size or entry.is_directory)


def is_one_file_each(names: Sequence[str], count: int) -> bool:
    """Whether a reader that goes by position finds every bucket."""
    found = buckets_of(names, count)
    return [found.get(name) for name in sorted(names)] == list(range(count))


def spec_of(table: Table, partition: Partition) -> BucketSpec | None:
    """The buckets that a directory's files are read by. With Hive's, a registered partition has its own."""
    return partition.buckets if is_hashed_by_hive(table) and partition.created is not None else table.buckets


def has_other_record(partition: Partition, spec: BucketSpec | None) -> bool:
    return partition.created is not None and str(partition.buckets).lower() != str(spec).lower()


def why_unreadable(table: Table, partition: Partition) -> str | None:
    """Why Trino fails on a partition of a table with Hive's buckets, for its record alone."""
    if not (spec := table.buckets) or not spec.is_hive:
        return None
    if not (own := spec_of(table, partition)):
        return "its own record has no buckets"
    if [*map(str.lower, own.bucket_by)] != [*map(str.lower, spec.bucket_by)]:
        return f"its own record has buckets by {', '.join(own.bucket_by)}"
    if not are_compatible(own.num_buckets, spec.num_buckets):
        return f"its own record has {plural(own.num_buckets, 'bucket')}"
    return None


def are_compatible(count: int, other: int) -> bool:
    """Whether Trino can read the one as the other."""
    ratio, rest = divmod(max(count, other), min(count, other))
    return not rest and ratio.bit_count() == 1


def why_not_merged(table: Table, partition: Partition, data: Sequence[Entry]) -> str | None:
    """Why none of a directory's data files may be merged, if its table has Hive's buckets."""
    if not is_hashed_by_hive(table):
        return None
    if not spec_of(table, partition):
        return "its partition's own record has no buckets; rebucket mends that"
    if odd := next((entry.name for entry in data if bucket_in_name(entry.name) is None), None):
        return f"{odd} has no bucket in its name, so the files beside it count by their position; rebucket names them"
    return None


def has_every_bucket(names: Sequence[str], count: int) -> bool:
    return len({*buckets_of(names, count).values()}) == count


def buckets_to_fill(names: Sequence[str], count: int, *, every: bool) -> list[int]:
    """Those that get an empty file beside these files: with `every`, all that have none.

    Hive goes by position whenever there are as many files as buckets. If it would be wrong, one more file is added.
    """
    if is_positional(names):
        return []
    missing = sorted({*range(count)} - {*buckets_of(names, count).values()})
    filled = missing if every else []
    after = [*names, *(new_name(bucket, "") for bucket in filled)]
    if len(after) != count or is_one_file_each(after, count):
        return filled
    if missing and not every:
        return missing[:1]
    # Spark's and Athena's names do not sort among Hive's. A later merge with the empty file gives the bucket a new one.
    return [*filled, next(at for name, at in buckets_of(names, count).items() if not name.startswith(f"{at:06d}_"))]


def why_not_found_alike(table: Table, names: Iterable[str], columns: Sequence[str]) -> str | None:
    """Hive and Trino find an ORC file's columns by position, and Spark by name. Both must find the same of `names`."""
    stored = [*map(str.lower, columns)]
    declared = {column.name.lower(): position for position, column in enumerate(table.columns)}
    if all(name.startswith("_col") for name in stored):
        return None
    for name in names:
        position = declared.get(name.lower(), -1)  # A partition's own record can name a column that was renamed.
        if stored.index(name.lower()) != position if name.lower() in stored else position < len(stored):
            return f"it does not have {name} where the table has, so readers disagree on its values"
    return None
