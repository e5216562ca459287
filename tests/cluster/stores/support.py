"""Hadoop's own view of a store, so that the product's is not the judge of itself."""

from airflow_provider_layout.stores.aws import Aws
from airflow_provider_layout.stores.direct import open_direct_store
from airflow_provider_layout.stores.hadoop import open_store
from airflow_provider_layout.stores.hadoop.store import HadoopStore
from airflow_provider_layout.stores.hdfs.store import HdfsStore
from airflow_provider_layout.stores.s3.bucket import Bucket


def hadoop(spark, location):
    path = spark._jvm.org.apache.hadoop.fs.Path(location)
    return path.getFileSystem(spark._jsc.hadoopConfiguration()), path


def statuses(spark, location):
    fs, path = hadoop(spark, location)
    # Level by level, as Spark lists. SeaweedFS's flat listing ends early among the directories that a job emptied.
    for status in fs.listStatus(path) if fs.exists(path) else ():
        if status.getPath().getName()[0] in "._":
            continue
        yield from statuses(spark, status.getPath().toString()) if status.isDirectory() else [status]


def files(spark, location):
    return sorted(status.getPath().toString()[len(location) + 1 :] for status in statuses(spark, location))


def work_dir(location):
    above, _, name = location.rpartition("/")
    return f"{above}/_layout/{name}"


def writes_to(location, *, direct=False):
    """What `Steps` must watch to see each write. On S3 that is each request, since a move is two."""
    if location.startswith("s3"):
        return {"store": Bucket, "methods": ("put", "copy", "delete")}
    return {
        "store": HdfsStore if direct else HadoopStore,
        "methods": ("_rename" if direct else "move", "delete", "delete_tree", "remove_if_empty"),
    }


def fill(spark, location, keys):
    store = open_store(spark, location)
    store.each(lambda key: store.create(f"{location}/{key}", b"rows"), keys)
    return store


def direct_store(location, settings=None):
    """Takes Hadoop's settings. Like Spark's session, it lists five keys to a page."""
    settings = {"fs.s3a.paging.maximum": "5", **(settings or {})}
    return open_direct_store(location, {f"spark.hadoop.{name}": value for name, value in settings.items()}, Aws())


def error(code):
    return f"<Error><Code>{code}</Code><Message>injected</Message></Error>".encode()
