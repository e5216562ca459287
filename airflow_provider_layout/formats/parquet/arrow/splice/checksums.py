"""Checks pages by their checksums, which stand in for decoding them. No checksum covers a page's header."""

from __future__ import annotations

import re
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from airflow_provider_layout.formats.arrow.filesystems import read_range
from airflow_provider_layout.formats.arrow.verification import VerificationFailed
from airflow_provider_layout.formats.parquet import metadata as fmt
from airflow_provider_layout.formats.parquet import thrift

# The forms of PageHeader that are taken: a type, two sizes, a checksum, a number of values and an encoding, and for a
# version 1 data page RLE or BIT_PACKED for each kind of level. It has no statistics, which readers trust or not by
# the writer's name.
_NUMBER = rb"\x15([\x80-\xff]{0,4}[\x00-\x7f])"
DATA_HEADER = re.compile(rb"\x15\x00%b\x1c%b\x15([\x06\x08])\x15([\x06\x08])\x00\x00" % (_NUMBER * 3, _NUMBER * 2))
_DICTIONARY_HEADER = re.compile(rb"\x15\x04%b\x3c%b\x12?\x00\x00" % (_NUMBER * 3, _NUMBER * 2))
_BLOCK_BYTES = 4 * 2**20  # Worth a request to a store.


class Page(NamedTuple):
    size: int
    """With its header."""
    values: int
    type: int
    encoding: int
    content_size: int
    """Uncompressed, and without its header."""
    header: bytes
    checksum: int


def sound_pages(data: memoryview, chunk: Any, column: Any) -> list[Page] | None:
    """A chunk's pages. None unless each passes its checksum, and their headers agree with the footer and the schema."""
    pages, start = [], 0
    has_levels = column.max_definition_level, column.max_repetition_level
    while start < len(data):
        if not (header := DATA_HEADER.match(data, start) or (not start and _DICTIONARY_HEADER.match(data))):
            return None
        expanded, size, checksum, count, encoding, *levels = [thrift.read_integer(part)[0] for part in header.groups()]
        end, checksum = header.end() + size, checksum & 0xFFFFFFFF
        if min(expanded, size, count) <= 0 or zlib.crc32(data[header.end() : end]) != checksum:
            return None
        if any(has and kind != fmt.RLE for has, kind in zip(has_levels, levels, strict=False)):
            return None
        kind = fmt.DATA_PAGE if levels else fmt.DICTIONARY_PAGE
        pages.append(Page(end - start, count, kind, encoding, expanded, bytes(header.group()), checksum))
        start = end
    values = sum(page.values for page in pages if page.type == fmt.DATA_PAGE)
    uncompressed = sum(len(page.header) + page.content_size for page in pages)
    expected = chunk.total_compressed_size, chunk.num_values, chunk.total_uncompressed_size
    return pages if start == len(data) and (start, values, uncompressed) == expected else None


def compare_pages(source: Any, offset: int, pages: Sequence[Page], name: str) -> None:
    """With those of a new file from `offset` on. So no old page need stay in memory."""
    end, block, at = offset + sum(page.size for page in pages), memoryview(b""), 0
    for page in pages:
        if at + page.size > len(block):
            block, at = read_range(source, offset, min(max(page.size, _BLOCK_BYTES), end - offset)), 0
        body = at + len(page.header)
        if block[at:body] != page.header or zlib.crc32(block[body : at + page.size]) != page.checksum:
            raise VerificationFailed(f"column {name} differs within {page.size:,} bytes of byte {offset:,}")
        offset, at = offset + page.size, at + page.size


def compare_ends(source: Any, tail: bytes) -> None:
    if source.read_at(len(fmt.MAGIC), 0) + source.read_at(len(tail), source.size() - len(tail)) != fmt.MAGIC + tail:
        raise VerificationFailed("its start, its page index or its footer differs")
