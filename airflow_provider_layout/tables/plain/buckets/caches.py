"""The wait for Spark applications to forget a bucket spec.

One that has cached the spec of a partitioned table lists each partition only when it first needs it. It would read new
files by the old spec, and silently miss rows. Nothing can clear its cache from outside. Trino and Hive do the same with
Hive's buckets, and in any table, since they list its files anew for each query.
"""

from __future__ import annotations

import logging
import math
import time
from datetime import timedelta

from airflow_provider_layout.commit.journal import CACHED, REMOVED, SPECIFIED, TRANSITION, Change
from airflow_provider_layout.commit.target import Target
from airflow_provider_layout.model import values
from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.model.rebucketing import Transition
from airflow_provider_layout.model.reports import format_time
from airflow_provider_layout.model.table import BucketSpec
from airflow_provider_layout.model.waiting import CachedSpec, SpecRemoved
from airflow_provider_layout.planning.rebucketing import same_spec

log = logging.getLogger(__name__)

SHORT_WAIT_SECONDS = 30.0
"""A wait is spent in the run itself only if starting Spark again would take about as long."""
_SPARK_TTL = "spark.sql.metadataCacheTTLSeconds"


def cached_spec(target: Target, after: BucketSpec | None, ttl: timedelta | None) -> CachedSpec | None:
    """What must lapse before the table's files change to another spec. It refuses if nobody has said how long."""
    table = target.table
    if not (table.buckets and (table.partition_columns or table.buckets.is_hive)) or same_spec(table.buckets, after):
        return None
    if ttl is None and table.buckets.is_hive:
        cause = (
            "a Trino or Hive query that was planned with its bucket spec would silently miss rows once that changes,"
            " and it is not known for how long any engine keeps it"
        )
        remedy = (
            "Give reader_cache_ttl: the longest query, plus Trino's hive.metastore-cache-ttl if that is set"
            " (0s if none runs during the change)."
        )
        raise Refused(table.name, cause, remedy)
    if ttl is None and (ttl := _spark_ttl(target)) is None:
        cause = (
            "a Spark application that has cached its bucket spec would silently miss rows once that changes,"
            " and it is not known for how long any keeps it"
        )
        remedy = (
            "Give reader_cache_ttl, the longest that any does (0s if none outlives the change),"
            f" or set {_SPARK_TTL} for all of them and for this job. Or rebucket with into, to a new table."
        )
        raise Refused(table.name, cause, remedy)
    return CachedSpec(table.buckets, ttl.total_seconds())


def lapses_at(change: Change, ttl: timedelta | None = None) -> float:
    """From when the change may swap files. `ttl` takes the place of the one that it began with."""
    if not change.has(CACHED) or change.has(SPECIFIED):
        return 0.0
    cached = change.read(CACHED, CachedSpec)
    if same_spec(cached.spec, change.read(TRANSITION, Transition).after):
        return 0.0
    removed = change.find(REMOVED, SpecRemoved) or SpecRemoved(time.time())
    return removed.at + (cached.ttl_seconds if ttl is None else ttl.total_seconds())


def is_paused(change: Change) -> bool:
    """Whether it has begun its wait, and swapped nothing since."""
    return (
        change.unfinished
        and change.has(REMOVED)
        and not change.numbers("intent")
        and change.read(CACHED, CachedSpec).ttl_seconds > 0
    )


def waiting_until(change: Change) -> str | None:
    until = lapses_at(change)
    return format_time(math.ceil(until)) if until > time.time() else None


def wait_if_short(until: float) -> str | None:
    """Returns the time to come back at, if the wait is too long to spend here."""
    if (left := until - time.time()) > SHORT_WAIT_SECONDS:
        return format_time(math.ceil(until))
    if left > 0:
        log.info("Waiting %.0f s for cached bucket specs to lapse", left)
        time.sleep(left)
    return None


def _spark_ttl(target: Target) -> timedelta | None:
    try:
        return values.duration(target.engine.setting(_SPARK_TTL)) or None
    except ValueError:  # It is negative by default, which like 0 means for ever.
        return None
