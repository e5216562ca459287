"""The settings that the cluster tests and the Compose stack share."""


def s3a(endpoint, region, access_key, secret_key):
    """Spark's settings for an S3 server that is not Amazon's."""
    options = {
        "endpoint": endpoint,
        "endpoint.region": region,
        "path.style.access": "true",
        "access.key": access_key,
        "secret.key": secret_key,
        # The default chain ends by asking the instance metadata service.
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
    }
    return {f"spark.hadoop.fs.s3a.{name}": value for name, value in options.items()}


def seaweedfs_options():
    return [
        "-s3",
        "-s3.port.iceberg=0",
        "-master.telemetry=false",
        "-master.electionTimeout=1s",
        # Each bucket takes seven volumes, and the default allows eight in all.
        "-volume.max=2000",
        "-master.volumeSizeLimitMB=256",
        "-volume.minFreeSpace=100MiB",
    ]
