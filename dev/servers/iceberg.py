"""Iceberg's runtime for the Spark at hand, and the settings of its catalogs."""

from dev.servers import fetch, glue

RUNTIMES = {
    "4.1": (
        "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0",
        "3123c3798af642dd537230923548e013ef41cc28b6626e5225808cf5670a0f82",
    ),
    "3.5": (
        "org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.10.0",
        "70f9471870b2d456167d703c829f098a446b86bb1379eee338c0efa03a341026",
    ),
}
AWS_SDK = (
    "org.apache.iceberg:iceberg-aws-bundle:1.12.0",
    "dd7e49ffa4ac9b215bed846581991259e3aec9bb2fa08d6cec029c46cd66d957",
)
EXTENSIONS = "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"
NO_LOCKS = {"spark.hadoop.iceberg.engine.hive.lock-enabled": "false"}
"""The test metastore has no tables for locks. Without them, Iceberg commits by a conditional alter_table."""
CATALOG = "org.apache.iceberg.spark.SparkCatalog"


def runtime(spark_version):
    return fetch.jar(*RUNTIMES[spark_version.rpartition(".")[0]])


def aws_sdk():
    return fetch.jar(*AWS_SDK)


def catalog(name, **options):
    prefix = f"spark.sql.catalog.{name}"
    return {prefix: CATALOG} | {f"{prefix}.{key}": value for key, value in options.items()}


def glue_catalog(name, service, warehouse):
    """The JVM must also have `GLUE_KEYS` as system properties."""
    options = {
        "glue.endpoint": service.endpoint,
        "client.region": glue.REGION,
        "client.credentials-provider": "software.amazon.awssdk.auth.credentials.SystemPropertyCredentialsProvider",
        "io-impl": "org.apache.iceberg.hadoop.HadoopFileIO",
    }
    return catalog(name, type="glue", warehouse=warehouse, **options)


GLUE_KEYS = {"aws.accessKeyId": glue.KEY, "aws.secretAccessKey": glue.KEY, "aws.disableEc2Metadata": "true"}
