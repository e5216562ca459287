"""Merges files whose row groups are large already, by copying those whole under one footer."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from airflow_provider_layout.formats.arrow.filesystems import open_output, read_range
from airflow_provider_layout.formats.arrow.scratch import Scratch
from airflow_provider_layout.formats.arrow.verification import VerificationFailed, compare_rows
from airflow_provider_layout.formats.parquet import metadata as fmt
from airflow_provider_layout.formats.parquet import thrift
from airflow_provider_layout.formats.parquet.arrow import page_sizes
from airflow_provider_layout.formats.parquet.arrow.batches import PIECE_BYTES
from airflow_provider_layout.formats.parquet.arrow.encoding import ROW_GROUP_BYTES
from airflow_provider_layout.formats.parquet.arrow.reading import Opened, Reader, Unsupported, naming
from airflow_provider_layout.formats.parquet.arrow.splice.assembly import Chunk, FileWriter, lifted_chunk
from airflow_provider_layout.formats.parquet.arrow.splice.checksums import (
    Page,
    compare_ends,
    compare_pages,
    sound_pages,
)
from airflow_provider_layout.formats.parquet.arrow.splice.selection import NotWorthSplicing, made_plain
from airflow_provider_layout.formats.parquet.arrow.verification import compare_footers
from airflow_provider_layout.formats.parquet.thrift import Struct
from airflow_provider_layout.model.rewriting import FileGroup, Output

MIN_ROWS, MIN_BYTES = 80_000, 4 * 2**20
"""Of the average row group. A scan pays for each, and for each of its columns."""
MAX_WASTE = 0.04
"""The share of the bytes that larger row groups might save, by having fewer dictionaries."""

_SEEKING_STORES = ("file:", "hdfs:")  # On an object store, a scan would pay a request for each row group.
_WIDTHS = {"INT32": 4, "FLOAT": 4, "INT64": 8, "DOUBLE": 8, "INT96": 12}
_KNOWN_FIELDS = {fmt.Chunk.FILE_OFFSET, fmt.Chunk.META, *fmt.PAGE_INDEX}
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, pa.ArrowException)


class _Copied(NamedTuple):
    """What a chunk of the new file is compared with."""

    description: tuple[Any, ...]
    pages: list[Page]
    locations: list[tuple[int, int, int]]


def append_verified(scratch: Scratch, group: FileGroup, unit: str) -> Output | None:
    """The group's row groups in one new file, in their order. None if they are better merged, or may be damaged."""
    is_large = group.rows and _are_large(group.rows, group.size, len(group.inputs))
    is_alike = {item.footer.codec for item in group.inputs} == {group.codec} and not group.bloom_columns
    is_alike = is_alike and not group.differs_in_nullability
    if not (is_large and is_alike and group.partition.location.startswith(_SEEKING_STORES)):
        return None
    with_rows = (at for at, item in zip(group.locations, group.inputs, strict=True) if item.footer.rows)
    like, location = Reader(next(with_rows), unit), scratch.new_location()
    try:
        template = _shared_footer(like, group)
        with open_output(location) as stream:
            writer, written = FileWriter(stream, template), list[list[_Copied]]()
            for opened, index in like.row_groups(group.locations):
                written.append(copied := list[_Copied]())
                with naming(opened.location):
                    writer.add_row_group(
                        _chunks(like, opened, index, group, copied), opened.metadata.row_group(index).num_rows
                    )
                scratch.sync_soon(location, is_whole=False)  # Copying outruns a disk, which therefore starts at once.
            tail = writer.finish()
        scratch.sync_soon(location)
        _verify(location, tail, like, group, written)
    except NotWorthSplicing:
        return None
    return Output(location, group.bucket)


def _are_large(rows: int, size: int, count: int) -> bool:
    return rows >= count * MIN_ROWS and size >= count * MIN_BYTES


