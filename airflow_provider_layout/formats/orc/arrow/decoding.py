"""Decodes what ORC files store, with no zone, calendar or length applied to a value.

pyarrow is never shown a file's own footer. It reads the stripes of many files at once, under one with neutral types.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from airflow_provider_layout.formats.arrow.filesystems import PYARROW, open_input, read_ahead
from airflow_provider_layout.formats.arrow.sizes import Sizer, join
from airflow_provider_layout.formats.orc.arrow import reader
from airflow_provider_layout.formats.orc.arrow.assembly import in_memory
from airflow_provider_layout.formats.orc.arrow.columns import Columns
from airflow_provider_layout.formats.orc.arrow.scales import Scales
from airflow_provider_layout.formats.orc.arrow.sizes import Size, decoded_bytes, largest_row_group
from airflow_provider_layout.formats.orc.arrow.tail import MALFORMED, Stripe, Tail
from airflow_provider_layout.formats.orc.arrow.timestamps import FAR_YEARS, require_near
from airflow_provider_layout.model.errors import NeedsSpark, describe

MAX_STRIPE_BYTES = 128 * 2**20
"""As stored. A stripe is held whole while it is decoded."""
TOO_LARGE = "one of their stripes would take too much memory"
WHOLE_BYTES = 96 * 2**20
"""A stripe that decodes to more is decoded a batch at a time."""
_SMALL_FILE_BYTES = 2**20  # It takes one request.
_JOINED_BYTES, _PIECE_BYTES = 8 * 2**20, 8 * 2**20
# pyarrow decodes 32 batches ahead of whoever takes them.
_BATCH_BYTES, _MAX_BATCH_ROWS, _UNMEASURED_BATCH_ROWS = 2 * 2**20, 8192, 256
IS_OLD_PYARROW = PYARROW < 27
"""18 lets far years overflow, and aborts on a damaged stream. 27 is the first that is known to do neither."""


class Undecodable(OSError):
    def __init__(self, location: str, error: Exception) -> None:
        super().__init__(f"{location} cannot be read: {describe(error)}")


class Stored(NamedTuple):
    """A stripe with its bytes."""

    location: str
    tail: Tail
    stripe: Stripe
    data: bytes
    size: int
    """About what it decodes to."""
    batch_rows: int | None
    """None if it can be decoded at once."""
    statistics: Sequence[bytes]

    def read(self, offset: int, length: int) -> bytes:
        return self.data[offset : offset + length]


def opened(locations: Sequence[str]) -> Iterator[tuple[str, Tail]]:
    """Each file is closed when the next is asked for."""
    for location, (source, tail) in zip(locations, read_ahead(_open, locations), strict=True):
        with source:
            yield location, tail


def stripes_of(location: str, tail: Tail) -> Iterator[Stored]:
    try:
        for stripe, own in tail.described_stripes():
            if stripe.length > MAX_STRIPE_BYTES:
                raise NeedsSpark(TOO_LARGE)
            size = decoded_bytes(tail.columns, own, stripe.rows)
            batch_rows = _batch_rows(tail, stripe, size)
            data = tail.read(stripe.offset, stripe.length)
            yield Stored(location, tail, stripe, data, max(size.known, len(data)), batch_rows, own)
    except MALFORMED as error:
        raise Undecodable(location, error) from error


def pieces_of(locations: Sequence[str], schema: Any) -> Iterator[Any]:
    """The files' rows, as record batches."""
    stripes = (stored for file in opened(locations) for stored in stripes_of(*file))
    return _joined((piece for run in _runs(stripes) for piece in _uncut(run)), schema)


def decoded(stripes: Iterable[Stored], schema: Any) -> Iterator[Any]:
    """Those of stripes that pyarrow wrote."""
    return _joined((piece for run in _runs(stripes) for piece in _blamed(run, seconds=False)), schema)


