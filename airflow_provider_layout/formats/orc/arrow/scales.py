"""Each decimal is stored with a scale of its own, which ORC's Java writer does not hold to the type's.

Java's reader rounds to the type, and pyarrow's cuts. The scales are run-length encoded integers, so those of many
stripes can be put end to end, and decoded at once as the one column of a file that is made for the purpose.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from airflow_provider_layout.formats.arrow.numpy_views import numbers
from airflow_provider_layout.formats.orc.arrow import fields
from airflow_provider_layout.formats.orc.arrow.assembly import in_memory
from airflow_provider_layout.formats.orc.arrow.columns import KINDS
from airflow_provider_layout.formats.orc.arrow.compression import BLOCK_BYTES, decompressed
from airflow_provider_layout.formats.orc.arrow.protobuf import Message, encoded
from airflow_provider_layout.formats.orc.arrow.tail import MALFORMED, Stripe, Tail
from airflow_provider_layout.model.errors import NeedsSpark

SURPLUS_DIGITS = "they have decimals with more digits than their type, which pyarrow would cut"
_UNCOUNTED = "their statistics do not count their decimals, so pyarrow might cut some"

_MAX_ROWS = 2**20  # Of a batch.
_END, _END_ROWS = -64, 3
_END_RUNS = {fields.EncodingKind.DIRECT: b"\0\0\x7f", fields.EncodingKind.DIRECT_V2: b"\0\x7f"}
"""A run of `_END` in each encoding. To come upon it last shows that no scale was left unread."""
_TYPES = [
    encoded({fields.Type.KIND: KINDS.index("struct"), fields.Type.SUBTYPES: 1, fields.Type.FIELD_NAMES: b"scale"}),
    encoded({fields.Type.KIND: KINDS.index("bigint")}),
]


class Scales:
    """Those that some stripes store, by the scale of their type and by their encoding."""

    def __init__(self) -> None:
        self._streams: dict[tuple[int, int], list[bytes]] = defaultdict(list)
        self._counts = Counter[tuple[int, int]]()

    def add(
        self,
        tail: Tail,
        stripe: Stripe,
        statistics: Sequence[bytes],
        columns: Sequence[int],
        read: Callable[[int, int], bytes],
    ) -> None:
        """`read` takes an offset in the stripe and a length."""
        if len(statistics) < len(tail.columns.kinds):
            raise NeedsSpark(_UNCOUNTED)
        offset, waiting = stripe.index_length + stripe.data_length, len(columns)
        footer = Message(decompressed(read(offset, stripe.footer_length), tail.codec))
        # From the end, since the indexes come first, and to parse them too would double the time.
        for stream in map(Message, reversed(footer.get(fields.StripeFooter.STREAMS, ()))):
            offset -= (length := stream.integer(fields.Stream.LENGTH))
            column = stream.integer(fields.Stream.COLUMN)
            if column in columns and stream.integer(fields.Stream.KIND) == fields.StreamKind.SECONDARY:
                encoding = Message(footer[fields.StripeFooter.ENCODINGS][column]).integer(fields.Encoding.KIND)
                key = tail.columns.types[column].integer(fields.Type.SCALE), encoding
                self._streams[key].append(decompressed(read(offset, length), tail.codec))
                self._counts[key] += Message(statistics[column]).integer(fields.Statistics.VALUES)
                if not (waiting := waiting - 1):
                    return

    def require_within_types(self, decode: Callable[[Any, int | None], Iterator[Any]]) -> None:
        """`decode` gives the batches of a file in memory."""
        for (scale, encoding), streams in self._streams.items():
            rows, end = self._counts[scale, encoding] + _END_ROWS, list[int]()
            try:
                file = _file(b"".join([*streams, _END_RUNS[encoding]]), encoding, rows)
                for batch in decode(file, _MAX_ROWS if rows > _MAX_ROWS else None):
                    if (values := numbers(batch.column(0), np.int64)).max() > scale:
                        raise NeedsSpark(SURPLUS_DIGITS)
                    end = values[-1:].tolist()
            except MALFORMED as error:
                raise NeedsSpark(_UNCOUNTED) from error
            if end != [_END]:
                raise NeedsSpark(_UNCOUNTED)


def _file(data: bytes, encoding: int, rows: int) -> Any:
    stream = {fields.Stream.KIND: fields.StreamKind.DATA, fields.Stream.COLUMN: 1, fields.Stream.LENGTH: len(data)}
    encodings = [encoded({fields.Encoding.KIND: kind}) for kind in (fields.EncodingKind.DIRECT, encoding)]
    footer = encoded({fields.StripeFooter.STREAMS: encoded(stream), fields.StripeFooter.ENCODINGS: encodings})
    return in_memory([(Stripe(0, 0, len(data), len(footer), rows), [data, footer], BLOCK_BYTES)], _TYPES, "NONE")
