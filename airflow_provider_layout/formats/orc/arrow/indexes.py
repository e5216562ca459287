"""Checks the row indexes and bloom filters of a stripe, which decoding its rows never reads."""

from __future__ import annotations

from airflow_provider_layout.formats.orc.arrow import fields
from airflow_provider_layout.formats.orc.arrow.compression import decompressed
from airflow_provider_layout.formats.orc.arrow.protobuf import Message
from airflow_provider_layout.formats.orc.arrow.tail import MALFORMED, Stripe, Tail

_TYPED_STATISTICS = range(fields.Statistics.INTEGER, fields.Statistics.TIMESTAMP + 1)


def has_sound_indexes(tail: Tail, stripe: Stripe) -> bool:
    """Whether each parses, and has an entry for every row group."""
    try:
        data = tail.read(stripe.offset, stripe.index_length)
        for offset, stream in tail.streams(stripe):
            kind, start = stream.integer(fields.Stream.KIND), offset - stripe.offset
            if kind == fields.StreamKind.ROW_INDEX or kind in fields.StreamKind.BLOOM_FILTERS:
                index = Message(decompressed(data[start : start + stream.integer(fields.Stream.LENGTH)], tail.codec))
                count = _row_groups if kind == fields.StreamKind.ROW_INDEX else _filters
                if count(index) * tail.stride < stripe.rows:
                    return False
    except MALFORMED:
        return False
    return True


def _row_groups(index: Message) -> int:
    for entry in (entries := index.messages(fields.RowIndex.ENTRIES)):
        entry.integers(fields.RowIndex.POSITIONS)
        statistics = entry.message(fields.RowIndex.STATISTICS)
        for field in statistics.keys() & _TYPED_STATISTICS:
            statistics.message(field)
    return len(entries)


def _filters(index: Message) -> int:
    filters = index.messages(fields.BloomFilterIndex.FILTERS)
    return sum(fields.BloomFilterIndex.HASH_FUNCTIONS in each for each in filters)
