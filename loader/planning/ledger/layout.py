"""Defines the columns of a ledger, the side table that records delivered rows so that they can be replayed.

A ledger row is one row of one delivery. It has the columns of a mark, which `modes/marks.py` defines, the
columns below, and one column for each recorded value. Snapshots, which each hold a whole table or one `scope`
of it, are stored differently, as most of their rows repeat. A snapshot is one header row, and
`snapshot_rows.py` stores how its rows differ from the last one's.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce

from loader.config.column_roles import own_columns
from loader.config.settings.tables import TableSettings
from loader.model.columns import staged
from loader.model.columns.fields import by_key, nullable
from loader.model.columns.names import find_field, match_key
from loader.model.columns.traits import protected_like
from loader.model.ids import digest
from loader.model.sql.quoting import cast, string_literal
from loader.model.sql.references import input_columns, names
from loader.model.sql.statements import column
from loader.model.values import Field, Partitioning, TableRef, TableSpec
from loader.planning.schema.inputs import ANY_COLUMN

MARK = "_mark"
"""The alias of a ledger's row where it is read as a mark."""

LAYOUT = Field("layout", "INT64")
"""A hash of the settings that made the row's mark. Undo negates it, so that the mark no longer counts."""
AS_OF, CREATED, NAME = Field("as_of", "TIMESTAMP"), Field("created", "TIMESTAMP"), Field("name", "STRING")
UPLOAD = Field("upload", "INT64")
"""The `upload_number` of the delivery. It is NULL in a snapshot's rows and in the baseline's marks."""
NUMBER = Field("number", "INT64")
"""Counts deliveries as they are recorded. A snapshot's row has the number of the first snapshot with it."""
PLACE = Field("place", "INT64")
"""Deliveries were applied in the order of this, and then of `as_of`, `created` and `name`."""
ERA = Field("era", "INT64")
"""The index in `Ledger.eras` of the settings under which the delivery was loaded."""
LOADED, UNDONE = Field("loaded", "TIMESTAMP"), Field("undone", "TIMESTAMP")
SERIES = Field("series", "INT64")
"""Identifies one scope's snapshots, in their headers and rows. A header of another mode has 0."""
WHOLE_TABLE = 1
"""The series of snapshots that have no `scope`. Their rows hold NULL for it, which takes no bytes."""
DIGEST = Field("digest", "BYTES")
"""A digest of the key of a snapshot's row or, if there is no key, of all its values."""
DIGEST_BYTES = 12
"""Among a billion keys or rows, the chance that two have the same digest is below 1 in 100 billion."""
COPY = Field("copy", "INT64")
"""Counts the rows of a snapshot that share a digest, from the last one back. It is NULL instead of 1."""
PARTIAL, ABSENT = Field("partial", "BOOL"), Field("absent", "BOOL")
"""Each is TRUE or NULL. They mark a snapshot's row that has only its changed cells, and one that has gone."""
FILE = Field("file", "STRING")
"""The file that the row came from, or NULL if that equals `name`."""
PART, LINE = Field("part", "INT64"), Field("line", "INT64")
REMOVES = Field("removes", "BOOL")
"""True if the row met `delete_when`."""
KEPT = Field("kept", "STRING")
"""The joined `token`s of the columns that the row leaves out, in which the table keeps its earlier value."""
BLANK = Field("blank", "STRING")
"""The joined `token`s of the delivery's `ReadReport.blank`. Its rows leave out any other later column.

Beside `ANY_COLUMN`, the other tokens are the exceptions to it.
"""
FEED = {
    Field("feed_deleted", "BOOL"): staged.DELETED,
    Field("feed_sequence", "STRING"): staged.SEQUENCE,
    Field("feed_changed_at", "TIMESTAMP"): staged.CHANGED_AT,
}
OF_EVERY_MARK = (LAYOUT, AS_OF, CREATED, NAME)
OF_DELIVERY = (*OF_EVERY_MARK, UPLOAD, NUMBER, PLACE, ERA, LOADED, UNDONE, SERIES, BLANK)
OF_EVERY_ROW = (UPLOAD, NUMBER, PLACE, ERA, LOADED, UNDONE, FILE, PART, LINE)
OF_SNAPSHOTS = (DIGEST, COPY, PARTIAL, ABSENT)
OF_RECORDING = (*OF_EVERY_ROW, SERIES, *OF_SNAPSHOTS, REMOVES, KEPT, BLANK, *FEED)
"""A ledger always has `OF_EVERY_ROW`. It gains the others only when needed, as a NULL takes time to write."""

