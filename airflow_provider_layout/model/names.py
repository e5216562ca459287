"""How tables, columns and partitions are spelled."""

from __future__ import annotations

import re
from collections.abc import Mapping

Spec = dict[str, str | None]
"""Partition column to value. `None` is the null partition."""

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

_IDENTIFIER = r"`(?:[^`]|``)+`|[^`.]+"
_ESCAPED = re.compile(r"""[\x01-\x1f"#%'*/:=?\\\x7f{\[\]^]""")  # The characters that Hive and Spark escape.


def is_path(table: str) -> bool:
    return re.match(r"/|[A-Za-z][A-Za-z0-9+.-]*:/", table) is not None


def split_name(name: str) -> tuple[str, ...]:
    """The parts of a dotted name, each bare or in backticks."""
    if not re.fullmatch(rf"(?:{_IDENTIFIER})(?:\.(?:{_IDENTIFIER}))*", name):
        raise ValueError(f"{name!r} is neither a name such as db.events nor a URI such as file:///data/events")
    return tuple(part[1:-1].replace("``", "`") if part[0] == "`" else part for part in re.findall(_IDENTIFIER, name))


def quote(*parts: str) -> str:
    """A name that SQL reads as a name, whatever it holds."""
    return ".".join("`" + part.replace("`", "``") + "`" for part in parts)


def partition_name(spec: Mapping[str, str | None]) -> str:
    """`dt=2024-01-01/country=RO`: the partition's name in the metastore, and its default directory."""
    return "/".join(
        f"{_escape(key)}={NULL_PARTITION if value is None else _escape(value)}" for key, value in spec.items()
    )


def parse_partition_name(name: str) -> Spec:
    spec: Spec = {}
    for part in name.split("/"):
        key, equals, value = part.partition("=")
        if not (key and equals):
            raise ValueError(f"{name!r} is not a partition such as dt=2024-01-01/country=RO")
        if _unescape(key) in spec:
            raise ValueError(f"{name!r} names the column {key} twice")
        spec[_unescape(key)] = None if value == NULL_PARTITION else _unescape(value)
    return spec


def _escape(text: str) -> str:
    return _ESCAPED.sub(lambda match: f"%{ord(match[0]):02X}", text)


def _unescape(text: str) -> str:
    # Not URL decoding: Hive takes each %XX for one character, never for a byte of UTF-8.
    return re.sub(r"%([0-9A-Fa-f]{2})", lambda match: chr(int(match[1], 16)), text) if "%" in text else text
