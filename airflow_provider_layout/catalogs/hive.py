"""A catalog that is modelled on Hive's metastore, whether Spark, Thrift or Glue's API reaches it."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence

from airflow_provider_layout.catalogs.base import Catalog, Parameters, full_name
from airflow_provider_layout.catalogs.client import MetastoreClient
from airflow_provider_layout.catalogs.definition import TABLE_TYPES, Definition
from airflow_provider_layout.catalogs.raw import bucket_fields, with_changes
from airflow_provider_layout.catalogs.records import (
    Record,
    from_registration,
    location_of,
    stored_spec,
    to_bucket_spec,
    to_partition,
    to_registration,
    uri,
)
from airflow_provider_layout.model.errors import OutOfScope, Refused
from airflow_provider_layout.model.names import Spec, parse_partition_name, split_name
from airflow_provider_layout.model.registration import Registration
from airflow_provider_layout.model.sequences import chunked
from airflow_provider_layout.model.table import BucketSpec, Partition, Table

# What another writer does to these between their reading and their writing is lost, so they are few.
_ALTERED_AT_ONCE = 20
# One transaction in the metastore, well within its client's time limit. MSCK's own is the same.
_ADDED_AT_ONCE = 100


class HiveCatalog(Catalog):
    def __init__(self, metastore: MetastoreClient) -> None:
        self._metastore = metastore
        self._counts: dict[str, int] = {}
        """How many partitions each table had when it was last asked."""

    def resolve(self, name: str) -> tuple[str, str]:
        parts = [part.lower() for part in split_name(name)]
        if len(parts) == 1:
            parts.insert(0, self._current_database())
        if parts[:-2] not in ([], ["spark_catalog"]):
            raise Refused(name, "it is not in Spark's own catalog", "Name a Hive metastore table as db.table.")
        return parts[-2], parts[-1]

    def databases(self) -> list[str]:
        return self._metastore.database_names()

    def tables(self, database: str) -> list[str] | None:
        return self._metastore.table_names(database) if self._metastore.database_exists(database) else None

    def database_location(self, database: str) -> str | None:
        return self._metastore.database_location(database)

    def exists(self, name: str) -> bool:
        parts = self.resolve(name)
        return not _is_pattern(parts) and self._metastore.table_exists(*parts)

    def table(self, name: str) -> Table:
        parts = self.resolve(name)
        if _is_pattern(parts) or not (record := self._metastore.table(*parts)):
            instead = "give a directory as a URI (the command also takes a path such as ./events)"
            remedy = f"Check the name and {self._metastore.title}, or {instead}."
            raise OutOfScope(name, "there is no such table", remedy)
        if record["type"] not in TABLE_TYPES:
            raise OutOfScope(name, "it is a view", "Name the table that it reads.")
        if not (storage := record["storage"])["locationUri"]:
            cause = f"it is a {record['provider'] or 'hive'} table with no directory"
            raise Refused(name, cause, "Name a table that is kept in files.")
        return Definition(
            name=full_name(*parts),
            type=record["type"],
            location=location_of(record),
            created=record["created"],
            provider=record["provider"],
            serde=storage["serde"],
            input_format=storage["inputFormat"],
            columns=record["columns"],
            partition_by=tuple(record["partitionColumnNames"]),
            spark_buckets=to_bucket_spec(record["bucketSpec"]),
            hive_buckets=to_bucket_spec(record["hiveBuckets"]),
            tracks_partitions=record["tracksPartitions"],
            properties=record["properties"],
            options=storage["properties"],
        ).table()

    def parameters(self, name: str) -> Parameters:
        return self._metastore.table_parameters(*self.resolve(name))

    def edit_parameters(self, table: Table, edit: Callable[[Parameters], Parameters]) -> None:
        self._metastore.edit_table_parameters(*_parts(table), edit)

    def set_hive_buckets(self, table: Table, spec: BucketSpec | None, edit: Callable[[Parameters], Parameters]) -> None:
        self._metastore.edit_table_parameters(*_parts(table), edit, bucket_fields(spec))

    def set_partition_buckets(self, table: Table, specs: Sequence[Spec], spec: BucketSpec | None) -> None:
        records = [{"spec": stored_spec(found)} for found in specs]
        self._alter(table, records, lambda now, _: {"parameters": now["parameters"], "buckets": bucket_fields(spec)})

    def specs(self, table: Table) -> list[Spec]:
        columns = [column.name for column in table.partition_columns]
        names = self._metastore.partition_names(*_parts(table))
        self._counts[table.name] = len(names)
        return [dict(zip(columns, parse_partition_name(name).values(), strict=True)) for name in names]

    def partitions(self, table: Table, specs: Sequence[Spec] | None = None) -> list[Partition]:
        records = self._metastore.partitions(*_parts(table)) if specs is None else self._fetch(table, specs)
        return [to_partition(table, record) for record in records]

    def registrations(self, table: Table, specs: Sequence[Spec]) -> list[tuple[Partition, Registration]]:
        found = [(to_partition(table, record), record) for record in self._fetch(table, specs, whole=True)]
        return [(partition, to_registration(partition, record)) for partition, record in found]

    def register(self, table: Table, registrations: Sequence[Registration]) -> None:
        records = [*map(from_registration, registrations)]
        for some in chunked(records, _ADDED_AT_ONCE):
            self._metastore.create_partitions(*_parts(table), some)

        def as_it_was(now: Record, then: Record) -> Record:
            # The metastore dates what it adds. The rest matters for one that a repair or Spark has added.
            if uri(location_of(now)) != uri(location_of(then)):
                return {}
            fields = ("createTime", "storage", "details") if "details" in then else ("createTime",)
            return {field: then[field] for field in fields}

        self._alter(table, [record for record in records if "createTime" in record], as_it_was)

    def unregister(self, table: Table, spec: Spec) -> None:
        self._metastore.drop_partition(*_parts(table), stored_spec(spec))

    def edit_partition_parameters(
        self, table: Table, specs: Sequence[Spec], edit: Callable[[Partition, Parameters], Parameters]
    ) -> None:
        edited = [
            record | {"edited": new}
            for record in self._fetch(table, specs)
            if (new := edit(to_partition(table, record), dict(record["parameters"]))) != record["parameters"]
        ]

        def unless_changed(now: Record, then: Record) -> Record:
            before, after = then["parameters"], then["edited"]
            same = location_of(now) == location_of(then) and now["createTime"] == then["createTime"]
            if same and all(now["parameters"].get(key) == before.get(key) for key, _ in before.items() ^ after.items()):
                return {"parameters": with_changes(now["parameters"], before, after)}
            return {}

        self._alter(table, edited, unless_changed)

    def _current_database(self) -> str:
        return "default"

    def _fetch(self, table: Table, specs: Sequence[Spec], *, whole: bool = False) -> list[Record]:
        if not specs:
            return []
        stored = [*map(stored_spec, specs)]
        cost = len(specs) * self._metastore.named_fetch_cost
        if whole or not cost or cost < self._counts.get(table.name, float("inf")):
            found = self._metastore.partitions(*_parts(table), stored, whole=whole)
        else:
            found = self._metastore.partitions(*_parts(table))
        wanted = {*map(_key, stored)}  # The metastore's database may match names whatever their case.
        return [record for record in found if _key(record["spec"]) in wanted]

    def _alter(self, table: Table, records: Sequence[Record], edit: Callable[[Record, Record], Record]) -> None:
        """`edit` gets a partition's fresh record and that of `records`, and returns the fields to set."""
        earlier = {_key(record["spec"]): record for record in records}

        def edit_known(now: Record) -> Record:
            return edit(now, then) if (then := earlier.get(_key(now["spec"]))) else {}

        for specs in chunked([record["spec"] for record in records], _ALTERED_AT_ONCE):
            self._metastore.alter_partitions(*_parts(table), specs, edit_known)


def _is_pattern(parts: Sequence[str]) -> bool:
    """Hive reads `*` and `|` in a name as a pattern, and allows neither."""
    return re.search(r"[*|]", "".join(parts)) is not None


def _parts(table: Table) -> tuple[str, str]:
    database, name = split_name(table.name)
    return database, name


def _key(spec: Mapping[str, str]) -> frozenset[tuple[str, str]]:
    return frozenset(spec.items())
