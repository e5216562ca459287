"""The rewrite task for one group of Parquet files: it copies pages where it can, and decodes the rest."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial

from airflow_provider_layout.formats.arrow.arranging import arranged
from airflow_provider_layout.formats.arrow.scratch import Scratch
from airflow_provider_layout.formats.arrow.writing import not_rewritten
from airflow_provider_layout.formats.parquet.arrow.encoding import Unwritable
from airflow_provider_layout.formats.parquet.arrow.footers import sort_fields, why_only_spark_opens
from airflow_provider_layout.formats.parquet.arrow.labels import TooManyLabels
from airflow_provider_layout.formats.parquet.arrow.reading import AS_BYTES, PrecisionLoss, Reader, Unsupported
from airflow_provider_layout.formats.parquet.arrow.sharing import shared_footer
from airflow_provider_layout.formats.parquet.arrow.splice.appending import append_verified
from airflow_provider_layout.formats.parquet.arrow.splice.merging import splice_verified
from airflow_provider_layout.formats.parquet.arrow.times import times_of
from airflow_provider_layout.formats.parquet.arrow.writing import write_verified
from airflow_provider_layout.model.errors import NeedsSpark, describe
from airflow_provider_layout.model.reports import Note
from airflow_provider_layout.model.rewriting import (
    UNDECODABLE,
    FileGroup,
    NotRewritten,
    Output,
    RewriteResult,
    Rewritten,
)
from airflow_provider_layout.planning.footers import named_range


def rewrite(group: FileGroup, scratch: Scratch) -> RewriteResult:
    try:
        for unit in _units(group):
            try:
                return Rewritten(_merge(group, scratch, unit))
            except PrecisionLoss:
                continue
            except Unsupported as error:
                # Reading it again tells a fault of the file from one of the store, and finds the other such files.
                if not (
                    culprits := tuple(_unsupported(group.locations[group.locations.index(error.location) :], unit))
                ):
                    raise
                return NotRewritten(str(error), failed=False, culprits=culprits)
        reason = "it is arranged by a timestamp, and has both nanoseconds and years outside 1677 to 2262"
        return NotRewritten(reason, failed=False)
    except Unwritable as error:
        # A compaction can leave such files alone, but a rebucket needs them all.
        return NotRewritten(str(error), failed=False, needs_spark=bool(group.distribution))
    except Exception as error:
        return not_rewritten(error)


def damage(group: FileGroup) -> str | None:
    """A file that is only too large for a task passes."""
    for location in group.locations:
        try:
            deque(Reader(location, "us", lossy=True).pieces([location]), maxlen=0)
        except Unsupported as error:
            if UNDECODABLE in error.reason:
                return str(error)
        except OSError as error:
            if reason := why_only_spark_opens(location):
                raise NeedsSpark(reason) from error
            return describe(error)
    return None


def _units(group: FileGroup) -> Iterator[str]:
    """The ways to hold INT96, the quickest first. Bytes can be neither sorted nor hashed as timestamps."""
    yield from ("us", "ns")
    like = Reader(group.locations[0], "us")
    keys = {
        name.lower() for name in (*group.sort_by, *(group.distribution.spec.bucket_by if group.distribution else ()))
    }
    columns = zip(like.paths, like.metadata.schema, strict=True)
    if not any(path[0].lower() in keys and column.physical_type == "INT96" for path, column in columns):
        yield AS_BYTES


def _unsupported(locations: Sequence[str], unit: str) -> Iterator[Note]:
    for location in locations:
        try:
            deque(Reader(location, unit).pieces([location]), maxlen=0)
        except Unsupported as error:
            yield Note(location, error.reason)
        except PrecisionLoss:
            continue


def _merge(group: FileGroup, scratch: Scratch, unit: str) -> tuple[Output, ...]:
    footer = shared_footer(group)
    reader = Reader(group.locations[0], unit, number=group, footer=footer)
    if (index := named_range((reader.metadata.metadata or {}).get(b"pandas", b"{}"))) is not None:
        raise Unwritable(f"pandas keeps the index {index} only as a range in the footer, so its rows cannot move")
    may_append = group.is_one_file and not (group.sort_by or reader.holds_bytes)
    if may_append and (output := append_verified(scratch, group, unit)):
        return (output,)
    if reader.labels.columns:
        with contextlib.suppress(TooManyLabels, Unsupported):  # pyarrow reads no delta encoding into a dictionary.
            return _merge_by(reader, group, scratch)
        reader = Reader(group.locations[0], unit, footer=footer)
    return _merge_by(reader, group, scratch)


def _merge_by(reader: Reader, group: FileGroup, scratch: Scratch) -> tuple[Output, ...]:
    keys = [field.name for field in sort_fields(reader.schema, group.sort_by)]
    if not (keys or reader.holds_bytes) and group.is_one_file and (output := splice_verified(scratch, reader, group)):
        return (output,)
    times = partial(times_of, reader.metadata, reader.paths)
    rows = arranged(reader.pieces(group.locations), reader.schema, group, keys, times)
    return write_verified(scratch, rows, reader, group)
