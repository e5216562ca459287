"""Merges files by copying the pages of columns that have no dictionary. Only the other columns are decoded.

Such a column's chunk is no more than a series of pages, each complete in itself, so the chunks of many small row
groups, end to end, are the chunk of one large row group.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from airflow_provider_layout.formats.arrow.filesystems import open_output
from airflow_provider_layout.formats.arrow.scratch import Scratch
from airflow_provider_layout.formats.arrow.verification import Kept, VerificationFailed, compare_rows
from airflow_provider_layout.formats.parquet import metadata as fmt
from airflow_provider_layout.formats.parquet.arrow.encoding import encoded
from airflow_provider_layout.formats.parquet.arrow.footers import codec_of
from airflow_provider_layout.formats.parquet.arrow.reading import Opened, Reader
from airflow_provider_layout.formats.parquet.arrow.splice.assembly import Chunk, FileWriter, lifted, spliced
from airflow_provider_layout.formats.parquet.arrow.splice.checksums import compare_ends, compare_pages
from airflow_provider_layout.formats.parquet.arrow.splice.pages import Column, Run
from airflow_provider_layout.formats.parquet.arrow.splice.selection import NotWorthSplicing, Rows, Splice
from airflow_provider_layout.formats.parquet.arrow.verification import compare_footers
from airflow_provider_layout.model.rewriting import FileGroup, Output

_Pages = Sequence[tuple[int, int, int]]


def splice_verified(scratch: Scratch, like: Reader, group: FileGroup) -> Output | None:
    """The group's rows in one new file, in their order. None if the files are better decoded."""
    splice = Splice(like, group)
    if not splice.columns:
        return None
    location, written, kept = scratch.new_location(), list[Rows](), Kept()
    try:
        # Copying outruns a disk, which therefore starts on each row group at once.
        tail = _write(location, splice, written, kept, partial(scratch.sync_soon, location, is_whole=False))
        scratch.sync_soon(location)
        try:
            _verify(location, tail, splice, written, kept)
        except (OSError, pa.ArrowException) as error:
            raise VerificationFailed(str(error)) from error
    except NotWorthSplicing:
        return None
    return Output(location, group.bucket)


def _write(
    location: str, splice: Splice, written: list[Rows], kept: Kept, after_row_group: Callable[[], None]
) -> bytes:
    """`written` gets each row group without its pages' bytes, and `kept` the values of the other columns."""
    with open_output(location) as stream:
        writer = FileWriter(stream, splice.template)
        for rows in splice.row_groups():
            bare = {column: [run._replace(data=memoryview(b"")) for run in runs] for column, runs in rows.runs.items()}
            written.append(Rows(bare, count=rows.count))
            for piece in rows.pieces:
                kept.add(piece, splice.decoded.size_of(piece))
            writer.add_row_group(_chunks(rows, splice), rows.count)
            stream.flush()  # S3's stream would hold in memory all that it has yet to send.
            after_row_group()
            del rows  # Or two row groups would be in memory at once.
        return writer.finish()


def _chunks(rows: Rows, splice: Splice) -> Iterator[Chunk]:
    copied = {column.index: spliced(column, runs, splice.codec) for column, runs in rows.runs.items()}
    others: Iterator[Chunk] = iter(())
    if rows.pieces:
        others = lifted(encoded(pa.Table.from_batches(rows.pieces), splice.decoded, splice.group))
    return (copied.get(index) or next(others) for index in range(len(splice.like.paths)))


def _verify(location: str, tail: bytes, splice: Splice, written: Sequence[Rows], kept: Kept) -> None:
    """Every byte is read back, from where pyarrow finds it by the new footer."""
    entries, expected = fmt.chunks(fmt.read_footer(tail)), iter(written)

    def decoded() -> Iterator[Any]:
        count = 0
        for opened, index in splice.like.row_groups([location]):
            size = opened.source.size()
            if not index:
                compare_footers([opened.metadata], splice.like.metadata, splice.group.rows)
                compare_ends(opened.source, tail)
            pages = [fmt.page_locations(entry, tail, size) for entry in entries[index]]
            count += _verify_row_group(opened, index, splice, next(expected, None), pages)
            if splice.decoded.schema:
                yield from splice.decoded.read(opened, index)
        if count != splice.group.rows or next(expected, None):
            raise VerificationFailed("it has fewer rows than the old files")

    kept.compare(decoded())


def _verify_row_group(opened: Opened, index: int, splice: Splice, rows: Rows | None, pages: Sequence[_Pages]) -> int:
    group = opened.metadata.row_group(index)
    if rows is None or group.num_rows != rows.count:
        raise VerificationFailed(f"row group {index} has not the rows that were meant for it")
    for column, runs in rows.runs.items():
        chunk = group.column(column.index)
        # All columns have their runs from the same old row groups, so the rows line up if each column has them all.
        if not _describes(chunk, column, runs, splice.codec) or sum(sum(run.page_rows) for run in runs) != rows.count:
            raise VerificationFailed(f"its footer describes column {column.name} otherwise than the old footers do")
        compare_pages(opened.source, chunk.data_page_offset, [page for run in runs for page in run.pages], column.name)
    copied = {column.index: runs for column, runs in rows.runs.items()}
    for position, located in enumerate(pages):
        # pyarrow reads without the page index. Spark goes by it under a filter, and would pair values of other rows.
        if not _locates(located, chunk := group.column(position), rows.count, copied.get(position)):
            raise VerificationFailed(f"its page index misplaces pages of column {chunk.path_in_schema}")
    if not index:
        # Equal bytes mean equal values only to a reader that takes the pages as they were meant.
        first = next(splice.copied.read(opened, index))[: splice.first_rows.num_rows]
        compare_rows(iter([first]), iter(splice.first_rows.slice(0, first.num_rows).to_batches()))
    return rows.count


def _describes(chunk: Any, column: Column, runs: Sequence[Run], codec: str) -> bool:
    layout = chunk.physical_type, chunk.path_in_schema, codec_of(chunk), chunk.has_dictionary_page
    sizes = chunk.num_values, chunk.total_compressed_size, chunk.total_uncompressed_size
    stored = sum(page.size for run in runs for page in run.pages)
    sums = sum(run.values for run in runs), stored, sum(run.uncompressed_size for run in runs)
    if layout != (column.type, column.name, codec, False) or sizes != sums:
        return False
    if (statistics := chunk.statistics) is None:
        return True
    nulls = [run.nulls for run in runs if run.nulls is not None]
    if statistics.has_null_count and (len(nulls), sum(nulls)) != (len(runs), statistics.null_count):
        return False
    if not statistics.has_min_max:
        return True
    bounds = column.bounds(statistics)
    return bounds is not None and all(
        run.nulls == run.values or (run.bounds and bounds[0] <= run.bounds[0] and run.bounds[1] <= bounds[1])
        for run in runs
    )


def _locates(pages: _Pages, chunk: Any, rows: int, runs: Sequence[Run] | None) -> bool:
    """Whether the pages fill the chunk, and those that were copied have the sizes and rows in their own headers."""
    offsets, sizes, first_rows = zip(*pages, strict=True)
    end = (chunk.dictionary_page_offset or chunk.data_page_offset) + chunk.total_compressed_size
    if [*offsets, end] != list(itertools.accumulate(sizes, initial=chunk.data_page_offset)) or first_rows[0]:
        return False
    counts = (after - before for before, after in itertools.pairwise([*first_rows, rows]))
    return runs is None or list(zip(sizes, counts, strict=True)) == [
        (page.size, count) for run in runs for page, count in zip(run.pages, run.page_rows, strict=True)
    ]
