"""The fast path: what one Spark task does to one file group."""

from __future__ import annotations

import uuid
from collections.abc import Iterable
from typing import Any

from airflow_provider_layout.engine.rewrite.arrow_footer import sort_fields
from airflow_provider_layout.engine.rewrite.arrow_read import PrecisionLoss, Reader
from airflow_provider_layout.engine.rewrite.arrow_sort import sort
from airflow_provider_layout.engine.rewrite.arrow_write import VerificationFailed, write_verified
from airflow_provider_layout.model.errors import describe
from airflow_provider_layout.model.rewriting import FileGroup, NotRewritten, Output, RewriteResult, Rewritten


def rewrite(group: FileGroup, scratch: str) -> RewriteResult:
    """Errors are returned, not raised: Spark would answer one by cancelling every other group."""
    try:
        for unit in ("us", "ns"):
            try:
                return Rewritten(_merge(group, scratch, unit))
            except PrecisionLoss:
                continue
        return NotRewritten("its timestamps have both nanoseconds and years outside 1677 to 2262", failed=False)
    except VerificationFailed as error:
        return NotRewritten(f"the new file failed verification: {error}")
    except Exception as error:
        return NotRewritten(describe(error))


def _merge(group: FileGroup, scratch: str, unit: str) -> tuple[Output, ...]:
    like = Reader(group.locations[0], unit)
    schema = like.schema
    keys = [field.name for field in sort_fields(schema, group.sort_by)]

    def rows() -> Iterable[Any]:
        pieces = like.pieces(group.locations)
        return sort(pieces, schema, keys) if keys else pieces

    # Each attempt has its own name, so that a speculative twin of this task cannot spoil a verified file.
    location = f"{scratch}/{uuid.uuid4().hex}"
    if (count := write_verified(location, rows, like, group, unit)) != group.rows:
        raise VerificationFailed(f"it has {count:,} rows, and the old files' footers say {group.rows:,}")
    return (Output(location, group.bucket),)
