"""Writes Parquet files like those that they replace, and checks them by reading them back."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from airflow_provider_layout.formats.arrow.arranging import Labelled
from airflow_provider_layout.formats.arrow.filesystems import new_location, open_output, sync
from airflow_provider_layout.formats.arrow.sizes import regroup
from airflow_provider_layout.formats.arrow.verification import Kept, VerificationFailed, compare_rows
from airflow_provider_layout.formats.parquet.arrow.encoding import ROW_GROUP_BYTES, encode
from airflow_provider_layout.formats.parquet.arrow.reading import Reader
from airflow_provider_layout.formats.parquet.arrow.verification import compare_footers
from airflow_provider_layout.model.rewriting import FileGroup, Output


def write_verified(
    scratch: str, rows: Callable[[], Iterable[Labelled]], like: Reader, group: FileGroup
) -> tuple[Output, ...]:
    """Write a file for each run of one label. `rows` must give the same each time that it is called."""
    outputs, kept = [], Kept()
    with ThreadPoolExecutor(1) as pool:
        synced = []
        for (bucket, _), run in itertools.groupby(rows(), key=lambda item: item[0]):
            outputs.append(Output(new_location(scratch), bucket))
            _write(outputs[-1].location, _pieces(run), like, group, kept)
            synced.append(pool.submit(sync, outputs[-1].location))
        locations = [output.location for output in outputs]
        footers = [Reader(location, "us").metadata for location in locations]
        compare_footers(footers, like.metadata, group.rows_due)
        try:
            compare_rows(like.pieces(locations), _pieces(rows()) if kept.overflowed else iter(kept.items))
        except OSError as error:
            raise VerificationFailed(str(error)) from error
        for future in synced:
            future.result()
    return tuple(Output(o.location, o.bucket, footer.num_rows) for o, footer in zip(outputs, footers, strict=True))


def _pieces(rows: Iterable[Labelled]) -> Iterator[Any]:
    return (piece for _, piece in rows if piece is not None)


def _write(location: str, pieces: Iterable[Any], like: Reader, group: FileGroup, kept: Kept) -> None:
    def keep(piece: Any) -> Any:
        kept.add(piece, like.size_of(piece), piece.num_rows)
        return piece

    with open_output(location) as stream:
        encode(stream, regroup(map(keep, pieces), like.schema, ROW_GROUP_BYTES), like.schema, like, group)
