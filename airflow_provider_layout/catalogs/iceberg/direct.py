"""Reads an Iceberg table with no JVM, from the metadata file that its metastore names. It never commits."""

from __future__ import annotations

import gzip
from collections.abc import Callable
from functools import cache
from typing import NoReturn

from airflow_provider_layout.catalogs.base import Catalog
from airflow_provider_layout.catalogs.iceberg.base import CHANGES_NEED_SPARK, METADATA_LOCATION, Version
from airflow_provider_layout.catalogs.iceberg.metadata import parse_metadata
from airflow_provider_layout.model.errors import LayoutError, NeedsSpark, Refused, describe
from airflow_provider_layout.model.iceberg import ContentFile, Snapshot
from airflow_provider_layout.stores import Store
from airflow_provider_layout.stores.roots import ROOT

_GZIP = b"\x1f\x8b"


class DirectVersion(Version):
    def __init__(self, catalog: Catalog, store: Callable[[str], Store], name: str) -> None:
        self._catalog, self._open_store, self._name = catalog, store, name
        self._store_at = cache(store)
        if not (location := catalog.parameters(name).get(METADATA_LOCATION)):
            cause = "it is an Iceberg table whose metadata another catalog keeps"
            raise Refused(name, cause, "Use Iceberg's own maintenance, through that catalog.")
        content = self._read(location)
        self.metadata = parse_metadata(name, gzip.decompress(content) if content.startswith(_GZIP) else content)

    def files(self, snapshot: Snapshot) -> list[ContentFile]:
        try:
            from airflow_provider_layout.catalogs.iceberg.manifests import read_manifests
        except ModuleNotFoundError as error:
            remedy = "Install this provider with its extra iceberg, or set engine to spark."
            raise Refused(self._name, f"it is an Iceberg table, and {error.name} is missing", remedy) from error
        if not (location := snapshot.manifest_list):
            raise NeedsSpark("its snapshot has no manifest list")
        try:
            return read_manifests(location, self._read, self._store(location))
        except (OSError, NeedsSpark, LayoutError):
            raise
        except Exception as error:  # Its decoders have no error of their own for damaged bytes.
            cause = f"the manifests of {location} cannot be read: {describe(error)}"
            raise LayoutError(self._name, cause, "Check whether Spark can read the table.") from error

    def editor(self) -> NoReturn:
        raise NeedsSpark(CHANGES_NEED_SPARK)

    def latest(self) -> DirectVersion:
        return DirectVersion(self._catalog, self._open_store, self._name)

    def _read(self, location: str) -> bytes:
        store = self._store(location)
        return store.read(store.canonical(location))

    def _store(self, location: str) -> Store:
        root = ROOT.match(location)
        return self._store_at(f"{root[0]}/" if root else "/")
