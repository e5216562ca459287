"""Parses the arguments, runs them, prints the outcome, and chooses the exit code."""

from __future__ import annotations

import io
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from airflow_provider_layout.cli.arguments import parse
from airflow_provider_layout.model.errors import InvalidArgument, LayoutError, Refused, describe
from airflow_provider_layout.submission import credentials
from airflow_provider_layout.submission.job import Outcome, stopped


def run(argv: Sequence[str]) -> int:
    outcome = _outcome(argv)
    # A usage error quotes the arguments that it did not understand.
    redact = credentials.Redactor(secret for word in argv for secret in _secrets(word))
    if "--json" in argv:
        failure = {"error": redact.data(outcome.error.to_dict())} if outcome.error else {}
        print(json.dumps({**(outcome.report or {}), **failure}, indent=2))
    elif outcome.report:
        from rich.console import Console

        from airflow_provider_layout.cli.rendering import print_report

        if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a letter of a name.
            sys.stdout.reconfigure(errors="backslashreplace")
        print_report(outcome.report, Console())
    if outcome.error:
        print(f"Error: {redact.text(str(outcome.error))}", file=sys.stderr)
        return 2 if isinstance(outcome.error, InvalidArgument) else 1
    return 3 if outcome.report and outcome.report.get("ok") is False else 0


def _outcome(argv: Sequence[str]) -> Outcome:
    try:
        invocation = parse(argv)
    except InvalidArgument as error:
        return Outcome(error=error)

    # The imports are late, so that --help is instant.
    if isinstance(invocation, Path):
        from airflow_provider_layout.cli.policies import check_policy

        return check_policy(invocation)

    from airflow_provider_layout.cli import running

    request = invocation.order.request
    try:
        return running.run(invocation)
    except Refused as error:
        return Outcome(error=error)
    except KeyboardInterrupt:
        return Outcome(error=stopped(request))
    except Exception as error:
        if invocation.verbose:
            raise
        return Outcome(error=LayoutError(request.subject, describe(error), "Run it with --verbose for the details."))


def _secrets(word: str) -> set[str]:
    if word.removeprefix("--metastore=").lower().startswith("thrift://"):
        return credentials.in_urls(word)
    name, _, value = word.removeprefix("--conf=").removeprefix("--join-conf=").partition("=")
    # The dot tells a Spark setting from a partition such as key=1.
    return credentials.in_setting(name, value) if "." in name else set()
