"""A Delta table on HDFS."""

import pytest

from airflow_provider_layout import Layout
from tests.cluster.stores.support import direct_store
from tests.tables import delta


@pytest.mark.usefixtures("environment")
@pytest.mark.parametrize("engine", ["local", "spark"])
def test_it_is_compacted_and_restored(request, hdfs, name, engine, tmp_path):
    layout = Layout(request.getfixturevalue("spark") if engine == "spark" else None, engine=engine)
    location = f"{hdfs.uri}/delta lake/{name}"
    delta.check_on(direct_store(location), location, layout, tmp_path)
