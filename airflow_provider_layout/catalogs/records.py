"""A partition's record as Spark shapes it, and what it is to the engine."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote, unquote

from airflow_provider_layout.catalogs.definition import as_spelled, hive_hashing
from airflow_provider_layout.model.dialect import TEXT_FORMATS
from airflow_provider_layout.model.names import NULL_PARTITION, Spec
from airflow_provider_layout.model.registration import Registration, Storage
from airflow_provider_layout.model.table import BucketSpec, Partition, Table
from airflow_provider_layout.planning.dialects import text_settings
from airflow_provider_layout.planning.formats import format_of

Record = dict[str, Any]
"""A partition, with the keys that Spark has for one: `spec`, `storage`, `parameters`, `createTime`, `lastAccessTime`.

`buckets` are Hive's, or None. `details`, where asked for, is the rest of its storage descriptor.
"""
StoredSpec = Mapping[str, str]


def to_partition(table: Table, record: Record) -> Partition:
    values = {column.name: record["spec"][column.name.lower()] for column in table.partition_columns}
    storage, lines = record["storage"], None
    file_format = format_of("hive", storage["serde"]) if table.hive_serde else None
    if file_format in TEXT_FORMATS:
        lines = text_settings(storage["inputFormat"], storage["properties"] or {}, record["parameters"] or {})
    return Partition(
        spec={column: None if value == NULL_PARTITION else value for column, value in values.items()},
        location=location_of(record),
        created=record["createTime"] // 1000,
        format=file_format,
        buckets=_own_buckets(table, record),
        text_settings=lines,
    )


def to_bucket_spec(found: Record | None) -> BucketSpec | None:
    if found is None:
        return None
    by, order, descending = found["bucketColumnNames"], found["sortColumnNames"], found.get("descending", ())
    return BucketSpec(found["numBuckets"], tuple(by), tuple(order), descending=tuple(descending))


def _own_buckets(table: Table, record: Record) -> BucketSpec | None:
    """A partition has its own count and columns, and its table's hash."""
    spec = to_bucket_spec(record["buckets"])
    return spec and as_spelled(replace(spec, hashing=hive_hashing(table.properties)), table.columns)


def to_registration(partition: Partition, record: Record) -> Registration:
    storage = record["storage"]
    return Registration(
        spec=partition.spec,
        location=partition.location,
        parameters=record["parameters"],
        created=partition.created,
        accessed=record["lastAccessTime"] // 1000,
        storage=Storage(
            input_format=storage["inputFormat"],
            output_format=storage["outputFormat"],
            serde=storage["serde"],
            serde_parameters=storage["properties"],
            compressed=storage["compressed"],
            details=record["details"],
        ),
    )


def from_registration(registration: Registration) -> Record:
    record: Record = {
        "spec": stored_spec(registration.spec),
        "storage": {"locationUri": uri(registration.location)},
        "parameters": registration.parameters,
    }
    if registration.created is not None:
        record["createTime"] = registration.created * 1000
    if storage := registration.storage:
        record |= {"lastAccessTime": registration.accessed * 1000, "details": storage.details}
        record["storage"] |= {
            "inputFormat": storage.input_format,
            "outputFormat": storage.output_format,
            "serde": storage.serde,
            "properties": storage.serde_parameters,
            "compressed": storage.compressed,
        }
    return record


def stored_spec(spec: Spec) -> dict[str, str]:
    """A spec as the metastore spells it."""
    return {column.lower(): NULL_PARTITION if value is None else value for column, value in spec.items()}


def location_of(record: Record) -> str:
    return unquote(record["storage"]["locationUri"])


def uri(location: str) -> str:
    """A location as Hadoop normalises it, percent-encoded."""
    match = re.fullmatch(r"([^/:]+:)?(?://([^/]*))?(.*)", location, re.DOTALL)
    assert match
    scheme, authority, path = match.groups("")
    normal = path and posixpath.normpath(re.sub("^/+", "/", path))
    return scheme + (authority and f"//{authority}") + quote(normal, safe="/:=")
