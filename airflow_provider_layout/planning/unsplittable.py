"""Files that one task must read whole, and so have a lower target than others."""

from __future__ import annotations

import dataclasses

from airflow_provider_layout.model.compaction import TARGET_FILE_SIZE, CompactRequest
from airflow_provider_layout.model.dialect import TEXT_FORMATS, Dialect
from airflow_provider_layout.model.sizes import MB
from airflow_provider_layout.planning import files

COMPRESSED_TARGET = 64 * MB
"""At the usual ratio of four to eight, that is as much text as a few tasks get of a plain file."""


def is_compressed_text(file_format: str | None, name: str) -> bool:
    """A directory's format may not be known yet."""
    if not files.codec_extension(name):
        return False
    return file_format in TEXT_FORMATS if file_format else files.inner_extension(name) not in (".parquet", ".orc")


def request_for(request: CompactRequest, *, is_compressed: bool, dialect: Dialect | None = None) -> CompactRequest:
    # Hive and Trino do not split a file whose lines they must count, nor Spark one whose quotes it must follow.
    counts_lines = dialect and not dialect.skips_to_header and (dialect.header_lines or dialect.footer_lines)
    is_read_whole = counts_lines or (dialect and dialect.quoting)
    most = COMPRESSED_TARGET if is_compressed else TARGET_FILE_SIZE
    if request.target_file_size <= most or not (is_compressed or is_read_whole):
        return request
    return dataclasses.replace(request, target_file_size=most, max_file_size=request.size_limit)
