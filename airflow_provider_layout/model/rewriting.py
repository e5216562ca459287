"""What the planners, the rewriters and the commit hand to each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from airflow_provider_layout.model.dialect import Dialect
from airflow_provider_layout.model.key_types import unhashable
from airflow_provider_layout.model.reports import Note
from airflow_provider_layout.model.table import BucketSpec, Entry, File, Partition, Table

DICTIONARY_ENCODINGS = ("PLAIN_DICTIONARY", "RLE_DICTIONARY")
MAX_ARROW_SHUFFLE_BYTES = 2**30
"""A larger group is worth a cluster's shuffle, which has no task that reads all of it."""
CLUSTERED_ROW_GROUP_ROWS = 2**20
"""The most in a row group of Parquet that is put in order to be skipped. Narrow rows would make one of a whole file."""


@dataclass(frozen=True)
class Listing:
    partition: Partition
    entries: tuple[Entry, ...]


@dataclass(frozen=True, kw_only=True)
class Footer:
    """What a data file says about itself."""

    kind: str
    """Equal for files of the same physical schema, calendar and footer keys, leaving aside the next two."""
    nullability: str = ""
    """Equal for files of one kind that have the same required fields."""
    has_own_keys: bool = False
    """Whether a footer key describes only this file, so that a new one must not have it."""
    rows: int
    data_bytes: int
    """The file's size without its footer, which merging does away with."""
    columns: tuple[str, ...] = ()
    """The names of its top-level columns."""
    codec: str | None = None
    bloom_columns: tuple[str, ...] = ()
    delta_encoded: bool = False
    version: int = 1
    """Of Parquet's format."""
    dictionary_encoding: str | None = None
    """`PLAIN_DICTIONARY` or `RLE_DICTIONARY`, if a column has a dictionary."""
    page_index: bool = False
    needs_spark: str | None = None
    """Why pyarrow cannot rewrite it."""
    dialect: Dialect | None = None
    """Of text, which has no footer. This is what it was read with."""


@dataclass(frozen=True)
class Input:
    file: File
    footer: Footer


@dataclass(frozen=True, kw_only=True)
class Distribution:
    """How a group's rows are dealt into buckets."""

    spec: BucketSpec
    key_types: tuple[str, ...]
    """The table's types, which decide the hash."""
    shuffle: bool
    """Whether a cluster would spread the work better than one task."""
    max_rows: int
    """In one file."""
    stride: int = 1
    """The rows are expected in only one of every so many buckets."""
    share: range | None = None
    """The buckets that one task writes, if several read the group and each keeps a part of its rows."""

    @property
    def keys(self) -> list[tuple[str, str]]:
        return list(zip(self.spec.bucket_by, self.key_types, strict=True))

    @property
    def needs_spark(self) -> str | None:
        return unhashable(self.key_types)


@dataclass(frozen=True)
class Fit:
    """The sizes that a group's new files are held to once they are written, where the old ones cannot foretell them."""

    target: int
    limit: int
    merges: bool = False
    """Whether those that come out small are merged."""
    kind: int = 0
    """Equal for the groups of a partition whose files are alike."""


def lacks_key(name: str) -> str:
    return f"a file lacks the key {name}, which Spark may fill with the column's default"


