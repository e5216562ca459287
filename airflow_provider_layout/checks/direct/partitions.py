"""Finds a table's registered partitions, and looks into them."""

from __future__ import annotations

import dataclasses

from airflow_provider_layout.catalogs.base import Catalog
from airflow_provider_layout.catalogs.selection import Selector, resolve_spec
from airflow_provider_layout.checks.direct import contents, listing
from airflow_provider_layout.checks.direct.listing import OpenStore
from airflow_provider_layout.checks.partitions import match
from airflow_provider_layout.model.errors import NeedsSpark
from airflow_provider_layout.model.names import Spec, partition_name
from airflow_provider_layout.model.readiness import CheckPartitionsRequest
from airflow_provider_layout.model.table import Partition, Table
from airflow_provider_layout.planning.partitions import is_text, key
from airflow_provider_layout.planning.readiness import ObservedPartition


def find_registered(
    catalog: Catalog, selector: Selector, table: Table, request: CheckPartitionsRequest
) -> tuple[dict[str, list[Partition]], list[Spec]]:
    """By the name that a reader knows each under, the partitions that match. And the specs that match none."""
    if not table.tracks_partitions:
        return {}, match(selector, table, request, [])[1]
    if all(map(is_text, table.partition_columns)) and request.names_each_partition(table):
        # Text has only one spelling, so not even the names of the others are needed.
        fetched = catalog.partitions(table, [resolve_spec(table, spec) for spec in request.partitions or ()])
    else:
        named, _ = match(selector, table, request, catalog.specs(table))
        fetched = catalog.partitions(table, [spec for found in named for spec in found.registered])
    by_key = {key(partition.spec): partition for partition in fetched}
    matches, missing = match(selector, table, request, [partition.spec for partition in by_key.values()])
    return {partition_name(m.spec): [by_key[key(spec)] for spec in m.registered] for m in matches}, missing


def observe(
    open_store: OpenStore, table: Table, found: dict[str, list[Partition]], success_file: str | None
) -> list[ObservedPartition]:
    for partition in (partition for partitions in found.values() for partition in partitions):
        if partition.format not in (None, table.format):
            raise NeedsSpark(f"{partition.name} of {table.name} has another format than its table")
    places = {name: {partition.location for partition in partitions} for name, partitions in found.items()}
    listed = listing.below(open_store, {place for of_one in places.values() for place in of_one})

    def observe_one(name: str) -> ObservedPartition:
        files = sorted({file for place in places[name] for file in listed[place]})
        if listing.is_read_by_hive(table):
            files = [file for file in files if file.directory in places[name]]
        seen = ObservedPartition(name, tuple(files))
        if not files or seen.fenced:
            return seen
        markers = {f"{file.directory}/{success_file}" for file in files}
        marked = bool(success_file) and all(_exists(open_store, marker) for marker in markers)
        return _with_rows(open_store, table, dataclasses.replace(seen, has_success_file=marked), places[name])

    return list(open_store(next(iter(listed))).each(observe_one, places)) if listed else []


def _exists(open_store: OpenStore, location: str) -> bool:
    store = open_store(location)
    return store.stat(store.canonical(location)) is not None


def _with_rows(open_store: OpenStore, table: Table, seen: ObservedPartition, places: set[str]) -> ObservedPartition:
    if seen.surely_has_rows:
        return dataclasses.replace(seen, has_rows=True)
    # As Spark does, it starts with the largest, and reads nothing in a subdirectory.
    for file in sorted((file for file in seen.files if file.directory in places), key=lambda file: -file.size):
        store = open_store(file.location)
        try:
            if contents.has_rows(table, file.name, store.read(store.canonical(file.location))):
                return dataclasses.replace(seen, has_rows=True)
        except (ValueError, FileNotFoundError) as error:
            why = "it is gone" if isinstance(error, FileNotFoundError) else error
            return dataclasses.replace(seen, unreadable=f"{file.location} cannot be read: {why}")
    return seen
