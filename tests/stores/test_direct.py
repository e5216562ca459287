"""Which store a location gets with no JVM, and with whose endpoint and keys. No server answers here."""

import socket
import subprocess
import sys

import pytest

from airflow_provider_layout.model.errors import NeedsSpark, Refused
from airflow_provider_layout.model.rewriting import ArrowAccess
from airflow_provider_layout.model.table import File
from airflow_provider_layout.stores.aws import Aws
from airflow_provider_layout.stores.direct import open_direct_store
from airflow_provider_layout.stores.hadoop_conf import hadoop_settings
from airflow_provider_layout.stores.hdfs import connection as hdfs
from airflow_provider_layout.stores.local import LocalStore
from airflow_provider_layout.stores.objects.client import Head
from airflow_provider_layout.stores.s3.boto_client import BotoClient
from airflow_provider_layout.stores.s3.client import Copy
from airflow_provider_layout.stores.s3.credentials import keys_to_use
from airflow_provider_layout.stores.s3.settings import bucket_settings
from tests.stores.environment import isolate

S3A = "org.apache.hadoop.fs.s3a."
KEYS = {"fs.s3a.access.key": "spark", "fs.s3a.secret.key": "hush"}


@pytest.fixture
def port():
    """It refuses connections until it is told to listen, and then never answers."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound


@pytest.fixture(autouse=True)
def address(port, monkeypatch):
    address = "{}:{}".format(*port.getsockname())
    isolate(monkeypatch, f"http://{address}", access_key="chain", secret_key="hush")
    return address


def conf(settings):
    return {name if name.startswith("spark.") else f"spark.hadoop.{name}": value for name, value in settings.items()}


def opened(location, settings=None, aws=None):
    return open_direct_store(location, conf(settings or {}), aws or Aws())


@pytest.fixture
def site(tmp_path, monkeypatch):
    def write(name, settings, final=()):
        properties = (
            f"<property><name>{key}</name><value>{value}</value>{'<final>true</final>' * (key in final)}</property>"
            for key, value in settings.items()
        )
        (tmp_path / name).write_text(f"<configuration>{''.join(properties)}</configuration>")

    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    return write


def test_a_local_store_imports_no_other_stores_library():
    code = (
        "import sys; from airflow_provider_layout.stores.direct import Aws, open_direct_store;"
        "open_direct_store('/t', {}, Aws());"
        "print({'botocore', 'hdfs_native', 'pyarrow', 'pyspark'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_location_without_a_scheme_is_on_the_default_file_system(site, address):
    assert isinstance(opened("/t"), LocalStore)
    site("core-site.xml", {"fs.default.name": f"hdfs://{address}"})

    assert {opened(at).canonical(at) for at in ("/a/../t/", "hdfs:///t", "hdfs:/t")} == {f"hdfs://{address}/t"}
    assert isinstance(opened("file:/t"), LocalStore)
    assert isinstance(opened("/t", {"fs.defaultFS": "file:///"}), LocalStore)


def test_settings_are_layered_and_expanded_as_in_a_spark_job(site, monkeypatch):
    monkeypatch.setenv("SET", "set")
    site("core-site.xml", {"a": "core", "b": "core", "c": "core", "d": "${c}/${env.SET}/${env.NOT:-x}/${jvm}"}, ["a"])
    site("hdfs-site.xml", {"a": "hdfs", "b": "hdfs"})

    assert hadoop_settings(conf({"c": "job"})) == {"a": "core", "b": "hdfs", "c": "job", "d": "job/set/x/${jvm}"}


def test_the_environments_keys_come_before_those_of_hadoops_file_and_after_those_of_hives(site):
    site("core-site.xml", KEYS)
    assert bucket_settings("s3a://lake", {}).access_key == ""
    site("hive-site.xml", KEYS)
    assert bucket_settings("s3a://lake", {}).access_key == "spark"


@pytest.mark.parametrize(
    "text", ["<configuration", '<configuration><include xmlns="http://www.w3.org/2001/XInclude"/></configuration>']
)
def test_a_file_of_settings_that_is_not_understood_needs_spark(site, tmp_path, text):
    (tmp_path / "core-site.xml").write_text(text)

    with pytest.raises(NeedsSpark, match=r"core-site\.xml"):
        opened("/t")


@pytest.mark.parametrize("scheme", ["s3", "s3a", "s3n"])
def test_a_buckets_own_settings_come_first_under_each_scheme(scheme, address):
    settings = {
        **KEYS,
        "fs.s3a.endpoint": "http://127.0.0.1:1",
        "fs.s3a.encryption.algorithm": "AES256",
        "fs.s3a.bucket.lake.endpoint": address,
        "fs.s3a.bucket.lake.connection.ssl.enabled": "false",
        "fs.s3a.bucket.lake.server-side-encryption-algorithm": "SSE-KMS",
        "fs.s3a.bucket.other.assumed.role.arn": "not this bucket's",
        "fs.s3a.committer.name": "magic",
        "fs.s3a.requester.pays.enabled": "false",
    }

    found = bucket_settings(f"{scheme}://lake", conf(settings))

    assert (found.endpoint, found.encryption, found.access_key) == (f"http://{address}", "SSE-KMS", "spark")
    assert "hush" not in repr(found)


@pytest.mark.parametrize(
    ("providers", "settings", "keys"),
    [
        ("", {}, None),
        ("", KEYS, ("spark", "hush", None)),
        ("", KEYS | {"fs.s3a.session.token": "token"}, ("spark", "hush", "token")),
        (f"{S3A}SimpleAWSCredentialsProvider, our.Own", KEYS | {"fs.s3a.session.token": "t"}, ("spark", "hush", None)),
        (f"{S3A}SimpleAWSCredentialsProvider", {}, None),
        ("com.amazonaws.auth.EnvironmentVariableCredentialsProvider", KEYS, None),
        ("com.amazonaws.auth.DefaultAWSCredentialsProviderChain", KEYS, None),
    ],
)
def test_the_keys_are_those_that_s3a_would_take(providers, settings, keys):
    found = bucket_settings("s3a://lake", conf(settings | {"fs.s3a.aws.credentials.provider": providers}))

    assert keys_to_use(found, Aws()) == keys


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("fs.s3a.aws.credentials.provider", "our.SimpleAWSCredentialsProvider", "our.Simple"),
        ("fs.s3a.aws.credentials.provider", f"{S3A}auth.AssumedRoleCredentialProvider", "AssumedRole"),
        ("fs.s3a.aws.credentials.provider", f"{S3A}auth.IAMInstanceCredentialsProvider", "does not have"),
        ("fs.s3a.bucket.lake.assumed.role.arn", "hush", "fs.s3a.assumed.role.arn"),
        ("fs.s3a.encryption.algorithm", "CSE-KMS", "client holds the key"),
        ("fs.s3a.server-side-encryption-algorithm", "SSE-C", "client holds the key"),
        ("fs.s3a.secret.key", "${hush}", "fs.s3a.secret.key"),
        ("fs.s3.impl", "com.amazon.ws.emr.hadoop.fs.EmrFileSystem", "fs.s3.impl"),
        ("spark.executorEnv.AWS_ACCESS_KEY_ID", "hush", "AWS_ACCESS_KEY_ID"),
        *(
            (name, "hush", name)
            for name in (
                *("fs.s3a.acl.default", "fs.s3a.create.storage.class", "fs.s3a.encryption.context"),
                *("fs.s3a.proxy.host", "fs.s3a.delegation.token.binding", "fs.s3a.of.a.later.release"),
                *("fs.s3.enableServerSideEncryption", "hadoop.security.credential.provider.path"),
            )
        ),
    ],
)
def test_a_setting_of_s3_that_cannot_be_followed_needs_spark(name, value, reason):
    with pytest.raises(NeedsSpark, match=reason) as failure:
        opened("s3://lake/t", {name: value})

    assert "hush" not in failure.value.reason


def test_a_process_with_no_credentials_leaves_s3_to_spark(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")

    with pytest.raises(NeedsSpark, match="no credentials"):
        opened("s3://lake/t")


@pytest.mark.parametrize(
    "name",
    [
        "fs.hdfs.impl",
        "hadoop.security.key.provider.path",
        "spark.kerberos.keytab",
        "spark.executorEnv.HADOOP_USER_NAME",
    ],
)
def test_a_setting_of_hdfs_that_cannot_be_followed_needs_spark(address, name):
    with pytest.raises(NeedsSpark, match=name.removeprefix("spark.executorEnv.")):
        opened(f"hdfs://{address}/t", {name: "other"})


def test_a_name_service_that_only_the_cluster_knows_needs_spark(monkeypatch):
    def unknown(*_):
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", unknown)

    with pytest.raises(NeedsSpark, match="neither a host nor a name service"):
        opened("hdfs://service.invalid/t")


@pytest.mark.parametrize("location", ["webhdfs://lake/t", "viewfs://all/t", "hdfs:///t", "s3a://key:hush@lake/t"])
def test_any_other_location_needs_spark(location):
    with pytest.raises(NeedsSpark) as failure:
        opened(location)

    assert "hush" not in failure.value.reason


def test_a_directory_bucket_is_refused():
    with pytest.raises(Refused, match="directory bucket"):
        opened("s3://fast--usw2-az1--x-s3/t")


def test_tables_share_a_buckets_client():
    aws = Aws()

    first, second = (opened(at, aws=aws)._key(at)[0].client for at in ("s3://lake/a", "s3://lake/b"))

    assert first is second


@pytest.mark.parametrize("is_silent", [False, True])
@pytest.mark.parametrize("scheme", ["s3", "hdfs"])
def test_a_store_that_is_down_is_named_and_nothing_passes_for_missing(port, address, scheme, is_silent):
    if is_silent:
        port.listen()
    location = "s3://lake/t" if scheme == "s3" else f"hdfs://{address}/t"
    impatient = {
        "fs.s3a.attempts.maximum": "0",
        "fs.s3a.connection.timeout": "100ms",
        "ipc.client.rpc-timeout.ms": "100",
        "dfs.client.failover.max.attempts": "1",
    }

    with pytest.raises(OSError, match=address):
        opened(location, impatient).files(location)


@pytest.mark.parametrize("only_if_new", [True, False])
def test_a_copy_is_conditional_with_every_boto3(only_if_new):
    client, sent = BotoClient("s3://lake", bucket_settings("s3://lake", {}), Aws()), []

    def answer(request, **_):
        sent.append(request.headers)
        raise InterruptedError

    client._copier.meta.events.register("before-send", answer)
    like = Head(File("a", 1, 0), metadata={}, storage_class=None, encryption=None, kms_key=None, response={})
    with pytest.raises(InterruptedError):
        client.copy(
            Copy(
                source=client,
                source_key="a",
                source_etag="e",
                key="b",
                like=like,
                metadata={},
                tags={},
                only_if_new=only_if_new,
            )
        )
    assert sent[0].get("If-None-Match") == (b"*" if only_if_new else None)
    assert (b"if-none-match" in sent[0]["Authorization"]) == only_if_new


def test_a_failed_login_to_hdfs_needs_spark_only_if_none_has_worked(address):
    def refuse():
        raise RuntimeError("GSSAPIError: the ticket has expired")

    connection = hdfs.Connection(ArrowAccess(f"hdfs://{address}", "hdfs-native", ((hdfs.URL, f"hdfs://{address}"),)))
    with pytest.raises(NeedsSpark, match="cannot log in"):
        connection.call(refuse)
    connection.call(int)
    with pytest.raises(OSError, match="has expired"):  # Which the lease's heartbeat outlives.
        connection.call(refuse)
