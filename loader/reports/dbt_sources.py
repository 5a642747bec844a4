"""Builds the content of a dbt sources.yml for `loader dbt-sources`: tables, columns and freshness."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from typing import Any

from loader.adapters.embedded.translation.quoting import schema_of
from loader.config.column_roles import declared_fields
from loader.config.settings.sections import ExpectSettings
from loader.config.settings.tables import TableSettings
from loader.config.settings.top import Config
from loader.intake.arrivals.schedule import longest_wait
from loader.model.columns.names import match_key
from loader.model.frozen import frozen
from loader.model.sql.quoting import string_literal, table_name, type_name
from loader.model.values import Field, TableRef
from loader.planning.schema.known_columns import KnownColumns
from loader.reports.inputs import ReportInputs

Properties = dict[str, Any]


@frozen
class DbtSources:
    document: Properties
    remarks: list[str]


def describe_sources(inputs: ReportInputs, *, is_embedded: bool) -> DbtSources:
    config = inputs.catalog.config
    tables = {
        it: settings for it in inputs.catalog.all() if (settings := inputs.catalog.router.settings_of(it))
    }

    def stored_fields(table: TableRef) -> tuple[Field, ...]:
        info = inputs.retrier.call(lambda: inputs.ports.warehouse.table(table))
        return info.spec.fields if info else ()

    sources: dict[str, Properties] = {}
    remarks = [
        f"{name}: only the tables that have had a file are listed." for name in config.tables if "{" in name
    ]
    for (table, settings), stored in zip(
        tables.items(), inputs.ports.workers.map(stored_fields, tables), strict=True
    ):
        if not stored:
            remarks.append(f"{table} does not exist yet, so only its declared columns are listed.")
        name = f"{table.project}__{table.dataset}" if table.project else table.dataset
        source = sources.setdefault(
            name, {"name": name, **_database_and_schema(table, config, is_embedded), "tables": []}
        )
        described: Properties = {"name": table.table, "description": _description(settings)}
        if settings.expect:
            query = _last_load_query(table, config, is_embedded)
            described["config"] = {"loaded_at_query": query, "freshness": _freshness(settings.expect)}
        source["tables"].append(described | {"columns": list(_columns(_fields(stored, settings)))})
    return DbtSources(_escaped_for_jinja({"version": 2, "sources": list(sources.values())}), remarks)


def _database_and_schema(table: TableRef, config: Config, is_embedded: bool) -> Properties:
    if not is_embedded:
        return {"database": table.project or config.project, "schema": table.dataset}
    return {"schema": schema_of(table)}


def _description(settings: TableSettings) -> str:
    key = f", by the key {', '.join(settings.key)}" if settings.key else ""
    return (
        f"Loaded from {', '.join(f'`{it.path}`' for it in settings.files)} in the mode {settings.mode}{key}."
    )


def _last_load_query(table: TableRef, config: Config, is_embedded: bool) -> str:
    """dbt runs this query itself, so it must be in the warehouse's own dialect."""
    loads = table_name(TableRef(config.state_dataset, "loads", config.project))
    if is_embedded:
        loads = f'"{config.state_dataset}".loads'
    name = string_literal(str(table))
    return f"SELECT MAX(finished) FROM {loads} WHERE table_name = {name} AND state = 'loaded'"


def _freshness(expect: ExpectSettings) -> Properties:
    due = longest_wait(expect)
    warning = {"warn_after": _period(due)} if expect.grace else {}
    return warning | {"error_after": _period(due + expect.grace)}


def _period(length: timedelta) -> Properties:
    """Returns a length of time in dbt's whole units, with seconds rounded up."""
    minutes = -(-length // timedelta(minutes=1))
    period, size = next(it for it in (("day", 1440), ("hour", 60), ("minute", 1)) if minutes % it[1] == 0)
    return {"count": minutes // size, "period": period}


def _fields(stored: tuple[Field, ...], settings: TableSettings) -> Iterable[Field]:
    """Returns the table's stored columns or, if it does not exist yet, those that the config declares."""
    declared = declared_fields(settings)
    if not stored:
        excluded = KnownColumns(settings, None, {}).excluded
        return (field for key, field in declared.items() if key not in excluded)
    # A schema file may have gained a description since the table was made.
    return (
        replace(it, description=it.description or declared.get(match_key(it.name), it).description)
        for it in stored
    )


def _columns(fields: Iterable[Field], above: str = "") -> Iterator[Properties]:
    for field in fields:
        description = {"description": field.description} if field.description else {}
        # A name may be a keyword, or hold a space. dbt would quote a nested field's whole path as one name.
        quote = {} if above else {"quote": True}
        yield {"name": above + field.name, "data_type": type_name(field), **description, **quote}
        yield from _columns(field.fields, f"{above}{field.name}.")


def _escaped_for_jinja(value: Any) -> Any:
    """Escapes each brace that would open a tag, as dbt takes each string for a Jinja template."""
    if isinstance(value, dict):
        return {key: _escaped_for_jinja(it) for key, it in value.items()}
    if isinstance(value, list):
        return list(map(_escaped_for_jinja, value))
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", value) if isinstance(value, str) else value
