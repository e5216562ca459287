"""The table or directory that a request names, with the adapters that reach it."""

from __future__ import annotations

import dataclasses
from functools import cached_property
from urllib.parse import urlsplit

from airflow_provider_layout.catalogs.base import Catalog
from airflow_provider_layout.commit.registry import Registry
from airflow_provider_layout.commit.workdir import WorkDir
from airflow_provider_layout.engines.context import Context
from airflow_provider_layout.model.errors import LayoutError, Refused
from airflow_provider_layout.model.names import is_path
from airflow_provider_layout.model.table import Table
from airflow_provider_layout.runners.base import Runner
from airflow_provider_layout.stores import Store


class Target:
    """Every location that comes from here is spelled the store's one way."""

    def __init__(self, context: Context, name: str | Table) -> None:
        self.context = context
        self.engine = context.engine
        if isinstance(found := name, str):
            found = Table(name=found, location=found) if is_path(found) else self.catalog.table(found)
        self.store = self.engine.store(found.location)
        self.table = dataclasses.replace(found, location=self.store.canonical(found.location))
        self._other_stores: dict[tuple[str, str], Store] = {}

    @property
    def catalog(self) -> Catalog:
        return self.engine.catalog

    @cached_property
    def work(self) -> WorkDir:
        """It refuses if there is no place for one."""
        return WorkDir.of(self.store, self.table, self.context.settings.work_dir, self.command("recover"))

    @cached_property
    def runner(self) -> Runner:
        return self.engine.runner(self.store, self.work.location)

    @cached_property
    def registry(self) -> Registry:
        return Registry(self.catalog, self.store, lambda: self.table)

    def current(self) -> Table:
        """The same table, as the metastore has it now."""
        if not self.table.in_metastore:
            return self.table
        found = self.catalog.table(self.table.name)
        if (found.created, self.store.canonical(found.location)) != (self.table.created, self.table.location):
            raise LayoutError(found.name, "it was replaced or moved meanwhile", "Run again.")
        return dataclasses.replace(found, location=self.table.location)

    def reload(self) -> None:
        self.table = self.current()

    def refresh(self) -> None:
        """Make the caller's own session forget the files that it has listed."""
        if self.table.in_metastore:
            self.engine.refresh(self.table)

    def store_of(self, location: str) -> Store:
        """A partition may lie on another file system than its table."""
        if self.store.holds(location):
            return self.store
        # Opening one copies all of Hadoop's settings, and a table may keep thousands of old partitions elsewhere.
        if (system := urlsplit(location)[:2]) not in self._other_stores:
            try:
                self._other_stores[system] = self.engine.store(location)
            except Refused as refusal:  # That is this partition's failure, and no reason to refuse the table.
                raise OSError(f"{refusal.cause}. {refusal.remedy}") from refusal
        return self._other_stores[system]

    def require_directory(self) -> None:
        if not self.table.in_metastore and not ((entry := self.store.stat(self.table.location)) and entry.is_directory):
            raise Refused(self.table.name, "there is no such directory", "Check the path.")

    def command(self, verb: str, *arguments: str) -> str:
        return self.context.command(verb, self.table.name, *arguments)