@dataclass(frozen=True, kw_only=True)
class FileGroup:
    """Files of one directory and one kind that are rewritten together."""

    table: Table
    """Its columns name those that a file knows only by their position."""
    partition: Partition
    format: str
    inputs: tuple[Input, ...]
    bucket: int | None = None
    sort_by: tuple[str, ...] = ()
    descending: tuple[str, ...] = ()
    """Those of `sort_by` that are sorted downwards, with nulls last."""
    is_zorder: bool = False
    """Whether the ranks of the `sort_by` columns are interleaved, so that none of them comes first."""
    ranges: int = 1
    """How many files to write, each with its own range of `sort_by`, or of the rows in a split."""
    is_split: bool = False
    """Whether one file is cut into `ranges` files of about as many rows each, even between equal keys."""
    compression: str | None = None
    """The codec that was asked for, as a `Footer` names it."""
    tag: str = ""
    """What the new files' names say of how they were made, so that the next run leaves them alone."""
    fit: Fit | None = None
    distribution: Distribution | None = None
    is_local: bool = False
    """Whether it is for a runner with no cluster, on which one task does what a shuffle would."""

    @property
    def files(self) -> tuple[File, ...]:
        return tuple(item.file for item in self.inputs)

    @property
    def locations(self) -> list[str]:
        return [f"{self.partition.location}/{item.file.name}" for item in self.inputs]

    @property
    def size(self) -> int:
        return sum(item.file.size for item in self.inputs)

    @property
    def rows(self) -> int:
        return sum(item.footer.rows for item in self.inputs)

    @property
    def rows_due(self) -> int | None:
        """How many the task's new files must have. None for a share, whose rows the runner adds to the others'."""
        return None if self.distribution and self.distribution.share else self.rows

    @property
    def is_one_file(self) -> bool:
        """Whether all of its rows go to one new file."""
        return self.ranges == 1 and not self.distribution

    @property
    def is_clustered(self) -> bool:
        """Whether its order is that of `cluster_by` or `zorder_by`, and not of a table's buckets."""
        return bool(self.sort_by) and self.bucket is None and not self.distribution

    @property
    def may_merge_again(self) -> bool:
        """Whether its new file may be merged with those of its partition's other groups, if they share a batch."""
        return bool(self.fit and self.fit.merges and not self.tag)

    @property
    def compared_columns(self) -> tuple[str, ...]:
        """Those whose order must be exactly Spark's. A Z-order promises no order that a reader could rely on."""
        return () if self.is_zorder else self.sort_by

    @property
    def rows_per_range(self) -> int:
        return max(1, -(-self.rows // self.ranges))

    @property
    def newest(self) -> File:
        return max(self.files, key=lambda file: file.mtime_ns)

    @property
    def codec(self) -> str:
        """That of the new files: the one asked for, or that of most bytes. A Parquet file with no rows has none."""
        if self.compression:
            return self.compression
        sizes: dict[str, int] = {}
        for item in self.inputs:
            if item.footer.codec:
                sizes[item.footer.codec] = sizes.get(item.footer.codec, 0) + item.file.size
        return max(sizes, key=sizes.__getitem__, default="snappy")

    @property
    def bloom_columns(self) -> list[str]:
        # Any file's, since Spark leaves the filter out of a file whose column fits a dictionary.
        return sorted({column for item in self.inputs for column in item.footer.bloom_columns})

    @property
    def version(self) -> int:
        return min(item.footer.version for item in self.inputs)

    @property
    def dictionary_encoding(self) -> str | None:
        """The older one, if the files have both."""
        used = {item.footer.dictionary_encoding for item in self.inputs}
        return next((name for name in DICTIONARY_ENCODINGS if name in used), None)

    @property
    def differs_in_nullability(self) -> bool:
        return len({item.footer.nullability for item in self.inputs}) > 1

    @property
    def page_index(self) -> bool:
        return any(item.footer.page_index for item in self.inputs)

    @property
    def needs_spark(self) -> str | None:
        """Why its runner would not leave it to pyarrow."""
        if self.is_local:
            return self.needs_jvm
        if self.ranges > 1 and not self.is_split:
            return "clustering into several files takes a shuffle"
        if self.distribution and self.distribution.shuffle and self.size > MAX_ARROW_SHUFFLE_BYTES:
            return "their rows must be shuffled"
        return self._beyond_pyarrow

    @property
    def needs_jvm(self) -> str | None:
        """Why the local runner cannot rewrite it."""
        if self._beyond_pyarrow or not self.distribution:
            return self._beyond_pyarrow
        # pyarrow takes such a key for null, which only Spark can confirm. A group's files have the same columns.
        columns = {name.lower() for name in self.inputs[0].footer.columns}
        return next((lacks_key(name) for name in self.distribution.spec.bucket_by if name.lower() not in columns), None)

    @property
    def _beyond_pyarrow(self) -> str | None:
        if self.distribution and self.distribution.needs_spark:
            return self.distribution.needs_spark
        return next((item.footer.needs_spark for item in self.inputs if item.footer.needs_spark), None)

    def with_rows(self, rows: Sequence[int]) -> FileGroup:
        counted = zip(self.inputs, rows, strict=True)
        inputs = (i if i.footer.rows == n else replace(i, footer=replace(i.footer, rows=n)) for i, n in counted)
        return replace(self, inputs=tuple(inputs))

    def needing_spark(self, reason: str) -> FileGroup:
        inputs = (replace(item, footer=replace(item.footer, needs_spark=reason)) for item in self.inputs)
        return replace(self, inputs=tuple(inputs))


@dataclass(frozen=True)
class ArrowAccess:
    """How pyarrow opens the locations under one scheme and authority."""

    root: str
    kind: str
    options: tuple[tuple[str, str | bool | None], ...] = field(default=(), repr=False)
    """They may hold credentials."""


@dataclass(frozen=True)
class Output:
    location: str
    bucket: int | None
    rows: int = 0
    """By its own footer. It is needed only from a task that has a `share`, since no one such task knows the total."""


@dataclass(frozen=True)
class Rewritten:
    """A group's new files, staged and verified."""

    outputs: tuple[Output, ...]
    needs_spark: str | None = None
    """Why Spark wrote them, if only the rows showed that it had to."""
    input_rows: tuple[int, ...] = ()
    """Of each old file, if its format's `Footer` only estimates them."""


UNDECODABLE = "cannot decode it"
"""In the reason for a file that may be damaged, unlike one that is only too large."""


@dataclass(frozen=True)
class NotRewritten:
    reason: str
    failed: bool = True
    """False when the files are sound, but no rewriter would reproduce them."""
    culprits: tuple[Note, ...] = ()
    """If only some of the files are at fault, their locations and reasons. The others can be rewritten without them."""
    needs_spark: bool = False
    """Whether pyarrow met values that only Spark can hash or write, which no footer showed."""


RewriteResult = Rewritten | NotRewritten
