"""What it takes to find the records of a text file without parsing them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from airflow_provider_layout.model import values

TEXT_FORMATS = ("json", "csv", "text")
_READ_OPTIONS = (
    *("format", "header", "multiLine", "lineSep", "encoding", "comment"),
    *("sep", "delimiter", "quote", "escape", "wholetext"),
)


@dataclass(frozen=True)
class Quoting:
    """Of CSV whose values may hold line ends. Each is one ASCII character."""

    delimiter: str
    quote: str
    escape: str


@dataclass(frozen=True, kw_only=True)
class Dialect:
    header_lines: int = 0
    footer_lines: int = 0
    skips_to_header: bool = False
    """Whether blank lines and comments may come before the header, as in Spark's CSV."""
    comment: str = ""
    terminator: str | None = None
    """Without one, a line ends at LF, CRLF or CR, as in Hadoop."""
    quoting: Quoting | None = None
    is_json: bool = False
    is_assumed: bool = False
    """Whether only the files' extension says that they are JSON lines, and not documents."""
    named_as: str | None = None
    """The format, if it was told from most files' extension, and so does not hold for those with another."""


def read_options(value: Any) -> dict[str, str]:
    """With their names in lower case. An unknown one is an error, since it may have been meant to keep a header."""
    value = values.structure(value)
    if not isinstance(value, Mapping) or not all(isinstance(item, (str, bool)) for item in value.values()):
        raise ValueError("expected a dict from option to text, such as {'header': 'true'}")
    if unknown := next((name for name in value if str(name).lower() not in map(str.lower, _READ_OPTIONS)), None):
        raise ValueError(f"{unknown!r} is none of those that decide where a record ends: {', '.join(_READ_OPTIONS)}")
    options = {name.lower(): str(item).lower() if isinstance(item, bool) else item for name, item in value.items()}
    if "format" in options:
        options["format"] = values.choice(*TEXT_FORMATS, "avro")(options["format"])
    return options
