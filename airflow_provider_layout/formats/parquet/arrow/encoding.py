"""Encodes rows as a Parquet file that engines read as they read the files that it replaces."""

from __future__ import annotations

import io
import random
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from airflow_provider_layout.formats.arrow.decimals import unscaled
from airflow_provider_layout.formats.arrow.filesystems import PYARROW
from airflow_provider_layout.formats.arrow.nesting import flat_types, leaves
from airflow_provider_layout.formats.arrow.numpy_views import from_numpy
from airflow_provider_layout.formats.arrow.sizes import Sizer
from airflow_provider_layout.formats.parquet import metadata as fmt
from airflow_provider_layout.formats.parquet import schema as parquet_schema
from airflow_provider_layout.formats.parquet.arrow.column_types import (
    has_int96,
    physical_options,
    with_room_for,
    written_schema,
)
from airflow_provider_layout.formats.parquet.arrow.compression import levels
from airflow_provider_layout.formats.parquet.arrow.footers import trial_schema
from airflow_provider_layout.formats.parquet.arrow.reading import Reader
from airflow_provider_layout.formats.parquet.thrift import BINARY, I32, LIST, STRUCT, Struct
from airflow_provider_layout.model.rewriting import FileGroup
from airflow_provider_layout.planning.footers import written_by_parquet_mr

ROW_GROUP_BYTES = 160 * 2**20
"""Decoded. A row group is in memory whole while it is written."""
SAMPLE_ROWS = 20_000
"""parquet-mr's first page, by which it too decides on a dictionary."""

_MOST_ROWS = 64 * 2**20  # pyarrow cuts a longer table into several row groups.
_CHUNK_BYTES = 8 * 2**20
_BATCH_BYTES = 2**17
_SAMPLE_VALUES, _DRAWN_VALUES = 4 * SAMPLE_ROWS, 2500  # A row of a list has several.
_JULIAN_EPOCH = 2_440_588 * 86_400 * 10**6  # In microseconds before 1970.


class Unwritable(Exception):
    """pyarrow would not store these values as they were stored."""


def encode(stream: Any, tables: Iterator[Any], like: Reader, group: FileGroup, **options: Any) -> None:
    """Write each table as a row group. A file of only some of the columns is good for its chunks alone."""
    encoder, sink = _Encoder(like, group), _Sink(stream)
    table = encoder.prepared(next(tables, pa.Table.from_batches([], like.schema)))
    writer = pq.ParquetWriter(sink, encoder.schema, **encoder.options(table) | options)
    try:
        while table is not None:
            if table.num_rows:
                writer.write_table(table, row_group_size=table.num_rows)
            del table
            if (table := next(tables, None)) is not None:
                table = encoder.prepared(table)
        if like.is_whole:
            writer.add_key_value_metadata(with_room_for(encoder.most_labels, like.metadata.metadata or {}))
    finally:
        sink.hold_back()
        writer.close()
    stream.write(encoder.amended(sink.tail(), sink.passed_on))


def encoded(table: Any, like: Reader, group: FileGroup, **options: Any) -> memoryview:
    """A file of one row group, in memory."""
    stream = pa.BufferOutputStream()
    encode(stream, iter([table]), like, group, **options)
    return memoryview(stream.getvalue()).cast("B")


