"""Says which types suit a column's role. For example, the `soft_delete` column must be a BOOL."""

from collections.abc import Iterator, Mapping

from loader.config.column_roles import layout_roles, ordering_roles, own_columns
from loader.config.settings.tables import TableSettings
from loader.model.columns.names import match_key
from loader.model.columns.types import TIME_TYPES, WIDENING
from loader.model.sql.quoting import type_name
from loader.model.values import Field

MAX_CLUSTERING = 4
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
