"""The two halves of Iceberg's `rewrite_data_files`, with a verification between them.

Its runner writes a group's new files, with deletes applied and row lineage kept. Its commit manager swaps them in,
unless another writer has deleted from the old ones. The procedure as a whole would commit files that nobody has read.
"""

from __future__ import annotations

import contextlib
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from airflow_provider_layout.catalogs.iceberg.base import Rewriter
from airflow_provider_layout.catalogs.iceberg.spark.runtime import FAULTS, Runtime, is_a
from airflow_provider_layout.formats.spark import fingerprint
from airflow_provider_layout.model.errors import describe
from airflow_provider_layout.model.iceberg import Group, Metadata, Outcome, Writing
from airflow_provider_layout.model.names import quote

_MAX_AT_ONCE = 32
"""Each group is a job, and that of a small partition has only one task."""
_ATTEMPT = "airflow.layout.attempt"


@dataclass(frozen=True)
class _Written:
    group: Group
    java: Any
    """Iceberg's `RewriteFileGroup`."""
    files: list[Any]


class SparkRewriter(Rewriter):
    def __init__(self, runtime: Runtime, table: Any, draft: Any, metadata: Metadata, writing: Writing) -> None:
        assert metadata.current
        self._runtime = Runtime(runtime.jvm.session_with({}))
        self._table, self._draft, self._metadata, self._writing = table, draft, metadata, writing
        self._snapshot = metadata.current.id
        self._tasks = {task.file().location(): task for task in runtime.items(draft.newScan().planFiles())}
        with self._reading(()):  # It sets the session up for staged reads, before the runner makes a copy of that.
            self._runner = self._new_runner()

    def commit(self, groups: Sequence[Group]) -> list[Outcome]:
        cores = self._runtime.spark.sparkContext.defaultParallelism
        pool = ThreadPoolExecutor(min(cores + 1, _MAX_AT_ONCE), thread_name_prefix="layout-iceberg")
        try:
            results = list(pool.map(self._write, groups))
        finally:
            pool.shutdown(cancel_futures=True)
        outcomes = [result for result in results if isinstance(result, Outcome)]
        if written := [result for result in results if isinstance(result, _Written)]:
            if failure := self._difference(written):
                return outcomes + self._discard(written, failure=failure)
            outcomes += self._publish(written)
        return outcomes

    def _new_runner(self) -> Any:
        runtime, order = self._runtime, self._writing.order
        action = runtime["spark.actions.SparkActions"].get(runtime.jvm.session).rewriteDataFiles(self._draft)
        if order and order.is_zorder:
            action.zOrder(runtime.strings(list(order.columns)))
        elif order:
            keys = runtime["SortOrder"].builderFor(self._draft.schema())
            for name in order.columns:
                (keys.desc if name in order.descending else keys.asc)(name)
            action.sort(keys.build())
        elif self._metadata.sort_order:
            action.sort()
        else:
            action.binPack()
        private = action.getClass().getDeclaredField("runner")
        private.setAccessible(True)
        runner = private.get(action)
        runner.init(runtime.jvm.type("java.util.HashMap")())
        return runner

    def _write(self, group: Group) -> _Written | Outcome:
        runtime, target, limit = self._runtime, self._writing.target_file_size, self._writing.max_file_size
        tasks = runtime.collection("ArrayList", (self._tasks[file.location] for file in group.files))
        about = runtime["actions.ImmutableRewriteDataFiles$FileGroupInfo"].builder().globalIndex(1).partitionIndex(1)
        about = about.partition(tasks.get(0).partition()).build()
        # A writer starts another file halfway to the limit, as in the procedure. It looks only every 1,000 rows.
        roll_over = min((target + limit) // 2, limit * 9 // 10)
        java = runtime["actions.RewriteFileGroup"](about, tasks, group.spec_id, roll_over, target, group.outputs)
        try:
            with runtime.active():
                java.setOutputFiles(self._runner.rewrite(java))
        except FAULTS as error:
            return Outcome(group, failure=describe(error))
        return _Written(group, java, list(runtime.items(java.addedFiles())))

    def _difference(self, written: Sequence[_Written]) -> str | None:
        """Reads the old files and the new as a query would, with deletes applied and partition values filled in."""
        old = [self._tasks[file.location] for item in written for file in item.group.files]
        new = [file for item in written for file in item.files]
        try:
            before, after = self._fingerprint(old), self._fingerprint(self._scans_of(new))
        except FAULTS as error:
            return f"its new files could not be verified: {describe(error)}"
        if before != after:
            return f"the {after[0]:,} rows that were written differ from the {before[0]:,} that were read"
        if (noted := sum(file.recordCount() for file in new)) != after[0]:
            return f"{after[0]:,} rows were written, and the manifest would say {noted:,}"
        return None

    def _scans_of(self, files: Sequence[Any]) -> list[Any]:
        runtime = self._runtime
        schema, specs = runtime["SchemaParser"].toJson(self._draft.schema()), self._draft.specs()
        every_row = runtime["expressions.Expressions"].alwaysTrue()
        residuals = runtime["expressions.ResidualEvaluator"].unpartitioned(every_row)
        as_json = runtime["PartitionSpecParser"].toJson
        return [
            runtime["BaseFileScanTask"](file, None, schema, as_json(specs.get(file.specId())), residuals)
            for file in files
        ]

    def _fingerprint(self, tasks: Sequence[Any]) -> fingerprint.Sums:
        if not tasks:  # Every row was deleted.
            return fingerprint.total([])
        with self._reading(tasks) as rows:
            rows = rows.select(*(quote(column.name) for column in self._metadata.columns))
            return fingerprint.total(fingerprint.by_key(rows, F.lit(0), rows.schema).values())

    @contextlib.contextmanager
    def _reading(self, tasks: Sequence[Any]) -> Iterator[DataFrame]:
        runtime, key = self._runtime, str(uuid.uuid4())
        tables, staged = runtime.instance("spark.SparkTableCache"), runtime.instance("spark.ScanTaskSetManager")
        try:
            tables.add(key, self._draft)
            if tasks:
                staged.stageTasks(self._draft, key, runtime.collection("ArrayList", tasks))
            with runtime.active():
                yield runtime.spark.read.format("iceberg").option("scan-task-set-id", key).load(key)
        finally:
            tables.remove(key)
            staged.removeTasks(self._draft, key)

    def _publish(self, written: Sequence[_Written]) -> list[Outcome]:
        """After any error but a conflict, the commit may have been made. So the new files stay."""
        attempt, groups = str(uuid.uuid4()), self._runtime.collection("HashSet", (item.java for item in written))
        try:
            self._manager(written, attempt).commitFileGroups(groups)
        except Py4JJavaError as error:
            # A client that repeats a request whose answer was lost conflicts with its own commit.
            if not is_a(error, "ValidationException", "CommitFailedException") or self._has_landed(attempt):
                raise
            by_partition = defaultdict(list)
            for item in written:
                by_partition[item.group.partition].append(item)
            parts = list(by_partition.values())
            if len(parts) == 1 or is_a(error, "CommitFailedException"):
                return self._discard(written, conflict=str(error.java_exception.getMessage())[:200])
            halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
            return [outcome for half in halves for outcome in self._publish([w for part in half for w in part])]
        return [
            Outcome(w.group, tuple(f.fileSizeInBytes() for f in w.files), sum(f.recordCount() for f in w.files))
            for w in written
        ]

    def _has_landed(self, attempt: str) -> bool:
        return attempt in self._runtime["TableMetadataParser"].toJson(self._table.operations().refresh())

    def _discard(
        self, written: Sequence[_Written], *, conflict: str | None = None, failure: str | None = None
    ) -> list[Outcome]:
        manager = self._manager(written)
        for item in written:
            manager.abortFileGroup(item.java)
        return [Outcome(item.group, conflict=conflict, failure=failure) for item in written]

    def _manager(self, written: Sequence[_Written], attempt: str = "") -> Any:
        # Under the old sequence number, equality deletes that come meanwhile apply to the new files too. But not
        # across specs: then such a delete has to be a conflict.
        keeps_spec = all(file.spec_id == item.group.spec_id for item in written for file in item.group.files)
        summary = {**self._writing.summary, _ATTEMPT: attempt}
        return self._runtime["actions.RewriteDataFilesCommitManager"](self._table, self._snapshot, keeps_spec, summary)
