"""The rewrite task for one group of ORC files: it copies large stripes, and decodes the rest."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import filterfalse

from airflow_provider_layout.formats.arrow.arranging import arranged
from airflow_provider_layout.formats.arrow.calendars import Times
from airflow_provider_layout.formats.arrow.filesystems import open_input
from airflow_provider_layout.formats.arrow.hashing import position_of
from airflow_provider_layout.formats.arrow.scratch import Scratch
from airflow_provider_layout.formats.arrow.sizes import Sizer
from airflow_provider_layout.formats.arrow.writing import not_rewritten, write_files
from airflow_provider_layout.formats.orc.arrow.columns import STRINGS, Columns
from airflow_provider_layout.formats.orc.arrow.decoding import opened, pieces_of, require_sound, stripes_of
from airflow_provider_layout.formats.orc.arrow.indexes import has_sound_indexes
from airflow_provider_layout.formats.orc.arrow.keys import hashable_names
from airflow_provider_layout.formats.orc.arrow.limits import why_not_decoded
from airflow_provider_layout.formats.orc.arrow.tail import MALFORMED, Tail, Writer
from airflow_provider_layout.formats.orc.arrow.writing import NewFiles
from airflow_provider_layout.formats.orc.footers import model_of
from airflow_provider_layout.model.errors import NeedsSpark, describe
from airflow_provider_layout.model.rewriting import FileGroup, Output, RewriteResult, Rewritten

# Smaller stripes are slower to scan, and take more space, than the same rows in one.
COPIED_BYTES = 2 * 2**20
COPIED_ROWS = 50_000
_ALWAYS_COPIED_BYTES = 16 * 2**20


def rewrite(group: FileGroup, scratch: Scratch) -> RewriteResult:
    try:
        return Rewritten(_merge(group, scratch))
    except Exception as error:
        return not_rewritten(error)


def damage(group: FileGroup) -> str | None:
    try:
        for location, tail in opened(group.locations):
            if reason := why_not_decoded(tail):
                raise NeedsSpark(reason)
            for stored in stripes_of(location, tail):
                require_sound(stored)
    except MALFORMED as error:
        return describe(error)
    return None


def _merge(group: FileGroup, scratch: Scratch) -> tuple[Output, ...]:
    with open_input(model_of(group)) as source:
        files = NewFiles(group, like := Tail(source))
    keys = _sort_keys(group, like.columns)
    if group.distribution:
        hashable_names(like.columns, group.distribution.keys)
    copied = [] if keys or not group.is_one_file else _copied(group, like)
    rest = list(filterfalse(set(copied).__contains__, group.locations))
    rows = arranged(pieces_of(rest, files.schema), files.schema, group, keys, lambda name: Times())
    write = partial(files.write, copied=copied)
    return write_files(scratch, rows, write, files.count_rows, files.read_back, Sizer(files.schema.types))


def _sort_keys(group: FileGroup, columns: Columns) -> list[str]:
    """As the files spell them. A column that they lack is null, and orders nothing."""
    declared = {column.name.lower(): column.type.lower() for column in group.table.columns}
    positions = (position_of(name, columns.names) for name in group.sort_by)
    keys = [columns.names[position] for position in positions if position is not None]
    for name in keys:
        # Spark sorts by the table's type, to which ORC's reader converts the file's.
        if not group.is_zorder and (kind := declared.get(name.lower())):
            is_text = columns.kinds[columns.number(name)] in STRINGS
            if "collate" in kind or kind.startswith(STRINGS) != is_text:
                raise NeedsSpark(f"pyarrow would not sort {name} as Spark does")
    return keys


def _copied(group: FileGroup, like: Tail) -> Sequence[str]:
    """The files whose stripes are large, and are what the new file's footer will say that they are."""
    candidates = [
        location
        for location, item in zip(group.locations, group.inputs, strict=True)
        if _is_large(item.footer.data_bytes, item.footer.rows)
        and (item.footer.codec, list(item.footer.bloom_columns)) == (group.codec, group.bloom_columns)
    ]
    by_writer: dict[Writer, list[str]] = defaultdict(list)
    for location, tail in opened(candidates):
        count = len(tail.stripes)
        if (
            _is_large(sum(stripe.length for stripe in tail.stripes) // count, tail.rows // count)
            and (tail.version, tail.stride, tail.writer[:2]) == (like.version, like.stride, like.writer[:2])
            and all(len(own) == len(tail.columns.kinds) for own in (tail.statistics, *tail.stripe_statistics()))
            and all(has_sound_indexes(tail, stripe) for stripe in tail.stripes)
        ):
            by_writer[tail.writer].append(location)
    return max(by_writer.values(), key=len, default=[])


def _is_large(size: int, rows: int) -> bool:
    return bool(rows) and (size >= _ALWAYS_COPIED_BYTES or (size >= COPIED_BYTES and rows >= COPIED_ROWS))
