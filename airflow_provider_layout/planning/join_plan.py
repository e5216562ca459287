"""Predicts Spark's plan for an inner join of tables: which sides it shuffles, and which it broadcasts.

It follows Spark's rules `JoinSelection`, `CoalesceBucketsInJoin` and `EnsureRequirements`.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from airflow_provider_layout.model.errors import NeedsSpark
from airflow_provider_layout.planning import join_keys
from airflow_provider_layout.planning.join_remedies import Side
from airflow_provider_layout.planning.join_settings import ANSI, JoinSettings

# Among more, from `cast(a) = b` and `a = c` Spark adds `b = cast(c)` to a lower join.
_SIDES_WITHOUT_INFERENCE = 3


@dataclass(frozen=True)
class JoinPlan:
    """The sets hold positions among the join's sides."""

    shuffles: int
    """With broadcast off, as is `shuffled`. A broadcast hides a shuffle only for as long as a table stays small."""
    shuffled: frozenset[int]
    broadcast: frozenset[int] = frozenset()
    shuffles_today: int | None = dataclasses.field(default=None, compare=False)
    """With the broadcasts. None if only Spark can tell."""


class _Key(NamedTuple):
    position: int
    conversion: str | None = None


@dataclass(frozen=True)
class _Hashed:
    """Rows that are spread over `partitions` by the hash of `keys`."""

    keys: tuple[_Key, ...]
    partitions: int

    @property
    def order(self) -> tuple[int, ...]:
        return tuple(key.position for key in self.keys)


def predict(sides: Sequence[Side], settings: JoinSettings, size_of: Callable[[int], int]) -> JoinPlan:
    """The first side is joined with each of the others in turn. `size_of` gives Spark's estimate for a position."""
    for side in sides:
        if len(set(side.keys)) < len(side.keys):
            raise NeedsSpark(f"the join uses a column of {side.name} twice")
    plan, broadcast = _in_either_mode(sides, settings), _broadcast(len(sides), settings.broadcast_threshold, size_of)
    large, today = [side for position, side in enumerate(sides) if position not in broadcast], None
    if len(large) == 1:
        today = 0
    elif not broadcast:
        today = plan.shuffles
    elif 0 not in broadcast and not settings.coalesce_buckets:  # A broadcast leaves the other side spread as it was.
        with contextlib.suppress(NeedsSpark):
            today = _in_either_mode(large, settings).shuffles
    return dataclasses.replace(plan, broadcast=broadcast, shuffles_today=today)


def _in_either_mode(sides: Sequence[Side], settings: JoinSettings) -> JoinPlan:
    modes = (False, True) if settings.ansi is None else (settings.ansi,)
    plan, *others = {_shuffles(sides, dataclasses.replace(settings, ansi=ansi)) for ansi in modes}
    if others:
        raise NeedsSpark(f"the plan depends on {ANSI}, which is not set")
    return plan


def coalescing_ratio(counts: Sequence[int]) -> int | None:
    """How many buckets of one table at most Spark must read as one, if all the counts can become the lowest."""
    return None if any(count % min(counts) for count in counts) else max(counts) // min(counts)


def _broadcast(count: int, threshold: int, size_of: Callable[[int], int]) -> frozenset[int]:
    if threshold < 0:
        return frozenset()
    broadcast: set[int] = set()
    joined = size_of(0)
    for position in range(1, count):
        size = size_of(position)
        if min(joined, size) <= threshold:
            broadcast.update([position] if size <= joined else range(position))
        joined *= size  # Spark assumes that every row matches every other.
    return frozenset(broadcast)


def _shuffles(sides: Sequence[Side], settings: JoinSettings) -> JoinPlan:
    shuffles, shuffled = 0, set[int]()
    joined = _scan(sides[0], settings)
    for position, side in enumerate(sides[1:], 1):
        keys = _keys(sides[0], side, settings), _keys(side, sides[0], settings)
        if len(sides) > _SIDES_WITHOUT_INFERENCE and any(key.conversion for of_side in keys for key in of_side):
            raise NeedsSpark(f"Spark converts a key, from which it may infer more keys among {len(sides)} tables")
        left, right = _if_on(keys[0], joined), _if_on(keys[1], _scan(side, settings))
        if position == 1 and left and right and len(left.keys) == len(right.keys) == len(side.keys):
            left, right = _coalesced(left, right, settings)
        # Spark puts the keys in the order of a side that has them all. It asks a table before it asks a join.
        asked = (left, right) if position == 1 else (right, left)
        order = next((s.order for s in asked if s and len(s.keys) == len(side.keys)), tuple(range(len(side.keys))))
        usable = [s for s in (left, right) if s and (s.order == order or not settings.needs_all_keys)]
        kept = max(usable, key=lambda s: s.partitions, default=None)
        for members, spread in ((range(position), left), ([position], right)):
            if not (kept and spread and (spread.order, spread.partitions) == (kept.order, kept.partitions)):
                shuffles += 1
                shuffled.update(members)
        order, partitions = (kept.order, kept.partitions) if kept else (order, settings.partitions_of_shuffle)
        joined = _Hashed(tuple(keys[0][index] for index in order), partitions)
    return JoinPlan(shuffles, frozenset(shuffled))


def _scan(side: Side, settings: JoinSettings) -> _Hashed | None:
    if not (settings.bucketing and side.count and side.order):
        return None
    return _Hashed(tuple(map(_Key, side.order)), side.count)


def _keys(side: Side, other: Side, settings: JoinSettings) -> list[_Key]:
    return [
        _Key(position, join_keys.conversion(*pair, ansi=bool(settings.ansi), pads_on_read=settings.pads_on_read))
        for position, pair in enumerate(zip(side.keys, other.keys, strict=True))
    ]


def _if_on(keys: Sequence[_Key], spread: _Hashed | None) -> _Hashed | None:
    """`spread`, if it has rows with equal `keys` together."""
    return spread if spread and set(spread.keys) <= set(keys) else None


def _coalesced(left: _Hashed, right: _Hashed, settings: JoinSettings) -> tuple[_Hashed, _Hashed]:
    counts = left.partitions, right.partitions
    if not (settings.coalesce_buckets and 1 < (coalescing_ratio(counts) or 0) <= settings.coalesce_ratio):
        return left, right
    if not settings.prefers_sort_merge and settings.broadcast_threshold > 0:
        raise NeedsSpark("Spark may choose a hash join, in which it coalesces the buckets of only one side")
    return _Hashed(left.keys, min(counts)), _Hashed(right.keys, min(counts))
