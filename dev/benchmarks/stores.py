"""Where a benchmark's tables lie. Each store hands out new locations, fills them, and counts its requests."""

import contextlib
import itertools
import os
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from dev.benchmarks.deployment import deployment
from dev.benchmarks.harness import data_files, link_tree
from dev.servers import fetch, latency, services

S3_LATENCY = 0.02
_UPLOADS_AT_ONCE = 16


@contextlib.contextmanager
def deployed(workspace, names):
    """Yields a deployment that reaches the stores of these names, and the stores by name."""
    with contextlib.ExitStack() as stack:
        stores, metastore_conf, spark_conf = {"disk": Disk(workspace / "lake")}, {}, {}
        if "hdfs" in names:
            hdfs = stack.enter_context(services.hdfs(workspace / "hdfs", listing_page=1000))  # Hadoop's default.
            # Or Hadoop's client waits 0.4 s to close each file, for the DataNode's report.
            spark_conf["spark.hadoop.dfs.client.block.write.locateFollowingBlock.initial.delay.ms"] = "20"
            spark_conf["spark.hadoop.dfs.client.block.write.locateFollowingBlock.retries"] = "10"
            spark_conf["spark.hadoop.dfs.replication"] = "1"
        if "s3" in names:
            s3 = stack.enter_context(services.s3(workspace / "s3"))
            relay = stack.enter_context(latency.relay(s3.endpoint, S3_LATENCY))
            stores["s3"], metastore_conf = S3(s3, relay), s3.spark_conf
            spark_conf |= s3.spark_conf | {
                "spark.hadoop.fs.s3a.endpoint": relay.endpoint,
                # SeaweedFS refuses a copy on condition of the ETag that it gave a multipart upload.
                "spark.hadoop.fs.s3a.change.detection.mode": "none",
                "spark.driver.extraClassPath": os.pathsep.join(map(str, fetch.s3a_jars())),
            }
        site = stack.enter_context(deployment(workspace, metastore_conf=metastore_conf, spark_conf=spark_conf))
        if "hdfs" in names:
            stores["hdfs"] = Hdfs(hdfs, site.spark)
        yield site, stores


class _Store:
    def __init__(self, root):
        self._root, self._numbers = root, itertools.count()

    def new_location(self):
        """With a parent of its own, where the provider's work directory goes."""
        return f"{self._root}/{next(self._numbers)}/events"

    def place(self, directory):
        """The location of a new copy of a local directory."""
        location = self.new_location()
        with ThreadPoolExecutor(_UPLOADS_AT_ONCE) as pool:
            files = data_files(directory)
            list(pool.map(self._upload, files, (f"{location}/{file.relative_to(directory)}" for file in files)))
        return location

    def requests(self):
        """So far, by kind."""
        return Counter()

    def without_latency(self):
        return contextlib.nullcontext()


class Disk(_Store):
    def place(self, directory):
        return link_tree(directory, self.new_location())

    def remove(self, location):
        shutil.rmtree(os.path.dirname(location))


class S3(_Store):
    """Whatever is timed goes through the relay. Uploads and the metastore do not."""

    def __init__(self, server, relay):
        super().__init__(server.create_bucket("lake"))
        self._client, self._relay = server.filesystem(), relay

    def remove(self, location):
        self._client.delete_dir(os.path.dirname(location).removeprefix("s3a://"))

    def requests(self):
        return self._relay.requests.copy()

    @contextlib.contextmanager
    def without_latency(self):
        self._relay.seconds = 0
        try:
            yield
        finally:
            self._relay.seconds = S3_LATENCY

    def _upload(self, file, uri):
        with self._client.open_output_stream(uri.removeprefix("s3a://")) as stream:
            stream.write(file.read_bytes())


class Hdfs(_Store):
    def __init__(self, server, spark):
        super().__init__(f"{server.uri}/lake")
        self._server, self._path = server, spark._jvm.org.apache.hadoop.fs.Path
        self._client = self._path(server.uri).getFileSystem(spark._jsc.hadoopConfiguration())

    def remove(self, location):
        """Nothing, since the DataNode would delete the blocks while the next contender is timed."""

    def requests(self):
        return self._server.requests()

    def _upload(self, file, uri):
        self._client.copyFromLocalFile(self._path(f"file://{file}"), self._path(uri))
