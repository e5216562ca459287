"""`date_from`: where in a partition's values its date is written."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from airflow_provider_layout.model import values

UNITS = ("year", "month", "day", "hour", "minute", "second")

_TOKENS = {
    token: unit
    for unit, tokens in zip(UNITS, ("yyyy YYYY %Y", "MM %m", "dd DD %d", "HH %H", "mm %M", "ss %S"), strict=True)
    for token in tokens.split()
}
_TOKEN = re.compile(f"({'|'.join(_TOKENS)})")

ISO = (
    r"(?P<year>[0-9]{4})-(?P<month>[0-9]{1,2})-(?P<day>[0-9]{1,2})"
    r"(?:[ T](?P<hour>[0-9]{2})(?::(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2})(?:\.[0-9]+)?)?)?)?"
)
_COMPACT = r"(?P<year>[0-9]{4})(?P<month>[0-9]{2})(?P<day>[0-9]{2})"


@dataclass(frozen=True)
class DatePart:
    column: str
    shapes: tuple[str, ...]
    """Regular expressions, whose groups are named after `UNITS`."""


def date_from(value: Any) -> str:
    parse_date_from(values.text(value))
    return values.text(value)


def parse_date_from(text: str) -> tuple[DatePart, ...]:
    """Reads `dt`, `year/month/day`, `dt=yyyyMMdd` or `month=yyyy-MM/day=dd`."""
    if "=" in text:
        # A slash also occurs inside patterns.
        pairs = [part.partition("=")[::2] for part in re.split(r"/(?=[^/=]+=)", text)]
    elif "/" in text:
        if text.count("/") >= len(UNITS):
            raise ValueError(f"{text!r} has more columns than a time has parts")
        pairs = list(zip(text.split("/"), ("yyyy", "MM", "dd", "HH", "mm", "ss"), strict=False))
    else:
        return (DatePart(text, (ISO, _COMPACT)),)
    units = sorted((_TOKENS[token] for _, pattern in pairs for token in _TOKEN.findall(pattern)), key=UNITS.index)
    if not units or tuple(units) != UNITS[: len(units)]:
        raise ValueError(f"{text!r} must have yyyy, then any of MM, dd, HH, mm and ss without a gap, each once")
    return tuple(DatePart(values.text(column), (_shape(pattern.strip()),)) for column, pattern in pairs)


def _shape(pattern: str) -> str:
    pieces = _TOKEN.split(pattern)  # Text and tokens, in turn.
    # Without separators only the widths tell 2024111 apart. With them, an int column may have lost its zeros.
    digits = "{1,2}" if all(pieces[2:-1:2]) else "{2}"
    return "".join(
        f"(?P<{_TOKENS[piece]}>[0-9]{'{4}' if _TOKENS[piece] == 'year' else digits})" if index % 2 else re.escape(piece)
        for index, piece in enumerate(pieces)
    )
