"""Reads the JSON of an Iceberg metadata file, whichever way it was fetched."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.iceberg import MAIN, Metadata, PartitionField, Ref, Snapshot
from airflow_provider_layout.model.table import Column

_VERSIONS = (1, 2, 3)
_FIRST_PARTITION_ID = 1000
_DROPPED = Column("(a dropped column)", "unknown")

Json = Mapping[str, Any]


def parse_metadata(table: str, text: str | bytes) -> Metadata:
    try:
        stored = json.loads(text)
        if (version := stored["format-version"]) not in _VERSIONS:
            raise Refused(table, f"it has version {version} of Iceberg's format", "Use Iceberg's own maintenance.")
        if "encryption.key-id" in stored.get("properties", {}):
            raise Refused(table, "it is an encrypted Iceberg table", "Use Iceberg's own maintenance.")
        return _metadata(stored)
    except (KeyError, TypeError, ValueError) as error:
        cause = f"its Iceberg metadata cannot be read: {type(error).__name__}: {error}"
        raise Refused(table, cause, "Check the file that its metadata_location names.") from error


def _metadata(stored: Json) -> Metadata:
    """Version 1 may have one schema and one spec in place of the lists, and no branches."""
    schemas = {schema.get("schema-id", 0): schema for schema in stored.get("schemas") or [stored["schema"]]}
    schema = schemas[stored.get("current-schema-id", next(iter(schemas)))]
    sources = {key: column for known in (*schemas.values(), schema) for key, column in _columns(known)}
    specs = stored.get("partition-specs") or [{"spec-id": 0, "fields": stored["partition-spec"]}]
    refs = {name: _ref(ref) for name, ref in stored.get("refs", {}).items()}
    if (current := stored.get("current-snapshot-id")) not in (None, -1):
        refs.setdefault(MAIN, Ref(current, is_branch=True))
    return Metadata(
        version=stored["format-version"],
        location=stored["location"].rstrip("/"),
        columns=tuple(sources[item["id"]] for item in schema["fields"]),
        has_identifier=bool(schema.get("identifier-field-ids")),
        specs={spec["spec-id"]: _partition_fields(spec, sources) for spec in specs},
        spec_id=stored.get("default-spec-id", 0),
        sort_orders={
            order["order-id"]: tuple(_sort_key(item, sources) for item in order["fields"])
            for order in stored.get("sort-orders", ())
        },
        sort_order_id=stored.get("default-sort-order-id", 0),
        snapshots={found["snapshot-id"]: _snapshot(found) for found in stored.get("snapshots", ())},
        log=tuple((entry["timestamp-ms"] / 1000, entry["snapshot-id"]) for entry in stored.get("snapshot-log", ())),
        refs=refs,
        properties=stored.get("properties", {}),
    )


def _columns(struct: Json, prefix: str = "") -> Iterator[tuple[int, Column]]:
    for item in struct["fields"]:
        name, kind = prefix + item["name"], item["type"]
        yield item["id"], Column(name, kind if isinstance(kind, str) else f"{kind['type']}<>")
        if not isinstance(kind, str) and kind["type"] == "struct":
            yield from _columns(kind, f"{name}.")


def _partition_fields(spec: Json, sources: Mapping[int, Column]) -> tuple[PartitionField, ...]:
    return tuple(
        PartitionField(item.get("field-id", key), item["name"], item["transform"], _source(item, sources))
        for key, item in enumerate(spec["fields"], _FIRST_PARTITION_ID)
    )


def _sort_key(item: Json, sources: Mapping[int, Column]) -> str:
    name = _source(item, sources).name
    key = name if item["transform"] == "identity" else f"{item['transform']}({name})"
    return key if item["direction"] == "asc" else f"{key} desc"


def _source(item: Json, sources: Mapping[int, Column]) -> Column:
    return sources.get(item["source-id"], _DROPPED)


def _snapshot(stored: Json) -> Snapshot:
    return Snapshot(
        stored["snapshot-id"],
        stored.get("parent-snapshot-id"),
        stored["timestamp-ms"] / 1000,
        stored.get("summary", {}),
        stored.get("manifest-list"),
    )


def _ref(stored: Json) -> Ref:
    max_age, max_snapshot_age = (stored.get(f"max-{kind}-age-ms") for kind in ("ref", "snapshot"))
    return Ref(
        stored["snapshot-id"],
        stored["type"].lower() == "branch",
        max_age and max_age / 1000,
        max_snapshot_age and max_snapshot_age / 1000,
        stored.get("min-snapshots-to-keep"),
    )
