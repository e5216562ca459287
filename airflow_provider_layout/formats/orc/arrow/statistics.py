"""The statistics of a column: those of pyarrow's writer put right, and those of several stripes as one.

Readers skip rows by them, and Spark may answer `min`, `max` and `count` from them. Old releases of Java's reader take a
row group with no range for one of nulls, so an uncertain range is widened. Only a whole file's is ever left out.
"""

from __future__ import annotations

import decimal
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

from airflow_provider_layout.formats.orc.arrow.fields import Range, Statistics, TimestampRange, Total
from airflow_provider_layout.formats.orc.arrow.protobuf import Message, encoded, signed, varint, zigzag
from airflow_provider_layout.formats.orc.arrow.zones import clock_bounds

_MAX_STRING_BYTES = 1024  # As in ORC's Java writer.
_EXACT = decimal.Context(prec=100)
_MAX_DIGITS = 38

_Fields = dict[int, Any]


def of_strings(statistics: bytes) -> bytes:
    """pyarrow's writer compares strings only up to a zero byte, and keeps the least and the greatest however long."""
    own = Message(statistics)
    strings = own.message(Statistics.STRING)
    least, most = strings.last(Range.MINIMUM) or b"", strings.last(Range.MAXIMUM) or b""
    if 0 not in least and 0 not in most and max(len(least), len(most)) <= _MAX_STRING_BYTES:
        return statistics
    # Not as `LOWER_BOUND` and `UPPER_BOUND`, which older readers do not know. Spark answers for no string from them.
    bounds = {Range.MINIMUM: _start(least.partition(b"\0")[0]).encode(), Range.MAXIMUM: _above(most)}
    return encoded({**own, Statistics.STRING: encoded({**strings, **bounds})})


def _start(string: bytes) -> str:
    """As many whole characters as a bound may have."""
    try:
        return string[:_MAX_STRING_BYTES].decode()
    except UnicodeDecodeError as error:
        return string[: error.start].decode()


def _above(string: bytes) -> bytes:
    """No less than any string that pyarrow's writer takes for this one, and short if there is such a one."""
    if 0 in string:
        string = string[: string.index(0)] + b"\1"
    start = _start(string) if len(string) > _MAX_STRING_BYTES else ""
    # What follows these is no character, or is less in UTF-16, by which Java compares.
    if start := start.rstrip(f"\ud7ff\uffff{chr(sys.maxunicode)}"):
        return (start[:-1] + chr(ord(start[-1]) + 1)).encode()
    return string


def in_zone(statistics: bytes, zone: str) -> bytes:
    """Those of timestamps that were written as if in UTC, for a file that names another zone."""
    own = Message(statistics)
    if TimestampRange.MINIMUM_UTC not in (times := own.message(Statistics.TIMESTAMP)):
        return statistics
    ends = TimestampRange.MINIMUM_UTC, TimestampRange.MAXIMUM_UTC
    bounds = clock_bounds(signed(times.integer(ends[0])), signed(times.integer(ends[1])), zone)
    return encoded({**own, Statistics.TIMESTAMP: encoded(dict(zip(ends, map(zigzag, bounds), strict=True)))})


def merged(statistics: Sequence[bytes]) -> bytes:
    if len(statistics) == 1:
        return statistics[0]
    parts = list(map(Message, statistics))
    found: _Fields = {
        Statistics.VALUES: _of_all(parts, Statistics.VALUES, sum),
        Statistics.BYTES_ON_DISK: _of_all(parts, Statistics.BYTES_ON_DISK, sum),
        Statistics.HAS_NULL: _of_all(parts, Statistics.HAS_NULL, max),
    }
    if not (filled := [part for part in parts if part.integer(Statistics.VALUES, 1)]):
        return encoded({**parts[0], **found})
    for field, merge in _MERGES.items():
        if all(field in part for part in filled) and (own := merge([part.message(field) for part in filled])):
            found[field] = encoded(own)
    return encoded(found)


def _of_all(parts: Sequence[Message], field: int, combine: Callable[[list[Any]], Any]) -> Any:
    """None unless every part has the field."""
    values = [part.last(field) for part in parts]
    return None if None in values else combine(values)


def _range(parts: Sequence[Message], key: Callable[[Any], Any], least: int, most: int) -> _Fields:
    found = {
        least: _of_all(parts, least, lambda values: min(values, key=key)),
        most: _of_all(parts, most, lambda values: max(values, key=key)),
    }
    return {} if None in found.values() else found


def _with_sum(found: _Fields, parts: Sequence[Message], add: Callable[[list[Any]], Any]) -> _Fields:
    return found and found | {Range.SUM: _of_all(parts, Range.SUM, add)}


def _add_integers(values: list[int]) -> int | None:
    return zigzag(total) if -(2**63) <= (total := sum(map(signed, values))) < 2**63 else None


def _integers(parts: Sequence[Message]) -> _Fields:
    return _with_sum(_range(parts, signed, Range.MINIMUM, Range.MAXIMUM), parts, _add_integers)


def _doubles(parts: Sequence[Message]) -> _Fields:
    found = _with_sum(_range(parts, float, Range.MINIMUM, Range.MAXIMUM), parts, sum)
    if found and any(math.isnan(value) for part in parts for values in part.values() for value in values):
        found[Range.SUM] = math.nan  # It tells readers not to skip by the range.
    return found


def _strings(parts: Sequence[Message]) -> _Fields:
    """A long string stands there only as a bound."""
    found: _Fields = {}
    for exact, bound, pick in ((Range.MINIMUM, Range.LOWER_BOUND, min), (Range.MAXIMUM, Range.UPPER_BOUND, max)):
        if not all(exact in part or bound in part for part in parts):
            return {}
        value, field = pick((part.last(field), field) for part in parts for field in (exact, bound) if field in part)
        found[field] = value
    return _with_sum(found, parts, _add_integers)


def _decimal(text: bytes) -> decimal.Decimal:
    return decimal.Decimal(text.decode())


def _add_decimals(values: list[bytes]) -> bytes | None:
    with decimal.localcontext(_EXACT):
        total = sum(map(_decimal, values), decimal.Decimal())
    return f"{total:f}".encode() if len(total.as_tuple().digits) <= _MAX_DIGITS else None


def _decimals(parts: Sequence[Message]) -> _Fields:
    return _with_sum(_range(parts, _decimal, Range.MINIMUM, Range.MAXIMUM), parts, _add_decimals)


def _timestamps(parts: Sequence[Message]) -> _Fields:
    """With no nanoseconds stated, the range takes in the whole of its first and its last millisecond."""
    old = _range(parts, signed, TimestampRange.MINIMUM, TimestampRange.MAXIMUM)
    return old | _range(parts, signed, TimestampRange.MINIMUM_UTC, TimestampRange.MAXIMUM_UTC)


def _booleans(parts: Sequence[Message]) -> _Fields:
    counts = [part.integers(Total.SUM) for part in parts]
    return {Total.SUM: varint(sum(count[0] for count in counts))} if all(counts) else {}


def _binaries(parts: Sequence[Message]) -> _Fields:
    return {Total.SUM: _of_all(parts, Total.SUM, _add_integers)}


_MERGES: dict[int, Callable[[Sequence[Message]], _Fields]] = {
    Statistics.INTEGER: _integers,
    Statistics.DOUBLE: _doubles,
    Statistics.STRING: _strings,
    Statistics.BOOLEAN: _booleans,
    Statistics.DECIMAL: _decimals,
    Statistics.DATE: _integers,
    Statistics.BINARY: _binaries,
    Statistics.TIMESTAMP: _timestamps,
}
