"""Lists the file formats, with what validation, detection and load jobs need to know about each.

The readers themselves are in `reading/`, which is too slow to import for these facts alone.
"""

from loader.model.frozen import frozen

_GRID_SETTINGS = ("header", "names", "skip_rows", "skip_footer", "skip_below_header", "check_rows", "nulls")
_SHEET_SETTINGS = ("sheet", *_GRID_SETTINGS)

LOAD_JOB_ENCODINGS = {
    **dict.fromkeys(("utf-8", "ascii"), "UTF-8"),
    "iso8859-1": "ISO-8859-1",
    **{f"utf-{bits}-{end}": f"UTF-{bits}{end.upper()}" for bits in (16, 32) for end in ("le", "be")},
}
"""Python's name for each encoding that a load job reads, and BigQuery's."""


@frozen
class Format:
    name: str
    reader: str
    """The module in `reading/formats/` whose `read(content, context)` reads it."""
    magic: bytes | None = None
    """A pattern that matches the format's first bytes. A text format has none."""
    settings: tuple[str, ...] = ()
    """The `read` settings that it takes, among those that only some formats do."""
    load_job: str | None = None
    """BigQuery's `sourceFormat`, if a load job reads it."""
    is_delimited: bool = False
    has_weak_magic: bool = False
    """True if text could match its first bytes too, so that a `read.format` of text overrides the match."""
    has_index: bool = False
    """True if the format has an index at its end, so that it cannot be read as a stream."""
    load_job_flags: tuple[str, ...] = ()
    """Options that its load job turns on."""

    @property
    def is_text(self) -> bool:
        return self.magic is None


_DIALECT_SETTINGS = ("encoding", "delimiter", "quote", "escape", "short_rows")
CSV = Format("csv", "csv", None, (*_DIALECT_SETTINGS, *_GRID_SETTINGS), "CSV", is_delimited=True)
JSON = Format("json", "json", None, ("encoding", "nulls", "root", "unnest"), "NEWLINE_DELIMITED_JSON")
XML = Format("xml", "xml", None, JSON.settings)
_RECORD_SETTINGS = ("fields", "records", "take", *_DIALECT_SETTINGS, "skip_rows", "skip_footer", "nulls")
RECORDS = Format("records", "records", None, _RECORD_SETTINGS)
_NESTED = ("unnest",)

_ALL = (
    CSV,
    JSON,
    XML,
    RECORDS,
    # The bytes after PAR1 and ORC keep a CSV header such as ORCID from matching.
    Format("parquet", "typed", rb"PAR1[\x00-\x08\x0e-\x1f&]", _NESTED, load_job="PARQUET", has_index=True),
    Format("avro", "typed", rb"Obj\x01", _NESTED, load_job="AVRO", load_job_flags=("useAvroLogicalTypes",)),
    Format(
        "orc",
        "typed",
        rb"(?s)ORC.{0,200}?[\x00-\x08]",
        _NESTED,
        load_job="ORC",
        has_weak_magic=True,
        has_index=True,
    ),
    Format("xls", "workbook", rb"\xd0\xcf\x11\xe0", _SHEET_SETTINGS),
    # These are all zip files, and are told apart by the members that they hold.
    *(Format(name, "workbook", rb"PK\x03\x04", _SHEET_SETTINGS) for name in ("xlsx", "xlsb", "ods")),
)
FORMATS = {it.name: it for it in _ALL}
FORMATS_OF_SETTING = {
    name: tuple(it.name for it in _ALL if name in it.settings) for one in _ALL for name in one.settings
}
"""Maps each `read` setting that only some formats take to the names of those formats."""
