"""Reads Parquet in pieces of bounded size, however well it is compressed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from airflow_provider_layout.engine.rewrite.arrow_footer import has_int96
from airflow_provider_layout.engine.rewrite.arrow_io import open_input
from airflow_provider_layout.model.errors import describe

PIECE_BYTES = 32 * 2**20
_PIECE_ROWS = 32_768  # Small enough to stay in the processor's cache between decoding and comparing.
_WHOLE_FILE_BYTES = 8 * 2**20
_CAUTIOUS_ROWS = 64
_HUGE_COLUMN_BYTES = 8 * PIECE_BYTES


class PrecisionLoss(Exception):
    """A file's INT96 timestamps do not fit the unit that they were read in."""


class Reader:
    """One Parquet file, with INT96 timestamps in `unit`."""

    def __init__(self, location: str, unit: str) -> None:
        self._location = location
        self._unit = unit
        self._source = open_input(location)
        self._buffer_size = 2**16
        if self._source.size() <= _WHOLE_FILE_BYTES:
            with self._source as stream:
                self._source, self._buffer_size = pa.BufferReader(stream.read_buffer()), 0
        self._file = self._open(unit, None)
        self.metadata = self._file.metadata

    @property
    def schema(self) -> Any:
        return self._file.schema_arrow

    def pieces(self) -> Iterator[Any]:
        """The rows, as record batches."""
        # Spark has only microseconds, so its files are safe in them. Hive and Impala write nanoseconds.
        doubtful = b"org.apache.spark.version" not in (self.metadata.metadata or {}) and has_int96(self.metadata)
        other = self._open("us" if self._unit == "ns" else "ns", self.metadata) if doubtful else None
        try:
            for index in range(self.metadata.num_row_groups):
                options = {"batch_size": self._rows_per_piece(index), "row_groups": [index], "use_threads": False}
                twins = other.iter_batches(**options) if other else None
                for piece in self._file.iter_batches(**options):
                    if twins:
                        _require_same_instants(piece.to_struct_array(), next(twins).to_struct_array(), self._unit)
                    yield piece
        except (OSError, pa.ArrowException) as error:
            raise OSError(f"{self._location} cannot be read: {describe(error)}") from error
        finally:
            self._source.close()

    def _open(self, unit: str, metadata: Any, **options: Any) -> Any:
        return pq.ParquetFile(
            self._source,
            metadata=metadata,
            coerce_int96_timestamp_unit=unit,
            page_checksum_verification=True,
            pre_buffer=False,
            buffer_size=self._buffer_size,
            **options,
        )

    def _rows_per_piece(self, index: int) -> int:
        group = self.metadata.row_group(index)
        rows = max(group.num_rows, 1)
        size, dictionaries = 0, []
        for chunk in map(group.column, range(group.num_columns)):
            size += chunk.num_values * 16
            if chunk.physical_type.endswith("BYTE_ARRAY"):
                size += chunk.total_uncompressed_size
                encodings = chunk.encodings
                # The footer does not say how long these values are, or how unevenly they are spread.
                if chunk.total_uncompressed_size > _HUGE_COLUMN_BYTES:
                    return _CAUTIOUS_ROWS
                if "DELTA_BYTE_ARRAY" in encodings and chunk.num_values * chunk.total_uncompressed_size > PIECE_BYTES:
                    size += rows * PIECE_BYTES // (16 * _CAUTIOUS_ROWS)
                if "RLE_DICTIONARY" in encodings or "PLAIN_DICTIONARY" in encodings:
                    dictionaries.append(chunk)
        # A dictionary lets a few bytes stand for any number of long values.
        for chunk in dictionaries:
            longest = chunk.total_uncompressed_size
            if chunk.num_values * longest > PIECE_BYTES:
                longest = self._longest_value(index, chunk)
            size += chunk.num_values * longest
        return max(1, min(_PIECE_ROWS, PIECE_BYTES * rows // max(size, 1)))

    def _longest_value(self, index: int, chunk: Any) -> int:
        """The length of the longest value in a column's dictionary, all of which comes with the first value."""
        columns = [i for i, column in enumerate(self.metadata.schema) if column.path == chunk.path_in_schema]
        if chunk.physical_type == "FIXED_LEN_BYTE_ARRAY":
            return int(self.metadata.schema.column(columns[0]).length)
        reader = self._open(self._unit, self.metadata, read_dictionary=columns).reader
        for piece in reader.iter_batches(1024, [index], column_indices=columns, use_threads=False):
            found = [leaf.dictionary for leaf in leaves(piece.to_struct_array()) if pa.types.is_dictionary(leaf.type)]
            if not found:
                break
            if lengths := [pc.max(pc.binary_length(values)).as_py() for values in found if len(values)]:
                return int(max(lengths))
        return min(int(chunk.total_uncompressed_size), 1024)


def regroup(pieces: Iterable[Any], schema: Any, max_bytes: int) -> Iterator[Any]:
    """The same rows, as tables of about `max_bytes`."""
    held, size = [], 0
    for piece in pieces:
        held.append(piece)
        size += piece.nbytes
        if size >= max_bytes:
            yield _drain(held, schema)
            size = 0
    if held:
        yield _drain(held, schema)


def leaves(array: Any) -> Iterator[Any]:
    """The flat arrays that a nested one is made of."""
    if pa.types.is_struct(array.type):
        for index in range(array.type.num_fields):
            yield from leaves(array.field(index))
    elif pa.types.is_nested(array.type):
        yield from leaves(array.values)
    else:
        yield array


def _drain(held: list[Any], schema: Any) -> Any:
    # A generator must keep no reference to what it has yielded, or two tables would be in memory at once.
    table = pa.Table.from_batches(held, schema)
    held.clear()
    return table


def _require_same_instants(ours: Any, theirs: Any, unit: str) -> None:
    """Nanoseconds overflow outside 1677 to 2262, and microseconds cut digits. Reading in both shows either."""
    for one, other in zip(leaves(ours), leaves(theirs), strict=True):
        if one.type != other.type:
            nanos, micros = (
                leaf.view(pa.int64()).fill_null(0).to_numpy()
                for leaf in ((one, other) if unit == "ns" else (other, one))
            )
            # The product wraps around exactly as the decoder's did.
            if not np.array_equal(*((nanos // 1000, micros) if unit == "ns" else (nanos, micros * 1000))):
                raise PrecisionLoss
