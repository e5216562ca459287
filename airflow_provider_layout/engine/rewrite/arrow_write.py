"""Writes Parquet files like those that they replace, and checks them by reading them back."""

from __future__ import annotations

import io
import itertools
import struct
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from airflow_provider_layout.engine.rewrite.arrow_footer import has_int96, physical_schema, writer_options
from airflow_provider_layout.engine.rewrite.arrow_io import open_output, sync
from airflow_provider_layout.engine.rewrite.arrow_read import Reader, regroup
from airflow_provider_layout.model.rewriting import FileGroup, Output
from airflow_provider_layout.planning.footers import written_by_parquet_mr

ROW_GROUP_BYTES = 160 * 2**20
"""Decoded. A row group is in memory whole while it is written."""
KEEP_BYTES = 320 * 2**20
"""Up to this much is kept for the comparison. More is read from the inputs a second time."""

_SAMPLE_ROWS = 20_000  # parquet-mr's first page, by which it too decides on a dictionary.

Labelled = tuple[tuple[int | None, int], Any]
"""A record batch, after its bucket and the number of its file in that bucket."""


class VerificationFailed(Exception):
    """The new file does not hold what the old ones hold."""


def write_verified(
    scratch: str, rows: Callable[[], Iterable[Labelled]], like: Reader, group: FileGroup
) -> tuple[Output, ...]:
    """Write a file for each run of one label. `rows` must give the same each time that it is called."""
    outputs, kept = [], _Kept()
    with ThreadPoolExecutor(1) as pool:
        synced = []
        for (bucket, _), run in itertools.groupby(rows(), key=lambda item: item[0]):
            # Each attempt has its own names, so that a speculative twin of this task cannot spoil a verified file.
            outputs.append(Output(f"{scratch}/{uuid.uuid4().hex}", bucket))
            _write(outputs[-1].location, _pieces(run), like, group, kept)
            synced.append(pool.submit(sync, outputs[-1].location))
        _verify(
            [output.location for output in outputs], _pieces(rows()) if kept.overflowed else kept.pieces, like, group
        )
        for future in synced:
            future.result()
    return tuple(outputs)


class _Kept:
    def __init__(self) -> None:
        self.pieces: list[Any] = []
        self._size = 0

    @property
    def overflowed(self) -> bool:
        return self._size > KEEP_BYTES

    def add(self, table: Any) -> None:
        self._size += table.nbytes
        self.pieces = [] if self.overflowed else self.pieces + table.to_batches()


def _pieces(rows: Iterable[Labelled]) -> Iterator[Any]:
    return (piece for _, piece in rows if piece is not None)


def _verify(locations: Sequence[str], expected: Iterable[Any], like: Reader, group: FileGroup) -> None:
    footers = [Reader(location, "us").metadata for location in locations]
    if any(physical_schema(footer) != physical_schema(like.metadata) for footer in footers):
        raise VerificationFailed("its schema is not that of the old files")
    if any((footer.metadata or {}) != (like.metadata.metadata or {}) for footer in footers):
        raise VerificationFailed("its footer keys are not those of the old files")
    if (count := sum(footer.num_rows for footer in footers)) != group.rows:
        raise VerificationFailed(f"it has {count:,} rows, and the old files' footers say {group.rows:,}")
    try:
        _compare(like.pieces(locations), iter(expected))
    except OSError as error:
        raise VerificationFailed(str(error)) from error


def _write(location: str, pieces: Iterable[Any], like: Reader, group: FileGroup, kept: _Kept) -> None:
    tables = regroup(pieces, like.schema, ROW_GROUP_BYTES)
    table = next(tables, pa.Table.from_batches([], like.schema))
    with open_output(location) as stream:
        sink = _Sink(stream)
        writer = pq.ParquetWriter(sink, like.schema, **_options(table, like.metadata, group))
        try:
            while table is not None:
                if table.num_rows:
                    writer.write_table(table, row_group_size=table.num_rows)
                kept.add(table)
                del table
                table = next(tables, None)
            writer.add_key_value_metadata(like.metadata.metadata or {})
        finally:
            sink.hold_back()
            writer.close()
        # Engines shift INT96 by a time zone or not according to the writer's name, so that must stay.
        keeps_name = has_int96(like.metadata) and written_by_parquet_mr(like.metadata.created_by)
        stream.write(_renamed_writer(sink.tail(), like.metadata.created_by) if keeps_name else sink.tail())


