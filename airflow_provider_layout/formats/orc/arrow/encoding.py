"""Encodes rows as stripes with pyarrow, and puts back what its writer cannot be told."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.orc

from airflow_provider_layout.formats.orc.arrow import fields, statistics
from airflow_provider_layout.formats.orc.arrow.columns import STRINGS
from airflow_provider_layout.formats.orc.arrow.compression import BLOCK_BYTES, compressed
from airflow_provider_layout.formats.orc.arrow.protobuf import Message, encoded
from airflow_provider_layout.formats.orc.arrow.tail import Stripe, Tail, Writer
from airflow_provider_layout.formats.orc.arrow.timestamps import require_writable
from airflow_provider_layout.formats.orc.arrow.zones import is_utc

STRIPE_BYTES = 64 * 2**20
"""Decoded."""
# Those of ORC's Java writer.
_DICTIONARY_THRESHOLD, _FALSE_POSITIVES = 0.8, 0.01


class Encoded(NamedTuple):
    stripes: list[tuple[Stripe, list[Any]]]
    """Each with the parts of its bytes."""
    stripe_statistics: list[list[bytes]]
    statistics: list[bytes]
    writer: Writer


class Encoder:
    """For stripes that can stand in a file with the types and the zone of `like`."""

    def __init__(self, like: Tail, zone: str | None, codec: str, bloom_paths: Sequence[str]) -> None:
        self._columns, self._zone, self._codec = like.columns, zone, codec
        filtered = sorted(number for path in bloom_paths for number in like.columns.leaves_at(path))
        self._options = {
            "file_version": like.version,
            "compression": "uncompressed" if codec == "NONE" else codec,
            "compression_block_size": BLOCK_BYTES,
            "row_index_stride": like.stride,
            "dictionary_key_size_threshold": _DICTIONARY_THRESHOLD,
            "bloom_filter_columns": filtered or None,
            "bloom_filter_fpp": _FALSE_POSITIVES,
        }
        self._corrections: dict[int, Callable[[bytes], bytes]] = {}
        self._corrections.update(dict.fromkeys(like.columns.of_kind(*STRINGS), statistics.of_strings))
        if zone and not is_utc(zone):
            self._corrections.update(
                dict.fromkeys(like.columns.of_kind("timestamp"), partial(statistics.in_zone, zone=zone))
            )

    def encode(self, table: Any) -> Encoded:
        with pyarrow.orc.ORCWriter(stream := pa.BufferOutputStream(), **self._options) as writer:
            writer.write(pa.Table.from_batches([], table.schema))  # It takes the types from the first.
            for piece in table.to_batches():
                require_writable(piece, self._columns)
                writer.write(_unsliced(piece))
        file = stream.getvalue()
        tail = Tail(pa.BufferReader(file))
        return Encoded(
            [self._stripe(tail, stripe, file) for stripe in tail.stripes],
            list(map(self._corrected, tail.stripe_statistics())),
            self._corrected(tail.statistics),
            tail.writer,
        )

    def _corrected(self, columns: Sequence[bytes]) -> list[bytes]:
        return [self._corrections.get(number, bytes)(own) for number, own in enumerate(columns)]

    def _stripe(self, tail: Tail, stripe: Stripe, file: Any) -> tuple[Stripe, list[Any]]:
        data_offset = stripe.offset + stripe.index_length
        streams, indexes = [], []
        for offset, stream in tail.streams(stripe):
            if offset < data_offset:
                indexes.append(self._index(tail, offset, stream))
                streams.append(encoded({**stream, fields.Stream.LENGTH: len(indexes[-1])}))
            else:
                streams.append(encoded(stream))
        changes: dict[int, Any] = {fields.StripeFooter.STREAMS: streams}
        if self._zone:
            changes[fields.StripeFooter.WRITER_TIMEZONE] = self._zone.encode()
        footer = compressed(encoded(tail.stripe_footer(stripe) | changes), self._codec)
        parts = [*indexes, file.slice(data_offset, stripe.data_length), footer]
        return stripe._replace(index_length=sum(map(len, indexes)), footer_length=len(footer)), parts

    def _index(self, tail: Tail, offset: int, stream: Message) -> bytes:
        """A row index or a bloom filter. Positions in the former count from the start of each stream, and so hold."""
        correct = self._corrections.get(stream.integer(fields.Stream.COLUMN))
        if not correct or stream.integer(fields.Stream.KIND) != fields.StreamKind.ROW_INDEX:
            return tail.read(offset, stream.integer(fields.Stream.LENGTH))
        entries = [
            encoded({**entry, fields.RowIndex.STATISTICS: correct(entry.last(fields.RowIndex.STATISTICS))})
            for entry in tail.row_index(offset, stream)
        ]
        return compressed(encoded({fields.RowIndex.ENTRIES: entries}), self._codec)


def _unsliced(piece: Any) -> Any:
    """A table. pyarrow's writer misplaces the nulls in a slice of a struct."""
    columns = [pa.concat_arrays([column]) if pa.types.is_nested(column.type) else column for column in piece.columns]
    return pa.Table.from_arrays(columns, schema=piece.schema)
