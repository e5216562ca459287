"""Writes Parquet files like those that they replace, and checks them by reading them back."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from airflow_provider_layout.formats.arrow.arranging import Labelled
from airflow_provider_layout.formats.arrow.filesystems import open_output
from airflow_provider_layout.formats.arrow.scratch import Scratch
from airflow_provider_layout.formats.arrow.sizes import regroup
from airflow_provider_layout.formats.arrow.writing import write_files
from airflow_provider_layout.formats.parquet.arrow.encoding import ROW_GROUP_BYTES, encode
from airflow_provider_layout.formats.parquet.arrow.reading import Reader
from airflow_provider_layout.formats.parquet.arrow.verification import compare_footers
from airflow_provider_layout.model.rewriting import CLUSTERED_ROW_GROUP_ROWS, FileGroup, Output


def write_verified(scratch: Scratch, rows: Iterable[Labelled], like: Reader, group: FileGroup) -> tuple[Output, ...]:
    def write(location: str, pieces: Iterable[Any]) -> None:
        _write(location, pieces, like, group)

    def count_rows(locations: Sequence[str]) -> list[int]:
        footers = list(map(like.metadata_of, locations))
        compare_footers(footers, like.metadata, group.rows_due)
        return [footer.num_rows for footer in footers]

    return write_files(scratch, rows, write, count_rows, like.pieces, like.size_of)


def _write(location: str, pieces: Iterable[Any], like: Reader, group: FileGroup) -> None:
    tables = regroup(pieces, like.schema, ROW_GROUP_BYTES)
    with open_output(location) as stream:
        encode(stream, _shortened(tables) if group.is_clustered else tables, like, group)


def _shortened(tables: Iterable[Any]) -> Iterator[Any]:
    for table in tables:
        rows = table.num_rows
        count = max(1, -(-rows // CLUSTERED_ROW_GROUP_ROWS))
        for index in range(count):
            yield table[rows * index // count : rows * (index + 1) // count]
        del table  # Or two would be in memory at once.
