"""The dialect of a partition's text files, from what the metastore or the user says. It is never guessed from rows."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping

from airflow_provider_layout.model.dialect import TEXT_FORMATS, Dialect, Quoting
from airflow_provider_layout.model.table import Partition, Table

_HEADER, _FOOTER = "skip.header.line.count", "skip.footer.line.count"
_ENCODING, _DELIMITER, _INPUT_FORMAT = "serialization.encoding", "textinputformat.record.delimiter", "inputformat"
_HIVE_DEFAULTS = {_HEADER: "0", _FOOTER: "0", _ENCODING: "UTF-8", _DELIMITER: "", _INPUT_FORMAT: ""}
_TEXT_INPUT_FORMAT = "org.apache.hadoop.mapred.TextInputFormat"
_BY_FILE = ("pathGlobFilter", "modifiedAfter", "modifiedBefore", "skipRows")  # The last is Databricks'.

# Without their punctuation. In the first, an ASCII byte is always that character; in the second, CR and LF are.
_LIKE_ASCII = re.compile(r"utf8|(us)?ascii|iso8859\d+|latin\d|(windows|cp)125\d|koi8[ru]|euc(jp|kr)|gb2312")
_WITH_ASCII_LINE_ENDS = re.compile(r"gbk|gb18030|big5|shiftjis|sjis|ms932|windows31j")


class _Unsupported(Exception):
    pass


def text_settings(input_format: str | None, *parameters: Mapping[str, str]) -> dict[str, str]:
    """What a partition's record says about its lines. Later parameters win."""
    found = {key: value for some in parameters for key, value in some.items() if key in _HIVE_DEFAULTS}
    return found | {_INPUT_FORMAT: input_format or ""}


def dialect_of(table: Table, partition: Partition, file_format: str) -> Dialect | str | None:
    """None for a format that is not text, and the reason if files of this dialect cannot be merged."""
    if file_format not in TEXT_FORMATS:
        return None
    try:
        dialect = _of_hive(table, partition, file_format) if table.hive_serde else _of_spark(table, file_format)
    except _Unsupported as reason:
        return str(reason)
    is_stated = table.in_metastore or "format" in table.options
    return dialect if is_stated else dataclasses.replace(dialect, named_as=file_format)


def _of_hive(table: Table, partition: Partition, file_format: str) -> Dialect:
    of_table = _HIVE_DEFAULTS | table.options | table.properties
    own = of_table if partition.text_settings is None else _HIVE_DEFAULTS | table.properties | partition.text_settings
    # Hive takes these from the table's record, and Trino from the partition's too.
    for key in (_HEADER, _FOOTER):
        if own[key] != of_table[key]:
            raise _Unsupported(f"{key} is {own[key]} for its partition, but {of_table[key]} for the table")
        if not re.fullmatch("[0-9]{1,4}", own[key]):
            raise _Unsupported(f"its {key} is {own[key]!r}")
    if own[_INPUT_FORMAT] != _TEXT_INPUT_FORMAT:
        raise _Unsupported(f"it is read by {own[_INPUT_FORMAT] or 'an unknown input format'}, and not line by line")
    if own[_DELIMITER] or of_table[_DELIMITER]:
        raise _Unsupported(f"it has a {_DELIMITER}, which only some engines heed")
    for settings in (own, of_table):
        _require_encoding(settings[_ENCODING], is_quoted=False)
    return Dialect(header_lines=int(own[_HEADER]), footer_lines=int(own[_FOOTER]), is_json=file_format == "json")


def _of_spark(table: Table, file_format: str) -> Dialect:
    options = {key.lower(): value for key, value in table.options.items()}
    if name := next((name for name in (*_BY_FILE, _DELIMITER) if name.lower() in options), None):
        raise _Unsupported(f"it is read with the option {name}")
    if file_format != "csv" and not table.in_metastore and _flag(options, "header"):
        raise _Unsupported("only CSV has a header; give read_options with format=csv")
    if file_format == "text":
        if not (table.in_metastore or "format" in options):
            raise _Unsupported("nothing says that each line is a row; if so, give read_options with format=text")
        if _flag(options, "wholetext"):
            raise _Unsupported("it is read with wholetext, so each file is one row")
        _require_encoding(options.get("encoding", "UTF-8"), is_quoted=False)
        return Dialect(terminator=_terminator(options))
    is_multiline = _flag(options, "multiline")
    _require_encoding(options.get("encoding", options.get("charset", "UTF-8")), is_quoted=is_multiline)
    if file_format == "json":
        if is_multiline:
            raise _Unsupported("it is multi-line JSON, of which a file holds one document")
        is_stated = table.in_metastore or "multiline" in options
        return Dialect(terminator=_terminator(options), is_json=True, is_assumed=not is_stated)
    if not (table.in_metastore or "header" in options):
        raise _Unsupported("nothing says whether it has a header; give read_options with header=true or header=false")
    header_lines = int(_flag(options, "header"))
    if is_multiline:
        return Dialect(header_lines=header_lines, quoting=_quoting(options))
    comment = _character(options, "comment", "\0").strip("\0")
    return Dialect(header_lines=header_lines, skips_to_header=True, comment=comment, terminator=_terminator(options))


def _quoting(options: Mapping[str, str]) -> Quoting:
    if name := next((n for n in ("comment", "lineSep", "charToEscapeQuoteEscaping") if n.lower() in options), None):
        raise _Unsupported(f"it is read with both multiLine and {name}")
    delimiter = _character(options, "sep" if "sep" in options else "delimiter", ",")
    quote, escape = _character(options, "quote", '"'), _character(options, "escape", "\\")
    if delimiter in (quote, escape) or "\0" in (quote, escape) or {delimiter, quote, escape} & {"\r", "\n"}:
        raise _Unsupported("it is read with multiLine, and without a delimiter, a quote and an escape of their own")
    return Quoting(delimiter, quote, escape)


def _terminator(options: Mapping[str, str]) -> str | None:
    """With one of two characters, even CRLF, what Spark makes of a line of CSV can depend on the line before."""
    if (value := options.get("linesep")) is None or (len(value) == 1 and value.isascii()):
        return value
    raise _Unsupported(f"its lineSep, {value!r}, is not one ASCII character")


def _character(options: Mapping[str, str], name: str, default: str) -> str:
    value = options.get(name, default)
    value = {"": "\0", "\\t": "\t"}.get(value, value)
    if len(value) != 1 or not value.isascii():
        raise _Unsupported(f"its {name}, {value!r}, is not one ASCII character")
    return value


def _flag(options: Mapping[str, str], name: str) -> bool:
    if (value := options.get(name, "false").lower()) not in ("true", "false"):
        raise _Unsupported(f"its option {name} is {value!r}, and neither true nor false")
    return value == "true"


def _require_encoding(name: str, *, is_quoted: bool) -> None:
    bare = re.sub("[-_]", "", name.lower())
    if not (_LIKE_ASCII.fullmatch(bare) or (_WITH_ASCII_LINE_ENDS.fullmatch(bare) and not is_quoted)):
        raise _Unsupported(f"its encoding is {name}, whose records cannot be found without decoding them")
