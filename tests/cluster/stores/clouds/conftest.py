"""Google Cloud Storage and Azure, each on its emulator. Every listing has five keys to a page."""

import pytest

from airflow_provider_layout import Layout
from dev.servers import clouds
from dev.servers.settings import write_site
from tests.cluster.stores.support import direct_store

PAGES = {"fs.gs.list.max.items.per.call": "5", "fs.azure.list.max.results": "5"}


@pytest.fixture(scope="session")
def gcs(tmp_path_factory):
    with clouds.gcs(tmp_path_factory.mktemp("gcs")) as service:
        yield service


@pytest.fixture(scope="session")
def azure(tmp_path_factory):
    with clouds.azure(tmp_path_factory.mktemp("azure")) as service:
        yield service


@pytest.fixture(scope="session")
def lakes(gcs, azure):
    return {service: service.create_bucket("lake") for service in (gcs, azure)}


@pytest.fixture(params=["gcs", "azure"])
def cloud(request):
    """The emulator. A test for one of them is parametrized with `cloud`, indirectly."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def location(cloud, lakes, name):
    return f"{lakes[cloud]}/ware house/{name}"


@pytest.fixture
def settings(cloud):
    return cloud.hadoop_settings | PAGES


@pytest.fixture
def store(location, settings):
    return direct_store(location, settings)


@pytest.fixture
def direct(settings, tmp_path, monkeypatch):
    """The product with no JVM, which finds the emulator in Hadoop's settings."""
    write_site(tmp_path / "core-site.xml", settings)
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    monkeypatch.delenv("SPARK_CONF_DIR", raising=False)
    return Layout(lease_wait=0)
