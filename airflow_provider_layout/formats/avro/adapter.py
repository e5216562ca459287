"""Avro as a `MergingFormat`: whole blocks, still compressed, go under the first file's header."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from airflow_provider_layout.formats.arrow.filesystems import open_output
from airflow_provider_layout.formats.avro.container import Container
from airflow_provider_layout.formats.merging import BLOCK_BYTES, MergingFormat, Write
from airflow_provider_layout.model.rewriting import Footer


class MergedAvro(MergingFormat):
    def _footer(self, source: Any, name: str, size: int) -> Footer:
        container, rows, read = Container(source, BLOCK_BYTES, decompresses=False), 0, 0
        data_bytes = size - len(container.opening)
        for data, count in container.blocks():
            rows, read = rows + count, read + len(data) + len(container.after_block)
            if size > BLOCK_BYTES:
                rows = rows * data_bytes // read
                break
        codec = "uncompressed" if container.codec == "null" else container.codec
        return Footer(kind=container.kind, rows=rows, data_bytes=data_bytes, codec=codec)

    def _open(self, source: Any, like: Footer, block_bytes: int, *, is_new: bool = False) -> Container:
        # A damaged block would make the rows of sound files unreadable too.
        return Container(source, block_bytes, decompresses=not is_new)

    @contextmanager
    def _create(self, location: str, codec: str) -> Iterator[Write]:
        with open_output(location) as sink:
            yield sink.write