class _Encoder:
    """What one file needs before pyarrow writes it, and after."""

    def __init__(self, like: Reader, group: FileGroup) -> None:
        self._reader, self._like, self._group, self._labels = like, like.metadata, group, like.labels
        self._columns = [like.metadata.schema[index] for index in like.columns]
        self.schema = written_schema(like.labels.encoded(like.schema), like.metadata, like.columns)
        self._unscaled = {
            index: written
            for index, (held, written) in enumerate(zip(flat_types(like.schema), flat_types(self.schema), strict=True))
            if pa.types.is_decimal(held) and not pa.types.is_decimal(written)
        }
        self._decimal_bounds: list[dict[int, list[bytes]]] = []
        self._types = [flat_types(field.type) for field in like.schema]
        self._misbounded: list[set[int]] = []
        self._int96, self.most_labels = has_int96(like.metadata), 0

    def prepared(self, table: Any) -> Any:
        """A row group as pyarrow is given it."""
        columns, misbounded, first = [], set(), 0
        for column, field, types in zip(table.columns, self.schema, self._types, strict=True):
            if any(map(pa.types.is_dictionary, types)) and len(column):
                # From the first batch with another dictionary on, pyarrow would write plain values.
                column = column.unify_dictionaries()
                labels = (leaf.dictionary for leaf in leaves(column.chunk(0)) if pa.types.is_dictionary(leaf.type))
                self.most_labels = max(self.most_labels, *map(len, labels))
            if any(pa.types.is_floating(flat) or flat == pa.uint32() for flat in types):
                for chunk in column.chunks:
                    misbounded |= {first + index for index, leaf in enumerate(leaves(chunk)) if _is_misbounded(leaf)}
            if self._int96 and PYARROW < 23 and any(map(pa.types.is_timestamp, types)):
                _require_1970(column)
            if self._int96 and any(pa.types.is_timestamp(flat) and flat.unit == "us" for flat in types):
                _require_julian_days(column)
            # Within a chunk, pyarrow ends a page only after a batch of values, however long they are.
            halved = Sizer([column.type]).halved
            chunks = [part for chunk in column.chunks for part in halved(chunk, _CHUNK_BYTES)]
            columns.append(pa.chunked_array(self._labels.spelled(field.name, chunks, field.type), field.type))
            first += len(types)
        self._decimal_bounds += [self._bounds_in_bytes(table)] * -(-table.num_rows // _MOST_ROWS)
        self._misbounded += [misbounded] * -(-table.num_rows // _MOST_ROWS)
        return pa.Table.from_arrays(columns, schema=self.schema)

    def options(self, sample: Any) -> dict[str, Any]:
        """Of the format's features, only those that an old file has. Every reader knows version 1 pages."""
        group, options = self._group, physical_options(self._like)
        # Options go by pyarrow's own names for the levels of lists and maps.
        paths = self.schema.names
        if any(map(pa.types.is_nested, self.schema.types)):
            paths = [b".".join(path).decode() for path, _ in parquet_schema.columns(trial_schema(self.schema, options))]
        # Building a dictionary for a column of distinct values, only to give it up, would take half the time.
        first = _flat_values(sample.slice(0, SAMPLE_ROWS))
        distinct = {path for path, values in zip(paths, first, strict=True) if _is_distinct(values)}
        distinct |= {path for path, column in zip(paths, self._columns, strict=True) if _is_too_wide(column)}
        options |= {
            "version": "2.6" if group.dictionary_encoding == "RLE_DICTIONARY" else "1.0",
            "data_page_version": "1.0",
            "compression": {"uncompressed": "none", "lz4_raw": "lz4"}.get(group.codec, group.codec),
            "use_dictionary": [path for path in paths if path not in distinct] if group.dictionary_encoding else False,
            "write_page_index": True,  # Or each page's header would have bounds, which could not be amended.
            "write_page_checksum": True,
            "write_batch_size": _batch_rows(sample),
        }
        options["compression_level"] = levels(sample, paths, options)
        blooms = group.bloom_columns
        if filtered := [path for path, column in zip(paths, self._columns, strict=True) if column.path in blooms]:
            options["bloom_filter_options"] = {path: {"ndv": max(sample.num_rows, 1), "fpp": 0.01} for path in filtered}
        return options

    def amended(self, tail: bytes, offset: int) -> bytes:
        """The end of the file, which starts at `offset`, with what pyarrow has no option for."""
        footer, indexes = fmt.read_footer(tail), tail[: -fmt.footer_size(tail)]
        footer[fmt.File.VERSION] = I32, self._group.version
        if self._reader.is_whole:
            footer[fmt.File.SCHEMA] = LIST, (STRUCT, self._reader.elements)
        elif self._unscaled:
            self._annotate_decimals(fmt.items(footer, fmt.File.SCHEMA))
        # Engines shift INT96 by a time zone or not according to the writer's name, so that must stay.
        if (self._int96 or self._reader.holds_bytes) and written_by_parquet_mr(writer := self._like.created_by):
            name = f"{writer.partition(' (')[0][:60]} (build rewritten with pyarrow {pa.__version__[:20]})"
            footer[fmt.File.CREATED_BY] = BINARY, name.encode()
        every, row_groups = parquet_schema.columns(self._reader.elements), fmt.chunks(footer)
        columns = [every[index] for index in self._reader.columns]
        miscounted = self._miscounted()
        if not self._group.page_index:
            indexes = indexes[: _drop_page_index([chunk for chunks in row_groups for chunk in chunks], offset)]
        for chunks, misbounded, decimals in zip(row_groups, self._misbounded, self._decimal_bounds, strict=True):
            for index, (chunk, (path, element)) in enumerate(zip(chunks, columns, strict=True)):
                fmt.value(chunk, fmt.Chunk.META)[fmt.Meta.PATH] = LIST, (BINARY, path)
                if index in misbounded or index in decimals or parquet_schema.is_unordered(element):
                    fmt.drop_bounds(chunk)
                if bounds := decimals.get(index):
                    fmt.set_bounds(chunk, *bounds)
                if self._reader.holds_bytes and fmt.value(element, fmt.Element.TYPE) == fmt.TYPES["INT96"]:
                    fmt.value(chunk, fmt.Chunk.META)[fmt.Meta.TYPE] = element[fmt.Element.TYPE]
                    fmt.drop_bounds(chunk)
                if index in miscounted:
                    fmt.drop_bounds(chunk)
                    fmt.value(chunk, fmt.Chunk.META).pop(fmt.Meta.STATISTICS, None)
        return indexes + fmt.write_footer(footer)

    def _bounds_in_bytes(self, table: Any) -> dict[int, list[bytes]]:
        """Of the decimals that pyarrow is given as bytes, which it would order as unsigned. Nulls alone have none."""
        kinds = {index: kind for index, kind in self._unscaled.items() if not pa.types.is_integer(kind)}
        values = list(_flat_values(table)) if kinds else []
        bounds = {}
        for index, kind in kinds.items():
            ends = () if _is_too_wide(self._columns[index]) else pc.min_max(values[index]).values()
            bounds[index] = [unscaled(pa.repeat(end, 1), kind)[0].as_py() for end in ends if end.is_valid]
        return bounds

    def _annotate_decimals(self, elements: Sequence[Struct]) -> None:
        """In a file of only some columns, which keeps pyarrow's own schema otherwise."""
        olds = parquet_schema.columns(self._reader.elements)
        for index, (_, element) in enumerate(parquet_schema.columns(elements)):
            if index in self._unscaled:
                own = {field: element[field] for field in (fmt.Element.REPETITION, fmt.Element.NAME)}
                element.update(olds[self._reader.columns[index]][1] | own)

    def _miscounted(self) -> set[int]:
        kinds = [kind for types in self._types for kind in types]
        if not (categories := [index for index, kind in enumerate(kinds) if pa.types.is_dictionary(kind)]):
            return set()
        unsafe = parquet_schema.required_in_structs(self._reader.elements)
        return {index for index in categories if self._reader.columns[index] in unsafe}


def _batch_rows(sample: Any) -> int:
    """pyarrow pays for each batch of values, and ends a page only after one."""
    widest = max((column.get_total_buffer_size() for column in sample.columns), default=0)
    return max(1024, min(SAMPLE_ROWS, _BATCH_BYTES * int(sample.num_rows) // max(widest, 1)))


def _flat_values(table: Any) -> Iterator[Any]:
    """Of each of Parquet's columns, without nulls."""
    for column in table.columns:
        if not column.type.num_fields:
            yield column.drop_null() if column.null_count else column
            continue
        by_chunk = [list(leaves(chunk, present=True)) for chunk in column.chunks]
        for place, kind in enumerate(flat_types(column.type)):
            yield pa.chunked_array([arrays[place] for arrays in by_chunk], kind)


def _is_distinct(column: Any) -> bool:
    if not _is_plain(column.type) or not len(column):
        return False
    first = column.slice(0, _SAMPLE_VALUES)
    if first.get_total_buffer_size() > _CHUNK_BYTES:
        first = next(Sizer([column.type]).halved(first, _CHUNK_BYTES))
    # A tenth may be repeats. Of those, a share of the rows shows about the same share.
    share = min(1, _DRAWN_VALUES / len(first))
    drawn = first.take(_draw(len(first))) if share < 1 else first
    return bool(len(pc.unique(drawn)) > (1 - 0.1 * share) * len(drawn))  # `count_distinct` takes twice as long.


@lru_cache(maxsize=8)
def _draw(count: int) -> Any:
    """Positions, the same each time, and without the import of NumPy's generators."""
    lots = np.frombuffer(random.Random(0).randbytes(4 * count), np.uint32)
    return from_numpy(np.argpartition(lots, _DRAWN_VALUES)[:_DRAWN_VALUES])


def _is_plain(kind: Any) -> bool:
    types = pa.types
    tests = (types.is_integer, types.is_float64, types.is_timestamp, types.is_decimal128, types.is_string)
    return any(test(kind) for test in (*tests, types.is_float32, types.is_binary, types.is_large_string))


def _is_too_wide(column: Any) -> bool:
    """Trino 434 misreads the bounds and the dictionary of such a decimal, and so skips its rows."""
    is_fixed_decimal = column.physical_type == "FIXED_LEN_BYTE_ARRAY" and column.logical_type.type == "DECIMAL"
    return bool(is_fixed_decimal and column.precision <= 18 and column.length > 8)


def _is_misbounded(leaf: Any) -> bool:
    """Whether the bounds that pyarrow gives these values would have a reader skip some of them."""
    if leaf.type == pa.uint32():  # It is written as a signed integer.
        return bool((pc.max(leaf).as_py() or 0) >= 2**31)
    # To Spark NaN is the greatest number, and pyarrow leaves it out of the bounds: `x > 1` would skip such rows.
    floats = leaf.cast(pa.float32()) if leaf.type == pa.float16() else leaf
    return bool(pa.types.is_floating(leaf.type) and pc.is_nan(floats).true_count)


def _require_1970(column: Any) -> None:
    """Before its release 23, pyarrow gives an earlier INT96 a negative time of day."""
    for leaf in (leaf for chunk in column.chunks for leaf in leaves(chunk) if pa.types.is_timestamp(leaf.type)):
        if (pc.min(leaf.view(pa.int64())).as_py() or 0) < 0:
            raise Unwritable("it has INT96 timestamps before 1970, which need pyarrow 23")


def _require_julian_days(column: Any) -> None:
    """INT96 counts days from 4713 BC. Outside the range that this gives, each engine overflows in its own way."""
    for leaf in (leaf for chunk in column.chunks for leaf in leaves(chunk) if pa.types.is_timestamp(leaf.type)):
        least, most = pc.min_max(leaf.view(pa.int64())).as_py().values()
        if least is not None and not -_JULIAN_EPOCH <= least <= most < 2**63 - _JULIAN_EPOCH:
            raise Unwritable("it has timestamps outside the years that INT96 can hold")


def _drop_page_index(chunks: Sequence[Struct], offset: int) -> int | None:
    """Returns where, counted from `offset`, the bytes begin that nothing refers to any more."""
    places = fmt.Chunk.OFFSET_INDEX, fmt.Chunk.COLUMN_INDEX
    start = min((fmt.value(chunk, field) for chunk in chunks for field in places if field in chunk), default=offset)
    for chunk in chunks:
        for field in fmt.PAGE_INDEX:
            chunk.pop(field, None)
    blooms = (fmt.get(fmt.value(chunk, fmt.Chunk.META), fmt.Meta.BLOOM_FILTER, 0) for chunk in chunks)
    return None if max(blooms, default=0) >= start else int(start - offset)


class _Sink(io.RawIOBase):
    """Passes bytes on until `hold_back`, and collects the rest, which ends with the footer."""

    def __init__(self, stream: Any) -> None:
        self._target = stream
        self.passed_on = 0

    def write(self, data: Any) -> int:
        return int(self._target.write(data))

    def writable(self) -> bool:
        return True

    def hold_back(self) -> None:
        self._target, self.passed_on = io.BytesIO(), self._target.tell()

    def tail(self) -> bytes:
        return bytes(self._target.getvalue())
