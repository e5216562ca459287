"""An Iceberg table in one of a session's catalogs. Every commit goes through that catalog."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from airflow_provider_layout.catalogs.iceberg.base import Editor, Version
from airflow_provider_layout.catalogs.iceberg.metadata import parse_metadata
from airflow_provider_layout.catalogs.iceberg.spark.rewriting import SparkRewriter
from airflow_provider_layout.catalogs.iceberg.spark.runtime import Runtime, is_a
from airflow_provider_layout.model.iceberg import MAIN, ContentFile, Snapshot, Writing
from airflow_provider_layout.model.names import quote

_DELETED = 2


class SparkVersion(Version, Editor):
    """`_draft` is the table inside a transaction that is never committed. So it stays put, and edits stay in it."""

    def __init__(self, runtime: Runtime, name: str, identifier: tuple[str, ...], table: Any) -> None:
        self.runtime, self.identifier, self._name, self._table = runtime, identifier, name, table
        self._draft = runtime["BaseTable"](table.newTransaction().table().operations(), table.name())
        self._base = self._draft.operations().current()
        self.metadata = parse_metadata(name, runtime["TableMetadataParser"].toJson(self._base))

    def files(self, snapshot: Snapshot) -> list[ContentFile]:
        runtime = Runtime(self.runtime.jvm.session_with({"spark.sql.session.timeZone": "UTC"}))
        table = runtime["BaseTable"](self._draft.newTransaction().table().operations(), self._table.name())
        then = runtime["TableMetadata"].buildFrom(base := table.operations().current())
        table.operations().commit(base, then.setBranchSnapshot(snapshot.id, MAIN).build())  # In memory only.
        kind = runtime["MetadataTableType"].ENTRIES
        entries = runtime.frame(runtime["spark.SparkTableUtil"].loadMetadataTable(runtime.jvm.session, table, kind))
        ids = [item.fieldId() for item in runtime.items(runtime["Partitioning"].partitionType(self._draft).fields())]
        fields = entries.select("data_file.partition.*").schema.fields if ids else []
        described = ("file_path", "content", "file_size_in_bytes", "record_count", "spec_id")
        rows = entries.where(F.col("status") != _DELETED).select(
            *(f"data_file.{name}" for name in described), "snapshot_id", *map(_as_stored, fields)
        )
        specs = self.metadata.specs

        def partition(spec_id: int, values: Sequence[object]) -> tuple[object, ...]:
            known = {key: bytes(v) if isinstance(v, bytearray) else v for key, v in zip(ids, values, strict=True)}
            return tuple(known.get(item.id) for item in specs[spec_id])

        return [
            ContentFile(location, content, size, count, spec_id, partition(spec_id, values), added_by)
            for location, content, size, count, spec_id, added_by, *values in rows.collect()
        ]

    def editor(self) -> Editor:
        return self

    def latest(self) -> SparkVersion:
        self._table.refresh()  # It fails if another table has taken the name.
        return SparkVersion(self.runtime, self._name, self.identifier, self._table)

    def rewriter(self, writing: Writing) -> SparkRewriter:
        if writing.properties:
            update = self._draft.updateProperties()
            for key, value in writing.properties.items():
                update.set(key, value)
            update.commit()
        return SparkRewriter(self.runtime, self._table, self._draft, self.metadata, writing)

    def set_buckets(self, column: str, count: int) -> bool:
        update = self._draft.updateSpec()
        if old := self.metadata.bucket_field:
            update.removeField(old.name)
        update.addField(self.runtime["expressions.Expressions"].bucket(column, count)).commit()
        return self._publish(self._draft.operations().current())

    def set_sort_order(self, columns: Sequence[str]) -> bool:
        update = self._draft.replaceSortOrder()
        for column in columns:
            update.asc(self.runtime["expressions.Expressions"].ref(column), self.runtime["NullOrder"].NULLS_FIRST)
        update.commit()
        return self._publish(self._draft.operations().current())

    def roll_back(self, snapshot: int, spec_id: int, sort_order_id: int) -> bool:
        # `rollback_to_snapshot` tries again after another writer's commit, and so discards it.
        edited = self.runtime["TableMetadata"].buildFrom(self._base).setBranchSnapshot(snapshot, MAIN)
        edited.setDefaultPartitionSpec(spec_id).setDefaultSortOrder(sort_order_id)
        return self._publish(edited.build())

    def expire(self, older_than: float) -> None:
        actions = self.runtime["spark.actions.SparkActions"].get(self.runtime.jvm.session)
        actions.expireSnapshots(self._table).expireOlderThan(round(older_than * 1000)).execute()

    def _publish(self, edited: Any) -> bool:
        try:
            self._table.operations().commit(self._base, edited)
        except Py4JJavaError as error:
            if is_a(error, "CommitFailedException"):
                return False
            raise
        return True


def _as_stored(field: T.StructField) -> Column:
    value = F.col(quote("data_file", "partition", field.name))
    if isinstance(field.dataType, T.DateType):
        return F.unix_date(value)
    is_time = isinstance(field.dataType, (T.TimestampType, T.TimestampNTZType))
    return F.unix_micros(value.cast("timestamp")) if is_time else value
