"""A table's state as delta-rs reads it from a copy of the log. So it needs no credentials, and any store will do."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from airflow_provider_layout.model.errors import LayoutError, Refused, describe
from airflow_provider_layout.model.names import Spec
from airflow_provider_layout.model.table import Table


@dataclass(frozen=True)
class Added:
    path: str
    """As the log spells it."""
    size: int
    modified_ms: int
    rows: int | None
    spec: Spec


@dataclass(frozen=True, kw_only=True)
class State:
    version: int
    fields: list[dict[str, Any]]
    """Those of its schema, in Spark's JSON."""
    partition_by: list[str]
    properties: dict[str, str]
    writer_version: int
    features: frozenset[str]
    files: list[Added]


def read_state(table: Table, segment: Mapping[str, bytes]) -> State:
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaProtocolError

    with tempfile.TemporaryDirectory(prefix="layout-delta-") as copy:
        Path(copy, "_delta_log/_sidecars").mkdir(parents=True)
        for name, content in segment.items():
            Path(copy, "_delta_log", name).write_bytes(content)
        try:
            return _state(DeltaTable(copy))
        except DeltaProtocolError as error:
            cause = f"it is a Delta table that delta-rs cannot read: {describe(error)}"
            raise Refused(table.name, cause, "Use that format's own maintenance.") from None
        except Exception as error:  # Those of its kernel are of no narrower class.
            cause = f"its Delta log cannot be read: {describe(error).replace(copy, table.location)}"
            raise LayoutError(table.name, cause, "Mend the cause and run again.") from error


def _state(table: Any) -> State:
    metadata, protocol = table.metadata(), table.protocol()
    return State(
        version=table.version(),
        fields=json.loads(table.schema().to_json())["fields"],
        partition_by=metadata.partition_columns,
        properties=metadata.configuration,
        writer_version=protocol.min_writer_version,
        features=frozenset((*(protocol.reader_features or ()), *(protocol.writer_features or ()))),
        files=_files(table.get_add_actions(flatten=True), metadata.partition_columns),
    )


def _files(actions: Any, partition_by: list[str]) -> list[Added]:
    if not actions.num_rows:
        return []
    names = ["path", "size_bytes", "modification_time", "num_records", *(f"partition.{c}" for c in partition_by)]
    return [
        Added(path, size, modified, rows, dict(zip(partition_by, map(_printed, values), strict=True)))
        for path, size, modified, rows, *values in zip(*(actions[name].to_pylist() for name in names), strict=True)
    ]


def _printed(value: object) -> str | None:
    return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)
