"""The types of bucket keys that can be hashed without Spark, parsed from Spark's names for them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache

HIVE_SEED = 104_729
INTEGER_BYTES = {"boolean": 1, "tinyint": 1, "smallint": 2, "int": 4, "date": 4, "bigint": 8}
"""The types that Hive hashes as whole numbers."""

_FLAT = re.compile(
    r"(?P<name>boolean|(?:tiny|small|big)?int|float|double|string|binary|date|timestamp(?:_ntz)?"
    r"|interval (?:year|month|day|hour|minute|second)|decimal|(?:var)?char)"
    r"(?:\((?P<length>\d+)(?:, ?(?P<scale>\d+))?\)| to \w+)?(?=[,>]|$)"
)
_FIELD = re.compile(r"([^:,<>`]+):")
# Spark stores and hashes an interval as its months or its microseconds.
_SAME_AS = {"varchar": "string", "interval year": "int", "interval month": "int"}


@dataclass(frozen=True)
class KeyType:
    name: str
    length: int = 0
    """Of a `char`, or a decimal's precision."""
    scale: int = 0
    children: tuple[tuple[str, KeyType], ...] = ()
    """A struct's fields, or an array's element."""


@cache
def key_type(text: str) -> KeyType | None:
    """None for a type that only Spark hashes, such as a collated string, or whose field names are ambiguous."""
    try:
        found, rest = _parse(text)
    except ValueError:
        return None
    return None if rest else found


def unhashable(types: tuple[str, ...]) -> str | None:
    """Why keys of these types need Spark."""
    return next((f"only Spark hashes a key of type {text}" for text in types if not key_type(text)), None)


def _parse(text: str) -> tuple[KeyType, str]:
    """The type that a text starts with, and the rest."""
    if flat := _FLAT.match(text):
        name = _SAME_AS.get(flat["name"], "bigint" if flat["name"].startswith("interval") else flat["name"])
        if name in ("decimal", "char") and not flat["length"]:
            raise ValueError(text)
        return KeyType(name, int(flat["length"] or 0), int(flat["scale"] or 0)), text[flat.end() :]
    name, _, rest = text.partition("<")
    if name == "array":
        element, rest = _parse(rest)
        if rest.startswith(">"):
            return KeyType(name, children=(("", element),)), rest[1:]
    fields = []
    while name == "struct" and (field := _FIELD.match(rest)):
        child, rest = _parse(rest[field.end() :])
        fields.append((field[1], child))
        if rest.startswith(">"):
            return KeyType(name, children=tuple(fields)), rest[1:]
        rest = rest[1:]
    raise ValueError(text)
