"""What the engine asks of a metastore."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.names import Spec, is_path, quote, split_name
from airflow_provider_layout.model.registration import Registration
from airflow_provider_layout.model.table import BucketSpec, Partition, Table

Parameters = dict[str, str]


class Catalog(ABC):
    """No call touches a data file, and each edit changes only the fields that it is about.

    A spec has the table's spelling and order of columns. Its values are text, never patterns.
    """

    @abstractmethod
    def resolve(self, name: str) -> tuple[str, str]:
        """The database and the table that a name stands for, whether or not they exist."""

    @abstractmethod
    def databases(self) -> list[str]: ...

    @abstractmethod
    def tables(self, database: str) -> list[str] | None:
        """The bare names of its tables and views. None if there is no such database."""

    @abstractmethod
    def exists(self, name: str) -> bool: ...

    @abstractmethod
    def table(self, name: str) -> Table:
        """It refuses a name that is no table with a directory."""

    @abstractmethod
    def parameters(self, name: str) -> Parameters:
        """As the metastore holds them, Spark's own among them."""

    @abstractmethod
    def edit_parameters(self, table: Table, edit: Callable[[Parameters], Parameters]) -> None:
        """`edit` may be slow, and is asked again if the table changes meanwhile."""

    @abstractmethod
    def set_hive_buckets(self, table: Table, spec: BucketSpec | None, edit: Callable[[Parameters], Parameters]) -> None:
        """In the table's own record, in one step with `edit_parameters`. `edit` must change some parameter."""

    @abstractmethod
    def set_partition_buckets(self, table: Table, specs: Sequence[Spec], spec: BucketSpec | None) -> None:
        """Hive's, in the records of those partitions that exist."""

    @abstractmethod
    def specs(self, table: Table) -> list[Spec]:
        """Every registered partition. This is many times faster than `partitions`."""

    @abstractmethod
    def partitions(self, table: Table, specs: Sequence[Spec] | None = None) -> list[Partition]:
        """All of them, or those of `specs` that exist."""

    @abstractmethod
    def registrations(self, table: Table, specs: Sequence[Spec]) -> list[tuple[Partition, Registration]]:
        """As `partitions`, each with all that `register` needs to bring it back."""

    @abstractmethod
    def register(self, table: Table, registrations: Sequence[Registration]) -> None:
        """Add those that do not exist.

        One that exists at the same location gets its time of creation back, and its storage unless it has its own.
        """

    @abstractmethod
    def unregister(self, table: Table, spec: Spec) -> None:
        """Drop a partition from the catalog alone, if it is there."""

    @abstractmethod
    def edit_partition_parameters(
        self, table: Table, specs: Sequence[Spec], edit: Callable[[Partition, Parameters], Parameters]
    ) -> None:
        """`edit` may be slow. A partition is left out if it was moved meanwhile, or the same parameters changed."""

    @abstractmethod
    def track_partitions(self, table: Table, directories: Sequence[Registration]) -> None:
        """Register every directory of a table whose readers have so far listed them, and have them ask here.

        `directories` are all of them, for a catalog that cannot list them itself.
        """

    def database_location(self, database: str) -> str | None:
        """Where the database's tables go by default, if it has such a place."""
        return None

    def refresh(self, table: Table) -> None:  # noqa: B027
        """Make the caller's own session forget what it has cached of a table."""

    def close(self) -> None:  # noqa: B027
        """End its connections. A later call makes new ones."""

    def members(self, name: str) -> list[str] | None:
        """The tables and views of the database that `db.*` or `db` names. None if it names a table or a directory."""
        parts = () if is_path(name) else split_name(name)
        if parts[1:] != ("*",) and (len(parts) != 1 or self.exists(name)):
            return None
        if (tables := self.tables(database := parts[0].lower())) is None:
            raise Refused(parts[0], "there is no such table or database", "Check the name.")
        return [full_name(database, table) for table in sorted(tables)]


def full_name(database: str, table: str) -> str:
    return ".".join(part if re.fullmatch(r"\w+", part) else quote(part) for part in (database, table))
