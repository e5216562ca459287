"""Rewrites ORC files from their stored values, and verifies the new files by those.

Where rows are sorted or dealt into buckets, Spark reads only the keys. Each row travels beside them as bytes.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType, TimestampType

from airflow_provider_layout.formats.grouping import rewrite_alike
from airflow_provider_layout.formats.orc.footers import QUERY_KEYS, Facts, is_positional, kind_of, model_of, orc_codec
from airflow_provider_layout.formats.orc.spark.jobs import SORT_KEY_BYTES, OrcJobs
from airflow_provider_layout.formats.spark import arranging
from airflow_provider_layout.formats.spark.arranging import BUCKET, GROUP, directed, present, sort_columns
from airflow_provider_layout.formats.spark.jobs import UNVERIFIED, in_jobs
from airflow_provider_layout.formats.spark.reading import data_schema, read_files
from airflow_provider_layout.formats.spark.zorder import Z_VALUE, with_z_values
from airflow_provider_layout.model.rewriting import FileGroup, NotRewritten, Output, RewriteResult, Rewritten
from airflow_provider_layout.stores.base import Store

_ROW = "layoutstoredrow"
_NO_LIMIT = 2**63 - 1


class OrcRewriter:
    def __init__(self, jobs: OrcJobs, session: SparkSession, store: Store) -> None:
        self._jobs = jobs
        self._session = session
        self._store = store

    def rewrite(self, groups: Sequence[FileGroup], scratch: str) -> list[RewriteResult]:
        def rewrite(alike: Sequence[FileGroup]) -> list[RewriteResult]:
            if _keeps_order(alike[0]):
                return self._merge(alike, scratch)
            return in_jobs(alike, partial(self._arrange, scratch=scratch))

        return rewrite_alike(groups, _keeps_order, rewrite)

    def _merge(self, groups: Sequence[FileGroup], scratch: str) -> list[RewriteResult]:
        answers = self._jobs.each("merge", [_order(group, scratch) | {"inputs": group.locations} for group in groups])
        return [
            NotRewritten(answer["error"])
            if "error" in answer
            else self._verified(group, answer["inputs"], [answer["output"]])
            for group, answer in zip(groups, answers, strict=True)
        ]

    def _arrange(self, groups: Sequence[FileGroup], scratch: str) -> list[RewriteResult]:
        scans = iter(self._jobs.each("scan", [location for group in groups for location in group.locations]))
        inputs = [[next(scans) for _ in group.inputs] for group in groups]
        refusals = [_refusal(group, scanned) for group, scanned in zip(groups, inputs, strict=True)]
        sound = [group for group, refusal in zip(groups, refusals, strict=True) if not refusal]
        written = self._jobs.write(self._rows(sound), [_order(group, scratch) for group in sound]) if sound else []
        outputs = ([facts for facts in written if facts["group"] == number] for number in range(len(sound)))
        return [
            refusal or self._verified(group, scanned, next(outputs))
            for group, scanned, refusal in zip(groups, inputs, refusals, strict=True)
        ]

    def _rows(self, groups: Sequence[FileGroup]) -> DataFrame:
        """Each row's group, bucket and stored values, in the order and the Spark partitions of the new files."""
        first, schema = groups[0], self._schema(groups[0])
        order, timestamps = _sort_order(first, schema)
        wanted = [*sort_columns(first), *(first.distribution.spec.bucket_by if first.distribution else ())]
        keys = list(present(schema.names, list({name.lower(): name for name in wanted}.values())).values())
        scans = [read_files(self._session, "orc", group.locations, schema) for group in groups]
        if first.is_zorder:
            scans = [with_z_values(scan, group.sort_by, group.rows) for scan, group in zip(scans, groups, strict=True)]
            keys, order = [*keys, F.col(Z_VALUE)], [F.col(Z_VALUE), *order]
        inputs = [
            scan.select(*keys, self._jobs.stored_row(timestamps).alias(_ROW), F.lit(number).alias(GROUP))
            for number, scan in enumerate(scans)
        ]
        rows = arranging.arranged(arranging.gathered(inputs, groups, order), first.distribution, order)
        stored = F.expr(f"substring({_ROW}, {1 + SORT_KEY_BYTES * len(timestamps)})")
        return rows.select(GROUP, BUCKET if first.distribution else F.lit(0), stored)

    def _verified(self, group: FileGroup, inputs: Sequence[Facts], outputs: Sequence[Facts]) -> RewriteResult:
        if _fingerprint(inputs) != _fingerprint(outputs) or _fingerprint(outputs)[0] != group.rows:
            return NotRewritten(UNVERIFIED)
        # The footers may be pyarrow's, which spells a kind in its own way.
        kind = kind_of(inputs[group.locations.index(model_of(group))])
        if group.rows and any(kind_of(facts) != kind for facts in outputs):
            return NotRewritten("the new files failed verification: their types, zone, calendar or keys differ")
        for facts in outputs:
            self._store.sync(facts["location"])
        return Rewritten(
            tuple(Output(new["location"], new["bucket"] if group.distribution else group.bucket) for new in outputs)
        )

    def _schema(self, group: FileGroup) -> StructType:
        """By which keys are read. Only the table's tells Spark the names of columns that Hive called `_col0`."""
        if group.table.in_metastore:
            return data_schema(self._session, group.table)
        return read_files(self._session, "orc", group.locations[:1]).schema


def _keeps_order(group: FileGroup) -> bool:
    return not (group.distribution or group.is_split or (group.sort_by and group.rows))


def _order(group: FileGroup, scratch: str) -> dict[str, object]:
    return {
        "scratch": scratch,
        "like": model_of(group),
        "dropped": QUERY_KEYS,
        "codec": orc_codec(group.codec),
        "blooms": ",".join(group.bloom_columns),
        "max_rows": arranging.rows_per_file(group) or _NO_LIMIT,
    }


def _refusal(group: FileGroup, inputs: Sequence[Facts]) -> NotRewritten | None:
    if error := next((facts["error"] for facts in inputs if "error" in facts), None):
        return NotRewritten(error)
    hashes_timestamps = group.distribution and any(
        "timestamp" in kind.replace("timestamp_ntz", "") for kind in group.distribution.key_types
    )
    if hashes_timestamps and (zone := next((facts["zones"][0] for facts in inputs if not facts["local"]), None)):
        return NotRewritten(
            f"Spark's bucket for an ORC timestamp depends on the JVM's time zone, and these files were written in "
            f"{zone}: run the executors with -Duser.timezone={zone}",
            failed=False,
        )
    return None


def _sort_order(group: FileGroup, schema: StructType) -> tuple[list[Column], list[int]]:
    """What to sort by, and the positions in the files of the timestamps among it.

    Those go by their stored values. Spark would put an hour that the JVM's zone skips among the next.
    """
    names, stored = [name.lower() for name in schema.names], [name.lower() for name in group.inputs[0].footer.columns]
    if is_positional(stored):
        stored = names[: len(stored)]
    order: list[Column] = []
    timestamps: list[int] = []
    for name, column in present(schema.names, sort_columns(group)).items():
        if name.lower() in stored and schema[names.index(name.lower())].dataType == TimestampType():
            order.append(directed(group, name, F.substring(_ROW, 1 + SORT_KEY_BYTES * len(timestamps), SORT_KEY_BYTES)))
            timestamps.append(stored.index(name.lower()))
        order.append(directed(group, name, column))
    return order, timestamps


def _fingerprint(files: Sequence[Facts]) -> tuple[int, int]:
    return sum(facts["count"] for facts in files), sum(facts["sum"] for facts in files) % 2**64
