"""Which ORC files are of one kind, and which cannot be rewritten."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from airflow_provider_layout.model.rewriting import FileGroup, Footer
from airflow_provider_layout.model.table import parent
from airflow_provider_layout.planning.footers import SPARK_VERSION, calendar_era, digest

Facts = dict[str, Any]
"""What `Source.describe` in the Java says of a file, or `Jobs.scan` after reading its rows. Or else an `error`."""

QUERY_KEYS = ("presto_query_id", "trino_query_id")
"""They name the query that wrote one file. No reader acts on them, and a new file has none."""
_VERSION_KEYS = ("presto_version", "trino_version", "presto.writer.version", "trino.writer.version")


def footers_of(
    locations: Sequence[str], described: Sequence[Facts], is_readable: Callable[[str], bool]
) -> list[Footer | str]:
    """Or why a file is left alone. `is_readable` says whether Spark reads a file, and is asked once a kind."""
    verdicts: dict[str, bool] = {}
    found: list[Footer | str] = []
    previous, kind = None, ""
    for location, facts in zip(locations, described, strict=True):
        if reason := _obstacle(facts):
            found.append(reason)
            continue
        # Neighbours are mostly alike, and comparing is much quicker than a digest.
        if (meaning := _meaning(facts)) != previous:
            previous, kind = meaning, kind_of(facts)
        if kind not in verdicts:
            verdicts[kind] = is_readable(location)
        found.append(
            _footer(facts, kind) if verdicts[kind] else f"Spark cannot read its types: {facts['schema'][:500]}"
        )
    return found


def with_neighbours_zones(locations: Sequence[str], found: Sequence[Footer | str]) -> list[Footer | str]:
    """A file with no stripes has no zone, and merges with a neighbour in any."""
    if all(footer.rows for footer in found if isinstance(footer, Footer)):
        return list(found)
    kinds = {
        (parent(location), without_zone(footer.kind)): footer.kind
        for location, footer in zip(locations, found, strict=True)
        if isinstance(footer, Footer) and footer.rows
    }
    return [
        dataclasses.replace(footer, kind=kinds.get((parent(location), without_zone(footer.kind)), footer.kind))
        if isinstance(footer, Footer) and not footer.rows
        else footer
        for location, footer in zip(locations, found, strict=True)
    ]


def kind_of(facts: Facts) -> str:
    """Equal for files whose stored values mean the same to every reader."""
    *rest, zones = _meaning(facts)
    return f"{digest(*rest)}-{digest(zones)}"


def without_zone(kind: str) -> str:
    return kind.partition("-")[0]


def model_of(group: FileGroup) -> str:
    """The input that the new files take after. One with no rows would have no zone."""
    rows = [item.footer.rows for item in group.inputs]
    return group.locations[rows.index(max(rows))]


def orc_codec(codec: str) -> str:
    """ORC's own name for the codec of a `Footer`."""
    return "NONE" if codec == "uncompressed" else codec.upper()


def is_positional(names: Sequence[str]) -> bool:
    """Whether only the table can name a file's columns, as with those that Hive wrote before 2.0."""
    return all(name.lower().startswith("_col") for name in names)


def _meaning(facts: Facts) -> tuple[object, ...]:
    keys = {key: value for key, value in facts["keys"].items() if key not in QUERY_KEYS + _VERSION_KEYS}
    if SPARK_VERSION in keys:
        keys[SPARK_VERSION] = calendar_era(keys[SPARK_VERSION])
    # Spark keeps in attributes the types that ORC lacks, such as TIMESTAMP_NTZ.
    return facts["schema"], facts["attributes"], keys, facts["calendar"], facts["zones"]


def _obstacle(facts: Facts) -> str | None:
    if "error" in facts:
        return f"its footer cannot be read: {facts['error'][:500]}"
    if facts["encrypted"]:
        return "it is encrypted"
    if facts["version"] not in ("0.11", "0.12"):
        return f"its file version is {facts['version']}, which no release of ORC promises to read"
    if not facts["columns"]:
        return f"its rows have no columns: their type is {facts['schema']}"
    if len(facts["zones"]) > 1:
        return f"its stripes were written in different time zones: {', '.join(facts['zones'])}"
    if "hive.acid.key.index" in facts["keys"]:
        return "it is a file of a Hive ACID table, whose footer lists its stripes"
    return None


def _footer(facts: Facts, kind: str) -> Footer:
    return Footer(
        kind=kind,
        rows=facts["rows"],
        data_bytes=facts["bytes"],
        columns=tuple(facts["columns"]),
        codec="uncompressed" if facts["codec"] == "NONE" else facts["codec"].lower(),
        bloom_columns=tuple(facts["blooms"]),
        needs_spark=facts.get("needs_spark", "pyarrow has not read their footers"),
    )
