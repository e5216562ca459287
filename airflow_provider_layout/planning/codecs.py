"""What each format makes of `compression`."""

from __future__ import annotations

from airflow_provider_layout.model.dialect import TEXT_FORMATS
from airflow_provider_layout.model.errors import InvalidArgument
from airflow_provider_layout.planning.formats import COPIED

_COMMON = {name: name for name in ("uncompressed", "snappy", "zstd")}
CODECS = {
    "parquet": _COMMON | {"gzip": "gzip", "zlib": "gzip", "lz4": "lz4_raw"},
    "orc": _COMMON | {"gzip": "zlib", "zlib": "zlib", "lz4": "lz4"},
    # Readers of text need native libraries for the others, or disagree about their framing.
    **{name: {"uncompressed": "uncompressed", "gzip": "gzip", "zlib": "gzip"} for name in TEXT_FORMATS},
}
"""By format and `compression`, the name that a `Footer` has for it. With gzip and zlib alike, one policy fits all."""


def codec_for(table: str, file_format: str, compression: str | None) -> str | None:
    known = CODECS.get(file_format, {})
    if file_format in COPIED:  # A policy's one codec must not keep its landing tables from being compacted.
        return known.get(compression or "")
    if compression and compression not in known:
        remedy = f"Choose from {', '.join(known)}." if known else "Leave out compression."
        raise InvalidArgument(table, f"its {file_format} files cannot be given the compression {compression}", remedy)
    return known[compression] if compression else None


def codec_warnings(file_format: str | None, compression: str | None) -> list[str]:
    if not (compression and file_format in COPIED) or codec_for("", file_format, compression):
        return []
    reason = "its blocks are copied as they are" if file_format == "avro" else "only gzip suits every reader of text"
    return [f"Its new files keep the codec of the old, and do not get {compression}: {reason}."]
