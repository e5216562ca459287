"""Puts stripes under one footer."""

from __future__ import annotations

import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa

from airflow_provider_layout.formats.orc.arrow import fields
from airflow_provider_layout.formats.orc.arrow.compression import BLOCK_BYTES, CODECS, compressed
from airflow_provider_layout.formats.orc.arrow.protobuf import encoded
from airflow_provider_layout.formats.orc.arrow.tail import Stripe


class Assembly:
    """A file that is being written to a stream. A stripe's bytes mean the same wherever they stand."""

    def __init__(self, stream: Any, codec: str) -> None:
        self._stream, self._codec = stream, codec
        self._offset = len(fields.MAGIC)
        self._block_size = 0
        self.stripes: list[Stripe] = []
        stream.write(fields.MAGIC)

    def add(self, stripe: Stripe, parts: Sequence[Any], block_size: int) -> None:
        for part in parts:
            self._stream.write(part)
        self.stripes.append(Stripe(self._offset, *stripe[1:]))
        self._offset += stripe.length
        self._block_size = max(self._block_size, block_size)

    def finish(
        self, footer: Mapping[int, Any], script: Mapping[int, Any], stripe_statistics: Sequence[Sequence[bytes]] = ()
    ) -> bytes:
        """Write the tail, with these fields beside those that say where things are, and return it."""
        stripes = [encoded({fields.Metadata.COLUMNS: list(columns)}) for columns in stripe_statistics]
        metadata = compressed(encoded({fields.Metadata.STRIPES: stripes}), self._codec)
        places = {
            fields.Footer.HEADER_LENGTH: len(fields.MAGIC),
            fields.Footer.CONTENT_LENGTH: self._offset,
            fields.Footer.STRIPES: [stripe.encoded() for stripe in self.stripes],
            fields.Footer.ROWS: sum(stripe.rows for stripe in self.stripes),
        }
        body = compressed(encoded({**footer, **places}), self._codec)
        lengths = {
            fields.PostScript.FOOTER_LENGTH: len(body),
            fields.PostScript.COMPRESSION: CODECS.index(self._codec),
            fields.PostScript.BLOCK_SIZE: max(self._block_size, BLOCK_BYTES),  # No chunk holds more.
            fields.PostScript.METADATA_LENGTH: len(metadata),
            fields.PostScript.MAGIC: fields.MAGIC,
        }
        end = encoded({**script, **lengths})
        self._stream.write(tail := metadata + body + end + bytes([len(end)]))
        return tail


def in_memory(stripes: Iterable[tuple[Stripe, Sequence[Any], int]], types: Sequence[bytes], codec: str) -> Any:
    """A file for pyarrow to decode. Each stripe is as `Assembly.add` takes it."""
    assembly = Assembly(stream := io.BytesIO(), codec)
    for stripe in stripes:
        assembly.add(*stripe)
    assembly.finish({fields.Footer.TYPES: list(types)}, {fields.PostScript.VERSION: [0, 12]})
    return pa.py_buffer(stream.getbuffer())
