"""The mistakes in a policy that no single value shows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from airflow_provider_layout.model.copartitioning import CoPartitioningRequest
from airflow_provider_layout.model.errors import InvalidArgument
from airflow_provider_layout.model.maintenance import MaintainRequest, arguments_of
from airflow_provider_layout.planning.hive_joins import MISMATCHED_COUNTS
from airflow_provider_layout.planning.join_settings import SOME_KEYS
from airflow_provider_layout.planning.rules import Ambiguous, Rules, is_pattern
from airflow_provider_layout.policy.document import Mistake
from airflow_provider_layout.policy.fields import table_or_pattern
from airflow_provider_layout.policy.schema import Policy

_COALESCE = "spark.sql.bucketing.coalesceBucketsInJoin.enabled"


def mistakes_in(policy: Policy) -> list[Mistake]:
    if not (policy.tables or policy.joins):
        return [Mistake(("tables",), "there are none. Name a table such as db.events, or a pattern such as db.*")]
    if policy.max_bytes == 0:
        return [Mistake(("max_bytes",), "0 would let nothing be rewritten. For no limit, remove the key")]
    if misnamed := list(_names(policy)):
        return misnamed
    rules = policy.cascade()
    return list(_tables(policy, rules)) or list(_joins(policy, rules))


def _names(policy: Policy) -> Iterator[Mistake]:
    first: dict[str, str] = {}
    for written in policy.tables:
        try:
            name = table_or_pattern(written)
        except ValueError as error:
            yield Mistake(("tables", written), str(error))
            continue
        if first.setdefault(name, written) != written:
            yield Mistake(("tables", written), f"it is the same as {first[name]}. Merge the two")


def _tables(policy: Policy, rules: Rules) -> Iterator[Mistake]:
    for written, rule in policy.tables.items():
        name = table_or_pattern(written)
        try:
            MaintainRequest.parse(arguments_of(name, rules.settle(name)))
        except Ambiguous as error:
            yield Mistake(("tables", written), f"{error}. Set that key here")
        except InvalidArgument as error:
            yield Mistake(("tables", written), error.cause)
        else:
            own = rule.given() if rule else {}
            idle = next((key for key in ("date_from", "delete_data") if own.get(key)), None)
            if idle and not is_pattern(name) and not rules.settle(name).get("retention"):
                yield Mistake(("tables", written, idle), "it has no use without retention. Add that, or remove this")


def _joins(policy: Policy, rules: Rules) -> Iterator[Mistake]:
    for name, group in policy.joins.items():
        try:
            request = CoPartitioningRequest.parse(group.given())
            declared = {table: rules.settle(table) for table in request.tables if rules.governs(table)}
        except (InvalidArgument, Ambiguous) as error:
            yield Mistake(("joins", name), error.cause if isinstance(error, InvalidArgument) else str(error))
            continue
        conf = {key: value.lower() for key, value in (request.join_conf or {}).items()}
        problem = None
        if not (group.accept_broadcast or group.on_shuffle == "warn"):
            problem = _disagreement_on_counts(declared, conf) or _disagreement_on_keys(request, declared, conf)
        if problem := problem or _disagreement_on_approval(declared):
            yield Mistake(("joins", name), problem)


def _disagreement_on_approval(declared: Mapping[str, Mapping[str, Any]]) -> str | None:
    bucketed = {table: rule for table, rule in declared.items() if rule.keys() & {"num_buckets", "bucket_by"}}
    asking = [table for table, rule in bucketed.items() if rule.get("approve_rebucket")]
    if asking and len(asking) < len(bucketed):
        return f"only {', '.join(asking)} has approve_rebucket, so the rest would be rebucketed alone. Set it for all"
    return None


def _disagreement_on_counts(declared: Mapping[str, Mapping[str, Any]], conf: Mapping[str, str]) -> str | None:
    counts = {table: rule["num_buckets"] for table, rule in declared.items() if "num_buckets" in rule}
    fewest = min(counts.values(), default=0)
    is_lenient = "true" in (conf.get(_COALESCE), conf.get(MISMATCHED_COUNTS))
    if all(count == fewest or (is_lenient and count % fewest == 0) for count in counts.values()):
        return None
    said = ", ".join(f"{table} {count}" for table, count in counts.items())
    return f"its tables declare different num_buckets ({said}), so their join would shuffle. Give them the same"


def _disagreement_on_keys(
    request: CoPartitioningRequest, declared: Mapping[str, Mapping[str, Any]], conf: Mapping[str, str]
) -> str | None:
    orders = {}
    for table, rule in declared.items():
        keys, columns = [*map(str.lower, request.keys_of(table))], [*map(str.lower, rule.get("bucket_by", ()))]
        if not columns:
            continue
        if not set(columns) <= set(keys) or (len(columns) < len(keys) and conf.get(SOME_KEYS) != "false"):
            return (
                f"{table} declares bucket_by {', '.join(columns)} and is joined on {', '.join(keys)},"
                " so its join would shuffle. Make them the same"
            )
        orders[table] = [*map(keys.index, columns)]
    if any(order != next(iter(orders.values())) for order in orders.values()):
        return (
            f"{' and '.join(orders)} declare bucket_by in different orders, so their join would shuffle. Use one order"
        )
    return None
