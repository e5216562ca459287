"""Tells JSON lines from whole documents in a directory that nobody has described."""

from __future__ import annotations

import re
from collections.abc import Sequence

from airflow_provider_layout.model.rewriting import Footer
from airflow_provider_layout.model.table import base_name, parent

_NAMED_AS_LINES = re.compile(r"part-.*|.*\.(jsonl|ndjson)(\.\w+)?", re.IGNORECASE)
_DOCUMENT = (
    "it and the files beside it each hold one JSON document, which may be read whole;"
    " if they are read as JSON lines, give read_options with multiLine=false"
)


def without_documents(locations: Sequence[str], footers: Sequence[Footer | str]) -> list[Footer | str]:
    """A reader of whole documents would see only the first of a merged file's."""
    found = list(zip(locations, footers, strict=True))
    read = {at: f.dialect for at, f in found if isinstance(f, Footer) and f.dialect}
    assumed = {at for at, dialect in read.items() if dialect.is_assumed}
    if not assumed:
        return list(footers)
    with_lines = {parent(at) for at in read if at not in assumed or _NAMED_AS_LINES.fullmatch(base_name(at))}
    return [_DOCUMENT if at in assumed and parent(at) not in with_lines else footer for at, footer in found]
