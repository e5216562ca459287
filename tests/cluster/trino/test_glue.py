"""What AWS's real SDK sends to Glue for an edit. Glue keeps only what an UpdateTable holds."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest import mock

from airflow_provider_layout.catalogs.raw import bucket_fields
from airflow_provider_layout.catalogs.spark import glue
from airflow_provider_layout.catalogs.spark.metastore import Metastore
from airflow_provider_layout.model.table import BucketSpec
from dev.servers.processes import HOST

WRITABLE = {
    "Name": "events",
    "Description": "What the shop's visitors did",
    "Owner": "them",
    "LastAnalyzedTime": 1700000000,
    "Retention": 0,
    "TableType": "EXTERNAL_TABLE",
    "Parameters": {"classification": "parquet", "totalSize": "1"},
    "PartitionKeys": [{"Name": "dt", "Type": "string", "Comment": "The day"}],
    "StorageDescriptor": {
        "Columns": [{"Name": "id", "Type": "bigint", "Parameters": {"personal": "yes"}}],
        "Location": "s3://lake/events/",
        "AdditionalLocations": ["s3://lake/more"],
        "Compressed": False,
        "NumberOfBuckets": -1,
        "StoredAsSubDirectories": False,
        "SerdeInfo": {"SerializationLibrary": "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe"},
    },
}
TABLE = WRITABLE | {"DatabaseName": "db", "CreateTime": 1600000000, "CreatedBy": "a crawler", "VersionId": "7"}


class _Recorder(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["X-Amz-Target"].endswith(".UpdateTable"):
            self.server.updates.append(request)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"Table": TABLE}).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def recording():
    """Yields an endpoint that has one table, and the updates that it gets."""
    with HTTPServer((HOST, 0), _Recorder) as server:
        server.updates = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}", server.updates
        finally:
            server.shutdown()


def sdk_client(spark, endpoint):
    aws = spark._jvm.com.amazonaws
    keys = aws.auth.AWSStaticCredentialsProvider(aws.auth.BasicAWSCredentials("test", "test"))
    place = getattr(aws.client.builder, "AwsClientBuilder$EndpointConfiguration")(endpoint, "us-east-1")
    builder = aws.services.glue.AWSGlueClientBuilder.standard()
    return builder.withCredentials(keys).withEndpointConfiguration(place).build()


def test_an_edit_of_a_table_in_glue_keeps_its_description_and_names_the_version_that_it_read(spark):
    with (
        recording() as (endpoint, updates),
        # Glue's client for Hive is not published as a jar, so the real one of Hive is taken for it.
        mock.patch.object(glue, "_HIVE_CLIENT", "org.apache.hadoop.hive"),
        mock.patch.object(glue, "_sdk_client", side_effect=lambda _: sdk_client(spark, endpoint)),
    ):
        Metastore(spark).edit_table_parameters("db", "events", lambda parameters: parameters | {"totalSize": "2"})
        buckets = bucket_fields(BucketSpec(4, ("id",), ("id",), descending=("id",)))
        Metastore(spark).edit_table_parameters("db", "events", lambda old: old | {"totalSize": "2"}, buckets)

    edited = WRITABLE | {"Parameters": {"classification": "parquet", "totalSize": "2"}}
    fields = {"NumberOfBuckets": 4, "BucketColumns": ["id"], "SortColumns": [{"Column": "id", "SortOrder": 0}]}
    bucketed = edited | {"StorageDescriptor": WRITABLE["StorageDescriptor"] | fields}
    assert updates == [{"DatabaseName": "db", "TableInput": table, "VersionId": "7"} for table in (edited, bucketed)]
