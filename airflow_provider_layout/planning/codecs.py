"""What each format makes of `compression`."""

from __future__ import annotations

from airflow_provider_layout.model.errors import InvalidArgument

_COMMON = {name: name for name in ("uncompressed", "snappy", "zstd")}
CODECS = {
    "parquet": _COMMON | {"gzip": "gzip", "zlib": "gzip", "lz4": "lz4_raw"},
    "orc": _COMMON | {"gzip": "zlib", "zlib": "zlib", "lz4": "lz4"},
}
"""By format and `compression`, the name that a `Footer` has for it. With gzip and zlib alike, one policy fits all."""


def codec_for(table: str, file_format: str, compression: str | None) -> str | None:
    known = CODECS.get(file_format, {})
    if compression and compression not in known:
        remedy = f"Choose from {', '.join(known)}." if known else "Leave out compression."
        raise InvalidArgument(table, f"its {file_format} files cannot be given the compression {compression}", remedy)
    return known[compression] if compression else None
