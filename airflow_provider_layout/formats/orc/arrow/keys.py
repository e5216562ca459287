"""Reads the bucket keys of ORC files."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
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
from airflow_provider_layout.formats.orc.arrow.columns import Columns
from airflow_provider_layout.formats.orc.arrow.sizes import decoded_bytes
from airflow_provider_layout.formats.orc.arrow.tail import MALFORMED, Tail
from airflow_provider_layout.model.errors import NeedsSpark, describe

_MAX_STRIPE_BYTES = 256 * 2**20  # Of the keys. pyarrow reads a stripe whole.
_UNMEASURED_BYTES = 64  # For each row, if the statistics do not tell.


def count_buckets(
    locations: Sequence[str], keys: Sequence[tuple[str, str]], num_buckets: int
) -> list[dict[int, int] | str]:
    buckets = Buckets(keys, num_buckets, lambda name: Times())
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
    size = sum(_UNMEASURED_BYTES * tail.rows if size is None else size for size in sizes)
    if size * max((stripe.rows for stripe in tail.stripes), default=0) > _MAX_STRIPE_BYTES * tail.rows:
        raise NeedsSpark("the keys of one ORC stripe would take too much memory")
    try:
        file = pyarrow.orc.ORCFile(source)
        for index in range(file.nstripes):
            yield file.read_stripe(index, names)
    except (OSError, pa.ArrowException) as error:
        # Its errors do not tell damage from what it lacks, such as a table of time zones.
        raise NeedsSpark(f"pyarrow cannot read the keys of an ORC file: {describe(error)}") from error
