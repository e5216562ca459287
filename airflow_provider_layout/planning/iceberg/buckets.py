"""An Iceberg table's buckets: which files are in them, and what it takes to give it others."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from airflow_provider_layout.model.compaction import TARGET_FILE_SIZE
from airflow_provider_layout.model.errors import InvalidArgument, Refused
from airflow_provider_layout.model.iceberg import DATA, EQUALITY_DELETES, ContentFile, Group, Metadata, PartitionField
from airflow_provider_layout.model.rebucketing import RebucketRequest
from airflow_provider_layout.model.table import ICEBERG_HASH, BucketSpec, Partition, Table
from airflow_provider_layout.planning.iceberg.groups import within_limit
from airflow_provider_layout.planning.iceberg.partitions import positions, spec_of
from airflow_provider_layout.planning.rebucketing import wanted_spec

SPEC_BEFORE, SPEC_AFTER, ORDER_BEFORE = (
    f"airflow.layout.{key}" for key in ("spec-id-before", "spec-id-after", "sort-order-id-before")
)
_HASHABLE = ("int", "long", "decimal", "date", "time", "string", "uuid", "fixed", "binary")


def wanted(table: Table, metadata: Metadata, request: RebucketRequest, like: Table | None) -> BucketSpec:
    """What the request leaves out stays as it is, also the sort order of a table with no buckets yet."""
    if not metadata.bucket_field and any(item.num_buckets for item in metadata.spec):
        raise Refused(table.name, "it has several bucket transforms", "Use ALTER TABLE … REPLACE PARTITION FIELD.")
    if like and like.format != "iceberg":
        cause = f"like names {like.name}, whose buckets have another hash than Iceberg's"
        raise InvalidArgument(table.name, cause, "Name an Iceberg table, or give num_buckets.")
    spec = wanted_spec(table, metadata.buckets and dataclasses.replace(metadata.buckets, sort_by=()), request, like)
    types = {column.name: column.type for column in table.columns}
    if len(spec.bucket_by) > 1:
        raise InvalidArgument(table.name, "Iceberg's bucket transform takes one column", "Give one in bucket_by.")
    if not (kind := types[spec.bucket_by[0]]).startswith(_HASHABLE):
        raise InvalidArgument(table.name, f"Iceberg has no buckets of a {kind}", "Choose another column for bucket_by.")
    if nested := [name for name in spec.sort_by if "<" in types[name]]:
        raise InvalidArgument(table.name, f"Iceberg cannot sort by {nested[0]}", "Choose other columns for sort_by.")
    order = metadata.sort_order if request.sort_by is None else spec.sort_by
    return dataclasses.replace(spec, sort_by=order, hashing=ICEBERG_HASH)


def has_transform(metadata: Metadata, spec: BucketSpec) -> bool:
    found = metadata.buckets
    return found is not None and (found.num_buckets, found.bucket_by) == (spec.num_buckets, spec.bucket_by)


def needs_sorting(metadata: Metadata, spec: BucketSpec) -> bool:
    return metadata.sort_order[: len(spec.sort_by)] != spec.sort_by


def outside(metadata: Metadata, field: PartitionField, files: Iterable[ContentFile]) -> list[ContentFile]:
    """The data files that were written under a spec without this field."""
    known = positions(metadata, field)
    return [file for file in files if file.content == DATA and file.spec_id not in known]


def by_bucket(metadata: Metadata, field: PartitionField, files: Iterable[ContentFile]) -> Counter[object]:
    """The bytes in each bucket. Rows whose key is null have one of their own."""
    known, sizes = positions(metadata, field), Counter[object]()
    for file in files:
        if file.content == DATA and file.spec_id in known:
            sizes[file.partition[known[file.spec_id]]] += file.size
    return sizes


def require_evolvable(name: str, metadata: Metadata, files: Sequence[ContentFile]) -> None:
    if metadata.version == 1:
        cause = "version 1 of Iceberg's format cannot go back to an earlier spec"
        raise Refused(name, cause, "Set the table's format-version to 2 first.")
    is_upserted = metadata.has_identifier or metadata.properties.get("write.upsert.enabled", "").lower() == "true"
    has_had_deletes = any(found.summary.get("added-equality-deletes") for found in metadata.snapshots.values())
    if is_upserted or has_had_deletes or any(file.content == EQUALITY_DELETES for file in files):
        cause = "its writers may use equality deletes, which miss the rows that are in files of another spec"
        raise Refused(name, cause, "Stop those writers, and change its spec and rewrite it with Iceberg's own SQL.")


def require_no_partition_overwrites(name: str, metadata: Metadata) -> None:
    """Such a write replaces only files of its own spec, and only in the buckets that it has rows for."""
    if any(found.summary.get("replace-partitions") == "true" for found in metadata.snapshots.values()):
        cause = "its writers overwrite partitions dynamically, which would keep the old rows in files of another spec"
        remedy = "Pause those writers, and change its bucket transform with ALTER TABLE. A rebucket then rewrites it."
        raise Refused(name, cause, remedy)


def groups(metadata: Metadata, files: Sequence[ContentFile], num_buckets: int, *, moving: bool) -> list[Group]:
    """Into the current spec. `moving` says that this is still to get its buckets, as in a dry run."""
    alike: dict[tuple[str, int, str], list[ContentFile]] = defaultdict(list)
    for file in files:
        name = Partition(spec=spec_of(metadata, file.spec_id, file.partition), location="").name
        stays = file.spec_id == metadata.spec_id and not moving
        alike[name, file.spec_id, repr(file.partition) if stays else ""].append(file)
    return [
        Group(name, some, metadata.spec_id, _outputs(some, 1 if partition else num_buckets))
        for (name, _, partition), same in sorted(alike.items(), key=lambda item: item[0])
        for some in within_limit(same)
    ]


def layout_before(name: str, metadata: Metadata, summary: Mapping[str, str]) -> tuple[int, int]:
    """The ids of the spec and the sort order that the table is to have when a change is undone."""
    if SPEC_BEFORE not in summary:
        return metadata.spec_id, metadata.sort_order_id
    if int(summary[SPEC_AFTER]) != metadata.spec_id or int(summary[SPEC_BEFORE]) not in metadata.specs:
        raise Refused(name, "its partition specs have changed again since", "Rebucket it to the buckets that it had.")
    return int(summary[SPEC_BEFORE]), int(summary.get(ORDER_BEFORE, metadata.sort_order_id))


def _outputs(files: Sequence[ContentFile], buckets: int) -> int:
    filled = min(buckets, sum(file.rows for file in files))
    return max(filled, math.ceil(sum(file.size for file in files) / TARGET_FILE_SIZE), 1)
