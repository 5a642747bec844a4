"""Says whether a table has private columns, whose values no message, log or bad row may show.

A column is private if it is under `exclude`, has access rules, or is replaced by an `expr` such as a hash.
"""

import re

from loader.config.settings.tables import TableSettings
from loader.model.columns.names import match_key
from loader.model.columns.traits import is_protected
from loader.model.sql.references import called_functions, canonical, input_columns
from loader.model.values import TableSpec

# Hashes, ciphers, functions that cut a text, and the user's own functions, which have a dataset's name.
_HIDES = re.compile(
    r"MD5|SHA\d+|FARM_FINGERPRINT|.*ENCRYPT|SUBSTR(ING)?|LEFT|RIGHT|REGEXP_(REPLACE|EXTRACT)|.+\..+"
)
# A text such as '***', 'XXX-XX-XXXX' or '[redacted]', or an expression that is nothing but NULL or ''.
_MASK = re.compile(
    r"""['"](?:[*#•]{2}[*#• -]*|xx[x -]+|[\[<]?(?:redacted|masked|hidden|removed)[\]>]?)['"]"""
    r"""|REPEAT \( ['"][*#•x]['"]|^(?:CAST \( )?(?:NULL|''|"")(?: AS \w+ \))?$""",
    re.IGNORECASE,
)


def hidden_columns(settings: TableSettings) -> list[str]:
    """Returns the columns that store a hash, a part or a mask in place of the file's value."""

    def hides(name: str, expression: str) -> bool:
        read = set(map(match_key, input_columns(expression) or ()))
        reads_itself, is_masked = match_key(name) in read, bool(_MASK.search(canonical(expression)))
        if not reads_itself:
            return is_masked and not read
        return is_masked or any(map(_HIDES.fullmatch, called_functions(expression)))

    return [column.name for column in settings.columns if column.expr and hides(column.name, column.expr)]


def has_private_columns(settings: TableSettings) -> bool:
    """Says whether a file's column is excluded, protected, masked, or read and replaced by an expression."""
    computed = set(settings.computed_columns)
    read = (name for _, text in settings.expressions for name in input_columns(text) or ())
    is_hidden = bool(settings.exclude or hidden_columns(settings)) or is_protected(*settings.schema_fields)
    related = (name for pattern in settings.files for name in pattern.read.related_inputs)
    return is_hidden or not (computed - set(map(match_key, related))).isdisjoint(map(match_key, read))


def hides_values(settings: TableSettings, table: TableSpec | None = None) -> bool:
    """Says whether faults must quote no value, as a private one can turn up in any column of a broken row."""
    return has_private_columns(settings) or bool(table and is_protected(*table.fields))
