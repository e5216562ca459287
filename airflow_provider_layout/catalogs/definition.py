"""What a table's entry in a catalog means, whichever way it was read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from airflow_provider_layout.model.table import FOREIGN, HIVE_1, HIVE_2, BucketSpec, Column, Table
from airflow_provider_layout.planning.formats import format_of

TABLE_TYPES = ("MANAGED", "EXTERNAL")
"""Anything else is a view."""


@dataclass(frozen=True, kw_only=True)
class Definition:
    name: str
    type: str
    location: str
    created: int
    provider: str | None
    serde: str | None
    input_format: str | None
    columns: tuple[Column, ...]
    """Partition columns too."""
    partition_by: tuple[str, ...]
    spark_buckets: BucketSpec | None
    hive_buckets: BucketSpec | None
    tracks_partitions: bool
    properties: dict[str, str]
    options: dict[str, str]

    def table(self) -> Table:
        provider, columns = self.provider or "hive", {column.name: column for column in self.columns}
        partition_columns = tuple(columns.pop(name) for name in self.partition_by)
        is_serde = provider.lower() == "hive"
        # Hive and Trino go by the raw record. Spark hides its buckets behind what it noted when it made the table.
        # A data source table that Hive has clustered is bound by those buckets just as a SerDe table is.
        hive_serde = is_serde or self.hive_buckets is not None
        buckets = None if hive_serde else self.spark_buckets
        if self.hive_buckets:
            buckets = replace(self.hive_buckets, hashing=hive_hashing(self.properties) if is_serde else FOREIGN)
        return Table(
            name=self.name,
            location=self.location,
            created=self.created,
            format=format_of(provider, self.serde),
            columns=tuple(columns.values()),
            partition_columns=partition_columns,
            buckets=buckets and as_spelled(buckets, self.columns),
            managed=self.type == "MANAGED",
            hive_serde=hive_serde,
            tracks_partitions=bool(partition_columns) and (is_serde or self.tracks_partitions),
            properties=self.properties | {"inputformat": self.input_format or ""},
            options=self.options,
        )


def hive_hashing(properties: Mapping[str, str]) -> str:
    """Athena records Spark's buckets in Hive's fields too, and says so in `bucketing_format`."""
    if properties.get("bucketing_format", "hive").lower() != "hive":
        return FOREIGN
    return {"1": HIVE_1, "2": HIVE_2}.get(properties.get("bucketing_version", "1"), FOREIGN)


def as_spelled(spec: BucketSpec, columns: Sequence[Column]) -> BucketSpec:
    """Hive keeps the names of columns in lower case."""
    spelling = {c.name.lower(): c.name for c in columns} | {c.name: c.name for c in columns}
    lists = (spec.bucket_by, spec.sort_by, spec.descending)
    bucket_by, sort_by, descending = (tuple(spelling.get(name, name) for name in names) for names in lists)
    return replace(spec, bucket_by=bucket_by, sort_by=sort_by, descending=descending)
