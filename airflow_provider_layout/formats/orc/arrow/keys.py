"""Reads the bucket keys of ORC files."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.orc

from airflow_provider_layout.formats.arrow.buckets import Buckets, stored_names
from airflow_provider_layout.formats.arrow.calendars import Times
from airflow_provider_layout.formats.arrow.filesystems import open_input
from airflow_provider_layout.formats.arrow.key_batches import key_schema
from airflow_provider_layout.formats.arrow.numpy_views import from_numpy
from airflow_provider_layout.formats.arrow.sizes import join
from airflow_provider_layout.formats.orc.arrow import decoding, fields, reader
from airflow_provider_layout.formats.orc.arrow.assembly import in_memory
from airflow_provider_layout.formats.orc.arrow.columns import Columns
from airflow_provider_layout.formats.orc.arrow.compression import compressed
from airflow_provider_layout.formats.orc.arrow.protobuf import encoded
from airflow_provider_layout.formats.orc.arrow.scales import Scales
from airflow_provider_layout.formats.orc.arrow.sizes import decoded_bytes
from airflow_provider_layout.formats.orc.arrow.tail import MALFORMED, Stripe, Tail
from airflow_provider_layout.model.errors import NeedsSpark, describe
from airflow_provider_layout.model.table import SPARK

_MAX_STRIPE_BYTES = 256 * 2**20  # Of the keys. pyarrow reads a stripe whole.
_UNMEASURED_BYTES = 64  # For each row, if the statistics do not tell.


def count_buckets(
    locations: Sequence[str], keys: Sequence[tuple[str, str]], num_buckets: int, hashing: str = SPARK
) -> list[dict[int, int] | str]:
    buckets = Buckets(keys, num_buckets, lambda name: Times(), hashing)
    return [_count(location, keys, buckets) for location in locations]


def read_keys(files: Sequence[tuple[int, str]], keys: Sequence[tuple[str, str]]) -> Iterator[Any]:
    """Batches of a file's number and its keys, which are given by name and by the table's type."""
    schema = key_schema(keys)
    return join((piece for file in files for piece in _numbered(*file, keys, schema)), schema)


def hashable_names(columns: Columns, keys: Sequence[tuple[str, str]]) -> list[str]:
    """How the files spell the keys. It raises `NeedsSpark` unless Spark reads what they store."""
    names = stored_names(keys, columns.names)
    for name, (_, declared) in zip(names, keys, strict=True):
        kinds = {columns.kinds[number] for number in columns.below(columns.number(name))}
        # Under a string column, ORC's reader spells such bytes out in hexadecimal.
        if "binary" in kinds and declared != "binary":
            raise NeedsSpark("only Spark reads an ORC key that is stored as binary under another type")
        # Spark reads timestamps in its JVM's zone, and trims the padding of a char.
        if odd := sorted(kind for kind in kinds if kind.startswith(("timestamp", "char"))):
            raise NeedsSpark(f"only Spark reads an ORC key of type {odd[0]}")
    return names


def _count(location: str, keys: Sequence[tuple[str, str]], buckets: Buckets) -> dict[int, int] | str:
    try:
        with open_input(location) as source:
            if not source.size() or not (tail := Tail(source)).stripes:  # Spark passes over an empty file.
                return {}
            return buckets.count(_stripes(source, tail, hashable_names(tail.columns, keys)))
    except MALFORMED as error:
        return describe(error)


def _numbered(number: int, location: str, keys: Sequence[tuple[str, str]], schema: Any) -> Iterator[Any]:
    with open_input(location) as source:
        columns, names = (tail := Tail(source)).columns, [name for name, _ in keys]
        if any(name not in columns.names or columns.kinds[columns.number(name)] != kind for name, kind in keys):
            raise ValueError(f"only Spark can tell what the keys of {location} are")
        for piece in _stripes(source, tail, names):
            label = from_numpy(np.full(len(piece), number, np.int32))
            yield pa.RecordBatch.from_arrays([label, *map(piece.column, names)], schema=schema)


def _stripes(source: Any, tail: Tail, names: Sequence[str]) -> Iterator[Any]:
    if any("." in name for name in names):
        raise NeedsSpark("pyarrow takes a dot in the name of an ORC column for a path")
    sizes = (decoded_bytes(tail.columns, tail.statistics, tail.rows, tail.columns.number(name)) for name in names)
    size = sum(size.known + (0 if size.is_all else _UNMEASURED_BYTES * tail.rows) for size in sizes)
    if size * max((stripe.rows for stripe in tail.stripes), default=0) > _MAX_STRIPE_BYTES * tail.rows:
        raise NeedsSpark("the keys of one ORC stripe would take too much memory")
    columns = {number for name in names for number in tail.columns.below(tail.columns.number(name))}
    try:
        if decoding.IS_OLD_PYARROW:
            for stripe in tail.stripes:
                yield from reader.batches_apart(_with_only(columns, tail, stripe), None, names)
        else:
            file = pyarrow.orc.ORCFile(source)
            for index in range(file.nstripes):
                yield file.read_stripe(index, names)
        if decimals := [number for number in tail.columns.decimals if number in columns]:
            for stripe, statistics in tail.described_stripes():
                scales = Scales()
                scales.add(tail, stripe, statistics, decimals, partial(_read, tail, stripe))
                scales.require_within_types(decoding.batches_of)
    except MALFORMED as error:
        # Its errors do not tell damage from what it lacks, such as a table of time zones.
        raise NeedsSpark(f"pyarrow cannot read the keys of an ORC file: {describe(error)}") from error


def _read(tail: Tail, stripe: Stripe, offset: int, length: int) -> bytes:
    return tail.read(stripe.offset + offset, length)


def _with_only(columns: set[int], tail: Tail, stripe: Stripe) -> Any:
    """A file in memory of one stripe, which has no streams but these columns' and the rows' own."""
    streams, parts = [], []
    for offset, stream in tail.streams(stripe):
        column = stream.integer(fields.Stream.COLUMN)
        if offset >= stripe.offset + stripe.index_length and (column in columns or not column):
            streams.append(encoded(stream))
            parts.append(tail.read(offset, stream.integer(fields.Stream.LENGTH)))
    footer = compressed(encoded(tail.stripe_footer(stripe) | {fields.StripeFooter.STREAMS: streams}), tail.codec)
    smaller = Stripe(0, 0, sum(map(len, parts)), len(footer), stripe.rows)
    return in_memory([(smaller, [*parts, footer], tail.block_size)], tail.columns.stored, tail.codec)
