"""The checks that a new file's footer passes, whichever way the file was made."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from airflow_provider_layout.formats.arrow.nesting import flat_types
from airflow_provider_layout.formats.arrow.verification import VerificationFailed
from airflow_provider_layout.formats.parquet.arrow.column_types import with_room_for
from airflow_provider_layout.formats.parquet.arrow.footers import has_schema_of


def compare_footers(footers: Sequence[Any], like: Any, rows: int | None) -> None:
    if any(not has_schema_of(footer, like) for footer in footers):
        raise VerificationFailed("its schema is not that of the old files")
    if any(footer.metadata != like.metadata and _keys(footer) != _keys(like) for footer in footers):
        raise VerificationFailed("its footer keys are not those of the old files")
    if rows is not None and (count := sum(footer.num_rows for footer in footers)) != rows:
        raise VerificationFailed(f"it has {count:,} rows, and the old files' footers say {rows:,}")


def _keys(footer: Any) -> dict[bytes, bytes]:
    """With the one change that a new file may need made to all."""
    categorical = any(map(pa.types.is_dictionary, flat_types(footer.schema.to_arrow_schema())))
    return with_room_for(2**31 if categorical else 0, footer.metadata or {})
