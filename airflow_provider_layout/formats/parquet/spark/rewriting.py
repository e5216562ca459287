"""Rewrites groups of Parquet files with Spark's own reader and writer, and verifies them by fingerprint."""

from __future__ import annotations

import re
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, Observation
from pyspark.sql import functions as F

from airflow_provider_layout.formats.parquet.spark.settings import VECTORISED, Setup
from airflow_provider_layout.formats.spark import arranging, fingerprint
from airflow_provider_layout.formats.spark.arranging import BUCKET, GROUP, union
from airflow_provider_layout.formats.spark.fingerprint import Sums
from airflow_provider_layout.formats.spark.jobs import UNVERIFIED, in_jobs, why_unsupported
from airflow_provider_layout.formats.spark.zorder import Z_VALUE, with_z_values
from airflow_provider_layout.model.rewriting import FileGroup, NotRewritten, Output, RewriteResult, Rewritten
from airflow_provider_layout.model.table import parent
from airflow_provider_layout.planning.files import data_files
from airflow_provider_layout.spark.jvm import Jvm
from airflow_provider_layout.stores.base import Store


class ParquetRewriter:
    def __init__(self, jvm: Jvm, store: Store) -> None:
        self._jvm = jvm
        self._store = store

    def rewrite(self, groups: Sequence[FileGroup], scratch: str) -> list[RewriteResult]:
        return in_jobs(groups, lambda job: self._with_either_reader(job, scratch))

    def _with_either_reader(self, groups: Sequence[FileGroup], scratch: str) -> list[RewriteResult]:
        """The vectorised reader lacks some encodings that the other has."""
        setup = Setup.of(self._jvm, groups)
        try:
            return self._run(setup, groups, f"{scratch}/{uuid.uuid4().hex}")
        except (PySparkException, Py4JJavaError) as error:
            if "encoding" not in (why_unsupported(error) or "").lower():
                raise
        setup.session.conf.set(VECTORISED, "false")
        return self._run(setup, groups, f"{scratch}/{uuid.uuid4().hex}")

    def _run(self, setup: Setup, groups: Sequence[FileGroup], directory: str) -> list[RewriteResult]:
        inputs = [setup.read(group.locations).withColumn(GROUP, F.lit(i)) for i, group in enumerate(groups)]
        seen = _write(inputs, groups, setup, directory)

        written = [self._outputs(f"{directory}/{GROUP}={index}", group) for index, group in enumerate(groups)]
        locations = [output.location for outputs in written for output in outputs]
        if not locations:
            return [NotRewritten("Spark wrote no file") if group.rows else Rewritten(()) for group in groups]
        setup.require_same_types(self._jvm, locations[0])
        after = _written_fingerprints(setup, locations)
        # What was seen on the way spares a second reading, unless Spark ran a part of the job twice.
        before = after if seen == _total(after) else fingerprint.by_key(union(inputs), F.col(GROUP), setup.schema)
        return [
            Rewritten(outputs)
            if before.get(index) == after.get(index) and after.get(index, (0,))[0] == group.rows
            else NotRewritten(UNVERIFIED)
            for index, (group, outputs) in enumerate(zip(groups, written, strict=True))
        ]

    def _outputs(self, directory: str, group: FileGroup) -> tuple[Output, ...]:
        outputs = []
        for location, entry in sorted(self._store.walk(directory), key=lambda found: found[0]):
            if data_files([entry]):
                self._store.sync(location)
                bucket = int(parent(location).rpartition("=")[2]) if group.distribution else group.bucket
                outputs.append(Output(location, bucket))
        return tuple(outputs)


def _write(inputs: Sequence[DataFrame], groups: Sequence[FileGroup], setup: Setup, directory: str) -> Sums | None:
    """Write each group under its number. Returns the fingerprint of all that was read, if it was taken on the way."""
    options, seen = setup.write_options(groups[0]), None
    # The job has one limit, and only the largest group's rows tell how wide a row is.
    largest = max(groups, key=lambda group: group.size)
    distribution, max_rows = largest.distribution, arranging.rows_per_file(largest)
    keys = arranging.present(setup.schema.names, arranging.sort_columns(largest))
    order = [arranging.directed(largest, name, column) for name, column in keys.items()]
    if largest.is_zorder:
        inputs = [with_z_values(rows, group.sort_by, group.rows) for rows, group in zip(inputs, groups, strict=True)]
        order.insert(0, F.col(Z_VALUE))
    rows = arranging.gathered(inputs, groups, order)
    if largest.is_split or all(group.ranges == 1 for group in groups):  # Finding ranges would count the rows twice.
        seen = Observation()
        rows = rows.observe(seen, *fingerprint.aggregates(fingerprint.row_hash(setup.schema), F.col(GROUP) + 1))
    writer = arranging.arranged(rows, distribution, order).drop(Z_VALUE).write
    if distribution:
        writer.partitionBy(GROUP, BUCKET).save(directory, "parquet", maxRecordsPerFile=max_rows, **options)
    else:
        writer.partitionBy(GROUP).save(directory, "parquet", maxRecordsPerFile=max_rows, **options)
        for index, group in enumerate(groups):
            if not group.rows:  # A file with no rows still tells a reader the schema.
                empty = setup.read(group.locations).coalesce(1)
                empty.write.save(f"{directory}/{GROUP}={index}", "parquet", **options)
    return fingerprint.observed(seen) if seen else None


def _written_fingerprints(setup: Setup, locations: list[str]) -> dict[int, Sums]:
    by_group = defaultdict(list)
    for file, sums in fingerprint.by_key(setup.read(locations), F.input_file_name(), setup.schema).items():
        by_group[int(re.findall(rf"/{GROUP}=(\d+)/", unquote(file))[-1])].append(sums)
    return {group: fingerprint.total(files) for group, files in by_group.items()}


def _total(by_group: Mapping[int, Sums]) -> Sums:
    return fingerprint.total((*sums[:-1], sums[-1] * (group + 1)) for group, sums in by_group.items())