def _options(sample: Any, metadata: Any, group: FileGroup) -> dict[str, Any]:
    # Building a dictionary for a column of distinct values, only to give it up, would take half the time.
    distinct = {
        field.name
        for field, column in zip(sample.schema, sample.slice(0, _SAMPLE_ROWS).columns, strict=True)
        if _is_plain(field.type) and pc.count_distinct(column).as_py() > 0.9 * (len(column) - column.null_count) > 0
    }
    rows = max(sample.num_rows, 1)
    return writer_options(metadata) | {
        "compression": {"uncompressed": "none"}.get(group.codec, group.codec),
        "use_dictionary": [column.path for column in metadata.schema if column.path not in distinct],
        "bloom_filter_options": {column: {"ndv": rows, "fpp": 0.01} for column in group.bloom_columns} or None,
        # Pages are cut only between batches, and must not outgrow memory when rows are very wide.
        "write_batch_size": max(1, min(1024, 8 * 2**20 * rows // max(sample.nbytes, 1))),
        "write_page_index": True,
        "write_page_checksum": True,
    }


def _is_plain(kind: Any) -> bool:
    types = pa.types
    tests = (types.is_integer, types.is_float64, types.is_timestamp, types.is_decimal128, types.is_string)
    return any(test(kind) for test in (*tests, types.is_float32, types.is_binary, types.is_large_string))


def _compare(written: Iterator[Any], expected: Iterator[Any]) -> None:
    ours = theirs = None
    row = 0
    while True:
        ours, theirs = _refilled(ours, written), _refilled(theirs, expected)
        if ours is None or theirs is None:
            if ours is not theirs:
                raise VerificationFailed(f"it has {'fewer' if ours is None else 'more'} rows than the old files")
            return
        count = min(ours.num_rows, theirs.num_rows)
        for name, one, other in zip(ours.schema.names, ours[:count].columns, theirs[:count].columns, strict=True):
            if not _identical(one, other):
                raise VerificationFailed(f"column {name} differs within {count:,} rows of row {row:,}")
        ours, theirs, row = ours[count:], theirs[count:], row + count


def _refilled(piece: Any, pieces: Iterator[Any]) -> Any:
    return piece if piece is not None and piece.num_rows else next((p for p in pieces if p.num_rows), None)


def _identical(one: Any, other: Any) -> bool:
    """Equal bit for bit, so that NaN equals itself and 0.0 does not equal -0.0."""
    if pa.types.is_floating(one.type) or pa.types.is_nested(one.type):
        bits = _without_floats(one.type)
        one, other = (one, other) if bits == one.type else (one.view(bits), other.view(bits))
    return bool(one.equals(other)) or ("dictionary" in str(one.type) and one.to_pylist() == other.to_pylist())


def _without_floats(kind: Any) -> Any:
    def converted(field: Any) -> Any:
        return field.with_type(_without_floats(field.type))

    if pa.types.is_floating(kind):
        return {16: pa.int16(), 32: pa.int32(), 64: pa.int64()}[kind.bit_width]
    if pa.types.is_struct(kind):
        return pa.struct(map(converted, kind))
    if pa.types.is_map(kind):
        return pa.map_(converted(kind.key_field), converted(kind.item_field))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(converted(kind.value_field), kind.list_size)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return (pa.list_ if pa.types.is_list(kind) else pa.large_list)(converted(kind.value_field))
    return kind


class _Sink(io.RawIOBase):
    """Passes bytes on until `hold_back`, and collects the rest, which ends with the footer."""

    def __init__(self, stream: Any) -> None:
        self._target = stream

    def write(self, data: Any) -> int:
        return int(self._target.write(data))

    def writable(self) -> bool:
        return True

    def hold_back(self) -> None:
        self._target = io.BytesIO()

    def tail(self) -> bytes:
        return bytes(self._target.getvalue())


def _renamed_writer(tail: bytes, created_by: str) -> bytes:
    """pyarrow has no option for `created_by`. It is the footer's last string, after its length as a varint."""
    ours = pq.read_metadata(pa.BufferReader(tail)).created_by.encode()
    name = f"{created_by.partition(' (')[0][:60]} (build rewritten with pyarrow {pa.__version__[:20]})".encode()
    before, found, after = tail[:-8].rpartition(bytes([len(ours)]) + ours)
    if not found:
        raise VerificationFailed("its footer does not name its writer")
    (length,) = struct.unpack("<I", tail[-8:-4])
    return before + bytes([len(name)]) + name + after + struct.pack("<I", length + len(name) - len(ours)) + b"PAR1"
