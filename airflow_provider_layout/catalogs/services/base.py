"""The calls that Hive's metastore and Glue have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from airflow_provider_layout.catalogs.base import Parameters
from airflow_provider_layout.catalogs.raw import Raw
from airflow_provider_layout.catalogs.records import StoredSpec

MAY_BE_APPLIED = "The edit may have been made all the same, which the next run or recover finds out."


class Service(ABC):
    """Any thread may call it. An edit whose outcome is unknown is never sent again, and raises `CatalogError`.

    A record that is read, changed and written keeps every field that was not changed, also those with no name here.
    """

    title: str

    @abstractmethod
    def databases(self) -> list[str]: ...

    @abstractmethod
    def database(self, database: str) -> Raw | None: ...

    @abstractmethod
    def tables(self, database: str) -> list[str]: ...

    @abstractmethod
    def table(self, database: str, name: str) -> Raw | None: ...

    @abstractmethod
    def set_parameters(self, table: Raw, parameters: Parameters, storage: Raw | None = None) -> bool:
        """False if the service saw that the table has changed since it was read, and so did nothing.

        `storage` has fields of its storage descriptor to set in the same call.
        """

    @abstractmethod
    def partition_names(self, table: Raw) -> list[str]: ...

    @abstractmethod
    def partitions(self, table: Raw, specs: Sequence[StoredSpec] | None, *, whole: bool) -> list[Raw]:
        """All, or those of `specs` that exist. Unless `whole`, they may lack fields, and must not be written."""

    @abstractmethod
    def add_partitions(self, table: Raw, partitions: Sequence[Raw]) -> None:
        """Those that do not exist."""

    @abstractmethod
    def alter_partitions(self, table: Raw, partitions: Sequence[Raw]) -> None: ...

    @abstractmethod
    def drop_partition(self, database: str, name: str, values: Sequence[str]) -> None:
        """If it exists. Its files stay."""

    @abstractmethod
    def close(self) -> None: ...


def partition_columns(table: Raw) -> list[str]:
    return [column["name"].lower() for column in table["partitionKeys"] or ()]


def name_of(table: Raw) -> str:
    return f"{table['dbName']}.{table['tableName']}"
