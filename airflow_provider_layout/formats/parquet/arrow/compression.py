"""How hard each column is compressed. A file does not say how hard its writer tried."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_layout.formats.parquet.arrow.footers import open_parquet

LEVELS = {"gzip": (1, 6), "zstd": (1, 3)}
"""The quickest, and Spark's. pyarrow's own for gzip is 9, which takes ten times as long as that."""
MAX_GROWTH = 1.04
_TRIAL_ROWS, _TRIAL_BYTES = 5000, 8 * 2**20


def levels(table: Any, paths: Sequence[str], options: Mapping[str, Any]) -> int | dict[str, int] | None:
    """Spark's level, but the quickest for the columns of which a trial shows that it does nearly as well."""
    if options["compression"] not in LEVELS:
        return None
    quickest, usual = LEVELS[options["compression"]]
    if table.num_rows < 10 * _TRIAL_ROWS:
        return usual
    rows = min(_TRIAL_ROWS, _TRIAL_BYTES * table.num_rows // max(table.get_total_buffer_size(), 1))
    quick, small = (_sizes(table.slice(0, max(rows, 1)), level, options) for level in (quickest, usual))
    return {
        path: quickest if size <= MAX_GROWTH * least else usual
        for path, size, least in zip(paths, quick, small, strict=True)
    }


def _sizes(table: Any, level: int, options: Mapping[str, Any]) -> list[int]:
    pq.write_table(table, stream := pa.BufferOutputStream(), compression_level=level, **options)
    group = open_parquet(pa.BufferReader(stream.getvalue())).metadata.row_group(0)
    return [group.column(index).total_compressed_size for index in range(group.num_columns)]
