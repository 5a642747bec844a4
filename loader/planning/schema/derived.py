"""Chooses the types of the columns that no file fills.

Those are the columns with an `expr`, those that only a merge clause sets, and the mode's own, such as
`valid_from`. A type in the table or the config wins. Otherwise it is worked out from the SQL. Every mapping
of columns here is keyed by `match_key`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

from loader.model.columns.fields import widened
from loader.model.columns.names import column_name, match_key
from loader.model.columns.types import TIME_TYPES
from loader.model.errors import Rejected
from loader.model.faults import Remedy
from loader.model.values import Field, TypeName
from loader.planning.schema.known_columns import KnownColumns


def computed_fields(known: KnownColumns, inputs: tuple[Field, ...]) -> Iterator[Field]:
    """Yields the columns that have an `expr`. `inputs` are the file's columns, which it may read."""
    for key, expression in known.computed.items():
        field = known.table.get(key) or known.declared.get(key)
        if field is None:
            yield _field_or_reject(column_name(known.columns[key].name), expression, inputs)
        elif known.may_widen(key):
            yield widened(field, _expression_field(field.name, expression, inputs) or field)
        else:
            yield field


def assigned_fields(
    known: KnownColumns, fields: Mapping[str, Field], inputs: tuple[Field, ...]
) -> Iterator[Field]:
    """Yields the columns that a clause's `set` names and that `fields`, the table's columns so far, lack.

    Only a new table gains them. For an existing one the name may be a slip, so the delivery is rejected.
    """
    for key, (name, expression) in known.assigned.items():
        if key in fields:
            continue
        if known.existing:
            raise Rejected(
                "unusable_column",
                f"A clause sets {name}, which the table does not have",
                "Check the name",
                Remedy("Or", asks={f"columns.{name}.type": "its type"}),
            )
        yield _field_or_reject(column_name(name), expression, inputs)


def own_fields(known: KnownColumns, fields: Mapping[str, Field]) -> Iterator[Field]:
    """Yields the columns that the mode adds to `fields`, which are the file's and the computed ones."""
    types: dict[str, TypeName] = {
        "soft_delete": "BOOL",
        "history.current": "BOOL",
        "history.surrogate_key": "STRING",
    }
    for key, (setting, name) in known.own.items():
        given = known.table.get(key) or known.declared.get(key)
        yield given or Field(column_name(name), types.get(setting) or _bound_type(known, fields))


def _bound_type(known: KnownColumns, fields: Mapping[str, Field]) -> TypeName:
    """Returns the type for the start and end of an scd2 version."""
    history, order_by = known.settings.history, known.settings.order_by
    for name in (history.valid_from, history.valid_to):
        if given := known.table.get(match_key(name)) or known.declared.get(match_key(name)):
            return given.type
    source = fields[match_key(order_by[0])].type if order_by else "TIMESTAMP"
    return "DATE" if history.inclusive_end and source in TIME_TYPES else source


def _field_or_reject(name: str, expression: str, inputs: tuple[Field, ...]) -> Field:
    if field := _expression_field(name, expression, inputs):
        return replace(field, name=name)
    raise Rejected(
        "unusable_column",
        f"The type of {name} cannot be told from its expression",
        Remedy(asks={f"columns.{name}.type": "its type"}),
    )


@lru_cache(maxsize=256)
def _expression_field(name: str, expression: str, inputs: tuple[Field, ...]) -> Field | None:
    from loader.model.sql.parsing import expression_field  # sqlglot is slow to import.

    return expression_field(name, expression, inputs)