def _shared_footer(like: Reader, group: FileGroup) -> Struct:
    """All but the rows. The files must agree on it, since readers trust statistics by the writer's name."""
    footers, count, waste = [], 0, 0.0
    for opened, index in like.row_groups(group.locations):
        try:
            footer = fmt.parsed_footer(fmt.read_tail(opened.source))
            footers.append({n: field for n, field in footer.items() if n not in (fmt.File.ROWS, fmt.File.ROW_GROUPS)})
            count, waste = count + 1, waste + sum(map(_waste, fmt.chunks(footer)[index]))
        except _MALFORMED as error:
            raise NotWorthSplicing from error
        if footers[-1] != footers[0] or not _are_large(group.rows, group.size, count) or waste > MAX_WASTE * group.size:
            raise NotWorthSplicing
    return footers[0]


def _waste(entry: Struct) -> float:
    """A large row group would share this dictionary with others."""
    meta = fmt.value(entry, fmt.Chunk.META)
    if not entry.keys() <= _KNOWN_FIELDS or fmt.Meta.BLOOM_FILTER in meta or fmt.Meta.INDEX_OFFSET in meta:
        raise NotWorthSplicing
    if fmt.Meta.DICTIONARY_OFFSET not in meta or _has_overflowed(entry):
        return 0
    return int(fmt.value(meta, fmt.Meta.DATA_OFFSET) - fmt.value(meta, fmt.Meta.DICTIONARY_OFFSET))


def _has_overflowed(entry: Struct) -> bool:
    """Whether its writer gave its dictionary up. A scan of the pages that use it is slower than of plain ones."""
    meta = fmt.value(entry, fmt.Chunk.META)
    is_flat = len(fmt.items(meta, fmt.Meta.PATH)) == 1
    return is_flat and fmt.Meta.DICTIONARY_OFFSET in meta and (fmt.DATA_PAGE, fmt.PLAIN) in _page_counts(meta)


def _page_counts(meta: Struct) -> dict[tuple[int, int], int]:
    """By type and encoding."""
    counts = ([fmt.value(each, field) for field in (1, 2, 3)] for each in fmt.items(meta, fmt.Meta.PAGE_COUNTS))
    return {(kind, encoding): count for kind, encoding, count in counts}


def _chunks(like: Reader, opened: Opened, index: int, group: FileGroup, copied: list[_Copied]) -> Iterator[Chunk]:
    footer = fmt.parsed_footer(fmt.read_tail(opened.source))
    sources = [(opened, index, position, entry) for position, entry in enumerate(fmt.chunks(footer)[index])]
    if overflowed := [position for _, _, position, entry in sources if _has_overflowed(entry)]:
        orders = fmt.items(footer, fmt.File.COLUMN_ORDERS) if fmt.File.COLUMN_ORDERS in footer else None
        if not orders or any(orders[position] != fmt.TYPE_DEFINED_ORDER for position in overflowed):
            raise NotWorthSplicing  # pyarrow's bounds would not be in that order.
        plain = made_plain(like.select(overflowed), opened, index, group)
        (entries,) = fmt.chunks(fmt.read_footer(fmt.read_tail(plain.source)))
        for own, (position, entry) in enumerate(zip(overflowed, entries, strict=True)):
            sources[position] = plain, 0, own, entry
    for source in sources:
        chunk, expected = _checked(*source)
        copied.append(expected)
        yield chunk


def _checked(opened: Opened, index: int, position: int, entry: Struct) -> tuple[Chunk, _Copied]:
    group, column = opened.metadata.row_group(index), opened.metadata.schema[position]
    if not 0 < (old := group.column(position)).total_compressed_size <= ROW_GROUP_BYTES:
        raise NotWorthSplicing
    try:
        chunk = lifted_chunk(entry, partial(read_range, opened.source))
        pages = sound_pages(chunk.data[0], old, column)
        if not (pages and _is_described(chunk, pages, group.num_rows, column)):
            raise NotWorthSplicing
        if any(page.content_size > PIECE_BYTES for page in pages):
            raise NotWorthSplicing
        if pages[0].type == fmt.DICTIONARY_PAGE and _dictionary_size(opened, old, column) != pages[0].content_size:
            raise NotWorthSplicing
    except (OSError, *_MALFORMED) as error:  # Decoding tells damage from a fault of the store.
        raise NotWorthSplicing from error
    return chunk, _Copied(_description(group, position), pages, chunk.pages)


