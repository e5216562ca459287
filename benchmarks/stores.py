"""What compacting one partition of 1,000 files costs on each store: requests, and time behind the fence."""

import itertools
import os
import statistics
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from pyarrow.fs import S3FileSystem

from airflow_provider_layout import Layout
from benchmarks.harness import events, local_spark, print_table
from cluster import fetch, proxy, services

FILES = 1000


def measure(workspace, repeats):
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    with (
        mock.patch.object(services, "LISTING_PAGE", 1000),  # Hadoop's default; the tests' is tiny.
        services.hdfs(workspace / "hdfs") as hdfs,
        services.s3(workspace / "s3") as s3,
        proxy.relay(s3.endpoint) as relay,
    ):
        settings = s3.spark_conf | {
            "spark.driver.extraClassPath": os.pathsep.join(map(str, fetch.s3a_jars())),
            # The relay is slow, so it serves only the bucket whose requests are counted.
            "spark.hadoop.fs.s3a.bucket.counted.endpoint": relay.endpoint,
        }
        with local_spark(workspace, settings) as spark:
            local = workspace / "local/events"
            events(spark, FILES * 1000, 1).write.option("maxRecordsPerFile", 1000).parquet(str(local))
            tables = {
                "Local disk": str(local),
                "HDFS": f"{hdfs.uri}/lake/events",
                "S3": f"{s3.create_bucket('lake')}/events",
            }
            path = spark._jvm.org.apache.hadoop.fs.Path
            fs = path(hdfs.uri).getFileSystem(spark._jsc.hadoopConfiguration())
            fs.copyFromLocalFile(path(local.as_uri()), path(tables["HDFS"]))
            s3.create_bucket("counted")
            # With a delayed open, a small file is one request instead of an upload in parts.
            keys = {"access_key": s3.access_key, "secret_key": s3.secret_key}
            client = S3FileSystem(endpoint_override=s3.endpoint, region=s3.region, allow_delayed_open=True, **keys)

            def upload(pair):
                file, bucket = pair
                with client.open_output_stream(f"{bucket}/events/{file.name}") as stream:
                    stream.write(file.read_bytes())

            with ThreadPoolExecutor(32) as pool:  # One at a time, they spend minutes waiting.
                list(pool.map(upload, itertools.product(local.glob("*.parquet"), ("lake", "counted"))))

            Layout(spark).compact("s3a://counted/events")
            rows = [[store, *_times(spark, table, repeats)] for store, table in tables.items()]
    print_table(f"Compacting a partition of {FILES:,} files", ["Store", "Path", "Seconds", "Fenced seconds"], rows)
    counts = [*relay.requests.most_common(), ("All", relay.requests.total())]
    print_table(
        "Its requests to S3", ["Kind", "Requests", "For each file"], [[k, n, f"{n / FILES:.2f}"] for k, n in counts]
    )


def _times(spark, table, repeats):
    layout, reports = Layout(spark), []
    for turn in range(repeats):
        if turn:
            layout.restore(table, reports[-1].change_id)
        reports.append(layout.compact(table))
        assert (reports[-1].files_before, reports[-1].files_after) == (FILES, 1)
    medians = (
        statistics.median(getattr(report, figure) for report in reports) for figure in ("seconds", "fenced_seconds")
    )
    return [reports[0].rewrites[0].path, *(f"{median:.2f}" for median in medians)]
