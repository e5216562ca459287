"""The driver's side of a submission."""

import json

from airflow_provider_layout.cli.main import main


def test_a_credential_reaches_real_spark_and_not_its_error(own_spark, capsys):
    # Spark quotes a value that it cannot parse.
    setting = "spark.network.timeout=password=hunter-two"
    assert main(["history", "db.t", "--conf", setting, "--verbose", "--json"]) == 1
    out, err = capsys.readouterr()
    assert "***" in json.loads(out)["error"]["cause"]
    assert "hunter-two" not in out + err