def _is_described(chunk: Chunk, pages: Sequence[Page], rows: int, column: Any) -> bool:
    """Whether the old footer and page index say of these pages what their headers do."""
    starts = itertools.accumulate((page.size for page in pages), initial=0)
    data = [(start, page) for start, page in zip(starts, pages, strict=False) if page.type == fmt.DATA_PAGE]
    first_rows = [row for _, _, row in chunk.pages]
    bounds = chunk.column_index and thrift.loads(chunk.column_index)
    fields = fmt.ColumnIndex.NULL_PAGES, fmt.ColumnIndex.MINS, fmt.ColumnIndex.MAXES
    return (
        (chunk.column_index is None or all(bounds and len(fmt.items(bounds, field)) == len(data) for field in fields))
        and Counter((page.type, page.encoding) for page in pages) == _page_counts(chunk.meta)
        and [(start, page.size) for start, page in data] == [located[:2] for located in chunk.pages]
        and data[0][0] == fmt.value(chunk.meta, fmt.Meta.DATA_OFFSET)
        and (
            column.max_repetition_level
            or [*first_rows, rows] == list(itertools.accumulate((page.values for _, page in data), initial=0))
        )
    )


def _dictionary_size(opened: Opened, chunk: Any, column: Any) -> int:
    """By the count in its header, which nothing else confirms."""
    page = next(page_sizes.pages(opened.source, chunk))
    if column.physical_type == "BYTE_ARRAY":
        return int(page_sizes.label_lengths(page).sum()) + 4 * page.values
    return page.values * int(_WIDTHS.get(column.physical_type, column.length))


def _description(group: Any, position: int) -> tuple[Any, ...]:
    chunk = group.column(position)
    sizes = group.num_rows, chunk.num_values, chunk.total_compressed_size, chunk.total_uncompressed_size
    dictionary = chunk.has_dictionary_page and chunk.data_page_offset - chunk.dictionary_page_offset
    return chunk.path_in_schema, chunk.physical_type, chunk.compression, chunk.encodings, dictionary, *sizes


def _verify(location: str, tail: bytes, like: Reader, group: FileGroup, written: Sequence[Sequence[_Copied]]) -> None:
    """Every byte is read back, from where pyarrow finds it by the new footer."""
    entries, rows = fmt.chunks(fmt.read_footer(tail)), 0
    try:
        for opened, index in like.row_groups([location]):
            if not index:
                compare_footers([opened.metadata], like.metadata, group.rows)
                compare_ends(opened.source, tail)
                if opened.metadata.num_row_groups != len(written):
                    raise VerificationFailed("it has not the row groups of the old files")
            new = opened.metadata.row_group(index)
            for position, (entry, old) in enumerate(zip(entries[index], written[index], strict=True)):
                chunk = new.column(position)
                start = chunk.dictionary_page_offset or chunk.data_page_offset
                located = [(at - start, *rest) for at, *rest in fmt.page_locations(entry, tail, opened.source.size())]
                if (_description(new, position), located) != (old.description, old.locations):
                    raise VerificationFailed(f"it describes column {chunk.path_in_schema} otherwise than the old files")
                compare_pages(opened.source, start, old.pages, chunk.path_in_schema)
            rows += new.num_rows
            if not index:  # Equal bytes mean equal values only to a reader that takes the pages as they were meant.
                first = next(piece for each in like.row_groups(group.locations) for piece in like.read(*each))
                again = next(like.read(opened, index))
                count = min(first.num_rows, again.num_rows)
                compare_rows(iter([again[:count]]), iter([first[:count]]))
    except Unsupported as error:  # Decoding names the old file that is at fault.
        raise NotWorthSplicing from error
    except (OSError, pa.ArrowException) as error:
        raise VerificationFailed(str(error)) from error
    if rows != group.rows:
        raise VerificationFailed("it has fewer rows than the old files")
