"""Text as a `MergingFormat`."""

from __future__ import annotations

import dataclasses
import re
from contextlib import AbstractContextManager
from typing import Any

from airflow_provider_layout.formats.merging import BLOCK_BYTES, MergingFormat, Unmergeable, Write, position_in
from airflow_provider_layout.formats.text.codecs import read_chunks, writing
from airflow_provider_layout.formats.text.contents import Text
from airflow_provider_layout.model.dialect import Dialect
from airflow_provider_layout.model.rewriting import Footer
from airflow_provider_layout.planning.files import TEXT_CODECS

_OTHER_CODEC = re.compile(r"\.(gz|gzip|bz2|deflate|snappy|zstd?|lz4|lzo|lzo_deflate|xz|lzma|br|zip|7z|z)$", re.I)
_UNFINISHED = re.compile(r"\.(tmp|temp|open|pending|part|partial|filepart|in-?progress(\..*)?)$", re.I)


class MergedText(MergingFormat):
    def __init__(self, dialect: Dialect | None) -> None:
        """Only `footers` needs the dialect, which it passes on in each footer."""
        self._dialect = dialect

    def _footer(self, source: Any, name: str, size: int) -> Footer:
        assert self._dialect
        codec = _codec_of(name)
        text, rows = Text(read_chunks(source, codec, BLOCK_BYTES), self._dialect), 0
        for _, count in text.blocks():
            rows += count
            if size > BLOCK_BYTES and not self._dialect.footer_lines and (read := position_in(source, size)) < size:
                rows = rows * size // read
                break
        return Footer(kind=text.kind, rows=rows, data_bytes=size, codec=codec, dialect=self._dialect)

    def _open(self, source: Any, like: Footer, block_bytes: int, *, is_new: bool = False) -> Text:
        assert like.dialect
        # A part of a split file may begin with any of its lines.
        dialect = dataclasses.replace(like.dialect, is_json=False) if is_new else like.dialect
        return Text(read_chunks(source, str(like.codec), block_bytes), dialect)

    def _create(self, location: str, codec: str) -> AbstractContextManager[Write]:
        return writing(location, codec)


def _codec_of(name: str) -> str:
    """Readers go by the extension, whatever the table says."""
    if _UNFINISHED.search(name):
        raise Unmergeable("its name says that it is still being written")
    if name.upper().startswith("README"):
        raise Unmergeable("its name says that it is no data file")
    if not (found := _OTHER_CODEC.search(name)):
        return "uncompressed"
    if found[0] not in TEXT_CODECS:
        raise Unmergeable(f"it ends in {found[0]}, and only {', '.join(TEXT_CODECS)} are decompressed")
    if _OTHER_CODEC.search(name[: found.start()]):
        raise Unmergeable("its name has two codecs")
    return TEXT_CODECS[found[0]]
