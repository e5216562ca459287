"""A service's raw records, read and edited as Spark's own client would."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from airflow_provider_layout.catalogs import raw
from airflow_provider_layout.catalogs.base import Parameters
from airflow_provider_layout.catalogs.client import MetastoreClient
from airflow_provider_layout.catalogs.raw import Raw
from airflow_provider_layout.catalogs.records import Record, StoredSpec
from airflow_provider_layout.catalogs.services.base import Service, partition_columns
from airflow_provider_layout.catalogs.services.descriptors import descriptor, is_inherited
from airflow_provider_layout.catalogs.services.tables import table_record
from airflow_provider_layout.model.errors import CatalogError


class ServiceClient(MetastoreClient):
    def __init__(self, service: Service) -> None:
        self._service = service
        self.title = service.title

    def database_names(self) -> list[str]:
        return self._service.databases()

    def database_exists(self, database: str) -> bool:
        return self._service.database(database) is not None

    def database_location(self, database: str) -> str | None:
        return (self._service.database(database) or {}).get("locationUri")

    def table_names(self, database: str) -> list[str]:
        return self._service.tables(database)

    def table_exists(self, database: str, name: str) -> bool:
        return self._service.table(database, name) is not None

    def table(self, database: str, name: str) -> Record | None:
        table = self._service.table(database, name)
        return table and table_record(table)

    def table_parameters(self, database: str, name: str) -> Parameters:
        return _parameters(self._table(database, name))

    def edit_table_parameters(
        self, database: str, name: str, edit: Callable[[Parameters], Parameters], buckets: Raw | None = None
    ) -> None:
        for _ in range(raw.EDITS_OF_A_BUSY_TABLE):
            edited = raw.edited_table(lambda: self._table(database, name), _parameters, edit)
            if not edited or self._service.set_parameters(*edited, buckets):
                return
        cause = f"others kept altering it in {self.title} just before this run could"
        raise CatalogError(f"{database}.{name}", cause, "Run again.")

    def partition_names(self, database: str, name: str) -> list[str]:
        return sorted(self._service.partition_names(self._table(database, name)))

    def partitions(
        self, database: str, name: str, specs: Sequence[StoredSpec] | None = None, *, whole: bool = False
    ) -> list[Record]:
        found = self._partitions(self._table(database, name), specs, whole=whole)
        return [record | {"details": raw.details(stored["sd"])} if whole else record for stored, record in found]

    def create_partitions(self, database: str, name: str, records: Sequence[Record]) -> None:
        table = self._table(database, name)
        partitions = [
            {
                "values": [record["spec"][column] for column in partition_columns(table)],
                "createTime": 0,
                "lastAccessTime": record.get("lastAccessTime", 0) // 1000,
                "parameters": record["parameters"],
                "sd": descriptor(table["sd"], record),
            }
            for record in records
        ]
        self._service.add_partitions(table, partitions)

    def alter_partitions(
        self, database: str, name: str, specs: Sequence[StoredSpec], edit: Callable[[Record], Record]
    ) -> None:
        table, altered = self._table(database, name), []
        for partition, record in self._partitions(table, specs, whole=True):
            fields, changes = edit(record), dict[str, object]()
            if "parameters" in fields:
                changes["parameters"] = raw.stamped(fields["parameters"])
            if "createTime" in fields:
                changes["createTime"] = fields["createTime"] // 1000
            if "storage" in fields and is_inherited(partition["sd"], table["sd"]):
                changes["sd"] = descriptor(partition["sd"], fields)
            if "buckets" in fields:
                changes["sd"] = partition["sd"] | fields["buckets"]
            if (new := partition | changes) != partition:
                altered.append(new)
        if altered:
            self._service.alter_partitions(table, altered)

    def drop_partition(self, database: str, name: str, spec: StoredSpec) -> None:
        self._service.drop_partition(database, name, list(spec.values()))

    def _table(self, database: str, name: str) -> Raw:
        if table := self._service.table(database, name):
            return table
        raise CatalogError(f"{database}.{name}", f"it is no longer in {self.title}", "Check who dropped or renamed it.")

    def _partitions(self, table: Raw, specs: Sequence[StoredSpec] | None, *, whole: bool) -> list[tuple[Raw, Record]]:
        columns = partition_columns(table)
        if specs is not None:
            distinct = dict.fromkeys(tuple(spec[column] for column in columns) for spec in specs)
            specs = [dict(zip(columns, values, strict=True)) for values in distinct]
        found = self._service.partitions(table, specs, whole=whole)
        return [(stored, raw.partition_record(stored, columns, lambda: table["sd"]["location"])) for stored in found]


def _parameters(table: Raw) -> Parameters:
    return dict(table["parameters"] or {})
