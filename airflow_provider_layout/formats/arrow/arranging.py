"""Which new file each row of a group goes to, and in what order, whatever the format."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from airflow_provider_layout.formats.arrow.buckets import Buckets, split
from airflow_provider_layout.formats.arrow.calendars import Times
from airflow_provider_layout.formats.arrow.ranges import cut
from airflow_provider_layout.formats.arrow.row_numbers import RowNumbers
from airflow_provider_layout.formats.arrow.sorting import sort
from airflow_provider_layout.formats.arrow.verification import VerificationFailed
from airflow_provider_layout.model.rewriting import FileGroup

Labelled = tuple[tuple[int | None, int], Any]
"""A record batch, after its bucket and the number of its file in that bucket."""


def arranged(
    pieces: Iterable[Any], schema: Any, group: FileGroup, keys: Sequence[str], times: Callable[[str], Times]
) -> Iterator[Labelled]:
    """The same each time for the same pieces. `keys` are the sort columns, as the files spell them."""
    if not group.distribution:
        yield (group.bucket, 0), None  # It gives a file even if there are no rows, which tells a reader the schema.
    if not (keys or group.distribution):
        yield from (((group.bucket, 0), piece) for piece in pieces)
        return
    numbers = RowNumbers(schema)
    for label, piece in _reordered(numbers.added_to(pieces), numbers.schema, group, keys, times):
        yield label, numbers.taken_from(piece)
    if not numbers.are_all_back:
        raise VerificationFailed("putting its rows in order lost or doubled some")


def _reordered(
    pieces: Iterable[Any], schema: Any, group: FileGroup, keys: Sequence[str], times: Callable[[str], Times]
) -> Iterable[Labelled]:
    if to := group.distribution:
        return split(pieces, schema, Buckets(to.keys, to.spec.num_buckets, times), to.max_rows, keys)
    ordered = sort(pieces, schema, keys)
    ranges = cut(ordered, keys, group.rows, group.ranges) if group.ranges > 1 else ((0, p) for p in ordered)
    return (((group.bucket, number), piece) for number, piece in ranges)
