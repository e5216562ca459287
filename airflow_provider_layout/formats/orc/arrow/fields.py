"""The numbers of the fields in ORC's messages, and of their enumerations."""

MAGIC = b"ORC"


class PostScript:
    FOOTER_LENGTH, COMPRESSION, BLOCK_SIZE, VERSION, METADATA_LENGTH, WRITER_VERSION = range(1, 7)
    MAGIC = 8000


class Footer:
    HEADER_LENGTH, CONTENT_LENGTH, STRIPES, TYPES, KEYS, ROWS, STATISTICS, STRIDE, WRITER = range(1, 10)
    ENCRYPTION, CALENDAR, SOFTWARE_VERSION = range(10, 13)


class Metadata:
    STRIPES = 1
    COLUMNS = 1
    """In each of those."""


class Type:
    KIND, SUBTYPES, FIELD_NAMES, MAXIMUM_LENGTH, PRECISION, SCALE, ATTRIBUTES = range(1, 8)


class Pair:
    KEY, VALUE = 1, 2


class StripeFooter:
    STREAMS, ENCODINGS, WRITER_TIMEZONE = 1, 2, 3


class Stream:
    KIND, COLUMN, LENGTH = 1, 2, 3


class StreamKind:
    PRESENT, DATA, SECONDARY, ROW_INDEX = 0, 1, 5, 6
    BLOOM_FILTERS = (7, 8)


class Encoding:
    KIND = 1


class EncodingKind:
    DIRECT, DIRECT_V2 = 0, 2


class RowIndex:
    ENTRIES = 1
    POSITIONS, STATISTICS = 1, 2
    """In each of those."""


class BloomFilterIndex:
    FILTERS = 1
    HASH_FUNCTIONS = 1
    """In each of those."""


class Statistics:
    VALUES, INTEGER, DOUBLE, STRING, BOOLEAN, DECIMAL, DATE, BINARY, TIMESTAMP, HAS_NULL, BYTES_ON_DISK = range(1, 12)


class Range:
    """The statistics of integers, doubles, strings, decimals and dates."""

    MINIMUM, MAXIMUM, SUM, LOWER_BOUND, UPPER_BOUND = range(1, 6)


class Total:
    """The statistics of booleans and of binary values."""

    SUM = 1


class TimestampRange:
    MINIMUM, MAXIMUM, MINIMUM_UTC, MAXIMUM_UTC = range(1, 5)


class Writer:
    JAVA, CPP = 0, 1


class WriterVersion:
    UTF8_BLOOM_FILTERS, UTC_STATISTICS = 5, 6
