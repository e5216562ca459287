"""Writes an ORC file like those that it replaces, of stripes that are copied and of rows that are encoded."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from airflow_provider_layout.formats.arrow.filesystems import open_output
from airflow_provider_layout.formats.arrow.sizes import regroup
from airflow_provider_layout.formats.arrow.verification import VerificationFailed
from airflow_provider_layout.formats.orc.arrow import fields
from airflow_provider_layout.formats.orc.arrow.assembly import Assembly
from airflow_provider_layout.formats.orc.arrow.compression import BLOCK_BYTES
from airflow_provider_layout.formats.orc.arrow.decoding import (
    Stored,
    decoded,
    opened,
    require_sound,
    schema_of,
    stripes_of,
)
from airflow_provider_layout.formats.orc.arrow.encoding import STRIPE_BYTES, Encoder
from airflow_provider_layout.formats.orc.arrow.protobuf import Message
from airflow_provider_layout.formats.orc.arrow.statistics import merged
from airflow_provider_layout.formats.orc.arrow.tail import MALFORMED, Tail, Writer
from airflow_provider_layout.formats.orc.footers import QUERY_KEYS, kind_of, orc_codec
from airflow_provider_layout.model.errors import describe
from airflow_provider_layout.model.rewriting import FileGroup


class _Written(NamedTuple):
    copied: int
    """How many stripes were. They come first."""
    checksums: list[int]
    """Of every stripe, with its indexes."""
    tail: bytes


class NewFiles:
    """Those of one group. They take after `like`, which must be open only while this is made."""

    def __init__(self, group: FileGroup, like: Tail) -> None:
        facts = like.facts()
        self._like, self._kind, self._rows, self._codec = like, kind_of(facts), group.rows_due, orc_codec(group.codec)
        self._encoder = Encoder(like, next(iter(facts["zones"]), None), self._codec, group.bloom_columns)
        self._written: dict[str, _Written] = {}
        self.schema = schema_of(like.columns)

    def write(self, location: str, pieces: Iterable[Any], copied: Sequence[str] = ()) -> None:
        """The stripes of the `copied` files, whose writer must be one and the same, and then the pieces."""
        statistics: list[Sequence[bytes]] = []
        stripe_statistics: list[Sequence[bytes]] = []
        checksums, writer = [], None
        with open_output(location) as stream:
            assembly = Assembly(stream, self._codec)
            for source, tail in opened(copied):
                for stored in stripes_of(source, tail):
                    require_sound(stored)
                    assembly.add(stored.stripe, [stored.data], tail.block_size)
                    checksums.append(zlib.crc32(stored.data))
                    del stored
                statistics.append(tail.statistics)
                stripe_statistics += tail.stripe_statistics()
                writer = tail.writer
            count = len(checksums)
            for encoded in map(self._encoder.encode, self._tables(pieces, at_least_one=not copied)):
                for stripe, parts in encoded.stripes:
                    assembly.add(stripe, parts, BLOCK_BYTES)
                    checksums.append(_checksum(parts))
                statistics.append(encoded.statistics)
                stripe_statistics += encoded.stripe_statistics
                writer = writer or self._declared(encoded.writer)
            assert writer
            end = assembly.finish(self._footer(statistics, writer), self._script(writer), stripe_statistics)
        self._written[location] = _Written(count, checksums, end)

    def count_rows(self, locations: Sequence[str]) -> list[int]:
        """Those of each new file, whose footer is checked."""
        counts = []
        try:
            for location, tail in opened(locations):
                if not tail.ends_with(self._written[location].tail) or tail.read(0, len(fields.MAGIC)) != fields.MAGIC:
                    raise VerificationFailed("its footer is not the one that was written")
                if tail.rows and kind_of(tail.facts()) != self._kind:
                    raise VerificationFailed("its types, zone, calendar or keys differ")
                counts.append(tail.rows)
        except MALFORMED as error:
            raise VerificationFailed(describe(error)) from error
        if self._rows not in (None, sum(counts)):
            raise VerificationFailed(f"it has {sum(counts):,} rows, and the old files' footers say {self._rows:,}")
        return counts

    def read_back(self, locations: Sequence[str]) -> Iterator[Any]:
        """The rows that were encoded. Every stripe is also held to its checksum."""
        return decoded(self._encoded_stripes(locations), self.schema)

    def _tables(self, pieces: Iterable[Any], *, at_least_one: bool) -> Iterator[Any]:
        for table in regroup(pieces, self.schema, STRIPE_BYTES):
            at_least_one = False
            yield table
            del table
        if at_least_one:
            yield pa.Table.from_batches([], self.schema)

    def _declared(self, own: Writer) -> Writer:
        """Old releases of Hive refuse a version that they do not know, and only Java's go lower than pyarrow's."""
        old = self._like.writer
        return old if old.id == fields.Writer.JAVA and old.version < own.version else own

    def _footer(self, statistics: Sequence[Sequence[bytes]], writer: Writer) -> dict[int, Any]:
        like = self._like
        keys = like.footer.get(fields.Footer.KEYS, ())
        return {
            fields.Footer.TYPES: list(like.columns.stored),
            fields.Footer.KEYS: [key for key in keys if Message(key).text(fields.Pair.KEY) not in QUERY_KEYS],
            fields.Footer.STATISTICS: list(map(merged, zip(*statistics, strict=True))),
            fields.Footer.STRIDE: like.stride,
            fields.Footer.WRITER: writer.id,
            fields.Footer.CALENDAR: like.footer.last(fields.Footer.CALENDAR),
            fields.Footer.SOFTWARE_VERSION: writer.software,
        }

    def _script(self, writer: Writer) -> dict[int, Any]:
        version = self._like.script.get(fields.PostScript.VERSION)
        return {fields.PostScript.VERSION: version, fields.PostScript.WRITER_VERSION: writer.version}

    def _encoded_stripes(self, locations: Sequence[str]) -> Iterator[Stored]:
        for location, tail in opened(locations):
            written = self._written[location]
            for number, stored in enumerate(stripes_of(location, tail)):
                if zlib.crc32(stored.data) != written.checksums[number]:
                    raise VerificationFailed(f"stripe {number + 1} is not the one that was written")
                if number >= written.copied:
                    yield stored


def _checksum(parts: Iterable[Any]) -> int:
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return checksum
