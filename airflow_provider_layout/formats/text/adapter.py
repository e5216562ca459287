"""Text as a `MergingFormat`."""

from __future__ import annotations

import dataclasses
import re
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from airflow_provider_layout.formats.merging import BLOCK_BYTES, MergingFormat, Unmergeable, Write, position_in
from airflow_provider_layout.formats.text.codecs import read_chunks, writing
from airflow_provider_layout.formats.text.contents import Text
from airflow_provider_layout.model.dialect import Dialect
from airflow_provider_layout.model.rewriting import Footer
from airflow_provider_layout.planning.files import TEXT_CODECS
from airflow_provider_layout.planning.formats import named_format

_OTHER_CODEC = re.compile(r"\.(gz|gzip|bz2|deflate|snappy|zstd?|lz4|lzo|lzo_deflate|xz|lzma|br|zip|7z|z)$", re.I)


class MergedText(MergingFormat):
    def __init__(self, dialect: Dialect | None) -> None:
        """Only `footers` needs the dialect, which it passes on in each footer."""
        self._dialect = dialect

    def _footer(self, source: Any, name: str, size: int) -> Footer:
        dialect, codec = self._dialect, _codec_of(name)
        assert dialect
        if dialect.named_as and named_format(name) != dialect.named_as:
            remedy = "if it is that, give read_options with format"
            raise Unmergeable(f"it is not named as {dialect.named_as}, as most files are; {remedy}")
        text, rows = Text(read_chunks(source, codec, BLOCK_BYTES), dialect), 0
        if dialect.is_json:
            text.require_json_lines()
        for _, count in text.blocks():
            rows += count
            if size > BLOCK_BYTES and not dialect.footer_lines and (read := position_in(source, size)) < size:
                rows = rows * size // read
                break
        dialect = _as_lines(dialect) if dialect.is_assumed and text.has_second_line else dialect
        return Footer(kind=text.kind, rows=rows, data_bytes=size, codec=codec, dialect=dialect)

    def _open(self, source: Any, like: Footer, block_bytes: int, *, is_new: bool = False) -> Text:
        assert like.dialect
        return Text(read_chunks(source, str(like.codec), block_bytes), like.dialect)

    def _create(self, location: str, codec: str) -> AbstractContextManager[Write]:
        return writing(location, codec)


@cache
def _as_lines(dialect: Dialect) -> Dialect:
    return dataclasses.replace(dialect, is_assumed=False)


def _codec_of(name: str) -> str:
    """Readers go by the extension, whatever the table says."""
    if not (found := _OTHER_CODEC.search(name)):
        return "uncompressed"
    if found[0] not in TEXT_CODECS:
        raise Unmergeable(f"it ends in {found[0]}, and only {', '.join(TEXT_CODECS)} are decompressed")
    if _OTHER_CODEC.search(name[: found.start()]):
        raise Unmergeable("its name has two codecs")
    return TEXT_CODECS[found[0]]
