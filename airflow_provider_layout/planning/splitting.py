"""Which files are too large, and how they are split."""

from __future__ import annotations

import dataclasses
import math

from airflow_provider_layout.model.compaction import CompactRequest
from airflow_provider_layout.model.rewriting import FileGroup, Fit, Input
from airflow_provider_layout.model.table import File
from airflow_provider_layout.planning import files

SPLITTABLE = ("parquet", "orc")
"""By rows, so that the parts must be measured. Text and Avro are cut by bytes."""


def is_too_large(file: File, request: CompactRequest) -> bool:
    """One that a split has left above the limit has rows that are themselves too large."""
    if file.size <= request.size_limit:
        return False
    return not (made_for := files.split_for(file.name)) or made_for.limit > request.size_limit


def why_not_split(item: Input, limit: int) -> str | None:
    if item.footer.rows < 2:
        return "it is above max_file_size, and has no two rows to split between"
    if item.footer.dialect and item.footer.dialect.footer_lines:
        return "it is above max_file_size, but its footer is about all of its rows"
    if item.footer.data_bytes < min(limit, item.file.size) / 2:
        return "it is above max_file_size, but is mostly a footer, which each part would have too"
    return None


def tag(like: FileGroup, fit: Fit) -> str:
    """That of `like`, saying also that its files were split."""
    return files.split_tag(fit) + order_tag(like, fit)


def order_tag(like: FileGroup, fit: Fit) -> str:
    """That of `like`, not saying that its files were split."""
    return like.tag.removeprefix(files.split_tag(fit))


def split(like: FileGroup, item: Input, fit: Fit) -> FileGroup:
    """The group that cuts a file into parts of the target size, each in the order and the bucket of `like`."""
    # Parts that are not measured may come out many times as large, so the next run must look at them again.
    is_inflated = (
        like.format not in SPLITTABLE and like.compression == "uncompressed" and item.footer.codec != "uncompressed"
    )
    return dataclasses.replace(
        like,
        inputs=(item,),
        ranges=min(math.ceil(item.file.size / fit.target), item.footer.rows),
        is_split=True,
        tag=like.tag if is_inflated else tag(like, fit),
        fit=dataclasses.replace(fit, merges=True) if like.format in SPLITTABLE else None,
    )
