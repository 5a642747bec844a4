"""Answers what a table's settings say about its columns: which have a role, and which are private.

A column has a role if a setting names it, as `key: [id]` or `partition_by: day` do. The config's own rules
ask these questions of the declared columns, and planning asks them of each file's.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from loader.config.settings.checks import Check
from loader.config.settings.tables import TableSettings
from loader.model.columns.fields import by_key
from loader.model.columns.names import match_key
from loader.model.columns.traits import is_protected, with_traits_of
from loader.model.columns.types import TIME_TYPES, WIDENING
from loader.model.sql.quoting import type_name
from loader.model.sql.references import called_functions, canonical, input_columns
from loader.model.values import Field, TableSpec

Roles = list[tuple[str, str]]
"""Pairs of a setting and a column that it names, such as ("key", "id")."""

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


def declared_fields(settings: TableSettings) -> dict[str, Field]:
    """Returns the declared columns by `match_key`. A type under `columns` wins over the schema file's."""
    declared = by_key(settings.schema_fields)
    for column in settings.columns:
        if field := column.field:
            listed = declared.get(match_key(column.name), field)
            mode = "REQUIRED" if (listed.mode, field.mode) == ("REQUIRED", "NULLABLE") else field.mode
            declared[match_key(column.name)] = replace(
                with_traits_of(field, listed),
                name=listed.name,
                mode=mode,
                default=listed.default,
                description=listed.description,
            )
    for _, name in exact_roles(settings) if settings.schema_fields else ():
        if (field := declared.get(match_key(name))) and field.collation:
            declared[match_key(name)] = replace(field, collation=None)
    return declared


def own_columns(settings: TableSettings) -> Roles:
    """Returns the columns that the loader fills itself, such as `valid_from`, and never takes from a file."""
    history = settings.history
    named = {"soft_delete": settings.soft_delete}
    if settings.traits.keeps_history:
        named = {
            "history.surrogate_key": history.surrogate_key,
            "history.from": history.valid_from,
            "history.to": history.valid_to,
            "history.current": history.current,
        }
    return [(setting, column) for setting, column in named.items() if column]


def matching_roles(settings: TableSettings) -> Roles:
    """Returns the columns by which rows are matched, which each delivery must therefore bring."""
    identity = settings.identity if isinstance(settings.identity, tuple) else ()
    return [
        *(("key", column) for column in settings.key),
        *(("identity", column) for column in identity),
        *(("scope", column) for column in settings.scope),
    ]


def ordering_roles(settings: TableSettings) -> Roles:
    """Returns the columns that say which of two rows is newer."""
    watermark = [("watermark", settings.watermark)] if settings.watermark else []
    return [*(("order_by", column) for column in settings.order_by), *watermark]


def exact_roles(settings: TableSettings) -> Roles:
    """Returns the columns that must be compared exactly, and so can have no collation.

    Their values are also compared in staging tables and in the ledger, which have no collation, and BigQuery
    cannot cluster by a collated column.
    """
    clustered = [role for role in layout_roles(settings) if role[0] == "cluster_by"]
    return [*matching_roles(settings), *ordering_roles(settings), *clustered]


def layout_roles(settings: TableSettings) -> Roles:
    """Returns the columns by which the table is partitioned or clustered."""
    partition = settings.partition_by.column if settings.partition_by else None
    clustered = [("cluster_by", column) for column in settings.cluster_by or ()]
    return [("partition_by", partition), *clustered] if partition else clustered


def stored_roles(settings: TableSettings) -> Roles:
    """Returns the columns that the table must store, besides those that the loader fills itself."""
    return [
        *matching_roles(settings),
        *(role for role in ordering_roles(settings) if role[0] == "watermark"),
        *layout_roles(settings),
        *(("history.overwrite", column) for column in settings.history.overwrite),
    ]


def columns_checked_by(check: Check) -> list[str]:
    return [*check.columns, *sorted(input_columns(check.condition or "") or ())]


