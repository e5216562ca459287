"""Timestamps are stored as a distance from New Year 2015 in their writer's zone, but their statistics by its clock."""

from __future__ import annotations

import datetime as dt
import zoneinfo

_UTC = {f"{area}{name}" for area in ("", "Etc/") for name in ("UTC", "GMT", "UCT", "Universal", "Zulu", "Greenwich")}
_UTC |= {"Z", "GMT0", "GMT+00:00", "GMT-00:00"}
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.timezone.utc)
_MILLISECOND, _DAY = dt.timedelta(milliseconds=1), dt.timedelta(days=1)
# A reader's table of zones may be older or newer than this one, and differ by an hour of summer time.
_SLACK = dt.timedelta(hours=1, seconds=1)
# No zone's offset has ever been further from what it was in 2015.
_ANY_SHIFT = dt.timedelta(hours=27)


def is_utc(zone: str) -> bool:
    return zone in _UTC


def clock_bounds(least: int, most: int, zone: str) -> tuple[int, int]:
    """Milliseconds that enclose the clock times of all values between two that were read as if written in UTC."""
    return least + min(_shifts(least, zone)) // _MILLISECOND, most + max(_shifts(most, zone)) // _MILLISECOND


def _shifts(stored: int, zone: str) -> list[dt.timedelta]:
    """What a value within a day of this one may be behind its clock time."""
    try:
        rules = zoneinfo.ZoneInfo(zone)
    except (OSError, LookupError, ValueError):
        rules = None
    # Tables disagree about the years before 1970, and Java gives its own meanings to names such as EST.
    if rules is None or stored < 2 * _DAY // _MILLISECOND or "/" not in zone:
        return [-_ANY_SHIFT, _ANY_SHIFT]
    base = _offset(dt.datetime(2015, 1, 1, tzinfo=rules))
    instant = _EPOCH + stored * _MILLISECOND - base
    offsets = (_offset((instant + days * _DAY).astimezone(rules)) for days in (-1, 0, 1))
    return [offset - base + slack for offset in offsets for slack in (-_SLACK, _SLACK)]


def _offset(moment: dt.datetime) -> dt.timedelta:
    return moment.utcoffset() or dt.timedelta()
