"""Iceberg's partitions under names, and with values, that `where` and `partitions` can choose by."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal

from airflow_provider_layout.model.iceberg import Metadata, PartitionField
from airflow_provider_layout.model.names import Spec
from airflow_provider_layout.model.table import Column

_EPOCH = datetime(1970, 1, 1)
_TYPES_OF_TRANSFORMS = {"year": "int", "month": "string", "day": "date", "hour": "string"}
_SPARK_TYPES = {"long": "bigint", "timestamp": "timestamp_ntz", "timestamptz": "timestamp"}
_SPELLED_ALIKE = ("boolean", "int", "float", "double", "date", "decimal")


def partition_columns(metadata: Metadata) -> tuple[Column, ...]:
    """The fields of the current spec. Its bucket is none of them, as in a plain table."""
    return tuple(Column(item.name, _type(item)) for item in metadata.spec if _names_partition(metadata, item))


def data_columns(metadata: Metadata) -> tuple[Column, ...]:
    constant = [item.source for item in metadata.spec if item.transform == "identity"]
    return tuple(column for column in metadata.columns if column not in constant)


def spec_of(metadata: Metadata, spec_id: int, partition: Sequence[object]) -> Spec:
    """A file of an earlier spec is in a partition of that spec's fields."""
    pairs = zip(metadata.specs[spec_id], partition, strict=True)
    return {item.name: _text(item, value) for item, value in pairs if _names_partition(metadata, item)}


def positions(metadata: Metadata, wanted: PartitionField) -> Mapping[int, int]:
    """For each spec that has a field, where in a file's partition its value is."""
    return {
        spec_id: index
        for spec_id, fields in metadata.specs.items()
        for index, item in enumerate(fields)
        if (item.id, item.transform) == (wanted.id, wanted.transform)
    }


def _names_partition(metadata: Metadata, item: PartitionField) -> bool:
    is_bucket = item.num_buckets and (metadata.bucket_field or item not in metadata.spec)
    return item.transform != "void" and not is_bucket


def _type(item: PartitionField) -> str:
    if item.num_buckets:
        return "int"
    source = item.source.type.replace(" ", "")
    of_source = source if source.startswith(_SPELLED_ALIKE) else _SPARK_TYPES.get(source, "string")
    return _TYPES_OF_TRANSFORMS.get(item.transform, of_source)


def _text(item: PartitionField, value: object) -> str | None:
    if value is None:
        return None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, Decimal):
        return f"{value:f}"
    try:
        return _number(item, value) if isinstance(value, int) else str(value)
    except OverflowError:  # A year that Python has no date for.
        return str(value)


def _number(item: PartitionField, value: int) -> str:
    if item.transform == "year":
        return str(1970 + value)
    if item.transform == "month":
        return f"{1970 + value // 12:04}-{value % 12 + 1:02}"
    if item.transform == "hour":
        return (_EPOCH + timedelta(hours=value)).isoformat("-", "hours")
    if (kind := _type(item)) == "date":
        return (_EPOCH + timedelta(days=value)).date().isoformat()
    if kind.startswith("timestamp"):
        return (_EPOCH + timedelta(microseconds=value)).isoformat(" ") + ("Z" if kind == "timestamp" else "")
    return str(value)
