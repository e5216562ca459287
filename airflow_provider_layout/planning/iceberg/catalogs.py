"""The Iceberg catalogs that Spark's settings declare."""

from __future__ import annotations

import re
from collections.abc import Mapping

HIVE, GLUE = "hive", "glue"
SET_UP = (
    "Add the iceberg-spark-runtime jar for this Spark, 1.10 or later, to spark.jars or spark.jars.packages. Then set"
    " spark.sql.catalog.NAME=org.apache.iceberg.spark.SparkCatalog, and spark.sql.catalog.NAME.type to hive or glue."
)

_CATALOG = re.compile(r"spark\.sql\.catalog\.([^.]+)")
_CATALOG_CLASS = re.compile(r"org\.apache\.iceberg\.spark\.Spark(Session)?Catalog")
_KINDS = {"org.apache.iceberg.hive.HiveCatalog": HIVE, "org.apache.iceberg.aws.glue.GlueCatalog": GLUE}
_IMPLICIT = "default_iceberg"
"""Iceberg adds this one to a session by itself, without the locks and the file access that its owner has chosen."""


def declared(settings: Mapping[str, str], metastore_uris: str = "") -> dict[str, str]:
    """The kind of each one that keeps its tables in a Hive metastore or in Glue.

    Those on the session's own metastore come first. After `register_table`, another has the same metadata file.
    """
    own, others = {}, {}
    for key, value in sorted(settings.items()):
        if (named := _CATALOG.fullmatch(key)) and _CATALOG_CLASS.fullmatch(value) and named[1] != _IMPLICIT:
            custom, uris = settings.get(f"{key}.catalog-impl"), settings.get(f"{key}.uri", metastore_uris)
            kind = _KINDS.get(custom) if custom else settings.get(f"{key}.type", HIVE).lower()
            if kind == HIVE and set(uris.split(",")) & set(metastore_uris.split(",")):
                own[named[1]] = HIVE
            elif kind in (HIVE, GLUE):
                others[named[1]] = kind
    return own | others
