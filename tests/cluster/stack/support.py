from airflow_provider_layout.engine.job import Order
from airflow_provider_layout.model.operations import REQUESTS
from airflow_provider_layout.model.requests import Settings


def order(operation, conf=None, **arguments):
    return Order(REQUESTS[operation].parse(arguments), Settings(), "a task", conf or {})


def rows(remote, table):
    remote.catalog.refreshTable(table)
    return sorted(remote.table(table).collect())


def files(remote, table):
    remote.catalog.refreshTable(table)
    return sorted(remote.table(table).inputFiles())


def entries(remote, directory):
    """Each file below a directory. Spark's listing leaves out those whose name starts with a dot or an underscore."""
    listing = remote.read.format("binaryFile").option("recursiveFileLookup", "true").load(directory)
    return {row.path: bytes(row.content) for row in listing.select("path", "content").collect()}
