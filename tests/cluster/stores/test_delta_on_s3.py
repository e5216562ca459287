"""A Delta table on S3, with the run's own credentials."""

import pytest

from airflow_provider_layout import Layout
from airflow_provider_layout.model.errors import Refused
from tests.cluster.stores.support import direct_store
from tests.tables import delta

pytestmark = pytest.mark.usefixtures("environment")


@pytest.fixture
def options(s3):
    return {
        "AWS_ENDPOINT_URL": s3.endpoint,
        "AWS_REGION": s3.region,
        "AWS_ACCESS_KEY_ID": s3.access_key,
        "AWS_SECRET_ACCESS_KEY": s3.secret_key,
        "AWS_ALLOW_HTTP": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@pytest.fixture
def table(bucket, name, options):
    configuration = {"delta.deletedFileRetentionDuration": "interval 1 hour"}
    return delta.make(f"{bucket}/delta lake/{name}", storage_options=options, configuration=configuration)


@pytest.mark.parametrize("engine", ["local", "spark"])
def test_it_is_compacted_and_restored(request, table, options, engine):
    layout = Layout(request.getfixturevalue("spark") if engine == "spark" else None, engine=engine)
    rows, old = delta.query(table, storage_options=options), delta.live(table, storage_options=options)

    change = layout.compact(table).change_id

    assert (delta.query(table, storage_options=options), len(delta.live(table, storage_options=options))) == (rows, 2)
    assert [note.name for note in layout.expire_backups(table, older_than="0d").kept] == [change]
    layout.restore(table, change)
    assert delta.live(table, storage_options=options) == old


def test_one_whose_writers_commit_through_dynamodb_is_left_alone(direct, table):
    direct_store(table).create(f"{table}/_delta_log/.tmp/00000000000000000002.json.a", b"{}")
    with pytest.raises(Refused, match="DynamoDB"):
        direct.compact(table)
