"""The record batches in which `ArrowFormat.read_keys` hands keys to Spark."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

_TYPES = {"tinyint": pa.int8(), "smallint": pa.int16(), "int": pa.int32(), "bigint": pa.int64(), "string": pa.string()}


def key_schema(keys: Sequence[tuple[str, str]]) -> Any:
    return pa.schema([("file", pa.int32()), *((f"key{i}", _TYPES[kind]) for i, (_, kind) in enumerate(keys))])
