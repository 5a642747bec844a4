"""Lists the programs that `read.preset` can name, such as `postgres`, and how each writes its files."""

from dataclasses import replace

from loader.model.frozen import frozen


@frozen
class Dialect:
    """The way in which delimited text is spelled."""

    delimiter: str = ","
    quote: str = '"'
    escape: str = ""
    nulls: tuple[str, ...] = ("",)
    """Unquoted spellings of NULL."""
    padded: bool = False
    """True if a space follows every delimiter."""
    from_database: bool = False
    """True if a row of blanks is a row, a lone carriage return is data, and escapes are as in C."""
    zero_byte_is_empty: bool = False
    """True if a lone zero byte stands for the empty string, as it does for bcp."""
    open_quote_null: bool = False
    """True for Cloud SQL for MySQL, which writes NULL as "N, and escapes with the quote."""
    width: int = 0
    """How many values a row of a dump has, if that is known. If it has one, an empty line is a row."""
    written: str = ""
    """The words that tell this dialect from its program's others, as in "If it was written as CSV"."""


@frozen
class Preset:
    """Describes the files of one program, so that the reader need not detect how they are written."""

    name: str
    formats: tuple[str, ...] = ("csv",)
    dialects: tuple[Dialect, ...] = (Dialect(),)
    quotes_all_text: bool = False
    """True if a writer that quotes values at all quotes every one that is no number."""
    end_marker: str | None = None
    """A line that ends the data, and is no row."""
    has_zero_bytes: bool = False
    """True if text may hold zero bytes, which are otherwise a sign of a corrupt file."""
    hex_bytes: bool = False
    """True if BYTES values are written in hexadecimal, and not in base64."""
    raw_bytes: bool = False
    """True if BYTES values are written as they are, with no encoding."""
    letter_booleans: bool = False
    """True if booleans are written as t and f."""
    is_feed: bool = False
    """True if its rows are changes, which `unwrap(chunk, context)` in `reading/feeds/NAME.py` unpacks."""
    envelopes: tuple[tuple[str, ...], ...] = ()
    """Sets of columns by which `loader init` recognises the feed."""
    has_operation_column: bool = False
    """True if rows start with I, U or D, and a delete may end after its key."""
    has_tombstones: bool = False
    """True if the feed has null rows, which Kafka adds after a delete and the reader passes over."""
    omits_unchanged: bool = False
    """True if an update may leave out values that it did not change."""
    has_old_rows: bool = False
    """True if an update also has the row as it was, which shows a change of key."""
    has_log_positions: bool = False
    """True if a change has a position in the source's log as well as a time."""
    has_placed_snapshots: bool = False
    """True if a snapshot's rows say at which position of that log they were read."""


_DUMP = Dialect(from_database=True)
_UNQUOTED = replace(_DUMP, quote="", escape="\\", nulls=("\\N",))
_QUOTED = replace(_DUMP, nulls=("", "\\N", "NULL"))
_POSTGRES = (replace(_DUMP, written="as CSV"), replace(_UNQUOTED, written="as text"))
_MYSQL = (
    replace(_QUOTED, open_quote_null=True, written="by Cloud SQL or with ESCAPED BY '\"'"),
    replace(_QUOTED, escape="\\", written="by INTO OUTFILE with ENCLOSED BY"),
    replace(_UNQUOTED, written="without ENCLOSED BY"),
)
_BCP = replace(_DUMP, quote="", zero_byte_is_empty=True)

_ALL = (
    Preset("postgres", dialects=_POSTGRES, end_marker="\\.", letter_booleans=True),
    Preset("mysql", dialects=_MYSQL, quotes_all_text=True, has_zero_bytes=True, raw_bytes=True),
    Preset("bcp", dialects=(_BCP,), has_zero_bytes=True, hex_bytes=True),
    Preset("dms", ("csv", "parquet"), (Dialect(nulls=("", "NULL")),), hex_bytes=True, is_feed=True,
           has_operation_column=True),
    Preset("datastream", ("avro", "json"), is_feed=True, has_log_positions=True,
           envelopes=(("payload", "source_metadata"),)),
    Preset("debezium", ("json", "avro", "parquet"), is_feed=True, has_tombstones=True, omits_unchanged=True,
           has_old_rows=True, has_log_positions=True, has_placed_snapshots=True,
           envelopes=(("before", "after", "op", "source"), ("schema", "payload"))),
)  # fmt: skip
PRESETS = {it.name: it for it in _ALL}
_NO_PRESET = Preset("", formats=())


def preset_named(name: str | None) -> Preset:
    return PRESETS[name] if name else _NO_PRESET
