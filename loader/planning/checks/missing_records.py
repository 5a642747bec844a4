"""Names a record that a `references` check did not find, and asks later whether it has come.

A delivery of orders may be held because the customer 7 is missing. Its receipt keeps a name for that
customer, so that one small query can tell whether judging the delivery again is worthwhile.

A name is a hash of the table's settings and the check, followed by a hash of the record's key. So it fits in
an object's name, and means nothing once the settings have changed.
"""

from collections.abc import Collection, Sequence
from hashlib import sha256

from loader.config.settings.checks import Check
from loader.config.settings.tables import TableSettings
from loader.model.ids import digest
from loader.model.sql.comparing import as_text
from loader.model.sql.quoting import string_literal, table_name
from loader.model.sql.statements import TARGET, column, distinct, nested, select
from loader.model.values import Field, TableSpec
from loader.planning.modes.target import any_partition

_KEY_DIGITS = 16


def name_prefix(settings: TableSettings, check: Check) -> str:
    """Returns the first half of a record's name, which is the hash of the settings and the check."""
    return digest(settings.model_dump_json(), check.name, length=12)


def record_name(prefix: str, key: Sequence[str]) -> str:
    """Returns the name of a record. `key` has its values as `as_text` spells them."""
    return prefix + sha256(",".join(key).encode()).hexdigest()[:_KEY_DIGITS]


def present_query(prefix: str, table: TableSpec, key: Sequence[Field], names: Collection[str]) -> str:
    """Returns a query whose column `name` has those of the `names` that the table now has a record for.

    `table` is the referenced table, and `key` the columns in which the check looks. Two keys may share a
    name. That only makes the loader judge a delivery again in vain.
    """
    text = ", ',', ".join(as_text(column(TARGET, it.name), it) for it in key)
    name = f"CONCAT({string_literal(prefix)}, SUBSTR(TO_HEX(SHA256(CONCAT({text}))), 1, {_KEY_DIGITS}))"
    records = select({"name": name}, f"{table_name(table.ref)} AS {TARGET}", any_partition(table))
    listed = f"SELECT wanted FROM UNNEST(SPLIT({string_literal(','.join(sorted(names)))}, ',')) AS wanted"
    return distinct(select({}, nested(records), [f"name IN ({listed})"], star="name"))
