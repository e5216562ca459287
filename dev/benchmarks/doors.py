"""The three ways in which a user has the provider do a work on a table, each with its default settings."""

import dataclasses
import json
import sys

from dev.benchmarks.deployment import PROGRAMS


def command(site, work, table, **env):
    words = ("rebucket", table, "--num-buckets", work.num_buckets) if work.num_buckets else ("compact", table)
    return _with_report(site.time("airflow-layout", *words, "--metastore", site.metastore, "--json", **env))


def method(site, work, table):
    name, program = "rebucket" if work.num_buckets else "compact", PROGRAMS / "by_method.py"
    return _with_report(site.time(sys.executable, program, site.metastore, name, table, json.dumps(_arguments(work))))


def operator(site, work, table):
    name = "operators.RebucketTableOperator" if work.num_buckets else "operators.CompactTableOperator"
    return site.time_task(name, {"table": table, **_arguments(work)})


DOORS = {door.__name__: door for door in (command, method, operator)}


def needed_spark(report):
    """Why the fast path did not do all of the work, or None."""
    if report["engine"] != "local":
        return report["engine_reason"] or "its engine is Spark"
    return next((rewrite["reason"] for rewrite in report["rewrites"] if rewrite["path"] == "spark"), None)


def _arguments(work):
    return {"num_buckets": work.num_buckets} if work.num_buckets else {}


def _with_report(run):
    return dataclasses.replace(run, report=json.loads(run.output))
