"""A table's state as delta-rs reads it."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlsplit

from airflow_provider_layout.commit.target import Target
from airflow_provider_layout.model.errors import LayoutError, Refused, describe
from airflow_provider_layout.model.names import Spec

_OWN = "Use that format's own maintenance."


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
    id: str
    version: int
    fields: list[dict[str, Any]]
    """Those of its schema, in Spark's JSON."""
    partition_by: list[str]
    properties: dict[str, str]
    writer_version: int
    features: frozenset[str]
    files: list[Added]


def read_state(target: Target, version: int | None = None, known: State | None = None) -> State:
    """It returns `known` itself if that is still the state."""
    from deltalake import DeltaTable

    uri, options = _address(target)
    with _explained(target):
        table = DeltaTable(uri, version, options)
        metadata, protocol = table.metadata(), table.protocol()
        if known and (known.id, known.version) == (str(metadata.id), table.version()):
            return known
        return State(
            id=str(metadata.id),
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


def _address(target: Target) -> tuple[str, dict[str, str]]:
    """With the run's own credentials, asked for anew each time since they expire."""
    name, location = target.table.name, target.table.location
    if isinstance(access := target.store.arrow_access(location), str):
        raise Refused(name, f"it is a Delta table, and delta-rs cannot be given the run's access: {access}", _OWN)
    if access.kind == "local":
        return f"file://{quote(location.removeprefix('file:'))}", {}
    if access.kind != "s3":
        raise Refused(name, f"it is a Delta table on {location.partition(':')[0]}, not on local disk or S3", _OWN)
    given, place = dict(access.options), location.partition("://")[2]
    endpoint, is_virtual = str(given["endpoint_override"] or ""), bool(given["force_virtual_addressing"])
    if endpoint and is_virtual:  # delta-rs expects the bucket in such an endpoint.
        parts = urlsplit(endpoint)
        endpoint = parts._replace(netloc=f"{place.partition('/')[0]}.{parts.netloc}").geturl()
    options = {
        "AWS_ACCESS_KEY_ID": given["access_key"],
        "AWS_SECRET_ACCESS_KEY": given["secret_key"],
        "AWS_SESSION_TOKEN": given["session_token"],
        "AWS_REGION": given["region"],
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_VIRTUAL_HOSTED_STYLE_REQUEST": str(is_virtual).lower(),
        "AWS_ALLOW_HTTP": str(endpoint.startswith("http:")).lower(),
        "AWS_EC2_METADATA_DISABLED": "true",
        "proxy_url": given.get("proxy_options"),
        "certificate_path": given.get("tls_ca_file_path"),
    }
    return f"s3://{quote(place)}", {key: str(value) for key, value in options.items() if value}


@contextlib.contextmanager
def _explained(target: Target) -> Iterator[None]:
    from deltalake.exceptions import DeltaProtocolError, TableNotFoundError

    name = target.table.name
    try:
        yield
    except TableNotFoundError:
        cause = f"it is a Delta table with no log at {target.table.location}"
        raise Refused(name, cause, "Check its location.") from None
    except DeltaProtocolError as error:
        raise Refused(name, f"it is a Delta table that delta-rs cannot read: {describe(error)}", _OWN) from None
    except Exception as error:  # Those of its kernel are of no narrower class.
        cause = f"its Delta log cannot be read: {describe(error)}"
        raise LayoutError(name, cause, "Mend the cause and run again.") from error
