"""The adapters that a run works through."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from airflow_provider_layout.catalogs.base import Catalog
from airflow_provider_layout.catalogs.selection import Selector
from airflow_provider_layout.model.errors import NeedsSpark
from airflow_provider_layout.model.requests import Request, Settings
from airflow_provider_layout.model.rewriting import FileGroup
from airflow_provider_layout.model.table import Table
from airflow_provider_layout.runners.base import Runner
from airflow_provider_layout.runners.copier import Copier
from airflow_provider_layout.stores import Store

if TYPE_CHECKING:
    from airflow_provider_layout.catalogs.iceberg.base import Version
    from airflow_provider_layout.checks.base import Observer


class Engine(ABC):
    name = "spark"
    reason: str | None = None
    """Why this one was chosen, if it knows."""
    is_limited = False
    """Whether it can have an `objection`."""
    flags: tuple[str, ...] = ()
    """Those with which the command reaches the same metastore and storage."""
    errors: tuple[type[Exception], ...] = ()
    """What its adapters raise, besides `OSError`, when a service that they talk to fails."""

    @property
    @abstractmethod
    def catalog(self) -> Catalog: ...

    @property
    @abstractmethod
    def selector(self) -> Selector: ...

    @property
    @abstractmethod
    def copier(self) -> Copier: ...

    @property
    @abstractmethod
    def observer(self) -> Observer: ...

    @property
    def has_catalog(self) -> bool:
        """Spark Connect has only its observer."""
        return True

    def limited_by(self, settings: Settings) -> Engine:
        """The same adapters, for a table whose settings are not the run's."""
        return self

    def refresh(self, table: Table) -> None:
        """Make the caller's own session forget what it has cached of a table."""
        self.catalog.refresh(table)

    def require_able(self, request: Request) -> None:  # noqa: B027
        """Refuse a request that this engine cannot serve, before anything is looked at."""

    def prepare(self, request: Request) -> None:  # noqa: B027
        """Begin in the background what the request is likely to need."""

    def objection(self, size: int = 0, groups: Sequence[FileGroup] = ()) -> str | None:
        """Why it takes Spark to read this many bytes, or to rewrite these groups."""
        return None

    def require_small(self, size: int) -> None:
        """For bytes that are about to be read, even in a dry run."""
        if reason := self.objection(size):
            raise NeedsSpark(reason)

    @abstractmethod
    def store(self, location: str) -> Store:
        """The one that holds a location."""

    @abstractmethod
    def runner(self, store: Store, work_dir: str) -> Runner: ...

    def iceberg(self, table: Table) -> Version:
        """An Iceberg table of the catalog's, as it is now."""
        from airflow_provider_layout.catalogs.iceberg.direct import DirectVersion

        return DirectVersion(self.catalog, self.store, table.name)

    def spark_settings(self) -> Mapping[str, str]:
        """All that are known, as they are now."""
        return {}

    @abstractmethod
    def setting(self, key: str, *, at_start: bool = False) -> str | None:
        """One of Spark's, as it is now or as the application was started with it."""

    @abstractmethod
    def broadcast_threshold(self) -> int: ...
