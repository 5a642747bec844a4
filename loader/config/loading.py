"""Turns the config file into a validated `Config`. `load_config` is the way into this package.

It parses the YAML, adds the included files, lays each table over `defaults`, and applies the rules between
settings. Only the SQL is left to `planning/config_sql.py`, because its parser is slow to import.
"""

from collections.abc import Iterator, Mapping
from functools import cache

from loader.config.between_tables import group_faults, reference_cycles
from loader.config.document import Parser
from loader.config.draft import DraftSettings
from loader.config.files import Find, Read, Unreadable, find_on_disk, read_text
from loader.config.including import included_documents
from loader.config.settings.faults import ConfigFaults, Invalid, config_error
from loader.config.settings.kinds import entries
from loader.config.settings.nodes import (
    Line,
    Node,
    Pairs,
    Scalar,
    find,
    is_blank,
    items_of,
    laid_over,
    pairs_of,
)
from loader.config.settings.tables import SECTIONS, TableSettings
from loader.config.settings.top import TABLE_NAME, Config, IncludedFile
from loader.config.table_rules import Surroundings, finished_table
from loader.config.variables import UsedVariables
from loader.model.errors import ConfigError
from loader.model.patterns.table_names import outline, without_project
from loader.model.values import TableRef

_Entries = tuple[tuple[Scalar, Node], ...]
_TABLES = "a mapping of dataset.table to settings"


def load_config(
    location: str, read: Read, environ: Mapping[str, str], find_files: Find = find_on_disk
) -> Config:
    """Returns the validated config, or raises `ConfigError` with a line for each fault."""
    variables = UsedVariables(environ)
    try:
        config = _validated_config(Surroundings(location, cache(read), find_files, variables))
    except Unreadable as error:
        raise ConfigError(error.at(location)) from None
    except Invalid as invalid:
        raise config_error(location, invalid.faults) from None
    tables = {name: _with_variables(table, variables.used) for name, table in config.tables.items()}
    return config.model_copy(update={"tables": tables})


def _with_variables(table: TableSettings, used: Mapping[str, str]) -> TableSettings:
    """Records which variables appear in the table's SQL, so that output can hide their values."""
    texts = table.sql_texts
    found = tuple((name, value) for name, value in used.items() if any(value in text for text in texts))
    return table.model_copy(update={"variables": found})


def _validated_config(around: Surroundings) -> Config:
    """Validates each setting and each table alone, so that its faults do not hide those of the others."""
    faults, parser = ConfigFaults(), Parser(around.environ)
    document = parser.parse(read_text(around.location, around.read), around.location)
    top = DraftSettings(Config(source=around.location), document, Line(around.location, 1), faults)
    written = Config.written(document, faults)
    for name in [name for name in written if name != "tables"]:
        with faults.gathering():
            alone = Config.model_validate({name: written[name]})
            # A field's name in Python may differ from the setting's name in YAML.
            top.update(**{field: getattr(alone, field) for field in alone.model_fields_set})
    config = top.settings
    if config.staging_dataset == config.state_dataset:
        name = "state_dataset" if "state_dataset" in config.model_fields_set else "staging_dataset"
        top.fault(name, "staging_dataset and state_dataset must differ: tables in the first expire")
    elif config.ledger_dataset in config.own_datasets[:2]:
        name = "ledger_dataset" if config.given_ledger_dataset else "staging_dataset"
        top.fault(name, "ledger_dataset must be a dataset of its own, as it holds the values of all tables")

    # Without its defaults a table would seem to lack what they give.
    defaults_are_valid = config.defaults is not None or "defaults" not in written
    tables, lines = {}, dict[tuple[str, ...], Line]()
    for key, node in _named_tables(_listed_tables(top, around, parser), config, faults):
        with faults.gathering(key.text):
            settings = TableSettings.model_validate(node)
            if config.defaults:
                node = laid_over(written["defaults"], node, merged=(*SECTIONS, "columns", "checks"))
                settings = TableSettings.model_validate(node)
            if defaults_are_valid:
                table = DraftSettings(settings, node, key.line, ConfigFaults())
                tables[key.text] = finished_table(key.text, table, around)
                lines.update([((key.text,), key.line), *_lines(node, key.text)])
    for name, check, fault in reference_cycles(tables, config.project):
        faults.add(lines[name, "checks", check.name, "references"], f"{name}: checks: {check.name}: {fault}")
    for name, fault in group_faults(tables, config.project):
        faults.add(lines[name, "group"], f"{name}: group: {fault}")
    faults.raise_any()
    return config.model_copy(update={"tables": tables, "lines": lines})


def _listed_tables(top: DraftSettings[Config], around: Surroundings, parser: Parser) -> Pairs:
    """Returns the config's own tables, and then the included ones."""
    faults, includes = top.faults, bool(find(top.node, "include")[0])
    listed = _tables_in(top.node, faults, may_be_empty=includes)
    for document in included_documents(top, around, parser):
        with faults.gathering():
            IncludedFile.written(document, faults)
            listed += _tables_in(document, faults)
    # If there are faults already, they probably explain why no table was found.
    if not (listed or faults.found):
        faults.add(top.node.line, "tables is required. Each table's settings, under its name.")
    return Pairs(top.node.line, listed)


def _tables_in(document: Node, faults: ConfigFaults, *, may_be_empty: bool = False) -> _Entries:
    """Returns the name and the settings of each table that one file lists."""
    key, listed = find(document, "tables")
    if key and not may_be_empty and (is_blank(listed) or listed == Pairs(listed.line, ())):
        faults.add(key.line, "tables is empty; add one, as dataset.table with its files and mode")
    with faults.gathering("tables"):
        return tuple(entries(listed, faults, _TABLES))
    return ()


def _named_tables(listed: Pairs, config: Config, faults: ConfigFaults) -> Iterator[tuple[Scalar, Node]]:
    """Yields the entries whose names are valid, and name no table twice."""

    def same_table(name: str) -> str:
        try:
            return without_project(outline(name), config.project)
        except ValueError:
            return name

    for key, node in entries(listed, faults, _TABLES, same_table):
        if key.text in TableSettings.declared():
            faults.add(key.line, f"{key.text} is a table's setting; indent it under the table's name")
            continue
        with faults.gathering("tables"):
            dataset = TableRef.parse(TABLE_NAME.read(key)).dataset
            if dataset in config.own_datasets:
                faults.add(key.line, f"{key.text}: the dataset {dataset} is for the loader's own tables")
            yield key, node


def _lines(node: Node, *path: str) -> Iterator[tuple[tuple[str, ...], Line]]:
    """Yields the path of every setting below the node, with the line on which it is written."""
    for key, value in pairs_of(node):
        below = (*path, key.text.strip())
        yield below, key.line
        for index, item in enumerate(items_of(value)):
            yield from _lines(item, *below, str(index)) if below[1:] == ("clauses",) else _lines(item, *below)
