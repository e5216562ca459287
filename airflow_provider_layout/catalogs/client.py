"""What a `HiveCatalog` asks of the way to its metastore."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from airflow_provider_layout.catalogs.base import Parameters
from airflow_provider_layout.catalogs.raw import Raw
from airflow_provider_layout.catalogs.records import Record, StoredSpec


class MetastoreClient(ABC):
    """The names of databases, tables and partition columns are in lower case."""

    title: str
    """What a remedy calls the metastore."""
    named_fetch_cost = 0
    """Fetching a partition by its name takes about as long as this many in a list of all. With 0 it always pays."""

    @abstractmethod
    def database_names(self) -> list[str]: ...

    @abstractmethod
    def database_exists(self, database: str) -> bool: ...

    @abstractmethod
    def database_location(self, database: str) -> str | None:
        """That of one that exists."""

    @abstractmethod
    def table_names(self, database: str) -> list[str]: ...

    @abstractmethod
    def table_exists(self, database: str, name: str) -> bool: ...

    @abstractmethod
    def table(self, database: str, name: str) -> Record | None:
        """The table as Spark sees it, with its `columns` and `hiveBuckets`. Of a view only the `type` is needed."""

    @abstractmethod
    def table_parameters(self, database: str, name: str) -> Parameters:
        """As the metastore holds them, Spark's own among them."""

    @abstractmethod
    def edit_table_parameters(
        self, database: str, name: str, edit: Callable[[Parameters], Parameters], buckets: Raw | None = None
    ) -> None:
        """Change parameters alone, or with `raw.bucket_fields`. `edit` is asked again if the table changes."""

    @abstractmethod
    def partition_names(self, database: str, name: str) -> list[str]: ...

    @abstractmethod
    def partitions(
        self, database: str, name: str, specs: Sequence[StoredSpec] | None = None, *, whole: bool = False
    ) -> list[Record]:
        """All partitions, or those of `specs` that exist. `whole` adds the `details`."""

    @abstractmethod
    def create_partitions(self, database: str, name: str, records: Sequence[Record]) -> None:
        """Register those that do not exist. One without `details` gets the table's storage, with its own location."""

    @abstractmethod
    def alter_partitions(
        self, database: str, name: str, specs: Sequence[StoredSpec], edit: Callable[[Record], Record]
    ) -> None:
        """`edit` gets each fresh record and must be quick. It returns the fields to set, if any.

        They are `parameters`, `createTime`, `buckets` as `raw.bucket_fields`, and `storage` with its `details`. The
        storage is set only on a partition that has none of its own.
        """

    @abstractmethod
    def drop_partition(self, database: str, name: str, spec: StoredSpec) -> None:
        """Unregister one partition, if it exists, and leave its files. `spec` is in the order of the columns."""
