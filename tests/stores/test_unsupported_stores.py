import pytest

from airflow_provider_layout import Layout
from airflow_provider_layout.model.errors import Refused
from tests.support import data_files, open_table

MOUNT_TABLE = "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme"


@pytest.fixture(autouse=True)
def _no_connectors(spark):
    """Whatever is on the class path, no location of these tests can be contacted."""
    conf = spark._jsc.hadoopConfiguration()
    before = {key: conf.get(key) for key in (f"fs.{scheme}.impl" for scheme in ("abfs", "gs", "s3", "s3a", "s3n"))}
    for key in before:
        conf.set(key, "no.such.Connector")
    yield
    for key, value in before.items():
        conf.set(key, value) if value else conf.unset(key)


@pytest.fixture
def root(spark, tmp_path):
    spark.range(0, 8, 1, 4).write.parquet(str(tmp_path / "t"))
    return tmp_path / "t"


@pytest.mark.parametrize(
    ("store", "remedy"),
    [
        ("abfs://lake@account.invalid", "needs hadoop-azure"),
        ("gs://lake", "needs gcs-connector"),
        ("s3://lake", "use s3a://"),
        ("s3a://lake", "hadoop-aws 3.4"),
    ],
)
def test_a_store_with_no_connector_is_refused_with_the_remedy(layout, store, remedy):
    for operation in (layout.compact, layout.inspect):
        with pytest.raises(Refused, match=remedy):
            operation(f"{store}/t")


@pytest.mark.parametrize(("scheme", "remedy"), [("unheard", "not on unheard://"), ("s3n", "use s3a://")])
def test_a_store_that_is_not_known_to_be_safe_is_read_and_never_changed(spark, layout, root, scheme, remedy):
    # The local disk under another scheme stands for a connector of which nothing is known.
    conf = spark._jsc.hadoopConfiguration()
    conf.set(f"fs.{scheme}.impl", MOUNT_TABLE)
    conf.set(f"fs.viewfs.mounttable.{scheme}.link./mount", root.parent.as_uri())
    location = f"{scheme}://{scheme}/mount/t"

    with pytest.raises(Refused, match=remedy):
        layout.compact(location)

    assert layout.inspect(location).tables_inspected == 1
    assert (len(data_files(root)), list(root.parent.iterdir())) == (4, [root])


def test_a_work_dir_on_such_a_store_is_refused(spark, root):
    with pytest.raises(Refused, match="another file system"):
        Layout(spark, work_dir="abfs://lake@account.invalid/work").compact(str(root))


def test_a_partition_on_such_a_store_fails_alone_and_is_not_taken_for_missing(spark, root):
    with pytest.raises(OSError, match="use s3a://") as failure:
        open_table(spark, str(root)).store_of("s3://lake/t/p=1")

    assert not isinstance(failure.value, FileNotFoundError)