STAGED_PASSES, STAGED_REMOVES = Field("_loader_passes", "BOOL"), Field("_loader_removes", "BOOL")
STAGED_KEPT = Field("_loader_kept", "STRING")
"""Staged rows that are already computed carry the results of `where` and `delete_when`, and `KEPT`."""
STAGED_SINCE = Field("_loader_since", "INT64")
"""The number of the delivery for which a replay's row was recorded. Snapshots that repeat a row share it."""

MOST_COLUMNS = 1000
"""BigQuery takes statements of up to 1 MB, and an undo names each column about ten times."""
_VALUE, _RAW = "value_", "_loader_raw_"


def upload_number(delivery_id: str) -> int:
    """Returns the first 60 bits of a delivery's hexadecimal id, which fit into an INT64."""
    return int(delivery_id[:15], 16)


def series_number(scope: Sequence[str | None]) -> int:
    """Returns the `SERIES` of the snapshots that have these values in the columns of `scope`."""
    return upload_number(digest(*scope)) if scope else WHOLE_TABLE


def token(name: str) -> str:
    """Spells a column for `KEPT` or `BLANK`. No name has a backtick, so no token is found in another."""
    return f"`{match_key(name)}`"


def names_in(tokens: str | None) -> tuple[str, ...]:
    """Returns the names of the columns in a text of joined `token`s."""
    return tuple(filter(None, (tokens or "").split("`")))


def leaves_out(kept: str, name: str) -> str:
    """Returns the condition that the value `kept` of the column `KEPT` or `BLANK` lists this column."""
    return f"IFNULL(STRPOS({kept}, {string_literal(token(name))}) > 0, FALSE)"


def blank_text(blank: Collection[str], excluded: set[str]) -> str:
    """Returns the `BLANK` of a delivery with these blank columns. It never covers the `excluded` ones."""
    listed = set(map(match_key, blank))
    return "".join(map(token, sorted(listed | excluded if ANY_COLUMN in blank else listed - excluded)))


def is_blank(blank: str | None, name: str) -> bool:
    """True if a delivery with this `BLANK` means NULL in the column, which the table only gained later.

    That is so if its file had the column with no values, or is JSON or XML. Otherwise the delivery leaves the
    column out, and a row may keep the value that it had.
    """
    return (token(name) in (blank or "")) != (token(ANY_COLUMN) in (blank or ""))


def blank_condition(blank: str, name: str) -> str:
    """Returns `is_blank` as SQL, given the SQL for a row's `BLANK`."""
    return f"({leaves_out(blank, name)} != {leaves_out(blank, ANY_COLUMN)})"


def kept_text(conditions: Mapping[str, str]) -> str:
    """Returns the SQL for `KEPT`, given for each column the condition under which a row leaves it out."""
    always = "".join(token(name) for name, it in conditions.items() if it == "TRUE")
    sometimes = [
        f"IF({it}, {string_literal(token(name))}, '')" for name, it in conditions.items() if it != "TRUE"
    ]
    if sometimes:
        return f"NULLIF(CONCAT({string_literal(always)}, {', '.join(sometimes)}), '')"
    return string_literal(always) if always else "CAST(NULL AS STRING)"


def raw_name(name: str) -> str:
    """Returns the name under which a file's value is staged if a computed column has taken its own."""
    return _RAW + name


def value_column(field: Field) -> Field:
    """Returns the ledger's column for a recorded value, with its type and access rules but no limit."""
    key = match_key(field.name)
    name = key if key.isascii() and key.isidentifier() and len(key) < 100 else digest(key, length=16)
    return replace(plain(field), name=_VALUE + name)


def with_table_names(spec: TableSpec) -> TableSpec:
    """Names a ledger's values as its table does, for a message. Any other table is returned as it is."""
    if not set(spec.fields).issuperset(OF_EVERY_ROW):
        return spec
    return replace(spec, fields=tuple(replace(it, name=it.name.removeprefix(_VALUE)) for it in spec.fields))


