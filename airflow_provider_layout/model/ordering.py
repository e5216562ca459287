"""The order that `cluster_by` or `zorder_by` asks for."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

MAX_ZORDER_COLUMNS = 8
"""Each further column takes from what the others skip."""
_DIRECTION = re.compile(r"(.*\S)\s+(asc|desc)(?:\s+nulls\s+(first|last))?", re.IGNORECASE | re.DOTALL)
_ZORDER_CALL = re.compile(r"z[-_ ]?order(?:[_ ]by)?\s*\(", re.IGNORECASE)


@dataclass(frozen=True)
class RowOrder:
    columns: tuple[str, ...]
    descending: tuple[str, ...] = ()
    """Those of the columns that are sorted downwards. As in Spark, their nulls come last, and the others' first."""
    is_zorder: bool = False

    @property
    def compared_columns(self) -> tuple[str, ...]:
        """As a `FileGroup`'s."""
        return () if self.is_zorder else self.columns

    @property
    def argument(self) -> str:
        """The one that asked for it."""
        return "zorder_by" if self.is_zorder else "cluster_by"


def row_order(cluster_by: Sequence[str] | None, zorder_by: Sequence[str] | None) -> RowOrder | None:
    """It raises `ValueError` for what is no order."""
    if cluster_by and zorder_by:
        raise ValueError("cluster_by and zorder_by are two orders; give one")
    if zorder_by:
        if len(zorder_by) > MAX_ZORDER_COLUMNS:
            raise ValueError(f"zorder_by takes at most {MAX_ZORDER_COLUMNS} columns, and works best with 2 or 3")
        return RowOrder(tuple(zorder_by), is_zorder=True)
    if not cluster_by:
        return None
    if _ZORDER_CALL.match(cluster_by[0]):
        inner = _ZORDER_CALL.sub("", ",".join(cluster_by), count=1).removesuffix(")").strip()
        raise ValueError(f"cluster_by takes columns, not a function; for a Z-order, give zorder_by as {inner}")
    keys = list(map(_sort_key, cluster_by))
    if len({name.lower() for name, _ in keys}) < len(keys):
        raise ValueError("cluster_by names a column twice")
    return RowOrder(tuple(name for name, _ in keys), tuple(name for name, is_descending in keys if is_descending))


def _sort_key(written: str) -> tuple[str, bool]:
    """Only the last word is a direction, so a column that is called `item desc` is written `item desc asc`."""
    if not (match := _DIRECTION.fullmatch(written)):
        return written, False
    is_descending = match[2].lower() == "desc"
    if match[3] and (match[3].lower() == "last") != is_descending:
        raise ValueError(f"cluster_by has {written}, but nulls can only come first with asc, and last with desc")
    return match[1], is_descending
