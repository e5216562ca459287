"""Which new file each row of a group goes to, and in what order, whatever the format."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from airflow_provider_layout.formats.arrow.buckets import Buckets
from airflow_provider_layout.formats.arrow.calendars import Times
from airflow_provider_layout.formats.arrow.numpy_views import from_numpy
from airflow_provider_layout.formats.arrow.ranges import cut
from airflow_provider_layout.formats.arrow.routing import BUCKET, is_among, routed
from airflow_provider_layout.formats.arrow.row_numbers import RowNumbers
from airflow_provider_layout.formats.arrow.sorting import sort
from airflow_provider_layout.formats.arrow.zorder import Z_VALUE, with_z_values
from airflow_provider_layout.model.rewriting import Distribution, FileGroup

Labelled = tuple[tuple[int | None, int], Any]
"""A record batch, after its bucket and the number of its file in that bucket."""


def arranged(
    pieces: Iterable[Any], schema: Any, group: FileGroup, keys: Sequence[str], times: Callable[[str], Times]
) -> Iterator[Labelled]:
    """`keys` are the sort columns, as the files spell them."""
    if not group.distribution:
        yield (group.bucket, 0), None  # It gives a file even if there are no rows, which tells a reader the schema.
    if group.distribution:
        yield from _distributed(pieces, schema, group.distribution, keys, _descending(group, keys), times)
        return
    ordered = _ordered(pieces, schema, group, keys) if keys else pieces
    whole_keys = () if group.is_split or group.is_zorder else keys
    ranges = cut(ordered, whole_keys, group.rows, group.ranges) if group.ranges > 1 else ((0, p) for p in ordered)
    yield from (((group.bucket, number), piece) for number, piece in ranges)


def _ordered(pieces: Iterable[Any], schema: Any, group: FileGroup, keys: Sequence[str]) -> Iterator[Any]:
    numbers = RowNumbers(schema)
    numbered = numbers.added_to(pieces)
    if group.is_zorder:
        placed = with_z_values(numbered, numbers.schema, keys, group.rows)
        in_order = sort(placed, numbers.schema.append(Z_VALUE), [Z_VALUE.name])
        ordered: Iterator[Any] = (piece.remove_column(len(numbers.schema)) for piece in in_order)
    else:
        ordered = sort(numbered, numbers.schema, keys, _descending(group, keys))
    yield from map(numbers.taken_from, ordered)
    numbers.require_all_back()


def _descending(group: FileGroup, keys: Sequence[str]) -> set[str]:
    return {key for key in keys if key.lower() in map(str.lower, group.descending)}


def _distributed(
    pieces: Iterable[Any],
    schema: Any,
    to: Distribution,
    keys: Sequence[str],
    descending: set[str],
    times: Callable[[str], Times],
) -> Iterator[Labelled]:
    buckets, numbers = Buckets(to.keys, to.spec.num_buckets, times, to.spec.hashing), RowNumbers(schema.append(BUCKET))
    labelled = (piece.append_column(BUCKET, from_numpy(buckets.of(piece))) for piece in pieces)
    numbered = numbers.added_to(labelled, is_among(to.share) if to.share else None)
    share = to.share or range(to.spec.num_buckets)
    for label, piece in routed(numbered, numbers.schema, share, to.max_rows, keys, descending):
        yield label, numbers.taken_from(piece).remove_column(len(schema))
    numbers.require_all_back()