def cells_of(ledger: TableSpec) -> list[Field]:
    """Returns the ledger's columns that hold what a row says, as opposed to where it came from."""
    return [it for it in ledger.fields if it.name.startswith(_VALUE) or it in (REMOVES, KEPT)]


def own_value(ledger: TableSpec | None, alias: str, field: Field) -> str:
    """Returns the SQL for one of the ledger's own columns, which is NULL if no batch has needed it."""
    is_there = ledger and find_field(ledger.fields, field.name)
    return column(alias, field.name) if is_there else cast("NULL", field)


def only_marks(ledger: TableSpec, ref: TableRef) -> TableSpec:
    """Returns a table called `ref` with only the ledger's columns for marks, and none for recorded rows."""
    recording = {it.name for it in (*OF_RECORDING, *cells_of(ledger))}
    fields = tuple(it for it in ledger.fields if it.name not in recording)
    clustering = tuple(it for it in ledger.clustering if it not in recording)
    return replace(ledger, ref=ref, fields=fields, clustering=clustering)


def plain(field: Field) -> Field:
    """Returns the field with only its type and access rules, so that it takes any value of that type."""
    mode = nullable(field).mode
    members = tuple(map(plain, field.fields))
    return Field(
        field.name, field.type, mode, members, range_of=field.range_of, access_rules=field.access_rules
    )


def read_by_mode(settings: TableSettings) -> set[str]:
    """Returns the `match_key`s of the file's columns that `clauses` or `sql` read."""
    clauses = (text for path, text in settings.expressions if path[0] == "clauses")
    read = [name for text in clauses for name in input_columns(text) or ()]
    return set(map(match_key, (*read, *names(settings.sql or ""))))


def can_record(settings: TableSettings) -> bool:
    """False if the ledger is to record no rows, or if a replay would need a value that must not be stored.

    Such a value is in an excluded column, or is the file's value of a column that is computed from itself, as
    a hash is. A replay needs it if the user's `clauses` or `sql` read it.
    """
    private = set(map(match_key, settings.exclude))
    if not settings.sql:  # A statement is given the computed value, and a clause the file's own.
        private |= {
            match_key(it.name)
            for it in settings.columns
            if match_key(it.name) in map(match_key, input_columns(it.expr or "") or ())
        }
    return bool(settings.keep_for) and private.isdisjoint(read_by_mode(settings))


def recorded_fields(settings: TableSettings, target: TableSpec, inputs: Iterable[Field]) -> list[Field]:
    """Returns what a replay needs of each row: the table's columns, and whatever else the mode reads."""
    unrecorded = set(map(match_key, (*settings.exclude, *(name for _, name in own_columns(settings)))))
    fields = by_key(
        it for it in target.fields if match_key(it.name) not in unrecorded and not it.is_generated
    )
    computed = {match_key(it.name) for it in settings.columns if it.expr}
    read = read_by_mode(settings)
    needed = read | set(map(match_key, settings.order_by))
    for key, field in by_key(inputs).items():
        if key in needed and key not in fields:
            fields[key] = field
        elif key in read and key in computed and settings.clauses:
            # A clause reads the file's value of a computed column, so that is recorded beside the table's.
            fields[raw_name(key)] = replace(field, name=raw_name(field.name))
    return list(fields.values())


def ledger_spec(
    ref: TableRef, marks: TableSpec | None, recorded: Iterable[Field], optional: Sequence[Field]
) -> TableSpec:
    """Returns the ledger's table, with the columns of marks and all that recording needs.

    `marks` is None for a mode that has no marks. `recorded` are the columns whose values are kept, and
    `optional` are those of `OF_RECORDING` that this batch needs beyond `OF_EVERY_ROW`.
    """
    marks = marks or TableSpec(ref, OF_EVERY_MARK, Partitioning(AS_OF.name, "MONTH"))
    values = list(map(value_column, recorded))
    # A digest of a short value can be guessed, so it is as protected as the values are.
    own = (reduce(protected_like, values, it) if it == DIGEST else it for it in optional)
    clustering = (SERIES.name, *marks.clustering) if DIGEST in optional else marks.clustering
    return replace(marks, fields=(*marks.fields, *OF_EVERY_ROW, *own, *values), clustering=clustering)
