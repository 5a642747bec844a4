"""Recognises the rows that `loader erase` has erased, by hashes, so that their values are stored nowhere.

Erasing the rows whose `email` is a@b.c stores a salted hash of that text in the table's "erasures" table.
Each later batch hashes its own rows' `email` in SQL, and leaves out the rows whose hash is there. An
`ErasedBy` names the columns that one hash covers, and its label spells them, as in "email STRING".
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence

from loader.config.settings.tables import TableSettings
from loader.model.columns.fields import holds_exactly
from loader.model.columns.names import match_key
from loader.model.sql.comparing import as_text
from loader.model.sql.quoting import string_literal, table_name
from loader.model.sql.statements import any_of
from loader.model.values import Field, TableRef, TableSpec
from loader.planning.ledger.state import ErasedBy, Erasures
from loader.planning.schema.definition import PRIVATE, definition_of

HASH, COLUMNS = Field("salted_hash", "STRING"), Field("columns", "STRING")

ColumnReader = Callable[[str], Sequence[tuple[str, Field]]]
"""Takes a column's name, and gives the SQL and the type of each form in which a row has that column.

There is none if the row lacks it. There may be two, such as the file's value and the one computed from it.
"""


def erasures_spec(ref: TableRef) -> TableSpec:
    """Returns the erasures table. Each hash has its label beside it, in case the table's head is damaged."""
    return TableSpec(ref, (HASH, COLUMNS))


def hash_of_texts(erasures: TableRef, by: ErasedBy, texts: Iterable[str]) -> str:
    """Returns the hash for one erased value of each column of `by`, given as `texts`.

    The name of the table `erasures` is part of the salt. Each text follows its length, so that "ab", "c" and
    "a", "bc" have different hashes.
    """
    parts = "".join(f"{len(it)}:{it}" for it in texts)
    return hashlib.sha256(f"{_salt(erasures, by)}{parts}".encode()).hexdigest()


def hash_of_values(erasures: TableRef, by: ErasedBy, values: Iterable[tuple[str, Field]]) -> str:
    """Returns the SQL that computes what `hash_of_texts` does. A NULL differs from every text.

    `values` has the SQL and today's type of a row's value in each column of `by`.
    """
    texts = (_text_as_erased(*value, then) for value, then in zip(values, by.columns, strict=True))
    parts = (f"IFNULL(CONCAT(CAST(LENGTH({it}) AS STRING), ':', {it}), '-')" for it in texts)
    return f"TO_HEX(SHA256(CONCAT({string_literal(_salt(erasures, by))}, {', '.join(parts)})))"


def is_erased(erasures: Erasures, spellings: ColumnReader, hashes: TableRef | None = None) -> str:
    """Returns the SQL condition that a row is erased. `spellings` gives the SQL for the row's values.

    The row's hashes are looked for in `erasures.table`, or else in `hashes` if that is given. `loader erase`
    gives a scratch table there, with the hashes that it is about to add.
    """
    listed = f"(SELECT {HASH.name} FROM {table_name(hashes or erasures.table)})"
    tests = []
    for by in erasures.by:
        found = [spellings(it.name) for it in by.columns]
        # One test takes each column's first form, and one its last. Where those are the same, the repeated
        # test is dropped below. A row that lacks one of the columns cannot be tested by them.
        for choice in (0, -1) if all(found) else ():
            tests.append(f"{hash_of_values(erasures.table, by, (it[choice] for it in found))} IN {listed}")
    return any_of(dict.fromkeys(tests))


def goes_by_file_value(settings: TableSettings, stored: Field) -> bool:
    """Says whether erased rows are also recognised by the file's value of a computed column, `stored`.

    Under `email: {expr: LOWER($input.email)}`, a row has two values of `email`: the file's and the table's.
    For text, and for a private column such as a hash, either one identifies the row. For another number or
    time only the table's does, as under `$input.id + 1` the file's 7 and the table's 7 are different rows.
    """
    return stored.type in ("STRING", "BYTES") or PRIVATE + match_key(stored.name) in definition_of(settings)


def is_recognised_in(now: Field, then: Field) -> bool:
    """Says whether values that were erased in the type `then` still have their hashes in the type `now`."""
    return holds_exactly(now, then) or _was_a_number(now, then)


def _text_as_erased(sql: str, now: Field, then: Field) -> str:
    if _was_a_number(now, then):  # A file may spell the erased number 7 as 007.
        return f"IFNULL({as_text(f'SAFE_CAST({sql} AS INT64)', then)}, {as_text(sql, now)})"
    return as_text(sql, now)


def _was_a_number(now: Field, then: Field) -> bool:
    return (then.type, now.type) == ("INT64", "STRING") and now.mode != "REPEATED"


def _salt(erasures: TableRef, by: ErasedBy) -> str:
    return f"{erasures} {by.label} "
