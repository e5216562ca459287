"""The metastore's raw records, as dicts with the names of its Thrift fields.

The metastore replaces whole records, and Spark's view of a record lacks many fields. So each edit reads the raw record
just before it writes, and changes only its own fields in that very record.
"""

from __future__ import annotations

import operator
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from airflow_provider_layout.catalogs.base import Parameters
from airflow_provider_layout.catalogs.records import Record, uri
from airflow_provider_layout.model.names import partition_name
from airflow_provider_layout.model.registration import SkewedLocation, SortColumn, StorageDetails, StoredColumn
from airflow_provider_layout.model.table import BucketSpec

Raw = dict[Any, Any]
"""A field that is not set is None. Under other keys a service keeps what only it understands."""
T = TypeVar("T")

FETCHED_AT_ONCE = 300  # As Hive itself does.
EDITS_OF_A_BUSY_TABLE = 3
LAST_CHANGE = "transient_lastDdlTime"
KEEP_STATISTICS = {"DO_NOT_UPDATE_STATS": "true"}
"""Without this the metastore lists the files, puts in figures of its own, and marks the row counts as stale."""


def hive_buckets(storage: Raw) -> Record | None:
    """With the keys of Spark's bucket spec, and `descending`."""
    if not (count := _bucket_count(storage)):
        return None
    order = storage["sortCols"] or []
    return {
        "numBuckets": count,
        "bucketColumnNames": storage["bucketCols"],
        "sortColumnNames": [column["col"] for column in order],
        "descending": [column["col"] for column in order if column["order"] != 1],
    }


def bucket_fields(spec: BucketSpec | None) -> Raw:
    """Those of a storage descriptor. With no spec they are as Hive's `NOT CLUSTERED` leaves them."""
    spec = spec or BucketSpec(-1, ())
    return {
        "numBuckets": spec.num_buckets,
        "bucketCols": [name.lower() for name in spec.bucket_by],
        "sortCols": [{"col": name.lower(), "order": int(name not in spec.descending)} for name in spec.sort_by],
    }


def partition_record(partition: Raw, columns: Sequence[str], table_location: Callable[[], str]) -> Record:
    spec, storage = dict(zip(columns, partition["values"], strict=False)), partition["sd"]
    serde = storage["serdeInfo"] or {}
    location = storage["location"] or f"{table_location()}/{partition_name(spec)}"
    return {
        "spec": spec,
        "storage": {
            "locationUri": uri(location),
            "inputFormat": storage["inputFormat"],
            "outputFormat": storage["outputFormat"],
            "serde": serde.get("serializationLib"),
            "compressed": storage["compressed"],
            "properties": serde.get("parameters") or {},
        },
        "parameters": partition["parameters"] or {},
        "createTime": partition["createTime"] * 1000,
        "lastAccessTime": partition["lastAccessTime"] * 1000,
        "buckets": hive_buckets(storage),
    }


def details(fields: Raw) -> StorageDetails:
    """Of a storage descriptor."""
    skew = fields["skewedInfo"] or {}
    places = skew.get("skewedColValueLocationMaps") or {}
    return StorageDetails(
        columns=tuple(StoredColumn(c["name"], c["type"], c["comment"]) for c in fields["cols"] or ()),
        serde_name=(fields["serdeInfo"] or {}).get("name"),
        parameters=fields["parameters"] or {},
        num_buckets=fields["numBuckets"],
        bucket_by=tuple(fields["bucketCols"] or ()),
        sort_by=tuple(SortColumn(order["col"], order["order"] == 1) for order in fields["sortCols"] or ()),
        skewed_by=tuple(skew.get("skewedColNames") or ()),
        skewed_values=tuple(map(tuple, skew.get("skewedColValues") or ())),
        skewed_locations=tuple(SkewedLocation(tuple(values), place) for values, place in places.items()),
        stored_as_subdirectories=bool(fields["storedAsSubDirectories"]),
    )


def edited_table(
    read: Callable[[], T],
    parameters: Callable[[T], Parameters],
    edit: Callable[[Parameters], Parameters],
    same: Callable[[T, T], bool] = operator.eq,
) -> tuple[T, Parameters] | None:
    """The table's latest record and the parameters to give it, or None if they are to stay.

    `edit` may be slow, so the table is read again after it. If it has changed, `edit` is asked again.
    """
    fresh = read()
    for _ in range(EDITS_OF_A_BUSY_TABLE):
        seen, before = fresh, parameters(fresh)
        if (after := edit(dict(before))) == before:
            return None
        if same(fresh := read(), seen):
            break
    return fresh, stamped(with_changes(parameters(fresh), before, after))


def with_changes(parameters: Parameters, before: Parameters, after: Parameters) -> Parameters:
    """`parameters`, changed as `before` was changed into `after`."""
    kept = {key: value for key, value in parameters.items() if key in after or key not in before}
    return kept | dict(after.items() - before.items())


def stamped(parameters: Parameters) -> Parameters:
    """Engines that cache records learn of a change by its time."""
    return parameters | {LAST_CHANGE: str(int(time.time()))} if LAST_CHANGE in parameters else parameters


def _bucket_count(storage: Record) -> int | None:
    """An unbucketed record's count is -1, 0 or even 1, by its writer."""
    return storage["numBuckets"] if storage["numBuckets"] > 0 and storage["bucketCols"] else None
