"""Compaction as on a cluster: the provider in a warm Spark, against Spark's own ways and Iceberg."""

import contextlib

from airflow_provider_layout import Layout
from dev.benchmarks import iceberg
from dev.benchmarks.harness import CORES, Contender, expect, peak, print_table, race, spark_settings, warm_workers
from dev.benchmarks.peers import one_task_for_each
from dev.benchmarks.shapes import BUCKET_KEY


class Turn:
    """A new table and a new place for output, for one contender after another."""

    table = location = out = None

    def __init__(self, site, disk, inputs):
        self._site, self._disk, self._inputs = site, disk, inputs

    def prepare(self):
        self.close()
        self.location, self.out = self._disk.place(self._inputs.root), self._disk.new_location()
        self.table = self._inputs.define(self.location)

    def prepare_provider(self):
        self.prepare()
        warm_workers(self._site.spark, self._site.workspace / "warm/tiny")

    def close(self):
        for location in filter(None, (self.location, self.out)):
            with contextlib.suppress(FileNotFoundError):
                self._disk.remove(location)


def measure(site, disk, inputs, repeats):
    shape, reports = inputs.shape, []
    with contextlib.ExitStack() as stack:
        turn = stack.enter_context(contextlib.closing(Turn(site, disk, inputs)))
        ours = Contender(
            "**This provider**",
            lambda: reports.append(Layout(site.spark).compact(turn.table)),
            turn.prepare_provider,
            lambda: {"files": inputs.check("the provider", turn.location, shape.buckets)},
        )
        sparks = [
            Contender(name, run, turn.prepare, lambda name=name: {"files": inputs.check(name, turn.out, shape.buckets)})
            for name, run in (_bucketed_ways if shape.buckets else _partitioned_ways)(inputs, turn).items()
        ]
        contenders = [ours, *sparks]
        if shape.format == "parquet":
            contenders.append(stack.enter_context(_iceberg(site, inputs, turn)))
        race(contenders, repeats)
    best = min(contender.median for contender in sparks)
    reason = next((rewrite.reason for rewrite in reports[0].rewrites if rewrite.path == "spark"), None)
    print_table(
        f"{shape.name} in a warm Spark: fenced for {max(report.fenced_seconds for report in reports):.2f} s,"
        f" {peak(ours, 'task')} MB in a task, {f'no fast path ({reason})' if reason else 'on the fast path'}",
        ["", "Seconds", "Against Spark's best", "Files"],
        [[each.name, f"{each.median:.2f}", f"{best / each.median:.1f}x", each.facts["files"]] for each in contenders],
    )


def _partitioned_ways(inputs, turn):
    partitions = inputs.shape.partitions

    def write(rows):
        inputs.writer(rows).partitionBy("p").save(turn.out)

    return {
        "Spark repartition": lambda: write(inputs.read(turn.location).repartitionByRange(partitions, "p")),
        "Spark coalesce": lambda: write(one_task_for_each(inputs.read(turn.location), partitions)),
    }


def _bucketed_ways(inputs, turn):
    spark, buckets = inputs.spark, inputs.shape.buckets

    def write(rows):
        inputs.write_buckets(rows, buckets, turn.out)

    def bucket_by_bucket():
        # A bucketed scan gives one task for each bucket, so this is Spark's way with no shuffle.
        spark.conf.set("spark.sql.sources.bucketing.autoBucketedScan.enabled", "false")
        write(spark.table(turn.table))
        spark.conf.unset("spark.sql.sources.bucketing.autoBucketedScan.enabled")

    return {
        "Spark repartition": lambda: write(inputs.read(turn.location).repartition(buckets, BUCKET_KEY)),
        "Spark coalesce": lambda: write(inputs.read(turn.location).coalesce(CORES)),
        "Spark, with a forced bucketed scan": bucket_by_bucket,
    }


@contextlib.contextmanager
def _iceberg(site, inputs, turn):
    shape = inputs.shape
    with iceberg.session(site.workspace / f"iceberg-{shape.name}", spark_settings(site.workspace)) as sql:
        peer = iceberg.Peer(sql, inputs.root, shape)
        expect("The files that Iceberg starts from", peer.files_before, shape.files * shape.partitions)
        yield Contender(
            "Iceberg rewrite_data_files",
            peer.compact,
            lambda: (turn.prepare(), peer.reset()),
            lambda: {"files": inputs.check("Iceberg", peer.link_into(turn.out), None)},
        )
