"""Validates that the captures and columns which one setting names agree with the table's other settings.

A capture is a part of a file's name that a pattern picks out, as `{day}` in `sales/{day}.csv`.
"""

from loader.config.column_roles import declared_fields, own_columns, stored_roles
from loader.config.draft import DraftSettings
from loader.config.role_types import unsuited
from loader.config.settings.tables import TableSettings
from loader.model.columns.names import match_key
from loader.model.patterns.object_names import Pattern, parse_pattern
from loader.model.patterns.templates import parse_template


def check_captures(name: str, table: DraftSettings[TableSettings]) -> None:
    """Checks that each pattern in `files` has the captures that the table's name and settings use."""
    settings = table.settings
    in_name = parse_template(name).names
    in_as_of = parse_template(settings.as_of or "").captures
    for files in settings.files:
        pattern = parse_pattern(files.path)
        # A marker's name gives only the captures of its folder.
        available = (pattern.marker_folders[0] if settings.wait_for else pattern).captures
        place = f"the folders of {files.path}, as wait_for needs" if settings.wait_for else files.path
        for capture in in_name:
            if capture not in available:
                table.fault("files", f"the table's name uses {{{capture}}}, which is not in {place}")
        for used in in_as_of:
            if used.name not in available:
                table.fault("as_of", f"as_of uses {{{used.name}}}, which is not in {place}")
            elif used.format and available[used.name].format:
                table.fault("as_of", f"{{{used.name}}} has its format in files; write it here without one")
        for column in settings.path_columns:
            if not _may_supply(pattern, files.path, column):
                message = (
                    f"path_columns has {column}, but {files.path} has no such capture or {column}= folder"
                )
                table.fault("path_columns", message)
    for capture in parse_template(settings.schema_template or "").names:
        if capture not in in_name:
            table.fault(
                "schema", f"schema uses {{{capture}}}, so the table's name must: a table has one schema"
            )
    path_columns = set(map(match_key, settings.path_columns))
    for column in settings.scope:
        if match_key(column) not in path_columns:
            table.fault("scope", f"scope has {column}, which must also be in path_columns")


def _may_supply(pattern: Pattern, path: str, column: str) -> bool:
    """True if a name that matches the pattern could give the column a value, by a capture or a folder."""
    if "**" in path or match_key(column) in map(match_key, pattern.captures):
        return True
    heads = [(folder.partition("=")[0], "=" in folder) for folder in path.split("/")[:-1]]
    return any("*" in head or (named and match_key(head) == match_key(column)) for head, named in heads)


def check_columns(table: DraftSettings[TableSettings]) -> None:
    """Refuses settings that disagree about a column, such as a `key` that is under `exclude`."""
    settings = table.settings
    for listed in settings.columns:
        if listed.required and listed.field and listed.field.mode == "REPEATED":
            message = f"{listed.name} is an ARRAY, which cannot be required"
            table.fault(("columns", listed.name, "required"), message)
    excluded = settings.excluded_columns
    for setting, column in stored_roles(settings):
        if match_key(column) in excluded:
            table.fault("exclude", f"exclude has {column}, which {setting} needs in the table")
    computed = set(settings.computed_columns)
    assigned = {match_key(name) for clause in settings.clauses for name, _ in clause.assignments or ()}
    for column in settings.exclude:
        if match_key(column) in computed | assigned:
            table.fault("exclude", f"exclude has {column}, so no expr or set can write it. Use another name")
    for column in settings.scope:
        if match_key(column) in computed:
            table.fault("scope", f"scope has {column}, which must come from the path as it is, without expr")
    for setting, _, message in unsuited(settings, declared_fields(settings)):
        table.fault(setting.partition(".")[0], message)
    _check_aliases(table)
    _check_own_columns(table)
    key = set(map(match_key, settings.key))
    for column in settings.history.overwrite:
        if match_key(column) in key:
            table.fault(("history", "overwrite"), f"overwrite has {column}, but a key never changes")


def _check_aliases(table: DraftSettings[TableSettings]) -> None:
    """Refuses an alias that could mean two columns."""
    settings = table.settings
    owners = {match_key(field.name): field.name for field in settings.schema_fields}
    owners |= {match_key(column.name): column.name for column in settings.columns}
    spelled = {(alias.strip(), column.name) for column in settings.columns for alias in column.aliases}
    for column in settings.columns:
        for alias in column.aliases:
            owner = owners.setdefault(match_key(alias), column.name)
            # Two columns may each have an exact spelling, such as Price ($) and Price (€).
            alike = {it for it, name in spelled if name == owner and match_key(it) == match_key(alias)}
            is_taken = any(it == alias.strip() and name != column.name for it, name in spelled)
            if owner != column.name and (is_taken or not alike):
                message = f"the alias {alias} of {column.name} also means {owner}"
                table.fault(("columns", column.name), message)


def _check_own_columns(table: DraftSettings[TableSettings]) -> None:
    """Refuses a column that the loader fills itself, if another setting uses it too."""
    settings = table.settings
    used_by = dict.fromkeys(settings.computed_columns, "an expr")
    used_by |= {match_key(column): "overwrite" for column in settings.history.overwrite}
    used_by |= {match_key(column): "key" for column in settings.key}
    for setting, column in own_columns(settings):
        if (other := used_by.setdefault(match_key(column), setting)) != setting:
            message = f"the loader fills {column} as {setting}, so {other} cannot have it too"
            table.fault(setting.partition(".")[0], message)
