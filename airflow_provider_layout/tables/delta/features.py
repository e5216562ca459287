"""What a Delta table asks of its writers. One that asks for more than is known here is left alone."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import timedelta

from airflow_provider_layout.tables.delta.reading import State
from airflow_provider_layout.tables.delta.statistics import Path, leaves

RETENTION = "delta.deletedFileRetentionDuration"

_NEWEST_WRITER = 7
_HARMLESS = {
    *("appendOnly", "invariants", "checkConstraints", "changeDataFeed", "generatedColumns", "identityColumns"),
    *("allowColumnDefaults", "timestampNtz", "domainMetadata", "vacuumProtocolCheck", "columnMapping"),
}
"""These ask nothing of a commit that changes no row. Whether columns are mapped is told by a property."""
_TITLES = {"deletionVectors": "deletion vectors", "clustering": "liquid clustering", "rowTracking": "row tracking"}
_PROPERTIES = {
    "delta.columnMapping.mode": "column mapping",
    "delta.compatibility.symlinkFormatManifest.enabled": "manifests for other readers",
    "delta.universalFormat.enabledFormats": "UniForm",
}
_UNITS = ("week", "day", "hour", "minute", "second", "millisecond", "microsecond")
_TERM = rf"([0-9]{{1,8}})\s+({'|'.join(_UNITS)})s?\s*"


def obstacle(state: State) -> str | None:
    found = [_TITLES.get(feature, f"the feature {feature}") for feature in sorted(state.features - _HARMLESS)]
    properties = _lowered(state.properties)
    found += [
        title for key, title in _PROPERTIES.items() if properties.get(key.lower(), "") not in ("", "none", "false")
    ]
    found += [f"writer version {state.writer_version}"] if state.writer_version > _NEWEST_WRITER else []
    found += [f"a {RETENTION} that is not understood"] if retention(state.properties) is None else []
    return f"it is a Delta table with {' and '.join(found)}" if found else None


def retention(properties: Mapping[str, str]) -> timedelta | None:
    text = _lowered(properties).get(RETENTION.lower(), "1 week").removeprefix("interval").strip()
    if not re.fullmatch(f"(?:{_TERM})+", text):
        return None
    return sum((timedelta(**{f"{unit}s": int(count)}) for count, unit in re.findall(_TERM, text)), timedelta())


def indexed(state: State) -> list[Path]:
    """The columns of which the table asks for statistics."""
    properties = _lowered(state.properties)
    paths = [path for path, _ in leaves(state.fields) if path[0] not in state.partition_by]
    if named := properties.get("delta.dataskippingstatscolumns"):
        prefixes = tuple(f"{name.strip().replace('`', '')}." for name in named.split(","))
        return [path for path in paths if f"{'.'.join(path).lower()}.".startswith(prefixes)]
    count = properties.get("delta.dataskippingnumindexedcols", "32")
    return paths[: int(count)] if count.isdecimal() else paths if count == "-1" else []


def _lowered(properties: Mapping[str, str]) -> dict[str, str]:
    return {key.lower(): value.strip().lower() for key, value in properties.items()}
