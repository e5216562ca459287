"""Observes whether a join shuffles, and whether a setting would stop it."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from airflow_provider_layout.checks.base import JoinInput, Observer
from airflow_provider_layout.model.errors import NeedsSpark
from airflow_provider_layout.planning import joins
from airflow_provider_layout.planning.copartitioning import ObservedJoin
from airflow_provider_layout.planning.join_settings import NO_BROADCAST


def observe_join(observer: Observer, inputs: Sequence[JoinInput], *, accept_broadcast: bool) -> ObservedJoin:
    plan = observer.plan_join(inputs, {})
    sides = tuple(
        dataclasses.replace(item.side, shuffled=position in plan.shuffled, broadcast=position in plan.broadcast)
        for position, item in enumerate(inputs)
    )
    if plan.shuffles and plan.broadcast and accept_broadcast:
        if plan.shuffles_today is None:
            raise NeedsSpark("a broadcast leaves a join of other tables, which only Spark can plan")
        if not plan.shuffles_today:
            return ObservedJoin(sides, plan.shuffles, {}, excused=sides)
        small = tuple(side for side in sides if side.broadcast)
        if len(sides) - len(small) > 1:
            return ObservedJoin(sides, plan.shuffles, {}, excused=small)
    if plan.shuffles:
        settings = joins.settings_to_try(sides, {name: observer.setting(name) for name in joins.SETTINGS_IN_PLAY})
        if settings and not observer.plan_join(inputs, NO_BROADCAST | settings).shuffles:
            return ObservedJoin(sides, plan.shuffles, settings)
    return ObservedJoin(sides, plan.shuffles, {})