def batches_of(file: Any, rows: int | None) -> Iterator[Any]:
    """Those of a file in memory, whose damage does not end this process."""
    return reader.batches_apart(file, rows) if IS_OLD_PYARROW else reader.batches(file, rows)


def require_sound(stored: Stored) -> None:
    """Decode a stripe, for ORC has no checksums. Of timestamps in far years, only the seconds can be."""
    try:
        for _ in _blamed([stored], seconds=False):
            pass
    except NeedsSpark:
        for _ in _blamed([stored], seconds=True):
            pass


def schema_of(columns: Columns) -> Any:
    return reader.schema(in_memory([], columns.neutral, "NONE"))


def _open(location: str) -> tuple[Any, Tail]:
    source = open_input(location)
    try:
        return source, Tail(source, _SMALL_FILE_BYTES) if source.size() <= _SMALL_FILE_BYTES else Tail(source)
    except MALFORMED as error:
        source.close()
        raise Undecodable(location, error) from error


def _batch_rows(tail: Tail, stripe: Stripe, size: Size) -> int | None:
    if size.known <= WHOLE_BYTES:
        return None if size.is_all else _UNMEASURED_BATCH_ROWS
    if (largest := largest_row_group(tail, stripe)) is None:
        return max(1, min(_UNMEASURED_BATCH_ROWS, _BATCH_BYTES * stripe.rows // size.known))
    if largest.known > WHOLE_BYTES:  # A few rows may hold nearly all of a row group's bytes.
        return 1
    most = _MAX_BATCH_ROWS if largest.is_all else _UNMEASURED_BATCH_ROWS
    return max(1, min(most, _BATCH_BYTES * tail.stride // largest.known))


def _joined(pieces: Iterable[Any], schema: Any) -> Iterator[Any]:
    size_of = Sizer(schema.types)
    return join((part for piece in pieces for part in size_of.halved(piece, _PIECE_BYTES)), schema)


def _uncut(run: Sequence[Stored]) -> Iterator[Any]:
    """The rows come first, so that damage is reported as that."""
    yield from _blamed(run, seconds=False)
    if decimals := run[0].tail.columns.decimals:
        scales = Scales()
        for stored in run:
            scales.add(stored.tail, stored.stripe, stored.statistics, decimals, stored.read)
        scales.require_within_types(batches_of)


def _runs(stripes: Iterable[Stored]) -> Iterator[list[Stored]]:
    """Neighbours that one reader can take."""

    def key(stored: Stored) -> object:
        return stored.tail.codec, stored.tail.columns, stored.batch_rows

    run: list[Stored] = []
    size = 0
    for stored in stripes:
        if run and key(stored) != key(run[0]):
            yield run
            run, size = [], 0
        run.append(stored)
        if (size := size + stored.size) >= _JOINED_BYTES:
            yield run
            run, size = [], 0
    if run:
        yield run


def _blamed(run: Sequence[Stored], *, seconds: bool) -> Iterator[Any]:
    """An error names the file at fault."""
    columns = run[0].tail.columns
    try:
        if columns.timestamps and not seconds and IS_OLD_PYARROW:
            require_near(_batches(run, columns.with_seconds), columns)
        yield from _batches(run, columns.with_seconds if seconds else columns.neutral)
    except MALFORMED as error:
        if "out of range for nanosecond" in str(error):
            raise NeedsSpark(FAR_YEARS) from error
        for stored in run[:-1]:
            require_sound(stored)
        raise Undecodable(run[-1].location, error) from error


def _batches(run: Sequence[Stored], types: list[bytes]) -> Iterator[Any]:
    stripes = ((stored.stripe, [stored.data], stored.tail.block_size) for stored in run)
    batches = batches_of(in_memory(stripes, types, run[0].tail.codec), run[0].batch_rows)
    missing = sum(stored.stripe.rows for stored in run)
    for batch in batches:
        missing -= batch.num_rows
        yield batch
    if missing:
        raise ValueError("a stripe has not as many rows as its footer says")