def checked_roles(settings: TableSettings) -> Roles:
    """Lists the file's columns that checks read. A computed one is left out, as no file need have it."""
    computed = {match_key(column.name) for column in settings.columns if column.expr}
    named = ((f"the check {it.name}", name) for it in settings.checks for name in columns_checked_by(it))
    return [role for role in named if match_key(role[1]) not in computed]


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
    computed = {match_key(column.name) for column in settings.columns if column.expr}
    read = (name for _, text in expressions(settings) for name in input_columns(text) or ())
    is_hidden = bool(settings.exclude or hidden_columns(settings)) or is_protected(*settings.schema_fields)
    related = (name for pattern in settings.files for name in pattern.read.related_inputs)
    return is_hidden or not (computed - set(map(match_key, related))).isdisjoint(map(match_key, read))


def hides_values(settings: TableSettings, table: TableSpec | None = None) -> bool:
    """Says whether faults must quote no value, as a private one can turn up in any column of a broken row."""
    return has_private_columns(settings) or bool(table and is_protected(*table.fields))


def sql_texts(settings: TableSettings) -> list[str]:
    """Returns all the SQL that the config has for a table."""
    others = (settings.sql, settings.identity, *(it.condition or it.result for it in settings.checks))
    return [text for _, text in expressions(settings)] + [it for it in others if isinstance(it, str)]


def expressions(settings: TableSettings) -> list[tuple[tuple[str, ...], str]]:
    """Returns every expression over $input and $target, with the path of its setting."""
    found: list[tuple[tuple[str, ...], str | None]] = [
        (("where",), settings.where),
        (("delete_when",), settings.delete_when),
        *((("columns", column.name, "expr"), column.expr) for column in settings.columns),
    ]
    for index, clause in enumerate(settings.clauses):
        found.append((("clauses", str(index), "if"), clause.condition))
        found += [(("clauses", str(index), "set", name), text) for name, text in clause.assignments or ()]
    return [(path, text) for path, text in found if text]


def identifying_columns(settings: TableSettings) -> list[str]:
    """Lists the columns that together identify a row. A mode with no key has none."""
    start = [settings.history.valid_from] if settings.traits.keeps_history else []
    return [*settings.scope, *settings.key, *start] if settings.key else []


CLUSTERABLE = (*WIDENING, *TIME_TYPES, "STRING", "BOOL", "GEOGRAPHY", "RANGE")
_ORDERED = (*WIDENING, *TIME_TYPES, "FLOAT64", "TIME", "STRING", "BYTES", "BOOL")


def is_one_of(field: Field, types: tuple[str, ...]) -> bool:
    return field.type in types and field.mode != "REPEATED"


def unsuited(settings: TableSettings, fields: Mapping[str, Field]) -> Iterator[tuple[str, Field, str]]:
    """Yields the setting, the column and a message, for each column whose type does not suit its role."""
    for setting, column in ordering_roles(settings) + layout_roles(settings) + own_columns(settings):
        field = fields.get(match_key(column))
        types, role = _suitable_types(settings, setting)
        if field and not is_one_of(field, types):
            message = f"{field.name} is {type_name(field)}, but {role} needs {' or '.join(types)}"
            yield setting, field, message


def _suitable_types(settings: TableSettings, setting: str) -> tuple[tuple[str, ...], str]:
    """Returns the types that the setting allows its column, and how a message names the setting."""
    if setting == "partition_by" and (partitioning := settings.partition_by):
        if partitioning.range:
            return ("INT64",), "partition_by with a range"
        if partitioning.unit == "HOUR":
            return ("TIMESTAMP", "DATETIME"), "partition_by with unit hour"
        return TIME_TYPES, "partition_by without a range"
    if setting in ("history.from", "history.to"):
        history = settings.history
        if history.open_end:
            is_number = history.open_end.lstrip("-").isdigit()
            return WIDENING if is_number else TIME_TYPES, f"{setting} with open_end {history.open_end}"
        if not settings.order_by:
            return TIME_TYPES, f"{setting} without order_by"
        # Versions are told apart by their bounds, and BigQuery cannot partition a window by a FLOAT64.
        return tuple(name for name in _ORDERED if name != "FLOAT64"), setting
    types = {
        "cluster_by": CLUSTERABLE,
        "soft_delete": ("BOOL",),
        "history.current": ("BOOL", "INT64"),
        "history.surrogate_key": ("STRING",),
    }
    return types.get(setting, _ORDERED), setting
