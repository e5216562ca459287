"""The built wheel, installed away from the checkout."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.doors import ROOT


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An environment with the wheel, which borrows only the dependencies from this one."""
    home = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", home, ROOT], check=True)
    venv.create(home / "env", symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", home / "env/bin/python"]
    subprocess.run([*pip, "install", "--no-deps", "--no-index", *home.glob("*.whl")], check=True)
    [packages] = home.glob("env/lib/*/site-packages")
    # Python does not follow the .pth files of a directory added so, and the editable install is one.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return home / "env"


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_airflow_lists_the_typed_provider(installed, tmp_path):
    python = installed / "bin/python"
    package = Path(run(python, "-c", "import airflow_provider_layout as p; print(p.__path__[0])", cwd=tmp_path).strip())
    assert package.is_relative_to(installed)
    assert (package / "py.typed").exists()
    assert "airflow-provider-layout" in run(python, "-m", "airflow", "providers", "list", "-o", "plain", cwd=tmp_path)


def test_the_command_compacts_on_the_master_of_spark_defaults(installed, own_spark, small_files, tmp_path):
    events = tmp_path / "event-log"
    events.mkdir()
    with own_spark.open("a") as defaults:
        defaults.write("spark.master local[1,3]\nspark.eventLog.enabled true\nspark.eventLog.compress false\n")
        defaults.write(f"spark.eventLog.dir {events}\n")
    report = json.loads(run(installed / "bin/airflow-layout", "compact", small_files, "--json", cwd=tmp_path))

    assert [(rewrite["path"], rewrite["files"]) for rewrite in report["rewrites"]] == [("pyarrow", 4)]
    assert len(list(small_files.glob("*.parquet"))) == 1
    assert any(b'"spark.master":"local[1,3]"' in path.read_bytes() for path in events.rglob("*") if path.is_file())
