"""What a compaction's arguments mean to Iceberg's writers."""

from __future__ import annotations

import re
from collections.abc import Mapping

from airflow_provider_layout.model.compaction import CompactRequest
from airflow_provider_layout.model.errors import InvalidArgument, Refused
from airflow_provider_layout.model.iceberg import DATA_PATHS, ContentFile, Metadata, Writing
from airflow_provider_layout.model.ordering import RowOrder
from airflow_provider_layout.model.table import Table
from airflow_provider_layout.planning.files import cluster_tag

_SORTED = re.compile(r"/sorted(-by[0-9a-f]{8})/")
_COMMON = {name: name for name in ("zstd", "snappy", "uncompressed")}
_CODECS = {
    "parquet": _COMMON | {"gzip": "gzip", "zlib": "gzip", "lz4": "lz4_raw"},
    "orc": _COMMON | {"gzip": "zlib", "zlib": "zlib", "lz4": "lz4", "uncompressed": "none"},
    "avro": _COMMON | {"gzip": "gzip", "zlib": "gzip"},
}


def for_compaction(table: Table, metadata: Metadata, request: CompactRequest, summary: Mapping[str, str]) -> Writing:
    order, properties = request.order and _resolved(table, request.order), {}
    if order:
        properties[DATA_PATHS[0]] = _directory_for(table, metadata, order)
    if request.compression:
        file_format = metadata.properties.get("write.format.default", "parquet").lower()
        if not (codec := _CODECS.get(file_format, {}).get(request.compression)):
            cause = f"its {file_format} files cannot be given the compression {request.compression}"
            raise InvalidArgument(table.name, cause, "Choose another.")
        properties[f"write.{file_format}.compression-codec"] = codec
    return Writing(
        target_file_size=request.target_file_size,
        max_file_size=request.size_limit,
        summary=summary,
        order=order,
        properties=properties,
    )


def alias(metadata: Metadata, file: ContentFile, number: int) -> str:
    """The name that a file would have in a plain table, as far as that says whether a compaction wrote or sorted it."""
    tag = _SORTED.search(file.location)
    snapshot = None if file.added_by is None else metadata.snapshots.get(file.added_by)
    if not (tag or (snapshot and snapshot.summary.get("operation") == "replace")):
        return f"{number}.parquet"
    return f"part-00000000-000000-{abs(file.added_by or 0):x}-0-{number}{tag[1] if tag else ''}.parquet"


def _directory_for(table: Table, metadata: Metadata, order: RowOrder) -> str:
    """Iceberg names its files itself, and a snapshot's summary expires. So their directory says how they are sorted."""
    if "write.location-provider.impl" in metadata.properties:
        cause = "it has its own location provider, so a later run could not tell which files are sorted"
        raise Refused(table.name, cause, f"Leave out {order.argument}, and give the table a sort order.")
    return f"{metadata.data_path}/sorted{cluster_tag(order)}"


def _resolved(table: Table, order: RowOrder) -> RowOrder:
    known = {column.name.lower(): column.name for column in table.columns if "<" not in column.type}
    for name in order.columns:
        if name.lower() not in known:
            cause = f"{order.argument} names {name}, which is no data column that Iceberg can sort by"
            raise InvalidArgument(table.name, cause, f"Choose from {', '.join(known.values())}.")
    columns, descending = (tuple(known[name.lower()] for name in names) for names in (order.columns, order.descending))
    return RowOrder(columns, descending, order.is_zorder)
