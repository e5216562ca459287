"""Everything without a JVM. Each adapter is imported when first used, so that a run pays only for what it needs."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn

from airflow_provider_layout.catalogs.base import Catalog
from airflow_provider_layout.catalogs.selection import Selector
from airflow_provider_layout.engines.base import Engine
from airflow_provider_layout.model.errors import CatalogError, InvalidArgument, NeedsSpark
from airflow_provider_layout.model.metastore import Metastore, parse_metastore, without_password
from airflow_provider_layout.model.reports import format_size
from airflow_provider_layout.model.requests import Request, Settings
from airflow_provider_layout.model.rewriting import FileGroup
from airflow_provider_layout.model.table import Table
from airflow_provider_layout.planning.engines import NO_METASTORE, local_limit
from airflow_provider_layout.runners.local.fork_server import REWRITING
from airflow_provider_layout.runners.local.pool import Pool
from airflow_provider_layout.runners.local.runner import LocalRunner
from airflow_provider_layout.stores import Store
from airflow_provider_layout.stores.aws import Aws
from airflow_provider_layout.stores.clouds import Clouds
from airflow_provider_layout.stores.direct import open_direct_store

if TYPE_CHECKING:
    from airflow_provider_layout.checks.base import Observer

DEFAULT_DATABASE = "spark.sql.catalog.spark_catalog.defaultDatabase"

_COPY = "a new table is written by Spark"


@dataclass(frozen=True)
class Access:
    """The ways to a metastore and to storage that need no Spark."""

    metastore: Metastore | None = None
    aws: Aws = field(default_factory=Aws)
    """For S3."""
    glue: Aws | None = None
    """For Glue, if it is not reached as S3 is."""
    flags: tuple[str, ...] = ()
    """Those that give the command the same access. They hold no credential."""
    clouds: Clouds = field(default_factory=Clouds)

    @staticmethod
    def by_uri(uri: str | None) -> Access:
        if uri is None:
            return Access()
        try:
            return Access(parse_metastore(uri), flags=("--metastore", without_password(uri)))
        except ValueError as error:
            raise InvalidArgument("airflow-layout", f"metastore is wrong: {error}", "Correct its URI.") from None


@dataclass(frozen=True)
class Session:
    """The caller's running Spark session, in whose place the engine works."""

    conf: Mapping[str, str] = field(repr=False)
    """Its settings as they are now."""
    refresh: Callable[[Table], None]


class DirectEngine(Engine):
    """What only Spark can do, or do exactly, raises `NeedsSpark`. Threads may share it."""

    name = "local"
    is_limited = True
    errors = (CatalogError,)

    def __init__(
        self,
        access: Access | None = None,
        conf: Mapping[str, str] | None = None,
        max_bytes: int | None = None,
        session: Session | None = None,
    ) -> None:
        """`conf` has the Spark settings that a job would start with. Work of more than `max_bytes` is left to Spark."""
        self._access = access or Access()
        self._at_start = dict(conf or {})
        self._conf = self._at_start | dict(session.conf if session else {})
        self._session = session
        self._max_bytes = max_bytes
        self._pool = Pool()
        self._catalog: Catalog | None = None
        self._lock = threading.Lock()
        self.flags = self._access.flags
        self.reason = "it needs no Spark" + (f", and its work is within {format_size(max_bytes)}" if max_bytes else "")

    @property
    def catalog(self) -> Catalog:
        if not (metastore := self._access.metastore):
            raise NeedsSpark(NO_METASTORE)
        from airflow_provider_layout.catalogs.direct import open_catalog

        aws, database = self._access.glue or self._access.aws, self._conf.get(DEFAULT_DATABASE, "default")
        with self._lock:
            self._catalog = self._catalog or open_catalog(metastore, aws, database)
            return self._catalog

    @cached_property
    def selector(self) -> Selector:
        from airflow_provider_layout.catalogs.predicates.selector import DirectSelector

        return DirectSelector(self._conf)

    @property
    def copier(self) -> NoReturn:
        raise NeedsSpark(_COPY)

    @property
    def observer(self) -> Observer:
        from airflow_provider_layout.checks.direct.observer import DirectObserver

        return DirectObserver(self.catalog, self.selector, self.store, self.runner, self._conf, self.require_small)

    def limited_by(self, settings: Settings) -> DirectEngine:
        """Only the original is to be closed."""
        limited = copy.copy(self)
        limited._catalog = self.catalog
        limited._max_bytes = local_limit(settings, names_spark=self._max_bytes is not None)
        return limited

    def refresh(self, table: Table) -> None:
        if self._session:
            self._session.refresh(table)

    def require_able(self, request: Request) -> None:
        if request.operation == "rebucket" and getattr(request, "into", None):
            raise NeedsSpark(_COPY)

    def prepare(self, request: Request) -> None:
        if request.operation in REWRITING:
            self._pool.prepare()

    def objection(self, size: int = 0, groups: Sequence[FileGroup] = ()) -> str | None:
        if self._max_bytes is not None and size > self._max_bytes:
            return f"it has {format_size(size)} to read, and max_local_bytes is {format_size(self._max_bytes)}"
        return next(filter(None, (group.needs_jvm for group in groups)), None)

    def store(self, location: str) -> Store:
        with self._lock:  # boto3's sessions are not for several threads.
            return open_direct_store(location, self._conf, self._access.aws, self._access.clouds)

    def runner(self, store: Store, work_dir: str) -> LocalRunner:
        case_sensitive = self._conf.get("spark.sql.caseSensitive", "").strip().lower() == "true"
        return LocalRunner(self._pool, store, work_dir, case_sensitive=case_sensitive)

    def spark_settings(self) -> Mapping[str, str]:
        return self._conf

    def setting(self, key: str, *, at_start: bool = False) -> str | None:
        return (self._at_start if at_start else self._conf).get(key)

    def broadcast_threshold(self) -> int:
        from airflow_provider_layout.planning.join_settings import BROADCAST_THRESHOLD, read

        return read({key: value for key, value in self._conf.items() if key == BROADCAST_THRESHOLD}).broadcast_threshold

    def close(self) -> None:
        self._pool.close()
        if self._catalog:
            self._catalog.close()
