"""What a spark-submit command is made of, whoever builds it."""

from __future__ import annotations

import os
import re
import shutil
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from airflow_provider_layout.model.errors import Refused
from airflow_provider_layout.submission import credentials

_LOCAL = "local[2]"
# spark-submit acts on these before the application starts.
_READ_AT_LAUNCH = re.compile(r"spark\.(driver\.extra|jars|files$|archives$|submit\.|kerberos\.|pyspark\.|master$)")


@dataclass(frozen=True)
class Launch:
    subject: str
    name: str
    directory: Path
    """Private to this job, and deleted after it."""
    application: Path
    arguments: list[str]
    bundle: Path
    conf: dict[str, str]
    needs_executors: bool

    def master(self, wanted: str | None, deploy_mode: str | None = None) -> str | None:
        """The master to run on. Work that needs no executors must not queue for a full cluster."""
        if not self.needs_executors:
            return _LOCAL
        if "cluster" in (deploy_mode, self.conf.get("spark.submit.deployMode")):
            raise Refused(
                self.subject,
                "cluster deploy mode is not supported, because the report could not come back",
                "Set the deploy mode to client.",
            )
        return wanted


def plain_command(launch: Launch, master: str | None) -> list[str]:
    """The command with no Airflow connection. With no master, spark-defaults.conf decides."""
    master = launch.master(master)
    return [
        "spark-submit",
        *(["--master", master] if master else []),
        *("--deploy-mode", "client", "--name", launch.name, "--py-files", str(launch.bundle)),
        *(word for name, value in launch.conf.items() for word in ("--conf", f"{name}={value}")),
        str(launch.application),
        *launch.arguments,
    ]


def split_conf(conf: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The settings for the command line, which every user of the machine can read, and those for the order's file.

    `--properties-file` would hide them all, but it makes Spark ignore spark-defaults.conf.
    """
    private = {
        name: value
        for name, value in conf.items()
        if credentials.in_setting(name, value) and not _READ_AT_LAUNCH.match(name)
    }
    return {name: value for name, value in conf.items() if name not in private}, private


def find_binary(name: str, subject: str) -> str:
    """Look on PATH, in SPARK_HOME, then in the pyspark package, for an environment that is not activated."""
    pyspark = find_spec("pyspark")
    homes = [os.environ.get("SPARK_HOME"), os.path.dirname(pyspark.origin) if pyspark and pyspark.origin else None]
    bins = [os.path.join(home, "bin") for home in homes if home]
    # pip's copy of the script beside this interpreter only leads to those, and fails if its path has a space.
    own = os.path.dirname(sys.executable)
    places = [place for entry in os.get_exec_path() for place in ([*bins, own] if entry == own else [entry])] + bins
    found = shutil.which(name, path=os.pathsep.join(places))
    if not found:
        raise Refused(subject, f"{name} was not found", "Put it on PATH, set SPARK_HOME, or install pyspark.")
    return found


def environment() -> dict[str, str]:
    """The driver runs on this interpreter, which has pyarrow, unless the user chose one."""
    if os.environ.keys() & {"PYSPARK_PYTHON", "PYSPARK_DRIVER_PYTHON"}:
        return dict(os.environ)
    return {**os.environ, "PYSPARK_DRIVER_PYTHON": sys.executable}
