"""Files with no rows. Each has the very schema of another file, which no library writes back for every type."""

from __future__ import annotations

import io
from typing import Any

from airflow_provider_layout.formats.parquet import metadata, thrift


def without_rows(source: Any, file_format: str) -> bytes:
    """`source` is an open Parquet or ORC file, with the `size` and `read_at` that pyarrow's have."""
    return _orc(source) if file_format == "orc" else _parquet(source)


def _parquet(source: Any) -> bytes:
    """Hive before 4 fails on a Parquet file that has no bytes."""
    footer = metadata.read_footer(metadata.read_tail(source))
    footer[metadata.File.ROWS] = thrift.I64, 0
    footer[metadata.File.ROW_GROUPS] = thrift.LIST, (thrift.STRUCT, [])
    return metadata.MAGIC + metadata.write_footer(footer)


def _orc(source: Any) -> bytes:
    try:
        from airflow_provider_layout.formats.orc.arrow import assembly, compression, fields, protobuf, tail
    except ImportError:  # Spark's driver may lack pyarrow. Hive itself writes an empty ORC bucket with no bytes.
        return b""
    model, footer, script = tail.Tail(source), fields.Footer, fields.PostScript
    kept = (footer.TYPES, footer.KEYS, footer.STRIDE, footer.WRITER, footer.CALENDAR, footer.SOFTWARE_VERSION)
    no_values = protobuf.encoded({fields.Statistics.VALUES: 0, fields.Statistics.HAS_NULL: 0})
    statistics = {footer.STATISTICS: [no_values] * len(model.footer[footer.TYPES])}
    assembly.Assembly(stream := io.BytesIO(), compression.CODECS[0]).finish(
        {number: model.footer.get(number) for number in kept} | statistics,
        {number: model.script.get(number) for number in (script.VERSION, script.WRITER_VERSION)},
    )
    return stream.getvalue()
