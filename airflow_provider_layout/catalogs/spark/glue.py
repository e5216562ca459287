"""A table in AWS Glue, edited through Glue's own API.

Glue replaces the whole table on each update. AWS's client for Hive builds that update from Hive's record, which has no
field for the description or for a column's parameters, so any ALTER through it erases them.
"""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

from py4j.protocol import Py4JError

from airflow_provider_layout.catalogs.raw import Raw
from airflow_provider_layout.catalogs.spark.hive_client import HiveClient
from airflow_provider_layout.model.errors import describe

log = logging.getLogger(__name__)

_HIVE_CLIENT = "com.amazonaws.glue.catalog.metastore"
_MODEL = "com.amazonaws.services.glue.model"


class GlueTable:
    def __init__(self, hive: HiveClient, client: Any, database: str, name: str) -> None:
        """`client` is the AWS SDK's."""
        self._hive, self._client, self._database, self._name = hive, client, database, name

    def read(self) -> Any:
        request = self._request("GetTableRequest").withName(self._name)
        return self._hive.call_on(self._client, "getTable", request).getTable()

    def set_buckets(self, table: Any, fields: Raw) -> None:
        storage = table.getStorageDescriptor()
        storage.setNumberOfBuckets(fields["numBuckets"])
        storage.setBucketColumns(self._hive.java(fields["bucketCols"]))
        order = [{"column": column["col"], "sortOrder": column["order"]} for column in fields["sortCols"]]
        storage.setSortColumns(self._hive.java_list(f"{_MODEL}.Order", order))

    def write(self, table: Any) -> None:
        """Glue refuses this if the table has changed since it was read, where the SDK can say so."""
        request = self._request("UpdateTableRequest").withTableInput(self._hive.convert(table, f"{_MODEL}.TableInput"))
        if "setVersionId" in dir(request):
            request.setVersionId(table.getVersionId())
        self._hive.call_on(self._client, "updateTable", request)

    def _request(self, kind: str) -> Any:
        catalog = self._hive.conf.get("hive.metastore.glue.catalogid") or None
        return self._hive.new(f"{_MODEL}.{kind}").withCatalogId(catalog).withDatabaseName(self._database)


@contextlib.contextmanager
def table(hive: HiveClient, database: str, name: str) -> Iterator[GlueTable | None]:
    """None unless Hive's client is Glue's."""
    client = _sdk_client(hive) if _HIVE_CLIENT in hive.call("toString") else None
    try:
        yield client and GlueTable(hive, client, database, name)
    finally:
        if client:
            hive.call_on(client, "shutdown")


def _sdk_client(hive: HiveClient) -> Any:
    """With the credentials, region and endpoint that Hive's client has."""
    try:
        client = hive.call_on(hive.new(f"{_HIVE_CLIENT}.AWSGlueClientFactory", hive.conf), "newClient")
        if hive.load("com.amazonaws.services.glue.AWSGlue").isInstance(client):
            return client
        cause = "it is not built on version 1 of the AWS SDK"
    except Py4JError as error:
        cause = describe(error)
    log.warning("Altering a table through this Glue client may erase the table's description: %s", cause)
    return None
