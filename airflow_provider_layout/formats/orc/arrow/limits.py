"""What a footer shows that only Spark's Java would rewrite exactly."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache

import pyarrow as pa
import pyarrow.orc

from airflow_provider_layout.formats.orc.arrow import fields
from airflow_provider_layout.formats.orc.arrow.columns import INSTANT, KINDS, STRINGS, Columns
from airflow_provider_layout.formats.orc.arrow.decoding import MAX_STRIPE_BYTES, TOO_LARGE
from airflow_provider_layout.formats.orc.arrow.protobuf import Message
from airflow_provider_layout.formats.orc.arrow.scales import SURPLUS_DIGITS
from airflow_provider_layout.formats.orc.arrow.tail import Tail
from airflow_provider_layout.formats.orc.arrow.timestamps import FAR_YEARS, shows_far_years
from airflow_provider_layout.formats.orc.arrow.zones import is_utc
from airflow_provider_layout.formats.orc.footers import Facts, is_positional
from airflow_provider_layout.model.errors import describe

_MAX_COLUMNS = 1500  # Each stream of each has buffers of its own.
_RESERVED_NAMES = ("__filename", "__fragment_index", "__batch_index", "__last_in_fragment")
"""pyarrow adds these columns to whatever it reads in batches."""
_HASHED_ALIKE = ("smallint", "int", "bigint", "float", "double", "binary", "date", "timestamp", INSTANT, *STRINGS)
"""By the bloom filters of pyarrow's writer and those of Java's reader."""
_UNSORTABLE = ("float", "double", "char", "array", "map", "struct")


def why_not_decoded(tail: Tail) -> str | None:
    if tail.codec in ("LZO", "BROTLI"):
        return f"pyarrow does not write ORC in the codec {tail.codec.lower()}"
    if any(stripe.length > MAX_STRIPE_BYTES for stripe in tail.stripes):
        return TOO_LARGE
    if any(_may_be_null(tail, key) for key in tail.columns.map_keys):
        return "a key of one of their maps is null, which pyarrow cannot hold"
    return _why_not_held(tail.columns)


def why_not_rewritten(tail: Tail, facts: Facts, sort_by: Sequence[str]) -> str | None:
    if reason := why_not_decoded(tail) or _why_not_sorted(tail.columns, tuple(sort_by)):
        return reason
    if not tail.stride:
        return "they have no row index, and pyarrow's ORC always has one"
    if "" in facts["zones"]:
        return "their timestamps name no time zone"
    if shows_far_years(tail.columns, tail.statistics):
        return FAR_YEARS
    if _has_surplus_digits(tail):
        return SURPLUS_DIGITS
    return _why_not_filtered(tail, facts) if facts["blooms"] else None


@lru_cache(maxsize=32)
def _why_not_held(columns: Columns) -> str | None:
    if odd := next((kind for kind in columns.kinds if kind not in KINDS or kind == "uniontype"), None):
        return f"pyarrow cannot hold ORC's {odd}"
    if len(columns.kinds) > _MAX_COLUMNS:
        return f"they have more than {_MAX_COLUMNS:,} columns, which would take pyarrow too much memory"
    if not all(columns.children[number] for number in columns.of_kind("struct")):
        return "they have a struct with no fields"
    if not all(columns.types[number].integer(fields.Type.PRECISION) for number in columns.decimals):
        return "their decimals have no precision, as in Hive 0.11"
    if len(set(columns.names)) < len(columns.names):
        return "two of their columns have the same name"
    if reserved := next((name for name in columns.names if name in _RESERVED_NAMES), None):
        return f"pyarrow keeps the column name {reserved} for itself"
    return _why_no_timestamps() if columns.timestamps else None


@cache
def _why_no_timestamps() -> str | None:
    """ORC's C++ library looks up even UTC in the system's table of zones."""
    table = pa.Table.from_arrays([pa.nulls(1, pa.timestamp("ns", "UTC"))], ["t"])
    try:
        pyarrow.orc.write_table(table, stream := pa.BufferOutputStream())
        pyarrow.orc.ORCFile(pa.BufferReader(stream.getvalue())).read()
    except (OSError, pa.ArrowException) as error:
        return f"pyarrow cannot handle ORC timestamps on this machine: {describe(error)}"
    return None


@lru_cache(maxsize=32)
def _why_not_sorted(columns: Columns, sort_by: tuple[str, ...]) -> str | None:
    if sort_by and is_positional(columns.names):
        return "they know the columns to sort by only by their position"
    wanted = {name.lower() for name in sort_by}
    for name, number in zip(columns.names, columns.children[0], strict=False):
        is_collated = "collat" in str(columns.attributes[number]).lower()
        if name.lower() in wanted and (columns.kinds[number] in _UNSORTABLE or is_collated):
            return f"pyarrow would not sort {name} as Spark does"
    return None


def _why_not_filtered(tail: Tail, facts: Facts) -> str | None:
    if tail.writer.version < fields.WriterVersion.UTF8_BLOOM_FILTERS:
        return "their bloom filters are of an old form that pyarrow does not write"
    for kind in (tail.columns.kinds[number] for path in facts["blooms"] for number in tail.columns.leaves_at(path)):
        if kind not in _HASHED_ALIKE:
            return f"pyarrow's ORC bloom filter of a {kind} may differ from Java's"
        if kind == "timestamp" and not all(map(is_utc, facts["zones"])):
            return "pyarrow works out a bloom filter of timestamps only in UTC"
    return None


def _may_be_null(tail: Tail, column: int) -> bool:
    if column < len(tail.statistics) and fields.Statistics.HAS_NULL in (own := Message(tail.statistics[column])):
        return bool(own.integer(fields.Statistics.HAS_NULL))
    return any(
        (stream.integer(fields.Stream.COLUMN), stream.integer(fields.Stream.KIND))
        == (column, fields.StreamKind.PRESENT)
        for stripe in tail.stripes
        for _, stream in tail.streams(stripe)
    )


def _has_surplus_digits(tail: Tail) -> bool:
    """Whether a file's statistics give them away before its rows are read."""
    for number in tail.columns.decimals if len(tail.statistics) >= len(tail.columns.kinds) else ():
        own = tail.columns.types[number]
        precision, scale = own.integer(fields.Type.PRECISION), own.integer(fields.Type.SCALE)
        for field, values in Message(tail.statistics[number]).message(fields.Statistics.DECIMAL).items():
            whole, _, fraction = values[-1].partition(b".")
            is_too_large = field != fields.Range.SUM and len(whole.lstrip(b"-0")) > precision - scale
            if is_too_large or len(fraction.rstrip(b"0")) > scale:
                return True
    return False
